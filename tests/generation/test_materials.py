"""Materials by name and from glTF, and how the rasteriser shows them."""

import logging
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import trimesh
from hand_scenes import OFF_CENTRE, looking, models_of, scene_of, shoot
from PIL import Image

import posegen
from posegen.data.stored import StoredFrame
from posegen.errors import InputError
from posegen.formats.meshes.files import read_mesh
from posegen.generation.objects import shapes
from posegen.generation.rendering.renderer import render
from posegen.generation.sampling.appearance import draw_material
from posegen.generation.sampling.layout import UnplacedBody
from posegen.generation.sampling.materials import KINDS, draw_named, with_finish
from posegen.generation.scene import Body, Light, Material, Panorama, Pattern, Relief, Surroundings
from posegen.geometry import panoramas
from posegen.geometry.lens import Lens
from posegen.geometry.transforms import pose, rotation, unit
from posegen.recipe.loading import load_recipe
from posegen.recipe.schema import CLEAR_MATERIALS, MaterialName
from posegen.validation.checking.colour import colour_fault
from posegen.validation.checking.contrast import ContrastMeter

NEARLY_PINHOLE = replace(OFF_CENTRE, lens=Lens("opencv", (1e-6, 0, 0, 0)))
CAMERAS = pytest.mark.parametrize("camera", [OFF_CENTRE, NEARLY_PINHOLE], ids=["pinhole", "lens"])
CENTRE = 105, 171  # the principal point's row and column


def drawn(source, count=40, **settings):
    recipe = load_recipe(objects=[source], **settings)
    (model,) = models_of([source], **settings)
    return [
        draw_material(np.random.default_rng(seed), recipe, UnplacedBody.from_object(model)) for seed in range(count)
    ]


@pytest.fixture(scope="module")
def stl(tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "part.stl"
    trimesh.creation.box([0.03, 0.04, 0.05]).export(path)
    return {"source": path, "units": "m", "symmetries": "none"}


def test_every_name_has_a_kind():
    assert set(KINDS) == set(get_args(MaterialName))
    assert {name for name, kind in KINDS.items() if kind.transmission[0]} == CLEAR_MATERIALS


def test_names_are_taken_as_people_write_them():
    recipe = load_recipe(objects=[{"source": "nut", "material": "Black plastic"}], material="Aluminum, glass")
    assert recipe.material == ["aluminium", "glass"] and recipe.objects[0].material == ["black-plastic"]
    with pytest.raises(InputError, match=r'"stele" is not one of aluminium, .*steel'):
        load_recipe(material="stele")
    with pytest.raises(InputError, match='needs scene = "bin"'):
        load_recipe(placement={"container_material": "steel"})


def test_a_list_is_drawn_from_and_each_draw_differs():
    materials = drawn("puck", 12, material=["rubber", "white-plastic"])
    assert {material.name for material in materials} == {"rubber", "white-plastic"}
    assert len({material.roughness for material in materials}) == 12
    assert all((material.base_colour.max() < 0.25) == (material.name == "rubber") for material in materials)


def test_an_objects_own_keys_win():
    (own,) = drawn({"source": "puck", "material": "rubber", "colour": [1, 0, 0], "roughness": 0.3}, 1, material="steel")
    assert (own.name, own.roughness, own.base_colour.tolist()) == ("rubber", 0.3, [1, 0, 0])
    assert drawn("puck", 1, material="painted")[0].base_colour is None


def test_metal_is_bright_smooth_and_grey_or_brass(stl):
    randoms = [material for material in drawn(stl, 60) if material.metallic]
    assert randoms and not any(material.relief for material in randoms)
    for material in drawn({**stl, "metallic": 1}, 6) + randoms:
        red, green, blue = material.base_colour
        assert material.roughness < 0.45 and green > 0.65
        assert np.ptp(material.base_colour) < 0.06 or red > green > blue


def test_a_build_records_names_warns_once_and_keeps_its_labels(tmp_path, caplog):
    common = {"scene": "bin", "copies": 1, "n": 1, "size": "96x72", "workers": 1}
    posegen.build(objects=["block", "puck"], out=tmp_path / "plain", **common)
    assert "rasteriser" not in caplog.text
    objects = ["block", {"source": "puck", "material": "glass"}]
    with caplog.at_level(logging.WARNING):
        posegen.build(
            objects=objects,
            material="rubber",
            placement={"container_material": "painted"},
            out=tmp_path / "a",
            **common,
        )
    (warning,) = [message for message in caplog.messages if "rasteriser" in message]
    assert "puck" in warning and "block" not in warning and "--renderer traced" in warning
    plain, named = (posegen.load(tmp_path / name)[0] for name in ("plain", "a"))
    assert [instance["material"]["name"] for instance in named.meta["instances"]] == ["rubber", "glass"]
    assert named.meta["sampled"]["container_material"] == "painted"
    assert np.array_equal(plain.depth, named.depth) and not np.array_equal(plain.rgb, named.rgb)


def test_a_finish_tiles_and_is_flat_on_average():
    texels = draw_named(np.random.default_rng(0), 0, ["painted"]).relief.pattern.texels.astype(float)
    assert np.abs(texels[..., :2].mean(axis=(0, 1)) - 127.5).max() < 0.5
    assert np.abs(texels[0] - texels[-1]).mean() < 1.5 * np.abs(np.diff(texels, axis=0)).mean()


def from_above(bodies, camera, **changes):
    """The brightness of a picture from 0.4 m above, with x to the right. One lamp stands at 45 degrees, towards +x."""
    lamp = Light(unit(np.array([1.0, 0, 1])), np.full(3, 0.5), 0.0)
    scene = replace(scene_of(*bodies, lights=[lamp]), shadowed=(np.zeros(3), 0.3), **changes)
    return render(scene, looking([0, 0, 0.4], [0, 0, 0], camera, up=(0, 1, 0))).rgbx[..., 1].astype(float)


def plate(material, turn=0.0):
    return Body(shapes.box([0.1, 0.1, 0.001]), pose(rotation([0, 0, 1], turn), [0, 0, 0.001]), material, solid=True)


@CAMERAS
def test_relief_has_its_true_size_and_turns_with_its_body(camera):
    texels = np.full((64, 64, 4), [128, 128, 255, 255], np.uint8)
    texels[:, :32, 0] = 200  # The first half of a tile leans towards +x.
    material = Material(np.full(3, 0.5), 1.0, relief=Relief(Pattern(texels), size=0.04))
    flat = from_above([plate(replace(material, relief=None))], camera)[CENTRE]
    row = from_above([plate(material)], camera)[CENTRE[0]]
    for column, leans in ((10, True), (31, False), (51, True), (-10, False)):  # A tile is 41 pixels wide.
        assert (row[CENTRE[1] + column] > flat + 3) == leans
    assert from_above([plate(material, np.pi)], camera)[CENTRE[0], CENTRE[1] - 10] < flat - 10


@CAMERAS
def test_metal_reflects_the_surroundings_where_they_are(camera):
    towards = unit(np.array([0.0, 1, 1]))
    radiance = np.where(panoramas.directions(64) @ towards > 0.95, 0.8, 0.1).repeat(3).reshape(64, 128, 3)
    tilted = replace(
        plate(Material(np.ones(3), 0.1, 1.0)), T_world_obj=pose(rotation([0, 1, 0], -np.pi / 8), [0, 0, 0.1])
    )
    panorama = Panorama(radiance.astype(np.float32))
    seen = [
        from_above([tilted], camera, lights=[], surroundings=Surroundings(panorama, turn, np.ones(3), True))[CENTRE]
        for turn in (np.pi / 2, 0, -np.pi / 2)
    ]
    assert seen[0] > 2 * max(seen[1:])  # The plate shows what lies towards -x.


def write_glb(path, *materials, areas=None):
    """A row of squares along x, 0.1 m wide, each with one of these materials. An array stands for a texture."""
    scene = trimesh.Scene()
    for index, material in enumerate(materials):
        corners = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], float)
        images = {key: Image.fromarray(value) for key, value in material.items() if isinstance(value, np.ndarray)}
        known = {key: value for key, value in material.items() if key != "extensions"} | images
        visual = trimesh.visual.TextureVisuals(corners[:, :2], trimesh.visual.material.PBRMaterial(str(index), **known))
        sides = [0.1, 0.1 * (areas[index] if areas else 1), 1]
        scene.add_geometry(
            trimesh.Trimesh((corners + np.array([index, 0, 0])) * sides, [[0, 1, 2], [0, 2, 3]], visual=visual)
        )

    def extend(tree):
        for entry in tree["materials"]:
            entry["extensions"] = materials[int(entry["name"])].get("extensions", {})

    path.write_bytes(trimesh.exchange.gltf.export_glb(scene, tree_postprocessor=extend))
    return read_mesh(path)


GLASS = {
    "metallicFactor": 0,
    "roughnessFactor": 0.1,
    "extensions": {"KHR_materials_transmission": {"transmissionFactor": 1}, "KHR_materials_ior": {"ior": 1.33}},
}
RUBBER = {"metallicFactor": 0, "roughnessFactor": 0.8}
STEEL = {"roughnessFactor": 0.2}


@pytest.mark.parametrize(
    ("material", "expected"),
    [
        (STEEL, (0.2, 1, 0, 1.5)),
        (GLASS, (0.1, 0, 1, 1.33)),
        ({"baseColorFactor": [1.0, 1, 1, 0.2], "alphaMode": "BLEND"}, (0.1, 0, 0.894, 1.5)),
        ({"baseColorFactor": [1.0, 1, 1, 0.2], **RUBBER}, (0.8, 0, 0, 1.5)),  # The alpha of an opaque one is ignored.
        ({"roughnessFactor": 0.9036}, (0.9036, 0, 0, 1.5)),  # as scans are exported
        ({"metallicRoughnessTexture": np.full((4, 4, 3), [9, 102, 204], np.uint8)}, (0.4, 0.8, 0, 1.5)),
    ],
)
def test_gltf_factors_are_read(tmp_path, material, expected):
    finish = write_glb(tmp_path / "a.glb", material).mesh.finish
    assert (finish.roughness, finish.metallic, finish.transmission, finish.ior) == pytest.approx(expected, abs=2e-3)


def test_a_gltf_material_of_only_a_colour_leaves_the_rest_to_chance(tmp_path):
    assert write_glb(tmp_path / "a.glb", {"baseColorFactor": [1.0, 0, 0, 1]}).mesh.finish is None


def test_each_part_keeps_its_own_finish(tmp_path):
    textured = {**RUBBER, "baseColorTexture": np.full((4, 4, 3), 90, np.uint8)}  # Its faces are moved to the front.
    mesh = write_glb(tmp_path / "a.glb", STEEL, textured).mesh
    maps = replace(mesh, texture=mesh.finish.maps).texels(mesh.finish_uv.mean(axis=1)) / 255
    is_steel = mesh.vertices[mesh.faces][..., 0].mean(axis=1) < 0.1
    assert maps[:, 2] == pytest.approx(np.where(is_steel, 0.2, 0.8), abs=0.01)
    assert (maps[:, 3] * mesh.finish.metallic).tolist() == is_steel.tolist()


@pytest.mark.parametrize(("other", "area", "clear"), [(RUBBER, 0.5, True), (RUBBER, 2, False), (STEEL, 2, True)])
def test_the_larger_area_decides_whether_a_body_is_clear(tmp_path, other, area, clear):
    file = write_glb(tmp_path / "a.glb", GLASS, other, areas=[1, area])
    assert file.mesh.finish.transmission == clear
    assert len(file.warnings) == (other is RUBBER)


@CAMERAS
@pytest.mark.parametrize("mirror", [1, -1])
def test_a_normal_map_leans_right_and_up(tmp_path, camera, mirror):
    normals = np.full((16, 16, 3), [128, 128, 255], np.uint8)
    normals[:8, :8] = 204, 128, 230  # the top left leans right,
    normals[:8, 8:] = 128, 204, 230  # and the top right leans up
    mesh = write_glb(tmp_path / "a.glb", {**RUBBER, "normalTexture": normals}).mesh
    mesh = mesh.transformed(np.diag([mirror, 1.0, 1, 1]) @ pose(t=[-0.05, -0.05, 0.001]))
    material = with_finish(Material(np.full(3, 0.5)), mesh.finish)
    row, column = CENTRE
    left, right = column - 25 * mirror, column + 25 * mirror
    picture = from_above([Body(mesh, pose(), material)], camera)
    assert (picture[row - 25, left] - picture[row + 25, left]) * mirror > 4
    picture = from_above([Body(mesh, pose(rotation([0, 0, 1], -np.pi / 2)), material)], camera)  # Up is now +x.
    assert picture[row + right - column, column + 25] > picture[row + right - column, column - 25] + 4


def test_a_clear_file_stays_clear_through_the_cache(tmp_path):
    box = trimesh.creation.box([0.03, 0.04, 0.05])
    material = trimesh.visual.material.PBRMaterial(baseColorFactor=[200, 200, 255, 40], alphaMode="BLEND")
    box.visual = trimesh.visual.TextureVisuals(material=material)
    box.export(tmp_path / "box.glb")
    source = {"source": tmp_path / "box.glb", "symmetries": "none"}
    assert drawn(source, 1)[0].transmission > 0.9
    assert drawn(source, 1, material="rubber")[0].transmission == 0


@pytest.mark.parametrize(
    ("transmissions", "erased", "passes"),
    [((1, 1), (1, 2), True), ((0, 0), (1, 2), False), ((0, 1), (2,), True), ((0, 1), (1,), False)],
)
def test_only_a_clear_part_may_lack_an_outline(transmissions, erased, passes):
    (model,) = models_of(["block"])
    meter = ContrastMeter(rendered=True)
    for index in range(8):
        bodies = [
            Body(model.mesh, pose(t=[x, 0, 0.05]), Material(transmission=share), model)
            for x, share in zip((-0.08, 0.08), transmissions, strict=True)
        ]
        view = looking([0.02 * index, -0.3, 0.4], [0, 0, 0])
        images, frame = shoot(scene_of(*bodies), view)
        ground = np.random.default_rng(index).integers(100, 140, (12, 16, 1), np.uint8).repeat(20, 0).repeat(20, 1)
        shown = (images.ids > 0) & ~np.isin(images.ids, erased)
        rgb = np.where(shown[..., None], 250, ground).astype(np.uint8).repeat(3, axis=2)
        meter.add(StoredFrame.from_members(f"{index:06d}_000000", frame.members).replace(rgb=rgb))
    assert (colour_fault(meter.evidence) is None) == passes
