"""Cuts triangles by planes: to a convex region, or to the cells of a height map.

A plane is (nx, ny, nz, d), and keeps the points where n . p <= d.
"""

import numpy as np

from posegen.geometry.arrays import Array, Points
from posegen.runtime.jit import kernel


@kernel
def clipped_corners(triangles: Array, planes: Array) -> Points:
    """The corners of what the planes leave of the triangles."""
    polygon = np.empty((len(planes) + 4, 3))
    spare = np.empty((len(planes) + 4, 3))
    corners = []
    for triangle in triangles:
        count = _load(triangle, polygon)
        for plane in planes:
            count = _clip(polygon, count, plane[0], plane[1], plane[2], plane[3], spare)
            polygon, spare = spare, polygon
            if not count:
                break
        for corner in range(count):
            for axis in range(3):
                corners.append(polygon[corner, axis])
    return np.array(corners).reshape(-1, 3)


@kernel
def raise_heights(heights: Array, triangles: Array, ceiling: float) -> None:
    """Raise each cell to the highest point in it below `ceiling`. Cell [i, j] spans i to i + 1 and j to j + 1.

    Unlike rays, this misses no wall, however thin.
    """
    whole, strip, cell, spare = np.empty((12, 3)), np.empty((12, 3)), np.empty((12, 3)), np.empty((12, 3))
    for triangle in triangles:
        corners = _clip(spare, _load(triangle, spare), 0.0, 0.0, 1.0, ceiling, whole)
        first_row, last_row = _span(whole, corners, 0, heights.shape[0])
        for i in range(first_row, last_row):
            in_strip = _clip(whole, corners, 1.0, 0.0, 0.0, i + 1.0, spare)
            in_strip = _clip(spare, in_strip, -1.0, 0.0, 0.0, -1.0 * i, strip)
            first, last = _span(strip, in_strip, 1, heights.shape[1])
            for j in range(first, last):
                in_cell = _clip(strip, in_strip, 0.0, 1.0, 0.0, j + 1.0, spare)
                for corner in range(_clip(spare, in_cell, 0.0, -1.0, 0.0, -1.0 * j, cell)):
                    heights[i, j] = max(heights[i, j], cell[corner, 2])


@kernel
def _load(triangle: Array, polygon: Points) -> int:
    for corner in range(3):
        for axis in range(3):
            polygon[corner, axis] = triangle[corner, axis]
    return 3


@kernel
def _span(polygon: Points, count: int, axis: int, cells: int) -> tuple[int, int]:
    """The range of cells that a polygon reaches along an axis."""
    low = float(cells)
    high = -1.0
    for corner in range(count):
        low = min(low, polygon[corner, axis])
        high = max(high, polygon[corner, axis])
    return int(max(low, 0.0)), int(min(high + 1, cells))


@kernel
def _clip(polygon: Points, count: int, x: float, y: float, z: float, d: float, out: Points) -> int:
    """Write what one plane leaves of a convex polygon to `out`, and return the number of its corners."""
    kept = 0
    for i in range(count):
        j = i + 1 if i + 1 < count else 0
        here = polygon[i, 0] * x + polygon[i, 1] * y + polygon[i, 2] * z - d
        there = polygon[j, 0] * x + polygon[j, 1] * y + polygon[j, 2] * z - d
        if here <= 0 and kept < len(out):
            for axis in range(3):
                out[kept, axis] = polygon[i, axis]
            kept += 1
        if here * there < 0 and kept < len(out):
            for axis in range(3):
                out[kept, axis] = polygon[i, axis] + (polygon[j, axis] - polygon[i, axis]) * here / (here - there)
            kept += 1
    return kept
