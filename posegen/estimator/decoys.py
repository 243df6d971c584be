"""Things that are none of the objects, for training. Without them, anything solid of an object's colour passes for it.

Half are lumps of random solids. The others are pieces of the objects themselves, bent out of shape, so that nothing but
its shape gives a decoy away.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from posegen.estimator.crops import SIDE, rotation_2d
from posegen.estimator.patches import Example
from posegen.geometry.arrays import Array, Image
from posegen.geometry.transforms import unit

_GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, SIDE, dtype=np.float32)] * 2), -1)


def draw_decoy(examples: Sequence[Example], colours: Array, rng: np.random.Generator) -> Image:
    """(SIDE, SIDE, 4): colour and coverage. Most of it has the first of the `colours`."""
    decoy = _melted(examples, colours, rng) if examples and rng.random() < 0.5 else _lump(colours, rng)
    return decoy.clip(0, 255).astype(np.uint8)


def _part_colour(colours: Array, rng: np.random.Generator) -> Array:
    return np.asarray(colours[0 if rng.random() < 0.75 else rng.integers(len(colours))], np.float32)


def _part_grid(rng: np.random.Generator, sizes: tuple[float, float], flattest: float) -> Array:
    """Each pixel's place in the frame of a part that is moved, turned and stretched."""
    size = rng.uniform(*sizes)
    axes = rotation_2d(rng.uniform(0, math.tau))[:2, :2] / [size, size * rng.uniform(flattest, 1)]
    centre = rng.uniform(-1, 1, 2) * (1 - size)
    return np.asarray(cv2.transform(_GRID, np.column_stack([axes.T, -axes.T @ centre])))


def _melted(examples: Sequence[Example], colours: Array, rng: np.random.Generator) -> Array:
    decoy = np.zeros((SIDE, SIDE, 4), np.float32)
    for example in examples:
        bends = rng.normal(0, 0.25, (5, 5, 2)).astype(np.float32)
        places = _part_grid(rng, (0.5, 0.85), 0.6) + cv2.resize(bends, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        pixels = (places + 1) * (SIDE / 2)
        grey = cv2.cvtColor(example.crop.rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
        shading = cv2.remap(grey, pixels, None, cv2.INTER_LINEAR)
        shown = cv2.remap((example.silhouette > 0).view(np.uint8), pixels, None, cv2.INTER_NEAREST) > 0
        if shown.any():
            shading = shading[shown, None] + 1
            decoy[shown, :3] = shading / shading.mean() * _part_colour(colours, rng)
            decoy[shown, 3] = 255
    return decoy


def _lump(colours: Array, rng: np.random.Generator) -> Array:
    """Balls, rods, rings and blocks that run into each other, lit from one side."""
    heights = np.full((SIDE, SIDE), -1, np.float32)
    normals = np.zeros((SIDE, SIDE, 3), np.float32)
    paint = np.zeros((SIDE, SIDE, 3), np.float32)
    for number in range(rng.integers(2, 9)):
        largest = 0.9 / (1 + number / 4)
        x, y = np.moveaxis(_part_grid(rng, (0.6 * largest, largest), 0.2 if number else 0.5), -1, 0)
        own = _solid(x, y, rng)
        inside = own > 0
        own = 0.4 * largest * own + _GRID @ rng.normal(0, 0.3, 2).astype(np.float32) + np.float32(0.08 * number)
        nearer = inside & (own > heights)
        down, right = np.array(np.gradient(own, 2 / SIDE))
        heights[nearer] = own[nearer]
        normals[nearer] = unit(np.column_stack([-right[nearer], -down[nearer], np.ones(nearer.sum())]))
        paint[nearer] = _part_colour(colours, rng)
    lamp = unit(np.append(rng.normal(0, 0.7, 2), 1))
    openness = 1 - (3 * (cv2.blur(heights, (11, 11)) - heights)).clip(0, 0.6)
    light = np.sqrt(openness * (0.15 + 1.1 * (normals @ lamp).clip(0)))
    gloss = 200 * rng.random() ** 2 * (normals @ unit(lamp + np.array([0, 0, 1]))).clip(0) ** rng.uniform(10, 100)
    return np.dstack([paint * light[..., None] + gloss[..., None], 255 * (heights > -1)])


def _solid(x: Array, y: Array, rng: np.random.Generator) -> Array:
    """The height of a solid that spans -1 to 1, which is 0 beside it."""
    kind = rng.random()
    if kind < 0.25:
        squares = 1 - x * x - y * y
    elif kind < 0.5:
        squares = (1 - y * y) * (np.abs(x) < 1)
    elif kind < 0.75:
        width = rng.uniform(0.1, 0.4)
        squares = width * (1 - ((np.hypot(x, y) - 1 + width) / width) ** 2)
    else:
        return np.asarray((rng.uniform(2, 8) * (1 - np.maximum(np.abs(x), np.abs(y)))).clip(0, 1))
    return np.asarray(np.sqrt(squares.clip(0)))
