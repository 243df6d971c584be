"""Faults of whole images: flipped against the labels, or showing something else."""

import itertools
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import numpy as np

from posegen.formats.frame import Frame
from posegen.formats.masks import Mask
from posegen.validation.colour import FLIPS, NEIGHBOURS
from posegen.validation.faults.hypothesis import Case, Hypothesis
from posegen.validation.findings import Failure

_IMAGES = {
    "depth images": ("stored_depth", "float_depth"),
    "masks": ("visible_masks", "amodal_masks"),
    "depth images and masks": ("stored_depth", "float_depth", "visible_masks", "amodal_masks"),
    "visible masks": ("visible_masks",),
    "amodal masks": ("amodal_masks",),
    "depth images and visible masks": ("stored_depth", "float_depth", "visible_masks"),
}


def flips(cases: list[Case]) -> Iterator[Hypothesis]:
    for (what, fields), (how, axes) in itertools.product(_IMAGES.items(), FLIPS.items()):
        yield Hypothesis(
            "image-flip",
            f"The {what} are {how} against the labels",
            "Flip them back. OpenGL reads pixels from the bottom row up.",
            partial(_flipped_back, fields, axes),
            kinds_changed=1 + (" and " in what),
        )


def colour(failure: Failure) -> Hypothesis:
    what, fix = failure.size, "Write each colour image from the same render as its depth and masks, the same way up."
    claim = f"The colour image is {what}"
    if what in FLIPS:
        return Hypothesis("colour", claim, fix, lambda case: flipped(case.frame, ["rgb"], FLIPS[what]))
    if what in NEIGHBOURS:
        return Hypothesis(
            "colour", claim, fix, lambda case: with_colour_of(case.frame, case.neighbour(NEIGHBOURS[what]))
        )
    return Hypothesis("colour", claim, fix, repairable=False)


def flipped(frame: Frame, fields: Collection[str], axes: tuple[int, ...]) -> Frame:
    changes: dict[str, Any] = {}
    for name in fields:
        if isinstance(value := getattr(frame, name), list):
            changes[name] = [_flipped_mask(mask, axes) for mask in value]
        elif value is not None:
            changes[name] = np.flip(value, axes).copy()
    return frame.replace(**changes)


def with_colour_of(frame: Frame, other: Frame) -> Frame | None:
    """The other frame's colour file, with no loss from encoding it again."""
    name = frame.colour_member
    if name is None or name != other.colour_member:
        return None
    return Frame(frame.key, {**frame.members, name: other.members[name]}, **frame.changes)


def _flipped_back(fields: Collection[str], axes: tuple[int, ...], case: Case) -> Frame:
    return flipped(case.frame, fields, axes)


def _flipped_mask(mask: Mask, axes: tuple[int, ...]) -> Mask:
    x0, y0, x1, y1 = mask.box
    x0, y0 = mask.shape[1] - x1 if 1 in axes else x0, mask.shape[0] - y1 if 0 in axes else y0
    return Mask.from_array(np.flip(mask.crop, axes), x0, y0, mask.shape)
