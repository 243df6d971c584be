"""Puts bodies side by side on the floor."""

import math
from collections.abc import Sequence

import numpy as np

from posegen.generation.sampling.layout import BadLayout, Layout, Request, UnplacedBody, uniform_rotation
from posegen.generation.sampling.physics import PhysicsWorld
from posegen.generation.sampling.streams import Random
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import pose, rotation, rotation_between, transform

_PACKING = 0.5  # the share of the ground that footprints cover at a spread of 1
_MAX_GAP = 0.02  # of its diameter, between a body and the floor
_Z = np.array([0.0, 0.0, 1.0])


def place(request: Request) -> Layout:
    items, sequence, rng = request.objects + request.distractors, request.recipe.sequence, request.rng
    motion = sequence.motion if sequence else "still"
    poses = scatter(request)
    if request.recipe.placement.rest == "upright" and motion == "still":
        return Layout(items, np.array(poses)[None])  # Not simulated: a scan with an uneven base would topple.
    for T in poses[: len(request.objects)] if motion == "fall" else ():
        T[2, 3] += request.size * rng.uniform(0.8, 1.8)
    world = PhysicsWorld(items, poses, request.size)
    world.start()
    if motion != "fall":
        world.settle()
        for item, T in zip(items, world.poses(), strict=True):
            if abs(transform(T, item.outline)[:, 2].min()) > _MAX_GAP * max(item.size, request.size):
                raise BadLayout("a body came to rest on another, or in the floor")
    if sequence is None or motion == "still":
        return Layout(items, world.poses()[None])
    if motion == "slide":
        world.push(sequence, directions(rng, len(request.objects)))
    return Layout(items, np.array([world.poses() for _ in world.instants(sequence)]))


def directions(rng: Random, count: int) -> Array:
    angle = rng.uniform(0, 2 * math.pi, count)
    return np.column_stack([np.cos(angle), np.sin(angle)])


def scatter(request: Request, taken: Sequence[Array] = ()) -> list[Array]:
    """Poses on the floor about the origin, whose footprints overlap neither each other nor the `taken` (x, y, radius).

    The objects' poses do not depend on the distractors.
    """
    area = sum(item.size**2 / 4 for item in request.objects) + request.size**2 / 2
    radius = math.sqrt(area / _PACKING) * request.rng.uniform(*request.recipe.placement.spread)
    circles, poses = np.array(taken).reshape(-1, 3), []
    for item in request.objects + request.distractors:
        rng = request.rng if item.model else request.distractor_rng
        R = _start_rotation(item, rng, request.recipe.placement.rest)
        points = (item.outline - item.centre) @ R.T
        footprint = float(np.linalg.norm(points[:, :2], axis=1).max())
        spot = _free_spot(rng, radius * (1 if item.model else 1.4), footprint, circles)
        circles = np.vstack([circles, [*spot, footprint]])
        poses.append(pose(R, np.append(spot, -points[:, 2].min()) - R @ item.centre))
    return poses


def _start_rotation(item: UnplacedBody, rng: Random, rest: str) -> Array:
    if item.model is not None and rest == "drop":
        return uniform_rotation(rng)
    up = _Z
    if item.model is not None and rest == "upright":
        axis = item.model.source.spec.up or "z"
        up = np.eye(3)["xyz".index(axis[-1])] * (-1 if "-" in axis else 1)
    elif item.model is not None:
        faces = item.model.assets.resting
        up = -faces[rng.choice(len(faces), p=faces[:, 3]), :3]
    spin = rotation(_Z, rng.uniform(0, 2 * math.pi))
    return spin if up is _Z else np.asarray(spin @ rotation_between(up, _Z))


def _free_spot(rng: Random, radius: float, footprint: float, circles: Array) -> Array:
    while True:
        spots = radius * np.sqrt(rng.random((16, 1))) * directions(rng, 16)
        free = (np.linalg.norm(spots[:, None] - circles[:, :2], axis=2) > circles[:, 2] + footprint).all(axis=1)
        if free.any():
            return np.asarray(spots[free.argmax()])
        radius *= 1.15
