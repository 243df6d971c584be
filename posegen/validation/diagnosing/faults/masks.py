"""Faults of the masks alone, under labels that the depth bears out."""

from collections.abc import Iterator

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import MM
from posegen.geometry.masks import Mask, box_slices
from posegen.validation.checking import pixels
from posegen.validation.checking.comparison import compare_instance
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.hypothesis import Hypothesis
from posegen.validation.diagnosing.locate import depth_vouches_for

_FIX = "Write masks from instance ids, with no antialiasing, filtering or lossy compression."
TOO_COARSE = "masks alone do not give its numbers exactly"


def redrawn(sample: CaseSet) -> Iterator[Hypothesis]:
    """A mask is blamed if exact depth vouches for its label, or if many masks are blank, or evenly grown or shrunk."""
    case = sample.failed[0]
    frame, noisy = case.frame, case.standard.profile.noisy
    if not (case.failing and set(case.failing) <= set(case.drawable) and (frame.visible_masks or frame.amodal_masks)):
        return
    index = max(case.failing, key=lambda index: np.count_nonzero(case.comparisons[index].flags))
    flags = case.comparisons[index].flags
    beyond = (case.comparisons[index].inverse_depth == 0)[flags > 0]
    extra = beyond.mean() if len(beyond) else 0.0
    if any(masks and not masks[index].count for masks in (frame.visible_masks, frame.amodal_masks)):
        how = "is blank"
    elif extra < 0.1:
        how = "is too small"
    else:
        how = "is too large" if extra > 0.6 else "is misplaced"
    if frame.stored_depth is not None and not noisy:
        if any(depth_vouches_for(case, index) for index in case.failing):
            yield Hypothesis("mask", f"A mask {how}, though its label fits the depth,", _FIX, redraw, lone=True)
    elif sample.widespread and sum(len(failed.failing) for failed in sample.failed) > 3:
        yield Hypothesis("mask", f"A mask {how}", _FIX, _evenly_wrong, repairable=False)


def redraw(case: Case) -> StoredFrame | None:
    """The frame with its masks made again from labels and depth, if the depth vouches for every label that failed."""
    frame = case.frame
    if frame.stored_depth is None or len(case.drawable) != len(frame.obj_ids):
        return None
    amodal = [comparison.amodal_mask() for comparison in case.comparisons.values()]
    whole, taken = frame.replace(visible_masks=amodal, amodal_masks=None), np.zeros(frame.shape, bool)
    visible = list(frame.visible_masks or amodal)
    for index in set(case.drawable) - set(case.failing):
        taken[visible[index].slices] |= visible[index].crop & case.standard.profile.exact
    for index in case.failing:
        comparison = compare_instance(
            whole, index, case.models[frame.obj_ids[index]], case.standard, taken, patient=True
        )
        box = box_slices(comparison.box)
        residual = np.abs(frame.stored_depth[box] * frame.depth_scale * MM * comparison.for_depth - 1)
        close = np.count_nonzero(residual < 0.01)
        claimed = frame.visible_masks[index].count if frame.visible_masks else 0
        if max(close, claimed / 4) > 30 + 2 * comparison.stats[pixels.FITTING] + comparison.stats[pixels.OUTLINE]:
            return None
        shown = (comparison.inverse_depth > 0) & (comparison.flags & pixels.WRONG_DEPTH == 0) & ~taken[box]
        if not case.standard.profile.exact:
            shown &= comparison.visible_mask(frame).window(comparison.box)
        visible[index] = Mask.from_array(shown, *comparison.box[:2], frame.shape)
        taken[box] |= shown & case.standard.profile.exact
    kept = [amodal[i] if i in case.failing else mask for i, mask in enumerate(frame.amodal_masks or [])]
    return frame.replace(visible_masks=frame.visible_masks and visible, amodal_masks=frame.amodal_masks and kept)


def _evenly_wrong(case: Case) -> StoredFrame | None:
    """The frame with the drawings as its masks, if each mask that fails is blank, or has their shape and place."""
    frame = case.frame
    masks = frame.amodal_masks or frame.visible_masks or []
    if len(case.drawable) != len(masks):
        return None
    drawn = [comparison.amodal_mask() for comparison in case.comparisons.values()]
    height, width = frame.shape
    for index in case.failing:
        growth = np.subtract(masks[index].box, drawn[index].box) * [-1, -1, 1, 1]
        growth = growth[np.not_equal(drawn[index].box, (0, 0, width, height))]
        # Shrinking takes more from a pointed end than from a flat one.
        uneven = len(growth) and (growth.min() * growth.max() < 0 or (growth.min() > 0 and np.ptp(growth) > 2))
        if masks[index].count and uneven:
            return None
    return frame.replace(visible_masks=None, amodal_masks=drawn, info=None)
