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
_JUMP = 0.02  # of the range: a larger step between neighbours is an edge
_STEEPEST = 6  # pixel widths, which a slope may step by where pixels are wide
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

    # At an edge, each pixel takes the point that the nearest real one shows.
    directions = np.nan_to_num(real.directions(u, v))
    has_depth = inside & (directions[..., 2] >= LEAST_RAY_Z)
    z_ratio = (directions @ R_view_cam[2] / np.maximum(directions[..., 2], LEAST_RAY_Z)).astype(np.float32)

    rgb = depth = mask = others = None
    if seen.rgb is not None:
        rgb = cv2.remap(seen.rgb, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    if seen.depth is not None:
        on_surface = _surface_range(seen.depth, real, pixels) / np.linalg.norm(rays, axis=-1)
        depth = np.where(np.isnan(on_surface), seen.depth[v, u] * z_ratio, on_surface).astype(np.float32) * has_depth
    if seen.mask is not None:
        mask = Mask.from_array(seen.mask.as_array()[v, u] & inside)
    if seen.others is not None:
        inverse_depth = seen.others((0, 0, real.width, real.height))[v, u]
        known = has_depth & (inverse_depth < NO_DEPTH) & (z_ratio > 0)
        inverse_depth = np.divide(inverse_depth, z_ratio, out=np.zeros_like(z_ratio), where=known)
        others = partial(window, inverse_depth, 0, 0)
    return Evidence(camera, rgb, depth, mask, others, inside)


def _surface_range(depth: Array, camera: Camera, pixels: Array) -> Array:
    """The distance at each of `pixels`, interpolated among the four around it. NaN unless those show one surface."""
    corner = np.minimum(pixels.astype(int), [camera.width - 2, camera.height - 2])
    right, down = np.moveaxis(pixels - corner, -1, 0)
    u = corner[..., 0] + np.array([0, 1, 0, 1])[:, None, None]
    v = corner[..., 1] + np.array([0, 0, 1, 1])[:, None, None]
    ray_z = camera.directions(np.arange(u.min(), u.max() + 1), np.arange(v.min(), v.max() + 1)[:, None])[..., 2]
    with np.errstate(all="ignore"):
        inverse = ray_z[v - v.min(), u - u.min()] / depth[v, u]
        weights = np.array([(1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down])
        is_smooth = np.ptp(inverse, axis=0) < max(_JUMP, _STEEPEST / abs(camera.K[0, 0])) * inverse.min(axis=0)
        return np.where(is_smooth, 1 / (weights * inverse).sum(axis=0), np.nan)
