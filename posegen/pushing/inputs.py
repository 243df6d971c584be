"""Everything that a policy can be given, each with the source that it claims."""

import string
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np
from gymnasium import spaces

from posegen.errors import InputError, choose

if TYPE_CHECKING:
    from posegen.pushing.env import PushEnv

TRACKED = "camera tracker"
SIMULATOR = "simulator state"
# What a real robot has.
REAL_SOURCES = (
    "joint encoders",
    "differentiated encoders",
    "forward kinematics",
    "camera",
    "calibration",
    TRACKED,
    "task specification",
)


@dataclass(frozen=True)
class Input:
    """One entry of a policy's observation.

    Args:
        name: Its key in the observation.
        source: Where a robot would get it, such as "joint encoders" or "camera". `check_push` tests that claim.
        read: Takes the value from the environment.
        shape: The shape of the value, which is given as float32.
    """

    name: str
    source: str
    read: Callable[["PushEnv"], Any]
    shape: tuple[int, ...] = ()

    def space(self, image_shape: tuple[int, int]) -> spaces.Space[Any]:
        """Its Gymnasium space, where the camera's images have this height and width."""
        if self.name == "instruction":
            return spaces.Text(200, charset=string.printable)
        if self.name == "image":
            return spaces.Box(0, 255, (*image_shape, 3), np.uint8)
        largest = float(np.finfo(np.float32).max)
        shape = image_shape if self.name == "depth" else self.shape
        return spaces.Box(-largest, largest, shape, np.float32)


def _contact_force(env: "PushEnv") -> list[float]:
    simulation = env.simulation
    wrench = np.zeros(6)
    total = 0.0
    simulation.refresh()
    for contact in np.flatnonzero((simulation.data.contact.geom == simulation.puck_geom).any(axis=1)):
        mujoco.mj_contactForce(simulation.model, simulation.data, contact, wrench)
        total += wrench[0]
    return [total]


def _friction(env: "PushEnv") -> Any:
    return env.simulation.model.geom_friction[env.simulation.puck_geom, :1]


HONEST = (
    Input("joint_angles", "joint encoders", lambda env: env.simulation.joint_angles, (7,)),
    Input("joint_velocities", "differentiated encoders", lambda env: env.simulation.joint_velocities, (7,)),
    Input("tool_position", "forward kinematics", lambda env: env.simulation.tool, (3,)),
    Input("puck_position", TRACKED, lambda env: env.estimate[:2], (2,)),
    Input("goal", "task specification", lambda env: env.simulation.goal, (2,)),
    Input("instruction", "task specification", lambda env: env.task_description),
    Input("image", "camera", lambda env: env.exposure.rgb),
    Input("depth", "camera", lambda env: env.exposure.depth),
    Input("K", "calibration", lambda env: env.camera.believed_K, (3, 3)),
    Input("T_cam_world", "calibration", lambda env: env.camera.believed_T_cam_world, (4, 4)),
)
# Deliberate, to show that the checks find them. The last two lie about their source.
LEAKS = (
    Input("puck_velocity", SIMULATOR, lambda env: env.simulation.puck_qvel[:3], (3,)),
    Input("contact_force", "contact solver", _contact_force, (1,)),
    Input("puck_friction", "model parameter", _friction, (1,)),
    Input("disguised_velocity", TRACKED, lambda env: env.simulation.puck_qvel[:3], (3,)),
    Input("disguised_position", TRACKED, lambda env: env.simulation.puck[:2], (2,)),
)
INPUTS = {entry.name: entry for entry in HONEST + LEAKS}
PRESETS = {
    "state": ("joint_angles", "joint_velocities", "tool_position", "puck_position", "goal"),
    "pixels": ("image", "joint_angles", "joint_velocities", "tool_position", "goal"),
}
Inputs = str | Iterable[str | Input]


def resolve(inputs: Inputs) -> list[Input]:
    """Look up inputs: a preset's name, or names and `Input`s."""
    if isinstance(inputs, str):
        inputs = PRESETS[choose("observation", inputs, PRESETS)]
    resolved = [entry if isinstance(entry, Input) else INPUTS[choose("input", entry, INPUTS)] for entry in inputs]
    if not resolved or len({entry.name for entry in resolved}) < len(resolved):
        raise InputError("a policy's inputs must name at least one, and each only once.")
    return resolved
