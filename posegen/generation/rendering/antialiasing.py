"""Antialiases outlines and creases from one sample a pixel, by finding where they pass between the pixels' centres.

Edges come from depth and ids, never from colour, so textures stay as they are. Two surfaces that meet do so where their
depths, continued, are equal. Where one hides another, the outline is the line through the steps of its staircase, as in
morphological antialiasing. A pixel then takes its neighbour's colour for the share of its area that lies beyond.

A pair is a pixel and the next, below it for axis 0 and to its right for axis 1. `crossings[axis]` has a byte for each.
"""

import math
from functools import cache

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from posegen.geometry.arrays import Array, Depth, Image
from posegen.geometry.camera import Camera
from posegen.runtime import tiles
from posegen.runtime.jit import inlined, kernel
from posegen.runtime.tiles import Tile, at_least, at_most, magnitude

# The digest of what is inlined from other files, for numba's cache: 842a37b6

_CREASE = math.tan(math.radians(20))  # Facets that meet at less are parts of a smooth surface.
_JUMP = 0.5  # the least step in depth that is an outline, in widths of a pixel on the surface
_FLAT_JUMP = 0.005  # the same between parallel planes, as for a sheet on the floor
_ROUNDING = 0.002  # of a crease's change of slope
_SHORTEST_DIAGONAL = 3
_CORNER = 6  # On a circle, each run is more than a fifth as long as the one before.
_NONE = 0
_UNPLACED = 255
_STEPS = 252  # A crossing of 1 lies at the pair's first centre, and one of 1 + _STEPS at its second.
_BORDER = 2  # pixels without crossings around the image


def antialias(rgbx: Image, depth: Depth, ids: Array, camera: Camera, planes: Array | None = None) -> None:
    """Smooth the edges of a picture that was sampled at the pixels' centres, in place.

    `planes` spares work. For each tile it has a number for the one plane that fills it, or 0.
    """
    if planes is None:
        planes = np.zeros((math.ceil(camera.height / tiles.HEIGHT), math.ceil(camera.width / tiles.WIDTH)), np.uint8)
    crossings, below, beside = _find_crossings(depth, ids, planes, camera.K[0, 0], camera.K[1, 1])
    _place_outlines(crossings, below, 0)
    _place_outlines(crossings, beside, 1)
    _blend(rgbx.view(np.uint32)[..., 0], crossings, below, beside, _shares())


@kernel
def _find_crossings(depth: Depth, ids: Array, planes: Array, fx: float, fy: float) -> tuple[Array, Array, Array]:
    """The crossings, and for each axis the flat indices of the pairs that have one."""
    height, width = depth.shape
    assert height >= tiles.HEIGHT and width >= tiles.WIDTH
    rows, columns = planes.shape
    stride = width + 2 * _BORDER
    crossings = np.zeros((2, height + 2 * _BORDER, stride), np.uint8)
    found = np.empty((2, planes.size * tiles.HEIGHT * tiles.WIDTH), np.int32)
    counts = np.zeros(2, np.int64)
    near_depth = np.empty((tiles.HEIGHT + 5, tiles.WIDTH + 5), np.float32)
    near_ids = np.empty(near_depth.shape, ids.dtype)
    for row in range(rows):
        for column in range(columns):
            plane = planes[row, column]
            if plane and plane == planes[min(row + 1, rows - 1), column] == planes[row, min(column + 1, columns - 1)]:
                continue
            y, x = min(row * tiles.HEIGHT, height - tiles.HEIGHT), min(column * tiles.WIDTH, width - tiles.WIDTH)
            inside = 2 <= y <= height - tiles.HEIGHT - 3 and 2 <= x <= width - tiles.WIDTH - 3
            if not inside:  # The image's outermost pixels are repeated.
                for i, j in np.ndindex(near_depth.shape):
                    place = min(max(y + i - 2, 0), height - 1), min(max(x + j - 2, 0), width - 1)
                    near_depth[i, j], near_ids[i, j] = depth[place], ids[place]
            for axis in range(2):
                focal = fx if axis else fy
                if inside:
                    crossing = _cross(depth, ids, y, x, axis, focal)
                else:
                    crossing = _cross(near_depth, near_ids, 2, 2, axis, focal)
                marked = np.int64(tiles.bits(crossing > _NONE))
                if marked:
                    tiles.store(crossings[axis], y + _BORDER, x + _BORDER, crossing)
                while marked:
                    down, right = divmod(trailing_zeros(marked), tiles.WIDTH)
                    found[axis, counts[axis]] = (y + down + _BORDER) * stride + x + right + _BORDER
                    counts[axis] += 1
                    marked &= marked - 1
    return crossings, found[0, : counts[0]], found[1, : counts[1]]


@inlined
def _cross(depth: Depth, ids: Array, y: int, x: int, axis: int, focal: float) -> Tile:
    """The crossings of a tile of pairs, each from six depths in a line."""
    dy, dx = 1 - axis, axis
    z0, z1 = tiles.load(depth, y - 2 * dy, x - 2 * dx), tiles.load(depth, y - dy, x - dx)
    z2, z3 = tiles.load(depth, y, x), tiles.load(depth, y + dy, x + dx)
    z4, z5 = tiles.load(depth, y + 2 * dy, x + 2 * dx), tiles.load(depth, y + 3 * dy, x + 3 * dx)
    width = at_most(z2, z3) * (1 / focal)  # of a pixel. It is zero beyond a lens's field.
    back, step, ahead = z2 - z1, z3 - z2, z4 - z3
    from_back, from_ahead, turn = magnitude(step - back), magnitude(step - ahead), magnitude(ahead - back)
    odd = at_most(from_back, from_ahead)
    bends = turn * width > _CREASE * (width * width + at_least(back * ahead, 0))
    # The pairs beside an edge see it too, but have the step of their own surface.
    beside = at_least(at_most(from_back, magnitude(back - z1 + z0)), at_most(from_ahead, magnitude(z5 - z4 - ahead)))
    least = at_most(_JUMP * width, _FLAT_JUMP * width + turn + beside)
    jumps = ((step > back) ^ (ahead >= step)) & (odd > least)
    meets = bends & (odd > beside + _ROUNDING * turn)
    differs = (tiles.load(ids, y, x) ^ tiles.load(ids, y + dy, x + dx)) > 0
    placed = tiles.to_ints(1.5 + _STEPS * from_ahead / at_least(from_back + from_ahead, 1e-30))
    crossing = tiles.where(jumps, _UNPLACED, tiles.where(meets, placed, differs & _UNPLACED))
    return crossing & (width > 0)


@kernel
def _place_outlines(crossings: Array, pairs: Array, axis: int) -> None:
    """Place the crossings that depth could not, along each run of pairs: the diagonal runs, then the straight ones."""
    width = crossings.shape[2]
    own, other = crossings[axis].ravel(), crossings[1 - axis].ravel()
    across, sideways = (1, width) if axis else (width, 1)
    for along in (sideways - across, sideways + across, sideways):
        straight = along == sideways
        least = 1 if straight else _UNPLACED
        for start in pairs:
            if (own[start] < least) | (own[start - along] >= least) | (not straight) & (own[start + along] < least):
                continue
            length = 1
            while own[start + length * along] >= least:
                length += 1
            if not straight and length < _SHORTEST_DIAGONAL:
                continue
            first = last = 0.0  # how far from midway the outline lies at the run's ends
            end = start + (length - 1) * along
            for side in (-1, 1):
                # A straight run's step holds a crossing of the other axis, which tells a thin part's two sides apart.
                beside = across if side > 0 else 0
                if not straight or other[start - along + beside] != _NONE:
                    first += 0.5 * side * _goes_on(own, start + side * across, -along, length)
                if not straight or other[end + beside] != _NONE:
                    last += 0.5 * side * _goes_on(own, end + side * across, along, length)
            for i in range(length):
                if own[start + i * along] == _UNPLACED:
                    share = (i + 0.5) / length
                    offset = first + (last - first) * share
                    # Where the outline turns back, as at the top of a circle, it is a parabola that keeps the area.
                    if first == last:
                        offset *= 1.5 * (2 * share - 1) ** 2 - 0.5
                    own[start + i * along] = int(1.5 + _STEPS * (0.5 + offset))


@kernel
def _goes_on(crossings: Array, beside: int, along: int, length: int) -> bool:
    """Whether another run starts beside the end of one of this length. A much shorter one is a corner's other side."""
    found = 0
    while found <= length // _CORNER and crossings[beside + (found + 1) * along] != _NONE:
        found += 1
    return found > length // _CORNER


@kernel
def _blend(pixels: Array, crossings: Array, below: Array, beside: Array, shares: Array) -> None:
    """Mix both pixels of each pair with their neighbours across the nearest edge. A pixel is four bytes in one."""
    height, width = pixels.shape
    stride = crossings.shape[2]
    places = np.concatenate((below, below + stride, beside, beside + 1))
    mixed = np.empty((len(places), 3), np.uint32)
    vertical, horizontal = crossings[0].ravel(), crossings[1].ravel()
    for i, place in enumerate(places):
        # Distances from the centre, in steps. Where there is no crossing, the byte wraps round to a greater one.
        up, down = np.uint8(_STEPS + 1 - vertical[place - stride]), np.uint8(vertical[place] - 1)
        left, right = np.uint8(_STEPS + 1 - horizontal[place - 1]), np.uint8(horizontal[place] - 1)
        dy = int(min(up, down) <= min(left, right))
        sideways = min(left, right) if dy else min(up, down)
        back = np.int64(shares[up if dy else left, sideways])
        ahead = np.int64(shares[down if dy else right, sideways])
        row = int((place + 0.5) * (1 / stride))
        y, x = row - _BORDER, place - row * stride - _BORDER
        total = (256 - back - ahead) * _spread(pixels[y, x]) + 0x0080008000800080
        total += back * _spread(pixels[max(y - dy, 0), max(x - 1 + dy, 0)])
        total += ahead * _spread(pixels[min(y + dy, height - 1), min(x + 1 - dy, width - 1)])
        mixed[i, 0], mixed[i, 1], mixed[i, 2] = y, x, (total >> 8 & 0x00FF00FF) | (total >> 32 & 0xFF00FF00)
    for i in range(len(mixed)):
        pixels[mixed[i, 0], mixed[i, 1]] = mixed[i, 2]


@kernel
def _spread(pixel: int) -> int:
    """A pixel's four bytes, each in 16 bits of its own, so that one product weighs them all."""
    return (pixel & 0x00FF00FF) | (pixel & 0xFF00FF00) << 24


@cache
def _shares() -> Array:
    """The 256ths of a pixel beyond the line that cuts its two axes at these distances from its centre, in steps."""
    distance, sideways = np.indices((256, 256)) / _STEPS
    slope = np.where((distance <= sideways) & (sideways <= 1), distance / np.maximum(sideways, 1e-9), 0)
    corner = np.maximum(0.5 + slope / 2 - distance, 0) ** 2 / np.maximum(2 * slope, 1e-9)
    shares = np.where(distance <= 0.5 - slope / 2, 0.5 - distance, corner)
    return np.asarray(np.rint(256 * shares), np.uint8)
