"""Labels and renders against things that share no code with posegen."""

import json

import cv2
import mujoco
import numpy as np
import pytest
import trimesh
import webdataset
from hand_scenes import OFF_CENTRE, body, failures, forget_the_camera_axes, looking, models_of, scene_of, shoot
from scipy.spatial.transform import Rotation
from support import decode_rle, members_of

import posegen
from posegen.generation import labels
from posegen.generation.rendering import renderer
from posegen.generation.rendering.context import driver
from posegen.generation.rendering.devices import is_software
from posegen.generation.scene import View
from posegen.geometry.camera import Camera
from posegen.geometry.transforms import pose, transform, unit

QUADRANTS = [(-1, -1), (-1, 1), (1, -1), (1, 1)]


def reference_hits():
    """The reference label check: does the centre of the puck's top face land on its mask, at the right depth?"""
    (puck,) = models_of("puck")
    right, up = unit(np.array([0.7526, 0.6585, 0])), unit(np.array([-0.4112, 0.4700, 0.7810]))
    up = unit(up - right * (up @ right))
    view = View(
        Camera.from_fov(45, 320, 240), pose(np.column_stack([right, -up, np.cross(up, right)]), (1.2, -0.8, 0.9))
    )
    rng, hits = np.random.default_rng(0), 0
    for _ in range(20):
        R = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi)).as_matrix()
        images, frame = shoot(
            scene_of(body(puck, pose(R, (rng.uniform(0.42, 0.55), rng.uniform(-0.1, 0.1), 0.02)))), view
        )
        top, normal = transform(frame.poses[0], np.array([0, 0, 0.02])), frame.poses[0][:3, 2]
        u, v = np.round((frame.K @ top)[:2] / top[2]).astype(int)
        if top[2] > 0 and frame.visible_masks[0].as_array()[v, u]:
            expected = (normal @ top) / (normal @ np.linalg.solve(frame.K, [u, v, 1]))
            hits += abs(images.depth[v, u] - expected) < 1e-6
    return hits


def test_reference_label_check():
    assert reference_hits() == 20


def test_reference_label_check_fails_without_the_conversion(monkeypatch):
    forget_the_camera_axes(monkeypatch)
    assert reference_hits() == 0


def test_a_build_that_forgets_the_conversion_publishes_nothing(monkeypatch, tmp_path):
    forget_the_camera_axes(monkeypatch)
    with pytest.raises(posegen.DataRejected, match=r"diag\(1,-1,-1\) was forgotten") as error:
        posegen.build(objects="puck,block", n=20, shard_size=10, size="160x120", out=tmp_path / "d", workers=1)
    assert error.value.exit_status == 1
    assert not list((tmp_path / "d").glob("*.tar"))
    assert (tmp_path / "d/rejected/shard-000000.tar").is_file()
    assert json.loads((tmp_path / "d/rejected/shard-000000.json").read_text())["faults"][0]["id"] == "camera-axes"


def in_quadrant(x, y):
    (bracket,) = models_of("bracket")
    T = pose(Rotation.random(random_state=5 + x + 2 * y).as_matrix(), (0.085 * x, 0.06 * y, 0.1))
    view = looking((0.02, -0.2, 0.6), (0, 0, 0.1))
    return bracket, T, view, *shoot(scene_of(body(bracket, T)), view)


@pytest.mark.parametrize(("x", "y"), QUADRANTS)
def test_mask_and_depth_agree_with_mujoco(x, y):
    bracket, T, view, images, frame = in_quadrant(x, y)
    (fx, _, cx), (_, fy, cy), _ = OFF_CENTRE.K
    spec = mujoco.MjSpec.from_string(
        f"""<mujoco><visual><quality offsamples="0"/><map znear="0.1"/></visual><statistic extent="1"/><worldbody>
        <camera resolution="320 240" sensorsize="1 1" focalpixel="{fx} {fy}"
         principalpixel="{159.5 - cx} {119.5 - cy}"/>
        </worldbody></mujoco>"""
    )
    mesh = bracket.mesh
    spec.add_mesh(name="part", uservert=mesh.vertices.ravel(), userface=mesh.faces.ravel())
    part = spec.worldbody.add_body(pos=T[:3, 3], quat=Rotation.from_matrix(T[:3, :3]).as_quat(scalar_first=True))
    part.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="part")
    spec.cameras[0].pos = view.eye
    spec.cameras[0].quat = Rotation.from_matrix(view.T_world_cam[:3, :3] * [1, -1, -1]).as_quat(scalar_first=True)
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    with mujoco.Renderer(model, 240, 320) as renderer:
        renderer.update_scene(data, 0)
        renderer.enable_depth_rendering()
        depth = renderer.render()
        renderer.enable_segmentation_rendering()
        mask = renderer.render()[..., 0] == 0

    ours = frame.visible_masks[0].as_array()
    rows, columns = ours.nonzero()
    assert ours.sum() > 500 and np.sign(columns.mean() - cx) == x and np.sign(cy - rows.mean()) == y
    assert (ours ^ mask).sum() <= 3
    assert (frame.amodal_masks[0].as_array() ^ (images.ids == 1)).sum() <= 3
    assert np.quantile(np.abs(images.depth - depth)[ours & mask], 0.99) < 2e-5
    assert np.quantile(np.abs(frame.stored_depth * 1e-4 - depth)[ours & mask], 0.99) < 7e-5
    assert not failures(frame, [bracket])


@pytest.mark.parametrize(("x", "y"), QUADRANTS)
def test_opencv_projects_the_shipped_model_onto_the_mask(x, y):
    bracket, *_, frame = in_quadrant(x, y)
    mesh = trimesh.load(trimesh.util.wrap_as_stream(bracket.shipped_file(".ply")), "ply", process=False)
    (gt,), camera = json.loads(frame.members["gt.json"]), json.loads(frame.members["camera.json"])
    rvec = cv2.Rodrigues(np.reshape(gt["cam_R_m2c"], (3, 3)))[0]
    pixels = cv2.projectPoints(
        mesh.vertices, rvec, np.array(gt["cam_t_m2c"]), np.reshape(camera["cam_K"], (3, 3)), None
    )[0]
    centres = np.indices((240, 320))[::-1].reshape(2, -1).T
    inside = np.zeros(len(centres), bool)
    for corners in pixels[:, 0][mesh.faces]:
        edges, offsets = np.roll(corners, -1, axis=0) - corners, centres[:, None] - corners
        sides = edges[:, 0] * offsets[..., 1] - edges[:, 1] * offsets[..., 0]
        inside |= (sides > 0).all(axis=1) | (sides < 0).all(axis=1)
    assert (inside.reshape(240, 320) ^ decode_rle(json.loads(frame.members["mask_visib.json"])["0"])).sum() <= 3


def test_counts_and_boxes_follow_bop(dataset):
    samples = list(webdataset.WebDataset(str(dataset / "shard-000000.tar"), shardshuffle=False).decode())
    assert [sample["__key__"] for sample in samples] == [f"{s:06d}_{v:06d}" for s in range(2) for v in range(5)]
    for sample in samples:
        depth = cv2.imdecode(np.frombuffer(sample["depth.png"], np.uint8), cv2.IMREAD_UNCHANGED)
        assert depth.dtype == np.uint16
        for index, info in enumerate(sample["gt_info.json"]):
            visible, amodal = (decode_rle(sample[name][str(index)]) for name in ("mask_visib.json", "mask.json"))
            x, y, width, height = cv2.boundingRect(visible.astype(np.uint8))
            assert info["bbox_visib"] == ([x, y, width - 1, height - 1] if visible.any() else [-1] * 4)
            assert (info["px_count_visib"], info["px_count_valid"]) == (visible.sum(), (depth[amodal] > 0).sum())
            assert info["px_count_all"] >= amodal.sum() and not (visible & ~amodal).any()


def test_a_truncated_object_is_counted_on_the_large_canvas():
    (block,) = models_of("block")
    scene = scene_of(body(block, pose(t=(0.185, 0, 0.02))))
    wide = Camera(OFF_CENTRE.K + np.outer([320, 240, 0], [0, 0, 1]), 960, 720)
    whole = shoot(scene, looking((0, -0.3, 0.4), (0, 0, 0), wide))[0].ids > 0
    (info,) = shoot(scene, looking((0, -0.3, 0.4), (0, 0, 0)))[1].info
    x, y, width, height = cv2.boundingRect(whole.astype(np.uint8))
    assert 0.1 < info.visib_fract < 0.9 and abs(info.px_count_all - whole.sum()) <= 3
    assert info.bbox_obj == [x - 320, y - 240, width - 1, height - 1]


def test_first_and_last_members(dataset):
    names = [name for name, _ in members_of(dataset / "shard-000001.tar")]
    assert (names[0], names[-1]) == ("__posegen__", "__posegen_sums__")


@pytest.mark.parametrize("closed", [True, False])
def test_culling_a_dense_mesh_changes_no_pixel(closed, tmp_path, monkeypatch):
    lumpy = trimesh.creation.icosphere(5, 40)
    lumpy.vertices *= 1 + 0.25 * np.sin(lumpy.vertices[:, [1, 2, 0]] / 7)
    lumpy.update_faces(closed | (lumpy.triangles_center[:, 2] < 15))
    lumpy.export(tmp_path / "lumpy.ply")
    (model,) = models_of(str(tmp_path / "lumpy.ply"), units="mm")
    real, shares = renderer.showing, []

    def counted(positions, faces, *rest):
        shares.append(len((kept := real(positions, faces, *rest))[0]) / len(faces))
        return kept

    for step, distance in enumerate((0.01, 0.09, 0.15, 0.3, 0.6, 2.0)):
        scene = scene_of(body(model, pose(Rotation.random(random_state=step).as_matrix(), (0, 0, 0.1))))
        view = looking((distance, 0, 0.1 + distance / 2), (0, 0.3 * distance, 0.1))
        monkeypatch.setattr(renderer, "showing", counted)
        culled = renderer.render(scene, view)
        monkeypatch.setattr(renderer, "showing", lambda positions, faces, one_sided, *_: (faces, one_sided))
        whole = renderer.render(scene, view)
        assert whole.ids.any() and all(map(np.array_equal, vars(culled).values(), vars(whole).values()))
    assert not is_software(driver().name) or min(shares) < 0.1


def test_a_label_changed_after_it_was_drawn_is_drawn_anew(monkeypatch, tmp_path):
    label = labels.label

    def moved(*arguments):
        frame = label(*arguments)
        return frame.replace(poses=pose(t=(0, 0, 1e-4)) @ frame.poses)

    monkeypatch.setattr(labels, "label", moved)
    with pytest.raises(posegen.DataRejected):
        posegen.build(objects="bracket", n=2, size="160x120", out=tmp_path, workers=1)
