"""Textures that a kernel reads a tile at a time, filtered and mipmapped."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from posegen.geometry.arrays import Array, Image
from posegen.runtime import tiles
from posegen.runtime.jit import inlined
from posegen.runtime.tiles import Tile

Three = tuple[Tile, Tile, Tile]

_BLEND = 1.25  # Two levels are mixed within this factor of the area at which one takes over, so that no band shows.
CHANNEL_SCALES = np.array([1, 1 << 8, 1 << 16])  # of what is read, since a channel is left where it lies in its int32


class Mipmaps(NamedTuple):
    """An RGBA image and its halvings, each with a border that continues it."""

    texels: Array  # all of them in a row, as int32
    levels: Array  # for each: its start among the texels, its width and its height

    @classmethod
    def of(cls, image: Image, halved: bool = True) -> Self:
        """Without `halved`, there is only the level 0."""
        images = [image]
        while halved and max(images[-1].shape[:2]) > 1:
            height, width = (max(side // 2, 1) for side in images[-1].shape[:2])
            images.append(cv2.resize(images[-1], (width, height), interpolation=cv2.INTER_AREA))
        padded = [cv2.copyMakeBorder(each, 1, 1, 1, 1, cv2.BORDER_WRAP).view(np.int32).ravel() for each in images]
        starts = np.cumsum([0, *map(len, padded[:-1])])
        levels = [(start, each.shape[1], each.shape[0]) for start, each in zip(starts, images, strict=True)]
        return cls(np.concatenate(padded), np.array(levels))


@inlined
def read_tiling(mipmaps: Mipmaps, u: Tile, v: Tile) -> Three:
    """Read at any finite coordinates, from the level whose texels are nearest in size to a pixel's longer side."""
    levels = mipmaps.levels
    # Of two measures the lesser counts, since a lens's field may end within the tile.
    right, bottom = tiles.WIDTH - 1, tiles.HEIGHT - 1
    across = min(_squared_step(u, v, 0, 0, 0, right, levels), _squared_step(u, v, bottom, 0, bottom, right, levels))
    down = min(_squared_step(u, v, 0, 0, bottom, 0, levels), _squared_step(u, v, 0, right, bottom, right, levels))
    longer = max(across * (1 / right**2), down * (1 / bottom**2))
    level, area = 0, longer  # of the square on that side, in texels of the level
    while level < len(levels) - 1 and area > 2 * _BLEND:
        level += 1
        area /= 4
    u, v = u - tiles.floor(u), v - tiles.floor(v)
    fine = read_level(mipmaps, level, u, v)
    share = (area - 2 / _BLEND) * (1 / (2 * _BLEND - 2 / _BLEND))
    if share <= 0 or level == len(levels) - 1:
        return fine
    coarse = read_level(mipmaps, level + 1, u, v)
    return _between(fine[0], coarse[0], share), _between(fine[1], coarse[1], share), _between(fine[2], coarse[2], share)


@inlined
def _between(first: Tile, second: Tile, share: float) -> Tile:
    return first + (second - first) * share


@inlined
def _squared_step(u: Tile, v: Tile, row: int, column: int, end_row: int, end_column: int, levels: Array) -> float:
    """The squared distance between two pixels of a tile, in texels."""
    du = (tiles.pixel(u, end_row, end_column) - tiles.pixel(u, row, column)) * levels[0, 1]
    dv = (tiles.pixel(v, end_row, end_column) - tiles.pixel(v, row, column)) * levels[0, 2]
    return float(du * du + dv * dv)


@inlined
def read_level(mipmaps: Mipmaps, level: int, u: Tile, v: Tile) -> Three:
    """Interpolate between four texels. Coordinates must lie between 0 and 1."""
    start, width, height = mipmaps.levels[level, 0], mipmaps.levels[level, 1], mipmaps.levels[level, 2]
    x = u * width + 0.5
    y = v * height + 0.5
    column, row = tiles.to_ints(x), tiles.to_ints(y)
    places = row * (width + 2) + column
    a, b = tiles.pairs_at(mipmaps.texels, start, places)
    c, d = tiles.pairs_at(mipmaps.texels, start + width + 2, places)
    right, below = x - tiles.to_floats(column), y - tiles.to_floats(row)
    texels = a, b, c, d
    last = right * below
    weights = 1 - right - (below - last), right - last, below - last, last
    return _channel(texels, weights, 0), _channel(texels, weights, 8), _channel(texels, weights, 16)


@inlined
def _channel(texels: tuple[Tile, ...], weights: tuple[Tile, ...], shift: int) -> Tile:
    byte = 255 << shift
    total = tiles.to_floats(texels[0] & byte) * weights[0] + tiles.to_floats(texels[1] & byte) * weights[1]
    return total + tiles.to_floats(texels[2] & byte) * weights[2] + tiles.to_floats(texels[3] & byte) * weights[3]
