"""Labels that name another model than the one in the picture."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from posegen.data.model_info import diameter_problems
from posegen.data.stored import StoredFrame
from posegen.validation.checking.comparison import has_masks
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.checking.offsets import calibrate
from posegen.validation.diagnosing.cases import FIRM_SUPPORT, Case, CaseSet, majority
from posegen.validation.diagnosing.hypothesis import Hypothesis

_MAX_CANDIDATES = 60  # models tried for a label, those with the nearest ids first
MISMATCH_CLAIM = "The models do not match the objects in the pictures"
MISMATCH_FIX = "Give the meshes that belong to these ids, with --models DIR."


def wrong_ids(case_set: CaseSet) -> Iterator[Hypothesis]:
    """Labels fit at their poses once they are given another of the dataset's models."""
    first = case_set.failed[0]
    if not any(_fitting_models(first, index) for index in first.not_fitting[:4]):
        return
    votes, twins = _vote(case_set.failed)
    masked = has_masks(first.frame)
    if not masked and not _show_whole_models(case_set, dict(votes.keys())):
        return
    renumbering = majority(votes)
    examples = sorted(renumbering.items())[:4]
    undo = partial(_renumbered, renumbering, set(case_set.suspects) if case_set.widespread else set())
    # Mesh files under each other's names look the same, but models_info.json then describes the others.
    info = first.shipped.info
    with_models = (stored for stored in renumbering if stored in first.models)
    if any(diameter_problems(first.models[stored], info.get(stored, {})) for stored in with_models):
        detail = " ".join(f"Object {stored} fits mesh {right}." for stored, right in examples)
        yield Hypothesis("wrong-object", MISMATCH_CLAIM, MISMATCH_FIX, undo, detail=detail, repairable=False)
        return
    yield Hypothesis(
        "wrong-object",
        "An obj_id names the wrong model",
        "Store the number in the model's file name as obj_id.",
        undo,
        detail=" ".join(f"Object {stored} is really {right}." for stored, right in examples),
        doubt=f"models {' and '.join(map(str, twins))} fit the same pixels" if twins else "",
        lone=masked and not first.calibrated.profile.noisy and first.calibrated.profile.outline_share < 1,
    )


def _vote(cases: list[Case]) -> tuple[Counter[tuple[int, int]], list[int]]:
    """Count the pairs of a stored id and an id that fits. Also return the first ids that fit one label alike."""
    votes = Counter[tuple[int, int]]()
    twins: list[int] = []
    for case in cases:
        for index in case.not_fitting:
            stored = case.frame.obj_ids[index]
            fitting = [right for wrong, right in votes if wrong == stored and _fits_as(case, index, right)]
            if not fitting:
                fitting = _fitting_models(case, index)
                if len(fitting) > 1 and not twins:
                    twins = fitting
            if fitting:
                votes[stored, fitting[0]] += 1
    return votes, twins


def _show_whole_models(case_set: CaseSet, renumbering: dict[int, int]) -> bool:
    """Without masks, a smaller model can hide in an object and share some faces. The right one shows from any side."""
    frames = [
        case.frame.replace(obj_ids=[renumbering.get(obj_id, obj_id) for obj_id in case.frame.obj_ids], info=None)
        for case in case_set.failed
    ]
    models = [case.models for case in case_set.failed]
    calibrated = calibrate(zip(frames, models, strict=True), case_set.failed[0].calibrated.profile)
    shares = []
    mended = 0
    for case, frame in zip(case_set.failed, frames, strict=True):
        stored = case.frame.obj_ids
        result = check_frame(frame, case.models, calibrated)
        if not result.contradicted:
            mended += 1
        shares += [result.support.get(index, 0) for index in case.not_fitting if stored[index] in renumbering]
    return 2 * mended > len(case_set.failed) and sum(share > FIRM_SUPPORT for share in shares) > len(shares) / 2


def _renumbered(renumbering: dict[int, int], always: set[int], case: Case) -> StoredFrame:
    """A label that no pixel speaks for takes the new number only if its object is `always` misnumbered."""
    obj_ids = list(case.frame.obj_ids)
    for index in case.not_fitting:
        stored = obj_ids[index]
        if stored in renumbering and _fits_as(case, index, renumbering[stored]):
            obj_ids[index] = renumbering[stored]
        elif fitting := _fitting_models(case, index):
            obj_ids[index] = fitting[0]
        elif stored in always:
            obj_ids[index] = renumbering.get(stored, stored)
    return case.frame.replace(obj_ids=obj_ids)


def _fitting_models(case: Case, index: int) -> list[int]:
    stored = case.frame.obj_ids[index]
    others = sorted(set(case.shipped.ids()) - {stored}, key=lambda obj_id: abs(obj_id - stored))
    return [obj_id for obj_id in others[:_MAX_CANDIDATES] if _fits_as(case, index, obj_id)]


def _fits_as(case: Case, index: int, obj_id: int) -> bool:
    frame = case.frame
    obj_ids = list(frame.obj_ids)
    obj_ids[index] = obj_id
    result = check_frame(frame.replace(obj_ids=obj_ids, info=None), case.models, case.calibrated.lenient(), only=index)
    outlined = bool(result.checked and frame.amodal_masks and frame.amodal_masks[index].count)
    return not result.geometric and (index in result.support or outlined)
