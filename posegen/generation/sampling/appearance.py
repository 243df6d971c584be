"""Draws materials, lights, the room and the camera's exposure."""

import colorsys
import math
from functools import lru_cache
from pathlib import Path

import numpy as np

from posegen.generation.sampling.layout import UnplacedBody, uniform_rotation
from posegen.generation.sampling.patterns import PATTERN_COUNT, procedural
from posegen.generation.sampling.photographs import list_photographs, read_photograph
from posegen.generation.sampling.streams import Random, draw_integer
from posegen.generation.scene import Light, Material, Pattern, Room, Texture
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import unit
from posegen.recipe.schema import Lighting, Recipe, Sensor

_WARM_TO_COOL = np.array([1.0, 0.0, -1.3])


def draw_material(rng: Random, recipe: Recipe, body: UnplacedBody) -> Material:
    """Draw a body's material. An object keeps its own colours, and whatever its entry in the recipe fixes."""
    if body.material is not None:
        return body.material
    roughness = rng.uniform(*recipe.materials.roughness)
    metallic = float(rng.random() < recipe.materials.metal)
    colour = _colour(rng, saturation=0.3, darkest=0.65) if metallic else _colour(rng, saturation=1.0, darkest=0.25)
    if body.model is None:
        if rng.random() < 0.5:
            return Material(colour, roughness, metallic)
        axes = uniform_rotation(rng)[:2] / (body.size * rng.uniform(1, 4))
        return _textured(rng, recipe, axes, roughness)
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


def draw_lights(rng: Random, lighting: Lighting) -> tuple[list[Light], Array]:
    """Draw lamps and the environment's colour, scaled as by automatic exposure, to show the floor at its albedo."""
    lamps = []
    for rank in range(draw_integer(rng, lighting.count)):
        azimuth = rng.uniform(0, 2 * math.pi)
        elevation = math.radians(rng.uniform(*lighting.elevation))
        direction = unit(np.array([math.cos(azimuth), math.sin(azimuth), math.tan(elevation)]))
        dimming = 1 + 1.5 * rank  # a key light, then fills
        colour = rng.uniform(*lighting.strength) * _tint(rng, lighting.tint) / dimming
        lamps.append(Light(direction, colour, rng.uniform(*lighting.softness)))
    environment = rng.uniform(*lighting.environment) * _tint(rng, lighting.tint)
    floor_light = environment + sum(lamp.colour * lamp.direction[2] for lamp in lamps)
    level = max(float(floor_light.mean()), 1e-9)
    return [Light(lamp.direction, lamp.colour / level, lamp.softness) for lamp in lamps], environment / level


def draw_room(rng: Random, recipe: Recipe, low: Array, high: Array, distance: float) -> Room:
    """Draw a room around the box from `low`, on its floor, to `high`. Textures suit a camera at `distance`."""
    margin = distance * rng.uniform(0.1, 0.6, (2, 3)) * [[1, 1, 0], [1, 1, 1]]
    turn = rng.uniform(0, 2 * math.pi)
    turned = np.array([[math.cos(turn), math.sin(turn), 0], [-math.sin(turn), math.cos(turn), 0]])
    floor = _textured(rng, recipe, turned / (distance * rng.uniform(0.7, 1.8)))
    walls = _textured(rng, recipe, np.eye(2, 3) / (distance * rng.uniform(2, 4)))
    pool = (low + high)[:2] / 2 + distance * rng.uniform(-0.7, 0.7, 2)
    return Room(low - margin[0], high + margin[1], floor, walls, np.append(pool, distance * rng.uniform(1.5, 4)))


def draw_gain(rng: Random, sensor: Sensor) -> Array:
    """Draw an exposure and a white balance, as a linear factor for each channel."""
    return np.asarray(2 ** rng.uniform(*sensor.exposure) * _tint(rng, sensor.white_balance))


def _tint(rng: Random, amount: float) -> Array:
    """Mostly warmer or cooler, with a little green or magenta."""
    tint = np.exp(amount * (rng.uniform(-1, 1) * _WARM_TO_COOL + rng.uniform(-0.25, 0.25, 3)))
    return np.asarray(tint / tint.mean())


def _colour(rng: Random, saturation: float, darkest: float) -> Array:
    return np.array(colorsys.hsv_to_rgb(rng.random(), saturation * 0.9 * rng.random(), rng.uniform(darkest, 0.92)))


@lru_cache(24)
def _photograph(path: Path) -> Pattern:
    return Pattern(read_photograph(path))


def _textured(rng: Random, recipe: Recipe, axes: Array, roughness: float = 0.8) -> Material:
    """Draw a material with a photograph or a procedural pattern. `axes` map a point to texture coordinates."""
    mapping = np.column_stack([axes, rng.random(2)])
    if recipe.textures and rng.random() < recipe.materials.photographs:
        paths = list_photographs(recipe.textures)
        pattern = _photograph(paths[rng.integers(len(paths))])
        palette = np.eye(3) * rng.uniform(0.7, 0.95)
        return Material(np.zeros(3), roughness, texture=Texture(pattern, mapping, palette))
    pattern = procedural(recipe.seed, int(rng.integers(PATTERN_COUNT)))
    mean = _colour(rng, saturation=rng.uniform(0.1, 0.6), darkest=0.45) * 0.8
    # Every channel changes brightness, the first the most, and each shifts the hue a little.
    brightness = rng.uniform([0.3, -0.5, -0.5], [1.2, 0.5, 0.5])
    palette = np.outer(mean, brightness) + rng.normal(0, 0.25 * rng.random() ** 3, (3, 3))
    palette /= max(float((np.abs(palette).sum(axis=1) / (2 * mean + 0.1)).max()), 1)
    return Material(mean - palette.sum(axis=1) / 2, roughness, texture=Texture(pattern, mapping, palette))
