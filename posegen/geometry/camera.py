"""The camera model: from points to pixels, and from pixels to rays."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from posegen.geometry.arrays import Array, Box, Pixels, Points
from posegen.geometry.lens import Lens

_GRID = 33  # points along each side of an image
LEAST_RAY_Z = 0.005  # Depth is z, so a pixel whose unit ray has less than this, at 89.7 degrees, has none.
STEEP_RAY_Z = 0.25  # With less, at 75.5 degrees, a step of stored depth is a long way along the ray.


@dataclass(frozen=True, eq=False)
class Camera:
    """OpenCV's camera model: x right, y down, z forward, pixel centres at integers.

    Attributes:
        K: The 3x3 matrix of the intrinsics.
        width: The image's width in pixels.
        height: The image's height in pixels.
        lens: The distortion that comes before `K`, or `None` for a pinhole.
    """

    K: Array
    width: int
    height: int
    lens: Lens | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Camera) and self._values == other._values

    def __hash__(self) -> int:
        return hash(self._values)

    @property
    def _values(self) -> tuple[bytes, int, int, Lens | None]:
        return self.K.astype(float).tobytes(), self.width, self.height, self.lens

    @classmethod
    def from_fov(cls, fovy_deg: float, width: int, height: int) -> Self:
        """The camera with this vertical field of view, square pixels, and its principal point in the middle."""
        focal = height / 2 / math.tan(math.radians(fovy_deg) / 2)
        return cls(intrinsics(focal, focal, (width - 1) / 2, (height - 1) / 2), width, height)

    @property
    def pixel_aspect(self) -> float:
        """A pixel's height over its width."""
        return abs(float(self.K[0, 0] / self.K[1, 1]))

    def resized(self, width: int, height: int) -> "Camera":
        """The camera of the same picture after resampling it to another size."""
        return Camera(scale_intrinsics(self.K, width / self.width, height / self.height), width, height, self.lens)

    def with_K(self, K: Array) -> "Camera":
        """The camera of an image of the same size, with other intrinsics."""
        return replace(self, K=K)

    def warped(self, A: Array, width: int, height: int) -> "Camera":
        """The camera of the picture after its pixels are scaled and shifted by the 3x3 matrix `A`, as in a crop."""
        return Camera(A @ self.K, width, height, self.lens)

    def pinhole(self) -> "Camera":
        """The camera with the same `K` and no lens."""
        return replace(self, lens=None)

    def project(self, points_cam: Points) -> Pixels:
        """The pixels of points in the camera's frame. They mean nothing for points that are not `in_field`."""
        if self.lens is not None:
            pixels = self.lens.project(np.reshape(points_cam, (-1, 3)), self.K)
            return pixels.reshape(*np.shape(points_cam)[:-1], 2)
        homogeneous = points_cam @ self.K.T
        return np.asarray(homogeneous[..., :2] / homogeneous[..., 2:])

    def pixel_grid(self) -> Pixels:
        """(N, 2) pixels from all over the image, its corners included."""
        u, v = np.meshgrid(np.linspace(0, self.width - 1, _GRID), np.linspace(0, self.height - 1, _GRID))
        return np.column_stack([u.ravel(), v.ravel()])

    def lost_pixels(self) -> Pixels:
        """Those of `pixel_grid` that the lens wrongly gives no ray. A fisheye may end, beyond a hemisphere."""
        if self.lens is None or (self.lens.is_fisheye and self.lens.field >= math.pi / 2):
            return np.zeros((0, 2))
        pixels = self.pixel_grid()
        return np.asarray(pixels[np.isnan(self.directions(*pixels.T)[:, 2])])

    def in_field(self, points_cam: Points) -> Array:
        """Whether each point has a pixel, in the image or beside it: before a pinhole, or in a lens's field."""
        if self.lens is None:
            return np.asarray(points_cam[..., 2] > 0)
        return np.asarray(points_cam[..., 2] > math.cos(self.lens.field) * np.linalg.norm(points_cam, axis=-1))

    def directions(self, u: Any, v: Any) -> Points:
        """The unit rays of these pixels, which are numbers or arrays that broadcast. NaN beyond a lens's field."""
        x, y = np.broadcast_arrays(*self._image_plane(u, v))
        if self.lens is not None:
            return self.lens.directions(np.column_stack([x.ravel(), y.ravel()])).reshape(*x.shape, 3)
        return np.asarray(np.stack([x, y, np.ones_like(x)], axis=-1) / np.sqrt(x * x + y * y + 1)[..., None])

    def rays(self, u: Any, v: Any) -> tuple[Any, Any]:
        """x / z and y / z of what these pixels show. They are finite, but mean nothing where depth cannot be held."""
        if self.lens is None:
            return self._image_plane(u, v)
        x, y, z = np.moveaxis(np.nan_to_num(self.directions(u, v)), -1, 0)
        z = np.maximum(z, LEAST_RAY_Z)
        return x / z, y / z

    def _image_plane(self, u: Any, v: Any) -> tuple[Any, Any]:
        K = self.K
        y = (v - K[1, 2]) / K[1, 1]
        return (u - K[0, 2] - K[0, 1] * y) / K[0, 0], y

    def local_pinhole(self, u: float, v: float) -> Array:
        """The 3x3 matrix of a pinhole that looks along a pixel's ray, and shows what is near it as this camera does.

        It maps a point in the camera's frame to its offset from that pixel, and its distance along the ray.
        """
        step = 0.25
        ray, left, right, above, below = self.directions(
            u + np.array([0, -step, step, 0, 0]), v + np.array([0, 0, 0, -step, step])
        )
        return np.linalg.inv(np.column_stack([(right - left) / (2 * step), (below - above) / (2 * step), ray]))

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
