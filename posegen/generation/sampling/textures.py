"""Draws textured materials, from the user's files or from procedural patterns."""

from pathlib import Path
from typing import Literal

import numpy as np

from posegen.generation.sampling.colours import draw_colour
from posegen.generation.sampling.floors import draw_floor
from posegen.generation.sampling.patterns import PATTERN_COUNT, procedural
from posegen.generation.sampling.streams import Random
from posegen.generation.sampling.texture_folders import read_folder
from posegen.generation.sampling.texture_images import read_photograph, read_set
from posegen.generation.sampling.texture_names import Role
from posegen.generation.scene import Material, Relief, Texture
from posegen.geometry.arrays import Array
from posegen.recipe.schema import Recipe


def draw_textured(
    rng: Random, recipe: Recipe, axes: Array, roughness: float = 0.8, on: Literal["body", "floor", "walls"] = "body"
) -> Material:
    """Draw a material with the user's texture or a procedural one. `axes` map a point to texture coordinates."""
    mapping = np.column_stack([axes, rng.random(2)])
    if recipe.textures and rng.random() < recipe.materials.photographs:
        return _draw_from_folder(rng, recipe.textures, mapping, roughness, small=on != "floor")
    if on != "body" and rng.random() >= recipe.materials.abstract:
        return draw_floor(rng, recipe.seed, mapping, upright=on == "walls")
    return _draw_abstract(rng, recipe.seed, mapping, roughness)


def _draw_from_folder(rng: Random, path: str, mapping: Array, roughness: float, small: bool) -> Material:
    folder = read_folder(path)
    choices = folder.choices(int(rng.integers(len(folder.groups))))
    choice = choices[rng.integers(len(choices))]
    palette = np.eye(3) * rng.uniform(0.7, 0.95)
    if isinstance(choice, Path):
        return Material(np.zeros(3), roughness, texture=Texture(read_photograph(choice), mapping, palette))
    patterns = read_set(choice, small)
    texture = Texture(patterns.colour, mapping * [[1], [patterns.aspect]], palette)
    if choice.find(Role.ROUGHNESS, Role.PACKED, Role.GLOSS):
        roughness = 1.0
    metallic = float(choice.find(Role.METALNESS, Role.PACKED) is not None)
    return Material(np.zeros(3), roughness, metallic, texture, relief=Relief(patterns.relief))


def _draw_abstract(rng: Random, seed: int, mapping: Array, roughness: float) -> Material:
    pattern = procedural(seed, int(rng.integers(PATTERN_COUNT)))
    mean = draw_colour(rng, saturation=rng.uniform(0.1, 0.6), darkest=0.45) * 0.8
    # Every channel changes brightness, the first the most, and each shifts the hue a little.
    brightness = rng.uniform([0.3, -0.5, -0.5], [1.2, 0.5, 0.5])
    palette = np.outer(mean, brightness) + rng.normal(0, 0.25 * rng.random() ** 3, (3, 3))
    palette /= max(float((np.abs(palette).sum(axis=1) / (2 * mean + 0.1)).max()), 1)
    return Material(mean - palette.sum(axis=1) / 2, roughness, texture=Texture(pattern, mapping, palette))
