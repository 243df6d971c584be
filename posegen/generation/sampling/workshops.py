"""Procedural panoramas of workshops, for shiny bodies to reflect.

Their contrast is moderate, because the tracer aims its paths at the lamps alone.
"""

from functools import lru_cache, partial

import cv2
import numpy as np

from posegen.generation.sampling.colours import draw_colour, draw_tint
from posegen.generation.sampling.streams import Factor, Random, stream
from posegen.generation.scene import Panorama
from posegen.geometry import panoramas
from posegen.geometry.arrays import Array

WORKSHOP_COUNT = 8
_ROWS = 192
_MACHINES = 12
_BENCH_HEIGHT = 0.9  # metres


@lru_cache(WORKSHOP_COUNT)
def workshop(seed: int, index: int) -> Panorama:
    """One of the workshops that a dataset's seed gives. It lights the floor by 1, and is made when first read."""
    return Panorama(partial(_radiance, seed, index))


@lru_cache(WORKSHOP_COUNT)
def _radiance(seed: int, index: int) -> Array:
    rng = stream(seed, Factor.SURROUNDINGS, index)
    rays = panoramas.directions(_ROWS)
    low = np.append(-rng.uniform(1.5, 6, 2), -_BENCH_HEIGHT)
    high = np.append(rng.uniform(1.5, 6, 2), rng.uniform(1.8, 3.5))
    radiance = _empty_room(rng, rays, low, high)
    _add_machines(rng, radiance, rays, low, high)
    radiance = cv2.GaussianBlur(radiance, (3, 3), 0.6)
    return np.asarray(radiance / panoramas.irradiance(radiance), np.float32)


def _empty_room(rng: Random, rays: Array, low: Array, high: Array) -> Array:
    """A floor, walls with rows of windows, and a ceiling with beams and rows of lights."""
    ahead = np.where(rays > 0, high, low) / rays
    axis = ahead.argmin(axis=2)
    x, y, z = np.moveaxis(rays * ahead.min(axis=2, keepdims=True), 2, 0)
    side = axis + 3 * (np.choose(axis, (x, y, z)) > 0)  # 2 is the floor, and 5 the ceiling

    shades = rng.uniform(0.6, 1.5, 6)
    shades[[2, 5]] = rng.uniform(0.3, 0.8, 2)
    radiance = (shades[:, None] * [draw_tint(rng, 0.08) for _ in shades])[side]
    radiance *= (1 + 0.3 * np.sin(x * rng.uniform(0.5, 1.2) + rng.uniform(0, 6)) * np.cos(y * 0.8))[..., None]

    along = np.where(axis == 0, y, x)
    glazed = np.isin(side, rng.choice([0, 1, 3, 4], 2, replace=False)) & (z > 0.3) & (z < 0.8 * high[2])
    windows = glazed & _stripes(rng, along, 2.5, 0.6) & _stripes(rng, along, 0.7, 0.9)
    radiance[windows] = rng.uniform(3, 6) * np.array([0.92, 1, 1.1])
    radiance[(side == 5) & _stripes(rng, x, 2, 0.15)] *= 0.3
    radiance[(side == 5) & _stripes(rng, x, 2, 0.6) & _stripes(rng, y, 1.8, 0.17)] = rng.uniform(4, 7)
    return np.asarray(radiance, np.float32)


def _stripes(rng: Random, position: Array, period: float, share: float) -> Array:
    """Whether each position lies on a stripe. They repeat after about `period`, and cover this share."""
    return np.asarray((position / (period * rng.uniform(0.7, 1.3)) + rng.random()) % 1 < share)


def _add_machines(rng: Random, radiance: Array, rays: Array, low: Array, high: Array) -> None:
    """Stand boxes about the room, most of them dark."""
    nearest = np.full(rays.shape[:2], np.inf, np.float32)
    steps = np.moveaxis(1 / rays, 2, 0).copy()
    for _ in range(_MACHINES):
        centre = rng.uniform(low, high)[:2]
        centre *= max(1.5 / np.abs(centre).max(), 1)
        half = rng.uniform(0.1, 0.8, 2)
        corners = np.array([[*(centre - half), low[2]], [*(centre + half), rng.uniform(0.1, 1.6)]], np.float32)
        crossings = corners[..., None, None] * steps
        entries = crossings.min(axis=0)
        distance = entries.max(axis=0)
        hit = (distance > 0) & (distance < crossings.max(axis=0).min(axis=0)) & (distance < nearest)
        nearest[hit] = distance[hit]
        colour = draw_colour(rng, saturation=0.6, darkest=0.15) ** 2.2 * rng.uniform(0.2, 1)
        radiance[hit] = colour * rng.uniform(0.5, 1, (3, 1))[entries[:, hit].argmax(axis=0)]
