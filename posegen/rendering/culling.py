"""Spares a software driver the faces of a dense mesh that cannot show. A scan has many faces for each pixel.

The image is the same with and without it.
"""

import numpy as np

from posegen.geometry import Array
from posegen.jit import kernel

DENSE = 3000  # faces; fewer are drawn as they are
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

    # Without branches, whose outcome would be a coin's toss.
    kept, count, culled = np.empty_like(faces), 0, 0
    for face in range(len(faces)):
        a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        ua, ub, uc, va, vb, vc = u[a], u[b], u[c], v[a], v[b], v[c]
        left, right = max(np.ceil(min(ua, ub, uc) - _SLACK), 0), min(np.floor(max(ua, ub, uc) + _SLACK), width - 1)
        top, bottom = max(np.ceil(min(va, vb, vc) - _SLACK), 0), min(np.floor(max(va, vb, vc) + _SLACK), height - 1)
        ua, ub, uc, va, vb, vc = ua - left, ub - left, uc - left, va - top, vb - top, vc - top
        # Twice the areas between that first centre and each edge, and the most that moving the corners changes them.
        sa, sb, sc = ub * vc - vb * uc, uc * va - vc * ua, ua * vb - va * ub
        doubt = _SLACK * (abs(ua) + abs(ub) + abs(uc) + abs(va) + abs(vb) + abs(vc) + 2 * _SLACK)
        beside = (min(sa, sb, sc) < -doubt) & (max(sa, sb, sc) > doubt) & (left == right) & (top == bottom)
        averted = (face < one_sided) & (sa + sb + sc > 3 * doubt)
        kept[count, 0], kept[count, 1], kept[count, 2] = a, b, c
        count += (left <= right) & (top <= bottom) & ~beside & ~averted
        culled = count if face < one_sided else culled
    return kept[:count], culled
