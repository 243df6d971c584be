"""The unit of work of an evaluation: a few episodes under one condition."""

from dataclasses import dataclass, replace

import numpy as np

from posegen.conditions import Condition
from posegen.geometry.arrays import Array
from posegen.pushing.env import Observation, PushEnv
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
    """The outcome of one episode."""

    seed: int
    success: bool
    metrics: dict[str, float]
    goal: Array
    states: Array | None  # of a failure: at each step, MuJoCo's qpos and then where the policy was told the puck is


def play(task: tuple[Trial, range]) -> list[Episode]:
    """Play some of a trial's episodes. Only the first failure keeps its states, which is enough for the report."""
    trial, numbers = task
    env = trial.make_env()
    episodes = []
    has_failed = False
    for number in numbers:
        episode = _play_one(trial, env, number)
        if episode.success or has_failed:
            episode = replace(episode, states=None)
        else:
            has_failed = True
        episodes.append(episode)
    return episodes


def _play_one(trial: Trial, env: PushEnv, number: int) -> Episode:
    policy = trial.source.policy
    seed = trial.seeds[number]
    options = None if trial.goals is None else {"goal": trial.goals[number]}
    observation, info = env.reset(seed=seed, options=options)
    policy.reset()
    states = [_state(env, observation)]
    truncated = False
    while not truncated:
        observation, _, _, truncated, info = env.step(policy(observation))
        states.append(_state(env, observation))
    return Episode(seed, info["is_success"], info["metrics"], env.simulation.goal, np.array(states))


def _state(env: PushEnv, observation: Observation) -> Array:
    return np.append(env.simulation.data.qpos, observation.get("puck_position", [np.nan, np.nan]))
