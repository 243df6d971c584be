"""Finds the pixels that may show a face through a lens, which bends its edges.

A footprint is a triangle in the image that holds all of one piece of a face. It only narrows the search: whoever draws
the face tests each of those pixels' true rays against the whole face.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from posegen.geometry.arrays import Array, Box, Points
from posegen.geometry.camera import Camera
from posegen.geometry.ray_table import ray_table
from posegen.runtime.jit import kernel

_SNAPPING = 1 / 12  # pixels: more than a corner moves by on a driver with GL's least precision
_SAFETY = 1.5  # on the bends, which are sampled
_LONGEST = 0.3  # radians: a piece is small enough to be judged by its corners
_ACROSS_THE_EDGE = 6.0  # pixels: the size of a piece that reaches beyond the lens's field
_DEEPEST = 48  # halvings, which only a face through the camera's centre reaches


class Footprints(NamedTuple):
    """Triangles that together hold every pixel that shows a mesh."""

    corners: Array  # (N, 3, 2) pixels
    faces: Array  # (N,): the face that each belongs to


def footprints(points_cam: Points, faces: Array, camera: Camera, box: Box, bend: float) -> Footprints:
    """Halve faces until their edges bend by at most `bend` pixels, and keep those that may hold a pixel of `box`."""
    assert camera.lens is not None
    focal = float(np.abs(camera.K[:2, :2]).max())
    limits = np.array([widest_angle(camera, box), camera.lens.field, bend, _ACROSS_THE_EDGE / focal, focal])
    directions, pieces, margins = _pieces(points_cam, faces, ray_table(camera).bends * _SAFETY, limits)
    return Footprints(*_enclosed(camera.project(directions), pieces, margins, np.array(box, float)))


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
def _pieces(points: Points, faces: Array, bends: Array, limits: Array) -> tuple[Array, Array, Array]:
    """Unit vectors; pieces, as three of those and a face; and how far each piece's edges may bend, in pixels."""
    directions = np.empty((len(points) + 256, 3))
    for i in range(len(points)):
        scale = 1 / math.sqrt(points[i, 0] ** 2 + points[i, 1] ** 2 + points[i, 2] ** 2 + 1e-300)
        for axis in range(3):
            directions[i, axis] = points[i, axis] * scale
    pieces = np.empty((len(faces) + 256, 4), np.int32)
    margins = np.empty(len(pieces))
    stack = np.empty((_DEEPEST + 2, 4), np.int32)
    state = np.array([0, len(points), 0, 0])
    # The arrays grow out here, since the loop is several times slower if it can replace them itself.
    while not _split(directions, faces, bends, limits, pieces, margins, stack, state):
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
            margins[count] = margin + _SNAPPING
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
def _length2(vectors: Array, a: int) -> float:
    return float(vectors[a, 0] ** 2 + vectors[a, 1] ** 2 + vectors[a, 2] ** 2)


@kernel
def _chord2(directions: Array, a: int, b: int) -> float:
    p, q = np.uint32(a), np.uint32(b)
    x = directions[p, 0] - directions[q, 0]
    y = directions[p, 1] - directions[q, 1]
    z = directions[p, 2] - directions[q, 2]
    return float(x * x + y * y + z * z)


@kernel
def _enclosed(pixels: Array, pieces: Array, margins: Array, box: Array) -> tuple[Array, Array]:
    """For each piece that may hold a pixel's centre, a triangle that holds it with its margin; and its face."""
    near = np.empty(len(pieces) + 1, np.uint32)
    count = 0
    for piece in range(len(pieces)):
        a, b, c = np.uint32(pieces[piece, 0]), np.uint32(pieces[piece, 1]), np.uint32(pieces[piece, 2])
        bend = margins[piece] - 0.99 * _SNAPPING
        left = max(np.ceil(min(pixels[a, 0], pixels[b, 0], pixels[c, 0]) - bend), box[0])
        right = min(np.floor(max(pixels[a, 0], pixels[b, 0], pixels[c, 0]) + bend), box[2] - 1)
        top = max(np.ceil(min(pixels[a, 1], pixels[b, 1], pixels[c, 1]) - bend), box[1])
        bottom = min(np.floor(max(pixels[a, 1], pixels[b, 1], pixels[c, 1]) + bend), box[3] - 1)
        near[count] = piece
        count += (left <= right) & (top <= bottom)

    corners = np.empty((count, 3, 2))
    faces = np.empty(count, np.int32)
    for i in range(count):
        piece = near[i]
        a, b, c = np.uint32(pieces[piece, 0]), np.uint32(pieces[piece, 1]), np.uint32(pieces[piece, 2])
        triangle = pixels[a, 0], pixels[a, 1], pixels[b, 0], pixels[b, 1], pixels[c, 0], pixels[c, 1]
        triangle = _widened(triangle, margins[piece])
        for corner in range(3):
            corners[i, corner, 0], corners[i, corner, 1] = triangle[2 * corner], triangle[2 * corner + 1]
        faces[i] = pieces[piece, 3]
    return corners, faces


Triangle = tuple[float, float, float, float, float, float]  # u and v of each corner


@kernel
def _widened(triangle: Triangle, margin: float) -> Triangle:
    """A triangle that holds every point within the margin of this one."""
    ua, va, ub, vb, uc, vc = triangle
    bc = math.sqrt((ub - uc) ** 2 + (vb - vc) ** 2)
    ca = math.sqrt((uc - ua) ** 2 + (vc - va) ** 2)
    ab = math.sqrt((ua - ub) ** 2 + (va - vb) ** 2)
    perimeter = ab + bc + ca
    twice_area = abs((ub - ua) * (vc - va) - (vb - va) * (uc - ua))
    if twice_area > margin * perimeter:  # Its incircle is larger than the margin: enlarge it about that.
        u = (bc * ua + ca * ub + ab * uc) / perimeter
        v = (bc * va + ca * vb + ab * vc) / perimeter
        gain = margin * perimeter / twice_area
        return (
            ua + gain * (ua - u),
            va + gain * (va - v),
            ub + gain * (ub - u),
            vb + gain * (vb - v),
            uc + gain * (uc - u),
            vc + gain * (vc - v),
        )
    # A sliver lies in a narrow rectangle along its longest edge, and that in a triangle of twice the length and width.
    longest = max(ab, bc, ca)
    if longest == bc:
        ua, va, ub, vb, uc, vc = ub, vb, uc, vc, ua, va
    elif longest == ca:
        ua, va, ub, vb, uc, vc = uc, vc, ua, va, ub, vb
    du, dv = ((ub - ua) / longest, (vb - va) / longest) if longest > 1e-9 else (1.0, 0.0)
    height = du * (vc - va) - dv * (uc - ua)
    u = (ua + ub - dv * height) / 2
    v = (va + vb + du * height) / 2
    half_length = longest / 2 + margin
    half_width = abs(height) / 2 + margin
    base_u, base_v = u - du * half_length, v - dv * half_length
    return (
        base_u + 2 * dv * half_width,
        base_v - 2 * du * half_width,
        base_u - 2 * dv * half_width,
        base_v + 2 * du * half_width,
        u + 3 * du * half_length,
        v + 3 * dv * half_length,
    )
