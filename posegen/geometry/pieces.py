"""Finds where in the image a mesh's faces lie through a lens, which bends their edges.

A piece is a part of a face whose image lies within a small margin of a straight triangle. Pieces only narrow the
search: whoever draws the face tests the true ray of each pixel near them against the whole face.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from posegen.geometry.arrays import Array, Box, Pixels, Points
from posegen.geometry.camera import Camera
from posegen.geometry.ray_table import ray_table
from posegen.runtime.jit import kernel

_SMALL = 5.0  # pixels: a face within a box of this side is never split
_ROUNDING = 1e-3  # pixels
_LONGEST = 0.3  # radians: a piece is small enough to be judged by its corners
_ACROSS_THE_EDGE = 6.0  # pixels: the size of a piece that reaches beyond the lens's field
_DEEPEST = 48  # halvings, which only a face through the camera's centre reaches


class Pieces(NamedTuple):
    """Triangles, each with a margin about it."""

    pixels: Pixels
    corners: Array  # (N, 3) indices of `pixels`
    faces: Array  # (N,): the face that each belongs to
    margins: Array  # (N,) pixels


def pieces_of(points_cam: Points, faces: Array, camera: Camera, box: Box, bend: float) -> tuple[Array, Pieces]:
    """Specks and pieces that together hold every pixel of `box` that shows a mesh.

    A speck is a face, a column and a row: it stands for a face with few pixels. Other faces are halved until their
    edges bend by at most `bend` pixels.
    """
    assert camera.lens is not None
    bends = ray_table(camera).bends
    pixels = camera.project(points_cam)
    margin = _margin_of_small(points_cam, bends[1], camera.lens.field) + _ROUNDING
    window = np.array(box, float)
    specks, small, large = _by_size(pixels, faces, window, margin, _SMALL if margin < bend else -1.0)
    whole = Pieces(pixels, faces[small], small, np.full(len(small), margin))
    if not len(large):
        return specks, whole
    focal = float(np.abs(camera.K[:2, :2]).max())
    limits = np.array([widest_angle(camera, box), camera.lens.field, bend, _ACROSS_THE_EDGE / focal, focal])
    directions, halves, margins = _halved(points_cam, faces[large], bends[0], limits)
    margins += _ROUNDING
    corners = camera.project(directions)
    held = _holding_pixels(corners, halves, margins, window)
    split = corners, halves[held, :3] + len(pixels), large[halves[held, 3]], margins[held]
    return specks, Pieces(*map(np.concatenate, zip(whole, split, strict=True)))


@lru_cache(64)
def widest_angle(camera: Camera, box: Box) -> float:
    """The greatest angle from the axis that a box of pixels shows."""
    assert camera.lens is not None
    x0, y0, x1, y1 = box
    u = np.linspace(x0 - 1, x1, 33)
    v = np.linspace(y0 - 1, y1, 33)
    rim = np.array([camera.directions(u, v[[0, -1], None]), camera.directions(u[[0, -1], None], v)])
    least_z = rim[..., 2].min()
    if np.isnan(least_z):
        return camera.lens.field
    return min(math.acos(least_z) + 0.01, camera.lens.field)


@kernel
def _margin_of_small(points: Points, bends: Array, field: float) -> float:
    """How far the edges of this mesh's small faces may bend. It is infinite if the mesh leaves the lens's field."""
    low = 1.0
    for i in range(len(points)):
        low = min(low, points[i, 2] / math.sqrt(_length2(points, i) + 1e-300))
    if not low > math.cos(field):
        return math.inf
    return float(2 * _SMALL * _SMALL * bends[min(int((1 - low) / 2 * len(bends)) + 1, len(bends) - 1)])


@kernel
def _by_size(pixels: Array, faces: Array, box: Array, margin: float, side: float) -> tuple[Array, Array, Array]:
    """The specks of the faces whose boxes hold at most 2x2 pixel centres; the other small faces; and the large ones.

    Most faces of a scan hold none, and are left out. No branch is taken, since its outcome would be a coin's toss.
    """
    found = np.empty((6, len(faces) + 1), np.int32)  # by the size of their boxes: 1x1, 2x1, 1x2, 2x2, small and large
    counts = np.zeros(6, np.uint32)
    for face in range(len(faces)):
        a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        left, right = min(pixels[a, 0], pixels[b, 0], pixels[c, 0]), max(pixels[a, 0], pixels[b, 0], pixels[c, 0])
        top, bottom = min(pixels[a, 1], pixels[b, 1], pixels[c, 1]), max(pixels[a, 1], pixels[b, 1], pixels[c, 1])
        is_large = not max(right - left, bottom - top) <= side
        columns = min(np.floor(right + margin), box[2] - 1) - max(np.ceil(left - margin), box[0])
        rows = min(np.floor(bottom + margin), box[3] - 1) - max(np.ceil(top - margin), box[1])
        size = max(columns + 2 * rows, 0.0) if max(columns, rows) <= 1 else 4.0
        kind = np.uint32(5.0 if is_large else size)
        found[kind, counts[kind]] = face
        counts[kind] += is_large | (min(columns, rows) >= 0)
    specks = np.empty((4 * counts[:4].sum() + 1, 3), np.int32)
    count = 0
    for shape in range(4):
        count = _add_specks(
            pixels, faces, found[shape, : counts[shape]], shape % 2 + 1, shape // 2 + 1, box, margin, specks, count
        )
    return specks[:count], found[4, : counts[4]], found[5, : counts[5]]


@kernel
def _add_specks(
    pixels: Array,
    faces: Array,
    chosen: Array,
    columns: int,
    rows: int,
    box: Array,
    margin: float,
    specks: Array,
    count: int,
) -> int:
    """Add the pixels of these faces' boxes, but for those that lie beyond one edge and within another."""
    for face in chosen:
        a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        ua, ub, uc = pixels[a, 0], pixels[b, 0], pixels[c, 0]
        va, vb, vc = pixels[a, 1], pixels[b, 1], pixels[c, 1]
        left = max(np.ceil(min(ua, ub, uc) - margin), box[0])
        top = max(np.ceil(min(va, vb, vc) - margin), box[1])
        doubt = margin * (max(ua, ub, uc) - min(ua, ub, uc) + max(va, vb, vc) - min(va, vb, vc))
        for row in range(rows):
            for column in range(columns):
                u, v = left + column, top + row
                # Twice the signed area between the pixel's centre and each edge.
                sides = (
                    (ub - u) * (vc - v) - (vb - v) * (uc - u),
                    (uc - u) * (va - v) - (vc - v) * (ua - u),
                    (ua - u) * (vb - v) - (va - v) * (ub - u),
                )
                at = np.uint32(count)
                specks[at, 0], specks[at, 1], specks[at, 2] = face, u, v
                count += (min(sides) >= -doubt) | (max(sides) <= doubt)
    return count


@kernel
def _halved(points: Points, faces: Array, bends: Array, limits: Array) -> tuple[Array, Array, Array]:
    """Unit vectors; pieces, as three of those and a face; and how far each piece's edges may bend, in pixels."""
    directions = np.empty((len(points) + 256, 3))
    numbers = np.full(len(points), -1, np.int32)  # of the points that these faces use
    renumbered = np.empty((len(faces), 3), np.int32)
    known = 0
    for face in range(len(faces)):
        for corner in range(3):
            point = faces[face, corner]
            if numbers[point] < 0:
                scale = 1 / math.sqrt(_length2(points, point) + 1e-300)
                for axis in range(3):
                    directions[known, axis] = points[point, axis] * scale
                numbers[point] = known
                known += 1
            renumbered[face, corner] = numbers[point]
    pieces = np.empty((len(faces) + 256, 4), np.int32)
    margins = np.empty(len(pieces))
    stack = np.empty((_DEEPEST + 2, 4), np.int32)
    state = np.array([0, known, 0, 0])
    # The arrays grow out here, since the loop is several times slower if it can replace them itself.
    while not _split(directions, renumbered, bends, limits, pieces, margins, stack, state):
        directions = np.concatenate((directions, np.empty_like(directions)))
        pieces = np.concatenate((pieces, np.empty_like(pieces)))
        margins = np.concatenate((margins, np.empty_like(margins)))
    return directions[: state[1]], pieces[: state[2]], margins[: state[2]]


@kernel
def _split(
    directions: Array,
    faces: Array,
    bends: Array,
    limits: Array,
    pieces: Array,
    margins: Array,
    stack: Array,
    state: Array,
) -> bool:
    """Go on from `state`: the next face, and how many directions, pieces and stacked ones. False if out of room."""
    widest, field, bend, least, focal = limits[0], limits[1], limits[2], limits[3], limits[4]
    shown_z, field_z = math.cos(widest), math.cos(field)
    face, known, count, stacked = state[0], state[1], state[2], state[3]
    while (stacked or face < len(faces)) and known < len(directions) and count < len(pieces):
        if stacked:
            stacked -= 1
            a, b, c, depth = stack[stacked, 0], stack[stacked, 1], stack[stacked, 2], stack[stacked, 3]
        else:
            a, b, c, depth = faces[face, 0], faces[face, 1], faces[face, 2], 0
            face += 1
        ab, bc, ca = _chord2(directions, a, b), _chord2(directions, b, c), _chord2(directions, c, a)
        longest = max(ab, bc, ca)
        low = min(directions[a, 2], directions[b, 2], directions[c, 2])
        high = max(directions[a, 2], directions[b, 2], directions[c, 2])
        # The sphere stands at most this much above and below a small triangle of its points.
        bulge = longest / 4 if longest < 1 else 2.0
        if high + bulge * max(high, 0.0) < shown_z and longest < 1:
            continue
        low += bulge * min(low, 0.0)
        if low < field_z:
            fine = longest <= least * least
            margin = 2 * math.sqrt(longest) * focal
        else:
            margin = longest * bends[min(int((1 - low) / 2 * len(bends)) + 1, len(bends) - 1)]
            fine = margin <= bend and longest <= _LONGEST * _LONGEST
        if fine:
            pieces[count, 0], pieces[count, 1], pieces[count, 2], pieces[count, 3] = a, b, c, face - 1
            margins[count] = margin
            count += 1
        elif depth < _DEEPEST and longest == longest:
            if longest == bc:
                a, b, c = b, c, a
            elif longest == ca:
                a, b, c = c, a, b
            x = directions[a, 0] + directions[b, 0]
            y = directions[a, 1] + directions[b, 1]
            z = directions[a, 2] + directions[b, 2]
            length = math.sqrt(x * x + y * y + z * z)
            if length < 1e-9 or min(_length2(directions, a), _length2(directions, b), _length2(directions, c)) < 0.5:
                continue  # The face touches the camera's centre, and so is seen edge-on.
            directions[known, 0], directions[known, 1], directions[known, 2] = x / length, y / length, z / length
            for end in (a, b):
                stack[stacked, 0], stack[stacked, 1], stack[stacked, 2], stack[stacked, 3] = end, known, c, depth + 1
                stacked += 1
            known += 1
    state[0], state[1], state[2], state[3] = face, known, count, stacked
    return not stacked and face == len(faces)


@kernel
def _holding_pixels(pixels: Array, pieces: Array, margins: Array, box: Array) -> Array:
    """Whether each piece's box, with its margin, holds a pixel's centre."""
    held = np.ones(len(pieces), np.bool_)
    for i in range(len(pieces)):
        for axis in range(2):
            ends = pixels[pieces[i, 0], axis], pixels[pieces[i, 1], axis], pixels[pieces[i, 2], axis]
            held[i] &= max(np.ceil(min(ends) - margins[i]), box[axis]) <= min(max(ends) + margins[i], box[2 + axis] - 1)
    return held


@kernel
def _length2(vectors: Array, a: int) -> float:
    return float(vectors[a, 0] ** 2 + vectors[a, 1] ** 2 + vectors[a, 2] ** 2)


@kernel
def _chord2(directions: Array, a: int, b: int) -> float:
    p, q = np.uint32(a), np.uint32(b)
    x = directions[p, 0] - directions[q, 0]
    y = directions[p, 1] - directions[q, 1]
    z = directions[p, 2] - directions[q, 2]
    return float(x * x + y * y + z * z)
