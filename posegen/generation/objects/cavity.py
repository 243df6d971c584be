"""Finds the hollow of a container: the space that water would fill, if poured in from above."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from posegen.geometry.arrays import Array, Points
from posegen.geometry.clipping import raise_heights

_CELLS = 128  # along the longer side
_DEEP = 0.25  # of the greatest depth: a shallower pool, such as a groove in the rim, is no part of the cavity
_SIDES = 8
_CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], bool)


@dataclass(frozen=True)
class Cavity:
    """A height map, and the water that it holds."""

    low: Array  # x and y of the map's corner
    cell: float
    heights: Array
    depths: Array  # of the water; 0 outside the cavity

    @classmethod
    def of(cls, triangles: Array, low: Array, high: Array) -> Self:
        """The cavity of what lies in a box, whose bottom holds water, as the table under a perforated crate would."""
        cell = float((high - low)[:2].max()) / _CELLS
        corner = low[:2] - 1.5 * cell
        heights = np.full(np.ceil((high[:2] - corner) / cell).astype(int) + 1, float(low[2]))
        raise_heights(heights, (triangles - [*corner, 0]) / [cell, cell, 1], float(high[2]))
        level = heights.copy()
        level[1:-1, 1:-1] = heights.max()
        while True:
            drained = np.maximum(ndimage.minimum_filter(level, footprint=_CROSS), heights)
            if np.array_equal(drained, level):
                break
            level = drained
        depths = level - heights
        pools, count = ndimage.label(depths > 1e-3 * cell)
        deepest = np.asarray(ndimage.maximum(depths, pools, np.arange(count + 1)))
        return cls(corner, cell, heights, np.where((pools > 0) & (deepest[pools] > _DEEP * depths.max()), depths, 0))

    def around(self, point: Array) -> "Cavity":
        """Only the pool that is nearest to a point."""
        if not self.area:
            return self
        pools, _ = ndimage.label(self.depths > 0)
        nearest = np.linalg.norm(self._wet_points - point[:2], axis=1).argmin()
        depths = np.where(pools == pools[pools > 0][nearest], self.depths, 0)
        return Cavity(self.low, self.cell, self.heights, depths)

    @property
    def area(self) -> float:
        return np.count_nonzero(self.depths) * self.cell**2

    @property
    def volume(self) -> float:
        return float(self.depths.sum()) * self.cell**2

    @cached_property
    def bounds(self) -> Array:
        """The lowest and highest corner of the water's bounding box."""
        wet = self.depths > 0
        low = [*self._wet_points.min(axis=0) - self.cell / 2, self.heights[wet].min()]
        high = [*self._wet_points.max(axis=0) + self.cell / 2, (self.heights + self.depths)[wet].max()]
        return np.array([low, high])

    @cached_property
    def sides(self) -> Array:
        """Lines (nx, ny, d) that enclose the opening, with n . p <= d inside. The first follows its longest edge."""
        corners = self._wet_points[ConvexHull(self._wet_points, qhull_options="QJ").vertices]
        x, y = max(np.roll(corners, 1, axis=0) - corners, key=lambda edge: math.hypot(*edge))
        angles = math.atan2(-x, y) + np.arange(_SIDES) * 2 * math.pi / _SIDES
        normals = np.column_stack([np.cos(angles), np.sin(angles)])
        return np.column_stack([normals, (corners @ normals.T).max(axis=0) + self.cell / 2])

    def covers(self, points: Points, margin: int = 1) -> Array:
        """Whether each point lies over the water, or within so many cells of it."""
        cells = np.floor((points[:, :2] - self.low) / self.cell).astype(int)
        on_map = np.clip(cells, 0, np.array(self.depths.shape) - 1)
        beyond = np.abs(cells - on_map).max(axis=1)
        return np.asarray(self._cells_from_water[on_map[:, 0], on_map[:, 1]] + beyond <= margin)

    def tops(self, lows: Array, highs: Array) -> list[float]:
        """The greatest height within each rectangle."""
        cells = np.maximum((np.hstack([lows, highs]) - np.tile(self.low, 2)) // self.cell, 0).astype(int).tolist()
        bottom = self.bounds[0, 2]
        return [self.heights[i0 : i1 + 1, j0 : j1 + 1].max(initial=bottom) for i0, j0, i1, j1 in cells]

    @cached_property
    def _cells_from_water(self) -> Array:
        return np.asarray(ndimage.distance_transform_cdt(self.depths <= 0))

    @cached_property
    def _wet_points(self) -> Array:
        return np.asarray(self.low + (np.argwhere(self.depths > 0) + 0.5) * self.cell)
