"""Tells whether the camera poses have the same mistake as the object poses. Views of one scene must agree."""

from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from posegen.errors import CorruptData
from posegen.formats.dataset import Dataset
from posegen.formats.frame import Frame
from posegen.geometry import Array
from posegen.grouping import spread
from posegen.validation.diagnosis import Explanation
from posegen.validation.faults.cases import Case
from posegen.validation.findings import FrameResult
from posegen.validation.scan import PartResult

_FRAMES = 24
_CLEARLY = 4  # times the disagreement

_View = tuple[Frame, Array, Array]  # a corrected frame, with its camera pose as stored and as corrected


class CameraVerdict(Enum):
    """What the camera poses need."""

    RIGHT = auto()
    SAME_FAULT = auto()
    UNKNOWN = auto()


def judge_camera_poses(dataset: Dataset, results: Sequence[PartResult], explanation: Explanation) -> CameraVerdict:
    if explanation.hypothesis.camera_change is None:
        return CameraVerdict.RIGHT
    places = [(part, index) for part, result in enumerate(results) for index in sorted(result.tally.failed)]
    views, gaps = [], []
    for part, index in spread(places, _FRAMES):
        view = _view(dataset, results[part], part, index, explanation)
        if view is None:
            continue
        views.append(view)
        for other in (index + 1, index - 1):
            neighbour = _view(dataset, results[part], part, other, explanation)
            if neighbour and neighbour[0].key.partition("_")[0] == view[0].key.partition("_")[0]:
                gaps.append(_disagreement(view, neighbour))
                break
    if all(np.allclose(stored, np.eye(4)) or np.allclose(stored, corrected) for _, stored, corrected in views):
        return CameraVerdict.RIGHT
    distance = np.median([np.linalg.norm(frame.poses[0, :3, 3]) for frame, _, _ in views])
    if gaps:
        as_stored, as_corrected = np.median(gaps, axis=0) + 1e-4 * distance
        if as_stored > _CLEARLY * as_corrected:
            return CameraVerdict.SAME_FAULT
        if as_corrected > _CLEARLY * as_stored:
            return CameraVerdict.RIGHT
    return _by_the_origin(views, float(distance))


def _view(dataset: Dataset, result: PartResult, part: int, index: int, explanation: Explanation) -> _View | None:
    if not 0 <= index < result.tally.frames:
        return None
    frame, hypothesis = dataset.reader(part).frame(index), explanation.hypothesis
    assert hypothesis.camera_change is not None
    try:
        stored = frame.T_cam_world
        if stored is None or not frame.obj_ids or not abs(np.linalg.det(stored)) > 0.5:
            return None
    except CorruptData:
        return None
    if not (explanation.everywhere or index in result.tally.failed):
        return frame, stored, stored
    case = Case(dataset, (part, index), frame, dataset.models(part), result.standard, FrameResult(frame.key))
    undone, corrected = hypothesis.undone(case), hypothesis.camera_change(stored, frame)
    return None if undone is None or corrected is None else (undone, stored, corrected)


def _disagreement(a: _View, b: _View) -> list[float]:
    """How far apart two views put the same objects in the world: with the stored cameras, and the corrected ones."""
    gaps = []
    for cameras in ((a[1], b[1]), (a[2], b[2])):
        first = np.linalg.solve(cameras[0], a[0].poses)[:, :3, 3]
        second = np.linalg.solve(cameras[1], b[0].poses)[:, :3, 3]
        gaps.append(float(np.median(np.linalg.norm(first[:, None] - second, axis=2).min(axis=1))))
    return gaps


def _by_the_origin(views: list[_View], distance: float) -> CameraVerdict:
    """The world's origin lies neither within the camera's housing, nor much farther from the objects than it need."""
    lengths = np.median([[np.linalg.norm(T[:3, 3]) for T in cameras] for _, *cameras in views], axis=0)
    if lengths[0] < 0.02 * distance < lengths[1]:
        return CameraVerdict.SAME_FAULT
    offsets = [[np.linalg.norm(T[:3, 3] - frame.poses[0, :3, 3]) for T in cameras] for frame, *cameras in views]
    as_stored, as_corrected = np.median(offsets, axis=0)
    if as_stored > 2 * as_corrected:
        return CameraVerdict.SAME_FAULT
    return CameraVerdict.RIGHT if as_corrected > 2 * as_stored else CameraVerdict.UNKNOWN
