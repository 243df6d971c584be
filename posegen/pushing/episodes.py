"""The unit of work of an evaluation: a few episodes under one condition."""

from dataclasses import dataclass

import numpy as np

from posegen.conditions import Condition
from posegen.geometry.arrays import Array
from posegen.pushing.env import PushEnv
from posegen.pushing.policies import PolicySource


@dataclass(frozen=True)
class Trial:
    """What one row of the table runs."""

    source: PolicySource
    tracker: str
    mask: str
    condition: Condition
    seeds: list[int]
    goals: Array | None = None  # in place of the drawn ones

    def make_env(self) -> PushEnv:
        axis = None if self.goals is not None else str(self.condition)
        return PushEnv(self.source.policy.inputs, self.tracker, self.mask, axis)


@dataclass(frozen=True)
class Episode:
    seed: int
    success: bool
    metrics: dict[str, float]
    goal: Array
    states: Array | None  # of a failure: at each step, MuJoCo's qpos and then where the policy was told the puck is


def play(task: tuple[Trial, range]) -> list[Episode]:
    trial, numbers = task
    env, policy = trial.make_env(), trial.source.policy
    episodes: list[Episode] = []
    for number in numbers:
        options = None if trial.goals is None else {"goal": trial.goals[number]}
        (observation, info), ended, states = env.reset(seed=trial.seeds[number], options=options), False, []
        policy.reset()
        while True:
            states.append(np.append(env.simulation.data.qpos, observation.get("puck_position", [np.nan] * 2)))
            if ended:
                break
            observation, _, _, ended, info = env.step(policy(observation))
        kept = None if info["is_success"] or not all(episode.success for episode in episodes) else np.array(states)
        episodes.append(Episode(trial.seeds[number], info["is_success"], info["metrics"], env.simulation.goal, kept))
    return episodes
