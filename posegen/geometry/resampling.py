"""A camera's images as a pinhole at the same place would see them: rectified, or turned to face an object."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from posegen.geometry.arrays import Array, Depth, Image, Pixels, Pose
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.transforms import pose, rotation_between, unit

_WIDEST = math.radians(70)  # from the axis of a pinhole that faces an object
_LEAST_SIDE = 32
_NOWHERE = -1e4  # a coordinate outside every image


@dataclass(frozen=True, eq=False)
class Resampling:
    """Looks up the ray of each pixel of `camera` in the images of `source`. The two share their centre."""

    source: Camera
    camera: Camera
    T_new_source: Pose  # a rotation

    @classmethod
    def facing(cls, source: Camera, outline: Pixels, margin: float, longest: int) -> Self | None:
        """A square pinhole that looks at an outline, or `None` if that lies beyond the lens's field.

        It spans `margin` times the outline, and is as sharp as the source if that takes at most `longest` pixels.
        """
        rays = source.directions(*outline.T)
        rays = rays[np.isfinite(rays).all(axis=1)]
        if not len(rays):
            return None
        axis = unit(rays.mean(axis=0))
        T_new_source = pose(rotation_between(axis, np.array([0.0, 0.0, 1.0])))
        step = 1e-3
        near_axis = source.project(np.array([[0, 0, 1], [step, 0, 1], [0, step, 1]]) @ T_new_source[:3, :3])
        focal = np.linalg.norm(near_axis[1:] - near_axis[0], 2) / step
        radius = min(math.acos(np.clip((rays @ axis).min(), -1, 1)), _WIDEST)
        half = max(min(margin * math.tan(radius), math.tan(_WIDEST)), _LEAST_SIDE / 2 / focal)
        side = min(math.ceil(2 * half * focal), longest)
        K = intrinsics(side / 2 / half, side / 2 / half, (side - 1) / 2, (side - 1) / 2)
        return cls(source, Camera(K, side, side), T_new_source)

    def colour(self, rgb: Image) -> Image:
        """The picture, interpolated, and black where the source has none."""
        pixels = self._pixels
        spacing = self._spacing()
        if spacing >= 2:  # Shrinking would alias.
            size = np.ceil(np.divide(rgb.shape[1::-1], spacing)).astype(int)
            pixels = ((pixels + 0.5) * size / rgb.shape[1::-1] - 0.5).astype(np.float32)
            rgb = cv2.resize(rgb, size.tolist(), interpolation=cv2.INTER_AREA)
        picture = cv2.remap(rgb, pixels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(picture * self.covered[..., None])

    def nearest(self, image: Array) -> Array:
        """Each pixel's value at the nearest pixel of the source, or 0 outside it."""
        return np.asarray(image[self.sources] * self.covered)

    def depth(self, depth: Depth) -> Depth:
        """z in the new camera's frame of the point at the nearest pixel of the source."""
        v, u = self.sources
        z = self.source.back_project(u, v, self.nearest(depth)) @ self.T_new_source[2, :3]
        return np.asarray(np.maximum(z, 0), np.float32)

    def moved(self, pixels: Pixels) -> Pixels:
        """Where pixels of the source lie in the new camera. Those that it cannot see are left out."""
        rays = self.source.directions(*pixels.T) @ self.T_new_source[:3, :3].T
        rays = rays[np.isfinite(rays).all(axis=1)]
        rays[:, 2] = np.maximum(rays[:, 2], math.cos(_WIDEST))
        return self.camera.project(rays)

    @cached_property
    def sources(self) -> tuple[Array, Array]:
        """The row and column of the source's pixel that is nearest to each pixel."""
        u, v = np.moveaxis(np.floor(self._pixels + 0.5).astype(np.int32), -1, 0)
        return v.clip(0, self.source.height - 1), u.clip(0, self.source.width - 1)

    @cached_property
    def covered(self) -> Array:
        """Whether the source sees each pixel's ray."""
        u, v = np.moveaxis(self._pixels + 0.5, -1, 0)
        return np.asarray((u >= 0) & (v >= 0) & (u < self.source.width) & (v < self.source.height))

    @cached_property
    def _pixels(self) -> Array:
        """(H, W, 2): where each pixel lies in the source."""
        rays = self.camera.back_project(np.arange(self.camera.width), np.arange(self.camera.height)[:, None], 1.0)
        rays = rays @ self.T_new_source[:3, :3]
        pixels = self.source.project(rays).clip(_NOWHERE, 1e6)
        return np.where(self.source.in_field(rays)[..., None], pixels, _NOWHERE).astype(np.float32)

    def _spacing(self) -> float:
        """How many of the source's pixels lie between two neighbours in the middle, where they are densest."""
        y, x = self.camera.height // 2, self.camera.width // 2
        if not self.covered[y - 1 : y + 1, x - 1 : x + 1].all() or not (x and y):
            return 1.0
        steps = self._pixels[[y, y - 1], [x - 1, x]] - self._pixels[y, x]
        return float(np.linalg.norm(steps, axis=1).min())
