"""Faults of the stored poses: conventions, units and broken rotations."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry import icp
from posegen.geometry.arrays import MM, Array, Points, Pose
from posegen.geometry.transforms import nearest_rotation, pose, rotation_angle, transform
from posegen.validation.checking.findings import ROTATION
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.faults.conventions import AXIS_TURNS, UNIT_FACTORS
from posegen.validation.diagnosing.hypothesis import Hypothesis, PoseChange
from posegen.validation.diagnosing.observations import observe

# The signs of the axes.
_HALF_TURNS = [(1, -1, -1), (-1, 1, -1), (-1, -1, 1)]
_MIRRORS = [(1, -1, 1), (1, 1, -1), (-1, 1, 1), (-1, -1, -1)]
_SAME = np.eye(3)


class _Rule(NamedTuple):
    """A mistake in every pose, in the words of a `Hypothesis`, and the change that undoes it."""

    id: str
    claim: str
    fix: str
    change: PoseChange


def conventions(case_set: CaseSet) -> Iterator[Hypothesis]:
    """The poses follow another convention of axes, direction, frame or unit."""
    return _hypotheses(case_set, [*_main_rules(), *_axis_rules(), *_unit_rules()])


def combined(case_set: CaseSet) -> Iterator[Hypothesis]:
    """The poses have a wrong unit together with a wrong convention."""
    for rule, unit_rule in itertools.product(_main_rules(), _unit_rules()):
        claim = f"{rule.claim.rstrip(',')}, and {unit_rule.claim[0].lower()}{unit_rule.claim[1:]}"
        both = _Rule(rule.id, claim, f"{rule.fix} {unit_rule.fix}", partial(_in_turn, unit_rule.change, rule.change))
        yield from _hypotheses(case_set, [both], (unit_rule.change, *_camera_changes(rule)))


def rotations(case_set: CaseSet) -> Iterator[Hypothesis]:
    """An R that is no rotation is direct evidence, so these concern just the labels that have one."""
    if not _without_rotation(case_set.failed[0]):
        return
    fix = "Store R without the object's scale or a change of handedness."
    changes: dict[str, PoseChange] = {"R is scaled or sheared": lambda T, _: _orthonormal(T)}
    for signs in _MIRRORS:
        F = np.diag(signs)
        changes[f"R is mirrored, by {_diag_text(signs)} on the model's side,"] = linear_change(after_R=F)
        changes[f"R is mirrored, by {_diag_text(signs)} on the camera's side,"] = linear_change(on_R=F)
    for claim, change in changes.items():
        yield Hypothesis("bad-rotation", claim, fix, partial(_changed, change, _without_rotation), lone=True)


def common_offset(case_set: CaseSet) -> Iterator[Hypothesis]:
    """One small motion of the camera. It explains nothing by name, but keeps other fits from claiming it."""
    observations = observe(case_set.failed, 30)
    if not observations:
        return
    clouds = [seen.points() for seen in observations]
    all_points = np.concatenate(clouds)
    centre = all_points.mean(axis=0)
    size = float(all_points.std(axis=0).max())

    def model_points(numbers: Array) -> list[Points]:
        T = icp.motion(numbers, centre, size)
        return [seen.in_model(transform(T, cloud)) for seen, cloud in zip(observations, clouds, strict=True)]

    numbers, cost = icp.fit(model_points, [seen.surface for seen in observations], np.zeros(6))
    T = np.linalg.inv(icp.motion(numbers, centre, size))
    size_text = f"{np.linalg.norm(numbers[:3]) / MM:.2f} mm and {np.degrees(rotation_angle(T[:3, :3])):.2f} degrees"
    yield Hypothesis(
        "pose-error",
        f"All labels are off by one motion of the camera, of {size_text},",
        "Check the camera's pose: a hand-eye calibration, or an offset between the rendered and the stored camera.",
        lambda case: case.frame.replace(poses=T @ case.frame.poses),
        repairable=False,
        fitted=True,
        cost=cost,
    )


def _main_rules() -> Iterator[_Rule]:
    F = np.diag([1.0, -1, -1, 1])
    yield _Rule(
        "camera-axes",
        "The conversion diag(1,-1,-1) was forgotten: the poses are in the camera axes of MuJoCo, OpenGL and Blender "
        "(y up, looking along -z), not OpenCV's (y down, looking along +z),",
        "Multiply both R and t from the left by diag(1,-1,-1).",
        lambda T, _: F @ T,
    )
    yield _Rule(
        "transposed-rotation",
        "The rotations are stored transposed",
        "Write R row by row.",
        lambda T, _: pose(T[:3, :3].T, T[:3, 3]),
    )
    yield _Rule(
        "inverse-pose",
        "The poses are inverted, mapping the camera to the object,",
        "Store the inverse: R^T and -R^T t.",
        lambda T, _: pose(T[:3, :3].T, -np.linalg.solve(T[:3, :3], T[:3, 3])),
    )
    yield _Rule(
        "world-pose",
        "The poses are in the world's frame, not the camera's,",
        "Multiply each pose from the left by the world-to-camera transform.",
        lambda T, frame: None if frame.T_cam_world is None else frame.T_cam_world @ T,
    )


def _axis_rules() -> Iterator[_Rule]:
    for signs in _HALF_TURNS + _MIRRORS:
        F = np.diag(signs)
        text = _diag_text(signs)
        changes = {"t alone": linear_change(on_t=F), "both R and t": linear_change(F, F)}
        if signs in _HALF_TURNS:
            changes["R alone"] = linear_change(on_R=F)
        for what, change in changes.items():
            claim = f"The change of camera axes {text} is missing from {what}"
            yield _Rule("camera-axes", claim, f"Multiply {what} from the left by {text}.", change)
        claim = f"The axes of both camera and model are flipped by F = {text}"
        yield _Rule("camera-axes", claim, "Store F R F and F t.", linear_change(F, F, F))
    for turn in AXIS_TURNS[4:]:  # The first four only change signs.
        fix = f"Multiply both R and t from the left by {turn.astype(int).tolist()}."
        yield _Rule("camera-axes", "The camera's axes are in another order", fix, linear_change(turn, turn))


def _unit_rules() -> Iterator[_Rule]:
    for name, factor in UNIT_FACTORS.items():
        claim = f"The translations are in {name}, not millimetres,"
        yield _Rule("units", claim, f"Multiply cam_t_m2c by {factor:g}.", linear_change(on_t=factor * _SAME))


def _diag_text(signs: tuple[int, int, int]) -> str:
    return f"diag{signs}".replace(" ", "")


def linear_change(on_R: Array = _SAME, on_t: Array = _SAME, after_R: Array = _SAME) -> PoseChange:
    """The change that takes R to `on_R @ R @ after_R`, and t to `on_t @ t`."""
    return lambda T, _: pose(on_R @ T[:3, :3] @ after_R, on_t @ T[:3, 3])


def _in_turn(first: PoseChange, second: PoseChange, T: Pose, frame: StoredFrame) -> Pose | None:
    halfway = first(T, frame)
    if halfway is None:
        return None
    return second(halfway, frame)


def _orthonormal(T: Pose) -> Pose | None:
    """The pose with the nearest rotation, unless it mirrors."""
    if not np.linalg.det(T[:3, :3]) > 0:
        return None
    return pose(nearest_rotation(T[:3, :3]), T[:3, 3])


def _camera_changes(rule: _Rule) -> tuple[PoseChange, ...]:
    """A camera's pose can have any mistake of an object's, except that of being in the world's frame."""
    if rule.id == "world-pose":
        return ()
    return (rule.change,)


def _hypotheses(case_set: CaseSet, rules: list[_Rule], parts: tuple[PoseChange, ...] = ()) -> Iterator[Hypothesis]:
    """One for each rule and scope. `parts` undo the parts of a mistake that a camera's pose may have alone."""
    for objects, rule in itertools.product(case_set.scopes(), rules):
        undo = partial(_changed, rule.change, partial(_labels_of, objects))
        camera_changes = () if objects else _camera_changes(rule) + parts
        yield Hypothesis(rule.id, rule.claim, rule.fix, undo, objects=objects, camera_changes=camera_changes)


def _changed(change: PoseChange, chosen: Callable[[Case], list[int]], case: Case) -> StoredFrame | None:
    poses = case.frame.poses.copy()
    for index in chosen(case):
        changed = change(poses[index], case.frame)
        if changed is None:
            return None
        poses[index] = changed
    return case.frame.replace(poses=poses)


def _labels_of(objects: frozenset[int] | None, case: Case) -> list[int]:
    return [index for index, obj_id in enumerate(case.frame.obj_ids) if objects is None or obj_id in objects]


def _without_rotation(case: Case) -> list[int]:
    return [f.instance for f in case.result.failures if f.check == ROTATION and f.instance is not None]
