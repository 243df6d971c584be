"""Draws the room: its size, its floor and its walls."""

import math

import numpy as np

from posegen.generation.sampling.streams import Random
from posegen.generation.sampling.textures import draw_textured
from posegen.generation.scene import Room
from posegen.geometry.arrays import Array
from posegen.recipe.schema import Recipe


def draw_room(rng: Random, recipe: Recipe, low: Array, high: Array, distance: float) -> Room:
    """Draw a room around the box from `low`, on its floor, to `high`. Textures suit a camera at `distance`."""
    margin = distance * rng.uniform(0.1, 0.6, (2, 3)) * [[1, 1, 0], [1, 1, 1]]
    turn = rng.uniform(0, 2 * math.pi)
    turned = np.array([[math.cos(turn), math.sin(turn), 0], [-math.sin(turn), math.cos(turn), 0]])
    floor = draw_textured(rng, recipe, turned / (distance * rng.uniform(0.7, 1.8)), on="floor")
    walls = draw_textured(rng, recipe, np.eye(2, 3) / (distance * rng.uniform(2, 4)), on="walls")
    pool = (low + high)[:2] / 2 + distance * rng.uniform(-0.7, 0.7, 2)
    return Room(low - margin[0], high + margin[1], floor, walls, np.append(pool, distance * rng.uniform(1.5, 4)))
