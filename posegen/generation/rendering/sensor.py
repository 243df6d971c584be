"""What a real camera does to colour: it averages over each pixel, blurs and adds noise. Depth and ids are untouched."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from posegen.generation.rendering.renderer import render
from posegen.generation.scene import Scene, View
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera, intrinsics

_PLASTIC = 1.324717957244746  # Its inverse powers spread any number of points evenly over a square.
_NOISE_VALUES = 1 << 21


def develop(scene: Scene, view: View, rgbx: Array, samples: int, rng: np.random.Generator | None) -> Array:
    """`rgbx` is the render through the pixels' centres, which counts as the first sample if their number is odd."""
    if samples > 1:
        total = rgbx.astype(np.uint16) * (samples % 2)
        for pair in range(1, samples // 2 + 1):
            offset = (0.5 + pair / np.array([_PLASTIC, _PLASTIC**2])) % 1 - 0.5
            for dx, dy in (offset, -offset):  # In opposite pairs, so that the image does not shift.
                camera = Camera(intrinsics(1, 1, dx, dy) @ view.camera.K, view.camera.width, view.camera.height)
                total += render(scene, replace(view, camera=camera)).rgbx
        rgbx = cv2.convertScaleAbs(total, alpha=1 / samples)
    if view.blur > 0.2:
        rgbx = cv2.GaussianBlur(rgbx, (0, 0), view.blur)
    if view.noise and rng is not None:
        # Shot noise grows with the root of the light, which gamma encoding makes nearly even.
        table, rows = _unit_noise(), rng.integers(_NOISE_VALUES - rgbx[0].size, size=len(rgbx))
        noise = np.lib.stride_tricks.sliding_window_view(table, rgbx[0].size)[rows].reshape(rgbx.shape)
        rgbx = cv2.addWeighted(rgbx, 1, noise, view.noise / 32, -4 * view.noise)
    return rgbx


@cache
def _unit_noise() -> Array:
    """Normal values about 128, with a standard deviation of 32."""
    return np.clip(np.random.default_rng(0).normal(128.5, 32, _NOISE_VALUES), 0, 255).astype(np.uint8)
