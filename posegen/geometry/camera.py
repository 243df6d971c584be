"""The camera model: from points to pixels, and from pixels to rays."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from posegen.geometry.arrays import Array, Box, Pixels, Points


@dataclass(frozen=True, eq=False)
class Camera:
    """OpenCV's pinhole model: x right, y down, z forward, pixel centres at integers.

    Attributes:
        K: The 3x3 matrix of the intrinsics.
        width: The image's width in pixels.
        height: The image's height in pixels.
    """

    K: Array
    width: int
    height: int

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Camera) and self._values == other._values

    def __hash__(self) -> int:
        return hash(self._values)

    @property
    def _values(self) -> tuple[bytes, int, int]:
        return self.K.astype(float).tobytes(), self.width, self.height

    @classmethod
    def from_fov(cls, fovy_deg: float, width: int, height: int) -> Self:
        """The camera with this vertical field of view, square pixels, and its principal point in the middle."""
        focal = height / 2 / math.tan(math.radians(fovy_deg) / 2)
        return cls(intrinsics(focal, focal, (width - 1) / 2, (height - 1) / 2), width, height)

    def resized(self, width: int, height: int) -> "Camera":
        """The camera of the same picture after resampling it to another size."""
        return Camera(scale_intrinsics(self.K, width / self.width, height / self.height), width, height)

    def with_K(self, K: Array) -> "Camera":
        """The camera of an image of the same size, with other intrinsics."""
        return replace(self, K=K)

    def warped(self, A: Array, width: int, height: int) -> "Camera":
        """The camera of the picture after its pixels are scaled and shifted by the 3x3 matrix `A`, as in a crop."""
        return Camera(A @ self.K, width, height)

    def project(self, points_cam: Points) -> Pixels:
        """The pixels of points in the camera's frame."""
        homogeneous = points_cam @ self.K.T
        return np.asarray(homogeneous[..., :2] / homogeneous[..., 2:])

    def rays(self, u: Any, v: Any) -> tuple[Any, Any]:
        """x / z and y / z of what these pixels show. They are numbers, or arrays that broadcast."""
        K = self.K
        y = (v - K[1, 2]) / K[1, 1]
        return (u - K[0, 2] - K[0, 1] * y) / K[0, 0], y

    def back_project(self, u: Any, v: Any, depth: ArrayLike) -> Points:
        """The points in the camera's frame that these pixels show at a depth, which is z and not the ray's length."""
        rays = np.stack(np.broadcast_arrays(*self.rays(u, v), 1.0), axis=-1)
        return np.asarray(rays * np.asarray(depth)[..., None])

    def ray_lengths(self, box: Box | None = None) -> Array:
        """Each pixel's ray length over its z, in a box or in the whole image."""
        x0, y0, x1, y1 = box or (0, 0, self.width, self.height)
        x, y = self.rays(np.arange(x0, x1), np.arange(y0, y1)[:, None])
        return np.asarray(np.sqrt(x * x + y * y + 1))


def intrinsics(fx: float, fy: float, cx: float, cy: float) -> Array:
    return np.array([[fx, 0.0, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]])


def scale_intrinsics(K: Array, sx: float, sy: float) -> Array:
    """K after a resize. The image's corner lies at -0.5, so c' = s (c + 0.5) - 0.5."""
    return intrinsics(sx, sy, (sx - 1) / 2, (sy - 1) / 2) @ K
