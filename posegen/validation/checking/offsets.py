"""Estimates where within a pixel a dataset's masks and depth were sampled."""

from collections.abc import Iterable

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
    held_pixels,
)
from posegen.validation.checking.profiles import Profile

_ENOUGH_INSTANCES = 24
_SNAP = (
    0.07  # An estimate this near to 0 or to half a pixel is taken to be that; others go to sixteenths, as samples do.
)


def calibrate(frames: Iterable[tuple[StoredFrame, MeshLookup]], profile: Profile) -> CalibratedProfile:
    """An offset beyond the profile's limit is a fault, so it is left at 0 for the checks to find."""
    plain = CalibratedProfile(profile)
    shifts: list[Array] = []
    rows: list[Array] = []
    for frame, models in frames if profile.max_offset_px else ():
        try:
            for index, obj_id in enumerate(frame.obj_ids):
                if obj_id in models and (np.abs(frame.poses[index]) < 1e6).all() and (np.abs(frame.K) < 1e9).all():
                    if transform(frame.poses[index], models[obj_id].centre)[2] < models[obj_id].radius:
                        continue
                    comparison = compare_instance(frame, index, models[obj_id], plain, held_pixels(frame))
                    shifts += _mask_shift(frame, index, comparison)
                    rows += [] if profile.noisy else _depth_rows(frame, index, comparison)
        except (CorruptData, IndexError, ValueError):  # The checks report what is wrong with this frame.
            continue
        if max(len(shifts), len(rows)) >= _ENOUGH_INSTANCES:
            break
    masks = np.median(shifts, axis=0) if shifts else np.zeros(2)
    depth = _regress(np.concatenate(rows)) if rows else masks
    return CalibratedProfile(profile, _snapped(masks, profile), _snapped(depth, profile))


def _mask_shift(frame: StoredFrame, index: int, comparison: Comparison) -> list[Array]:
    """The drawing's centroid less the mask's, where both show the whole object."""
    masks, drawn = frame.amodal_masks or frame.visible_masks, comparison.inverse_depth > 0
    count = np.count_nonzero(drawn)
    if not masks or count < 50 or count < comparison.drawing.count or abs(masks[index].count / count - 1) > 0.03:
        return []
    mask = masks[index].window(comparison.box)
    return [np.argwhere(drawn).mean(axis=0)[::-1] - np.argwhere(mask).mean(axis=0)[::-1]]


def _depth_rows(frame: StoredFrame, index: int, comparison: Comparison) -> list[Array]:
    """The model's slopes, a constant and the depth residual, in pixel widths, at smooth and visible pixels."""
    if frame.stored_depth is None or min(comparison.inverse_depth.shape) < 5:
        return []
    with np.errstate(all="ignore"):
        z = 1 / comparison.for_depth.astype(float)
        width = z / frame.K[0, 0]
        dy, dx = np.gradient(z)
        residual = frame.stored_depth[box_slices(comparison.box)] * frame.depth_scale * MM - z
        rows = np.stack([dx / width, dy / width, np.ones_like(z), residual / width], axis=-1)
        usable = (np.abs(rows) < [3, 3, 2, 4]).all(axis=-1)
    if frame.visible_masks and frame.visible_masks[index].count:
        usable &= frame.visible_masks[index].window(comparison.box)
    return [rows[usable][:: max(int(usable.sum()) // 1000, 1)]] if usable.sum() > 30 else []


def _regress(rows: Array) -> Array:
    for _ in range(3):
        solution = np.linalg.lstsq(rows[:, :3], rows[:, 3], rcond=1e-3)[0]
        error = np.abs(rows[:, :3] @ solution - rows[:, 3])
        rows = rows[error <= 4 * np.median(error)]
    return np.asarray(solution[:2])


def _snapped(estimate: Array, profile: Profile) -> Offset:
    if np.abs(estimate).max() > profile.max_offset_px:
        return 0.0, 0.0
    halves = np.round(estimate * 2) / 2
    x, y = (np.where(np.abs(estimate - halves) < _SNAP, halves, np.round(estimate * 16) / 16) + 0.0).tolist()
    return x, y
