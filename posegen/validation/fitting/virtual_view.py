"""Resamples what a lens shows of one object as a pinhole that looks straight at it, in which a pose can be fitted."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import cv2
import numpy as np

from posegen.geometry.arrays import Array, Pose
from posegen.geometry.camera import LEAST_RAY_Z, Camera, intrinsics
from posegen.geometry.lens_raster import NO_DEPTH
from posegen.geometry.masks import Mask, window
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import pose, transform
from posegen.validation.fitting.window import MARGIN, Evidence
from posegen.validation.optics import focal_length_at, pixels_per_radian, turn_towards

_WIDEST = 1.7  # the tangent of 60 degrees, beyond which a near object is cut off
_LONGEST = 1000  # pixels that an object may take, beyond which it is resampled more coarsely


@dataclass(frozen=True)
class VirtualView:
    """The evidence in a pinhole at the real camera's centre, whose pixels are about as large as the real ones."""

    seen: Evidence
    T_view_cam: Pose
    to_image: Array  # 2x2: from a shift in its pixels to one in the real image's

    @classmethod
    def towards(cls, mesh: Mesh, T_cam_obj: Pose, seen: Evidence) -> Self | None:
        """The view of a posed mesh and its surroundings. `None` if its centre lies beyond the lens's field."""
        centre = transform(T_cam_obj, mesh.centre)
        focal = focal_length_at(centre, seen.camera)
        if not (seen.camera.in_field(centre) and 0 < focal < math.inf):
            return None
        T_view_cam = pose(turn_towards(centre))
        points = transform(T_view_cam @ T_cam_obj, mesh.vertices)
        plane = (points[:, :2] / np.maximum(points[:, 2:], 1e-9)).clip(-_WIDEST, _WIDEST)
        spans = np.ptp(plane, axis=0)
        focal = min(focal, _LONGEST / max(spans.max(), 1e-9))
        margin = MARGIN + 0.2 * focal * spans.max()  # A large object slides farther.
        width, height = np.ceil(focal * spans + 2 * margin).astype(int).tolist()
        camera = Camera(intrinsics(focal, focal, *(margin - focal * plane.min(axis=0))), width, height)
        to_image = pixels_per_radian(centre, seen.camera) / focal
        return cls(_resampled(seen, camera, T_view_cam[:3, :3]), T_view_cam, to_image)


def _resampled(seen: Evidence, camera: Camera, R_view_cam: Array) -> Evidence:
    real = seen.camera
    rays = camera.back_project(np.arange(camera.width), np.arange(camera.height)[:, None], 1.0) @ R_view_cam
    pixels = real.project(rays)
    last = np.array([real.width - 1, real.height - 1])
    inside = real.in_field(rays) & ((pixels >= -0.5) & (pixels <= last + 0.5)).all(axis=-1)
    pixels = np.nan_to_num(pixels).clip(0, last).astype(np.float32)
    u, v = np.moveaxis(pixels.round().astype(int), -1, 0)

    # Depth is never interpolated. Each pixel takes the point that the nearest real one shows.
    directions = np.nan_to_num(real.directions(u, v))
    has_depth = inside & (directions[..., 2] >= LEAST_RAY_Z)
    z_ratio = (directions @ R_view_cam[2] / np.maximum(directions[..., 2], LEAST_RAY_Z)).astype(np.float32)

    rgb = depth = mask = others = None
    if seen.rgb is not None:
        rgb = cv2.remap(seen.rgb, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    if seen.depth is not None:
        depth = seen.depth[v, u] * z_ratio * has_depth
    if seen.mask is not None:
        mask = Mask.from_array(seen.mask.as_array()[v, u] & inside)
    if seen.others is not None:
        inverse_depth = seen.others((0, 0, real.width, real.height))[v, u]
        known = has_depth & (inverse_depth < NO_DEPTH) & (z_ratio > 0)
        inverse_depth = np.divide(inverse_depth, z_ratio, out=np.zeros_like(z_ratio), where=known)
        others = partial(window, inverse_depth, 0, 0)
    return Evidence(camera, rgb, depth, mask, others, inside)
