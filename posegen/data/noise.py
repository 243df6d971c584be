"""The errors of a real depth camera, added to exact depth."""

import math
import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import cv2
import numpy as np

from posegen.geometry.arrays import MM, Array, Depth
from posegen.geometry.camera import Camera
from posegen.geometry.transforms import unit


@dataclass(frozen=True)
class DepthNoise:
    """A triangulating sensor, whose errors grow with the square of the range. The same seed and key repeat them."""

    sigma: float = 0.0015  # metres, at a range of 1 m
    step: float = 0.001  # of the quantisation, in metres at a range of 1 m
    edge_holes: float = 0.6  # the share of pixels lost beside a jump in depth
    grazing_angle: float = 80.0  # degrees; half of the pixels are lost on a surface this steep
    seed: int = 0

    @classmethod
    def at_axis(cls, sigma_mm: float) -> Self:
        """That of the `depth-noise` axis."""
        return cls(sigma_mm * MM, sigma_mm * MM * 2 / 3)

    def apply(self, depth: Depth, K: Array | Camera, key: str) -> Depth:
        """The depth image with this noise, which `key` and the seed fix. `K` is a pinhole's matrix, or any `Camera`."""
        depth = np.asarray(depth, np.float32)
        camera = K if isinstance(K, Camera) else Camera(np.asarray(K, np.float64), depth.shape[1], depth.shape[0])
        facing = -np.einsum("yxi,yxi->yx", surface_normals(depth, camera), _unit_rays(camera))
        if camera.lens is None or not camera.lens.is_fisheye:
            return self._disturbed(depth, facing, key)
        lengths = camera.ray_lengths().astype(np.float32)  # Far from a fisheye's axis, z says little of the range.
        return np.asarray(self._disturbed(depth * lengths, facing, key) / lengths)

    def _disturbed(self, depth: Depth, facing: Array, key: str) -> Depth:
        """`facing` is the cosine between each pixel's surface and its ray."""
        rng = np.random.default_rng([self.seed, zlib.crc32(key.encode())])
        known = depth > 0
        inverse = np.divide(1, depth, out=np.zeros_like(depth), where=known)

        def blotches() -> Array:
            """Neighbouring pixels err together, as a matching window makes them."""
            coarse = rng.standard_normal((len(depth) // 3 + 2, depth.shape[1] // 3 + 2), np.float32)
            field = cv2.resize(coarse, depth.shape[::-1], interpolation=cv2.INTER_LINEAR)
            return np.asarray(field / field.std())

        # On a plane 1 / z is linear in the pixel, so its second difference marks edges and its first the slope.
        jumps = np.abs(cv2.Laplacian(inverse, cv2.CV_32F, borderType=cv2.BORDER_REPLICATE)) > 0.02 * inverse
        steep = np.clip(1.5 - facing / max(math.cos(math.radians(self.grazing_angle)), 1e-6), 0, 1)
        chance = 0.5 + 0.5 * np.tanh(0.85 * blotches())  # nearly uniform
        lost = chance < np.where(jumps, self.edge_holes, steep)
        noisy = inverse + self.sigma * blotches()
        if self.step:
            noisy = np.round(noisy / self.step) * self.step
        return np.asarray(np.divide(1, noisy, out=np.zeros_like(depth), where=known & ~lost & (noisy > 0)))


def surface_normals(depth: Depth, camera: Camera) -> Array:
    """(H, W, 3) unit normals in the camera's frame, facing it, from neighbouring depths. Zero where there is none."""
    if camera.lens is not None:
        points = camera.back_project(np.arange(camera.width), np.arange(camera.height)[:, None], depth)
        along_row, along_column = _gradients(points)
        normals = unit(np.cross(along_column, along_row))
        towards_camera = -np.sign((normals * points).sum(axis=2, keepdims=True))
        return np.asarray(normals * towards_camera, np.float32)
    inverse = np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0)
    du, dv = _gradients(inverse)
    u, v = np.arange(depth.shape[1], dtype=np.float32), np.arange(len(depth), dtype=np.float32)[:, None]
    normals = cv2.transform(cv2.merge([du, dv, inverse - du * u - dv * v]), -camera.K.T)
    length = np.sqrt(cv2.transform(normals * normals, np.ones((1, 3))))
    return np.asarray(normals * np.divide(depth > 0, length, out=np.zeros_like(length), where=length > 0)[..., None])


def _gradients(image: Array) -> list[Array]:
    """The change from column to column, and from row to row."""
    return [cv2.Sobel(image, -1, *order, scale=1 / 8, borderType=cv2.BORDER_REPLICATE) for order in ((1, 0), (0, 1))]


@lru_cache(2)
def _unit_rays(camera: Camera) -> Array:
    rays = camera.back_project(np.arange(camera.width), np.arange(camera.height)[:, None], 1.0)
    return unit(rays).astype(np.float32)
