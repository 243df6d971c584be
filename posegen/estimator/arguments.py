"""Checks the arrays that a caller gives an estimator."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from posegen.errors import InputError
from posegen.geometry.arrays import Array, Depth, Image
from posegen.geometry.camera import Camera

LIKELY_DEPTHS = (0.02, 50.0)  # metres. Depth outside them tells of a wrong unit.
_FARTHEST_RADII = 1000  # at which an object spans a pixel or two
_WIDEST = 20  # focal lengths to an image's side. A pinhole then sees 169 degrees.
_MOST_OBLONG = 4  # a pixel's longer side over its shorter one


def checked_image(given: Any) -> Image:
    if isinstance(given, str | os.PathLike):
        raise InputError(f"{given} is a path. Give the image's array, or call posegen.predict, which reads files.")
    if given is None:
        raise InputError("the image is None, as cv2.imread gives for a file that it cannot read. Check the path.")
    rgb = np.asarray(given)
    if rgb.dtype != np.uint8 or rgb.shape[2:] != (3,) or not rgb.size:
        raise InputError(f"the image is {rgb.dtype} of the shape {rgb.shape}. Give (H, W, 3) uint8, in RGB order.")
    return rgb


def checked_camera(given: Any, rgb: Image) -> Camera:
    """The image's camera, from a `Camera` or a matrix."""
    height, width = rgb.shape[:2]
    if isinstance(given, Camera):
        camera = given
    else:
        K = _numbers(given)
        if K.shape != (3, 3):
            raise InputError("K must be a 3x3 matrix or a posegen.Camera. posegen.predict reads calibration files.")
        camera = Camera(K, width, height)
    if (camera.width, camera.height) != (width, height):
        raise InputError(
            f"the image is {width}x{height}, and the camera {camera.width}x{camera.height}. "
            "Give camera.resized(width, height)."
        )
    require_plausible(camera, "K")
    return camera


def require_plausible(camera: Camera, name: str) -> None:
    """Refuse intrinsics that no camera has, which would give wrong poses and no sign of it."""
    K = _numbers(camera.K)
    if K.shape != (3, 3) or not np.isfinite(K).all() or not np.allclose([K[1, 0], *K[2]], [0, 0, 0, 1]):
        raise InputError(f"{name} is not of the form [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]. Give it so, row by row.")
    fx, fy = np.abs(K.diagonal()[:2])
    too_wide = camera.width > _WIDEST * fx or camera.height > _WIDEST * fy
    if too_wide or max(fx, fy) > _MOST_OBLONG * min(fx, fy):
        raise InputError(
            f"{name} has the focal lengths {fx:g} and {fy:g}, which no camera of {camera.width}x{camera.height} pixels "
            "has. Give both in pixels: the lens's millimetres, times the image's width, over the sensor's width."
        )


def checked_depth(given: Any, rgb: Image, radius: float) -> Depth:
    """The image's depth, with 0 for none. `radius` is that of the largest object that is sought."""
    depth = np.asarray(given)
    if depth.dtype.kind != "f" or depth.shape != rgb.shape[:2]:
        raise InputError(
            f"the depth is {depth.dtype} of the shape {depth.shape}. Give {rgb.shape[:2]} floats, in metres."
        )
    depth = np.nan_to_num(depth.astype(np.float32), posinf=0, neginf=0)
    sample = depth[::4, ::4]
    if (sample > 0).any():
        near = np.percentile(sample[sample > 0], 5)
        if near > max(LIKELY_DEPTHS[1], _FARTHEST_RADII * radius):
            raise InputError(f"the depth begins {near:.0f} m away. Give it in metres: divide millimetres by 1000.")
    return np.asarray(depth)


def checked_boxes(obj_ids: Any, boxes: Any) -> tuple[list[int], Sequence[Sequence[float]]]:
    """The ids and boxes as lists, from any sequences, arrays or tensors."""
    ids, edges = _numbers(obj_ids), _numbers(boxes)
    if ids.ndim != 1 or not np.isfinite(ids).all() or (ids != ids.round()).any():
        raise InputError("obj_ids must be a list of whole numbers, one for each box. `Estimator.objects` has the ids.")
    if edges.size == len(ids) == 0:
        return [], []
    if edges.shape[:1] != ids.shape or edges.size != 4 * len(ids):
        raise InputError(f"the boxes have the shape {edges.shape}. Give ({len(ids)}, 4): x0, y0, x1, y1 for each id.")
    edges = edges.reshape(-1, 4)
    for box in edges:
        if not np.isfinite(box).all() or (box[2:] < box[:2]).any():
            raise InputError(f"{box.tolist()} is no box. Give x0, y0, x1, y1 in pixels, and no width or height.")
    return ids.astype(int).tolist(), edges.tolist()


def require_confidence(value: float, name: str) -> None:
    if not 0 <= value <= 1:
        raise InputError(f"{name} is {value}. Give a number from 0 to 1.")


def _numbers(given: Any) -> Array:
    """The values as floats, or a lone NaN if they are no regular array of numbers."""
    try:
        return np.asarray(given).astype(float)
    except (ValueError, TypeError):
        return np.array(np.nan)
