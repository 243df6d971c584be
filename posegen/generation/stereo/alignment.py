"""Carries a stereo camera's disparities into another camera's image, as depth."""

import math

import numpy as np

from posegen.generation.stereo.device import StereoCamera
from posegen.geometry.arrays import Array, Depth, Pose
from posegen.geometry.camera import LEAST_RAY_Z, Camera
from posegen.runtime.jit import kernel

_JUMP = 1.5  # pixels of disparity: neighbours that differ by more lie on different surfaces
_ON_EDGE = 1e-3  # of a triangle's size: a pixel so near its edge lies in it


def aligned(disparity: Array, device: StereoCamera, camera: Camera, T_cam_left: Pose) -> Depth:
    """z at each pixel of `camera` of the nearest measured surface, and 0 where there is none."""
    to_cam = T_cam_left[:3, :3] @ np.linalg.inv(device.imager.K) * device.depth_at_unit_disparity
    points = _points(disparity, to_cam, T_cam_left[:3, 3].copy())
    if camera.lens is not None:
        points[~camera.in_field(points)] = np.nan
    pixels = camera.project(points)
    return _drawn(disparity, pixels, points, camera.width, camera.height)


@kernel
def _points(disparity: Array, to_cam: Array, shift: Array) -> Array:
    """(H, W, 3) in the other camera's frame: NaN without a disparity, or where z cannot be held."""
    points = np.full((*disparity.shape, 3), np.nan)
    for v in range(disparity.shape[0]):
        for u in range(disparity.shape[1]):
            if disparity[v, u] > 0:
                squared = 0.0
                for axis in range(3):
                    along = to_cam[axis, 0] * u + to_cam[axis, 1] * v + to_cam[axis, 2]
                    points[v, u, axis] = along / disparity[v, u] + shift[axis]
                    squared += points[v, u, axis] ** 2
                if points[v, u, 2] < LEAST_RAY_Z * math.sqrt(squared):
                    points[v, u, 2] = np.nan
    return points


@kernel
def _drawn(disparity: Array, pixels: Array, points: Array, width: int, height: int) -> Depth:
    """Rasterise the two triangles between each four neighbours."""
    depth = np.zeros((height, width), np.float32)
    for row in range(disparity.shape[0] - 1):
        for column in range(disparity.shape[1] - 1):
            for lower in range(2):
                a, b, c = (row + lower, column + lower), (row, column + 1), (row + 1, column)
                spread = max(disparity[a], disparity[b], disparity[c]) - min(disparity[a], disparity[b], disparity[c])
                za, zb, zc = points[a[0], a[1], 2], points[b[0], b[1], 2], points[c[0], c[1], 2]
                if spread > _JUMP or math.isnan(za + zb + zc):
                    continue
                ax, ay = pixels[a[0], a[1], 0], pixels[a[0], a[1], 1]
                bx, by = pixels[b[0], b[1], 0] - ax, pixels[b[0], b[1], 1] - ay
                cx, cy = pixels[c[0], c[1], 0] - ax, pixels[c[0], c[1], 1] - ay
                area = bx * cy - by * cx
                x0, x1 = _covered(ax, bx, cx, width)
                y0, y1 = _covered(ay, by, cy, height)
                for y in range(y0, y1):
                    for x in range(x0, x1):
                        to_b = ((x - ax) * cy - (y - ay) * cx) / area
                        to_c = ((y - ay) * bx - (x - ax) * by) / area
                        if to_b >= -_ON_EDGE and to_c >= -_ON_EDGE and to_b + to_c <= 1 + _ON_EDGE:
                            z = 1 / ((1 - to_b - to_c) / za + to_b / zb + to_c / zc)
                            if depth[y, x] == 0 or z < depth[y, x]:
                                depth[y, x] = z
    return depth


@kernel
def _covered(start: float, first: float, second: float, size: int) -> tuple[int, int]:
    """The range of pixels along one axis of a triangle with a corner at `start`, and the others at these offsets."""
    low = start + min(0.0, first, second) - _ON_EDGE
    high = start + max(0.0, first, second) + _ON_EDGE
    return math.ceil(min(max(low, 0.0), size)), math.floor(max(min(high, size - 1.0), -1.0)) + 1
