"""The push task in LeRobot's conventions, with one suite for each axis. It needs neither LeRobot nor PyTorch."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypedDict, Unpack

import gymnasium
import numpy as np
from gymnasium import spaces

from posegen.conditions import NOMINAL, PUSH_AXES, Condition, expand
from posegen.geometry.arrays import Array
from posegen.pushing.env import Observation, PushEnv
from posegen.pushing.task.simulation import STEPS

CAMERA = "overview"
STATE = "observation.state"
ENVIRONMENT = "observation.environment_state"
# LeRobot's vectors, and the inputs that they join.
VECTORS = {
    "agent_pos": ("joint_angles", "joint_velocities", "tool_position"),
    "environment_state": ("puck_position", "goal"),
}
STATE_NAMES = [f"joint{n}.{kind}" for kind in ("pos", "vel") for n in range(1, 8)] + ["tool.x", "tool.y", "tool.z"]
ENVIRONMENT_NAMES = ["puck.x", "puck.y", "goal.x", "goal.y"]


class EnvOptions(TypedDict, total=False):
    """The arguments of `PushEnv` that all suites share."""

    tracker: str
    mask: str
    size: tuple[int, int] | None


class LeRobotPushEnv(gymnasium.ObservationWrapper[Observation, Array, Observation]):
    """`PushEnv` with the observation keys and the attributes that LeRobot expects."""

    _max_episode_steps = STEPS

    def __init__(self, axis: str | None = None, **options: Unpack[EnvOptions]) -> None:
        inputs = ["image", *(name for names in VECTORS.values() for name in names)]
        self._push = PushEnv(inputs, axis=axis, render_mode="rgb_array", **options)
        super().__init__(self._push)
        native: Any = self._push.observation_space
        joined = {
            key: spaces.flatten_space(spaces.Tuple(native[name] for name in names)) for key, names in VECTORS.items()
        }
        self.observation_space = spaces.Dict({"pixels": spaces.Dict({CAMERA: native["image"]}), **joined})
        self.task = str(self._push.condition)

    @property
    def task_description(self) -> str:
        return self._push.task_description

    def observation(self, observation: Observation) -> Observation:
        vectors = {key: np.concatenate([observation[name] for name in names]) for key, names in VECTORS.items()}
        return {"pixels": {CAMERA: observation["image"]}, **vectors}


def by_name(agent_pos: Array, environment_state: Array) -> Observation:
    """What the scripted policy reads of the two vectors."""
    return {"tool_position": agent_pos[-3:], "puck_position": environment_state[:2], "goal": environment_state[2:]}


def make_env(
    n_envs: int = 1, use_async_envs: bool = False, axis: str | Sequence[str] = (), **options: Unpack[EnvOptions]
) -> dict[str, dict[int, gymnasium.vector.SyncVectorEnv]]:
    """EnvHub's entry point. A suite's task ids count its values, in the order given. LeRobot adds the workers."""
    texts = axis.split() if isinstance(axis, str) else axis
    conditions = expand(texts, PUSH_AXES)
    if not texts or NOMINAL in texts:
        conditions = [Condition(), *conditions]
    suites: dict[str, dict[int, gymnasium.vector.SyncVectorEnv]] = {}
    for condition in conditions:
        make = partial(LeRobotPushEnv, str(condition), **options)
        tasks = suites.setdefault(condition.axis, {})
        tasks[len(tasks)] = gymnasium.vector.SyncVectorEnv([make] * n_envs)
    return suites


def sim_settings(task: str = "", **options: Any) -> dict[str, Any]:
    """The conventions that EnvHub asks for. They are the same for every task and option."""
    return {
        "fps": PushEnv.metadata["render_fps"],
        "control_mode": "delta",
        "semantics": "posegen-push-delta-v1",
        "state_names": STATE_NAMES,
        "action_names": ["target.dx", "target.dy"],
        "robot_type": "posegen_arm",
    }
