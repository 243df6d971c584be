"""The surroundings above the floor, as a texture for rasterised metal to reflect."""

import math
from functools import lru_cache
from typing import Any

import cv2
import moderngl
import numpy as np

from posegen.generation.rendering.context import gl_context
from posegen.generation.scene import Panorama, Scene
from posegen.geometry import panoramas
from posegen.geometry.arrays import Array

DOME_LEVELS = 6  # of blur: each has twice that of the one before
_SIDE = 128
_BRIGHTEST = 12  # times the light on the floor. What is brighter is among the scene's lamps.


def reflects_surroundings(scene: Scene) -> bool:
    """Whether a scene has metal that is worth the cost of reading its panorama: any but that of random materials."""
    if scene.surroundings is None:
        return False
    metals = [body.material for body in scene.bodies if body.material.metallic]
    return any(scene.surroundings.photographed or metal.relief or metal.base_colour is None for metal in metals)


class Dome:
    """The upper half of a panorama, in stereographic projection. Its levels of blur lie above one another."""

    def __init__(self) -> None:
        self.texture: Any = gl_context().texture((_SIDE, _SIDE * DOME_LEVELS), 4, dtype="f4")
        self.texture.filter = moderngl.LINEAR, moderngl.LINEAR
        self.texture.repeat_x = self.texture.repeat_y = False

    def show(self, scene: Scene) -> dict[str, Any]:
        """Take a scene's surroundings, and return the uniforms with which light.frag reads them."""
        surroundings = scene.surroundings
        assert surroundings is not None
        self.texture.write(_levels(surroundings.panorama))
        return {"dome_turn": [math.cos(surroundings.turn), math.sin(surroundings.turn)], "dome_gain": surroundings.gain}


@lru_cache(8)
def _levels(panorama: Panorama) -> Array:
    radiance = cv2.resize(panorama.radiance, (4 * _SIDE, 2 * _SIDE), interpolation=cv2.INTER_AREA)
    radiance = np.minimum(radiance, np.float32(_BRIGHTEST * panoramas.irradiance(radiance).mean()))
    x, y = np.meshgrid(*[(np.arange(_SIDE, dtype=np.float32) + 0.5) * (2 / _SIDE) - 1] * 2)
    columns = -np.arctan2(y, x) % (2 * math.pi) * (2 * _SIDE / math.pi) - 0.5
    rows = np.arctan(np.minimum(np.hypot(x, y), 1)) * (4 * _SIDE / math.pi) - 0.5
    dome = cv2.remap(radiance, columns, np.maximum(rows, 0), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    levels = np.concatenate([cv2.GaussianBlur(dome, (0, 0), 0.6 * 2**level) for level in range(DOME_LEVELS)])
    return np.pad(levels, [(0, 0), (0, 0), (0, 1)])
