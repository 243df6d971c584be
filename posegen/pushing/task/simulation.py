"""The physics of the push task, one control step at a time."""

import math

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from posegen.conditions import Condition
from posegen.errors import InputError
from posegen.generation.objects import arm
from posegen.generation.objects.arm import JOINTS
from posegen.generation.objects.prepared import PreparedObject
from posegen.generation.objects.quiet import quiet
from posegen.geometry.arrays import Array, Pose
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import pose
from posegen.pushing.task import impedance

PERIOD = 0.05  # seconds between actions
STEPS = 100  # of an episode
STRIDE = 0.02  # metres that an action of 1 moves the target
TOLERANCE = 0.03  # between puck and goal, for a success
STARTS = np.array([[0.44, -0.05], [0.50, 0.05]])
GOALS = np.array([[0.58, -0.15], [0.66, 0.15]])
_WORKSPACE = np.array([[0.25, -0.35], [0.75, 0.35]])
_TOOL_HEIGHT = 0.03
_MAX_RADIUS = 0.065  # of what is pushed. More would touch the tool at the start.


def start_guess(mesh: Mesh) -> Pose:
    """All that the task says of the first pose: upright on the floor, somewhere about here."""
    return pose(t=np.append(STARTS.mean(axis=0), np.ptp(mesh.bounds[:, 2]) / 2) - mesh.centre)


class Simulation:
    """The arm and the puck in MuJoCo. Whatever is pushed is called the puck, and its position is its box's middle."""

    def __init__(self, pushed: PreparedObject, condition: Condition) -> None:
        self.pushed = pushed
        self.condition = condition
        self.model = self._compile()
        self.data = mujoco.MjData(self.model)
        self.puck_body = self.model.body("puck").id
        self.puck_geom = self.model.geom("puck").id
        self.puck_qpos: Array = self.data.qpos[-7:]
        self.puck_qvel: Array = self.data.qvel[-6:]
        self.goal: Array = np.zeros(2)
        self.target: Array = np.zeros(3)
        self._inertia = np.zeros((self.model.nv, self.model.nv))
        data = self.data
        # The arguments of `impedance.command`. All are views, which MuJoCo keeps current.
        self._controller = (
            data.ctrl,
            self.target,
            self.model.key_qpos[0],
            data.qpos,
            data.qvel,
            data.xanchor,
            data.xaxis,
            data.site_xpos[0],
            data.site_xmat[0],
            self._inertia,
            data.qfrc_bias,
        )

    def reset(self, rng: np.random.Generator, puck: ArrayLike | None = None, goal: ArrayLike | None = None) -> None:
        """Start an episode. Both places are drawn even if they are given, so that a seed's tasks stay paired."""
        drawn_puck = rng.uniform(*STARTS)
        drawn_goal = rng.uniform(*GOALS) + np.array([self.condition["goal"], 0])
        mujoco.mj_resetDataKeyframe(self.model, self.data, 0)
        self.puck_qpos[:2] = drawn_puck if puck is None else puck
        self.puck_qpos[2] = np.ptp(self.pushed.mesh.bounds[:, 2]) / 2
        self.goal = drawn_goal if goal is None else np.array(goal, float)
        self.refresh()
        self.target[:] = *self.tool[:2], _TOOL_HEIGHT

    def step(self, action: Array) -> None:
        """Move the tool's target by an action, and simulate one period."""
        target = self.target[:2]
        tool = self.tool[:2]
        target[:] = np.clip(target + STRIDE * np.clip(action, -1, 1).astype(float), *_WORKSPACE)
        lead = math.dist(target, tool)
        limit = self.condition["force"] / impedance.STIFFNESS
        if lead > limit:
            target[:] = tool + (target - tool) * (limit / lead)
        model = self.model
        data = self.data
        with quiet:
            for _ in range(round(PERIOD / model.opt.timestep)):
                mujoco.mj_fullM(model, data, self._inertia)
                impedance.command(*self._controller)
                mujoco.mj_step2(model, data)
                mujoco.mj_step1(model, data)  # Last, so that what is observed belongs to the new state.
        if data.warning.number.any():  # MuJoCo would start again from its first state, and carry on.
            raise InputError(f"the simulation diverged under {self.condition}. Use a value nearer the nominal one.")

    def refresh(self) -> None:
        """Bring all derived quantities up to date, contact forces too."""
        with quiet:
            mujoco.mj_forward(self.model, self.data)

    @property
    def joint_angles(self) -> Array:
        return np.array(self.data.qpos[:JOINTS])

    @property
    def joint_velocities(self) -> Array:
        return np.array(self.data.qvel[:JOINTS])

    @property
    def tool(self) -> Array:
        """The position of the tool's tip."""
        return np.array(self.data.site_xpos[0])

    @property
    def puck(self) -> Array:
        """The position of the puck."""
        return np.array(self.puck_qpos[:3])

    @property
    def T_world_puck(self) -> Pose:
        """The pose of the pushed object's model."""
        R = self.data.xmat[self.puck_body].reshape(3, 3)
        return pose(R, self.puck - R @ self.pushed.mesh.centre)

    @property
    def distance(self) -> float:
        """How far the puck is from the goal, along the floor."""
        return math.dist(self.puck_qpos[:2], self.goal)

    @property
    def touching(self) -> bool:
        """Whether the robot touches the puck."""
        bodies = self.model.geom_bodyid[self.data.contact.geom].tolist()
        return any(self.puck_body in pair and 0 not in pair for pair in bodies)

    def _compile(self) -> mujoco.MjModel:
        """Compile anew for each condition: changing a compiled model's mass leaves what is derived from it stale."""
        spec = arm.push_scene().spec.copy()
        puck = spec.geom("puck")
        puck.mass = self.condition["mass"]
        puck.friction[0] = spec.geom("floor").friction[0] = self.condition["friction"]  # A contact takes the larger.
        if self.pushed.source.spec.source != "puck":
            hull = self.pushed.hull - self.pushed.mesh.centre
            if np.linalg.norm(hull[:, :2], axis=1).max() > _MAX_RADIUS:
                raise InputError(f"{self.pushed.name} is too wide to push. The limit is {2000 * _MAX_RADIUS:.0f} mm.")
            spec.add_mesh(name="puck", uservert=hull.ravel(), inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX)
            puck.type = mujoco.mjtGeom.mjGEOM_MESH
            puck.meshname = "puck"
        return spec.compile()
