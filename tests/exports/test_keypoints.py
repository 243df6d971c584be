"""The keypoints of yolo-pose, and the poses that they give back."""

import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import trimesh
import yaml
from scipy.spatial.transform import Rotation

import posegen
from posegen.exports.keypoints import FoldedKeypoints
from posegen.geometry.facing import Facing
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import Surface
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import invert, pose, rotation, rotation_angle, transform

X, Y, Z = np.eye(3)
SPIN = [(Z, np.zeros(3))]
FLIP = pose(rotation(X, np.pi))
UP, SIDE = np.eye(3), rotation(X, np.pi / 2)


def group(name):
    return [pose(R) for R in Rotation.create_group(name).as_matrix() if rotation_angle(R) > 0.01]


def prism(radius, height, sides):
    return np.array(trimesh.creation.cylinder(radius, height, sides).vertices)


def box(*sides):
    return np.array(trimesh.creation.box(sides).vertices)


SHAPES = {
    "block": (box(0.06, 0.04, 0.02), Symmetries(group("D2"))),
    "cube": (box(0.04, 0.04, 0.04), Symmetries(group("O"))),
    "nut": (prism(0.02, 0.01, 6), Symmetries(group("D6"))),
    "bolt": (prism(0.005, 0.06, 6), Symmetries(group("C6"))),
    "puck": (prism(0.02, 0.01, 32), Symmetries([FLIP], SPIN)),
    "flange": (prism(0.02, 0.01, 32), Symmetries([], SPIN)),
    "rod": (prism(0.005, 0.06, 32), Symmetries([FLIP], SPIN)),
    "ball": (box(0.04, 0.04, 0.04), Symmetries([], [(axis, np.zeros(3)) for axis in np.eye(3)])),
}


@pytest.mark.parametrize("name", SHAPES)
def test_poses_that_look_the_same_get_the_same_labels(name):
    vertices, symmetries = SHAPES[name]
    moved = pose(rotation([1, 2, 3], 1.0), [0.1, -0.2, 0.05])
    symmetries = symmetries.transformed(moved)
    facing = Facing.of(transform(moved, vertices), symmetries)
    for R in Rotation.random(5, random_state=0).as_matrix():
        T = pose(R, [0.1, 0.05, 0.5]) @ invert(moved)
        chosen = T @ facing.symmetry(T)
        for S in symmetries.sampled(5):
            assert T @ S @ facing.symmetry(T @ S) == pytest.approx(chosen, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "rest", "jumps"),
    [
        ("block", UP, 2),
        ("block", SIDE, 2),
        ("nut", UP, 6),
        ("puck", UP, 0),
        ("flange", UP, 0),
        ("flange", FLIP[:3, :3], 0),
        ("rod", UP, 0),
        ("rod", SIDE, 2),
    ],
)
def test_labels_jump_no_more_often_than_a_turning_object_looks_the_same(name, rest, jumps):
    facing = Facing.of(*SHAPES[name])
    for elevation, roll in np.radians([(15, 20), (40, -10), (85, -25)]):
        view = rotation(Z, roll) @ rotation(X, np.pi / 2 + elevation)
        poses = [pose(view @ rotation(Z, yaw) @ rest, [0, 0, 0.5]) for yaw in np.linspace(0, 2 * np.pi, 73) + 0.01]
        turns = Rotation.from_matrix([(T @ facing.symmetry(T))[:3, :3] for T in poses])
        assert ((turns[:-1].inv() * turns[1:]).magnitude() > 0.4).sum() == jumps


def labelled(out, source):
    """Each exported instance, its class, its keypoints in pixels from the corner, and its camera's file."""
    frames = posegen.load(source)
    for path in sorted(out.glob("labels/*/*.txt")):
        frame, split = frames[path.stem], path.parent.name
        instances = {str(instance.instance_id): instance for instance in frame.instances}
        ids = (out / "instance_ids" / split / path.name).read_text().split()
        for instance_id, line in zip(ids, path.read_text().splitlines(), strict=True):
            row = np.array(line.split(), float)
            keypoints = row[5:].reshape(9, 3) * (frame.camera.width, frame.camera.height, 1)
            yield instances[instance_id], int(row[0]), keypoints, out / "cameras" / split / f"{path.stem}.json"


def error(T, instance):
    """MSSD over the corners of the model's box, in diameters."""
    corners = np.c_[instance.model.keypoints, np.ones(9)].T
    gaps = (instance.T_cam_obj @ instance.model.symmetries.sampled(2000) - T) @ corners
    return np.linalg.norm(gaps, axis=1).max(axis=1).min() / instance.model.diameter


@pytest.fixture(scope="module")
def exported(dataset, tmp_path_factory):
    return posegen.export("yolo-pose", dataset, tmp_path_factory.mktemp("yolo") / "exports/part", workers=1).path


def test_opencv_finds_the_true_pose_from_the_shipped_points_and_K(exported, dataset):
    classes = json.loads((exported / "keypoints.json").read_text())["classes"]
    K = np.reshape(json.loads((exported / "camera.json").read_text())["cam_K"], (3, 3))
    solved = set()
    for instance, index, keypoints, _ in labelled(exported, dataset):
        (points,) = np.array(classes[index]["layouts"])
        assert classes[index]["obj_id"] == instance.obj_id
        assert Surface(instance.model.mesh).distance(points).max() < 1e-9
        if keypoints[:, 2].all():
            _, turn, shift = cv2.solvePnP(points, keypoints[:, :2] - 0.5, K, None, flags=cv2.SOLVEPNP_SQPNP)
            assert error(pose(cv2.Rodrigues(turn)[0], shift[:, 0]), instance) < 0.01
            solved.add(instance.name)
    assert solved == {"puck", "block", "bracket"}
    assert not yaml.safe_load((exported / "data.yaml").read_text()).keys() & {"flip_idx", "kpt_oks_sigmas"}


def test_the_documented_lines_give_poses_at_another_image_size(exported, dataset, monkeypatch):
    instance, index, keypoints, _ = next(row for row in labelled(exported, dataset) if row[2][:, 2].all())
    result = SimpleNamespace(orig_shape=(480, 640), boxes=SimpleNamespace(cls=[float(index)]))
    result.cpu = lambda: result
    result.keypoints = SimpleNamespace(data=[keypoints * (2, 2, 1)])
    monkeypatch.setitem(sys.modules, "ultralytics", SimpleNamespace(YOLO=lambda path: lambda image: [result]))
    monkeypatch.chdir(exported.parent.parent)
    page = (Path(__file__).parents[2] / "docs/exports.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], scope := {})
    assert error(scope["T_cam_obj"], instance) < 0.01


def nearly_symmetric():
    """A thin plate with a stud near one corner."""
    stud = trimesh.creation.box([0.006, 0.006, 0.004]).apply_translation([0.02, 0.01, 0.002])
    return trimesh.creation.box([0.06, 0.04, 0.002]) + stud


@pytest.fixture(scope="module")
def plates(tmp_path_factory):
    """Seen by a fisheye and a pinhole."""
    folder = tmp_path_factory.mktemp("plates")
    nearly_symmetric().export(folder / "plate.stl")
    pinhole = {"fx": 150, "fy": 155, "cx": 82, "cy": 57, "width": 160, "height": 120}
    rig = [pinhole | {"model": "fisheye", "distortion": [0.05, -0.01, 0, 0]}, pinhole]
    options = {"units": "m", "copies": 4, "scene": "floating", "camera": rig, "n": 12, "workers": 1}
    return posegen.build(objects=[str(folder / "plate.stl")], out=folder / "d", **options).path


@pytest.mark.parametrize("kind", ["surface", "folded", "box"])
def test_labels_give_back_the_pose_through_each_camera_of_a_rig(plates, tmp_path, kind):
    out = posegen.export("yolo-pose", plates, tmp_path / "y", keypoints=kind, workers=1).path
    lenses = []
    for instance, index, keypoints, camera in labelled(out, plates):
        if keypoints[:, 2].all():
            T = posegen.KeypointSolver(out, camera).pose(index, keypoints, (120, 160))
            assert error(T, instance) < 0.001
            lenses.append(instance.frame.camera.lens)
    assert len(lenses) > 15 and len(set(lenses)) == 2
    with pytest.raises(posegen.InputError, match="several cameras"):
        posegen.KeypointSolver(out)


def test_a_plate_thinner_than_a_pixel_hides_its_far_side(plates, tmp_path):
    out = posegen.export("yolo-pose", plates, tmp_path / "y", workers=1).path
    (points,) = np.array(json.loads((out / "keypoints.json").read_text())["classes"][0]["layouts"])
    sides = np.where(np.isclose(np.abs(points), [0.03, 0.02, 0.001], atol=1e-7), np.sign(points), 0)
    flags = []
    for instance, _, keypoints, _ in labelled(out, plates):
        towards = invert(instance.T_cam_obj)[:3, 3] - points
        cosines = towards / np.linalg.norm(towards, axis=1)[:, None]
        facing = (sides * cosines > 0).any(axis=1)
        plain = sides.any(axis=1) & (np.abs(cosines).min(axis=1) > 0.2) & (keypoints[:, 2] > 0)
        if instance.visib_fract == 1:
            assert (keypoints[plain, 2] == 1 + facing[plain]).all()
            flags += keypoints[plain, 2].tolist()
    assert flags.count(1) > 5 and flags.count(2) > 20


def test_only_the_markers_of_folded_keypoints_follow_a_near_symmetry(plates):
    frame = posegen.load(plates)[1]
    instance = max(frame.instances, key=lambda instance: instance.visib_fract)
    keypoints = FoldedKeypoints(instance.model)
    assert keypoints.layouts.shape == (4, 9, 3)
    assert Surface(instance.model.mesh).distance(keypoints.layouts.reshape(-1, 3)).max() < 1e-9
    T, half_turn = instance.T_cam_obj, pose(rotation(Z, np.pi))
    here, turned = (transform(T, keypoints.layout(T)) for T in (T, T @ half_turn))
    moves = np.linalg.norm(here - turned, axis=1) / instance.model.diameter
    assert moves[:2].min() > 0.5 and moves[2:].max() < 0.06


def test_a_part_that_is_far_from_symmetric_is_not_folded():
    shape = trimesh.convex.convex_hull([(0, 0, 0), (0.08, 0, 0), (0, 0.05, 0), (0, 0, 0.04)])
    mesh = Mesh(np.array(shape.vertices), np.array(shape.faces))
    (points,) = FoldedKeypoints(posegen.ObjectModel(1, {}, lambda: mesh)).layouts
    assert len(np.unique(points, axis=0)) == 9


def test_wrong_calls_are_refused(exported, dataset, tmp_path):
    solver, keypoints = posegen.KeypointSolver(exported), np.ones((9, 3))
    assert solver.pose(0, keypoints, (240, 320)) is None
    assert solver.pose(0, keypoints * 0, (240, 320)) is None
    for call, message in [
        (lambda: solver.pose(3, keypoints, (240, 320)), "classes 0 to 2"),
        (lambda: solver.pose(0, keypoints[None], (240, 320)), "one detection's"),
        (lambda: solver.pose(0, keypoints, (320, 240)), "height and width"),
        (lambda: posegen.KeypointSolver(dataset), "posegen export yolo-pose"),
        (lambda: posegen.export("coco", dataset, tmp_path / "a", keypoints="box"), "for the yolo-pose"),
        (lambda: posegen.export("yolo-pose", dataset, tmp_path / "a", keypoints="fold"), '"folded"'),
    ]:
        with pytest.raises(posegen.InputError, match=message):
            call()
