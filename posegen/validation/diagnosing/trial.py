"""Tests a candidate fault against the evidence.

It stands only if undoing it turns several labels into fitting ones, costs those that already fit nothing, and leaves a
plausible world. That a failure goes away proves nothing: a label that is moved out of sight does not fail either.
"""

import itertools
import statistics
from collections import Counter
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from posegen.geometry.arrays import MM
from posegen.validation.auditing.measure import is_before
from posegen.validation.checking.comparison import CalibratedProfile
from posegen.validation.checking.findings import BOXES
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.checking.offsets import calibrate
from posegen.validation.checking.plausibility import WorldScale
from posegen.validation.diagnosing.case_result import CaseResult, outcome_of
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.hypothesis import Hypothesis, MovedModels
from posegen.validation.diagnosing.locate import settling_distance
from posegen.validation.diagnosing.photograph import colour_shows

_OF_SCALE = ("units", "depth-scale", "model-frame")
# Noisy depth has room for wrong corrections. One is named only if it moves the labels this many times as far as they
# then still are from their best poses, and is applied unasked only if it also moves them far beyond the noise.
_DECISIVE = 4
_BEYOND_NOISE = 50 * MM


@dataclass(frozen=True)
class HypothesisTest:
    """A hypothesis that has passed the test, or one that only names a symptom and has no results."""

    hypothesis: Hypothesis
    outcomes: list[CaseResult] = field(default_factory=list)  # of the failed frames that it explains
    everywhere: bool = False  # It holds for the whole dataset, and not only for the frames that it mends.

    @property
    def mended_labels(self) -> list[tuple[CaseResult, int]]:
        """Each label that fits only once the fault is undone, as its frame and its index there."""
        return [(outcome, index) for outcome in self.outcomes for index in sorted(outcome.turned)]

    @property
    def world(self) -> WorldScale:
        """The scale of the world once the fault is undone."""
        results = [outcome.after.result for outcome in self.outcomes]
        return WorldScale(max(r.largest for r in results), float(np.median([r.farthest for r in results])))

    @property
    def stale_boxes(self) -> int:
        """The labels that gt_info still disagrees with."""
        failures = (failure for outcome in self.outcomes for failure in outcome.after.result.failures)
        return sum(failure.check == BOXES for failure in failures)

    @property
    def residual(self) -> float:
        """The typical depth error that remains, in metres."""
        values = [value for outcome in self.outcomes for value in outcome.after.result.residuals.values()]
        return float(np.mean(values)) if values else 0.0


def try_out(hypothesis: Hypothesis, case_set: CaseSet) -> HypothesisTest | None:
    """Test a hypothesis, and return `None` if it fails. It must explain the first failed frame."""
    outcomes = _undo_in_failed(hypothesis, case_set.failed)
    if not outcomes:
        return None
    calibrated = outcomes[0].after.calibrated
    moved = MovedModels(hypothesis.model_maps)
    explained = [outcome for outcome in outcomes if outcome.explains]
    controls = (outcome_of(hypothesis, case, moved, calibrated) for case in case_set.controls)
    harmless = not any(outcome and outcome.costs for outcome in itertools.chain(outcomes, controls))
    of_objects = bool(hypothesis.model_maps or hypothesis.objects)
    if of_objects and not harmless:
        return None
    general = case_set.widespread and len(explained) > len(case_set.failed) / 2
    if not (harmless or hypothesis.of_camera) and (sensors := _sensors_with_fault(hypothesis, outcomes, case_set)):
        hypothesis = hypothesis.limited_to(sensors)
        harmless = True
    if hypothesis.of_camera:
        general = 2 * len(explained) > sum(hypothesis.undone(case) is not None for case in case_set.failed)
    trial = HypothesisTest(hypothesis, explained, everywhere=harmless and (general or of_objects))
    if hypothesis.id in _OF_SCALE and not trial.world.is_plausible:
        return None
    if not _has_enough_labels(trial, case_set):
        return None
    if not calibrated.profile.noisy:
        return trial
    # A mesh is wrong in every frame or in none. Within the noise, a wrong turn can fit it from some sides.
    still_off = sum(
        outcome.after.frame.obj_ids[index] in hypothesis.model_maps
        for outcome in outcomes
        for index in outcome.before.result.contradicted - outcome.fitting
    )
    return None if still_off > len(trial.mended_labels) / 2 else _against_noise(trial)


def _sensors_with_fault(hypothesis: Hypothesis, outcomes: list[CaseResult], case_set: CaseSet) -> set[str]:
    """The cameras of a rig in whose frames undoing a fault mends several, if it harms none of theirs."""
    explained = [outcome.before.sensor for outcome in outcomes if outcome.explains]
    sensors = set(explained)
    if "" in sensors or len(explained) < 2 * len(sensors):
        return set()
    calibrated = outcomes[0].after.calibrated
    moved = MovedModels(hypothesis.model_maps)
    controls = (outcome_of(hypothesis, case, moved, calibrated) for case in case_set.controls)
    harmed = {each.before.sensor for each in itertools.chain(outcomes, controls) if each and each.costs}
    return set() if harmed & sensors else sensors


def _undo_in_failed(hypothesis: Hypothesis, cases: list[Case]) -> list[CaseResult]:
    """Undo the fault in each frame, or give up if the first is not explained. Most end at its first label."""
    moved = MovedModels(hypothesis.model_maps)
    first = hypothesis.undone(cases[0])
    if first is None:
        return []
    profile = hypothesis.profile or cases[0].calibrated.profile
    if hypothesis.lossy:
        profile = msgspec.structs.replace(profile, depth_mm=profile.depth_mm + first.depth_scale)
    if not (hypothesis.fitted and profile.exact):
        # The pixel centres can be estimated only once the fault is undone, so the first look allows for any.
        max_contradicted = cases[0].result.labels // 4
        quick = check_frame(
            first, moved.of(cases[0].models), CalibratedProfile(profile).lenient(), max_contradicted=max_contradicted
        )
        if len(quick.contradicted) > max_contradicted or not quick.support:
            return []
    frames = ((hypothesis.undone(case), moved.of(case.models)) for case in cases)
    calibrated = calibrate(((frame, models) for frame, models in frames if frame is not None), profile)
    outcomes = []
    for case in cases:
        outcome = outcome_of(hypothesis, case, moved, calibrated)
        if case is cases[0] and not (outcome and outcome.explains):
            return []
        if outcome:
            outcomes.append(outcome)
    return outcomes


def _has_enough_labels(trial: HypothesisTest, case_set: CaseSet) -> bool:
    """A convention belongs to a dataset, a camera or an object. One label could be mended by chance."""
    hypothesis = trial.hypothesis
    if hypothesis.lone:
        return True
    if hypothesis.objects is not None:
        by_object = Counter(outcome.after.frame.obj_ids[index] for outcome, index in trial.mended_labels)
        if statistics.median_low(by_object.values()) < 2:
            return False
    firm = sum(outcome.is_firm(index) for outcome, index in trial.mended_labels)
    needed = 3 if hypothesis.fitted else 2
    if firm >= needed:
        return True
    # The exception is a dataset's only label, if it was as far from its place as that is from the camera.
    if hypothesis.fitted or not firm or sum(case.result.labels for case in case_set.failed + case_set.controls) > 1:
        return False
    outcome = trial.outcomes[0]
    return outcome.displacement(0) > 0.85 * outcome.after.result.farthest


def _against_noise(trial: HypothesisTest) -> HypothesisTest | None:
    """Drop a correction that noisy depth could not tell from none, and doubt one that it cannot settle."""
    labels = trial.mended_labels[:12]
    displacement = float(np.median([outcome.displacement(index) for outcome, index in labels]))
    if displacement < 1e-9:  # It changes the masks alone.
        return trial
    if displacement < _BEYOND_NOISE and not trial.everywhere:
        return None
    # A turn of a nearly symmetric model moves its points far, but its surface no farther than a small error does.
    gap = np.inf
    if displacement < np.inf:
        gap = float(np.median([outcome.surface_gap(index) for outcome, index in labels]))
    remaining = 0.0
    if displacement < 4 * _BEYOND_NOISE or gap < _BEYOND_NOISE:
        remaining = float(np.median([settling_distance(outcome.after, index) for outcome, index in labels]))
    is_turn = gap < displacement / 2
    if (gap if is_turn else displacement) < _DECISIVE * remaining:
        return None
    if _colour_prefers_the_stored(labels[:6]):
        return None
    if trial.hypothesis.fitted or displacement < _BEYOND_NOISE or gap < _BEYOND_NOISE / 4:
        doubt = "depth as noisy as this would fit other corrections too"
        return replace(trial, hypothesis=replace(trial.hypothesis, doubt=doubt))
    return trial


def _colour_prefers_the_stored(labels: list[tuple[CaseResult, int]]) -> bool:
    """Whether the colour images show most of these models where they were, and not where the correction puts them."""
    lost = 0
    for outcome, index in labels:
        before, after = outcome.before, outcome.after
        if index not in before.drawable or not is_before(
            before.mesh(index), before.frame.poses[index], before.frame.camera
        ):
            continue
        if colour_shows(before, index, before.frame.poses[index]):
            lost += not colour_shows(after, index, after.frame.poses[index])
    return lost > len(labels) / 2
