"""Antialiases outlines and creases from one sample a pixel, by finding where they pass between the pixels' centres.

Edges come from depth and ids, never from colour, so textures stay as they are. Two surfaces that meet do so where their
depths, continued, are equal. Where one hides another, the outline is the line through the steps of its staircase, as in
morphological antialiasing. A pixel then takes its neighbour's colour for the share of its area that lies beyond.

A pair is a pixel and the next, below it for axis 0 and to its right for axis 1. `crossings[axis]` has a byte for each.
"""

import math

import numpy as np

from posegen.geometry.arrays import Array, Depth, Image
from posegen.geometry.camera import Camera
from posegen.runtime.jit import kernel

_CREASE = math.tan(math.radians(20))  # Facets that meet at less are parts of a smooth surface.
_JUMP = 0.5  # the least step in depth that is an outline, in widths of a pixel on the surface
_NONE = 0
_UNPLACED = 255
_STEPS = 252  # A crossing of 1 lies at the pair's first centre, and one of 1 + _STEPS at its second.
_BORDER = 2  # pixels without crossings around the image


def antialias(rgbx: Image, depth: Depth, ids: Array, camera: Camera) -> None:
    """Smooth the edges of a picture that was sampled at the pixels' centres, in place."""
    height, width = depth.shape
    crossings = np.zeros((2, height + 2 * _BORDER, width + 2 * _BORDER), np.uint8)
    pairs = []
    for axis, stride in enumerate((width, 1)):
        focal = float(camera.K[1 - axis, 1 - axis])
        uneven = np.flatnonzero(_uneven(depth.ravel(), ids.ravel(), stride, np.float32(_CREASE / focal)))
        pairs.append(_find_crossings(depth, ids, uneven, axis, focal, crossings[axis]))
    for axis in range(2):
        _place_outlines(crossings, pairs[axis], axis)
    _blend(rgbx, crossings, np.concatenate([*pairs, pairs[0] + [1, 0], pairs[1] + [0, 1]]))


@kernel
def _uneven(depth: Array, ids: Array, stride: int, tolerance: float) -> Array:
    """Which pairs of a flattened image may hold an edge. This quick test rules out nearly all."""
    uneven = np.ones(len(depth), np.bool_)
    before, first, second, after = depth, depth[stride:], depth[2 * stride :], depth[3 * stride :]
    first_ids, second_ids, inner = ids[stride:], ids[2 * stride :], uneven[stride:]
    for i in range(len(after)):
        step = second[i] - first[i]
        bend = abs(first[i] - before[i] - step) + abs(after[i] - second[i] - step)
        inner[i] = (bend > tolerance * first[i]) | (first_ids[i] != second_ids[i])
    return uneven


@kernel
def _find_crossings(depth: Depth, ids: Array, uneven: Array, axis: int, focal: float, crossings: Array) -> Array:
    """Mark the pairs that hold an edge, and return the row and column of each in `crossings`."""
    width = depth.shape[1]
    flat, flat_ids = depth.ravel(), ids.ravel()
    stride = 1 if axis else width
    last = depth.shape[axis] - 2
    pairs = np.empty((len(uneven), 2), np.int64)
    count = 0
    for pixel in uneven:
        y = int((pixel + 0.5) / width)
        x = pixel - y * width
        place = x if axis else y
        if place > last:
            continue
        nearer = min(flat[pixel], flat[pixel + stride])
        if nearer <= 0:  # beyond a lens's field
            continue
        # At the image's border, the last slope stands for those beyond it.
        far_back, back = pixel - min(place, 2) * stride, pixel - min(place, 1) * stride
        ahead, far_ahead = pixel + min(last - place, 1) * stride, pixel + min(last - place, 2) * stride
        scale = focal / nearer
        crossing = _crossing(
            (flat[far_back + stride] - flat[far_back]) * scale,
            (flat[back + stride] - flat[back]) * scale,
            (flat[pixel + stride] - flat[pixel]) * scale,
            (flat[ahead + stride] - flat[ahead]) * scale,
            (flat[far_ahead + stride] - flat[far_ahead]) * scale,
        )
        if crossing == _NONE and flat_ids[pixel] != flat_ids[pixel + stride]:
            crossing = _UNPLACED
        if crossing != _NONE:
            crossings[y + _BORDER, x + _BORDER] = crossing
            pairs[count, 0], pairs[count, 1] = y + _BORDER, x + _BORDER
            count += 1
    return pairs[:count]


@kernel
def _crossing(far_back: float, back: float, slope: float, ahead: float, far_ahead: float) -> int:
    """The crossing of the middle one of five pairs in a line, from the slope of depth across each."""
    from_back, from_ahead = abs(slope - back), abs(slope - ahead)
    odd = min(from_back, from_ahead)
    if (slope - back) * (slope - ahead) > 0 and odd > _JUMP:
        return _UNPLACED
    turn = abs(ahead - back)
    if turn <= _CREASE * (1 + back * ahead) or turn < _CREASE:
        return _NONE
    # The pairs beside an edge see it too, but have the slope of their own surface.
    beside = max(min(from_back, abs(back - far_back)), min(from_ahead, abs(ahead - far_ahead)))
    if odd <= beside and odd < 0.2 * turn:
        return _NONE
    return 1 + round(_STEPS * min(max((slope - ahead) / (back - ahead), 0.0), 1.0))


@kernel
def _place_outlines(crossings: Array, pairs: Array, axis: int) -> None:
    """Place the crossings that depth could not, along each run of pairs that lie side by side."""
    width = crossings.shape[2]
    own, other = crossings[axis].ravel(), crossings[1 - axis].ravel()
    across, along = (1, width) if axis else (width, 1)
    for pair in range(len(pairs)):
        start = pairs[pair, 0] * width + pairs[pair, 1]
        if own[start - along] != _NONE:
            continue
        length = 1
        while own[start + length * along] != _NONE:
            length += 1
        end = start + length * along
        first = _step(own, other, start - along, start - along, across)
        last = _step(own, other, end - along, end, across)
        for i in range(length):
            if own[start + i * along] == _UNPLACED:
                share = (i + 0.5) / length
                offset = first + (last - first) * share
                if first == last:  # The outline turns back, as at the top of a circle.
                    offset *= (2 * share - 1) ** 2
                own[start + i * along] = 1 + round(_STEPS * (0.5 + offset))


@kernel
def _step(own: Array, other: Array, corner: int, beyond: int, across: int) -> float:
    """How far from midway an outline lies at a run's end: half a pixel to the side on which it goes on, if on one."""
    back = other[corner] != _NONE and own[beyond - across] != _NONE
    ahead = other[corner + across] != _NONE and own[beyond + across] != _NONE
    return 0.5 * (int(ahead) - int(back))


@kernel
def _blend(rgbx: Image, crossings: Array, pixels: Array) -> None:
    """Mix each of these pixels with its neighbours across the nearest edge."""
    height, width = rgbx.shape[:2]
    mixed = np.empty((len(pixels), 3), np.uint8)
    for i in range(len(pixels)):
        y, x = pixels[i, 0], pixels[i, 1]
        up, down = _distance(crossings[0, y - 1, x], True), _distance(crossings[0, y, x], False)
        left, right = _distance(crossings[1, y, x - 1], True), _distance(crossings[1, y, x], False)
        vertical, horizontal = min(up, down), min(left, right)
        if vertical <= horizontal:
            dy, dx, back, ahead = 1, 0, _beyond(up, horizontal), _beyond(down, horizontal)
        else:
            dy, dx, back, ahead = 0, 1, _beyond(left, vertical), _beyond(right, vertical)
        y, x = y - _BORDER, x - _BORDER
        for channel in range(3):
            value = (1 - back - ahead) * rgbx[y, x, channel] + back * rgbx[max(y - dy, 0), max(x - dx, 0), channel]
            mixed[i, channel] = value + ahead * rgbx[min(y + dy, height - 1), min(x + dx, width - 1), channel] + 0.5
    for i in range(len(pixels)):
        for channel in range(3):
            rgbx[pixels[i, 0] - _BORDER, pixels[i, 1] - _BORDER, channel] = mixed[i, channel]


@kernel
def _distance(crossing: int, from_second: bool) -> float:
    """How far a crossing lies from one of its pair's centres, in pixels."""
    if crossing == _NONE:
        return np.inf
    distance = (crossing - 1) * (1 / _STEPS)
    return 1 - distance if from_second else distance


@kernel
def _beyond(distance: float, sideways: float) -> float:
    """The share of a pixel beyond the line that cuts its two axes at these distances from its centre."""
    if distance >= sideways + 1e-9 or sideways == np.inf:
        return max(0.5 - distance, 0.0)
    slope = distance / max(sideways, 1e-9)
    if distance <= 0.5 - slope / 2:
        return 0.5 - distance
    return max(0.5 + slope / 2 - distance, 0.0) ** 2 / (2 * slope)
