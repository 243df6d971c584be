import json
import logging

import numpy as np
import pytest
import trimesh
from hand_scenes import body, looking, models_of, scene_of, shoot
from PIL import Image
from scipy.spatial.transform import Rotation
from support import chiral_part, frames_of

import posegen
from posegen.generation.objects import shapes
from posegen.generation.objects.builtins import BUILT_IN
from posegen.generation.objects.symmetry_search import find_symmetries
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import Surface
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import pose, transform

SMALL = {"size": "160x120", "workers": 1}
RED, GREEN, BLUE = np.eye(3, dtype=np.uint8) * 255


def square(x, **visual):
    """50 mm wide, facing up, with texture coordinates from 0 to 1."""
    uv = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
    mesh = trimesh.Trimesh(np.column_stack([uv * 0.05 + (x, 0), np.zeros(4)]), [(0, 1, 2), (0, 2, 3)], process=False)
    mesh.visual = trimesh.visual.TextureVisuals(uv, trimesh.visual.material.PBRMaterial(**visual))
    return mesh


def red_over_green():
    return Image.fromarray(np.array([[RED] * 16] * 8 + [[GREEN] * 16] * 8))


def channels_at(model, *points):
    """The strongest colour channel where each point of the model is drawn."""
    _, frame = shoot(scene_of(body(model, pose(t=(0, 0, 0.01)))), looking((0.07, 0, 0.35), (0.07, 0.02, 0)))
    pixels = transform(frame.poses[0], np.array([(x, y, 0) for x, y in points])) @ frame.K.T
    return [int(frame.rgb[round(v / w), round(u / w)].argmax()) for u, v, w in pixels]


@pytest.mark.parametrize("suffix", ["glb", "obj"])
def test_several_materials_keep_their_colours_also_when_shipped(suffix, tmp_path):
    parts = [
        square(0, baseColorTexture=red_over_green()),
        square(0.05, baseColorFactor=[0, 0, 255, 255]),
        square(0.1, baseColorTexture=red_over_green().rotate(180)),
    ]
    if suffix == "obj":
        for part in parts:
            part.visual.material = part.visual.material.to_simple()
        text, files = trimesh.exchange.obj.export_obj(trimesh.Scene(parts), return_texture=True)
        for name, data in (files | {"a.obj": text.encode()}).items():
            (tmp_path / name).write_bytes(data)
    else:
        trimesh.Scene(parts).export(tmp_path / "a.glb")
    posegen.build(objects=tmp_path / f"a.{suffix}", units="m", n=1, out=tmp_path / "d", **SMALL)
    for source in (tmp_path / f"a.{suffix}", tmp_path / "d/models"):
        (model,) = models_of(source, units="m" if source.is_file() else None)
        assert channels_at(model, (0.025, 0.04), (0.025, 0.01), (0.075, 0.02), (0.125, 0.04)) == [0, 1, 2, 1]


@pytest.mark.parametrize("kind", ["vertex_colors", "face_colors"])
def test_ply_colours(kind, tmp_path):
    plain = square(0.05)
    trimesh.Trimesh(plain.vertices, plain.faces, **{kind: GREEN}).export(tmp_path / "a.ply")
    assert channels_at(*models_of(tmp_path / "a.ply", units="m"), (0.07, 0.02)) == [1]


def test_gltf_nodes_are_applied(tmp_path):
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.creation.box([0.02] * 3), transform=pose(np.eye(3) * 2, (0.1, 0, 0)))
    scene.export(tmp_path / "a.glb")
    info = models_of(tmp_path / "a.glb")[0].info
    assert (info["min_x"], info["size_x"]) == pytest.approx((80, 40), abs=1e-3)


def test_a_missing_texture_is_named_and_found_once_it_is_there(tmp_path, caplog):
    (tmp_path / "a.obj").write_text(
        "mtllib a.mtl\nv 0 0 0\nv 50 0 0\nv 0 50 0\nvt 0 0\nvt 1 0\nvt 0 1\nusemtl m\nf 1/1 2/2 3/3\n"
    )
    (tmp_path / "a.mtl").write_text("newmtl m\nKd 1 1 1\nmap_Kd maps\\my skin.png\n")
    with caplog.at_level(logging.WARNING):
        posegen.build(objects=tmp_path / "a.obj", units="mm", n=1, out=tmp_path / "d", **SMALL)
    assert "maps/my skin.png" in caplog.text
    red_over_green().save(tmp_path / "my skin.png")
    assert models_of(tmp_path / "a.obj", units="mm")[0].shipped_file(".png")


@pytest.mark.parametrize("share", [0.3, 0.7, 0.9])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.obj", {}),
        ("a.stl", {}),
        ("b.stl", {"file_type": "stl_ascii"}),
        ("a.ply", {}),
        ("b.ply", {"encoding": "ascii"}),
        ("a.glb", {}),
    ],
)
def test_a_truncated_mesh_is_refused(name, options, share, tmp_path):
    trimesh.creation.torus(0.05, 0.01).export(tmp_path / name, **options)
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(share * len(data))])
    with pytest.raises(posegen.InputError, match=name):
        models_of(tmp_path / name, units="m")


def test_units_are_never_guessed(tmp_path):
    chiral_part().export(tmp_path / "a.stl")
    with pytest.raises(posegen.InputError, match=r"(?s)--units mm +60 x 40 x 30 mm.*--units in +1,524 x"):
        models_of(tmp_path / "a.stl")


def test_a_bop_folder_keeps_its_ids_and_symmetries(tmp_path):
    declared = {"symmetries_continuous": [{"axis": [0.0, 0.0, 1.0], "offset": [1.0, 2.0, 3.0]}]}
    for obj_id in (1, 5):
        trimesh.creation.box((30, 40, 50)).export(tmp_path / f"obj_{obj_id:06d}.ply")
    (tmp_path / "models_info.json").write_text(json.dumps({"1": {}, "5": declared}))
    puck, first, fifth = models_of(["puck", tmp_path])
    assert [model.obj_id for model in (puck, first, fifth)] == [2, 1, 5]
    assert "symmetries_discrete" not in first.info and declared.items() <= fifth.info.items()
    assert len(models_of([{"source": tmp_path, "symmetries": "find"}])[0].info["symmetries_discrete"]) == 3


def test_an_object_takes_the_id_that_it_is_given():
    models = models_of([{"source": "puck", "id": 8}, "block", {"source": "cone", "id": 1}])
    assert [model.obj_id for model in models] == [8, 2, 1]
    with pytest.raises(posegen.InputError, match="puck and cone both have the id 3"):
        models_of([{"source": "puck", "id": 3}, {"source": "cone", "id": 3}])


def test_the_recipe_overrides_symmetries():
    none, given = models_of(
        [
            {"source": "puck", "symmetries": "none"},
            {"source": "block", "symmetries": {"continuous": [{"axis": [0, 2, 0]}]}},
        ]
    )
    assert not any(key.startswith("symmetries") for key in none.info)
    assert given.info["symmetries_continuous"] == [{"axis": [0, 1, 0], "offset": [0, 0, 0]}]


def from_trimesh(mesh):
    return Mesh(mesh.vertices, mesh.faces)


SOLIDS = {
    **{
        name: (BUILT_IN[name]()[0], *counts)
        for name, counts in {
            "puck": (1, 1),
            "block": (23, 0),
            "cone": (0, 1),
            "bracket": (0, 0),
            "nut": (11, 0),
        }.items()
    },
    "hexagonal prism": (shapes.cylinder(0.02, 0.03, 6), 11, 0),
    "equal L": (shapes.prism([(0, 0), (5, 0), (5, 1), (1, 1), (1, 5), (0, 5)], 0, 2), 1, 0),
    "brick": (shapes.box((1, 2, 3)), 3, 0),
    "near-cube": (shapes.box((40, 40, 41)), 7, 0),
    "pyramid": (shapes.lathe([(0, 0), (1, 0), (0, 2)], 5), 4, 0),
    "icosahedron": (from_trimesh(trimesh.creation.icosahedron()), 59, 0),
    "ball": (from_trimesh(trimesh.creation.icosphere(3)), 0, 3),
    "isotropic cylinder": (shapes.cylinder(1, 1.121, 48), 1, 1),
}


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("name", SOLIDS)
def test_the_true_symmetries_are_found(name, moved):
    mesh, discrete, continuous = SOLIDS[name]
    if moved:
        mesh = mesh.transformed(
            pose(Rotation.random(random_state=len(name)).as_matrix(), np.array([3, -1, 2]) * mesh.radius)
        )
    found = find_symmetries(mesh, 2 * mesh.radius)
    assert (len(found.discrete), len(found.continuous)) == (discrete, continuous)
    assert_symmetric(mesh, found)


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_ins_declare_theirs(name):
    mesh, declared = BUILT_IN[name]()
    assert (len(declared.discrete), len(declared.continuous)) == SOLIDS[name][1:]
    assert_symmetric(mesh, Symmetries.from_bop(declared.as_bop()))


def assert_symmetric(mesh, symmetries):
    spins = [(Rotation.from_rotvec(axis * 2).as_matrix(), point) for axis, point in symmetries.continuous]
    for T in symmetries.discrete + [pose(R, point - R @ point) for R, point in spins]:
        assert Surface(mesh).distance(transform(T, mesh.vertices)).max() < (0.006 if spins else 1e-4) * mesh.radius


def test_colour_breaks_a_symmetry():
    puck = BUILT_IN["puck"]()[0]
    lid = puck.vertices[puck.faces][:, :, 2].min(axis=1).repeat(3) > 0
    found = find_symmetries(Mesh(puck.vertices, puck.faces, np.where(lid[:, None], RED, BLUE)), 0.08)
    assert (len(found.discrete), len(found.continuous)) == (0, 1)
    wrapped = Mesh(puck.vertices, puck.faces, None, puck.vertices[:, :2] * 14 + 0.5, np.array(red_over_green()))
    assert not find_symmetries(wrapped, 0.08).continuous


@pytest.mark.parametrize("size_mm", [5, 5000])
@pytest.mark.parametrize("scene", ["tabletop", "bin"])
def test_cameras_and_physics_adapt_to_size(size_mm, scene, tmp_path):
    chiral_part().apply_scale(size_mm / 60).export(tmp_path / "a.stl")
    posegen.build(objects=tmp_path / "a.stl", units="mm", scene=scene, copies=4, n=5, out=tmp_path / "d", **SMALL)
    for frame in frames_of(tmp_path / "d"):
        assert max(info.px_count_visib for info in frame.info) > 25
        assert all(info.px_count_valid == mask.count for info, mask in zip(frame.info, frame.amodal_masks, strict=True))


def test_a_few_of_many_objects_in_each_scene(tmp_path):
    for index in range(12):
        trimesh.creation.box((30 + index, 20, 10)).export(tmp_path / f"{index}.stl")
    settings = {"placement": {"objects_per_scene": 2}, "copies": 3, "views": {"per_scene": 1}, "scene": "floating"}
    posegen.build(objects=tmp_path, units="mm", n=12, out=tmp_path / "d", **settings, **SMALL)
    counts = [np.unique(frame.obj_ids, return_counts=True) for frame in frames_of(tmp_path / "d")]
    assert all(list(times) == [3, 3] for _, times in counts) and len(np.unique([ids for ids, _ in counts])) > 6
