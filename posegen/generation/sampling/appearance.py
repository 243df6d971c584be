"""Draws materials and the camera's exposure."""

from dataclasses import replace

import numpy as np

from posegen.generation.sampling.colours import draw_colour, draw_tint
from posegen.generation.sampling.layout import UnplacedBody, uniform_rotation
from posegen.generation.sampling.materials import draw_metal, draw_metal_colour, draw_named, with_finish
from posegen.generation.sampling.streams import Random
from posegen.generation.sampling.textures import draw_textured
from posegen.generation.scene import Material
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh
from posegen.recipe.schema import MATERIALS_OF_ANY_COLOUR, Recipe, Sensor


def draw_material(rng: Random, recipe: Recipe, body: UnplacedBody) -> Material:
    """Draw a body's material. An object keeps its own colours, and whatever its entry in the recipe fixes."""
    material = body.material or _draw_random(rng, recipe, body)
    spec = body.model.source.spec if body.model else None
    names = spec.material if spec else None
    if body.is_container:
        names = recipe.placement.container_material
    if names:
        material = draw_named(rng.spawn(1)[0], recipe.seed, names)
        if material.name in MATERIALS_OF_ANY_COLOUR and _keeps_colours(recipe, body):
            material = replace(material, base_colour=None)
    elif body.mesh.finish is not None and not recipe.materials.recolour:
        material = with_finish(material, body.mesh.finish)
    elif body.material is not None:
        return material
    if spec is None:
        return material
    if spec.metallic is not None:
        metallic = _draw_own(rng, spec.metallic)
        if not names and metallic >= 0.5:
            metal = draw_metal(rng.spawn(1)[0], recipe.seed)
            if material.base_colour is None:
                metal = replace(metal, base_colour=None, name=None)
            material = replace(metal, roughness=_metal_roughness(rng.spawn(1)[0].random(), recipe))
        material = replace(material, metallic=metallic)
    if spec.roughness is not None:
        material = replace(material, roughness=_draw_own(rng, spec.roughness))
    if spec.colour is not None and len(spec.colour) == 2:
        first, second = np.array(spec.colour)
        return replace(material, base_colour=first + _draw_own(rng, [0, 1]) * (second - first))
    if spec.colour is not None and names:
        return replace(material, base_colour=np.array(spec.colour))
    return material


def _draw_random(rng: Random, recipe: Recipe, body: UnplacedBody) -> Material:
    """The material of a body that is given none. It has no relief, which would slow every rasterised frame."""
    share = rng.random()
    low, high = recipe.materials.roughness
    material = Material(roughness=low + share * (high - low))
    is_metal = rng.random() < recipe.materials.metal
    colour = draw_colour(rng, saturation=1.0, darkest=0.25)
    if body.model is None and rng.random() >= 0.5:
        axes = uniform_rotation(rng)[:2] / (body.size * rng.uniform(1, 4))
        return draw_textured(rng, recipe, axes, material.roughness)
    if body.model is not None and _keeps_colours(recipe, body):
        return material
    if is_metal:
        return Material(draw_metal_colour(rng.spawn(1)[0]), _metal_roughness(share, recipe), metallic=1.0)
    return replace(material, base_colour=colour)


def _metal_roughness(share: float, recipe: Recipe) -> float:
    """A roughness in the smoothest third of the recipe's range, since metal that is rougher looks like grey paint."""
    low, high = recipe.materials.roughness
    return low + share * (high - low) / 3


def _keeps_colours(recipe: Recipe, body: UnplacedBody) -> bool:
    return has_colours(body.mesh) and not recipe.materials.recolour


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
