"""Faults of the stored poses: conventions, units and broken rotations."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry import icp
from posegen.geometry.arrays import MM, Array
from posegen.geometry.transforms import cube_rotations, nearest_rotation, pose, rotation_angle, transform
from posegen.validation.checking.findings import ROTATION
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.hypothesis import Hypothesis, PoseChange
from posegen.validation.diagnosing.observations import sightings

# What a length is multiplied by to become the millimetres that BOP wants.
UNIT_FACTORS = {"metres": 1000.0, "centimetres": 10.0, "inches": 25.4, "decimetres": 100.0, "micrometres": 0.001}
AXIS_TURNS = cube_rotations()
_FLIPS = [(1, -1, -1), (-1, 1, -1), (-1, -1, 1), (1, -1, 1), (1, 1, -1), (-1, 1, 1), (-1, -1, -1)]
_SAME = np.eye(3)
_Rule = tuple[str, str, str, PoseChange]  # id, claim, fix and the change that undoes it


def conventions(sample: CaseSet) -> Iterator[Hypothesis]:
    return _hypotheses(sample, [*_main_rules(), *_axis_rules(), *_unit_rules()])


def combined(sample: CaseSet) -> Iterator[Hypothesis]:
    """A wrong unit together with a wrong convention."""
    for (name, claim, fix, change), (_, also, unit_fix, rescale) in itertools.product(_main_rules(), _unit_rules()):

        def both(
            T: Array, frame: StoredFrame, change: PoseChange = change, rescale: PoseChange = rescale
        ) -> Array | None:
            return None if (scaled := rescale(T, frame)) is None else change(scaled, frame)

        joined = f"{claim.rstrip(',')}, and {also[0].lower()}{also[1:]}"
        parts = (rescale,) if name == "world-pose" else (rescale, change)
        yield from _hypotheses(sample, [(name, joined, f"{fix} {unit_fix}", both)], parts)


def rotations(sample: CaseSet) -> Iterator[Hypothesis]:
    """An R that is no rotation is direct evidence, so these concern just the labels that have one."""
    if not _without_rotation(sample.failed[0]):
        return
    fix = "Store R without the object's scale or a change of handedness."
    rules: list[_Rule] = [("bad-rotation", "R is scaled or sheared", fix, lambda T, _: _orthonormal(T))]
    for signs in _FLIPS[3:]:
        F, text = np.diag(signs), f"diag{signs}".replace(" ", "")
        rules += [
            ("bad-rotation", f"R is mirrored, by {text} on the model's side,", fix, linear_change(after_R=F)),
            ("bad-rotation", f"R is mirrored, by {text} on the camera's side,", fix, linear_change(on_R=F)),
        ]
    for name, claim, fix, change in rules:
        yield Hypothesis(name, claim, fix, partial(_changed, change, _without_rotation), lone=True)


def common_offset(sample: CaseSet) -> Iterator[Hypothesis]:
    """One small motion of the camera. It explains nothing by name, but keeps other fits from claiming it."""
    seen = sightings(sample.failed, 30)
    if not seen:
        return
    points = [sighting.points() for sighting in seen]
    centre, size = np.concatenate(points).mean(axis=0), float(np.concatenate(points).std(axis=0).max())

    def place(numbers: Array) -> list[Array]:
        T = icp.motion(numbers, centre, size)
        return [sighting.in_model(transform(T, cloud)) for sighting, cloud in zip(seen, points, strict=True)]

    numbers, cost = icp.fit(place, [sighting.surface for sighting in seen], np.zeros(6))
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
    yield (
        "camera-axes",
        "The conversion diag(1,-1,-1) was forgotten: the poses are in the camera axes of MuJoCo, OpenGL and Blender "
        "(y up, looking along -z), not OpenCV's (y down, looking along +z),",
        "Multiply both R and t from the left by diag(1,-1,-1).",
        lambda T, _: F @ T,
    )
    yield (
        "transposed-rotation",
        "The rotations are stored transposed",
        "Write R row by row.",
        lambda T, _: pose(T[:3, :3].T, T[:3, 3]),
    )
    yield (
        "inverse-pose",
        "The poses are inverted, mapping the camera to the object,",
        "Store the inverse: R^T and -R^T t.",
        lambda T, _: pose(T[:3, :3].T, -np.linalg.solve(T[:3, :3], T[:3, 3])),
    )
    yield (
        "world-pose",
        "The poses are in the world's frame, not the camera's,",
        "Multiply each pose from the left by the world-to-camera transform.",
        lambda T, frame: None if frame.T_cam_world is None else frame.T_cam_world @ T,
    )


def _axis_rules() -> Iterator[_Rule]:
    for signs in _FLIPS:
        F, text = np.diag(signs), f"diag{signs}".replace(" ", "")
        changes = {"t alone": linear_change(on_t=F), "both R and t": linear_change(F, F)}
        if np.prod(signs) > 0:
            changes["R alone"] = linear_change(on_R=F)
        for what, change in changes.items():
            claim = f"The change of camera axes {text} is missing from {what}"
            yield "camera-axes", claim, f"Multiply {what} from the left by {text}.", change
        claim = f"The axes of both camera and model are flipped by F = {text}"
        yield "camera-axes", claim, "Store F R F and F t.", linear_change(F, F, F)
    for turn in AXIS_TURNS[4:]:
        fix = f"Multiply both R and t from the left by {turn.astype(int).tolist()}."
        yield "camera-axes", "The camera's axes are in another order", fix, linear_change(turn, turn)


def _unit_rules() -> Iterator[_Rule]:
    for name, factor in UNIT_FACTORS.items():
        claim, fix = f"The translations are in {name}, not millimetres,", f"Multiply cam_t_m2c by {factor:g}."
        yield "units", claim, fix, linear_change(on_t=factor * _SAME)


def linear_change(on_R: Array = _SAME, on_t: Array = _SAME, after_R: Array = _SAME) -> PoseChange:
    return lambda T, _: pose(on_R @ T[:3, :3] @ after_R, on_t @ T[:3, 3])


def _orthonormal(T: Array) -> Array | None:
    return pose(nearest_rotation(T[:3, :3]), T[:3, 3]) if np.linalg.det(T[:3, :3]) > 0 else None


def _hypotheses(sample: CaseSet, rules: list[_Rule], parts: tuple[PoseChange, ...] = ()) -> Iterator[Hypothesis]:
    for objects, (name, claim, fix, change) in itertools.product(sample.scopes(), rules):
        undo = partial(_changed, change, partial(_labels_of, objects))
        own = () if name == "world-pose" else (change,)
        yield Hypothesis(name, claim, fix, undo, objects=objects, camera_changes=() if objects else own + parts)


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
