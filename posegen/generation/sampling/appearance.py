"""Draws materials and the camera's exposure."""

import numpy as np

from posegen.generation.sampling.colours import draw_colour, draw_tint
from posegen.generation.sampling.layout import UnplacedBody, uniform_rotation
from posegen.generation.sampling.streams import Random
from posegen.generation.sampling.textures import draw_textured
from posegen.generation.scene import Material
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh
from posegen.recipe.schema import Recipe, Sensor


def draw_material(rng: Random, recipe: Recipe, body: UnplacedBody) -> Material:
    """Draw a body's material. An object keeps its own colours, and whatever its entry in the recipe fixes."""
    if body.material is not None:
        return body.material
    roughness = rng.uniform(*recipe.materials.roughness)
    metallic = float(rng.random() < recipe.materials.metal)
    colour = (
        draw_colour(rng, saturation=0.3, darkest=0.65) if metallic else draw_colour(rng, saturation=1.0, darkest=0.25)
    )
    if body.model is None:
        if rng.random() < 0.5:
            return Material(colour, roughness, metallic)
        axes = uniform_rotation(rng)[:2] / (body.size * rng.uniform(1, 4))
        return draw_textured(rng, recipe, axes, roughness)
    keeps_colours = has_colours(body.mesh) and not recipe.materials.recolour
    if keeps_colours:
        metallic = 0.0
    spec = body.model.source.spec
    if spec.roughness is not None:
        roughness = _draw_own(rng, spec.roughness)
    if spec.metallic is not None:
        metallic = _draw_own(rng, spec.metallic)
    if spec.colour is not None and len(spec.colour) == 2:
        first, second = np.array(spec.colour)
        return Material(first + _draw_own(rng, [0, 1]) * (second - first), roughness, metallic)
    return Material(None if keeps_colours else colour, roughness, metallic)


def _draw_own(rng: Random, value: float | list[float]) -> float:
    """An object's own value. A range draws from a new stream, which leaves the other bodies' materials alone."""
    if isinstance(value, list):
        return float(rng.spawn(1)[0].uniform(value[0], value[1]))
    return value


def has_colours(mesh: Mesh) -> bool:
    """Whether a mesh has vertex colours or a texture."""
    return mesh.colours is not None or mesh.texture is not None


def draw_gain(rng: Random, sensor: Sensor) -> Array:
    """Draw an exposure and a white balance, as a linear factor for each channel."""
    return np.asarray(2 ** rng.uniform(*sensor.exposure) * draw_tint(rng, sensor.white_balance))
