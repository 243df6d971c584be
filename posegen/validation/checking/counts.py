"""Checks an instance's boxes and counts against its masks and its drawing."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from posegen.data.silhouette import Silhouette
from posegen.data.stored import StoredFrame
from posegen.validation.checking.profiles import FEW_PIXELS, Profile

_OF_THE_SILHOUETTE = ("px_count_all", "px_count_valid", "bbox_obj")


@dataclass(frozen=True)
class Mismatch:
    """A field of gt_info that the data does not bear out."""

    field: str
    text: str
    of_masks: bool  # whether the stored masks or the record itself show it, whatever the label says


def check_counts(frame: StoredFrame, index: int, drawn: Silhouette, profile: Profile) -> Iterator[Mismatch]:
    assert frame.info is not None
    stored, drawing = frame.info[index], drawn.drawing
    amodal = frame.amodal_masks[index] if frame.amodal_masks else drawn.amodal_mask()
    visible = frame.visible_masks[index] if frame.visible_masks else None
    expected = drawn.info(visible or amodal, amodal, frame.stored_depth)
    if stored == expected and visible:
        return
    # Beyond the image there are no stored pixels, so the drawing stands in, with an edge's worth of doubt.
    x0, y0, x1, y1 = drawing.box
    truncated = expected.px_count_all != amodal.count
    perimeter = 2 * (x1 - x0 + y1 - y0)
    counts = (
        (2 + 2 * profile.ray_slack_px * perimeter) * truncated
        if profile.exact
        else FEW_PIXELS + profile.outline_share * perimeter
    )
    boxes = max(profile.box_px, truncated)
    accepted = {name: [getattr(expected, name)] for name in ("px_count_all", "bbox_obj")}
    if not profile.exact:  # Older files count within the image, and some give hidden instances a box.
        whole = drawn.info(amodal, amodal, None)
        accepted["px_count_all"].append(amodal.count)
        accepted["bbox_obj"] += [whole.bbox_obj, whole.bbox_visib, *([] if stored.px_count_visib else [[-1] * 4])]
    if visible is not None:
        accepted |= {"px_count_visib": [visible.count], "bbox_visib": [expected.bbox_visib]}
    if frame.stored_depth is not None:
        accepted["px_count_valid"] = [expected.px_count_valid]
    if stored.px_count_visib is not None and stored.px_count_all is not None:
        accepted["visib_fract"] = [stored.px_count_visib / stored.px_count_all if stored.px_count_all else 0.0]
    slack = {
        "px_count_all": counts,
        "px_count_valid": 0 if profile.exact else counts,
        "visib_fract": 1e-9 if profile.exact else 0.01,
    }
    slack |= {
        "px_count_visib": 0 if profile.exact else FEW_PIXELS,
        "bbox_visib": min(profile.box_px, 1),
        "bbox_obj": boxes,
    }
    for name, values in accepted.items():
        value = getattr(stored, name)
        if value is None and not profile.exact:
            continue
        if value is None or not any((np.abs(np.subtract(value, other)) <= slack[name]).all() for other in values):
            of_drawing = name in _OF_THE_SILHOUETTE and (truncated or not frame.amodal_masks)
            yield Mismatch(name, f"{name} is {value}, but the masks and model give {values[0]}", not of_drawing)
    if visible is None and frame.stored_depth is not None and stored.px_count_visib:
        shown = drawn.visible_mask(frame).count
        if stored.px_count_visib > 2 * shown + 4 * FEW_PIXELS:
            text = (
                f"px_count_visib is {stored.px_count_visib}, but the depth hides all but {shown} of the model's pixels"
            )
            yield Mismatch("px_count_visib", text, False)
    if visible is None and stored.px_count_visib and stored.bbox_visib and stored.bbox_obj:
        inner, outer = np.reshape([stored.bbox_visib, stored.bbox_obj], (2, 2, 2)).cumsum(axis=1)
        if min(*(inner[0] - outer[0]), *(outer[1] - inner[1])) < -min(profile.box_px, 1):
            yield Mismatch("bbox_visib", f"bbox_visib is {stored.bbox_visib}, outside bbox_obj {stored.bbox_obj}", True)
