"""Draws textured materials, from the user's files or from procedural patterns."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from posegen.generation.sampling.colours import draw_colour
from posegen.generation.sampling.patterns import PATTERN_COUNT, procedural
from posegen.generation.sampling.photographs import list_photographs, read_photograph
from posegen.generation.sampling.streams import Random
from posegen.generation.scene import Material, Pattern, Texture
from posegen.geometry.arrays import Array
from posegen.recipe.schema import Recipe


@lru_cache(24)
def _photograph(path: Path) -> Pattern:
    return Pattern(read_photograph(path))


def draw_textured(rng: Random, recipe: Recipe, axes: Array, roughness: float = 0.8) -> Material:
    """Draw a material with a photograph or a procedural pattern. `axes` map a point to texture coordinates."""
    mapping = np.column_stack([axes, rng.random(2)])
    if recipe.textures and rng.random() < recipe.materials.photographs:
        paths = list_photographs(recipe.textures)
        pattern = _photograph(paths[rng.integers(len(paths))])
        palette = np.eye(3) * rng.uniform(0.7, 0.95)
        return Material(np.zeros(3), roughness, texture=Texture(pattern, mapping, palette))
    pattern = procedural(recipe.seed, int(rng.integers(PATTERN_COUNT)))
    mean = draw_colour(rng, saturation=rng.uniform(0.1, 0.6), darkest=0.45) * 0.8
    # Every channel changes brightness, the first the most, and each shifts the hue a little.
    brightness = rng.uniform([0.3, -0.5, -0.5], [1.2, 0.5, 0.5])
    palette = np.outer(mean, brightness) + rng.normal(0, 0.25 * rng.random() ** 3, (3, 3))
    palette /= max(float((np.abs(palette).sum(axis=1) / (2 * mean + 0.1)).max()), 1)
    return Material(mean - palette.sum(axis=1) / 2, roughness, texture=Texture(pattern, mapping, palette))
