"""Spares a software driver the faces of a mesh that cannot show. A scan has many faces for each pixel.

The image is the same with and without it.
"""

import numpy as np

from posegen.geometry import Array
from posegen.jit import kernel

Corners = tuple[float, float, float, float, float, float]  # three columns, then three rows

_SLACK = 1 / 128  # pixels: more than GL's snapping and float32 can move a corner by


@kernel
def showing(
    positions: Array, faces: Array, one_sided: int, to_window: Array, width: int, height: int
) -> tuple[Array, int]:
    """The faces that may cover a pixel's centre, in order, and how many of them are among the first `one_sided`.

    `positions` is (3, V), all in front of the camera. `to_window` maps them to GL's window, where centres are halves.
    """
    u, v = np.empty(positions.shape[1]), np.empty(positions.shape[1])
    (ux, uy, uz, u1), (vx, vy, vz, v1), (wx, wy, wz, w1) = to_window[0], to_window[1], to_window[2]
    for i in range(len(u)):
        x, y, z = positions[0, i], positions[1, i], positions[2, i]
        scale = 1 / (wx * x + wy * y + wz * z + w1)
        u[i], v[i] = (ux * x + uy * y + uz * z + u1) * scale - 0.5, (vx * x + vy * y + vz * z + v1) * scale - 0.5

    # Both passes do without branches, whose outcome would be a coin's toss. The first is cheap, and drops most faces.
    found, count = np.empty(len(faces), np.uint32), 0
    for face in range(len(faces)):
        corners, columns, rows = _placed(u, v, faces, face, width, height)
        sides, doubt = _sides(corners, 0.0, 0.0)
        averted = (face < one_sided) & (sides[0] + sides[1] + sides[2] > 3 * doubt)
        beside = _beside(corners, 0.0, 0.0) & (columns == 1) & (rows == 1)
        found[count] = face
        count += (columns > 0) & (rows > 0) & ~beside & ~averted

    kept = np.empty((count + 1, 3), faces.dtype)
    total = culled = 0
    for face in found[:count]:
        corners, columns, rows = _placed(u, v, faces, face, width, height)
        beside = _beside(corners, 0.0, 0.0) & _beside(corners, columns - 1, rows - 1) & (columns * rows == 2)
        kept[total, 0], kept[total, 1], kept[total, 2] = faces[face, 0], faces[face, 1], faces[face, 2]
        total += not beside
        culled = total if face < one_sided else culled
    return kept[:total], culled


@kernel
def _placed(u: Array, v: Array, faces: Array, face: int, width: int, height: int) -> tuple[Corners, float, float]:
    """A face's corners, measured from the first pixel centre in its box, and the box's columns and rows of centres."""
    a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
    ua, ub, uc, va, vb, vc = u[a], u[b], u[c], v[a], v[b], v[c]
    left, right = max(np.ceil(min(ua, ub, uc) - _SLACK), 0), min(np.floor(max(ua, ub, uc) + _SLACK), width - 1)
    top, bottom = max(np.ceil(min(va, vb, vc) - _SLACK), 0), min(np.floor(max(va, vb, vc) + _SLACK), height - 1)
    return (ua - left, ub - left, uc - left, va - top, vb - top, vc - top), right - left + 1, bottom - top + 1


@kernel
def _sides(corners: Corners, x: float, y: float) -> tuple[tuple[float, float, float], float]:
    """Twice the areas between a point and each edge, and the most that moving the corners changes them."""
    ua, ub, uc = corners[0] - x, corners[1] - x, corners[2] - x
    va, vb, vc = corners[3] - y, corners[4] - y, corners[5] - y
    doubt = _SLACK * (abs(ua) + abs(ub) + abs(uc) + abs(va) + abs(vb) + abs(vc) + 2 * _SLACK)
    return (ub * vc - vb * uc, uc * va - vc * ua, ua * vb - va * ub), doubt


@kernel
def _beside(corners: Corners, x: float, y: float) -> bool:
    """Whether a point is plainly outside a face."""
    sides, doubt = _sides(corners, x, y)
    return (min(sides) < -doubt) & (max(sides) > doubt)
