"""Faults of bookkeeping: labels paired with the wrong mask, object or frame, and stale boxes and counts."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from posegen.data.records import bop_box
from posegen.data.stored import StoredFrame
from posegen.errors import CorruptData
from posegen.geometry.arrays import MM, Array
from posegen.geometry.masks import Mask, box_slices
from posegen.validation.checking.comparison import CalibratedProfile, MeshLookup, compare_instance, held_pixels
from posegen.validation.checking.counts import check_counts
from posegen.validation.checking.findings import Failure
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.hypothesis import Hypothesis
from posegen.validation.diagnosing.locate import depth_vouches_for
from posegen.validation.edits import LABELS

_STALE_FIX = "Read poses and pixels at the same instant: refresh the simulator's kinematics, then render and label."
_INFO_FIX = "Compute gt_info again from the masks. BOP's boxes are x, y, xmax - xmin, ymax - ymin."
_STALE = {
    "labels": LABELS,
    "labels, boxes and masks": (*LABELS, "info", "visible_masks", "amodal_masks", "meta"),
    "labels and cameras": (*LABELS, "K", "T_cam_world"),
    "depth images": ("stored_depth", "float_depth"),
    "masks": ("visible_masks", "amodal_masks"),
}


def order(sample: CaseSet) -> Iterator[Hypothesis]:
    fix = "Write gt, gt_info and both kinds of mask in one order. A mask's number is its place in gt, not its obj_id."
    frame = sample.failed[0].frame
    if frame.visible_masks or frame.amodal_masks:
        yield Hypothesis("instance-order", "Masks and labels are paired wrongly", fix, _reordered)
    elif frame.info:
        yield Hypothesis("instance-order", "Labels and gt_info are paired wrongly", fix, _in_the_order_of_info)


def stale(sample: CaseSet) -> Iterator[Hypothesis]:
    steps = {1: "the previous frame", -1: "the next frame", 2: "two frames before", -2: "two frames on"}
    for what, fields in _STALE.items():
        for step, whose in steps.items():
            # In a still scene a neighbour's labels mend any error. Stale ones fit the frame that they came from.
            if all(_fit_the_neighbour(case, fields, -step) for case in sample.failed[:2]):
                yield Hypothesis(
                    "stale-frame",
                    f"The {what} belong to {whose}",
                    _STALE_FIX,
                    partial(_borrowed, fields, step),
                    kinds_changed=len(fields),
                )


def boxes(sample: CaseSet) -> Iterator[Hypothesis]:
    """gt_info is blamed for disagreeing with a label only where pixels without noise bear the label out."""
    case = sample.failed[0]
    if case.standard.profile.noisy or case.result.contradicted or not case.failing:
        return
    vouched = all(depth_vouches_for(case, index) for index in case.failing)
    if vouched or (sample.widespread and sum(len(failed.failing) for failed in sample.failed) > 3):
        failure = case.result.geometric[0]
        yield Hypothesis(
            "metadata",
            "Boxes or counts disagree with labels that the pixels bear out",
            _INFO_FIX,
            lambda case: with_fresh_info(case.frame, case.models, case.standard),
            detail=f"For example, {failure}.",
            lone=vouched,
        )


def metadata(case: Case, failure: Failure) -> Hypothesis:
    doubt = (
        "" if case.frame.visible_masks else "without visible masks, the right boxes and counts can only be estimated"
    )
    claim = "Boxes or counts disagree with the masks or with each other"
    return Hypothesis("metadata", claim, _INFO_FIX, detail=f"For example, {failure}.", doubt=doubt)


def _fit_the_neighbour(case: Case, fields: tuple[str, ...], step: int) -> bool:
    try:
        values: Any = {name: getattr(case.frame, name) for name in fields}
        if all(value is None for value in values.values()):
            return False
        frame = case.neighbour(step).replace(**values | {"info": None})
    except CorruptData:
        return False
    result = check_frame(frame, case.models, case.standard.lenient(), patience=0)
    return bool(result.support) and not result.geometric


def _borrowed(fields: tuple[str, ...], step: int, case: Case) -> StoredFrame:
    """With the other frame's values. Its boxes and counts come too where the frame's own cannot be those labels'."""
    frame, other = case.frame, case.neighbour(step)
    changes: dict[str, Any] = {name: getattr(other, name) for name in fields}
    if "poses" in fields and frame.info is not None and len(frame.info) != len(other.poses):
        changes["info"] = other.info
    return frame.replace(**changes)


def with_fresh_info(frame: StoredFrame, models: MeshLookup, standard: CalibratedProfile) -> StoredFrame:
    """Computes again what is wrong in gt_info. The other fields keep their writer's values."""
    if frame.info is None:
        return frame
    info, held = list(frame.info), held_pixels(frame)
    for index, obj_id in enumerate(frame.obj_ids):
        if obj_id not in models:
            continue
        comparison = compare_instance(frame, index, models[obj_id], standard, held)
        wrong = {mismatch.field for mismatch in check_counts(frame, index, comparison, standard.profile)}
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
    labels = linear_sum_assignment(gaps)[1]
    return frame.replace(obj_ids=[frame.obj_ids[index] for index in labels], poses=frame.poses[labels])


def _reordered(case: Case) -> StoredFrame | None:
    frame = case.frame
    if len(case.drawable) != len(frame.obj_ids) or len(case.drawable) < 2:
        return None
    lists = {name: masks for name in ("amodal_masks", "visible_masks") if (masks := getattr(frame, name))}
    orders = {name: _match(case, masks, name == "visible_masks") for name, masks in lists.items()}
    if not orders:
        return None
    # Where everything else agrees, it is the labels that are out of order. Hidden instances' empty masks say nothing.
    first, visible = next(iter(orders.values())), frame.visible_masks or []
    together = all(
        first[label] == mask for label, mask in enumerate(orders.get("visible_masks", [])) if visible[mask].count
    )
    if together and (
        not frame.info or all(i.px_count_visib == m.count for i, m in zip(frame.info, visible, strict=False))
    ):
        back = np.argsort(first)
        return frame.replace(obj_ids=[frame.obj_ids[index] for index in back], poses=frame.poses[back])
    reordered: Any = {name: [lists[name][index] for index in order] for name, order in orders.items()}
    return frame.replace(**reordered)


def _match(case: Case, masks: list[Mask], visible: bool) -> Array:
    """For each label, the mask that overlaps its drawing best."""
    from scipy.optimize import linear_sum_assignment

    frame, score = case.frame, np.eye(len(masks)) * 1e-6
    for label, comparison in case.comparisons.items():
        drawn = comparison.inverse_depth > 0
        if visible and frame.stored_depth is not None:
            depth = frame.stored_depth[box_slices(comparison.box)] * frame.depth_scale * MM
            drawn &= np.abs(depth * comparison.for_depth - 1) < 0.01
        count = np.count_nonzero(drawn)
        for index, mask in enumerate(masks):
            both = np.count_nonzero(drawn & mask.window(comparison.box))
            score[label, index] += (both + 1e-3) / (count + mask.count - both + 1e-3)
    return np.asarray(linear_sum_assignment(score, maximize=True)[1])
