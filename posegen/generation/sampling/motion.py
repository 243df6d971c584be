"""The velocities of a sequence's camera and bodies, from their poses at the instants before and after."""

import itertools
import math
from dataclasses import replace

import numpy as np

from posegen.generation.sampling.sampler import SampledScene
from posegen.generation.scene import FrameId, Motion, Scene
from posegen.geometry.arrays import Array, Pose
from posegen.geometry.transforms import invert, quaternion_xyzw

_STILL = 1e-9


def motion_at(sampled: SampledScene, frame_id: FrameId, shown: Scene) -> Motion:
    """The motion in a frame of a sequence. The first and last frames have one neighbour to go by.

    `shown` is the frame's scene, which may lack bodies of the layout. Those that it adds stand still.
    """
    sequence = sampled.recipe.sequence
    assert sequence is not None
    now = frame_id.instant
    instants = range(max(now - 1, 0), min(now + 2, sequence.frames))
    eyes = [sampled.view(replace(frame_id, instant=instant)).T_world_cam for instant in instants]
    twists = {}
    poses = sampled.layout.poses
    if len(poses) > 1:
        for index, body in enumerate(sampled.first.bodies):
            twists[id(body.mesh), poses[now, index].tobytes()] = _mean_twist(list(poses[instants, index]))
    bodies = [twists.get((id(body.mesh), body.T_world_obj.tobytes()), np.zeros((4, 4))) for body in shown.bodies]
    return Motion(_mean_twist(eyes) * sequence.fps, [twist * sequence.fps for twist in bodies])


def _mean_twist(poses: list[Pose]) -> Array:
    """The mean twist, in the world, of the steps between these poses."""
    total = np.zeros((4, 4))
    for before, after in itertools.pairwise(poses):
        if np.abs(after - before).max() > _STILL:
            total += _logarithm(after @ invert(before)) / (len(poses) - 1)
    return total


def _logarithm(T: Pose) -> Array:
    """The twist whose matrix exponential is a rigid transform."""
    *axis, w = quaternion_xyzw(T[:3, :3])
    sine = math.hypot(*axis)
    half_angle = math.atan2(sine, w)
    x, y, z = np.array(axis) / max(sine, 1e-300)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    bend = 1 - half_angle * w / sine if sine else 0.0
    twist = np.zeros((4, 4))
    twist[:3, :3] = 2 * half_angle * cross
    twist[:3, 3] = (np.eye(3) - half_angle * cross + bend * cross @ cross) @ T[:3, 3]
    return twist
