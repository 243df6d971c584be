"""Reads a scene's textures, with mipmaps, from one array of RGBA words."""

from functools import cache
from typing import Any

import cv2
import drjit as dr
import mitsuba as mi
import numpy as np

from posegen.generation.scene import Pattern
from posegen.generation.tracing.pool import Pool
from posegen.generation.tracing.uploads import integers
from posegen.geometry.arrays import Array, Image
from posegen.geometry.mesh import Mesh

Source = Pattern | Mesh | None  # a mesh stands for its own texture, and `None` for white

_LARGEST = 2048  # texels a side


class Textures:
    """Each texture is resampled to a square whose side is a power of two. Its levels follow each other."""

    def __init__(self, sources: list[Source]) -> None:
        self._starts = _pool().starts([None, *sources])
        self._words = _pool().values

    def place(self, source: Source) -> tuple[float, float, float]:
        """What `read` takes of a texture: its start in two parts, which float32 holds exactly, and its levels."""
        return *divmod(self._starts[source], 1 << 16), _levels(_texels(source))

    def read(self, place: Any, uv: Any, width: Any) -> Any:
        """RGBA from 0 to 1, filtered over this width in texture coordinates, from the nearest level."""
        start = (mi.UInt32(place[0]) << 16) + mi.UInt32(place[1])
        top = mi.UInt32(place[2])
        level = mi.UInt32(dr.clip(dr.floor(0.3 - dr.log2(width + 1e-12)), 0, place[2]))  # with 2^level texels a side
        side = mi.UInt32(1) << level
        start += ((mi.UInt32(4) << (2 * top)) - (mi.UInt32(4) << (2 * level))) // 3
        position = (uv - dr.floor(uv) + 1) * mi.Float(side) - 0.5
        share = position - dr.floor(position)
        x, y = mi.UInt32(position.x), mi.UInt32(position.y)
        rows = []
        for row in (y, y + 1):
            first = start + ((row & (side - 1)) << level)
            left, right = (self._texel(first + (column & (side - 1))) for column in (x, x + 1))
            rows.append(dr.lerp(left, right, share.x))
        return dr.lerp(*rows, share.y) * (1 / 255)

    def _texel(self, index: Any) -> Any:
        word = dr.gather(mi.UInt32, self._words, index)
        return mi.Vector4f(*(mi.Float(mi.Int32((word >> shift) & 255)) for shift in (0, 8, 16, 24)))


def _texels(source: Source) -> Image:
    """The image, with the row of v = 0 first."""
    if isinstance(source, Pattern):
        return source.texels
    if source is None or source.texture is None:
        return np.full((1, 1, 4), 255, np.uint8)
    return source.texture[::-1]


def _levels(texels: Image) -> int:
    return (min(max(texels.shape[:2]), _LARGEST) - 1).bit_length()


def _mipmaps(source: Source) -> Array:
    texels = np.ascontiguousarray(_texels(source))
    if texels.shape[2] == 3:
        texels = cv2.cvtColor(texels, cv2.COLOR_RGB2RGBA)
    levels = []
    for level in range(_levels(texels), -1, -1):
        texels = cv2.resize(texels, (1 << level, 1 << level), interpolation=cv2.INTER_AREA)
        levels.append(texels.view(np.uint32).ravel())
    return np.concatenate(levels)


@cache
def _pool() -> Pool[Source]:
    return Pool(integers, _mipmaps)
