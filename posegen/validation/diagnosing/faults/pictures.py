"""Faults of whole images: flipped against the labels, or showing something else."""

import itertools
from collections.abc import Callable, Collection, Iterator
from functools import partial

from posegen.data.stored import StoredFrame
from posegen.validation.checking.colour import FLIPS, NEIGHBOURS, SWAPPED
from posegen.validation.checking.findings import COLOUR, Failure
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
    undo: Callable[[Case], StoredFrame | None]
    if what in FLIPS:
        undo = partial(_flipped_back, ["rgb"], FLIPS[what])
    elif what in NEIGHBOURS:
        undo = partial(_with_neighbours_colour, NEIGHBOURS[what])
    elif what == SWAPPED:
        fix = "Store red first. OpenCV's imwrite expects blue first, so convert RGB arrays before it."
        undo = _swapped_back
    else:
        return Hypothesis("colour", claim, fix, repairable=False)
    return Hypothesis("colour", claim, fix, partial(_where_found, Failure(COLOUR, what), undo))


def _where_found(failure: Failure, undo: Callable[[Case], StoredFrame | None], case: Case) -> StoredFrame | None:
    """Other frames' pictures may have another fault."""
    return undo(case) if failure in case.result.failures else None


def _swapped_back(case: Case) -> StoredFrame | None:
    rgb = case.frame.rgb
    return None if rgb is None else case.frame.replace(rgb=rgb[..., ::-1].copy())


def _flipped_back(fields: Collection[str], axes: tuple[int, ...], case: Case) -> StoredFrame:
    return flipped(case.frame, fields, axes)


def _with_neighbours_colour(step: int, case: Case) -> StoredFrame | None:
    return with_colour_of(case.frame, case.neighbour(step))
