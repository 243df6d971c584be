"""Names the fault: undoes each candidate on a sample of failed frames, and keeps those whose residual collapses."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from posegen.errors import CorruptData
from posegen.formats.dataset import Dataset
from posegen.formats.frame import Frame
from posegen.grouping import spread
from posegen.progress import bar
from posegen.validation.checks import Standard, check_frame
from posegen.validation.colour import FLIPS
from posegen.validation.contrast import ContrastMeter
from posegen.validation.faults import STAGES, leftovers, pictures, records
from posegen.validation.faults.hypothesis import Case, Hypothesis
from posegen.validation.findings import COLOUR, CORRUPT, METADATA, FrameResult
from posegen.validation.offsets import calibrate
from posegen.validation.pixels import FLAG_NAMES, NOT_HIDDEN, OFF_MODEL, WRONG_DEPTH
from posegen.validation.profiles import load_profile
from posegen.validation.report import Fault
from posegen.validation.scan import PartResult

_SAMPLE = 10  # frames
_CONTROLS = 4
_COLLAPSE = 0.02  # the share of the failed pixels that may remain
_OF_VISIBLE_PIXELS = (FLAG_NAMES[OFF_MODEL], FLAG_NAMES[WRONG_DEPTH], FLAG_NAMES[NOT_HIDDEN])

Tick = Callable[[], object]  # counts a candidate as tried
Place = tuple[int, int]  # a part, and a frame's index in it


@dataclass(frozen=True)
class Explanation:
    fault: Fault
    hypothesis: Hypothesis
    alternative: bool = False  # It fits the same frames as the one before, equally well.


@dataclass(frozen=True)
class _Trial:
    hypothesis: Hypothesis
    explained: list[Case]
    depth_mm: float
    colour_fits: bool


def diagnose(dataset: Dataset, results: Sequence[PartResult], notes: list[str], progress: bool) -> list[Explanation]:
    failed = {(part, index): frame for part, r in enumerate(results) for index, frame in sorted(r.tally.failed.items())}
    failed = {place: frame for place, frame in failed.items() if all(f.check != CORRUPT for f in frame.failures)}
    total = sum(result.tally.frames for result in results)
    geometric = {place: frame for place, frame in failed.items() if frame.geometric}

    def cases(places: Sequence[Place]) -> list[Case]:
        return [Case.at(dataset, *place, results[place[0]].standard, failed.get(place)) for place in places]

    explanations = []
    if geometric:
        passing = [(p, i) for p, r in enumerate(results[:20]) for i in range(r.tally.frames) if i not in r.tally.failed]
        sample = cases(_sample(geometric))
        with bar(None, "diagnosing", 0, " candidates", progress) as meter:
            groups = _explain(sample, cases(spread(passing, _CONTROLS)), len(geometric) >= min(3, total), meter.update)
        for trials, hit in zip(groups, _attribute(groups, geometric), strict=True):
            explanations += [_describe(trial, hit, total, rank > 0) for rank, trial in enumerate(trials)]
        if groups[0][0].hypothesis.id == "pose-error" and _passes_as_sensor(sample):
            notes.append(
                "The failed frames that were tried pass --profile sensor. Use it if the depth is a real camera's."
            )
    # A wrong pose spoils boxes and outlines too, so these are faults of their own only where the geometry holds.
    rest = {place: frame for place, frame in failed.items() if place not in geometric}
    for check, propose in ((METADATA, records.metadata), (COLOUR, pictures.colour)):
        hit = [frame for frame in rest.values() if any(failure.check == check for failure in frame.failures)]
        if hit and len(geometric) < total / 2:
            hypothesis = propose(next(failure for failure in hit[0].failures if failure.check == check))
            explanations.append(_describe(_Trial(hypothesis, [], 0.0, True), hit, total))
    return explanations


def undone(hypothesis: Hypothesis, case: Case) -> Frame | None:
    """The frame with the fault undone, or `None` if it cannot have this fault."""
    try:
        with np.errstate(all="ignore"):
            return hypothesis.undo(case)
    except (CorruptData, np.linalg.LinAlgError):
        return None


def _explain(cases: list[Case], controls: list[Case], widespread: bool, tick: Tick) -> list[list[_Trial]]:
    """Groups of equally good explanations, each group for other frames of the sample."""
    groups, unexplained, seen = [], [], cases
    while seen:
        trials = _best_trials(seen, controls, widespread and len(seen) >= min(3, len(cases)), tick)
        if trials:
            groups.append(trials)
        else:
            unexplained.append(seen[0])
        done = trials[0].explained if trials else seen[:1]
        seen = [case for case in seen if all(case is not other for other in done)]
        if len(unexplained) >= 2:  # The others most likely share their cause.
            unexplained, seen = unexplained + seen, []
    groups += [[_Trial(hypothesis, hit, 0.0, True)] for hypothesis, hit in leftovers.name_by_symptom(unexplained)]
    return sorted(groups, key=lambda trials: -len(trials[0].explained))


def _best_trials(cases: list[Case], controls: list[Case], widespread: bool, tick: Tick) -> list[_Trial]:
    """From the cheapest stage that explains the first frame."""
    for stage, needs_many in STAGES:
        trials = []
        with np.errstate(all="ignore"):
            for hypothesis in (h for propose in stage if widespread or not needs_many for h in propose(cases)):
                trials += [trial] if (trial := _try(hypothesis, cases, controls)) else []
                tick()
        # A fitted fault has freedom enough to explain one frame by chance.
        trials = [trial for trial in trials if not needs_many or len(trial.explained) >= min(3, len(cases))]
        if trials:
            trials.sort(
                key=lambda t: (-len(t.explained), not t.colour_fits, t.hypothesis.cost, t.hypothesis.kinds_changed)
            )
            best = trials[0]
            equal = [
                trial
                for trial in trials
                if (len(trial.explained), trial.colour_fits) == (len(best.explained), best.colour_fits)
                and trial.hypothesis.cost <= 1.03 * best.hypothesis.cost
            ]
            return [
                trial for i, trial in enumerate(equal) if all(trial.hypothesis.id != t.hypothesis.id for t in equal[:i])
            ]
    return []


def _try(hypothesis: Hypothesis, cases: list[Case], controls: list[Case]) -> _Trial | None:
    models = [hypothesis.models(case.models) for case in cases]
    profile = hypothesis.profile or cases[0].standard.profile
    if (first := undone(hypothesis, cases[0])) is None:
        return None
    if hypothesis.lossy:
        profile = replace(profile, depth_mm=profile.depth_mm + first.depth_scale)
    # The pixel centres can be estimated only once the fault is undone, so the first look allows for any.
    glance = check_frame(first, models[0], Standard(profile).lenient(), first_only=True)
    if (glance.geometric and not (hypothesis.cost and profile.exact)) or (glance.checked and not glance.seen):
        return None
    frames = [first, *(undone(hypothesis, case) for case in cases[1:])]
    tried = [
        (case, frame, meshes) for case, frame, meshes in zip(cases, frames, models, strict=True) if frame is not None
    ]
    standard = calibrate(((frame, meshes) for _, frame, meshes in tried), profile)
    explained, worst, meter = [], 0.0, ContrastMeter()
    for case, frame, meshes in tried:
        after = check_frame(frame, meshes, standard)
        if _collapsed(case.result, after, frame):
            explained.append(case)
            worst = max(worst, after.depth_mm)
            meter.add(frame)
        elif case is cases[0]:
            return None
    for case in controls if hypothesis.model_maps else ():
        if check_frame(case.frame, hypothesis.models(case.models), case.standard, first_only=True).geometric:
            return None
    own = sum(evidence.own for evidence in meter.evidence)
    colour_fits = all(sum(evidence.rivals[name] for evidence in meter.evidence) <= own for name in FLIPS)
    return _Trial(hypothesis, explained, worst if profile.exact else 0.0, colour_fits)


def _collapsed(before: FrameResult, after: FrameResult, frame: Frame) -> bool:
    if after.blind or any(failure.check == CORRUPT for failure in after.failures):
        return False
    # Moving a label out of the picture, or the depth in front of it, also silences a failure.
    failing = {f.instance for f in before.geometric if f.instance is not None and f.check in _OF_VISIBLE_PIXELS}
    if after.checked and not (after.seen & failing if failing and len(failing) < before.checked else after.seen):
        return False
    left, had = (sum(failure.pixels for failure in result.geometric) for result in (after, before))
    return all(failure.pixels for failure in after.geometric) and left <= min(_COLLAPSE * had, 20 * len(frame.obj_ids))


def _signature(frame: FrameResult) -> frozenset[str]:
    return frozenset(failure.check for failure in frame.geometric)


def _sample(failed: dict[Place, FrameResult]) -> list[Place]:
    """Spread over the dataset, with one frame of each rarer symptom besides."""
    places = list(failed)
    # The first frame is tried first, and the dataset's very first may be special: it has no frame before it.
    chosen = spread(places[len(places) > _SAMPLE :], _SAMPLE)
    others = {_signature(frame): place for place, frame in failed.items()}
    covered = {_signature(failed[place]) for place in chosen}
    return chosen + [place for signature, place in others.items() if signature not in covered][: _SAMPLE // 2]


def _attribute(groups: list[list[_Trial]], failed: dict[Place, FrameResult]) -> list[list[FrameResult]]:
    """Frames outside the sample go with the fault that explained most sampled frames of their symptom."""
    known = {case.place: group for group, trials in enumerate(groups) for case in trials[0].explained}
    votes = Counter((_signature(failed[place]), group) for place, group in known.items())
    by_symptom = dict(pair for pair, _ in votes.most_common()[::-1])
    hit: list[list[FrameResult]] = [[] for _ in groups]
    for place, frame in failed.items():
        hit[known.get(place, by_symptom.get(_signature(frame), 0))].append(frame)
    return hit


def _describe(trial: _Trial, hit: list[FrameResult], total: int, alternative: bool = False) -> Explanation:
    hypothesis = trial.hypothesis
    objects = sorted({failure.obj_id for frame in hit for failure in frame.failures if failure.obj_id is not None})
    where = f"frame {hit[0].key}" if len(hit) == 1 else f"{len(hit):,} of {total:,} frames"
    which = f" (object{'s' * (len(objects) > 1)} {', '.join(map(str, objects[:12]))}{' ...' * (len(objects) > 12)})"
    message = f"{'Or: ' * alternative}{hypothesis.claim} in {where}{which * bool(objects)}. {hypothesis.detail}".strip()
    if trial.explained and hypothesis.repairable:
        message += (
            f" With that undone, every pixel fits to {trial.depth_mm:.2g} mm."
            if trial.depth_mm
            else " With that undone, the labels fit."
        )
    fix = hypothesis.fix + " `posegen repair` writes a corrected copy." * (hypothesis.repairable and not alternative)
    keys = [frame.key for frame in hit[:1000]]
    fault = Fault(hypothesis.id, len(hit), keys[0], message, fix, objects, keys, hypothesis.repairable)
    return Explanation(fault, hypothesis, alternative)


def _passes_as_sensor(cases: list[Case]) -> bool:
    if cases[0].standard.profile.name != "synthetic":
        return False
    standard = calibrate(((case.frame, case.models) for case in cases), load_profile("sensor"))
    results = (check_frame(case.frame, case.models, standard, first_only=True) for case in cases)
    return not any(result.geometric or result.blind for result in results)
