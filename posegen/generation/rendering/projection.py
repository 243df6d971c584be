"""A camera's matrices as the shaders take them, and where bodies fall in its image."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from posegen.generation.scene import View
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.transforms import pose, rotation
from posegen.runtime.jit import kernel

Nudge = tuple[float, float]  # pixels

_NEAR = 1e-4  # as in common.glsl
_MARGIN = 2  # pixels around a body's box, in both directions together


@dataclass(frozen=True)
class Projection:
    """The matrices between GL's camera frame and its window, clip coordinates and pixel rays."""

    size: tuple[int, int]
    to_window: Array
    to_clip: Array
    to_ray: Array

    def nudged(self, nudge: Nudge) -> Self:
        """The projection with the same rays, whose vertices land a little to one side."""
        shift = intrinsics(1, 1, 2 * nudge[0] / self.size[0], 2 * nudge[1] / self.size[1])
        return replace(self, to_clip=shift @ self.to_clip)


@lru_cache(8)
def projection_of(camera: Camera) -> Projection:
    """The matrices of a pinhole camera."""
    width, height = camera.width, camera.height
    # GL's rows count from the bottom, so mapping v to its y as it is leaves the image upright in memory.
    (fx, skew, cx), (_, fy, cy), _ = camera.K.astype(float).tolist()
    to_window = np.array([[fx, -skew, -(cx + 0.5)], [0, -fy, -(cy + 0.5)], [0, 0, -1]])
    to_clip = np.array([[2 / width, 0, -1], [0, 2 / height, -1], [0, 0, 1]]) @ to_window
    return Projection((width, height), to_window, to_clip, np.linalg.inv(to_window))


def shifted(view: View, dx: float, dy: float) -> View:
    """The view with its picture moved by a fraction of a pixel. A lens is turned instead, so that its rays are kept."""
    camera = view.camera
    if camera.lens is None:
        return replace(view, camera=camera.warped(intrinsics(1, 1, dx, dy), camera.width, camera.height))
    turn = np.array([dy / camera.K[1, 1], -dx / camera.K[0, 0], 0])
    return replace(view, T_world_cam=view.T_world_cam @ pose(rotation(turn, math.hypot(*turn))))


@kernel
def in_view(to_clip: Array, halves: Array, width: int, height: int) -> tuple[Array, Array, Array]:
    """Which bodies may show, their boxes in clip coordinates, and whether each lies wholly before the camera.

    Each body has a 3x4 matrix in `to_clip`, and the half sides of its box in `halves`.
    """
    shown, boxes = np.empty(len(halves), np.int64), np.empty((len(halves), 4), np.float32)
    clear, corner, count = np.empty(len(halves), np.bool_), np.empty(3), 0
    for body in range(len(halves)):
        left = top = nearest = np.inf
        right = bottom = farthest = -np.inf
        for signs in range(8):
            for row in range(3):
                corner[row] = to_clip[body, row, 3]
                for axis in range(3):
                    corner[row] += to_clip[body, row, axis] * halves[body, axis] * (1 - 2 * (signs >> axis & 1))
            x, y = corner[0] / corner[2], corner[1] / corner[2]
            nearest, farthest = min(nearest, corner[2]), max(farthest, corner[2])
            left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
        if nearest <= 0:
            left, top, right, bottom = -1.0, -1.0, 1.0, 1.0
        if farthest > 0 and max(left, top) < 1 and min(right, bottom) > -1:
            boxes[count, 0], boxes[count, 1] = max(left - _MARGIN / width, -1), max(top - _MARGIN / height, -1)
            boxes[count, 2], boxes[count, 3] = min(right + _MARGIN / width, 1), min(bottom + _MARGIN / height, 1)
            shown[count], clear[count] = body, nearest > 2 * _NEAR
            count += 1
    return shown[:count], boxes[:count], clear[:count]
