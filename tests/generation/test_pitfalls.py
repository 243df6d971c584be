"""What has gone wrong for users of other generators."""

import json
import shutil

import cv2
import numpy as np
import pytest
import trimesh
from hand_scenes import OFF_CENTRE, body, failures, looking, models_of, obstacle, scene_of, shoot
from scipy.spatial.transform import Rotation
from support import chiral_part, edited, frames_of

import posegen
from posegen.geometry.camera import Camera
from posegen.geometry.transforms import pose, transform

SMALL = {"size": "160x120", "workers": 1}
TILTED = pose(Rotation.from_euler("xyz", (30, 50, 70), degrees=True).as_matrix(), (0, 0, 0.1))
ABOVE = looking((0.1, -0.2, 0.4), (0, 0, 0.08))


def saved(mesh, path):
    mesh.export(path)
    return str(path)


@pytest.mark.parametrize(
    "mesh",
    [chiral_part(), trimesh.creation.box((40, 40.5, 41)), chiral_part().apply_translation((90_000, -500, 7))],
    ids=["off-centre", "near-cube", "far-origin"],
)
def test_labels_fit_the_users_own_mesh(mesh, tmp_path):
    posegen.build(objects=saved(mesh, tmp_path / "part.obj"), units="mm", n=5, out=tmp_path / "d", **SMALL)
    shipped = trimesh.load(tmp_path / "d/models/obj_000001.ply", process=False)
    assert np.abs(shipped.triangles - mesh.triangles).max() < 0.001
    for frame in frames_of(tmp_path / "d"):
        v, u = frame.visible_masks[0].as_array().nonzero()
        points = Camera(frame.K, 160, 120).back_project(u, v, frame.stored_depth[v, u] * 1e-4)
        seen = transform(np.linalg.inv(frame.poses[0]), points)
        assert trimesh.proximity.closest_point_naive(mesh, seen[::7] * 1000)[1].max() < 0.08


def test_every_format_and_unit_gives_the_same_masks_and_poses(tmp_path):
    results = []
    for name, units in [
        ("a.obj", "mm"),
        ("b.ply", "mm"),
        ("c.stl", "mm"),
        ("d.obj", "m"),
        ("e.stl", "m"),
        ("f.glb", None),
    ]:
        path = saved(chiral_part().apply_scale(1 if units == "mm" else 0.001), tmp_path / name)
        posegen.build(objects=path, units=units, n=10, out=tmp_path / name[0], **SMALL)
        results.append(frames_of(tmp_path / name[0]))
    for frames in results[1:]:
        for a, b in zip(results[0], frames, strict=True):
            assert a.members["mask_visib.json"] == b.members["mask_visib.json"]
            assert np.abs(a.poses - b.poses).max() < 1e-6


def test_depth_beyond_the_range_is_zero():
    (block,) = models_of("block")
    view = looking((0, -0.3, 0.02), (0, 0, 0.02))
    images, frame = shoot(scene_of(body(block, pose(t=(0, 0, 0.02))), low=(-50, -1, 0), high=(50, 6.7, 50)), view)
    far = images.depth > 6.6
    assert far.mean() > 0.3 and not frame.stored_depth[far].any() and frame.stored_depth[images.depth < 6.5].all()
    assert not failures(frame, [block])


def test_a_wall_facing_a_wide_camera_has_constant_depth():
    (block,) = models_of("block")
    view = looking((0, 0, 2), (0, 1, 2), Camera.from_fov(90, 320, 240))
    images, frame = shoot(scene_of(body(block, pose(t=(0, 0.5, 2))), high=(3, 1, 5)), view)
    assert set(frame.stored_depth[images.ids == 0]) == {10_000}


def test_a_hidden_copy_keeps_its_place_and_id():
    (block,) = models_of("block")
    copies = [body(block, pose(t=(x, 0, 0.02))) for x in (-0.1, 0, 0.1)]
    _, frame = shoot(
        scene_of(*copies, obstacle((0.04, 0.005, 0.06), (0, -0.05, 0.06))), looking((0, -0.5, 0.1), (0, 0, 0.02))
    )
    assert [instance["instance_id"] for instance in frame.meta["instances"]] == [1, 2, 3]
    assert [info.visib_fract > 0.99 for info in frame.info] == [True, False, True]
    assert frame.visible_masks[1].count == 0 < frame.amodal_masks[1].count and frame.info[1].bbox_obj == [-1] * 4
    assert not failures(frame, [block])


def test_more_than_256_touching_objects_keep_their_ids():
    (block,) = models_of("block")
    grid = [body(block, pose(t=(0.04 * (i % 20 - 10), 0.04 * (i // 20 - 8), 0.02))) for i in range(320)]
    images, frame = shoot(scene_of(*grid), looking((0.1, -0.3, 1.6), (0, 0, 0)))
    assert set(np.unique(images.ids)) == set(range(321)) and not failures(frame, [block])


def test_stacked_plates_have_disjoint_masks(tmp_path):
    (plate,) = models_of(saved(trimesh.creation.box((80, 60, 2)), tmp_path / "plate.stl"), units="mm")
    _, frame = shoot(scene_of(body(plate, pose(t=(0, 0, 0.001))), body(plate, pose(t=(0.02, 0.01, 0.003)))), ABOVE)
    lower, upper = (mask.as_array() for mask in frame.visible_masks)
    assert not (lower & upper).any() and 0.2 < frame.info[0].visib_fract < 0.6 and not failures(frame, [plate])


def with_alpha(mesh):
    material = trimesh.visual.material.PBRMaterial(baseColorFactor=[200, 0, 0, 30], alphaMode="BLEND")
    return trimesh.Trimesh(mesh.vertices, mesh.faces, visual=trimesh.visual.TextureVisuals(material=material))


def with_faces(change):
    return lambda mesh: trimesh.Trimesh(mesh.vertices, change(mesh.faces), process=False)


@pytest.mark.parametrize(
    "damage",
    [
        with_alpha,
        with_faces(lambda faces: faces[:, ::-1]),
        with_faces(lambda faces: np.where(np.arange(len(faces))[:, None] % 3, faces, faces[:, ::-1])),
        with_faces(lambda faces: np.concatenate([faces, faces[:, ::-1], faces])),
        with_faces(lambda faces: np.delete(faces, np.s_[5::40], axis=0)),
    ],
    ids=["alpha", "flipped", "partly-flipped", "doubled", "open"],
)
def test_a_poor_mesh_gives_a_solid_mask(damage, tmp_path):
    ball = trimesh.creation.icosphere(2, 0.04)
    masks = []
    for name, mesh in (("good", ball), ("poor", damage(ball))):
        (model,) = models_of(saved(mesh, tmp_path / f"{name}.glb"))
        _, frame = shoot(scene_of(body(model, TILTED)), ABOVE)
        assert not failures(frame, [model])
        masks.append(frame.visible_masks[0].as_array())
    assert (masks[0] ^ masks[1]).sum() < 0.002 * masks[0].sum()


@pytest.mark.parametrize("seed", range(6))
def test_a_closed_mesh_that_cuts_through_itself_verifies(seed, tmp_path):
    ball = trimesh.creation.icosphere(2, 0.04)
    ball.vertices += np.random.default_rng(seed).normal(0, 0.003 * (1 + seed), ball.vertices.shape)
    assert posegen.build(objects=saved(ball, tmp_path / "a.glb"), n=10, out=tmp_path / "d", workers=1).frames == 10


def test_a_far_body_changes_nothing_and_a_near_one_is_not_clipped():
    (block,) = models_of("block")
    view, near = looking((0, -0.07, 1), (0, 0, 1)), body(block, pose(t=(0, 0, 1)))
    alone, _ = shoot(scene_of(near), view)
    images, frame = shoot(scene_of(near, body(block, pose(t=(100, 100, 0.02)))), view)
    assert (images.depth == alone.depth).all() and not failures(frame, [block])
    assert images.depth[images.ids == 1] == pytest.approx(0.05, abs=1e-7) and (images.ids == 1).mean() > 0.5


def test_a_fast_body_has_colour_depth_and_label_of_one_instant(tmp_path):
    (tmp_path / "throw.xml").write_text(
        """<mujoco><option gravity="0 0 0"/><worldbody><geom type="plane" size="2 2 1" rgba=".5 .5 .5 1"/>
        <camera pos="0 -1 .5" xyaxes="1 0 0 0 0 1"/>
        <body name="dart"><freejoint/><geom type="box" size=".05 .03 .04" rgba="1 0 0 1"/></body></worldbody>
        <keyframe><key qpos="-.3 0 .5 1 0 0 0" qvel="2 0 0 0 0 0"/></keyframe></mujoco>"""
    )
    sequence = {"frames": 8, "motion": "fall"}
    settings = {"placement": {"jitter": 0}, "materials": {"roughness": 1}, "output": {"rgb": "png"}}
    posegen.build(scene=tmp_path / "throw.xml", sequence=sequence, n=8, out=tmp_path / "d", **settings, **SMALL)
    for number, frame in enumerate(frames_of(tmp_path / "d")):
        assert frame.poses[0][0, 3] == pytest.approx(-0.3 + 2 * number / 30, abs=1e-9)
        red = frame.rgb[..., 0] > 2.5 * frame.rgb[..., 1:].max(axis=2)
        assert (red ^ frame.visible_masks[0].as_array()).sum() <= 2


def test_an_image_halved_in_size(tmp_path):
    assert OFF_CENTRE.resized(160, 120).K[:2, 2] == pytest.approx(0.5 * (OFF_CENTRE.K[:2, 2] + 0.5) - 0.5)
    (puck,) = models_of("puck")
    full, half = (
        shoot(scene_of(body(puck, TILTED)), looking((0.1, -0.1, 0.3), (0, 0, 0.08), camera))[0].ids.astype(np.float32)
        for camera in (OFF_CENTRE, OFF_CENTRE.resized(160, 120))
    )
    shrunk, drawn = (cv2.moments(image) for image in (cv2.resize(full, (160, 120), interpolation=cv2.INTER_AREA), half))
    assert [shrunk[m] / shrunk["m00"] for m in ("m10", "m01")] == pytest.approx(
        [drawn[m] / drawn["m00"] for m in ("m10", "m01")], abs=0.08
    )


@pytest.mark.parametrize("name", ["part.v2", 'a<b> & "c"'])
def test_odd_names_stay_whole(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    summary = posegen.build(objects=saved(chiral_part(), tmp_path / f"{name}.stl"), units="mm", n=2, **SMALL)
    assert [(f.key, f.meta["instances"][0]["name"]) for f in frames_of(summary.path)] == [
        ("000000_000000", name),
        ("000000_000001", name),
    ]
    assert json.loads((summary.path / "models/models_info.json").read_text())["1"]["name"] == name


def test_a_spun_cylinder_keeps_its_raw_pose():
    (puck,) = models_of("puck")
    spin = pose(Rotation.from_euler("z", 1.0).as_matrix())
    a, b = (shoot(scene_of(body(puck, T)), ABOVE)[1] for T in (TILTED, TILTED @ spin))
    assert a.poses[0] @ spin == pytest.approx(b.poses[0])


def test_one_blank_mask_or_depth_in_a_thousand_frames(tmp_path):
    posegen.build(
        objects="block", n=1000, size="64x48", shard_size=1000, views={"per_scene": 50}, out=tmp_path / "d", workers=1
    )
    blanks = {
        "mask_visib.json": (b'{"0": {"size": [48, 64], "counts": [3072]}}', "mask"),
        "depth.png": (cv2.imencode(".png", np.zeros((48, 64), np.uint16))[1].tobytes(), "corrupt"),
    }
    for member, (blank, name) in blanks.items():
        report = posegen.verify(
            edited(tmp_path / "d", tmp_path / member, f"000012_000034.{member}", lambda _, b=blank: b)
        )
        assert (report.failed_frames, report.faults[0].id, report.faults[0].example) == (1, name, "000012_000034")


def test_the_dataset_outlives_its_source_meshes(tmp_path, monkeypatch):
    monkeypatch.setenv("POSEGEN_CACHE", str(tmp_path / "sources/cache"))
    (tmp_path / "sources").mkdir()
    posegen.build(
        objects=saved(chiral_part(), tmp_path / "sources/a.stl"), units="mm", n=3, out=tmp_path / "d", **SMALL
    )
    shutil.rmtree(tmp_path / "sources")
    assert posegen.verify(tmp_path / "d").verdict == "verified"
    assert posegen.export("foundationpose", tmp_path / "d", tmp_path / "e").frames == {"train": 3}
