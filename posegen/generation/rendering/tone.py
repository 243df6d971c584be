"""The camera's tone curve, between linear light and grey levels. common.glsl has it too."""

import math
from functools import cache

import cv2
import numpy as np

from posegen.generation.rendering.shadows import GAMMA
from posegen.geometry.arrays import Array, Image
from posegen.runtime.jit import kernel

KNEE = 0.75  # Above it, encoded values roll off towards white.
TOP = 1.25
POOL_FADE, POOL_LEAST = 0.55, 0.7  # Lamps are not infinitely far: brightness falls away from a pool of light.
_ROOTS = 4095  # The table of levels is indexed by the root of the light, which spaces them nearly evenly.
_BRIGHTEST = TOP**GAMMA


def levels_of(light: Array) -> Array:
    """The grey levels of any linear light, unrounded."""
    encoded = np.minimum(np.maximum(light, 0) ** (1 / GAMMA), TOP)
    return np.asarray(255 * (encoded - np.maximum(encoded - KNEE, 0) ** 2))


@cache
def light_by_level() -> Array:
    """The linear light that each of the 256 grey levels stands for."""
    level = np.arange(256) / 255
    encoded = np.where(level > KNEE, TOP - np.sqrt(1 - level), level)
    return np.asarray(encoded**GAMMA, np.float32)


def decode(rgbx: Image) -> Array:
    """The linear light of a picture, as float32 RGB. What was too bright for it stays cut off."""
    return np.asarray(cv2.LUT(cv2.cvtColor(rgbx, cv2.COLOR_RGBA2RGB), light_by_level()))


def encode(light: Array, gain: Array, falloff: Array | None = None) -> Image:
    """The RGBX picture of linear RGB, times a gain for each channel and a falloff for each pixel."""
    height, width = light.shape[:2]
    scale = np.tile(gain * _ROOTS**2 / _BRIGHTEST, width).astype(np.float32)
    if falloff is not None:
        light = cv2.multiply(light, cv2.cvtColor(falloff, cv2.COLOR_GRAY2RGB))
    rgb = _looked_up(np.ascontiguousarray(light, np.float32).reshape(height, -1), scale, _level_by_root())
    return np.asarray(cv2.cvtColor(rgb.reshape(height, width, 3), cv2.COLOR_RGB2RGBA))


@cache
def _level_by_root() -> Array:
    return levels_of(np.linspace(0, 1, _ROOTS + 1) ** 2 * _BRIGHTEST).round().astype(np.uint8)


@kernel
def _looked_up(rows: Array, scale: Array, table: Array) -> Array:
    levels = np.empty(rows.shape, np.uint8)
    roots = np.empty(len(scale), np.uint16)
    zero, top = np.float32(0), np.float32(_ROOTS**2)
    for y in range(len(rows)):
        row = rows[y]
        for i in range(len(scale)):  # On its own, this loop is vectorised.
            value = row[i] * scale[i]
            value = value if value > zero else zero  # NaN is black too.
            roots[i] = np.int32(math.sqrt(value if value < top else top) + np.float32(0.5))
        for i in range(len(scale)):
            levels[y, i] = table[roots[i]]
    return levels
