"""Faults of whole images: flipped against the labels, or showing something else."""

import itertools
from collections.abc import Collection, Iterator
from functools import partial

from posegen.data.stored import StoredFrame
from posegen.validation.checking.colour import FLIPS, NEIGHBOURS
from posegen.validation.checking.findings import Failure
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.hypothesis import Hypothesis
from posegen.validation.edits import flipped, with_colour_of

_IMAGES = {
    "depth images": ("stored_depth", "float_depth"),
    "masks": ("visible_masks", "amodal_masks"),
    "depth images and masks": ("stored_depth", "float_depth", "visible_masks", "amodal_masks"),
    "visible masks": ("visible_masks",),
    "amodal masks": ("amodal_masks",),
    "depth images and visible masks": ("stored_depth", "float_depth", "visible_masks"),
}


def flips(sample: CaseSet) -> Iterator[Hypothesis]:
    for (what, fields), (how, axes) in itertools.product(_IMAGES.items(), FLIPS.items()):
        if all(getattr(sample.failed[0].frame, name) is None for name in fields):
            continue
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


def _flipped_back(fields: Collection[str], axes: tuple[int, ...], case: Case) -> StoredFrame:
    return flipped(case.frame, fields, axes)
