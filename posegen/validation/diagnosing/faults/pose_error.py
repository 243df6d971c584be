"""Measures how far a label is from the pose that its pixels show."""

import itertools
from contextlib import suppress

import numpy as np

from posegen.errors import InputError
from posegen.geometry.arrays import MM, Pose
from posegen.geometry.surface import sample_surface, surface_of
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import pose, rotation_angle, rotation_between, transform
from posegen.validation.checking.comparison import outline_masks
from posegen.validation.diagnosing.cases import Case
from posegen.validation.diagnosing.faults.conventions import AXIS_TURNS
from posegen.validation.diagnosing.locate import locate
from posegen.validation.diagnosing.photograph import colour_shows

_SPINS = 1440
_SAME_SURFACE = 0.012  # of the radius


def describe(case: Case, index: int) -> str:
    """Say how far a label is off in one sentence, or nothing where the data cannot tell."""
    if index not in case.drawable:
        return ""
    if case.frame.stored_depth is None:
        return _in_the_image(case, index)
    found = locate(case, index)
    if found is None or (case.calibrated.profile.noisy and _colour_denies(case, index, found)):
        return "No pose near the label fits the depth, so the size of the error is not known."
    error = _least_error(case, index, np.linalg.solve(case.frame.poses[index], found))
    mesh = case.mesh(index)
    # BOP measures the shift at the model's origin. Far from the part, that would mostly measure the turn.
    point = np.zeros(3) if np.linalg.norm(mesh.centre) < 1.5 * mesh.radius else mesh.centre
    shift_mm = np.linalg.norm(transform(error, point) - point) / MM
    degrees = np.degrees(rotation_angle(error[:3, :3]))
    digits = 0 if case.calibrated.profile.noisy else 2
    return f"The pose that fits the depth is {shift_mm:.{digits}f} mm and {degrees:.{digits}f} degrees from the label."


def _colour_denies(case: Case, index: int, T_cam_obj: Pose) -> bool:
    """Noisy depth can hold a model in clutter, so a pose that is far from its label must show in the colour too."""
    frame = case.frame
    mesh = case.mesh(index)
    shift = transform(T_cam_obj, mesh.centre) - transform(frame.poses[index], mesh.centre)
    is_far = bool(np.linalg.norm(shift) >= 2 * mesh.radius)
    return is_far and frame.rgb is not None and not colour_shows(case, index, T_cam_obj)


def _least_error(case: Case, index: int, error: Pose) -> Pose:
    """Of all the motions that leave the model's surface where `error` does, the one that turns least.

    models_info.json may not list a symmetry, so the turns about the model's axes are tried besides.
    """
    mesh = case.mesh(index)
    listed = error[None]
    with suppress(InputError, ValueError, TypeError, KeyError):  # Other checks report a malformed entry.
        symmetries = Symmetries.from_bop(case.shipped.info.get(case.frame.obj_ids[index], {}))
        listed = error @ symmetries.sampled(_SPINS)
    turned = [error @ pose(R, mesh.centre - R @ mesh.centre) for R in AXIS_TURNS]
    place = transform(error, mesh.centre)
    for axis, sign in itertools.product(np.eye(3), (1, -1)):
        R = rotation_between(axis, sign * error[:3, :3] @ axis)
        turned.append(pose(R, place - R @ mesh.centre))
    points = sample_surface(mesh, 400)[0]

    def angle(T: Pose) -> float:
        return rotation_angle(T[:3, :3])

    def is_equivalent(T: Pose) -> bool:
        distances = surface_of(mesh).distance(transform(np.linalg.solve(error, T), points))
        return bool(distances.max() < _SAME_SURFACE * mesh.radius)

    best_listed: Pose = listed[np.trace(listed, axis1=1, axis2=2).argmax()]
    for T in sorted(turned, key=angle):
        if angle(T) < angle(best_listed) and is_equivalent(T):
            return T
    return best_listed


def _in_the_image(case: Case, index: int) -> str:
    masks = outline_masks(case.frame)
    drawn = case.comparisons[index].amodal_mask()
    if not masks or not masks[index].count or not drawn.count:
        return ""
    gap = np.abs(np.subtract(masks[index].box, drawn.box)).max()
    return f"Its box and its mask's differ by up to {gap} pixels. Millimetres and degrees would need depth."
