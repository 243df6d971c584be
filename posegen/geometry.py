"""Pinhole cameras and rigid transforms. `T_a_b` maps points from frame b to frame a; lengths are metres."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Box = tuple[int, int, int, int]  # x0, y0, x1, y1, the ends excluded

MM = 1e-3
UNITS = {"m": 1.0, "cm": 0.01, "mm": MM, "in": 0.0254}
_IDENTITY = np.eye(4)


@dataclass(frozen=True)
class Camera:
    """OpenCV's pinhole model: x right, y down, z forward, pixel centres at integers."""

    K: Array
    width: int
    height: int

    @classmethod
    def from_fov(cls, fovy_deg: float, width: int, height: int) -> Self:
        focal = height / 2 / math.tan(math.radians(fovy_deg) / 2)
        return cls(intrinsics(focal, focal, (width - 1) / 2, (height - 1) / 2), width, height)

    def resized(self, width: int, height: int) -> "Camera":
        """The camera of the same picture after resampling it to another size."""
        return Camera(scale_intrinsics(self.K, width / self.width, height / self.height), width, height)


def intrinsics(fx: float, fy: float, cx: float, cy: float) -> Array:
    return np.array([[fx, 0.0, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]])


def scale_intrinsics(K: Array, sx: float, sy: float) -> Array:
    """K after a resize. The image's corner lies at -0.5, so c' = s (c + 0.5) - 0.5."""
    return intrinsics(sx, sy, (sx - 1) / 2, (sy - 1) / 2) @ K


def project(points_cam: Array, K: Array) -> Array:
    """Pixel coordinates (..., 2) of points in the camera frame."""
    homogeneous = points_cam @ K.T
    return np.asarray(homogeneous[..., :2] / homogeneous[..., 2:])


def ray(u: Any, v: Any, K: Array) -> tuple[Any, Any]:
    """x / z and y / z of what a pixel shows."""
    y = (v - K[1, 2]) / K[1, 1]
    return (u - K[0, 2] - K[0, 1] * y) / K[0, 0], y


def back_project(u: Array, v: Array, depth: ArrayLike, K: Array) -> Array:
    """Camera-frame points (..., 3) of pixels at a depth (z, not ray length)."""
    return np.asarray(np.stack(np.broadcast_arrays(*ray(u, v, K), 1.0), axis=-1) * np.asarray(depth)[..., None])


def pose(R: ArrayLike | None = None, t: ArrayLike = 0.0) -> Array:
    T = _IDENTITY.copy()
    if R is not None:
        T[:3, :3] = R
    T[:3, 3] = t
    return T


def invert(T: Array) -> Array:
    """The inverse of a rigid transform."""
    R = T[:3, :3].T
    return pose(R, -(R @ T[:3, 3]))


def transform(T: Array, points: Array) -> Array:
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
    w, x, y, z = _unit_numbers(wxyz)
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
            [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
            [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
        ]
    )


def quaternion_xyzw(R: Array) -> Array:
    """With the scalar last and not negative. It is the main eigenvector of this matrix, for any turn."""
    skew = np.array([R[2, 1] - R[1, 2], R[0, 2] - R[2, 0], R[1, 0] - R[0, 1]])
    matrix = np.block([[R + R.T - np.trace(R) * np.eye(3), skew[:, None]], [skew, np.trace(R)]])
    quaternion = np.linalg.eigh(matrix)[1][:, -1]
    return np.asarray(quaternion if quaternion[3] >= 0 else -quaternion)


def rotation(axis: ArrayLike, angle: float) -> Array:
    """The right-handed turn about an axis, in radians."""
    (x, y, z), sine = _unit_numbers(axis), math.sin(angle / 2)
    return rotation_from_quaternion([math.cos(angle / 2), sine * x, sine * y, sine * z])


def rotation_between(start: Array, end: Array) -> Array:
    """The shortest turn from one unit vector to another."""
    axis = np.cross(start, end)
    angle = math.atan2(sine := math.hypot(*axis), float(start @ end))
    return rotation(axis if sine > 1e-9 else np.cross(start, np.eye(3)[np.abs(start).argmin()]), angle)


def rotation_angle(R: Array) -> float:
    """How far a rotation turns, in radians. Accurate near zero too."""
    return math.atan2(float(np.linalg.norm(R - R.T)) / math.sqrt(2), float(np.trace(R)) - 1)


def nearest_rotation(matrix: Array) -> Array:
    u, _, vt = np.linalg.svd(np.where(np.isinf(matrix), np.nan, matrix))  # LAPACK refuses NaN, but hangs on inf.
    return np.asarray(u @ np.diag([1.0, 1.0, np.linalg.det(u @ vt)]) @ vt)
