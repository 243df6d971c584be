"""Puts a tested hypothesis into words: the `Fault` that a report shows, with what `repair` needs to undo it."""

from dataclasses import dataclass, field, replace

from posegen.validation.checking.findings import MAX_LISTED, FrameResult
from posegen.validation.diagnosing.hypothesis import Hypothesis
from posegen.validation.diagnosing.trial import HypothesisTest
from posegen.validation.report import Fault

_LISTED_OBJECTS = 12


@dataclass(frozen=True)
class Explanation:
    """A named fault, and what `repair` needs to undo it."""

    fault: Fault
    hypothesis: Hypothesis
    everywhere: bool = False  # It holds also in frames where no pixel shows it.
    name: str = ""  # by which `repair --assume` chooses it
    rivals: list["Explanation"] = field(default_factory=list)  # They fit as well, and would give other data.


def explanation_of(trials: list[HypothesisTest], hit: list[FrameResult], total: int) -> Explanation:
    """Describe the first of these ranked tests, with the others as its alternatives.

    Args:
        hit: The frames that have the fault.
        total: How many frames the dataset has.
    """
    objects = sorted({failure.obj_id for frame in hit for failure in frame.failures if failure.obj_id is not None})
    where = _where(hit, total, objects)
    keys = [frame.key for frame in hit[:MAX_LISTED]]
    ids = [trial.hypothesis.id for trial in trials]
    explanations = []
    for number, trial in enumerate(trials):
        hypothesis = trial.hypothesis
        name = hypothesis.id
        if ids.count(name) > 1:
            name += f":{ids[: number + 1].count(name)}"
        doubt = "another explanation fits as well, and would give other data" if len(trials) > 1 else hypothesis.doubt
        message = f"{hypothesis.claim} in {where}. {hypothesis.detail}".strip() + _effect_of_undoing(trial)
        if number > 0:
            message = f"Or: {message}"
        fix = hypothesis.fix
        if hypothesis.repairable and doubt:
            fix += f" `posegen repair` does that only with `--assume {name}`, because {doubt}."
        elif hypothesis.repairable:
            fix += " `posegen repair` writes a corrected copy."
        repairable = hypothesis.repairable and not doubt
        fault = Fault(hypothesis.id, len(hit), keys[0], message, fix, objects, keys, repairable)
        explanations.append(Explanation(fault, hypothesis, trial.everywhere, name))
    return replace(explanations[0], rivals=explanations[1:])


def _where(hit: list[FrameResult], total: int, objects: list[int]) -> str:
    """Such as "20 of 200 frames (objects 1, 4)"."""
    frames = f"frame {hit[0].key}" if len(hit) == 1 else f"{len(hit):,} of {total:,} frames"
    if not objects:
        return frames
    noun = "object" if len(objects) == 1 else "objects"
    listed = ", ".join(map(str, objects[:_LISTED_OBJECTS]))
    if len(objects) > _LISTED_OBJECTS:
        listed += " ..."
    return f"{frames} ({noun} {listed})"


def _effect_of_undoing(trial: HypothesisTest) -> str:
    """A sentence on how the sampled labels fit afterwards, or nothing."""
    if not trial.outcomes or not trial.hypothesis.repairable:
        return ""
    results = [outcome.after.result for outcome in trial.outcomes]
    fitting = sum(len(outcome.fitting) for outcome in trial.outcomes)
    labels = sum(result.labels for result in results)
    text = f" With that undone, {fitting} of {labels} sampled labels fit"
    if trial.outcomes[0].after.calibrated.profile.exact:
        text += f" to {max(result.depth_mm for result in results):.2g} mm"
    if trial.hypothesis.id in ("units", "depth-scale"):
        text += f": {trial.world}"
    return text + "."
