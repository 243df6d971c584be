"""The exact rasteriser's way through a lens: each pixel's true ray is cast at the faces whose footprints hold it."""

import math
from typing import Any

import numpy as np

from posegen.geometry.arrays import Array, Box, Points
from posegen.geometry.camera import LEAST_RAY_Z, Camera
from posegen.geometry.footprints import footprints
from posegen.geometry.ray_table import ray_table
from posegen.runtime.jit import kernel

NO_DEPTH = 1e9  # 1 / z on a pixel that shows the mesh, but looks too far sideways to have a depth
_BEND = 0.25  # pixels


def cast(points_cam: Points, faces: Array, camera: Camera, box: Box) -> tuple[int, int, Array]:
    """The first column and row of a window of `box` that holds the mesh, and 1 / z in it, with 0 off the mesh."""
    found = footprints(points_cam, faces, camera, box, _BEND)
    if not len(found.faces):
        return 0, 0, np.zeros((0, 0), np.float32)
    x0, y0, x1, y1 = _extent(found.corners, np.array(box))
    inverse_depth = np.zeros((y1 - y0, x1 - x0), np.float32)
    rays = ray_table(camera).window((x0, y0, x1, y1))
    _cast(points_cam, faces, found.corners, found.faces, rays, x0, y0, inverse_depth)
    return x0, y0, inverse_depth


@kernel
def _extent(corners: Array, box: Array) -> tuple[int, int, int, int]:
    u0 = v0 = np.inf
    u1 = v1 = -np.inf
    for i in range(len(corners)):
        for corner in range(3):
            u0, u1 = min(u0, corners[i, corner, 0]), max(u1, corners[i, corner, 0])
            v0, v1 = min(v0, corners[i, corner, 1]), max(v1, corners[i, corner, 1])
    return (
        int(max(np.ceil(u0), box[0])),
        int(max(np.ceil(v0), box[1])),
        int(min(np.floor(u1) + 1, box[2])),
        int(min(np.floor(v1) + 1, box[3])),
    )


@kernel
def _cast(
    points: Points, faces: Array, corners: Array, owners: Array, rays: Array, x0: int, y0: int, out: Array
) -> None:
    """Draw both sides of every face. Neighbours share the planes through their edges to the bit, so leave no gap."""
    height, width = out.shape
    for i in range(len(owners)):
        a, b, c = np.uint32(faces[owners[i], 0]), np.uint32(faces[owners[i], 1]), np.uint32(faces[owners[i], 2])
        first, second, third = _cross(points, b, c), _cross(points, c, a), _cross(points, a, b)
        volume = first[0] * points[a, 0] + first[1] * points[a, 1] + first[2] * points[a, 2]
        if volume == 0:
            continue
        side = math.copysign(1.0, volume)
        top = max(np.ceil(min(corners[i, 0, 1], corners[i, 1, 1], corners[i, 2, 1])) - y0, 0)
        bottom = min(np.floor(max(corners[i, 0, 1], corners[i, 1, 1], corners[i, 2, 1])) - y0 + 1, height)
        left = min(corners[i, 0, 0], corners[i, 1, 0], corners[i, 2, 0])
        right = max(corners[i, 0, 0], corners[i, 1, 0], corners[i, 2, 0])
        narrow = right - left < 4
        for y in range(np.uint32(top), np.uint32(max(bottom, 0))):
            if not narrow:
                left, right = _span(corners, i, float(y + y0))
            start, stop = max(np.ceil(left) - x0, 0), min(np.floor(right) - x0 + 1, width)
            for x in range(np.uint32(min(start, width)), np.uint32(max(stop, 0))):
                rx, ry, rz = float(rays[y, x, 0]), float(rays[y, x, 1]), float(rays[y, x, 2])
                wa = side * (first[0] * rx + first[1] * ry + first[2] * rz)
                wb = side * (second[0] * rx + second[1] * ry + second[2] * rz)
                wc = side * (third[0] * rx + third[1] * ry + third[2] * rz)
                if (wa >= 0) & (wb >= 0) & (wc >= 0):
                    z = wa * points[a, 2] + wb * points[b, 2] + wc * points[c, 2]
                    inverse = (wa + wb + wc) / z if rz >= LEAST_RAY_Z else NO_DEPTH
                    if inverse > out[y, x]:
                        out[y, x] = inverse


@kernel
def _cross(points: Points, p: Any, q: Any) -> tuple[float, float, float]:
    return (
        points[p, 1] * points[q, 2] - points[p, 2] * points[q, 1],
        points[p, 2] * points[q, 0] - points[p, 0] * points[q, 2],
        points[p, 0] * points[q, 1] - points[p, 1] * points[q, 0],
    )


@kernel
def _span(corners: Array, i: int, v: float) -> tuple[float, float]:
    """The least and greatest column of a footprint in one row."""
    left, right = 1e9, -1e9
    for edge in range(3):
        u0, v0 = corners[i, edge - 1, 0], corners[i, edge - 1, 1]
        u1, v1 = corners[i, edge, 0], corners[i, edge, 1]
        if min(v0, v1) <= v <= max(v0, v1) and v0 != v1:
            u = u0 + (v - v0) / (v1 - v0) * (u1 - u0)
            left, right = min(left, u), max(right, u)
    return left, right
