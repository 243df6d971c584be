"""Lets bodies come to rest among fixed props."""

import numpy as np

from posegen.generation.sampling.layout import BadLayout, UnplacedBody
from posegen.generation.sampling.physics import PhysicsWorld
from posegen.geometry.arrays import Array, Points, Pose
from posegen.geometry.transforms import transform

_MAX_PENETRATION = 0.03  # of the typical size


def settled(bodies: list[UnplacedBody], poses: Array, props: list[tuple[list[Points], Pose]], size: float) -> Array:
    """The poses at rest. Each prop is a list of convex hulls, and its pose."""
    hulls = [transform(T_world_prop, hull) for parts, T_world_prop in props for hull in parts]
    world = PhysicsWorld(bodies, list(poses), size, fixtures=hulls)
    world.start()
    world.settle()
    at_rest = world.poses()
    if np.max(world.contacts()[1], initial=0) > _MAX_PENETRATION * size:
        raise BadLayout("bodies interpenetrated after settling; start them apart, and above the props")
    return at_rest
