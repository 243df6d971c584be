"""What is worked out once for a camera with a lens: each pixel's ray, and how much straight lines bend."""

import itertools
import math
from functools import cached_property, lru_cache

import numpy as np

from posegen.geometry.arrays import Array, Box
from posegen.geometry.camera import Camera

_TILE = 64
_BEND_STEPS = 128
_SAFETY = 1.5  # on the bends, which are sampled


class RayTable:
    """The unit rays of a camera's pixels on BOP's canvas, which are found a tile at a time, as they are asked for."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._origin = np.array([-camera.width, -camera.height] * 2)
        rows = math.ceil(3 * camera.height / _TILE)
        columns = math.ceil(3 * camera.width / _TILE)
        self._found = np.zeros((rows, columns), bool)
        self._rays = np.empty((rows * _TILE, columns * _TILE, 3), np.float32)  # Untouched pages take no memory.

    def window(self, box: Box) -> Array:
        """(H, W, 3) float32: the rays within a box of the canvas, with NaN beyond the lens's field."""
        x0, y0, x1, y1 = (box - self._origin).tolist()
        rows = range(y0 // _TILE, -(-y1 // _TILE))
        columns = range(x0 // _TILE, -(-x1 // _TILE))
        if not self._found[rows.start : rows.stop, columns.start : columns.stop].all():
            for row, column in itertools.product(rows, columns):
                if not self._found[row, column]:
                    self._fill(row, column)
        return self._rays[y0:y1, x0:x1]

    @cached_property
    def image(self) -> Array:
        """The rays of the image's own pixels."""
        return self.window((0, 0, self._camera.width, self._camera.height))

    @cached_property
    def bends(self) -> Array:
        """How far the image of a straight line may lie from its chord, in pixels.

        The first row is for each square radian of its length, and the second for each square pixel. Of N columns,
        column i holds for lines on which every unit vector has a z of at least 1 - 2 i / N.
        """
        assert self._camera.lens is not None
        step = 0.01
        polar = np.arccos(np.linspace(1, -1, 4 * _BEND_STEPS)).clip(0, max(self._camera.lens.field - step, 0))
        theta, phi, psi = np.meshgrid(polar, np.arange(8) * np.pi / 4, np.arange(6) * np.pi / 6, indexing="ij")
        middle = np.stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)], axis=-1)
        around = np.stack([-np.sin(phi), np.cos(phi), np.zeros_like(phi)], axis=-1)
        along = np.cos(psi)[..., None] * around + np.sin(psi)[..., None] * np.cross(around, middle)
        start, centre, end = (self._camera.project(middle + side * step * along) for side in (-1, 0, 1))
        chord = end - start
        offset = centre - start
        area = np.abs(chord[..., 0] * offset[..., 1] - chord[..., 1] * offset[..., 0])
        length = np.linalg.norm(chord, axis=-1) + 1e-12
        bends = np.array([area / length / (2 * step) ** 2, area / length**3])
        return _SAFETY * np.maximum.accumulate(bends.reshape(2, _BEND_STEPS, -1).max(axis=2), axis=1)

    def _fill(self, row: int, column: int) -> None:
        rows = np.arange(row * _TILE, (row + 1) * _TILE)
        columns = np.arange(column * _TILE, (column + 1) * _TILE)
        tile = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        self._rays[tile] = self._camera.directions(columns + self._origin[0], rows[:, None] + self._origin[1])
        self._found[row, column] = True


@lru_cache(12)
def ray_table(camera: Camera) -> RayTable:
    """The table of a camera that has a lens."""
    return RayTable(camera)
