"""Tests that a policy's inputs hold nothing which a real robot could not know, and that the environment is sound."""

import copy
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from gymnasium.utils.env_checker import check_env, data_equivalence

from posegen.generation.objects.mjcf import model_digest
from posegen.pushing.env import Observation, PushEnv
from posegen.pushing.inputs import REAL_SOURCES
from posegen.pushing.task.simulation import STEPS, Simulation
from posegen.runtime.text import aligned

MakeEnv = Callable[[], PushEnv]
_APPROACH = 20  # steps at full speed, which reach the puck
_HIDING_PLACES = ((0.5, 0.3), (0.7, -0.3))  # clear of the arm
_ROUNDING = 1e-6  # The solver couples the arm to a distant puck by less.


@dataclass(frozen=True)
class Checks:
    """The results of the leak checks and of the environment's own. Printing it gives the command's report."""

    sources: dict[str, str]  # of each input
    leaks: dict[str, list[str]]  # of each input, the checks that it failed
    environment: dict[str, bool]  # whether each other check passed
    fingerprint: str  # of the compiled model

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return not any(self.leaks.values()) and all(self.environment.values())

    def __str__(self) -> str:
        table = [["input", "declared source", "result"]]
        for name, source in self.sources.items():
            leaks = "; ".join(self.leaks[name])
            table.append([name, source, f"LEAK: {leaks}" if leaks else "passed"])
        others = [[name, "passed" if passed else "FAILED"] for name, passed in self.environment.items()]
        return "\n".join([*aligned(table), "", *aligned([*others, ["model fingerprint", self.fingerprint]])])


def check(make: MakeEnv, whole: bool = True) -> Checks:
    """Run the checks, or without `whole` only those for leaks. Each plays its own episode, so inputs may keep state."""
    env = make()
    sources = {entry.name: entry.source for entry in env.inputs}
    leaks = {name: [] if source in REAL_SOURCES else ["no robot has this source"] for name, source in sources.items()}
    for name, cause in (*_perturbed(make), *_blinded(make)):
        leaks[name].append(cause)
    environment = {name: test(make) for name, test in _ENVIRONMENT.items()} if whole else {}
    return Checks(sources, leaks, environment, model_digest(env.simulation.model)[:16])


def _faster(simulation: Simulation) -> None:
    simulation.puck_qvel += 0.3


def _heavier(simulation: Simulation) -> None:
    simulation.model.body_mass[simulation.puck_body] *= 2


def _rougher(simulation: Simulation) -> None:
    simulation.model.geom_friction[simulation.puck_geom] *= 2


def _stiffer(simulation: Simulation) -> None:
    simulation.model.geom_solref[simulation.puck_geom] = 0.005, 1


_HIDDEN = {"velocity": _faster, "mass": _heavier, "friction": _rougher, "stiffness": _stiffer}


def _approached(make: MakeEnv) -> PushEnv:
    env = make()
    env.reset(seed=0)
    for _ in range(_APPROACH):
        env.step(np.array([1, 0]))
    return env


def _perturbed(make: MakeEnv) -> Iterator[tuple[str, str]]:
    """Yield each input that follows a change which no real sensor could tell within one instant, and the change."""

    def observe(change: Callable[[Simulation], None]) -> Observation:
        env = _approached(make)
        change(env.simulation)
        env.simulation.refresh()
        return env.observe()

    plain = observe(lambda simulation: None)
    changed = {quantity: observe(change) for quantity, change in _HIDDEN.items()}
    for name, value in plain.items():
        found = [quantity for quantity, other in changed.items() if not np.array_equal(value, other[name])]
        if found:
            yield name, f"it follows the puck's {', '.join(found)}"


def _blinded(make: MakeEnv) -> Iterator[tuple[str, str]]:
    """Yield each input that depends on the puck's place with the lens covered, from the start or from mid-episode."""

    def observe(place: tuple[float, float], from_start: bool) -> list[Observation]:
        env = make() if from_start else _approached(make)
        env.camera.covered = True
        if from_start:
            first = env.reset(seed=0, options={"puck": place})[0]
        else:
            env.simulation.puck_qpos[:2] = place
            env.simulation.refresh()
            first = env.observe()
        return [first, *(env.step(np.zeros(2))[0] for _ in range(5))]

    here, there = ([*observe(place, True), *observe(place, False)] for place in _HIDING_PLACES)
    for name in here[0]:
        if not all(_close(a[name], b[name]) for a, b in zip(here, there, strict=True)):
            yield name, "it follows the puck's position with the camera blind"


def _close(a: object, b: object) -> bool:
    if isinstance(a, np.ndarray):
        return bool(np.allclose(a, np.asarray(b), rtol=0, atol=_ROUNDING))
    return a == b


def _rollout(env: PushEnv, steps: int) -> Iterator[Observation]:
    yield env.reset(seed=0)[0]
    for action in np.random.default_rng(0).uniform(-1, 1, (steps, 2)):
        yield env.step(action)[0]


def _conforms(make: MakeEnv) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            check_env(make(), skip_render_check=True)
    except AssertionError:
        return False
    return True


def _copies(make: MakeEnv) -> bool:
    kept = [(observation, copy.deepcopy(observation)) for observation in _rollout(make(), 3)]
    return all(data_equivalence(*pair, exact=True) for pair in kept)


def _truncates(make: MakeEnv) -> bool:
    env = make()
    env.reset(seed=0)
    flags = [env.step(np.zeros(2))[2:4] for _ in range(STEPS)]  # terminated and truncated
    return flags == [(False, False)] * (STEPS - 1) + [(False, True)]


def _repeats(make: MakeEnv) -> bool:
    return bool(data_equivalence(tuple(_rollout(make(), 20)), tuple(_rollout(make(), 20)), exact=True))


_ENVIRONMENT = {
    "Gymnasium's checker": _conforms,
    "observations are copies": _copies,
    "only the last step is flagged, as truncated": _truncates,
    "a seed repeats its episode": _repeats,
}
