"""Faults of bookkeeping: labels paired with the wrong mask, object or frame, and stale boxes and counts."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from posegen.data.records import bop_box
from posegen.data.stored import StoredFrame
from posegen.errors import CorruptData
from posegen.geometry.arrays import MM
from posegen.geometry.masks import Mask, box_slices
from posegen.validation.checking.comparison import (
    CalibratedProfile,
    MeshLookup,
    compare_instance,
    has_masks,
    visible_union,
)
from posegen.validation.checking.counts import check_counts
from posegen.validation.checking.findings import Failure
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.hypothesis import Hypothesis
from posegen.validation.diagnosing.locate import depth_confirms
from posegen.validation.edits import DEPTH_FIELDS, LABEL_FIELDS, MASK_FIELDS, fields_of, with_labels_in_order

_STALE_FIX = "Read poses and pixels at the same instant: refresh the simulator's kinematics, then render and label."
_INFO_FIX = "Compute gt_info again from the masks. BOP's boxes are x, y, xmax - xmin, ymax - ymin."
_STALE = {
    "labels": LABEL_FIELDS,
    "labels, boxes and masks": (*LABEL_FIELDS, "info", *MASK_FIELDS, "meta"),
    "labels and cameras": (*LABEL_FIELDS, "K", "lens", "T_cam_world"),
    "depth images": DEPTH_FIELDS,
    "masks": MASK_FIELDS,
}


def order(case_set: CaseSet) -> Iterator[Hypothesis]:
    """The labels are in another order than the masks or gt_info."""
    fix = "Write gt, gt_info and both kinds of mask in one order. A mask's number is its place in gt, not its obj_id."
    frame = case_set.failed[0].frame
    if has_masks(frame):
        yield Hypothesis("instance-order", "Masks and labels are paired wrongly", fix, _reordered)
    elif frame.info:
        yield Hypothesis("instance-order", "Labels and gt_info are paired wrongly", fix, _in_the_order_of_info)


def stale(case_set: CaseSet) -> Iterator[Hypothesis]:
    """Some of a frame's records belong to a frame shortly before or after it."""
    steps = {1: "the previous frame", -1: "the next frame", 2: "two frames before", -2: "two frames on"}
    tried = 2
    if case_set.failed[0].calibrated.profile.noisy:
        # In a slow video, a label or two that are merely wrong can fit a neighbour within the noise.
        tried = 4
        if len(case_set.failed) < 3:
            return
    for what, fields in _STALE.items():
        if {"poses", "visible_masks"} <= set(fields) and case_set.failed[0].frame.stored_depth is None:
            continue  # Any frame's labels fit the masks that come with them, and nothing else would speak.
        for step, whose in steps.items():
            # In a still scene a neighbour's labels mend any error. Stale ones fit the frame that they came from.
            if all(_fit_the_neighbour(case, fields, -step) for case in case_set.failed[:tried]):
                yield Hypothesis(
                    "stale-frame",
                    f"The {what} belong to {whose}",
                    _STALE_FIX,
                    partial(_borrowed, fields, step),
                    kinds_changed=len(fields),
                )


def boxes(case_set: CaseSet) -> Iterator[Hypothesis]:
    """gt_info is blamed for disagreeing with a label only where pixels without noise confirm the label."""
    case = case_set.failed[0]
    if case.calibrated.profile.noisy or case.result.contradicted or not case.failing:
        return
    confirmed = all(depth_confirms(case, index) for index in case.failing)
    if confirmed or case_set.has_many_wrong_labels:
        failure = case.result.geometric[0]
        yield Hypothesis(
            "metadata",
            "Boxes or counts disagree with labels that the pixels bear out",
            _INFO_FIX,
            lambda case: with_fresh_info(case.frame, case.models, case.calibrated),
            detail=f"For example, {failure}.",
            lone=confirmed,
        )


def metadata(case: Case, failure: Failure) -> Hypothesis:
    """The fault that the check of gt_info against the masks has named."""
    doubt = ""
    if not case.frame.visible_masks:
        doubt = "without visible masks, the right boxes and counts can only be estimated"
    claim = "Boxes or counts disagree with the masks or with each other"
    return Hypothesis("metadata", claim, _INFO_FIX, detail=f"For example, {failure}.", doubt=doubt)


def _fit_the_neighbour(case: Case, fields: tuple[str, ...], step: int) -> bool:
    try:
        values = fields_of(case.frame, fields)
        if all(value is None for value in values.values()):
            return False
        frame = case.neighbour(step).replace(**values).replace(info=None)
    except CorruptData:
        return False
    result = check_frame(frame, case.models, case.calibrated.lenient(), max_contradicted=0)
    return bool(result.support) and not result.geometric


def _borrowed(fields: tuple[str, ...], step: int, case: Case) -> StoredFrame:
    """With the other frame's values. Its boxes and counts come too where the frame's own cannot be those labels'."""
    frame = case.frame
    other = case.neighbour(step)
    changes = fields_of(other, fields)
    if "poses" in fields and frame.info is not None and len(frame.info) != len(other.poses):
        changes["info"] = other.info
    return frame.replace(**changes)


def with_fresh_info(frame: StoredFrame, models: MeshLookup, calibrated: CalibratedProfile) -> StoredFrame:
    """Compute again what is wrong in gt_info. The other fields keep their writer's values."""
    if frame.info is None:
        return frame
    info = list(frame.info)
    held = visible_union(frame)
    for index, obj_id in enumerate(frame.obj_ids):
        if obj_id not in models:
            continue
        comparison = compare_instance(frame, index, models[obj_id], calibrated, held)
        wrong = {mismatch.field for mismatch in check_counts(frame, index, comparison, calibrated.profile)}
        if not wrong:
            continue
        amodal = frame.amodal_masks[index] if frame.amodal_masks else comparison.amodal_mask()
        visible = frame.visible_masks[index] if frame.visible_masks else comparison.visible_mask(frame)
        fresh = comparison.info(visible, amodal, frame.stored_depth)
        if frame.visible_masks:  # Without them, the fields of visibility are not checked, and may be wrong too.
            fresh = replace(info[index], **{name: getattr(fresh, name) for name in wrong})
            if fresh.px_count_visib is not None and fresh.px_count_all:
                fresh = replace(fresh, visib_fract=fresh.px_count_visib / fresh.px_count_all)
        info[index] = fresh
    return frame.replace(info=info)


def _in_the_order_of_info(case: Case) -> StoredFrame | None:
    from scipy.optimize import linear_sum_assignment

    frame = case.frame
    if frame.info is None or len(case.drawable) != len(frame.info):
        return None
    stored = np.array([record.bbox_obj or [-1] * 4 for record in frame.info], float)
    drawn = np.array([bop_box(comparison.drawing.box) for comparison in case.comparisons.values()], float)
    gaps = np.nan_to_num(np.abs(stored[:, None] - drawn).sum(axis=2)) * (stored[:, 2:3] >= 0)
    return with_labels_in_order(frame, linear_sum_assignment(gaps)[1])


def _reordered(case: Case) -> StoredFrame | None:
    """Pair each label with the masks that overlap it best."""
    frame = case.frame
    if len(case.drawable) != len(frame.obj_ids) or len(case.drawable) < 2 or not has_masks(frame):
        return None
    amodal = frame.amodal_masks or []
    visible = frame.visible_masks or []
    amodal_order = _match(case, amodal, visible=False)
    visible_order = _match(case, visible, visible=True)
    # Where everything else agrees, it is the labels that are out of order. Hidden instances' empty masks say nothing.
    order = amodal_order or visible_order
    masks_agree = all(order[label] == index for label, index in enumerate(visible_order) if visible[index].count)
    counts = [record.px_count_visib for record in frame.info or []]
    # Other tools' counts can be a pixel or two from their masks'.
    miscounts = [abs((count or 0) - mask.count) for count, mask in zip(counts, visible, strict=False)]
    if masks_agree and max(miscounts, default=0) <= 2:
        return with_labels_in_order(frame, np.argsort(order))
    if amodal:
        frame = frame.replace(amodal_masks=[amodal[index] for index in amodal_order])
    if visible:
        frame = frame.replace(visible_masks=[visible[index] for index in visible_order])
    return frame


def _match(case: Case, masks: list[Mask], visible: bool) -> list[int]:
    """For each label, the mask that overlaps its drawing best."""
    from scipy.optimize import linear_sum_assignment

    if not masks:
        return []
    frame = case.frame
    score = np.eye(len(masks)) * 1e-6
    for label, comparison in case.comparisons.items():
        drawn = comparison.inverse_depth > 0
        if visible and frame.stored_depth is not None:
            depth = frame.stored_depth[box_slices(comparison.box)] * frame.depth_scale * MM
            drawn &= np.abs(depth * comparison.for_depth - 1) < 0.01
        count = np.count_nonzero(drawn)
        for index, mask in enumerate(masks):
            both = np.count_nonzero(drawn & mask.window(comparison.box))
            score[label, index] += (both + 1e-3) / (count + mask.count - both + 1e-3)
    return [int(index) for index in linear_sum_assignment(score, maximize=True)[1]]
