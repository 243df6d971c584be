"""What the robot knows of itself: its shape at given joint angles."""

from functools import cache

import mujoco
import numpy as np

from posegen.generation.objects.mjcf import MjcfScene
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh, join
from posegen.recipe.loading import PRESETS

JOINTS = 7

_SEGMENTS = 20  # A link is 20 pixels wide.


@cache
def push_scene() -> MjcfScene:
    """The push task's MJCF scene, which holds the arm."""
    return MjcfScene(PRESETS / "push.xml", _SEGMENTS)


@cache
def links() -> dict[int, Mesh]:
    """The mesh of each link in its own frame, by MuJoCo's body id."""
    bodies = {name: body for name, body in push_scene().bodies.items() if name != "puck"}
    return {body: push_scene().body_mesh(name, bodies) for name, body in bodies.items()}


def link_poses(data: mujoco.MjData) -> Array:
    """T_world_link of each of `links`."""
    bodies = list(links())
    poses = np.zeros((len(bodies), 4, 4))
    poses[:, :3, :3] = data.xmat[bodies].reshape(-1, 3, 3)
    poses[:, :3, 3] = data.xpos[bodies]
    poses[:, 3, 3] = 1
    return poses


def arm_mesh(joint_angles: Array) -> Mesh:
    """The whole arm at these joint angles, in the world's frame."""
    data = mujoco.MjData(push_scene().model)
    data.qpos[:JOINTS] = joint_angles
    mujoco.mj_kinematics(push_scene().model, data)
    return join([mesh.transformed(T) for mesh, T in zip(links().values(), link_poses(data), strict=True)])
