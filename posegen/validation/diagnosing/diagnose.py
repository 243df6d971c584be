"""Names the faults of a dataset: tries the candidates on a sample of its frames, and describes those that stand."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from posegen.data.dataset import Dataset
from posegen.runtime.grouping import spread
from posegen.runtime.progress import bar
from posegen.validation.checking.findings import CAMERA, COLOUR, CORRUPT, METADATA, SCALE, FrameResult
from posegen.validation.diagnosing.cases import Case, CaseSet, Place, majority, sensor_of
from posegen.validation.diagnosing.explanation import Explanation, explanation_of
from posegen.validation.diagnosing.faults import (
    FITTED,
    STAGES,
    Proposer,
    distortion,
    leftovers,
    models,
    pictures,
    records,
)
from posegen.validation.diagnosing.hypothesis import Hypothesis
from posegen.validation.diagnosing.ranking import rank
from posegen.validation.diagnosing.trial import HypothesisTest, try_out
from posegen.validation.scanning.scan import PartResult

_FAILED_CASES = 10
_CONTROL_CASES = 8
_FULLY_SAMPLED_CAMERAS = 3  # of a rig
_KINDS = 6  # of wrong pictures that are listed
_USE_SENSOR = "Use it if the depth is a real camera's."

Tick = Callable[[], object]  # counts a candidate as tried


@dataclass(frozen=True)
class _Group:
    """The sampled frames that have one fault, and the candidates for it, the likeliest first."""

    cases: list[Case]
    trials: list[HypothesisTest]


def diagnose(
    dataset: Dataset, results: Sequence[PartResult], notes: list[str], progress: bool, tentative: bool = False
) -> list[Explanation]:
    """Explain the failed frames, except damaged ones. Advice that is no fault is added to `notes`.

    If `tentative`, the failures are only suspicions, and those that no candidate explains are dropped.
    """
    failed = {
        (part, index): frame
        for part, result in enumerate(results)
        for index, frame in sorted(result.tally.failed.items())
        if not frame.has_failed(CORRUPT)
    }
    total = sum(result.tally.frames for result in results)
    geometric = {place: frame for place, frame in failed.items() if frame.geometric}

    def case_at(place: Place) -> Case:
        part, index = place
        return Case.at(dataset, part, index, results[part].calibrated, failed.get(place))

    explanations = []
    if geometric:
        by_sensor: dict[str, dict[Place, FrameResult]] = defaultdict(dict)
        for place, frame in geometric.items():
            by_sensor[sensor_of(dataset, place[0], frame.rig_camera)][place] = frame
        count = _FAILED_CASES if len(by_sensor) <= _FULLY_SAMPLED_CAMERAS else _FAILED_CASES // 2
        case_set = CaseSet(
            failed=[case_at(place) for frames in by_sensor.values() for place in _choose_failed(frames, count)],
            controls=[case_at(place) for place in _choose_controls(results)],
            widespread=_is_widespread(results, geometric),
        )
        with bar(None, "diagnosing", 0, " candidates", progress) as meter, np.errstate(all="ignore"):
            groups = _group_by_fault(case_set, meter.update, tentative)
        for group, hit in zip(groups, _attribute(groups, by_sensor), strict=True):
            if group.trials:
                explanations.append(explanation_of(group.trials, hit, total))
        if tentative:
            return [explanation for explanation in explanations if explanation.hypothesis.repairable]
        settled = any(explanation.hypothesis.repairable and explanation.everywhere for explanation in explanations)
        settled |= any(explanation.hypothesis.id == "distortion" for explanation in explanations)
        if not settled and leftovers.passes_as_resampled(case_set.failed):
            notes.append("The failed frames that were tried pass --profile resampled. Use it if they were warped.")
        elif not settled and leftovers.passes_as_sensor(case_set.failed):
            notes.append(f"The failed frames that were tried pass --profile sensor. {_USE_SENSOR}")
            explanations = [_with_sensor_advice(explanation) for explanation in explanations]

    # A wrong pose spoils boxes and outlines too, so these are faults of their own only where the geometry holds.
    if len(geometric) < total / 2:
        for check in (SCALE, METADATA, COLOUR, CAMERA):
            kinds: dict[str, list[Place]] = defaultdict(list)
            for place, frame in failed.items():
                if place not in geometric and (failure := frame.first_failure(check)):
                    kinds[failure.size if check == COLOUR else ""].append(place)
            for places in sorted(kinds.values(), key=len, reverse=True)[:_KINDS]:
                trial = HypothesisTest(_hypothesis_of_check(check, case_at(places[0])), everywhere=check == SCALE)
                explanations.append(explanation_of([trial], [failed[place] for place in places], total))
    return explanations


def _is_widespread(results: Sequence[PartResult], geometric: dict[Place, FrameResult]) -> bool:
    """Whether most of the frames that could be checked failed, or have few inliers."""
    unsupported = {(part, index) for part, result in enumerate(results) for index in result.tally.unsupported}
    return len(unsupported | geometric.keys()) > sum(result.tally.checked for result in results) / 2


def _with_sensor_advice(explanation: Explanation) -> Explanation:
    if explanation.fault.id != "pose-error":
        return explanation
    fix = f"The errors are within a depth camera's noise, which --profile sensor allows. {_USE_SENSOR}"
    return replace(explanation, fault=replace(explanation.fault, fix=fix))


def _hypothesis_of_check(check: str, case: Case) -> Hypothesis:
    """The checks of scale, metadata, colour and camera poses each name their own fault."""
    failure = case.result.first_failure(check)
    assert failure is not None
    if check == SCALE:
        return replace(models.with_translations(case, "metres", depth_too=True), detail=failure.size)
    if check == METADATA:
        return records.metadata(case, failure)
    if check == CAMERA:
        fix = "cam_R_w2c and cam_t_w2c map the world to the camera, with R by rows and t in millimetres."
        fix += " If they are right, all labels of these frames are off together."
        detail = f"In frame {case.result.key}, {failure.size}."
        return Hypothesis("camera-pose", "The camera's pose is wrong", fix, detail=detail, repairable=False)
    return pictures.colour(failure)


def _group_by_fault(case_set: CaseSet, tick: Tick, tentative: bool) -> list[_Group]:
    """Explain the first failed frame, set aside all that share its fault, and repeat. The largest group comes first."""
    groups = []
    remaining = case_set.failed
    if overflow := leftovers.overflowed(remaining):
        hypothesis, hit = overflow
        groups.append(_Group(hit, [HypothesisTest(hypothesis)]))
        remaining = [case for case in remaining if case not in hit]
    unexplained: list[Case] = []
    may_fit = case_set.widespread or not tentative
    # After two frames that nothing explains, the others most likely share their cause.
    while remaining and len(unexplained) < 2:
        current = replace(case_set, failed=remaining + unexplained)
        trials = _best_tests(current, STAGES, tick)
        if not trials and may_fit and _may_share_numbers(current):
            trials = _best_tests(current, [FITTED], tick)
            may_fit = bool(trials)
        elif not trials and may_fit and distortion.spares_the_middle(current):
            trials = _best_tests(current, [[distortion.fitted]], tick)
            may_fit = bool(trials)
        if not trials:
            unexplained.append(remaining[0])
            remaining = remaining[1:]
            continue
        if trials[0].hypothesis.id == "distortion" and groups:
            # In the image's middle, a wrong lens is slight enough to have passed for a fault of masks or pixel centres.
            earlier = [case for group in groups for case in group.cases]
            if trial := try_out(trials[0].hypothesis, replace(current, failed=current.failed + earlier)):
                trials = [trial, *trials[1:]]
        explained = [outcome.before for outcome in trials[0].outcomes]
        groups = [group for group in groups if not all(case in explained for case in group.cases)]
        groups.append(_Group(explained, trials))
        remaining = [case for case in remaining if case not in explained]
        unexplained = [case for case in unexplained if case not in explained]
    if tentative:
        return [*groups, _Group(unexplained + remaining, [])]
    for hypothesis, hit in leftovers.name_by_symptom(unexplained + remaining, case_set):
        groups.append(_Group(hit, [HypothesisTest(hypothesis)]))
    return sorted(groups, key=lambda group: -len(group.cases))


def _best_tests(case_set: CaseSet, stages: list[list[Proposer]], tick: Tick) -> list[HypothesisTest]:
    """Rank the hypotheses of the first stage that explains the first failed frame."""
    first = case_set.failed[0].result
    if not first.labels or first.obstacles:
        return []
    for stage in stages:
        trials = []
        for propose in stage:
            for hypothesis in propose(case_set):
                if trial := try_out(hypothesis, case_set):
                    trials.append(trial)
                tick()
        if trials:
            return rank(trials)
    return []


def _may_share_numbers(case_set: CaseSet) -> bool:
    """Fitting is slow, and pointless unless most labels of the failed frames, or of some object, are wrong."""
    wrong = sum(len(set(case.drawable) - case.result.fitting) for case in case_set.failed)
    fitting = sum(len(case.result.fitting) for case in case_set.failed)
    return wrong >= 3 and (bool(case_set.suspects) or wrong > fitting)


def _symptom(frame: FrameResult) -> frozenset[str]:
    """The geometric checks that a frame has failed."""
    return frozenset(failure.check for failure in frame.geometric)


def _choose_failed(failed: dict[Place, FrameResult], count: int) -> list[Place]:
    """Failed frames from all over the dataset, with one frame of each rarer symptom besides."""
    places = list(failed)
    if len(places) > count:
        places = places[1:]
    chosen = spread(places, count)
    # The first frame is tried first, and the dataset's very first is special: it has no frame before it.
    if chosen[0] == (0, 0):
        chosen = chosen[1:] + chosen[:1]
    examples = {_symptom(frame): place for place, frame in failed.items()}
    covered = {_symptom(failed[place]) for place in chosen}
    rare = [place for symptom, place in examples.items() if symptom not in covered]
    return chosen + rare[: count // 2]


def _choose_controls(results: Sequence[PartResult]) -> list[Place]:
    """Frames that passed, from all over the dataset."""
    places = [
        (part, index)
        for part in spread(range(len(results)), 20)
        for index in range(results[part].tally.frames)
        if index not in results[part].tally.failed
    ]
    return spread(places, _CONTROL_CASES)


def _attribute(groups: list[_Group], by_sensor: dict[str, dict[Place, FrameResult]]) -> list[list[FrameResult]]:
    """Frames outside the sample go with the fault that explained most sampled frames of their camera and symptom."""
    known = {case.place: number for number, group in enumerate(groups) for case in group.cases}
    hit: list[dict[Place, FrameResult]] = [{} for _ in groups]
    for failed in by_sensor.values():
        sampled = {place: number for place, number in known.items() if place in failed}
        by_symptom = majority(Counter((_symptom(failed[place]), number) for place, number in sampled.items()))
        first = min(sampled.values(), default=0)
        for place, frame in failed.items():
            likeliest = by_symptom.get(_symptom(frame), first)
            hit[known.get(place, likeliest)][place] = frame
    return [[frames[place] for place in sorted(frames)] for frames in hit]
