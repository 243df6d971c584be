"""Tells, scene by scene, whether camera poses have the object poses' mistake. The views of a scene must agree."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.errors import CorruptData
from posegen.geometry.arrays import Array, Pose
from posegen.validation.diagnosing.hypothesis import PoseChange

_VIEWS = 8  # of a scene
_CLEARLY = 4  # times the disagreement


@dataclass(frozen=True)
class _View:
    """A frame's corrected object poses, and its camera pose: as stored, and then under each change."""

    poses: Array
    cameras: list[Pose]

    @cached_property
    def is_telling(self) -> bool:
        """Whether the changes make any difference to this camera."""
        return not np.allclose(self.cameras, self.cameras[0])


class CameraJudge:
    """Takes the frames of a part in order, with their object poses corrected."""

    def __init__(self, changes: tuple[PoseChange, ...]) -> None:
        self._changes = changes
        self._views: dict[str, list[_View]] = defaultdict(list)

    def add(self, frame: StoredFrame, corrected: bool) -> None:
        """Take the next frame. If its objects did not need to be `corrected`, its camera is right too."""
        views = self._views[scene_of(frame)]
        try:
            stored = frame.T_cam_world
            if stored is None or not frame.obj_ids or not abs(np.linalg.det(stored)) > 0.5:
                return
        except CorruptData:
            return
        cameras = [stored]
        for change in self._changes:
            changed = change(stored, frame) if corrected else None
            cameras.append(stored if changed is None else changed)
        views.append(_View(frame.poses, cameras))

    def verdicts(self) -> tuple[dict[str, PoseChange], int]:
        """The change that each scene's cameras need, if any, and the number of scenes for which that is not known."""
        needed = {}
        unknown = 0
        for scene, views in self._views.items():
            choice = _choose(views)
            if choice is None:
                unknown += 1
            elif choice > 0:
                needed[scene] = self._changes[choice - 1]
        return needed, unknown


def scene_of(frame: StoredFrame) -> str:
    """The scene's part of a frame's key."""
    return frame.key.partition("_")[0]


def _choose(views: list[_View]) -> int | None:
    """The index of the right one among each view's cameras, or `None` if that cannot be told."""
    telling = [view for view in views if view.is_telling]
    if all(np.allclose(view.cameras[0], np.eye(4)) for view in telling):
        return 0
    distance = float(np.median([np.linalg.norm(view.poses[0, :3, 3]) for view in telling]))
    options = range(len(views[0].cameras))
    pairs = [(a, b) for a, b in itertools.pairwise(views) if a.is_telling or b.is_telling]
    candidates = list(options)
    if pairs:
        gaps = np.median([[_disagreement(a, b, option) for option in options] for a, b in pairs[:_VIEWS]], axis=0)
        gaps += 1e-4 * distance
        candidates = [option for option in options if gaps[option] <= _CLEARLY * gaps.min()]
        if len(candidates) == 1:
            return candidates[0] if gaps.min() < 0.2 * distance else None
    return _by_the_origin(telling[:_VIEWS], candidates, distance)


def _disagreement(a: _View, b: _View, option: int) -> float:
    """How far apart two views put the same objects in the world."""
    first = np.linalg.solve(a.cameras[option], a.poses)[:, :3, 3]
    second = np.linalg.solve(b.cameras[option], b.poses)[:, :3, 3]
    return float(np.median(np.linalg.norm(first[:, None] - second, axis=2).min(axis=1)))


def _by_the_origin(views: list[_View], candidates: list[int], distance: float) -> int | None:
    """The world's origin lies neither within the camera's housing, nor much farther from the objects than it need."""
    origins = np.array([[T[:3, 3] for T in view.cameras] for view in views])
    lengths = np.median(np.linalg.norm(origins, axis=2), axis=0)
    objects = np.array([view.poses[0, :3, 3] for view in views])
    offsets = np.median(np.linalg.norm(origins - objects[:, None], axis=2), axis=0)
    candidates = [option for option in candidates if lengths[option] > 0.02 * distance] or candidates
    best, *others = sorted(candidates, key=lambda option: offsets[option])
    if offsets[best] > 50 * distance or any(offsets[option] < 2 * offsets[best] + 1e-12 for option in others):
        return None
    return best
