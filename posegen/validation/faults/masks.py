"""Faults of the masks alone, under labels that the depth bears out."""

from collections.abc import Iterator

import numpy as np

from posegen.formats.frame import Frame
from posegen.formats.masks import Mask, box_slices
from posegen.geometry import MM
from posegen.validation import pixels
from posegen.validation.checks import compare_instance
from posegen.validation.faults.hypothesis import Case, Hypothesis

_FIX = "Write masks from instance ids, with no antialiasing, filtering or lossy compression."


def redrawn(cases: list[Case]) -> Iterator[Hypothesis]:
    case, frame = cases[0], cases[0].frame
    if not (case.failing and set(case.failing) <= set(case.drawable) and (frame.visible_masks or frame.amodal_masks)):
        return
    index = case.failing[0]
    flags = case.comparisons[index].flags
    extra = np.count_nonzero((flags > 0) & (case.comparisons[index].silhouette == 0))
    blank = any(masks and not masks[index].count for masks in (frame.visible_masks, frame.amodal_masks))
    share = extra / max(int(np.count_nonzero(flags)), 1)
    how = "is blank" if blank else "is too small" if share < 0.1 else "is too large" if share > 0.6 else "is misplaced"
    if frame.stored_depth is not None:
        yield Hypothesis("mask", f"A mask {how}, though its label fits the depth,", _FIX, redraw)
    else:
        yield Hypothesis("mask", f"A mask {how}", _FIX, _without_depth, repairable=False)


def redraw(case: Case) -> Frame | None:
    """The frame with its masks made again from labels and depth, if the depth vouches for every label that failed."""
    frame = case.frame
    if frame.stored_depth is None or len(case.drawable) != len(frame.obj_ids):
        return None
    amodal = [comparison.drawn_mask(frame.shape) for comparison in case.comparisons.values()]
    whole, taken = frame.replace(visible_masks=amodal, amodal_masks=None), np.zeros(frame.shape, bool)
    visible = list(frame.visible_masks or amodal)
    for index in set(case.drawable) - set(case.failing):
        taken[visible[index].slices] |= visible[index].crop & case.standard.profile.exact
    for index in case.failing:
        comparison = compare_instance(
            whole, index, case.models[frame.obj_ids[index]], case.standard, taken, patient=True
        )
        box = box_slices(comparison.box)
        residual = np.abs(frame.stored_depth[box] * frame.depth_scale * MM * comparison.inverse_depth - 1)
        close = np.count_nonzero(residual < 0.01)
        claimed = frame.visible_masks[index].count if frame.visible_masks else 0
        if max(close, claimed / 4) > 30 + 2 * comparison.stats[pixels.FITTING] + comparison.stats[pixels.OUTLINE]:
            return None
        shown = (comparison.silhouette > 0) & (comparison.flags & pixels.WRONG_DEPTH == 0) & ~taken[box]
        if not case.standard.profile.exact:
            shown &= comparison.visible_mask(frame).window(comparison.box)
        visible[index] = Mask.from_array(shown, *comparison.box[:2], frame.shape)
        taken[box] |= shown & case.standard.profile.exact
    kept = [amodal[i] if i in case.failing else mask for i, mask in enumerate(frame.amodal_masks or [])]
    return frame.replace(visible_masks=frame.visible_masks and visible, amodal_masks=frame.amodal_masks and kept)


def _without_depth(case: Case) -> Frame | None:
    """Then only the masks' own shape speaks: empty, or grown or shrunk evenly about the drawing."""
    frame = case.frame
    masks = frame.amodal_masks or frame.visible_masks or []
    for index in case.failing:
        drawn = case.comparisons[index].drawn_mask(frame.shape) if index in case.comparisons else None
        if drawn is None:
            return None
        growth = np.subtract(masks[index].box, drawn.box) * [-1, -1, 1, 1]
        if masks[index].count and (np.ptp(growth) > 2 or growth.min() * growth.max() < 0):
            return None
    return frame.replace(visible_masks=None, amodal_masks=None)
