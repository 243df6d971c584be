"""Faults of whole images: flipped against the labels, or showing something else."""

import itertools
from collections.abc import Collection, Iterator
from functools import partial

from posegen.data.stored import StoredFrame
from posegen.validation.checking.colour import FLIPS, NEIGHBOURS
from posegen.validation.checking.findings import Failure
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.hypothesis import Hypothesis
from posegen.validation.edits import DEPTH_FIELDS, MASK_FIELDS, flipped, with_colour_of

_IMAGES = {
    "depth images": DEPTH_FIELDS,
    "masks": MASK_FIELDS,
    "depth images and masks": (*DEPTH_FIELDS, *MASK_FIELDS),
    "visible masks": ("visible_masks",),
    "amodal masks": ("amodal_masks",),
    "depth images and visible masks": (*DEPTH_FIELDS, "visible_masks"),
}


def flips(case_set: CaseSet) -> Iterator[Hypothesis]:
    """The depth images, the masks or both are flipped."""
    for (what, fields), (how, axes) in itertools.product(_IMAGES.items(), FLIPS.items()):
        if all(getattr(case_set.failed[0].frame, name) is None for name in fields):
            continue
        yield Hypothesis(
            "image-flip",
            f"The {what} are {how} against the labels",
            "Flip them back. OpenGL reads pixels from the bottom row up.",
            partial(_flipped_back, fields, axes),
            kinds_changed=2 if " and " in what else 1,
        )


def colour(failure: Failure) -> Hypothesis:
    """The fault that the colour check has named."""
    what = failure.size
    claim = f"The colour image is {what}"
    fix = "Write each colour image from the same render as its depth and masks, the same way up."
    if what in FLIPS:
        return Hypothesis("colour", claim, fix, partial(_flipped_back, ["rgb"], FLIPS[what]))
    if what in NEIGHBOURS:
        return Hypothesis("colour", claim, fix, partial(_with_neighbours_colour, NEIGHBOURS[what]))
    return Hypothesis("colour", claim, fix, repairable=False)


def _flipped_back(fields: Collection[str], axes: tuple[int, ...], case: Case) -> StoredFrame:
    return flipped(case.frame, fields, axes)


def _with_neighbours_colour(step: int, case: Case) -> StoredFrame | None:
    return with_colour_of(case.frame, case.neighbour(step))
