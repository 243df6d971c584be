"""Names for failures that no hypothesis can undo."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from posegen.data.model_info import diameter_problems
from posegen.errors import CorruptData, InputError
from posegen.geometry.arrays import MM
from posegen.validation.checking.comparison import CalibratedProfile
from posegen.validation.checking.depth_source import depth_signs
from posegen.validation.checking.findings import BLANK, BOXES, COUNT, FLOAT_DEPTH, NO_MODEL, ROTATION
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.checking.offsets import calibrate
from posegen.validation.checking.pixels import AMODAL, FLAG_NAMES
from posegen.validation.checking.profiles import load_profile
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.faults import pose_error
from posegen.validation.diagnosing.faults.identity import MISMATCH_CLAIM, MISMATCH_FIX
from posegen.validation.diagnosing.faults.overflow import overflow
from posegen.validation.diagnosing.hypothesis import Hypothesis
from posegen.validation.diagnosing.locate import locate
from posegen.validation.diagnosing.point_cloud import MIN_POINTS

Group = tuple[Hypothesis, list[Case]]

_BY_CHECK = {
    ROTATION: ("bad-rotation", "R is not a rotation", "Store a finite, orthonormal R whose determinant is +1."),
    COUNT: (
        "corrupt",
        "The lists of labels, masks and boxes differ in length",
        "Write one entry of each for every instance.",
    ),
    BLANK: ("corrupt", "The depth image is blank", "Render or copy these frames again."),
    FLOAT_DEPTH: ("corrupt", "The two depth images disagree", "Render or copy these frames again."),
    NO_MODEL: (
        "wrong-object",
        "An obj_id has no model",
        "Store the number in the model's file name, or add the model.",
    ),
}
_REPEATED = "repeated labels"  # a symptom that no check names
_MISFITS = 4  # labels that no pose of their model fits, before the models are blamed


def overflowed(cases: list[Case]) -> Group | None:
    """Find the frames whose depth did not fit its range. A single label may seem so by lying behind a flat wall."""
    signs = {}
    for case in cases:
        if sign := overflow(case):
            signs[case] = sign
    if not signs:
        return None
    how, _ = next(iter(signs.values()))
    labels = sum(count for _, count in signs.values())
    if labels < 2 and how not in ("saturated at 255", "saturated at 65535"):
        return None
    fix = "Write 16-bit PNGs with a depth_scale that reaches the farthest object, and 0 for what lies beyond."
    return Hypothesis("depth-overflow", f"The objects' depth is {how}", fix, repairable=False), list(signs)


def name_by_symptom(cases: list[Case], case_set: CaseSet) -> Iterator[Group]:
    """Group unexplained frames by the check that they failed, and name each group's fault."""
    groups: dict[str | None, list[Case]] = defaultdict(list)
    for case in cases:
        symptom = next((check for check in _BY_CHECK if case.result.has_failed(check)), None)
        if symptom in (None, COUNT) and _repeats_labels(case):
            symptom = _REPEATED
        groups[symptom].append(case)
    for symptom, hit in groups.items():
        if symptom is None:
            hypothesis = _mismatch(hit, case_set) or _pose_error(hit)
        elif symptom == _REPEATED:
            claim = "The labels repeat the previous frame's, and the frame's own are lost,"
            hypothesis = Hypothesis("stale-frame", claim, "Label these frames again.", repairable=False)
        else:
            result = hit[0].result
            detail = f"In frame {result.key}, {result.first_failure(symptom)}."
            hypothesis = Hypothesis(*_BY_CHECK[symptom], detail=detail, repairable=False)
        yield hypothesis, hit


def _repeats_labels(case: Case) -> bool:
    """Whether no label fits, and the same labels were right in the previous frame."""
    if case.place == (0, 0) or case.result.fitting:
        return False
    try:
        if not len(case.frame.poses) or not np.array_equal(case.neighbour(-1).poses, case.frame.poses):
            return False
        previous = check_frame(case.neighbour(-1), case.models, case.calibrated)
    except CorruptData:
        return False
    return bool(previous.fitting) and not previous.geometric


def _mismatch(cases: list[Case], case_set: CaseSet) -> Hypothesis | None:
    """Blame the models of objects that never fit, if pixels lie at their labels and no other pose fits either."""
    fitted = {case.frame.obj_ids[i] for case in case_set.failed + case_set.controls for i in case.result.fitting}
    labels = [
        (case, index)
        for case in cases
        for index in case.drawable
        if case.frame.obj_ids[index] not in fitted
        and case.frame.stored_depth is not None
        and _shape_is_in_doubt(case, index)
        and _lies_at_the_depth(case, index)
    ]
    weights = (1 if index in case.failing else 0.3 for case, index in labels)  # An unchecked label says less.
    if sum(weights) < _MISFITS:
        return None
    labels.sort(key=lambda label: -label[0].comparisons[label[1]].drawing.count)
    if not _contradict_their_info(labels) and _fit_elsewhere(labels[:_MISFITS], cases):
        return None
    objects = ", ".join(map(str, sorted({case.frame.obj_ids[index] for case, index in labels})[:12]))
    detail = f"Something lies at the labels, but these meshes do not fit its depth: {objects}."
    return Hypothesis("wrong-object", MISMATCH_CLAIM, MISMATCH_FIX, detail=detail, repairable=False)


def _contradict_their_info(labels: list[tuple[Case, int]]) -> bool:
    """Whether models_info.json describes other meshes than those of most labels."""
    objects = {case.frame.obj_ids[index]: case for case, index in labels}
    try:
        wrong = [i for i, case in objects.items() if diameter_problems(case.models[i], case.shipped.info.get(i, {}))]
    except InputError:
        return False
    return 2 * len(wrong) > len(objects)


def _fit_elsewhere(labels: list[tuple[Case, int]], cases: list[Case]) -> bool:
    """One find proves little, since a flat face of any model fits a flat face of any object."""
    if sum(locate(case, index) is not None for case, index in labels) > 1:
        return True
    if cases[0].calibrated.profile.noisy:
        return False
    as_sensor = CalibratedProfile(load_profile("sensor"))  # No pose fits a real camera's depth exactly.
    found = (locate(replace(case, calibrated=as_sensor), index) for case, index in labels)
    return passes_as_sensor(cases) or 2 * sum(T is not None for T in found) > len(labels)


def _shape_is_in_doubt(case: Case, index: int) -> bool:
    """A model whose outline is its mask's has the right shape, whatever the depth says."""
    if case.frame.amodal_masks:
        return any(f.instance == index and f.check == FLAG_NAMES[AMODAL] for f in case.result.failures)
    return index in case.result.contradicted or index in case.result.unchecked


def _lies_at_the_depth(case: Case, index: int) -> bool:
    stored, drawn = case.depth_pairs(index)
    gaps = np.abs(stored * case.frame.depth_scale * MM - drawn)
    return len(gaps) >= MIN_POINTS and bool(np.quantile(gaps, 0.3) < case.mesh(index).radius)


def _pose_error(cases: list[Case]) -> Hypothesis:
    """Measure the label that most pixels contradict."""
    pairs = [(case, failure) for case in cases for failure in case.result.geometric]
    case, worst = max(pairs, key=lambda pair: (pair[1].instance is not None, pair[1].pixels))
    index = worst.instance if worst.instance is not None else next(iter(case.drawable), -1)
    detail = f"In frame {case.result.key}, {worst}. {pose_error.describe(case, index)}".strip()
    claim = "Labels do not fit their pixels"
    fix = "No convention explains it, so correct these labels at their source or leave them out."
    if all(failure.check == BOXES for _, failure in pairs):
        claim = "Labels disagree with the boxes and counts in gt_info"
        fix = "Either may be wrong, and the pixels do not settle it. If the labels are right, compute gt_info again."
    return Hypothesis("pose-error", claim, fix, detail=detail, repairable=False)


def passes_as_sensor(cases: list[Case]) -> bool:
    """Whether frames that failed the synthetic profile may be a depth camera's, and are within its noise."""
    if cases[0].calibrated.profile.name != "synthetic" or cases[0].frame.stored_depth is None:
        return False
    signs = depth_signs(cases[0].frame.stored_depth)
    if signs and signs.is_exact:
        return False
    return _pass(cases, "sensor")


def passes_as_resampled(cases: list[Case]) -> bool:
    """Whether frames with a lens that failed the synthetic profile may be a pinhole's that were warped."""
    if cases[0].calibrated.profile.name != "synthetic" or not cases[0].drawable or cases[0].frame.lens is None:
        return False
    return _pass(cases, "resampled")


def _pass(cases: list[Case], profile: str) -> bool:
    calibrated = calibrate(((case.frame, case.models) for case in cases), load_profile(profile))
    results = (check_frame(case.frame, case.models, calibrated, max_contradicted=0) for case in cases)
    return all(result.support and not result.geometric for result in results)
