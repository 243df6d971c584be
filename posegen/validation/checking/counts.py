"""Checks an instance's boxes and counts against its masks and its drawing."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from posegen.data.records import InfoRecord
from posegen.data.silhouette import Silhouette
from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import Box
from posegen.validation.checking.profiles import FEW_PIXELS, Profile

_OF_THE_SILHOUETTE = ("px_count_all", "px_count_valid", "bbox_obj")


@dataclass(frozen=True)
class Mismatch:
    """A field of gt_info that the data does not bear out."""

    field: str
    text: str
    of_masks: bool  # whether the stored masks or the record itself show it, whatever the label says


def check_counts(frame: StoredFrame, index: int, drawn: Silhouette, profile: Profile) -> Iterator[Mismatch]:
    """Yield each field of an instance's gt_info that its masks, or else its drawing, contradict."""
    assert frame.info is not None
    stored = frame.info[index]
    amodal = frame.amodal_masks[index] if frame.amodal_masks else drawn.amodal_mask()
    visible = frame.visible_masks[index] if frame.visible_masks else None
    expected = drawn.info(visible or amodal, amodal, frame.stored_depth)
    if stored == expected and visible:
        return

    accepted: dict[str, list[Any]] = {"px_count_all": [expected.px_count_all], "bbox_obj": [expected.bbox_obj]}
    if not profile.exact:  # Older files count within the image, and some give hidden instances a box.
        whole = drawn.info(amodal, amodal, None)
        accepted["px_count_all"].append(amodal.count)
        accepted["bbox_obj"] += [whole.bbox_obj, whole.bbox_visib]
        if not stored.px_count_visib:
            accepted["bbox_obj"].append([-1] * 4)
    if visible is not None:
        accepted["px_count_visib"] = [visible.count]
        accepted["bbox_visib"] = [expected.bbox_visib]
    if frame.stored_depth is not None:
        accepted["px_count_valid"] = [expected.px_count_valid]
        if frame.sensor_depth is not None:  # An export of it counts its pixels.
            accepted["px_count_valid"].append(drawn.info(amodal, amodal, frame.sensor_depth).px_count_valid)
    if stored.px_count_visib is not None and stored.px_count_all is not None:
        accepted["visib_fract"] = [stored.px_count_visib / stored.px_count_all if stored.px_count_all else 0.0]

    truncated = expected.px_count_all != amodal.count
    tolerances = _tolerances(profile, drawn.drawing.box, truncated)
    for name, values in accepted.items():
        value = getattr(stored, name)
        if value is None and not profile.exact:
            continue
        if value is None or not any((np.abs(np.subtract(value, other)) <= tolerances[name]).all() for other in values):
            of_drawing = name in _OF_THE_SILHOUETTE and (truncated or not frame.amodal_masks)
            yield Mismatch(name, f"{name} is {value}, but the masks and model give {values[0]}", not of_drawing)
    if visible is None:
        yield from _check_visibility_without_mask(frame, stored, drawn, profile)


def _tolerances(profile: Profile, drawn_box: Box, truncated: bool) -> dict[str, float]:
    """How far each field may be from an accepted value."""
    x0, y0, x1, y1 = drawn_box
    perimeter = 2 * (x1 - x0 + y1 - y0)
    tolerances = {"bbox_visib": min(profile.box_px, 1), "bbox_obj": profile.box_px}
    if profile.exact:
        tolerances |= {"px_count_all": 0, "px_count_valid": 0, "px_count_visib": 0, "visib_fract": 1e-9}
    else:
        count = FEW_PIXELS + profile.outline_share * perimeter
        tolerances |= {
            "px_count_all": count,
            "px_count_valid": count,
            "px_count_visib": FEW_PIXELS,
            "visib_fract": 0.01,
        }
    # Beyond the image there are no stored pixels, so the drawing stands in, with an edge's worth of doubt.
    if truncated:
        tolerances["bbox_obj"] = max(profile.box_px, 1)
        if profile.exact:
            tolerances["px_count_all"] = 2 + 2 * profile.ray_slack_px * perimeter
    return tolerances


def _check_visibility_without_mask(
    frame: StoredFrame, stored: InfoRecord, drawn: Silhouette, profile: Profile
) -> Iterator[Mismatch]:
    """The depth bounds the visible count, and the whole box bounds the visible one."""
    if not stored.px_count_visib:
        return
    if frame.stored_depth is not None:
        shown = drawn.visible_mask(frame).count
        if stored.px_count_visib > 2 * shown + 4 * FEW_PIXELS:
            text = (
                f"px_count_visib is {stored.px_count_visib}, but the depth hides all but {shown} of the model's pixels"
            )
            yield Mismatch("px_count_visib", text, of_masks=False)
    if stored.bbox_visib and stored.bbox_obj:
        inner, outer = np.reshape([stored.bbox_visib, stored.bbox_obj], (2, 2, 2)).cumsum(axis=1)
        margin = min(*(inner[0] - outer[0]), *(outer[1] - inner[1]))
        if margin < -min(profile.box_px, 1):
            text = f"bbox_visib is {stored.bbox_visib}, outside bbox_obj {stored.bbox_obj}"
            yield Mismatch("bbox_visib", text, of_masks=True)
