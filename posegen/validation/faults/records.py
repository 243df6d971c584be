"""Faults of bookkeeping: labels paired with the wrong mask, object or frame, and stale boxes and counts."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from posegen.formats.frame import Frame
from posegen.formats.masks import Mask, box_slices
from posegen.geometry import MM, Array
from posegen.validation.checks import MeshLookup, Standard, check_frame, compare_instance, held_pixels
from posegen.validation.edits import LABELS
from posegen.validation.faults.hypothesis import Case, Hypothesis
from posegen.validation.findings import Failure

_MAX_CANDIDATES = 60  # models tried for an instance, those with the nearest ids first
_STALE = {
    "labels": LABELS,
    "labels, boxes and masks": (*LABELS, "info", "visible_masks", "amodal_masks", "meta"),
    "labels and cameras": (*LABELS, "K", "T_cam_world"),
    "depth images": ("stored_depth", "float_depth"),
    "masks": ("visible_masks", "amodal_masks"),
}


def order(cases: list[Case]) -> Iterator[Hypothesis]:
    fix = "Write gt, gt_info and both kinds of mask in one order. A mask's number is its place in gt, not its obj_id."
    yield Hypothesis("instance-order", "Masks and labels are paired wrongly", fix, _reordered)


def identity(cases: list[Case]) -> Iterator[Hypothesis]:
    found: dict[int, int] = {}

    def undo(case: Case) -> Frame | None:
        obj_ids = list(case.frame.obj_ids)
        for index in case.failing:
            stored = obj_ids[index]
            others = sorted(set(case.models.ids()) - {stored}, key=lambda i: (i != found.get(stored), abs(i - stored)))
            if (right := next((i for i in others[:_MAX_CANDIDATES] if _fits_as(case, index, i)), None)) is None:
                return None
            obj_ids[index] = found[stored] = right
        if case.result.seen <= set(case.failing):  # Then those out of sight will be numbered the same way.
            obj_ids = [new if i in case.failing else found.get(new, new) for i, new in enumerate(obj_ids)]
        return case.frame.replace(obj_ids=obj_ids)

    if cases[0].failing and undo(cases[0]):
        for case in cases[1:]:
            undo(case)
        yield Hypothesis(
            "wrong-object",
            "An obj_id names the wrong model",
            "Store the number in the model's file name as obj_id.",
            undo,
            detail=" ".join(f"Object {stored} is really {right}." for stored, right in list(found.items())[:4]),
        )


def stale(cases: list[Case]) -> Iterator[Hypothesis]:
    for what, fields in _STALE.items():
        for step, whose in (
            (1, "the previous frame"),
            (-1, "the next frame"),
            (2, "two frames before"),
            (-2, "two frames on"),
        ):
            yield Hypothesis(
                "stale-frame",
                f"The {what} belong to {whose}",
                "Read poses and pixels at the same instant: refresh the simulator's kinematics, then render and label.",
                partial(_borrowed, fields, step),
                kinds_changed=len(fields),
            )


def metadata(failure: Failure) -> Hypothesis:
    fix = "Compute gt_info again from the masks. BOP's boxes are x, y, xmax - xmin, ymax - ymin."
    return Hypothesis("metadata", "Boxes or counts disagree with the masks", fix, detail=f"For example, {failure}.")


def _borrowed(fields: tuple[str, ...], step: int, case: Case) -> Frame:
    """With the other frame's values. Its boxes and counts come too where the frame's own cannot be those labels'."""
    frame, other = case.frame, case.neighbour(step)
    changes: dict[str, Any] = {name: getattr(other, name) for name in fields}
    if "poses" in fields and frame.info is not None and len(frame.info) != len(other.poses):
        changes["info"] = other.info
    return frame.replace(**changes)


def with_fresh_info(frame: Frame, models: MeshLookup, standard: Standard) -> Frame:
    if frame.info is None:
        return frame
    info, held = list(frame.info), held_pixels(frame)
    for index in (index for index, obj_id in enumerate(frame.obj_ids) if obj_id in models):
        comparison = compare_instance(frame, index, models[frame.obj_ids[index]], standard, held)
        amodal = frame.amodal_masks[index] if frame.amodal_masks else comparison.drawn_mask(frame.shape)
        visible = frame.visible_masks[index] if frame.visible_masks else comparison.visible_mask(frame)
        info[index] = comparison.info(visible, amodal, frame.stored_depth)
    return frame.replace(info=info)


def _fits_as(case: Case, index: int, obj_id: int) -> bool:
    frame = case.frame
    obj_ids = [obj_id if place == index else other for place, other in enumerate(frame.obj_ids)]
    result = check_frame(frame.replace(obj_ids=obj_ids), case.models, case.standard.lenient(), only=index)
    return not result.geometric and not result.blind


def _reordered(case: Case) -> Frame | None:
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
    return frame.replace(**{name: [lists[name][index] for index in order] for name, order in orders.items()})


def _match(case: Case, masks: list[Mask], visible: bool) -> Array:
    """For each label, the mask that overlaps its drawing best."""
    from scipy.optimize import linear_sum_assignment

    frame, score = case.frame, np.eye(len(masks)) * 1e-6
    for label, comparison in case.comparisons.items():
        drawn = comparison.silhouette > 0
        if visible and frame.stored_depth is not None:
            depth = frame.stored_depth[box_slices(comparison.box)] * frame.depth_scale * MM
            drawn &= np.abs(depth * comparison.inverse_depth - 1) < 0.01
        count = np.count_nonzero(drawn)
        for index, mask in enumerate(masks):
            both = np.count_nonzero(drawn & mask.window(comparison.box))
            score[label, index] += (both + 1e-3) / (count + mask.count - both + 1e-3)
    return np.asarray(linear_sum_assignment(score, maximize=True)[1])
