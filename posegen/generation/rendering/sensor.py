"""The sensor model: the blur and noise that a real camera adds to any renderer's colour. Depth and ids are exact."""

from functools import cache

import cv2
import numpy as np

from posegen.generation.scene import View
from posegen.geometry.arrays import Array, Image

_MIN_BLUR = 0.2  # pixels
_NOISE_VALUES = 1 << 21


def develop(rgbx: Image, view: View, rng: np.random.Generator | None) -> Image:
    """Apply a view's blur and noise to a colour renderer's image. Only noise needs `rng`.

    A mono view's result has one channel.
    """
    if rgbx.dtype != np.uint8:
        rgbx = _encoded(rgbx * view.gain.astype(np.float32))
    if view.mono:
        rgbx = cv2.cvtColor(rgbx, cv2.COLOR_RGBA2GRAY)
    if view.blur > _MIN_BLUR:
        rgbx = cv2.GaussianBlur(rgbx, (0, 0), view.blur)
    if view.noise and rng is not None:
        # Shot noise grows with the root of the light, which gamma encoding makes nearly even.
        row_size = rgbx[0].size
        starts = rng.integers(_NOISE_VALUES - row_size, size=len(rgbx))
        noise = np.lib.stride_tricks.sliding_window_view(_unit_noise(), row_size)[starts].reshape(rgbx.shape)
        rgbx = cv2.addWeighted(rgbx, 1, noise, view.noise / 32, -4 * view.noise)
    return rgbx


def _encoded(radiance: Array) -> Image:
    """The tone curve of common.glsl."""
    encoded = np.minimum(cv2.pow(np.maximum(radiance, 0), 1 / 2.2), 1.25)
    encoded -= np.maximum(encoded - 0.75, 0) ** 2
    return np.asarray(cv2.cvtColor(cv2.convertScaleAbs(encoded, alpha=255), cv2.COLOR_RGB2RGBA))


@cache
def _unit_noise() -> Array:
    """Normal values about 128, with a standard deviation of 32."""
    return np.clip(np.random.default_rng(0).normal(128.5, 32, _NOISE_VALUES), 0, 255).astype(np.uint8)
