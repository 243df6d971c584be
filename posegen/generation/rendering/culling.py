"""Spares a software driver the faces of a mesh that cannot show. A scan has many faces for each pixel.

The image is the same with and without it.
"""

import numpy as np

from posegen.geometry.arrays import Array
from posegen.runtime.jit import kernel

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
        a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        columns = min(np.floor(max(u[a], u[b], u[c]) + _SLACK), width - 1) - _first_centre(u[a], u[b], u[c])
        rows = min(np.floor(max(v[a], v[b], v[c]) + _SLACK), height - 1) - _first_centre(v[a], v[b], v[c])
        # Twice the area, against the most that moving the corners changes it.
        ub, uc, vb, vc = u[b] - u[a], u[c] - u[a], v[b] - v[a], v[c] - v[a]
        averted = ub * vc - vb * uc > 2 * _SLACK * (abs(ub) + abs(uc) + abs(vb) + abs(vc) + 4 * _SLACK)
        found[count] = face
        count += (columns >= 0) & (rows >= 0) & ~(averted & (face < one_sided))

    kept = np.empty((count + 1, 3), faces.dtype)
    total = culled = 0
    for face in found[:count]:
        a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        corners = u[a], u[b], u[c], v[a], v[b], v[c]
        left, right = _first_centre(u[a], u[b], u[c]), np.floor(max(u[a], u[b], u[c]) + _SLACK)
        top, bottom = _first_centre(v[a], v[b], v[c]), np.floor(max(v[a], v[b], v[c]) + _SLACK)
        two_at_most = right - left + bottom - top <= 1
        kept[total, 0], kept[total, 1], kept[total, 2] = a, b, c
        total += not (two_at_most & _beside(corners, left, top) & _beside(corners, right, bottom))
        culled = total if face < one_sided else culled
    return kept[:total], culled


@kernel
def _first_centre(a: float, b: float, c: float) -> float:
    """The first column or row that a face with these corners may reach."""
    return float(max(np.ceil(min(a, b, c) - _SLACK), 0.0))


@kernel
def _beside(corners: Corners, x: float, y: float) -> bool:
    """Whether a point is plainly outside a face."""
    ua, ub, uc = corners[0] - x, corners[1] - x, corners[2] - x
    va, vb, vc = corners[3] - y, corners[4] - y, corners[5] - y
    # Twice the areas between the point and each edge, and the most that moving the corners changes them.
    sides = ub * vc - vb * uc, uc * va - vc * ua, ua * vb - va * ub
    doubt = _SLACK * (abs(ua) + abs(ub) + abs(uc) + abs(va) + abs(vb) + abs(vc) + 2 * _SLACK)
    return (min(sides) < -doubt) & (max(sides) > doubt)
