"""Names the faults of a dataset: tries the candidates on a sample of its frames, and describes those that stand."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from posegen.data.dataset import Dataset
from posegen.runtime.grouping import spread
from posegen.runtime.progress import bar
from posegen.validation.checking.findings import COLOUR, CORRUPT, MAX_LISTED, METADATA, SCALE, FrameResult
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.faults import FITTED, STAGES, Proposer, leftovers, models, pictures, records
from posegen.validation.diagnosing.hypothesis import Hypothesis
from posegen.validation.diagnosing.ranking import rank
from posegen.validation.diagnosing.trial import HypothesisTest, try_out
from posegen.validation.report import Fault
from posegen.validation.scanning.scan import PartResult

_SAMPLE = 10  # failed frames
_CONTROLS = 8
_USE_SENSOR = "Use it if the depth is a real camera's."

Tick = Callable[[], object]  # counts a candidate as tried
Place = tuple[int, int]  # a part, and a frame's index in it


@dataclass(frozen=True)
class Explanation:
    """A named fault, and what `repair` needs to undo it."""

    fault: Fault
    hypothesis: Hypothesis
    everywhere: bool = False  # It holds also in frames where no pixel shows it.
    name: str = ""  # by which `repair --assume` chooses it
    rivals: list["Explanation"] = field(default_factory=list)  # They fit as well, and would give other data.


@dataclass(frozen=True)
class _Group:
    """The sampled frames that have one fault, and the candidates for it, the likeliest first."""

    cases: list[Case]
    trials: list[HypothesisTest]


def diagnose(
    dataset: Dataset, results: Sequence[PartResult], notes: list[str], progress: bool, tentative: bool = False
) -> list[Explanation]:
    """If `tentative`, the failures are only suspicions, and those that no candidate explains are dropped."""
    failed = {(part, index): frame for part, r in enumerate(results) for index, frame in sorted(r.tally.failed.items())}
    failed = {place: frame for place, frame in failed.items() if all(f.check != CORRUPT for f in frame.failures)}
    total = sum(result.tally.frames for result in results)
    geometric = {place: frame for place, frame in failed.items() if frame.geometric}

    def cases(places: Sequence[Place]) -> list[Case]:
        return [Case.at(dataset, *place, results[place[0]].standard, failed.get(place)) for place in places]

    explanations = []
    if geometric:
        comparable = sum(result.tally.checked for result in results)
        unsupported = {(part, index) for part, result in enumerate(results) for index in result.tally.unsupported}
        widespread = len(unsupported | geometric.keys()) > comparable / 2
        sample = CaseSet(cases(_choose(geometric)), cases(_passing(results)), widespread)
        with bar(None, "diagnosing", 0, " candidates", progress) as meter, np.errstate(all="ignore"):
            groups = _explain(sample, meter.update, tentative)
        for group, hit in zip(groups, _attribute(groups, geometric), strict=True):
            if group.trials:
                explanations.append(_describe(group.trials, hit, total))
        if tentative:
            return [explanation for explanation in explanations if explanation.hypothesis.repairable]
        if not any(e.hypothesis.repairable and e.everywhere for e in explanations) and leftovers.passes_as_sensor(
            sample.failed
        ):
            notes.append(f"The failed frames that were tried pass --profile sensor. {_USE_SENSOR}")
            for place, each in enumerate(explanations):
                if each.fault.id == "pose-error":
                    fix = f"The errors are within a depth camera's noise, which --profile sensor allows. {_USE_SENSOR}"
                    explanations[place] = replace(each, fault=replace(each.fault, fix=fix))
    # A wrong pose spoils boxes and outlines too, so these are faults of their own only where the geometry holds.
    for check in (SCALE, METADATA, COLOUR) if len(geometric) < total / 2 else ():
        hits = {place: frame for place, frame in failed.items() if any(f.check == check for f in frame.failures)}
        hits = {place: frame for place, frame in hits.items() if place not in geometric}
        if hits:
            hypothesis = _by_check(check, cases(list(hits)[:1])[0])
            explanations.append(_describe([HypothesisTest(hypothesis, [], check == SCALE)], list(hits.values()), total))
    return explanations


def _by_check(check: str, case: Case) -> Hypothesis:
    failure = next(failure for failure in case.result.failures if failure.check == check)
    if check == SCALE:
        return replace(models.with_translations(case, "metres", depth_too=True), detail=failure.size)
    return records.metadata(case, failure) if check == METADATA else pictures.colour(failure)


def _explain(sample: CaseSet, tick: Tick, tentative: bool) -> list[_Group]:
    groups = []
    remaining = sample.failed
    if found := leftovers.overflowed(remaining):
        groups.append(_Group(found[1], [HypothesisTest(found[0], [], False)]))
        remaining = [case for case in remaining if case not in found[1]]
    unexplained: list[Case] = []
    fit = sample.widespread or not tentative
    # After two frames that nothing explains, the others most likely share their cause.
    while remaining and len(unexplained) < 2:
        current = replace(sample, failed=remaining + unexplained)
        trials = _best_trials(current, STAGES, tick)
        if not trials and fit and _may_share_numbers(current):
            trials = _best_trials(current, [FITTED], tick)
            fit = bool(trials)
        if not trials:
            unexplained.append(remaining[0])
            remaining = remaining[1:]
            continue
        explained = [outcome.before for outcome in trials[0].outcomes]
        groups.append(_Group(explained, trials))
        remaining = [case for case in remaining if case not in explained]
        unexplained = [case for case in unexplained if case not in explained]
    if tentative:
        return [*groups, _Group(unexplained + remaining, [])]
    for hypothesis, hit in leftovers.name_by_symptom(unexplained + remaining, sample):
        groups.append(_Group(hit, [HypothesisTest(hypothesis, [], False)]))
    return sorted(groups, key=lambda group: -len(group.cases))


def _best_trials(sample: CaseSet, stages: list[list[Proposer]], tick: Tick) -> list[HypothesisTest]:
    """From the first stage that explains the sample's first frame."""
    if not sample.failed[0].result.labels or sample.failed[0].result.obstacles:
        return []
    for stage in stages:
        trials = []
        for hypothesis in (hypothesis for propose in stage for hypothesis in propose(sample)):
            if trial := try_out(hypothesis, sample):
                trials.append(trial)
            tick()
        if trials:
            return rank(trials)
    return []


def _may_share_numbers(sample: CaseSet) -> bool:
    """Fitting is slow, and pointless unless most labels of the failed frames, or of some object, are wrong."""
    wrong = sum(len(set(case.drawable) - case.result.fitting) for case in sample.failed)
    return wrong >= 3 and (bool(sample.suspects) or wrong > sum(len(case.result.fitting) for case in sample.failed))


def _signature(frame: FrameResult) -> frozenset[str]:
    return frozenset(failure.check for failure in frame.geometric)


def _choose(failed: dict[Place, FrameResult]) -> list[Place]:
    """Failed frames from all over the dataset, with one frame of each rarer symptom besides."""
    places = list(failed)
    if len(places) > _SAMPLE:
        places = places[1:]
    chosen = spread(places, _SAMPLE)
    # The first frame is tried first, and the dataset's very first is special: it has no frame before it.
    if chosen[0] == (0, 0):
        chosen = chosen[1:] + chosen[:1]
    others = {_signature(frame): place for place, frame in failed.items()}
    covered = {_signature(failed[place]) for place in chosen}
    return chosen + [place for signature, place in others.items() if signature not in covered][: _SAMPLE // 2]


def _passing(results: Sequence[PartResult]) -> list[Place]:
    places = [
        (part, index)
        for part in spread(range(len(results)), 20)
        for index in range(results[part].tally.frames)
        if index not in results[part].tally.failed
    ]
    return spread(places, _CONTROLS)


def _attribute(groups: list[_Group], failed: dict[Place, FrameResult]) -> list[list[FrameResult]]:
    """Frames outside the sample go with the fault that explained most sampled frames of their symptom."""
    known = {case.place: number for number, group in enumerate(groups) for case in group.cases}
    votes = Counter((_signature(failed[place]), number) for place, number in known.items())
    by_symptom = dict(pair for pair, _ in votes.most_common()[::-1])
    hit: list[list[FrameResult]] = [[] for _ in groups]
    for place, frame in failed.items():
        hit[known.get(place, by_symptom.get(_signature(frame), 0))].append(frame)
    return hit


def _describe(trials: list[HypothesisTest], hit: list[FrameResult], total: int) -> Explanation:
    objects = sorted({failure.obj_id for frame in hit for failure in frame.failures if failure.obj_id is not None})
    where = f"frame {hit[0].key}" if len(hit) == 1 else f"{len(hit):,} of {total:,} frames"
    if objects:
        where += (
            f" (object{'s' * (len(objects) > 1)} {', '.join(map(str, objects[:12]))}{' ...' * (len(objects) > 12)})"
        )
    keys = [frame.key for frame in hit[:MAX_LISTED]]
    ids = [trial.hypothesis.id for trial in trials]
    explanations = []
    for number, trial in enumerate(trials):
        hypothesis = trial.hypothesis
        name = hypothesis.id
        if ids.count(name) > 1:
            name += f":{ids[: number + 1].count(name)}"
        doubt = "another explanation fits as well, and would give other data" if len(trials) > 1 else hypothesis.doubt
        message = f"{'Or: ' * (number > 0)}{hypothesis.claim} in {where}. {hypothesis.detail}".strip() + _result(trial)
        fix = hypothesis.fix
        if hypothesis.repairable and doubt:
            fix += f" `posegen repair` does that only with `--assume {name}`, because {doubt}."
        elif hypothesis.repairable:
            fix += " `posegen repair` writes a corrected copy."
        fault = Fault(
            hypothesis.id, len(hit), keys[0], message, fix, objects, keys, hypothesis.repairable and not doubt
        )
        explanations.append(Explanation(fault, hypothesis, trial.everywhere, name))
    return replace(explanations[0], rivals=explanations[1:])


def _result(trial: HypothesisTest) -> str:
    """What undoing the fault gave."""
    if not trial.outcomes or not trial.hypothesis.repairable:
        return ""
    results = [outcome.after.result for outcome in trial.outcomes]
    fitting, labels = sum(len(outcome.fitting) for outcome in trial.outcomes), sum(r.labels for r in results)
    text = f" With that undone, {fitting} of {labels} sampled labels fit"
    if trial.outcomes[0].after.standard.profile.exact:
        text += f" to {max(result.depth_mm for result in results):.2g} mm"
    if trial.hypothesis.id in ("units", "depth-scale"):
        text += f": {trial.world}"
    return text + "."
