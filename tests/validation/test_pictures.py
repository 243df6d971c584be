"""Wrong pictures are named with their frames, and hard ones pass."""

import cv2
import numpy as np
import pytest
from support import as_scenewise, frames_of

import posegen


@pytest.fixture
def bop(dataset, tmp_path):
    return as_scenewise(dataset, tmp_path / "bop")


def pictures(root):
    return sorted(root.glob("*/*/rgb/*"))


def key_of(path):
    return f"000000_{path.stem}"


def test_pictures_of_other_scenes_are_named_one_by_one(bop):
    paths = pictures(bop)
    originals = [path.read_bytes() for path in paths]
    for place in range(0, 20, 3):
        paths[place].write_bytes(originals[place - 10])
    (fault,) = posegen.verify(bop).faults
    wrong = set(map(key_of, paths[::3]))
    assert fault.id == "colour" and set(fault.keys) <= wrong and len(fault.keys) >= len(wrong) - 1


@pytest.mark.parametrize("count", [1, 17])
def test_black_pictures_are_named(bop, count):
    paths = pictures(bop)[:count]
    for path in paths:
        cv2.imwrite(str(path), np.zeros((240, 320, 3), np.uint8))
    (fault,) = posegen.verify(bop).faults
    assert "blank" in fault.message and fault.keys == list(map(key_of, paths))


@pytest.mark.parametrize(
    ("variant", "words"), [("shifted", "shifted by about (+6, +6)"), ("zoomed", "by about +10%"), ("noise", "noise")]
)
def test_the_message_says_what_happened(bop, tmp_path, variant, words):
    (fault,) = posegen.verify(posegen.inject(f"colour:{variant}", bop, tmp_path / "broken")).faults
    assert words in fault.message and fault.frames == 20


def test_repair_swaps_red_and_blue_back(dataset, tmp_path):
    fixed = posegen.repair(posegen.inject("colour:red-blue", dataset, tmp_path / "a"), tmp_path / "b").path
    for old, new in zip(frames_of(dataset), frames_of(fixed), strict=True):
        assert np.abs(old.rgb.astype(int) - new.rgb).mean() < 3


def test_imprecise_labels_of_real_data_are_no_colour_fault(bop, tmp_path):
    beside = posegen.inject("colour:shifted", bop, tmp_path / "beside", strength=2)
    assert "colour" not in [fault.id for fault in posegen.verify(beside, profile="sensor").faults]


@pytest.mark.parametrize(
    "look",
    [
        {"sensor": {"exposure": (-11, 6)}},
        {"sensor": {"blur": (1, 4), "noise": (0, 30)}},
        {"materials": {"recolour": True, "metal": 0.7}},
        {"materials": {"recolour": True}, "output": {"jpeg_quality": 30}},
        {"lighting": {"tint": 1.0}},
    ],
)
def test_hard_pictures_pass_also_without_their_record(tmp_path, look):
    built = posegen.build(objects="puck,block", n=25, size="320x240", workers=1, out=tmp_path / "data", **look).path
    assert posegen.verify(built).verdict == "verified"
    assert posegen.verify(as_scenewise(built, tmp_path / "bop")).verdict == "verified"
