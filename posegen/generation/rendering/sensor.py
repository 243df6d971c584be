"""The camera model: what a lens, a shutter and a sensor do to any renderer's colour. Depth and ids stay exact."""

from functools import cache, lru_cache

import cv2
import numpy as np

from posegen.generation.rendering import tone
from posegen.generation.rendering.motion_blur import Streaks, smeared
from posegen.generation.scene import View
from posegen.geometry.arrays import Array, Image
from posegen.geometry.camera import Camera
from posegen.runtime.jit import kernel

_MIN_BLUR = 0.2  # pixels
_NOISE_VALUES = 1 << 21
_NOISE_MEAN = 128
_NOISE_SIGMA = 32


def develop(colour: Array, view: View, rng: np.random.Generator | None = None, streaks: Streaks | None = None) -> Image:
    """Turn a colour renderer's result into the camera's picture: RGBX, or one channel for a mono view.

    `colour` is linear float32 light, or 8-bit RGBX that has had the view's gain and the tone curve already. Only noise
    needs `rng`, and only motion blur `streaks`.
    """
    picture = _exposed(colour, view, streaks)
    if view.mono:
        picture = cv2.cvtColor(picture, cv2.COLOR_RGBA2GRAY)
    if view.blur > _MIN_BLUR:
        picture = cv2.GaussianBlur(picture, (0, 0), view.blur)
    if rng is None:
        return picture
    if view.shot_noise or view.read_noise:
        table = _noisy_levels(view.shot_noise, view.read_noise)
        picture = _looked_up(table, picture.ravel(), _noise_like(picture, rng).ravel()).reshape(picture.shape)
    if view.noise:
        weight = view.noise / _NOISE_SIGMA
        picture = cv2.addWeighted(picture, 1, _noise_like(picture, rng), weight, -_NOISE_MEAN * weight)
    return picture


def _exposed(colour: Array, view: View, streaks: Streaks | None) -> Image:
    """Apply motion blur, gain and vignetting in linear light, and then the tone curve."""
    gain = view.gain
    if colour.dtype == np.uint8:
        if streaks is None and not view.vignetting:
            return colour
        colour = tone.decode(colour)
        gain = np.ones(3)
    if streaks is not None:
        colour = smeared(colour, streaks)
    return tone.encode(colour, gain, _falloff(view.camera, view.vignetting) if view.vignetting else None)


def _falloff(camera: Camera, vignetting: float) -> Array:
    """The share of the light that reaches each pixel: the cos^4 law, scaled to lose so much in the farthest corner."""
    K = camera.K
    across = ((np.arange(camera.width) - K[0, 2]) / K[0, 0]) ** 2
    down = ((np.arange(camera.height) - K[1, 2]) / K[1, 1]) ** 2
    scale = ((1 - vignetting) ** -0.5 - 1) / (across.max() + down.max())
    secant_squared = np.add.outer((1 + scale * down).astype(np.float32), (scale * across).astype(np.float32))
    return np.asarray(np.reciprocal(np.square(secant_squared, out=secant_squared), out=secant_squared))


@lru_cache(8)
def _noisy_levels(shot_noise: float, read_noise: float) -> Array:
    """By grey level and value of `_unit_noise`, the level that is read once the noise is added to the light."""
    light = tone.light_by_level()[:, None]
    deviates = (np.arange(256, dtype=np.float32) - _NOISE_MEAN) / _NOISE_SIGMA
    sigma = np.sqrt(shot_noise**2 * light + read_noise**2)
    return tone.levels_of(light + sigma * deviates).round().astype(np.uint8)


@kernel
def _looked_up(table: Array, levels: Array, noise: Array) -> Image:
    noisy = np.empty_like(levels)
    for i in range(len(levels)):
        noisy[i] = table[levels[i], noise[i]]
    return noisy


def _noise_like(picture: Image, rng: np.random.Generator) -> Array:
    """A value of `_unit_noise` for each of a picture's. Each row is a random stretch of it."""
    row_size = picture[0].size
    starts = rng.integers(_NOISE_VALUES - row_size, size=len(picture))
    return np.asarray(np.lib.stride_tricks.sliding_window_view(_unit_noise(), row_size)[starts].reshape(picture.shape))


@cache
def _unit_noise() -> Array:
    """Normal values, as bytes."""
    values = np.random.default_rng(0).normal(_NOISE_MEAN + 0.5, _NOISE_SIGMA, _NOISE_VALUES)
    return np.clip(values, 0, 255).astype(np.uint8)
