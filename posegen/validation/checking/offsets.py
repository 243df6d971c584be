"""Estimates where within a pixel a dataset's masks and depth were sampled."""

from collections.abc import Iterable, Iterator

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.errors import CorruptData
from posegen.geometry.arrays import MM, Array
from posegen.geometry.masks import box_slices
from posegen.geometry.transforms import transform
from posegen.validation.checking.comparison import (
    CalibratedProfile,
    Comparison,
    MeshLookup,
    Offset,
    compare_instance,
    outline_masks,
    visible_union,
)
from posegen.validation.checking.profiles import Profile

_ENOUGH_INSTANCES = 24
# An estimate this near to 0 or to half a pixel is taken to be that. Others go to sixteenths, as samples do.
_SNAP = 0.07


def calibrate(frames: Iterable[tuple[StoredFrame, MeshLookup]], profile: Profile) -> CalibratedProfile:
    """Estimate the pixel centres of masks and depth from the first frames that show them.

    An offset beyond the profile's limit is a fault, so it is left at 0 for the checks to find.
    """
    if not profile.max_offset_px:
        return CalibratedProfile(profile)
    shifts: list[Array] = []
    equations: list[Array] = []
    has_outlines = False
    for frame, models in frames:
        try:
            for index, comparison in usable_comparisons(frame, models, profile):
                has_outlines = has_outlines or bool(outline_masks(frame))
                shift = _mask_shift(frame, index, comparison)
                if shift is not None:
                    shifts.append(shift)
                rows = None if profile.noisy else _depth_equations(frame, index, comparison)
                if rows is not None:
                    equations.append(rows)
        except (CorruptData, IndexError, ValueError):  # The checks report what is wrong with this frame.
            continue
        if max(len(shifts), len(equations)) >= _ENOUGH_INSTANCES:
            break
    mask_offset = np.median(shifts, axis=0) if shifts else np.zeros(2)
    depth_offset = _regress(np.concatenate(equations)) if equations else mask_offset
    if has_outlines and not shifts:  # Masks that do not tell are likeliest to be sampled as the depth is.
        mask_offset = depth_offset
    return CalibratedProfile(profile, _snapped(mask_offset, profile), _snapped(depth_offset, profile))


def usable_comparisons(frame: StoredFrame, models: MeshLookup, profile: Profile) -> Iterator[tuple[int, Comparison]]:
    """Compare each label that puts its whole model in front of the camera."""
    for index, obj_id in enumerate(frame.obj_ids):
        if not (obj_id in models and (np.abs(frame.poses[index]) < 1e6).all() and (np.abs(frame.K) < 1e9).all()):
            continue
        mesh = models[obj_id]
        if transform(frame.poses[index], mesh.centre)[2] < mesh.radius:
            continue
        yield index, compare_instance(frame, index, mesh, CalibratedProfile(profile), visible_union(frame))


def _mask_shift(frame: StoredFrame, index: int, comparison: Comparison) -> Array | None:
    """The drawing's centroid less the mask's, if both show the whole object."""
    masks = outline_masks(frame)
    drawn = comparison.inverse_depth > 0
    count = np.count_nonzero(drawn)
    if not masks or count < 50 or count < comparison.drawing.count or abs(masks[index].count / count - 1) > 0.03:
        return None
    mask = masks[index].window(comparison.box)
    return np.asarray(np.argwhere(drawn).mean(axis=0)[::-1] - np.argwhere(mask).mean(axis=0)[::-1])


def _depth_equations(frame: StoredFrame, index: int, comparison: Comparison) -> Array | None:
    """The model's slopes, a constant and the depth residual, in pixel widths, at smooth and visible pixels."""
    if frame.stored_depth is None or min(comparison.inverse_depth.shape) < 5:
        return None
    with np.errstate(all="ignore"):
        z = 1 / comparison.for_depth.astype(float)
        width = z / frame.K[0, 0]
        dy, dx = np.gradient(z)
        residual = frame.stored_depth[box_slices(comparison.box)] * frame.depth_scale * MM - z
        rows = np.stack([dx / width, dy / width, np.ones_like(z), residual / width], axis=-1)
        usable = (np.abs(rows) < [3, 3, 2, 4]).all(axis=-1)
    if frame.visible_masks and frame.visible_masks[index].count:
        usable &= frame.visible_masks[index].window(comparison.box)
    count = int(usable.sum())
    if count <= 30:
        return None
    return np.asarray(rows[usable][:: max(count // 1000, 1)])


def _regress(rows: Array) -> Array:
    """Solve for the offset by least squares, dropping outliers between rounds."""
    for _ in range(3):
        solution = np.linalg.lstsq(rows[:, :3], rows[:, 3], rcond=1e-3)[0]
        error = np.abs(rows[:, :3] @ solution - rows[:, 3])
        rows = rows[error <= 4 * np.median(error)]
    return np.asarray(solution[:2])


def _snapped(estimate: Array, profile: Profile) -> Offset:
    if np.abs(estimate).max() > profile.max_offset_px:
        return 0.0, 0.0
    halves = np.round(estimate * 2) / 2
    sixteenths = np.round(estimate * 16) / 16
    snapped = np.where(np.abs(estimate - halves) < _SNAP, halves, sixteenths)
    x, y = (snapped + 0.0).tolist()  # Adding 0 turns -0 into 0.
    return x, y
