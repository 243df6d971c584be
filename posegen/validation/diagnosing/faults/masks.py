"""Faults of the masks alone, under labels that the depth confirms."""

from collections.abc import Iterator

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import MM
from posegen.geometry.masks import Mask, box_slices
from posegen.validation.checking import pixels
from posegen.validation.checking.comparison import compare_instance, has_masks, outline_masks
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.hypothesis import Hypothesis
from posegen.validation.diagnosing.locate import depth_confirms

_FIX = "Write masks from instance ids, with no antialiasing, filtering or lossy compression."
TOO_COARSE = "masks alone do not give its numbers exactly"


def redrawn(case_set: CaseSet) -> Iterator[Hypothesis]:
    """A mask is blamed if exact depth confirms its label, or if many masks are blank, or evenly grown or shrunk."""
    case = case_set.failed[0]
    if not (case.failing and set(case.failing) <= set(case.drawable) and has_masks(case.frame)):
        return
    how = _what_is_wrong(case)
    if case.frame.stored_depth is not None and not case.calibrated.profile.noisy:
        if any(depth_confirms(case, index) for index in case.failing):
            yield Hypothesis("mask", f"A mask {how}, though its label fits the depth,", _FIX, redraw, lone=True)
    elif case_set.has_many_wrong_labels:
        yield Hypothesis("mask", f"A mask {how}", _FIX, _evenly_wrong, repairable=False)


def _what_is_wrong(case: Case) -> str:
    """Describe the mask that has the most flagged pixels."""
    frame = case.frame
    index = max(case.failing, key=lambda index: np.count_nonzero(case.comparisons[index].flags))
    if any(masks and not masks[index].count for masks in (frame.visible_masks, frame.amodal_masks)):
        return "is blank"
    comparison = case.comparisons[index]
    off_model = (comparison.inverse_depth == 0)[comparison.flags > 0]
    share = off_model.mean() if len(off_model) else 0.0
    if share < 0.1:
        return "is too small"
    if share > 0.6:
        return "is too large"
    return "is misplaced"


def redraw(case: Case) -> StoredFrame | None:
    """Make the masks that failed again from labels and depth. `None` unless the depth supports all their labels."""
    frame = case.frame
    if frame.stored_depth is None or len(case.drawable) != len(frame.obj_ids):
        return None
    exact = case.calibrated.profile.exact
    amodal = [comparison.amodal_mask() for comparison in case.comparisons.values()]
    unoccluded = frame.replace(visible_masks=amodal, amodal_masks=None)
    visible = list(frame.visible_masks or amodal)
    taken = np.zeros(frame.shape, bool)  # Only under the exact profile must visible masks be disjoint.
    if exact:
        for index in set(case.drawable) - set(case.failing):
            taken[visible[index].slices] |= visible[index].crop
    for index in case.failing:
        comparison = compare_instance(unoccluded, index, case.mesh(index), case.calibrated, taken, exhaustive=True)
        box = box_slices(comparison.box)
        residual = np.abs(frame.stored_depth[box] * frame.depth_scale * MM * comparison.for_depth - 1)
        close = np.count_nonzero(residual < 0.01)
        claimed = frame.visible_masks[index].count if frame.visible_masks else 0
        if max(close, claimed / 4) > 30 + 2 * comparison.stats[pixels.FITTING] + comparison.stats[pixels.OUTLINE]:
            return None
        shown = (comparison.inverse_depth > 0) & (comparison.flags & pixels.WRONG_DEPTH == 0)
        if exact:
            shown &= ~taken[box]
            taken[box] |= shown
        else:
            shown &= comparison.visible_mask(frame).window(comparison.box)
        visible[index] = Mask.from_array(shown, *comparison.box[:2], frame.shape)
    kept = [amodal[i] if i in case.failing else mask for i, mask in enumerate(frame.amodal_masks or [])]
    return frame.replace(visible_masks=frame.visible_masks and visible, amodal_masks=frame.amodal_masks and kept)


def _evenly_wrong(case: Case) -> StoredFrame | None:
    """The frame with the drawings as its masks, if each mask that fails is blank, or has their shape and place."""
    frame = case.frame
    masks = outline_masks(frame)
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
