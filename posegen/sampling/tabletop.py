"""Drops bodies side by side on the floor."""

import math

import numpy as np

from posegen.geometry import Array, pose, rotation, transform
from posegen.sampling.layout import BadLayout, Item, Layout, Request, uniform_rotation
from posegen.sampling.physics import World
from posegen.sampling.streams import Random

_PACKING = 0.5  # the share of the ground that footprints cover at a spread of 1
_MAX_GAP = 0.02  # of its diameter, between a body and the floor


def place(request: Request) -> Layout:
    items = request.objects + request.distractors
    world = World(items, scatter(request), request.size)
    world.start()
    world.settle()
    poses = world.poses()
    for item, T in zip(items, poses, strict=True):
        if abs(transform(T, item.outline)[:, 2].min()) > _MAX_GAP * max(item.size, request.size):
            raise BadLayout("a body came to rest on another, or in the floor")
    return Layout(items, poses[None])


def scatter(request: Request) -> list[Array]:
    """Poses just above the floor, whose footprints do not overlap. The objects' do not depend on the distractors."""
    area = sum(item.size**2 / 4 for item in request.objects) + request.size**2 / 2
    radius = math.sqrt(area / _PACKING) * request.rng.uniform(*request.recipe.placement.spread)
    circles = np.zeros((len(request.objects) + len(request.distractors), 3))
    poses = []
    for index, item in enumerate(request.objects + request.distractors):
        rng = request.rng if item.model else request.distractor_rng
        R = _start_rotation(item, rng)
        points = (item.outline - item.centre) @ R.T
        footprint = float(np.linalg.norm(points[:, :2], axis=1).max())
        spot = _free_spot(rng, radius * (1 if item.model else 1.4), footprint, circles[:index])
        circles[index] = *spot, footprint
        poses.append(pose(R, np.append(spot, 0.002 * item.size - points[:, 2].min()) - R @ item.centre))
    return poses


def _start_rotation(item: Item, rng: Random) -> Array:
    if item.model is not None:
        return uniform_rotation(rng)
    return rotation([0, 0, 1], rng.uniform(0, 2 * math.pi))


def _free_spot(rng: Random, radius: float, footprint: float, circles: Array) -> Array:
    while True:
        distance, angle = radius * np.sqrt(rng.random(16)), rng.uniform(0, 2 * math.pi, 16)
        spots = np.column_stack([distance * np.cos(angle), distance * np.sin(angle)])
        free = (np.linalg.norm(spots[:, None] - circles[:, :2], axis=2) > circles[:, 2] + footprint).all(axis=1)
        if free.any():
            return np.asarray(spots[free.argmax()])
        radius *= 1.15
