"""Antialiases outlines and creases from one sample a pixel, by finding where they pass between the pixels' centres.

Edges come from depth and ids, never from colour, so textures stay as they are. Two surfaces that meet do so where their
depths, continued, are equal. Where one hides another, the outline is the line through the steps of its staircase, as in
morphological antialiasing. A pixel then takes its neighbour's colour for the share of its area that lies beyond.

A pair is a pixel and the next, below it for axis 0 and to its right for axis 1. `crossings[axis]` has a byte for each.
"""

import math
from functools import cache

import numpy as np

from posegen.geometry.arrays import Array, Depth, Image
from posegen.geometry.camera import Camera
from posegen.runtime.jit import kernel

_CREASE = np.float32(math.tan(math.radians(20)))  # Facets that meet at less are parts of a smooth surface.
_JUMP = np.float32(0.5)  # the least step in depth that is an outline, in widths of a pixel on the surface
_FLAT_JUMP = np.float32(0.005)  # the same between parallel planes, as for a sheet on the floor
_ROUNDING = np.float32(0.002)  # of a crease's change of slope
_SHORTEST_DIAGONAL = 3
_CORNER = 6  # On a circle, each run is more than a fifth as long as the one before.
_NONE = 0
_UNPLACED = 255
_STEPS = 252  # A crossing of 1 lies at the pair's first centre, and one of 1 + _STEPS at its second.
_BORDER = 2  # pixels without crossings around the image


def antialias(rgbx: Image, depth: Depth, ids: Array, camera: Camera) -> None:
    """Smooth the edges of a picture that was sampled at the pixels' centres, in place."""
    crossings = _find_crossings(depth, ids, np.float32(camera.K[0, 0]), np.float32(camera.K[1, 1]))
    below, beside = (_marked(crossings[axis].ravel()) for axis in range(2))
    _place_outlines(crossings, below, 0)
    _place_outlines(crossings, beside, 1)
    _blend(rgbx.view(np.uint32)[..., 0], crossings, below, beside, _shares())


def _marked(crossings: Array) -> Array:
    return np.flatnonzero(crossings != _NONE)


@kernel
def _find_crossings(depth: Depth, ids: Array, fx: np.float32, fy: np.float32) -> Array:
    height, width = depth.shape
    crossings = np.zeros((2, height + 2 * _BORDER, width + 2 * _BORDER), np.uint8)
    row = np.empty(width + 4, np.float32)
    for y in range(height):
        for x in range(width):
            row[x + 2] = depth[y, x]
        row[:2], row[-2:] = depth[y, 0], depth[y, -1]
        line = row, row[1:], row[2:], row[3:], row[4:], row[5:]
        _cross(line, ids[y], ids[y, 1:], fx, crossings[1, y + _BORDER, _BORDER : _BORDER + width - 1])
        if y < height - 1:
            above = depth[max(y - 2, 0)], depth[max(y - 1, 0)], depth[y]
            below = depth[y + 1], depth[min(y + 2, height - 1)], depth[min(y + 3, height - 1)]
            _cross(above + below, ids[y], ids[y + 1], fy, crossings[0, y + _BORDER, _BORDER : _BORDER + width])
    return crossings


@kernel
def _cross(depths: tuple[Array, ...], first_ids: Array, second_ids: Array, focal: np.float32, crossings: Array) -> None:
    """Find the crossings of a row of pairs, each from six depths in a line. It has no branch, and so is vectorised."""
    z0, z1, z2, z3, z4, z5 = depths
    for i in range(len(crossings)):
        width = min(z2[i], z3[i]) * (np.float32(1) / focal)  # of a pixel. It is zero beyond a lens's field.
        back, step, ahead = z2[i] - z1[i], z3[i] - z2[i], z4[i] - z3[i]
        from_back, from_ahead, turn = abs(step - back), abs(step - ahead), abs(ahead - back)
        odd = min(from_back, from_ahead)
        bends = turn * width > _CREASE * (width * width + max(back * ahead, np.float32(0)))
        # The pairs beside an edge see it too, but have the step of their own surface.
        beside = max(min(from_back, abs(back - z1[i] + z0[i])), min(from_ahead, abs(z5[i] - z4[i] - ahead)))
        least = min(_JUMP * width, _FLAT_JUMP * width + turn + beside)
        jumps = ((step > back) == (step > ahead)) & (odd > least)
        meets = bends & (odd > beside + _ROUNDING * turn)
        crossing = np.float32(_UNPLACED) if first_ids[i] != second_ids[i] else np.float32(_NONE)
        placed = np.float32(1.5) + np.float32(_STEPS) * from_ahead / (from_back + from_ahead)
        crossing = placed if meets else crossing
        crossing = np.float32(_UNPLACED) if jumps else crossing
        crossings[i] = np.int32(crossing if width > 0 else np.float32(_NONE))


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
                    if (
                        first == last
                    ):  # The outline turns back, as at the top of a circle: a parabola that keeps the area.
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
