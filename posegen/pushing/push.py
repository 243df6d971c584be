"""`posegen.push`: a policy's success in paired episodes, one axis at a time."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from posegen.conditions import PUSH_AXES, Condition, expand, find_axis, listed
from posegen.errors import InputError, choose
from posegen.evaluation.table import Evaluation
from posegen.pushing import leaks, replay
from posegen.pushing.env import PRIVILEGED, PushEnv
from posegen.pushing.episodes import Trial
from posegen.pushing.inputs import PRESETS, TRACKED, Input
from posegen.pushing.policies import Factory, Policy, PolicySource
from posegen.pushing.runner import Runner
from posegen.pushing.tracking.senses import MASKS, TRACKERS
from posegen.runtime.progress import bar
from posegen.runtime.workers import Workers, default_count

SCRIPTED = "posegen.pushing.task.scripted:ScriptedPolicy"
_MAX_EPISODES = 1_000_000
# The published table: its seeds, its rows, and its goals, which are both further and wider and so are no axis.
_REFERENCE_SEED = 1717
_REFERENCE_AXES = ("tilt=1,2", "mass=0.8", "force=20")
_REFERENCE_GOALS = 5, (0.68, -0.2), (0.74, 0.2)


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
        tracker: One name or several; by default "centroid".
        mask: Where a tracker's mask comes from: "segmentation" or "colour".
        axis: Each is `NAME=VALUE`, `NAME=A,B`, or a name alone for its usual values. By default, all axes.
        sweep: Axes to widen until the success rate is under half the nominal one.
        reference: Run the rows of the published table.
        seed: The episodes get this and the next seeds, as in LeRobot. By default they get the published ones.
    """
    axes, swept, policy = listed(axis) + list(_REFERENCE_AXES * reference), listed(sweep), policy or SCRIPTED
    conditions = expand(axes, PUSH_AXES) if axes or not swept else []
    for name in (name for name in swept if isinstance(find_axis(name, PUSH_AXES).nominal, str)):
        raise InputError(f"{name} has no size to sweep. Use --axis {name} for all its values.")
    names = [choose("tracker", name, [*TRACKERS, PRIVILEGED]) for name in listed(tracker)] or ["centroid"]
    source = PolicySource(policy)
    inputs = source.policy.inputs
    tracked = any(entry.source == TRACKED for entry in inputs)
    base = Trial(source, names[0], choose("mask", mask, MASKS), Condition(), _seeds(episodes, seed))
    nominal = [replace(base, tracker=name) for name in dict.fromkeys(names if tracked else names[:1])]
    trials = [replace(base, tracker=PRIVILEGED)] if tracked and PRIVILEGED not in names else []
    for trial in nominal:
        trials += [trial, *(replace(trial, condition=condition) for condition in conditions)]
        if reference:
            goals = np.random.default_rng(_REFERENCE_GOALS[0]).uniform(*_REFERENCE_GOALS[1:], (episodes, 2))
            trials.append(replace(trial, condition=Condition("published-goals"), goals=goals))

    count = workers or default_count(episodes * (len(trials) + 8 * len(swept)) / 20)
    with Workers(count, patient=True) as pool, bar(None, "pushing", 0, "episode", progress) as meter:
        runner = Runner(pool, meter, inputs, tracked)
        checks = [*pool.map(_check, [trial for trial in nominal if trial.tracker != PRIVILEGED] or [trials[0]])]
        runner.run(trials)
        limits = [(trial, limit) for trial in nominal for name in swept for limit in runner.sweep(trial, name)]

    sources, leaked = checks[0].sources, {name: found for each in checks for name, found in each.leaks.items() if found}
    if set(names) == {PRIVILEGED}:
        leaked.pop("puck_position", None)  # Every row says so.
    notes = [
        f"Inputs: {'; '.join(f'{name} from {origin}' for name, origin in sources.items())}.",
        *(f"LEAK in {name}: {'; '.join(found)}. These rates say nothing of a robot." for name, found in leaked.items()),
        *(["No other leak was found." if set(names) == {PRIVILEGED} else "No leak was found."] * (not leaked)),
        *([f"The trackers' mask came from {MASKS[mask]}."] * (tracked and set(names) != {PRIVILEGED})),
        *(f"Sweep with {runner.subject(trial)}: {limit}." for trial, limit in limits),
    ]
    data = {
        "policy": source.policy.name,
        "mask": mask if tracked else None,
        "inputs": [{"name": name, "source": origin, "leaks": leaked.get(name, [])} for name, origin in sources.items()],
        "seeds": base.seeds,
        "sweeps": [{"tracker": runner.subject(trial), **asdict(limit)} for trial, limit in limits],
    }
    title = f"Pushing with {'the scripted policy' if policy == SCRIPTED else data['policy']}, {episodes} episodes a row"
    exhibit = replay.exhibit(*runner.failure[1:]) if runner.failure else None
    return Evaluation(title, "tracker", "success", runner.rows, notes, data, exhibit, not leaked)


def check_push(
    *,
    policy: Factory | None = None,
    tracker: str = "centroid",
    mask: str = "segmentation",
    leak: Sequence[str | Input] = (),
) -> leaks.Checks:
    """Test each of the policy's inputs for leaks, and the environment. `leak` adds further inputs to them."""
    inputs = [*Policy(policy).inputs, *leak] if policy else [*PRESETS["state"], *leak]
    return leaks.check(partial(PushEnv, inputs, tracker, mask))


def _check(trial: Trial) -> leaks.Checks:
    return leaks.check(trial.make_env, whole=False)


def _seeds(episodes: int, first: int | None) -> list[int]:
    if not 0 < episodes <= _MAX_EPISODES or (first or 0) < 0:
        raise InputError(f"episodes must be 1 to {_MAX_EPISODES:,}, and the seed not negative.")
    if first is None:
        return list(np.random.default_rng(_REFERENCE_SEED).integers(1_000_000, size=episodes).tolist())
    return list(range(first, first + episodes))
