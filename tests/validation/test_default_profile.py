"""The profile that is taken by default follows from the depth, or without depth from the masks."""

import json
import shutil

import cv2
import numpy as np
import pytest
from support import frames_of

import posegen
from posegen.data.dataset import Dataset
from posegen.data.noise import DepthNoise
from posegen.validation.checking.depth_source import depth_signs
from posegen.validation.scanning.scan import default_profile


@pytest.fixture(scope="module")
def exported(dataset, tmp_path_factory):
    return posegen.export("bop", dataset, tmp_path_factory.mktemp("defaults") / "bop", workers=1).path


@pytest.fixture
def bop(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "bop")


def blotches(shape, cell):
    coarse = np.random.default_rng(0).normal(size=(shape[0] // cell, shape[1] // cell))
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def objects(frame):
    return np.any([mask.as_array() for mask in frame.visible_masks], axis=0)


def measured(frame):
    return DepthNoise().apply(frame.stored_depth * 1e-4, frame.K, frame.key) * 1e4


def filled(depth):
    _, nearest = cv2.distanceTransformWithLabels(np.uint8(depth == 0), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return depth[depth > 0][nearest - 1]


RENDERED = {
    "as it is": lambda frame: frame.stored_depth,
    "in millimetres": lambda frame: frame.stored_depth / 10,
    "rounded to 5 mm": lambda frame: np.round(frame.stored_depth / 50) * 50,
    "along rays": lambda frame: frame.stored_depth * frame.camera.ray_lengths(),
    "without background": lambda frame: frame.stored_depth * objects(frame),
    "on a bumpy floor": lambda frame: frame.stored_depth + 30 * ~objects(frame) * blotches(frame.shape, 12),
}
REAL = {
    "as it is": measured,
    "in millimetres": lambda frame: measured(frame) / 10,
    "filled": lambda frame: filled(measured(frame)),
    "filled and blurred": lambda frame: cv2.GaussianBlur(filled(measured(frame)), (0, 0), 2),
    "with noise alone": lambda frame: frame.stored_depth + 10 * blotches(frame.shape, 1),
}


@pytest.mark.parametrize(("kinds", "name"), [(kinds, name) for kinds in (RENDERED, REAL) for name in kinds])
def test_depth_shows_its_source(dataset, kinds, name):
    signs = [depth_signs(np.round(kinds[name](frame)).astype(np.uint16)) for frame in frames_of(dataset)[::4]]
    real = sum(each.sensor_sign is not None for each in signs)
    assert real >= 3 if kinds is REAL else real == 0


def test_a_view_straight_down_between_walls_is_rendered():
    section = np.interp(
        np.abs(np.arange(212) - 105.5), [50, 53, 60, 60.1], [6001, 5702, 5702, 7000]
    )  # belt, rail, floor
    signs = depth_signs(np.tile(np.round(section), (120, 1)).astype(np.uint16))
    assert signs.smear > 0.3 and signs.sensor_sign is None


def test_noisy_exports_pass_by_default_and_say_why(dataset, tmp_path):
    noisy = posegen.export("bop", dataset, tmp_path / "noisy", depth_noise=True, workers=1).path
    for path in noisy.glob("*/000001/depth/*.png"):  # A scene that shows nothing either way goes with the others.
        cv2.imwrite(str(path), np.zeros((240, 320), np.uint16))
    assert posegen.verify(noisy, workers=1).profile == "sensor"
    shutil.rmtree(next(noisy.glob("*/000001")))
    report = posegen.verify(noisy, workers=1)
    assert report.verdict == "consistent" and sum("`sensor` was taken" in note for note in report.notes) == 1


def test_wrong_labels_do_not_make_depth_real(bop, tmp_path):
    moved = posegen.inject("pose-error", bop, tmp_path / "moved", workers=1)
    assert default_profile(Dataset(moved).reader(0)).name == "synthetic"
    report = posegen.verify(moved, workers=1)
    assert report.verdict == "rejected" and "--profile sensor" not in str(report)


def test_rendered_masks_do_not_pass_for_hand_drawn_because_their_labels_are_off(bop):
    for path in [*bop.glob("*/*/depth"), *bop.glob("*/*/mask")]:
        shutil.rmtree(path)
    for path in bop.glob("*/*/scene_gt_info.json"):
        path.unlink()
    for path in bop.glob("*/*/scene_camera.json"):
        cameras = json.loads(path.read_text())
        for camera in cameras.values():
            camera["cam_K"][2] += 4
        path.write_text(json.dumps(cameras))
    report = posegen.verify(bop, workers=1)
    assert [fault.id for fault in report.faults] == ["intrinsics"]


def test_masks_without_depth_may_be_drawn_by_hand_but_not_dilated_by_a_program(bop, tmp_path):
    for path in bop.glob("*/*/depth"):
        shutil.rmtree(path)
    assert not posegen.verify(posegen.inject("mask:dilated", bop, tmp_path / "dilated", workers=1), workers=1).ok

    for path in bop.glob("*/*/scene_gt_info.json"):
        path.unlink()
    for path in bop.glob("*/*/mask*/*.png"):
        soft = cv2.GaussianBlur(cv2.imread(str(path), 0) / 255, (0, 0), 2)
        cv2.imwrite(str(path), np.uint8(soft > np.clip(0.45 + 0.2 * blotches(soft.shape, 8), 0.2, 0.8)) * 255)
    report = posegen.verify(bop, workers=1)
    assert (report.verdict, report.profile) == ("consistent", "rgb") and "by hand" in report.notes[0]
    assert not posegen.verify(bop, profile="synthetic", workers=1).ok
