"""Draws a scene's lamps and surroundings."""

import math

import numpy as np

from posegen.generation.sampling.colours import draw_tint
from posegen.generation.sampling.streams import Random, draw_integer
from posegen.generation.sampling.workshops import WORKSHOP_COUNT, workshop
from posegen.generation.scene import Light, Surroundings
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import unit
from posegen.recipe.schema import Lighting


def draw_lights(rng: Random, lighting: Lighting) -> tuple[list[Light], Array]:
    """Draw lamps and the environment's colour, scaled as by automatic exposure, to show the floor at its albedo."""
    lamps = []
    for rank in range(draw_integer(rng, lighting.count)):
        azimuth = rng.uniform(0, 2 * math.pi)
        elevation = math.radians(rng.uniform(*lighting.elevation))
        direction = unit(np.array([math.cos(azimuth), math.sin(azimuth), math.tan(elevation)]))
        dimming = 1 + 1.5 * rank  # a key light, then fills
        colour = rng.uniform(*lighting.strength) * draw_tint(rng, lighting.tint) / dimming
        lamps.append(Light(direction, colour, rng.uniform(*lighting.softness)))
    environment = rng.uniform(*lighting.environment) * draw_tint(rng, lighting.tint)
    floor_light = environment + sum(lamp.colour * lamp.direction[2] for lamp in lamps)
    level = max(float(floor_light.mean()), 1e-9)
    return [Light(lamp.direction, lamp.colour / level, lamp.softness) for lamp in lamps], environment / level


def draw_workshop(rng: Random, seed: int, environment: Array) -> Surroundings:
    """Draw procedural surroundings that give the floor this light."""
    return Surroundings(workshop(seed, int(rng.integers(WORKSHOP_COUNT))), rng.uniform(0, 2 * math.pi), environment)
