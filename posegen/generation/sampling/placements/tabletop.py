"""Puts bodies side by side on the floor."""

import math
from collections.abc import Sequence

import numpy as np

from posegen.generation.sampling.layout import BadLayout, Layout, Request, UnplacedBody, uniform_rotation
from posegen.generation.sampling.physics import PhysicsWorld
from posegen.generation.sampling.streams import Random
from posegen.geometry.arrays import Array, Pose
from posegen.geometry.transforms import pose, rotation, rotation_between, transform

_PACKING = 0.5  # the share of the ground that footprints cover at a spread of 1
_DISTRACTOR_SPREAD = 1.4  # times that of the objects
_MAX_GAP = 0.02  # of its diameter, between a body and the floor
_Z = np.array([0.0, 0.0, 1.0])


def place(request: Request) -> Layout:
    """Scatter the bodies, and let them settle, fall or slide."""
    bodies = request.bodies
    sequence = request.recipe.sequence
    motion = sequence.motion if sequence else "still"
    poses = scatter(request)
    if request.recipe.placement.rest == "upright" and motion == "still":
        return Layout(bodies, np.array(poses)[None])  # Not simulated: a scan with an uneven base would topple.
    if motion == "fall":
        for T in poses[: len(request.labelled)]:
            T[2, 3] += request.size * request.rng.uniform(0.8, 1.8)
    world = PhysicsWorld(bodies, poses, request.size)
    world.start()
    if motion != "fall":
        world.settle()
        for body, T in zip(bodies, world.poses(), strict=True):
            if abs(transform(T, body.outline)[:, 2].min()) > _MAX_GAP * max(body.size, request.size):
                raise BadLayout("a body came to rest on another, or in the floor")
    if sequence is None or motion == "still":
        return Layout(bodies, world.poses()[None])
    if motion == "slide":
        world.push(sequence, draw_directions(request.rng, len(request.labelled)))
    return Layout(bodies, np.array([world.poses() for _ in world.instants(sequence)]))


def draw_directions(rng: Random, count: int) -> Array:
    """Draw unit vectors in the plane of the floor."""
    angle = rng.uniform(0, 2 * math.pi, count)
    return np.column_stack([np.cos(angle), np.sin(angle)])


def scatter(request: Request, taken: Sequence[Array] = ()) -> list[Pose]:
    """Poses on the floor about the origin, whose footprints overlap neither each other nor the `taken` (x, y, radius).

    The objects' poses do not depend on the distractors.
    """
    radius = scatter_radius(request) * request.rng.uniform(*request.recipe.placement.spread)
    circles = np.array(taken).reshape(-1, 3)
    poses = []
    for body in request.bodies:
        rng = request.rng_for(body)
        R = _start_rotation(body, rng, request.recipe.placement.rest)
        points = (body.outline - body.centre) @ R.T
        footprint = float(np.linalg.norm(points[:, :2], axis=1).max())
        within = radius if body.obj else radius * _DISTRACTOR_SPREAD
        spot = _free_spot(rng, within, footprint, circles)
        circles = np.vstack([circles, [*spot, footprint]])
        poses.append(pose(R, np.append(spot, -points[:, 2].min()) - R @ body.centre))
    return poses


def scatter_radius(request: Request) -> float:
    """How far from the middle the objects are scattered, at a spread of 1."""
    area = sum(body.size**2 / 4 for body in request.labelled) + request.size**2 / 2
    return math.sqrt(area / _PACKING)


def _start_rotation(body: UnplacedBody, rng: Random, rest: str) -> Array:
    if body.model is None:
        return _draw_spin(rng)
    if body.obj is None:  # Clutter lies on any stable face, and so needs no physics where the objects need none.
        rest = "stable"
    if rest == "drop":
        return uniform_rotation(rng)
    if rest == "upright":
        axis = body.model.source.spec.up or "z"
        sign = -1 if axis.startswith("-") else 1
        up = np.eye(3)["xyz".index(axis[-1])] * sign
    else:
        resting = body.model.resting
        up = -resting[rng.choice(len(resting), p=resting[:, 3]), :3]
    return np.asarray(_draw_spin(rng) @ rotation_between(up, _Z))


def _draw_spin(rng: Random) -> Array:
    return rotation(_Z, rng.uniform(0, 2 * math.pi))


def _free_spot(rng: Random, radius: float, footprint: float, circles: Array) -> Array:
    while True:
        spots = radius * np.sqrt(rng.random((16, 1))) * draw_directions(rng, 16)
        free = (np.linalg.norm(spots[:, None] - circles[:, :2], axis=2) > circles[:, 2] + footprint).all(axis=1)
        if free.any():
            return np.asarray(spots[free.argmax()])
        radius *= 1.15
