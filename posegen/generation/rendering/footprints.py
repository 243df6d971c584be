"""Triangles for GL to cover, each of which holds every pixel that may show a piece of a face through a lens."""

import math

from posegen.geometry.arrays import Array
from posegen.geometry.pieces import Pieces
from posegen.runtime.jit import kernel

Triangle = tuple[float, float, float, float, float, float]  # u and v of each corner

_SNAPPING = 1 / 12  # pixels: more than a corner moves by on a driver with GL's least precision


def footprints(pieces: Pieces) -> Array:
    """(N, 3, 2): the corners of each piece's footprint, in pixels."""
    return _enclosed(pieces.pixels[pieces.corners], pieces.margins + _SNAPPING)


@kernel
def _enclosed(corners: Array, margins: Array) -> Array:
    """Widen triangles in place."""
    for i in range(len(corners)):
        (ua, va), (ub, vb), (uc, vc) = corners[i, 0], corners[i, 1], corners[i, 2]
        triangle = _widened((ua, va, ub, vb, uc, vc), margins[i])
        for corner in range(3):
            corners[i, corner, 0], corners[i, corner, 1] = triangle[2 * corner], triangle[2 * corner + 1]
    return corners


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
