"""The push task in LeRobot's conventions, with one suite for each axis. It needs neither LeRobot nor PyTorch."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from posegen.conditions import NOMINAL, PUSH_AXES, Condition, expand
from posegen.geometry.arrays import Array
from posegen.pushing.env import Observation, PushEnv
from posegen.pushing.task.simulation import STEPS

CAMERA = "overview"
# LeRobot's vectors, and the inputs that they join.
VECTORS = {
    "agent_pos": ("joint_angles", "joint_velocities", "tool_position"),
    "environment_state": ("puck_position", "goal"),
}
STATE_NAMES = [f"joint{n}.{kind}" for kind in ("pos", "vel") for n in range(1, 8)] + ["tool.x", "tool.y", "tool.z"]
ENVIRONMENT_NAMES = ["puck.x", "puck.y", "goal.x", "goal.y"]


class CanonicalEnv(gymnasium.ObservationWrapper[Observation, Array, Observation]):
    _max_episode_steps = STEPS

    def __init__(self, axis: str | None = None, **options: Any) -> None:
        self._task = PushEnv(["image", *sum(VECTORS.values(), ())], axis=axis, render_mode="rgb_array", **options)
        super().__init__(self._task)
        own: Any = self._task.observation_space
        joined = {
            key: spaces.flatten_space(spaces.Tuple(own[name] for name in names)) for key, names in VECTORS.items()
        }
        self.observation_space = spaces.Dict({"pixels": spaces.Dict({CAMERA: own["image"]}), **joined})
        self.task = str(self._task.condition)

    @property
    def task_description(self) -> str:
        return self._task.task_description

    def observation(self, observation: Observation) -> Observation:
        vectors = {key: np.concatenate([observation[name] for name in names]) for key, names in VECTORS.items()}
        return {"pixels": {CAMERA: observation["image"]}, **vectors}


def by_name(agent_pos: Array, environment_state: Array) -> Observation:
    """What the scripted policy reads of the two vectors."""
    return {"tool_position": agent_pos[-3:], "puck_position": environment_state[:2], "goal": environment_state[2:]}


def make_env(
    n_envs: int = 1, use_async_envs: bool = False, axis: str | Sequence[str] = (), **options: Any
) -> dict[str, dict[int, gymnasium.vector.SyncVectorEnv]]:
    """EnvHub's entry point. A suite's task ids count its values, in the order given. LeRobot adds the workers."""
    texts = axis.split() if isinstance(axis, str) else axis
    suites: dict[str, dict[int, gymnasium.vector.SyncVectorEnv]] = {}
    for condition in [Condition()] * (not texts or NOMINAL in texts) + expand(texts, PUSH_AXES):
        tasks = suites.setdefault(condition.axis, {})
        tasks[len(tasks)] = gymnasium.vector.SyncVectorEnv([partial(CanonicalEnv, str(condition), **options)] * n_envs)
    return suites


def sim_settings(task: str = "", **options: Any) -> dict[str, Any]:
    return {
        "fps": PushEnv.metadata["render_fps"],
        "control_mode": "delta",
        "semantics": "posegen-push-delta-v1",
        "state_names": STATE_NAMES,
        "action_names": ["target.dx", "target.dy"],
        "robot_type": "posegen_arm",
    }
