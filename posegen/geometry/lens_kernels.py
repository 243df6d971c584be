"""The arithmetic of `lens`. A lens is an array: twelve coefficients, the number of its model, and its field."""

import math

import numpy as np

from posegen.geometry.arrays import Array, Points
from posegen.runtime.jit import kernel

PACKED = 14
_OPENCV, _REALSENSE, _FISHEYE, _FOV = range(4)
_MODEL, _FIELD = -2, -1
_LEAST_SLOPE = 0.02  # A lens that squeezes the plane more than this has all but folded over.
_AZIMUTHS = 16
_DELTA = 1e-7


@kernel
def project(lens: Array, points: Points, K: Array) -> Array:
    """Each point's pixel."""
    pixels = np.empty((len(points), 2))
    widest = _radius(lens, lens[_FIELD])
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        across = x * x + y * y
        if lens[_MODEL] < _FISHEYE and z > 0 and across < widest * widest * z * z:
            a, b = x * (1 / z), y * (1 / z)
        else:
            across = math.sqrt(across)
            radius = min(math.atan2(across, z), widest) if lens[_MODEL] >= _FISHEYE else widest
            a, b = (x * (radius / across), y * (radius / across)) if across > 0 else (radius, 0.0)
        x, y = _distort(lens, a, b)
        pixels[i, 0] = K[0, 0] * x + K[0, 1] * y + K[0, 2]
        pixels[i, 1] = K[1, 0] * x + K[1, 1] * y + K[1, 2]
    return pixels


@kernel
def unproject(lens: Array, radii: Array, plane: Array) -> Points:
    """Invert `project` by Newton's method, from the mean radial profile."""
    directions = np.full((len(plane), 3), np.nan)
    widest = _radius(lens, lens[_FIELD])
    undistorted = np.empty(len(radii) if len(plane) > len(radii) else 0)
    for step in range(len(undistorted)):
        undistorted[step] = _radius(lens, lens[_FIELD] * step / (len(radii) - 1))
    step = 1
    for i in range(len(plane)):
        x, y = plane[i, 0], plane[i, 1]
        distorted = math.sqrt(x * x + y * y)
        if not distorted < 1.5 * radii[-1]:
            continue
        if not radii[step - 1] <= distorted <= radii[step]:
            step = min(max(int(np.searchsorted(radii, distorted)), 1), len(radii) - 1)
        share = min((distorted - radii[step - 1]) / (radii[step] - radii[step - 1]), 1.0)
        if len(undistorted):
            radius = undistorted[step - 1] + share * (undistorted[step] - undistorted[step - 1])
        else:
            radius = _radius(lens, lens[_FIELD] * (step - 1 + share) / (len(radii) - 1))
        scale = radius / distorted if distorted > 0 else 0.0
        a, b = _solve(lens, x, y, x * scale, y * scale)
        radius = math.sqrt(a * a + b * b)
        if not radius <= widest:
            continue
        if lens[_MODEL] >= _FISHEYE:
            scale = math.sin(radius) / radius if radius > 0 else 0.0
            directions[i, 2] = math.cos(radius)
        else:
            scale = 1 / math.sqrt(1 + radius * radius)
            directions[i, 2] = scale
        directions[i, 0], directions[i, 1] = a * scale, b * scale
    return directions


@kernel
def field(lens: Array, steps: int) -> float:
    """The angle, up to the lens's present field, at which its distortion is about to fold over or to jump."""
    before = 0.0
    for step in range(1, steps + 1):
        radius = _radius(lens, lens[_FIELD] * step / steps)
        mean = _mean_radius(lens, radius)
        sound = mean > before
        for turn in range(_AZIMUTHS):
            azimuth = 2 * math.pi * turn / _AZIMUTHS
            a, b = radius * math.cos(azimuth), radius * math.sin(azimuth)
            x, y = _distort(lens, a, b)
            xa, ya, xb, yb = _slopes(lens, a, b, x, y)
            sound &= xa * yb - xb * ya > _LEAST_SLOPE * mean / radius and x * a + y * b > 0
        if not sound:
            return float(lens[_FIELD] * max(step - 1, 0.01) / steps)
        before = mean
    return float(lens[_FIELD])


@kernel
def radii(lens: Array, steps: int) -> Array:
    """The mean radius in the image plane at even steps of angle, from the axis to the edge of the field."""
    found = np.empty(steps + 1)
    for step in range(steps + 1):
        found[step] = _mean_radius(lens, _radius(lens, lens[_FIELD] * step / steps))
    return found


@kernel
def _radius(lens: Array, angle: float) -> float:
    """How far from the axis a direction lies before it is distorted."""
    return angle if lens[_MODEL] >= _FISHEYE else math.tan(angle)


@kernel
def _mean_radius(lens: Array, radius: float) -> float:
    """The tangential terms cancel between opposite sides."""
    return float(_distort(lens, radius, 0.0)[0] - _distort(lens, -radius, 0.0)[0]) / 2


@kernel
def _distort(lens: Array, a: float, b: float) -> tuple[float, float]:
    r2 = a * a + b * b
    model = lens[_MODEL]
    if model == _FISHEYE:
        gain = 1 + r2 * (lens[0] + r2 * (lens[1] + r2 * (lens[2] + r2 * lens[3])))
        return a * gain, b * gain
    if model == _FOV:
        angle = max(math.sqrt(r2), 1e-12)
        gain = math.atan2(2 * math.sin(angle) * math.tan(lens[0] / 2), math.cos(angle)) / (lens[0] * angle)
        return a * gain, b * gain
    gain = (1 + r2 * (lens[0] + r2 * (lens[1] + r2 * lens[4]))) / (1 + r2 * (lens[5] + r2 * (lens[6] + r2 * lens[7])))
    x, y = a * gain, b * gain
    if model == _REALSENSE:
        a, b = x, y
    p1, p2 = lens[2], lens[3]
    x += 2 * p1 * a * b + p2 * (r2 + 2 * a * a) + r2 * (lens[8] + r2 * lens[9])
    y += 2 * p2 * a * b + p1 * (r2 + 2 * b * b) + r2 * (lens[10] + r2 * lens[11])
    return x, y


@kernel
def _slopes(lens: Array, a: float, b: float, x: float, y: float) -> tuple[float, float, float, float]:
    """dx/da, dy/da, dx/db and dy/db, where (a, b) is distorted to (x, y)."""
    xa, ya = _distort(lens, a + _DELTA, b)
    xb, yb = _distort(lens, a, b + _DELTA)
    return (xa - x) / _DELTA, (ya - y) / _DELTA, (xb - x) / _DELTA, (yb - y) / _DELTA


@kernel
def _solve(lens: Array, x: float, y: float, a: float, b: float) -> tuple[float, float]:
    """The point near (a, b) that is distorted to (x, y), or NaN."""
    for _ in range(30):
        now_x, now_y = _distort(lens, a, b)
        dx, dy = x - now_x, y - now_y
        if abs(dx) + abs(dy) < 1e-11:
            return a, b
        xa, ya, xb, yb = _slopes(lens, a, b, now_x, now_y)
        determinant = xa * yb - xb * ya
        a += (dx * yb - dy * xb) / determinant
        b += (dy * xa - dx * ya) / determinant
    return math.nan, math.nan
