"""`posegen.push`: a policy's success in paired episodes, one axis at a time."""

import itertools
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from posegen.conditions import PUSH_AXES, Condition, expand, find_axis, listed
from posegen.errors import InputError, choose
from posegen.evaluation.table import Evaluation
from posegen.pushing import leaks, replay
from posegen.pushing.conclusion import conclusion
from posegen.pushing.env import PRIVILEGED, PushEnv
from posegen.pushing.episodes import Trial
from posegen.pushing.inputs import PRESETS, TRACKED, Input
from posegen.pushing.policies import Factory, Policy, PolicySource
from posegen.pushing.runner import Runner
from posegen.pushing.tracking import TRACKERS
from posegen.pushing.tracking.masks import MASKS
from posegen.runtime.progress import bar
from posegen.runtime.text import count_of
from posegen.runtime.workers import Workers, default_count

SCRIPTED = "posegen.pushing.task.scripted:ScriptedPolicy"
_MAX_EPISODES = 1_000_000
# The published table: its seeds, its rows, and its goals, which are both further and wider and so are no axis.
_REFERENCE_SEED = 1717
_REFERENCE_AXES = ("tilt=1,2", "mass=0.8", "force=20")
_REFERENCE_GOAL_SEED = 5
_REFERENCE_GOAL_CORNERS = (0.68, -0.2), (0.74, 0.2)


def push(
    *,
    policy: Factory | None = None,
    tracker: str | Sequence[str] = (),
    mask: str = "segmentation",
    axis: str | Sequence[str] = (),
    sweep: str | Sequence[str] = (),
    reference: bool = False,
    episodes: int = 50,
    seed: int | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Evaluation:
    """Run the same episodes under each condition, beside the nominal and the privileged row.

    Args:
        policy: "MODULE:FACTORY", or the factory itself; by default the scripted policy.
        tracker: "centroid", "fit", "calibrated" or "privileged", or several. By default "centroid".
        mask: Where a tracker's mask comes from: "segmentation" or "colour".
        axis: Each is `NAME=VALUE`, `NAME=A,B`, or a name alone for its usual values. By default, all axes.
        sweep: Axes to widen until the success rate is under half the nominal one.
        reference: Run the rows of the published table.
        episodes: The number of episodes in each row.
        seed: The episodes get this and the next seeds, as in LeRobot. By default they get the published ones.
        workers: The number of processes. By default all cores, memory permitting.
        progress: Show a bar on standard error.
    """
    axes = listed(axis)
    if reference:
        axes += _REFERENCE_AXES
    swept = listed(sweep)
    conditions = expand(axes, PUSH_AXES) if axes or not swept else []
    for name in swept:
        if isinstance(find_axis(name, PUSH_AXES).nominal, str):
            raise InputError(f"{name} has no size to sweep. Use --axis {name} for all its values.")
    trackers = [choose("tracker", name, [*TRACKERS, PRIVILEGED]) for name in listed(tracker)] or ["centroid"]
    only_privileged = set(trackers) == {PRIVILEGED}
    source = PolicySource(policy or SCRIPTED)
    inputs = source.policy.inputs
    tracked = any(entry.source == TRACKED for entry in inputs)
    if not tracked:
        trackers = trackers[:1]

    base = Trial(source, trackers[0], choose("mask", mask, MASKS), Condition(), _seeds(episodes, seed))
    nominal = [replace(base, tracker=name) for name in dict.fromkeys(trackers)]
    trials = []
    if tracked and PRIVILEGED not in trackers:
        trials.append(replace(base, tracker=PRIVILEGED))
    for trial in nominal:
        trials.append(trial)
        trials += [replace(trial, condition=condition) for condition in conditions]
        if reference:
            trials.append(_with_reference_goals(trial))

    count = workers or default_count(episodes * (len(trials) + 8 * len(swept)) / 20)
    with Workers(count, patient=True) as pool, bar(None, "pushing", 0, "episode", progress) as meter:
        runner = Runner(pool, meter, inputs, tracked)
        checked = [trial for trial in nominal if trial.tracker != PRIVILEGED] or trials[:1]
        checks = list(pool.map(_check, checked))
        runner.run(trials)
        sweeps = []
        for trial, name in itertools.product(nominal, swept):
            sweeps += [(runner.subject(trial), result) for result in runner.sweep(trial, name)]

    sources = checks[0].sources
    leaked = {name: causes for check in checks for name, causes in check.leaks.items() if causes}
    if only_privileged:
        leaked.pop("puck_position", None)  # Every row says so.
    notes = _input_notes(sources, leaked, only_privileged)
    if tracked and not only_privileged:
        notes.append(f"The trackers' mask came from {MASKS[mask]}.")
    sweep_notes = [f"Sweep with {subject}: {result}." for subject, result in sweeps]
    notes += sweep_notes
    data = {
        "policy": source.policy.name,
        "mask": mask if tracked else None,
        "inputs": [{"name": name, "source": origin, "leaks": leaked.get(name, [])} for name, origin in sources.items()],
        "seeds": base.seeds,
        "sweeps": [{"tracker": subject, **asdict(result)} for subject, result in sweeps],
    }
    policy_name = "the scripted policy" if source.factory == SCRIPTED else source.policy.name
    title = f"Pushing with {policy_name}, {count_of(episodes, 'episode')} a row"
    failure = runner.worst_failure
    figure = replay.figure(failure.trial, failure.episode) if failure else None
    return Evaluation(
        title,
        "tracker",
        "success",
        runner.rows,
        notes,
        data,
        figure,
        ok=not leaked,
        alerts=_leak_notes(leaked),
        conclusion=conclusion(runner.rows, bool(leaked)) + sweep_notes,
    )


def check_push(
    *,
    policy: Factory | None = None,
    tracker: str = "centroid",
    mask: str = "segmentation",
    leak: Sequence[str | Input] = (),
) -> leaks.Checks:
    """Test each of a policy's inputs for leaks of the simulator's state, and test the environment.

    Args:
        policy: "MODULE:FACTORY", or the factory itself. By default the inputs of the "state" observation are tested.
        tracker: What `puck_position` comes from: "centroid", "fit", "calibrated" or "privileged".
        mask: Where the tracker's mask comes from: "segmentation" or "colour".
        leak: Further inputs to test, such as a deliberate leak, to see it caught.
    """
    inputs = Policy(policy).inputs if policy else PRESETS["state"]
    return leaks.check(partial(PushEnv, [*inputs, *leak], tracker, mask))


def _with_reference_goals(trial: Trial) -> Trial:
    goals = np.random.default_rng(_REFERENCE_GOAL_SEED).uniform(*_REFERENCE_GOAL_CORNERS, (len(trial.seeds), 2))
    return replace(trial, condition=Condition("published-goals"), goals=goals)


def _input_notes(sources: dict[str, str], leaked: dict[str, list[str]], only_privileged: bool) -> list[str]:
    origins = "; ".join(f"{name} from {origin}" for name, origin in sources.items())
    notes = [f"Inputs: {origins}.", *_leak_notes(leaked)]
    if not leaked:
        notes.append("No other leak was found." if only_privileged else "No leak was found.")
    return notes


def _leak_notes(leaked: dict[str, list[str]]) -> list[str]:
    return [
        f"LEAK in {name}: {'; '.join(causes)}. These rates say nothing of a robot." for name, causes in leaked.items()
    ]


def _check(trial: Trial) -> leaks.Checks:
    return leaks.check(trial.make_env, whole=False)


def _seeds(episodes: int, first: int | None) -> list[int]:
    if not 0 < episodes <= _MAX_EPISODES or (first or 0) < 0:
        raise InputError(f"episodes must be 1 to {_MAX_EPISODES:,}, and the seed not negative.")
    if first is None:
        return list(np.random.default_rng(_REFERENCE_SEED).integers(1_000_000, size=episodes).tolist())
    return list(range(first, first + episodes))
