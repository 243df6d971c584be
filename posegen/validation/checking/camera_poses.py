"""Checks camera poses: each is a rigid motion, and the views of a still scene put its objects in the same place.

Only posegen's own frames say whether their scene is still. Another counts as still while its objects keep their places
among each other, and are not seen to move together as things really do: before a fixed camera, or along a line.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.errors import CorruptData
from posegen.geometry.arrays import MM, Array, Pose
from posegen.validation.checking.profiles import Profile
from posegen.validation.optics import rig_camera

_INSTANCES = 8  # of a frame
_CANDIDATES = 12  # views that are tried as the one that most others agree with

_Name = tuple[int, int]  # an object's id, and which of its instances


@dataclass(frozen=True)
class _Tolerance:
    """How far two poses may differ: by a share of their distance from the camera, and by an angle in degrees."""

    share: float
    degrees: float


# Within the first, objects keep their places among each other. Beyond the second, views disagree. Real camera poses are
# a few millimetres and tenths of a degree apart, and rendered sets may have been given those.
_EXACT = _Tolerance(1e-5, 0.002), _Tolerance(0.002, 0.1)
_RENDERED = _Tolerance(5e-4, 0.05), _Tolerance(0.03, 2)
_REAL = _Tolerance(0.006, 1), _Tolerance(0.03, 3)


@dataclass(frozen=True, slots=True, eq=False)
class WorldView:
    """A frame's camera pose and its first labels."""

    key: str
    T_cam_world: Pose
    names: tuple[_Name, ...]
    poses: Array  # `T_cam_obj` of each
    still: bool  # whether posegen's record says that nothing in the scene moves
    camera: str = ""  # its name in a rig

    @classmethod
    def of(cls, frame: StoredFrame, with_labels: bool = True) -> Self | None:
        """`None` for a frame without a camera pose. Labels that may be wrong are better left out."""
        try:
            T_cam_world = frame.T_cam_world
            if T_cam_world is None:
                return None
            ids = [instance["instance_id"] for instance in frame.meta.get("instances", [])] or frame.instance_ids
            obj_ids = frame.obj_ids[: _INSTANCES if with_labels else 0]
            if not frame.meta and ids == list(range(1, len(ids) + 1)):  # They are only places in a list.
                ids = [obj_ids[:place].count(obj_id) for place, obj_id in enumerate(obj_ids)]
            names = tuple(zip(obj_ids, ids, strict=False))
            sampled = frame.meta.get("sampled", {})
            still = "view" in sampled and "time" not in sampled and "joint_angles" not in frame.meta
            return cls(frame.key, T_cam_world, names, frame.poses[: len(names)].copy(), still, rig_camera(frame))
        except CorruptData:  # The frame's own checks report it.
            return None

    @property
    def scene(self) -> str:
        return self.key.partition("_")[0]

    def shared_poses(self, other: "WorldView") -> tuple[Array, Array]:
        """The labels of the instances that both views have, in this one and in the other."""
        if self.names == other.names:
            return self.poses, other.poses
        shared = [name for name in self.names if name in other.names]
        own, others = ([view.names.index(name) for name in shared] for view in (self, other))
        return self.poses[own], other.poses[others]


def wrong_cameras(views: Sequence[WorldView], profile: Profile) -> dict[str, str]:
    """What is wrong with each wrong camera pose of a part, by the key of its frame."""
    if not views:
        return {}
    errors = rotation_errors(np.array([view.T_cam_world[:3, :3] for view in views]))
    rigid = errors <= profile.rotation
    found = {
        view.key: f"cam_R_w2c is {error:.2g} away from a rotation matrix"
        for view, error in zip(itertools.compress(views, ~rigid), errors[~rigid], strict=True)
    }
    together, apart = _tolerances(profile)
    labelled = (view for view in itertools.compress(views, rigid) if view.names)
    for _, scene in itertools.groupby(labelled, lambda view: view.scene):
        for scene_views in _comparable(list(scene)):
            if _all_agree(scene_views, apart):
                continue
            for run in _still_runs(scene_views, together, apart):
                found |= _disagreements(run, apart)
    return found


def _comparable(views: list[WorldView]) -> list[list[WorldView]]:
    """The views of a scene. Where things may move, each camera of a rig tells by itself whether they do."""
    if all(view.still for view in views):
        return [views]
    cameras = dict.fromkeys(view.camera for view in views)
    return [[view for view in views if view.camera == camera] for camera in cameras]


def _tolerances(profile: Profile) -> tuple[_Tolerance, _Tolerance]:
    if profile.exact:
        return _EXACT
    return _REAL if profile.noisy or profile.name == "rgb" else _RENDERED


def rotation_errors(R: Array) -> Array:
    """How far each matrix is from orthonormal, plus 1 if it mirrors."""
    with np.errstate(all="ignore"):
        errors = np.abs(R @ R.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2), initial=0)
        return np.asarray(errors + (np.linalg.det(R) < 0))


def _all_agree(views: list[WorldView], apart: _Tolerance) -> bool:
    """A quick look, which most scenes pass: the camera is fixed, or the first instance stays where it is."""
    cameras = np.array([view.T_cam_world for view in views])
    if np.abs(cameras - cameras[0]).max() < 1e-6:
        return True
    if len({view.names[:1] for view in views}) > 1:
        return False
    stated = np.array([view.poses[0] for view in views])
    return bool(_excess(stated, cameras @ np.linalg.solve(cameras[0], stated[0]), apart).max() <= 1)


def _excess(stated: Array, expected: Array, tolerance: _Tolerance) -> Array:
    """How far each pair of poses differs, as a multiple of the tolerance."""
    distance, degrees = _gaps(stated, expected)
    allowed = tolerance.share * np.linalg.norm(stated[:, :3, 3], axis=1) + 1e-9
    return np.asarray(np.maximum(distance / allowed, degrees / tolerance.degrees))


def _gaps(a: Array, b: Array) -> tuple[Array, Array]:
    """The distance and the angle in degrees between each pair of poses."""
    difference = a - b
    chord = np.linalg.norm(difference[:, :3, :3], axis=(1, 2)) / np.sqrt(8)
    return np.linalg.norm(difference[:, :3, 3], axis=1), np.degrees(2 * np.arcsin(np.minimum(chord, 1)))


def _still_runs(views: list[WorldView], together: _Tolerance, apart: _Tolerance) -> Iterator[list[WorldView]]:
    """Split a scene where its objects are laid out anew. It has no runs if they are seen to move among each other."""
    if all(view.still for view in views):
        yield views
        return
    runs = [[views[0]]]
    for view in views[1:]:
        if _rearranged(runs[-1][0], view, together) <= 1:
            runs[-1].append(view)
        elif together is not _REAL[0] and _rearranged(runs[-1][-1], view, apart) <= 3:
            return
        else:
            runs.append([view])
    yield from (run for run in runs if len(run) > 1)


def _rearranged(a: WorldView, b: WorldView, tolerance: _Tolerance) -> float:
    """How far the objects have moved among each other, as a multiple of the tolerance. One object cannot tell."""
    before, after = a.shared_poses(b)
    if len(before) < 2:
        return np.inf
    return float(_excess(after, after[0] @ np.linalg.pinv(before[0]) @ before, tolerance).max())


def _expected(reference: WorldView, view: WorldView) -> tuple[Array, Array]:
    """A view's labels, and what they would be if both camera poses were right."""
    before, after = reference.shared_poses(view)
    return after, view.T_cam_world @ np.linalg.solve(reference.T_cam_world, before)


def _disagree(reference: WorldView, view: WorldView, apart: _Tolerance) -> bool:
    stated, expected = _expected(reference, view)
    return bool(len(stated) and _excess(stated, expected, apart).min() > 1)


def _disagreements(run: list[WorldView], apart: _Tolerance) -> dict[str, str]:
    """The views that disagree with most others, or all of them if most agree on nothing."""
    if not any(_disagree(run[0], view, apart) for view in run[1:]):
        return {}
    if not run[0].still and _really_moves(run, apart):
        return {}
    candidates = run[:: 1 + len(run) // _CANDIDATES]
    objections = [sum(_disagree(a, b, apart) for b in candidates) for a in candidates]
    fewest = min(objections)
    reference = candidates[objections.index(fewest)]
    wrong = [view for view in run if _disagree(reference, view, apart)]
    if not wrong:
        return {}
    if 2 * fewest >= len(candidates):
        return {view.key: _describe(view, reference if view in wrong else wrong[0]) for view in run}
    return {view.key: _describe(view, reference) for view in wrong}


def _really_moves(run: list[WorldView], apart: _Tolerance) -> bool:
    """Whether the camera is fixed, as over a turntable, or the objects go along a line, as on a belt or in a fall."""
    cameras = np.array([view.T_cam_world for view in run])
    if np.abs(cameras - cameras[0]).max() < 1e-3:
        return True
    name = next((name for name in run[0].names if all(name in view.names for view in run)), None)
    if name is None:
        return False
    world = np.linalg.solve(cameras, np.array([view.poses[view.names.index(name)] for view in run]))
    if _gaps(world, world[:1])[1].max() > apart.degrees:
        return False
    steps = np.diff(world[:, :3, 3], axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    # A jump of the first or last view alone is no motion, though it lies on a line.
    steady = len(steps) == 1 or lengths.max() < 0.9 * lengths.sum()
    return bool(steady and np.linalg.norm(steps.sum(axis=0)) > 0.995 * lengths.sum())


def _describe(view: WorldView, other: WorldView) -> str:
    distance, degrees = _gaps(*_expected(other, view))
    if not len(distance):
        return "it disagrees with the other views of its scene"
    return (
        f"it puts all objects {np.median(distance) / MM:.0f} mm and {np.median(degrees):.1f} degrees from where frame "
        f"{other.key} has them in the world, though they keep their places among each other"
    )
