"""glTF's ways to store a shape and its colours, each on a unit square."""

import DracoPy
import numpy as np
import pytest
from mesh_samples import BLUE, GREEN, RED, SQUARE, SQUARE_UV, YELLOW, Gltf, area, colours_at, png, quadrants

import posegen
from posegen.formats.meshes.files import read_mesh

PLAIN = [RED, GREEN, BLUE, YELLOW]
CLAMP, MIRROR, REPEAT = 33071, 33648, 10497


@pytest.fixture
def gltf():
    return Gltf()


@pytest.fixture
def read(gltf, tmp_path):
    def write_and_read(**options):
        (tmp_path / "in").mkdir(exist_ok=True)
        (tmp_path / "in/a.gltf").write_bytes(gltf.encode())
        return read_mesh(tmp_path / "in/a.gltf", **options)

    return write_and_read


@pytest.mark.parametrize(("positions", "uv"), [("i1", "u1"), ("i2", "u2"), ("u2", "i2")])
def test_normalised_integers(positions, uv, gltf, read):
    for name, values, kind in (("POSITION", SQUARE, positions), ("TEXCOORD_0", SQUARE_UV, uv)):
        gltf.attributes[name] = gltf.accessor((values * np.iinfo(kind).max).astype(kind), normalized=True)
    gltf.tree["extensionsRequired"] = ["KHR_mesh_quantization"]
    mesh = read().mesh
    assert area(mesh) == 1 and quadrants(mesh) == PLAIN


def test_interleaved_attributes(gltf, read):
    view = gltf.view(np.hstack([SQUARE_UV, SQUARE]).tobytes(), byteStride=20)
    gltf.tree["accessors"][0] |= {"bufferView": view, "byteOffset": 8}
    gltf.tree["accessors"][1] |= {"bufferView": view}
    assert quadrants(read().mesh) == PLAIN


@pytest.mark.parametrize(("node_weights", "height"), [({}, 0.5), ({"weights": [1]}, 2), ({"weights": [0]}, 0)])
def test_a_sparse_morph_target(node_weights, height, gltf, read):
    sparse = {
        "count": 1,
        "indices": {"bufferView": gltf.view(bytes([2])), "componentType": 5121},
        "values": {"bufferView": gltf.view(np.array([0, 0, 2], "f4").tobytes())},
    }
    gltf.tree["accessors"].append({"componentType": 5126, "count": 4, "type": "VEC3", "sparse": sparse})
    gltf.primitive["targets"] = [{"POSITION": len(gltf.tree["accessors"]) - 1}]
    gltf.mesh["weights"] = [0.25]
    gltf.node |= node_weights
    assert read().mesh.vertices[:, 2].tolist() == [0, 0, height, 0]


@pytest.mark.parametrize(("mode", "indices"), [(5, [0, 1, 3, 2]), (6, [0, 1, 2, 3])])
def test_strips_and_fans_beside_lines(mode, indices, gltf, read):
    gltf.primitive |= {"mode": mode, "indices": gltf.accessor(np.array(indices, "u1"))}
    gltf.mesh["primitives"].append({"mode": 3, "attributes": {"POSITION": gltf.accessor(SQUARE * 9)}})
    assert read().mesh.area_vectors().tolist() == [[0, 0, 0.5]] * 2


def test_a_skin_is_posed_by_its_joints_alone(gltf, read):
    gltf.attributes["JOINTS_0"] = gltf.accessor(np.array([[0, 1, 0, 0]] * 4, "u1"))
    shares = np.array([(255, 0, 0, 0), (255, 0, 0, 0), (0, 255, 0, 0), (204, 51, 0, 0)], "u1")
    gltf.attributes["WEIGHTS_0"] = gltf.accessor(shares, normalized=True)
    unbind = np.array([np.eye(4)] * 2, "f4")
    unbind[1, 3, 2] = -1  # by columns
    gltf.tree["skins"] = [{"joints": [1, 2], "inverseBindMatrices": gltf.accessor(unbind)}]
    gltf.tree["nodes"] += [{"translation": [0, 0, 1], "children": [2]}, {"translation": [0, 0, 6]}]
    gltf.tree["scenes"][0]["nodes"].append(1)
    gltf.node |= {"skin": 0, "scale": [9, 9, 9]}
    assert read().mesh.vertices == pytest.approx(np.column_stack([SQUARE[:, :2], [1, 1, 6, 2]]))


def test_instances_cameras_and_hidden_nodes(gltf, read):
    shifts = gltf.accessor(np.array([(0, 0, 0), (0, 0, 3)], "f4"))
    gltf.node |= {"scale": [1, 1, 2], "camera": 0, "children": [1]}
    gltf.node["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": shifts}}}
    gltf.tree["nodes"].append({"mesh": 0, "extensions": {"KHR_node_visibility": {"visible": False}}})
    mesh = read().mesh
    assert area(mesh) == 2 and mesh.bounds[1].tolist() == [1, 1, 6]


def test_draco(gltf, read):
    data = DracoPy.encode(SQUARE, np.array([(0, 1, 2), (0, 2, 3)]), tex_coord=SQUARE_UV.astype(float))
    ids = {entry["num_components"]: entry["unique_id"] for entry in DracoPy.decode(data).attributes}
    for accessor in gltf.tree["accessors"]:
        del accessor["bufferView"]
    settings = {"bufferView": gltf.view(data), "attributes": {"POSITION": ids[3], "TEXCOORD_0": ids[2]}}
    gltf.primitive["extensions"] = {"KHR_draco_mesh_compression": settings}
    gltf.tree["extensionsRequired"] = ["KHR_draco_mesh_compression"]
    mesh = read().mesh
    assert area(mesh) == pytest.approx(1) and quadrants(mesh) == PLAIN


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ({"offset": [0, 0.5]}, [BLUE, YELLOW, RED, GREEN]),
        ({"offset": [0.5, 0], "scale": [0.5, 0.5]}, [GREEN] * 4),
        # The extension's own example: the picture's lower left quarter, turned clockwise.
        ({"offset": [0, 1], "rotation": np.pi / 2, "scale": [0.5, 0.5]}, [BLUE] * 4),
        ({"offset": [0, 1], "rotation": np.pi / 2}, [BLUE, RED, YELLOW, GREEN]),
        ({"texCoord": 0}, PLAIN),
    ],
)
def test_texture_transforms_on_the_second_uv_set(transform, expected, gltf, read):
    gltf.attributes["TEXCOORD_1"] = gltf.attributes["TEXCOORD_0"]
    useless = "TEXCOORD_1" if "texCoord" in transform else "TEXCOORD_0"
    gltf.attributes[useless] = gltf.accessor(SQUARE_UV * 0)
    gltf.reference |= {"texCoord": 1, "extensions": {"KHR_texture_transform": transform}}
    assert quadrants(read().mesh) == expected


@pytest.mark.parametrize("span", [2.5, 8])
@pytest.mark.parametrize("wraps", [(CLAMP, CLAMP), (MIRROR, REPEAT), (CLAMP, MIRROR), (REPEAT, CLAMP)])
def test_wrap_modes(wraps, span, gltf, read):
    gltf.attributes["TEXCOORD_0"] = gltf.accessor(SQUARE_UV * np.float32(span) - 1)
    gltf.sampler |= {"wrapS": wraps[0], "wrapT": wraps[1]}
    halves = np.indices([int(2 * span)] * 2).reshape(2, -1).T - 2  # which half of the picture, counted on outside it
    folded = {REPEAT: halves % 2, CLAMP: halves.clip(0, 1), MIRROR: np.array([0, 1, 1, 0])[halves % 4]}
    u, v = ((halves + 2.5) / 2 / span).T
    expected = np.array(PLAIN)[folded[wraps[0]][:, 0] + 2 * folded[wraps[1]][:, 1]]
    assert np.array_equal(colours_at(read().mesh, np.column_stack([u, 1 - v, 0 * u])), expected)


def test_factor_texture_and_vertex_colours_multiply(gltf, read):
    gltf.colour["baseColorFactor"] = [0.2, 1, 1, 1]
    assert quadrants(read().mesh)[0] == [124, 0, 0]
    gltf.attributes["COLOR_0"] = gltf.accessor(np.full((4, 4), [255, 51, 255, 255], "u1"), normalized=True)
    assert quadrants(read().mesh)[3] == [124, 124, 0]
    gltf.attributes["COLOR_0"] = gltf.accessor(SQUARE[:, [0, 0, 0]])  # from black at the left to white
    shares = np.array([0.2, 0.8, 0.2, 0.8])[:, None] * [124 / 255, 1, 1]
    assert np.abs(quadrants(read().mesh) - shares * PLAIN).max() < 6


def test_a_texture_of_16_bits(gltf, read):
    gltf.tree["images"][0]["bufferView"] = gltf.view(png(np.full((4, 4), 64 * 257, np.uint16)))
    assert quadrants(read().mesh) == [[64] * 3] * 4


def test_ktx2_is_named_unless_it_has_a_fallback(gltf, read):
    gltf.tree["images"].append({"bufferView": gltf.view(b"\xabKTX 20\xbb\r\n\x1a\n"), "mimeType": "image/ktx2"})
    gltf.tree["textures"][0]["extensions"] = {"KHR_texture_basisu": {"source": 1}}
    assert quadrants(read().mesh) == PLAIN and not read().warnings
    del gltf.tree["textures"][0]["source"]
    assert read().mesh.texture is None and "KTX2" in read().warnings[0]


@pytest.mark.parametrize("name", ["EXT_meshopt_compression", "ACME_unheard_of"])
def test_an_unknown_extension_is_refused_if_it_is_required(name, gltf, read):
    gltf.tree["extensionsUsed"] = [name]
    gltf.tree["extensionsRequired"] = ["KHR_materials_clearcoat"]
    assert quadrants(read().mesh) == PLAIN
    gltf.tree["extensionsRequired"].append(name)
    with pytest.raises(posegen.InputError, match=name):
        read()


def test_confinement_covers_buffers_and_images(gltf, read, tmp_path):
    (tmp_path / "t.png").write_bytes(png())
    (tmp_path / "a.bin").write_bytes(SQUARE.tobytes())
    gltf.tree["images"][0] = {"uri": "../t.png"}
    assert read().mesh.texture is not None and read(confined=True).mesh.texture is None
    gltf.tree["buffers"][0]["uri"] = "../a.bin"
    assert area(read().mesh) == 1
    with pytest.raises(posegen.InputError, match=r"a\.bin"):
        read(confined=True)


def test_a_loop_of_nodes_is_refused(gltf, read):
    gltf.node["children"] = [0]
    with pytest.raises(posegen.InputError, match="several parents"):
        read()


@pytest.mark.parametrize("specular", [{}, {"specularFactor": [0.5] * 3}])
def test_a_specular_glossiness_material_shows_its_diffuse_texture(specular, gltf, read):
    glossy = {"diffuseTexture": {"index": 0}, **specular}
    gltf.tree["materials"] = [{"extensions": {"KHR_materials_pbrSpecularGlossiness": glossy}}]
    assert quadrants(read().mesh) == PLAIN


def test_a_specular_glossiness_metal_shows_its_specular_colour(gltf, read):
    glossy = {"diffuseFactor": [0, 0, 0, 1], "specularFactor": [1, 0, 0]}
    gltf.tree["materials"] = [{"extensions": {"KHR_materials_pbrSpecularGlossiness": glossy}}]
    assert quadrants(read().mesh)[0] == pytest.approx([255, 0, 0], abs=2)
