"""Draws a scene's lamps and surroundings."""

import math
from dataclasses import replace

import numpy as np

from posegen.generation.sampling.colours import draw_tint
from posegen.generation.sampling.hdri import WHITE, HdriFile, load_hdri
from posegen.generation.sampling.streams import Random, draw_integer
from posegen.generation.sampling.workshops import WORKSHOP_COUNT, workshop
from posegen.generation.scene import Light, Material, Scene, Surroundings, Texture
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import pose, rotation, unit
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
    strength = rng.uniform(*lighting.environment)
    tint = draw_tint(rng, lighting.tint)
    lamp_light = sum((lamp.colour for lamp in lamps), np.zeros(3))
    if lamp_light.any():  # Most of it is the lamps' light, bounced. Metal shows it alone, and would seem coloured.
        tint = (tint + 2 * lamp_light / lamp_light.mean()) / 3
    environment = strength * tint
    floor_light = environment + sum(lamp.colour * lamp.direction[2] for lamp in lamps)
    level = max(float(floor_light.mean()), 1e-9)
    return [Light(lamp.direction, lamp.colour / level, lamp.softness) for lamp in lamps], environment / level


def draw_workshop(rng: Random, seed: int, environment: Array) -> Surroundings:
    """Draw procedural surroundings that give the floor this light."""
    return Surroundings(workshop(seed, int(rng.integers(WORKSHOP_COUNT))), rng.uniform(0, 2 * math.pi), environment)


def under_hdri(rng: Random, scene: Scene, files: list[HdriFile], lighting: Lighting) -> Scene:
    """The scene with one of the user's panoramas, turned at random, in place of its lamps and walls."""
    hdri = load_hdri(files[rng.integers(len(files))])
    turn = rng.uniform(0, 2 * math.pi)
    gain = draw_tint(rng, lighting.tint)
    R_world_panorama = rotation([0, 0, 1], turn)
    lights = [Light(R_world_panorama @ lamp.direction, lamp.colour * gain, lamp.softness) for lamp in hdri.lamps]
    backdrop = Texture(hdri.picture, pose(R_world_panorama.T)[:2], np.diag(WHITE * gain ** (1 / 2.2)))
    walls = Material(np.minimum(backdrop.palette @ hdri.picture.mean, 1))
    return replace(
        scene,
        lights=lights,
        environment=hdri.environment * gain,
        room=replace(scene.room, walls=walls, backdrop=backdrop),
        surroundings=Surroundings(hdri.panorama, turn, gain, photographed=True),
    )
