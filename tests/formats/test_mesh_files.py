"""OBJ, PLY and COLLADA files are read rightly, or refused by the name of the feature."""

import hashlib
from collections import Counter

import numpy as np
import pytest
from hand_scenes import models_of
from mesh_samples import (
    BLUE,
    GREEN,
    RED,
    SQUARE,
    U_SHAPE,
    YELLOW,
    area,
    colours_at,
    dae,
    dae_source,
    obj,
    ply,
    png,
    prism,
    quadrants,
    volume,
)
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation
from support import run

import posegen
from posegen.formats.meshes.files import read_mesh
from posegen.generation.objects import cache
from posegen.geometry.extent import measure
from posegen.geometry.mesh import Mesh

WRITERS = {
    "a.obj": obj,
    "a.dae": dae,
    "little.ply": ply,
    "big.ply": lambda *shape: ply(*shape, "binary_big_endian"),
    "text.ply": lambda *shape: ply(*shape, "ascii"),
}
# Each with its area.
OUTLINES = {
    "channel": (U_SHAPE, 1200),
    "dart": ([(0, 0), (20, 10), (40, 0), (20, 40)], 600),
    "corners in line": ([(0, 0), (10, 0), (20, 0), (20, 20), (10, 10), (0, 20), (0, 10)], 300),
    "ring": ([(0, 0), (30, 0), (30, 30), (0, 30), (0, 0), (10, 10), (10, 20), (20, 20), (20, 10), (10, 10)], 800),
}
MAPPED = (
    "mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nusemtl m\nf 1/1 2/2 3/3 4/4\n"
)


@pytest.fixture
def read(tmp_path):
    (tmp_path / "t.png").write_bytes(png())

    def write_and_read(name, data, mtl="newmtl m\nmap_Kd t.png", **options):
        (tmp_path / "a.mtl").write_text(mtl)
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return read_mesh(tmp_path / name, **options)

    return write_and_read


@pytest.mark.parametrize("outline", OUTLINES)
@pytest.mark.parametrize("name", WRITERS)
def test_concave_polygons_are_covered_once_from_any_first_corner(name, outline, read):
    corners, cap = OUTLINES[outline]
    walls = 20 * np.linalg.norm(np.subtract(corners, np.roll(corners, 1, axis=0)), axis=1).sum()
    for start in range(len(corners)):
        vertices, polygons = prism(corners[start:] + corners[:start])
        mesh = read(name, WRITERS[name](Rotation.random(random_state=start).apply(vertices), polygons)).mesh
        assert (area(mesh), volume(mesh)) == pytest.approx((2 * cap + walls, 20 * cap), rel=1e-5)


def test_a_bent_concave_polygon_leaves_no_gap(read):
    vertices, polygons = prism(U_SHAPE)
    mesh = read("a.obj", obj([(x, y, z + x * y / 300) for x, y, z in vertices], polygons)).mesh
    edges = Counter((a, b) for face in mesh.faces.tolist() for a, b in zip(face, np.roll(face, 1), strict=True))
    assert all(count == 1 == edges[b, a] for (a, b), count in edges.items())
    assert np.abs(mesh.area_vectors()[:, 2]).sum() == pytest.approx(2400)


@pytest.mark.parametrize("name", WRITERS)
def test_a_polygon_that_crosses_itself_is_refused(name, read):
    with pytest.raises(posegen.InputError, match="crosses itself"):
        read(name, WRITERS[name](SQUARE, [[0, 2, 1, 3]]))


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_mixed_ply_faces_keep_their_colours(encoding, read):
    vertices = [*SQUARE, (2, 0, 0), (-1, 0, 0), (-1, 1, 0), (-2, 0.5, 0)]
    data = ply(vertices, [[1, 4, 2], [0, 1, 2, 3], [0, 3, 6, 7, 5]], encoding, [RED, GREEN, BLUE])
    mesh = read("a.ply", data).mesh
    assert area(mesh) == pytest.approx(3)
    assert colours_at(mesh, [(1.2, 0.2, 0), (0.2, 0.7, 0), (-1.2, 0.5, 0)]).tolist() == [RED, GREEN, BLUE]
    with pytest.raises(posegen.InputError, match="truncated"):
        read("a.ply", data[:-5])


def test_a_ply_with_a_texture_for_each_face(read, tmp_path):
    (tmp_path / "u.png").write_bytes(png(np.full((4, 4, 3), 90, np.uint8)))
    lines = ["ply", "format ascii 1.0", "comment TextureFile t.png", "comment TextureFile u.png", "element vertex 4"]
    lines += [*(f"property float {axis}" for axis in "xyz"), "element face 2", "property list uchar int vertex_indices"]
    lines += ["property list uchar float texcoord", "property int texnumber", "end_header"]
    lines += ["0 0 0", "1 0 0", "1 1 0", "0 1 0", "3 0 1 2 6 0 0 1 0 1 1 0", "3 0 2 3 6 0 0 1 1 0 1 1"]
    assert quadrants(read("a.ply", "\r\n".join(lines)).mesh)[::3] == [[90] * 3, YELLOW]


def test_ply_strips_are_refused(read):
    with pytest.raises(posegen.InputError, match="tristrips"):
        read("a.ply", ply(SQUARE, [[0, 1, 3, 2]]).replace(b"element face", b"element tristrips"))


def test_negative_obj_indices_count_back_from_their_line(read):
    text = "".join(f"v {x} 0 0\nv {x + 1} 0 0\nv {x} 1 0\nf -3 -2 -1\n" for x in (0, 5))
    assert read("a.obj", text).mesh.bounds.tolist() == [[0, 0, 0], [6, 1, 0]]


@pytest.mark.parametrize(
    "text",
    [
        MAPPED.replace(" ", "\t"),
        MAPPED.replace("\n", "\n  "),
        MAPPED.replace("\n", "\r"),
        MAPPED.replace("0\n", "0 # note\n").replace("4\n", "4 # note\n"),
        MAPPED.replace("2/2 ", "2/2 \\\n"),
        "# no mtllib here\n" + MAPPED,
        MAPPED.replace("a.mtl", "b.mtl a.mtl"),
        "mtllib b.mtl\n" + MAPPED,
        MAPPED.replace("usemtl m\n", ""),
        MAPPED + "v 5 0 0\nv 6 0 0\nv 5 1 0\nf 5 6 7\n",
    ],
)
def test_ways_to_write_one_obj(text, read, tmp_path):
    (tmp_path / "b.mtl").write_text("newmtl other\nKd 0 0 0")
    assert quadrants(read("a.obj", text).mesh) == [RED, GREEN, BLUE, YELLOW]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("map_Kd -o 0.5 0 0 t.png", [GREEN, RED, YELLOW, BLUE]),
        ("map_Kd -blendu off -s 0.5 0.5 1 -o 0 .5 t.png", [RED] * 4),
        ("map_Kd -o 0.5 -clamp on t.png", [GREEN, GREEN, YELLOW, YELLOW]),
        ("map_Kd -mm 0 0.4 t.png", (np.array([RED, GREEN, BLUE, YELLOW]) * 0.4).tolist()),
        ("map_Ka t.png", [RED, GREEN, BLUE, YELLOW]),
        ("map_Kd C:\\Users\\me\\t.png", [RED, GREEN, BLUE, YELLOW]),
        ("map_Kd /maps/v.png", [RED, GREEN, BLUE, YELLOW]),
    ],
)
def test_mtl_texture_statements(statement, expected, read, tmp_path):
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps/v.png").write_bytes(png())
    file = read("a.obj", MAPPED, f"newmtl m\n{statement}", confined=True)
    assert quadrants(file.mesh) == expected and not file.warnings


@pytest.mark.parametrize(
    ("text", "mtl", "name"),
    [
        (MAPPED, "newmtl m\nmap_Kd -t 1 1 1 t.png", "option -t"),
        (MAPPED, "newmtl m\nKd spectral red.rfl", "Kd spectral"),
        (MAPPED + "cstype bezier\nsurf 0 1 0 1 1 2 3 4\n", "", "free-form"),
    ],
)
def test_obj_features_that_are_refused(text, mtl, name, read):
    with pytest.raises(posegen.InputError, match=name):
        read("a.obj", text, mtl)


@pytest.mark.parametrize(
    ("text", "mtl", "cause"),
    [
        (MAPPED, "newmtl other\nmap_Kd t.png", 'material "m"'),
        (MAPPED.replace("usemtl m\n", ""), "newmtl a\nmap_Kd t.png\nnewmtl b", "usemtl"),
        (MAPPED.replace("1/1 2/2 3/3 4/4", "1 2 3 4"), "newmtl m\nmap_Kd t.png", "without texture coordinates"),
        (MAPPED, "newmtl m\nmap_Kd a.mtl", "damaged"),
    ],
)
def test_a_lost_texture_is_named(text, mtl, cause, read):
    (warning,) = read("a.obj", text, mtl).warnings
    assert cause in warning


@pytest.mark.parametrize("green", ["0 1 0", "0 255 0"])
def test_obj_vertex_colours_outlast_a_plain_material(green, read):
    text = "\n".join(f"{line} {green}" if line.startswith("v ") else line for line in MAPPED.split("\n"))
    assert quadrants(read("a.obj", text, "newmtl m\nKd .8 .8 .8").mesh) == [GREEN] * 4


def collada_square(diffuse, wrap="WRAP"):
    """Its second set of texture coordinates, which the material is bound to, is shifted by half in u."""
    libraries = f"""<library_images><image id="i"><init_from>file://./t.png</init_from></image></library_images>
    <library_effects><effect id="e"><profile_COMMON>
    <newparam sid="f"><surface type="2D"><init_from>i</init_from></surface></newparam>
    <newparam sid="s"><sampler2D><source>f</source><wrap_s>{wrap}</wrap_s></sampler2D></newparam>
    <technique sid="t"><phong><diffuse>{diffuse}</diffuse></phong></technique></profile_COMMON></effect>
    </library_effects>
    <library_materials><material id="mat"><instance_effect url="#e"/></material></library_materials>"""
    binding = """<bind_material><technique_common><instance_material symbol="m" target="#mat">
    <bind_vertex_input semantic="UV" input_semantic="TEXCOORD" input_set="1"/></instance_material></technique_common>
    </bind_material>"""
    sources = dae_source("t0", SQUARE[:, :2], "ST") + dae_source("t1", SQUARE[:, :2] + [0.5, 0], "ST")
    inputs = "".join(f'<input semantic="TEXCOORD" source="#t{i}" offset="0" set="{i}"/>' for i in (0, 1))
    return dae(SQUARE, [[0, 1, 2, 3]], inputs=inputs, sources=sources, libraries=libraries, binding=binding)


def test_collada_colours(read):
    texture = '<texture texture="s" texcoord="UV"/>'
    assert quadrants(read("a.dae", collada_square(texture)).mesh) == [GREEN, RED, YELLOW, BLUE]
    assert quadrants(read("a.dae", collada_square(texture, "CLAMP")).mesh) == [GREEN, GREEN, YELLOW, YELLOW]
    assert quadrants(read("a.dae", collada_square("<color>0 0 1 1</color>")).mesh) == [BLUE] * 4
    colours = {"sources": dae_source("c", [(0, 1, 0, 1)] * 4, "RGBA")}
    colours["inputs"] = '<input semantic="COLOR" source="#c" offset="0"/>'
    assert quadrants(read("a.dae", dae(SQUARE, [[0, 1, 2, 3]], **colours)).mesh) == [GREEN] * 4


@pytest.mark.parametrize(
    ("kind", "corners"),
    [("triangles", "0 1 2 0 2 3"), ("tristrips", "0 1 3 2"), ("trifans", "0 1 2 3"), ("polygons", "0 1 2 3")],
)
def test_collada_primitives_in_an_instanced_node(kind, corners, read):
    library = '<library_nodes><node id="n"><scale>2 1 1</scale><instance_geometry url="#g"/></node></library_nodes>'
    text = dae(SQUARE, [[0, 1, 2, 3]], node='<instance_node url="#n"/>', libraries=library).decode()
    text = text.replace("polylist", kind).replace("<vcount>4</vcount><p>0 1 2 3", f"<p>{corners}")
    assert read("a.dae", text).mesh.area_vectors()[:, 2].tolist() == [1, 1, 0.5, 0.5]


def test_collada_nodes_are_applied_in_order(read):
    node = """<translate>100 0 0</translate><rotate>0 0 2 90</rotate><instance_camera url="#gone"/>
    <node><matrix>1 0 0 0 0 1 0 0 0 0 -1 -5 0 0 0 1</matrix><instance_geometry url="#g"/></node>"""
    mesh = read("a.dae", dae(*prism(U_SHAPE), node=node)).mesh
    assert mesh.bounds == pytest.approx(np.array([(60, 0, -25), (100, 60, 20)]), abs=1e-4)
    assert volume(mesh) == pytest.approx(48_000)


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (dae(*prism(U_SHAPE), node="<skew>45 0 1 0 1 0 0</skew>"), "skew"),
        (dae(*prism(U_SHAPE), node='<instance_controller url="#c"/>'), "skin"),
        (dae(*prism(U_SHAPE), node='<asset><unit meter="2"/></asset>', asset='<unit meter="1"/>'), "units"),
        (dae(*prism(U_SHAPE), sources="<polygons><ph/></polygons>"), "holes"),
        (
            collada_square('<texture texture="s"><extra><technique><repeatU>4</repeatU></technique></extra></texture>'),
            "repeatU",
        ),
    ],
    ids=range(5),
)
def test_collada_features_that_are_refused(data, name, read):
    with pytest.raises(posegen.InputError, match=f"uses .*{name}"):
        read("a.dae", data)


def test_collada_states_its_unit_and_up_axis(tmp_path):
    (tmp_path / "a.dae").write_bytes(dae(*prism(U_SHAPE), '<unit meter="0.002"/><up_axis>X_UP</up_axis>'))
    (stated,) = models_of(tmp_path, units="in")
    assert [stated.info[f"size_{axis}"] for axis in "xyz"] == pytest.approx([120, 80, 40])
    assert stated.source.spec.up == "x"
    assert models_of([{"source": tmp_path, "units": "mm"}])[0].info["size_x"] == pytest.approx(60)
    built = run("build", "--objects", tmp_path / "a.dae", "--n", 2, "--workers", 1, "--out", tmp_path / "d")
    assert built.exit_code == 0
    (tmp_path / "d").rename(tmp_path.with_name(tmp_path.name + "-built"))
    (tmp_path / "a.obj").write_bytes(obj(*prism(U_SHAPE)))
    assert [model.source.path.name for model in models_of(tmp_path, units="mm")] == ["a.obj"]


@pytest.mark.parametrize(("name", "expected"), [("a.obj", "e774bfae4604"), ("text.ply", "0382d16ddc87")])
def test_faces_keep_the_order_that_datasets_were_built_with(name, expected, read):
    """The digests are those of 0.2.0's reading."""
    vertices, polygons = prism([(0, 0), (20, 0), (30, 10), (20, 20), (0, 20)])
    mesh = read(name, WRITERS[name](vertices, [*polygons[:-1], [4, 0, 5], [4, 5, 9]])).mesh
    assert hashlib.sha256(mesh.vertices.tobytes() + mesh.faces.tobytes()).hexdigest()[:12] == expected


@pytest.mark.parametrize("shape", ["ball", "cut ball", "rough ball", "ring", "cloud", "copies"])
def test_the_diameter_is_exact(shape):
    rng = np.random.default_rng(0)
    cloud = rng.normal(size=(7000, 3))
    ball = cloud / np.linalg.norm(cloud, axis=1, keepdims=True)
    angles = np.arange(999) * 2 * np.pi / 999
    points = {
        "ball": ball,
        "cut ball": ball[ball[:, 2] > -0.7],
        "rough ball": ball * rng.normal(1, 1e-3, (7000, 1)),
        "ring": np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]),
        "cloud": cloud,
        "copies": np.tile(np.eye(3), (500, 1)),
    }[shape] + [30, -20, 10]
    diameter = measure(Mesh(points, np.array([[0, 1, 2]])))["diameter"]
    assert diameter == pytest.approx(pdist(points).max() * 1000, rel=1e-15)


def test_the_cache_is_renewed_by_code_in_any_folder(tmp_path, monkeypatch):
    (tmp_path / "new/place").mkdir(parents=True)
    monkeypatch.setattr(posegen, "__file__", str(tmp_path / "__init__.py"))
    monkeypatch.setattr(cache, "_code_digest", cache._code_digest.__wrapped__)
    names = []
    for code in ("a = 1", "a = 2", "a = 1"):
        (tmp_path / "new/place/reader.py").write_text(code)
        names.append(cache.entry_name("puck"))
    assert names[0] == names[2] != names[1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"polygons": [[0, 1, 9]]}, "maxindex=9"),
        ({"node": '<instance_node url="#gone"/>'}, "#gone not found"),
        ({"node": '<instance_geometry url="b.dae#g"/>'}, 'another file ."b.dae#g'),
        ({"libraries": '<library_effects><effect id="e"><profile_GLSL/></effect></library_effects>'}, "profile_GLSL"),
        (
            {
                "binding": '<bind_material><technique_common><instance_material symbol="m" target="#gone"/>'
                "</technique_common></bind_material>"
            },
            "Material #gone not found",
        ),
    ],
)
def test_a_collada_error_names_its_cause(changes, cause, read):
    with pytest.raises(posegen.InputError, match=cause):
        read("a.dae", dae(**{"vertices": SQUARE, "polygons": [[0, 1, 2]], **changes}))


@pytest.mark.parametrize("primitive", [b"triangles", b"polylist"])
def test_all_index_lists_of_a_collada_primitive_are_read(primitive, read):
    data = dae(SQUARE, [[0, 1, 2], [0, 2, 3]]).replace(b"0 1 2 0 2 3", b"0 1 2</p><p>0 2 3")
    assert area(read("a.dae", data.replace(b"polylist", primitive)).mesh) == pytest.approx(1)


def test_the_materials_of_a_ply_colour_its_faces(read):
    lines = ["ply", "format ascii 1.0", "element vertex 4", *(f"property float {axis}" for axis in "xyz")]
    lines += ["element face 2", "property list uchar int vertex_indices", "property int material_index"]
    lines += ["element material 2", *(f"property uchar diffuse_{name}" for name in ("red", "green", "blue"))]
    lines += ["end_header", "0 0 0", "1 0 0", "1 1 0", "0 1 0", "3 0 1 2 1", "3 0 2 3 0", "9 0 0", "0 0 200"]
    text = "\n".join(lines)
    assert quadrants(read("a.ply", text).mesh)[::3] == [[9, 0, 0], [0, 0, 200]]
    assert "materials" in read("a.ply", text.replace("material_index", "flags")).warnings[0]


def test_a_stray_vertex_is_no_sign_of_a_truncated_obj(read):
    data = obj([*SQUARE, (5, 5, 5)], [[0, 1, 2, 3]])
    assert area(read("a.obj", data).mesh) == area(read("a.obj", data.strip()).mesh) == pytest.approx(1)
    assert "no face uses 1 of its vertices" in read("a.obj", data).warnings[0]


def test_side_files_are_found_in_any_case_as_on_windows(tmp_path):
    (tmp_path / "Maps").mkdir()
    (tmp_path / "Maps/Wood.PNG").write_bytes(png())
    (tmp_path / "A.MTL").write_text("newmtl m\nmap_Kd maps\\wood.png\n")
    square = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nf 1/1 2/2 3/3 4/4\n"
    (tmp_path / "a.obj").write_text("mtllib a.mtl\nusemtl m\n" + square)
    found = read_mesh(tmp_path / "a.obj", confined=True)
    assert quadrants(found.mesh) == [RED, GREEN, BLUE, YELLOW]
    assert not found.warnings
