"""Rigid transforms and rotations. `T_a_b` maps points from frame b to frame a; lengths are metres."""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from posegen.geometry.arrays import Array, Points, Pose

_IDENTITY = np.eye(4)


def pose(R: ArrayLike | None = None, t: ArrayLike = 0.0) -> Pose:
    """The 4x4 transform of a rotation and a translation."""
    T = _IDENTITY.copy()
    if R is not None:
        T[:3, :3] = R
    T[:3, 3] = t
    return T


def invert(T: Pose) -> Pose:
    """The inverse of a rigid transform."""
    R = T[:3, :3].T
    return pose(R, -(R @ T[:3, 3]))


def transform(T: Pose, points: Points) -> Points:
    """Apply a transform to points."""
    return np.asarray(points @ T[:3, :3].T + T[:3, 3])


def unit(vectors: Array) -> Array:
    """Vectors scaled to length 1 along the last axis. Zero stays zero."""
    return np.asarray(vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)), 1e-300))


def _unit_numbers(vector: ArrayLike) -> list[float]:
    """`unit` of one short vector, for which numpy's overhead would be ten times the work."""
    numbers = np.asarray(vector, float).tolist()
    length = math.hypot(*numbers) or 1.0
    return [number / length for number in numbers]


def rotation_from_quaternion(wxyz: ArrayLike) -> Array:
    """The rotation of a quaternion with the scalar first, of any length."""
    w, x, y, z = _unit_numbers(wxyz)
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
            [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
            [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
        ]
    )


def quaternion_xyzw(R: Array) -> Array:
    """The quaternion with the scalar last and not negative: for any turn, the main eigenvector of this matrix."""
    skew = np.array([R[2, 1] - R[1, 2], R[0, 2] - R[2, 0], R[1, 0] - R[0, 1]])
    matrix = np.block([[R + R.T - np.trace(R) * np.eye(3), skew[:, None]], [skew, np.trace(R)]])
    quaternion = np.linalg.eigh(matrix)[1][:, -1]
    return np.asarray(quaternion if quaternion[3] >= 0 else -quaternion)


def rotation(axis: ArrayLike, angle: float) -> Array:
    """The right-handed turn about an axis, in radians."""
    x, y, z = _unit_numbers(axis)
    sine = math.sin(angle / 2)
    return rotation_from_quaternion([math.cos(angle / 2), sine * x, sine * y, sine * z])


def rotation_between(start: Array, end: Array) -> Array:
    """The shortest turn from one unit vector to another."""
    axis = np.cross(start, end)
    sine = math.hypot(*axis)
    angle = math.atan2(sine, float(start @ end))
    if not sine > 1e-9:  # They are parallel or opposite, so any axis across them will do.
        axis = np.cross(start, np.eye(3)[np.abs(start).argmin()])
    return rotation(axis, angle)


def cube_rotations() -> list[Array]:
    """The 24 rotations that map the coordinate axes onto each other, the identity first."""
    rotations = []
    for order in itertools.permutations(range(3)):
        for signs in itertools.product((1, -1), repeat=3):
            R = np.eye(3)[list(order)] * signs
            if np.linalg.det(R) > 0:
                rotations.append(R)
    return rotations


def rotation_angle(R: Array) -> float:
    """How far a rotation turns, in radians. Accurate near zero too."""
    return math.atan2(float(np.linalg.norm(R - R.T)) / math.sqrt(2), float(np.trace(R)) - 1)


def nearest_rotation(matrix: Array) -> Array:
    """The rotation that is closest to a 3x3 matrix."""
    u, _, vt = np.linalg.svd(np.where(np.isinf(matrix), np.nan, matrix))  # LAPACK refuses NaN, but hangs on inf.
    return np.asarray(u @ np.diag([1.0, 1.0, np.linalg.det(u @ vt)]) @ vt)
