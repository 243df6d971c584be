"""The validator through lenses and on rigs: faults of the distortion, the other faults, and the audit."""

import json
import shutil

import cv2
import numpy as np
import pytest
from support import as_scenewise, frames_of

import posegen
from posegen.validation.rewriting.variants import VARIANTS, Variant

PINHOLE = {"fx": 200.0, "fy": 204.0, "cx": 122.5, "cy": 86.0, "width": 240, "height": 180}
BARREL = PINHOLE | {"distortion": [-0.3, 0.1, 0.001, -0.0005]}
FISHEYE = {"fx": 100.0, "fy": 100.0, "cx": 150.0, "cy": 137.0, "width": 300, "height": 280, "model": "fisheye"}
FISHEYE |= {"distortion": [-0.0066, 0.0436, -0.0412, 0.0077]}
SIDEWAYS = [[0, 0, 1, -0.03], [0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 1]]
BESIDE = [[1, 0, 0, 0.04], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """A pinhole, a grey camera with a barrel lens, and a fisheye that has the objects at its rim."""
    cameras = [
        PINHOLE | {"name": "plain", "T_rig_cam": np.eye(4).tolist()},
        BARREL | {"name": "barrel", "kind": "mono", "T_rig_cam": BESIDE},
        FISHEYE | {"name": "wide", "T_rig_cam": SIDEWAYS},
    ]
    out = tmp_path_factory.mktemp("rig") / "rig"
    return posegen.build(objects="block,bracket", n=24, camera=cameras, workers=1, out=out).path


def one_camera(rig, root, place, without=()):
    """That camera's frames as a BOP scene, which has no recipe."""
    scene = as_scenewise(rig, root) / "train_pbr" / "000000"
    for file in scene.glob("*/*"):
        if int(file.stem[:6]) % 3 != place:
            file.unlink()
    for file in scene.glob("*.json"):
        file.write_text(json.dumps(dict(list(json.loads(file.read_text()).items())[place::3])))
    for kind in without:
        shutil.rmtree(scene / kind, ignore_errors=True)
        (scene / f"scene_{kind}.json").unlink(missing_ok=True)
    return root


def edit_records(root, kind, change):
    [file] = root.rglob(f"scene_{kind}.json")
    table = json.loads(file.read_text())
    for record in table.values():
        change(record)
    file.write_text(json.dumps(table))


def names(path, **options):
    return [fault.id for fault in posegen.verify(path, workers=1, **options).faults]


def test_right_frames_raise_no_alarm(rig):
    assert any((frame.poses[:, 2, 3] < 0).any() for frame in frames_of(rig))
    report = posegen.verify(rig, measure=True, workers=1)
    assert (report.verdict, report.faults) == ("verified", [])
    offsets = [
        (int(label.key[-6:]) % 3, label.offset_px) for label in report.measurements if label.offset_px is not None
    ]
    assert max(offset for _, offset in offsets) < 7
    assert np.median([offset for camera, offset in offsets if camera == 1]) < 0.3


def test_forgotten_lenses_come_back_from_the_recipe(rig, tmp_path):
    def forget(frame):
        return frame if frame.meta["rig"]["camera"] != "barrel" else frame.replace(lens=None)

    broken = rewritten(rig, tmp_path / "broken", forget)
    [fault] = posegen.verify(broken).faults
    assert (
        (fault.id, fault.frames) == ("distortion", 8) and "forgotten" in fault.message and '"barrel"' in fault.message
    )
    fixed = posegen.repair(broken, tmp_path / "fixed").path
    assert [frame.camera for frame in frames_of(fixed)] == [frame.camera for frame in frames_of(rig)]


def rewritten(source, out, change):
    """A copy whose frames are changed, and whose checksums are fresh."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(VARIANTS["corrupt"], "image", Variant(lambda target: change(target.frame)))
        return posegen.inject("corrupt", source, out, workers=1)


@pytest.mark.parametrize("fault", ["distortion:model", "stale-frame", "colour:flipped"])
def test_faults_of_a_whole_rig(rig, tmp_path, fault):
    repair = posegen.repair(posegen.inject(fault, rig, tmp_path / "broken"), tmp_path / "fixed")
    assert {undone.id for undone in repair.undone} == {fault.partition(":")[0]}
    for old, new in zip(frames_of(rig), frames_of(repair.path), strict=True):
        assert old.camera == new.camera and np.allclose(old.poses, new.poses)
        if new.meta.get("mono"):
            assert cv2.imdecode(np.frombuffer(new.members["rgb.jpg"], np.uint8), cv2.IMREAD_UNCHANGED).ndim == 2


def test_a_fault_of_one_camera_is_undone_in_it_alone(rig, tmp_path):
    def in_metres(frame):
        poses = frame.poses.copy()
        poses[:, :3, 3] /= 1000
        return frame.replace(poses=poses) if frame.meta["rig"]["camera"] == "wide" else frame

    repair = posegen.repair(rewritten(rig, tmp_path / "broken", in_metres), tmp_path / "fixed")
    assert [fault.id for fault in repair.undone] == ["units"] and 'camera "wide"' in repair.undone[0].message
    assert all(np.allclose(a.poses, b.poses) for a, b in zip(frames_of(rig), frames_of(repair.path), strict=True))


@pytest.mark.parametrize(("place", "given", "limit_px"), [(1, BARREL, 0.1), (2, FISHEYE, 1)])
def test_a_lens_is_fitted_without_a_recipe(rig, tmp_path, place, given, limit_px):
    """At the fisheye's rim there is no depth, and masks alone leave the pixel centres open."""
    clean = one_camera(rig, tmp_path / "clean", place)
    repair = posegen.repair(posegen.inject("distortion", clean, tmp_path / "a"), tmp_path / "b", assume="distortion")
    assert [fault.id for fault in repair.undone] == ["distortion"]
    frames = frames_of(repair.path)
    points = np.concatenate([frame.poses[:, :3, 3] for frame in frames])
    points = points[points[:, 2] > 0.2 * np.linalg.norm(points, axis=1), None]
    K = np.array([[given["fx"], 0, given["cx"]], [0, given["fy"], given["cy"]], [0, 0, 1]])
    project = cv2.fisheye.projectPoints if given is FISHEYE else cv2.projectPoints
    expected = project(points, np.zeros(3), np.zeros(3), K, np.array(given["distortion"]))[0]
    assert np.median(np.abs(frames[0].camera.project(points) - expected)) < limit_px


@pytest.mark.parametrize("fault", ["intrinsics:focal", "pose-error:shift"])
def test_other_faults_are_not_blamed_on_the_lens(rig, tmp_path, fault):
    found = names(posegen.inject(fault, one_camera(rig, tmp_path / "clean", 1), tmp_path / "broken"))
    assert found[0] == fault.partition(":")[0] and "distortion" not in found


def test_without_depth_a_neighbours_labels_and_masks_explain_nothing(rig, tmp_path):
    clean = one_camera(rig, tmp_path / "clean", 1, without=("depth",))
    assert "stale-frame" not in names(posegen.inject("pose-error", clean, tmp_path / "broken", frames=3, seed=3))


def test_rectified_images_that_keep_their_lens(rig, tmp_path):
    broken = posegen.inject("distortion:doubled", one_camera(rig, tmp_path / "clean", 1), tmp_path / "broken")
    [fault] = posegen.verify(broken).faults
    assert fault.id == "distortion" and "already rectified" in fault.message and "--profile resampled" in fault.fix
    fixed = posegen.repair(broken, tmp_path / "fixed", profile="resampled").path
    assert all(frame.lens is None for frame in frames_of(fixed))


def test_photographs_of_a_fisheye_are_refined_at_its_rim(rig, tmp_path):
    root = one_camera(rig, tmp_path / "photos", 2, without=("depth", "mask", "mask_visib", "gt_info"))
    right = frames_of(root)
    truth = np.concatenate([frame.camera.project(frame.poses[:, :3, 3]) for frame in right])

    def misplace(labels):
        for label in labels:
            label["cam_t_m2c"][1] += 0.03 * np.linalg.norm(label["cam_t_m2c"])

    def errors(path):
        pixels = np.concatenate([frame.camera.project(frame.poses[:, :3, 3]) for frame in frames_of(path)])
        return np.linalg.norm(pixels - truth, axis=1)

    edit_records(root, "gt", misplace)
    assert np.median(errors(root)) > 3
    refined = errors(posegen.repair(root, tmp_path / "refined", refine=True).path)
    moved = refined != errors(root)  # A weak fit leaves its label alone.
    assert moved.mean() > 0.4 and np.median(refined[moved]) < 0.6 and refined[moved].max() < 2


@pytest.mark.parametrize(
    "numbers",
    [[200, 204, 122, 86, -3.0], [1e8, 1, 122, 86, 0.1]],
)
def test_a_wild_lens_is_reported(rig, tmp_path, numbers):
    root = one_camera(rig, tmp_path / "wild", 1)
    edit_records(root, "camera", lambda camera: camera["cam_model"].update(projection_params=numbers))
    report = posegen.verify(root, workers=1)
    assert report.verdict == "rejected" and "cam_model" in str(report)
