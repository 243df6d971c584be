"""How an image and a box become the network's input. Training and prediction share it.

A crop is given by `A`, the 3x3 similarity from image pixels to coordinates that run from -0.5 to 0.5 across it.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from posegen.geometry.arrays import Array, Depth, Image, Pixels
from posegen.geometry.camera import Camera, intrinsics

SIDE = 96
STRIDE = 4  # crop pixels to a cell of the output
CELLS = SIDE // STRIDE
_CELL_CENTRES = np.stack([*np.meshgrid(np.arange(CELLS), np.arange(CELLS)), np.ones((CELLS, CELLS))], -1).reshape(-1, 3)
_MARGIN = 1.2  # of a box's longer side
_DEPTH_SIDE = SIDE // 2
MAX_TURN = math.radians(25)  # in training


@dataclass(frozen=True)
class NetworkInput:
    """One crop."""

    rgb: Image  # (SIDE, SIDE, 3)
    box: Array  # x0, y0, x1, y1 of the object or of its visible part, from 0 to 1 across the crop
    depth: Array | None  # (SIDE / 2, SIDE / 2), in units of the crop's width at the depth of the box's middle


def needs_facing(camera: Camera) -> bool:
    """Whether objects must be resampled for the network, which knows no lens and only square pixels."""
    return camera.lens is not None or abs(camera.pixel_aspect - 1) > 0.03


def window(box: Array, zoom: float = 1.0, shift: Array | float = 0.0) -> Array:
    """`A` of the crop about a box."""
    scale = zoom / (_MARGIN * max(box[2] - box[0], box[3] - box[1], 4))
    A = np.diag([scale, scale, 1.0])
    centre = (box[:2] + box[2:]) / 2
    A[:2, 2] = shift - scale * centre
    return A


def rotated_window(outline: Pixels, angle: float, zoom: float, shift: Array | float = 0.0) -> Array:
    """`A` of the crop about an outline, after the image is turned by an angle in radians."""
    R = rotation_2d(angle)
    return np.asarray(window(bounds(outline, R), zoom, shift) @ R)


def rotation_2d(angle: float) -> Array:
    """A turn of the image's plane, as a 3x3 matrix."""
    cos = math.cos(angle)
    sin = math.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def cell_pixels(A: Array) -> Pixels:
    """Where the centre of each cell of the output lies in the image."""
    to_image = np.linalg.inv(_to_crop_pixels(A, CELLS))
    return np.asarray(_CELL_CENTRES @ to_image[:2].T)


def warp_nearest(image: Array, A: Array, side: int) -> Array:
    """Crop an image without interpolating its values."""
    return np.asarray(cv2.warpAffine(image, _to_crop_pixels(A, side)[:2], (side, side), flags=cv2.INTER_NEAREST))


def warp_colour(rgb: Image, A: Array, size: tuple[int, int]) -> Image:
    """Apply a similarity between pixels. Shrinking would alias, so a larger image is averaged down."""
    times = min(math.ceil(0.7 / math.hypot(*A[0, :2])), 6)
    to_larger = intrinsics(times, times, (times - 1) / 2, (times - 1) / 2) @ A
    larger = cv2.warpAffine(rgb, to_larger[:2], (size[0] * times, size[1] * times), flags=cv2.INTER_LINEAR)
    return np.asarray(cv2.resize(larger, size, interpolation=cv2.INTER_AREA))


def cut(rgb: Image, depth: Depth | None, camera: Camera, A: Array, outline: Pixels) -> NetworkInput:
    """Make the network's input. `outline` spans the visible part of the object."""
    scale = math.hypot(*A[0, :2])
    colour = warp_colour(rgb, _to_crop_pixels(A, SIDE), (SIDE, SIDE))
    box = bounds(outline, A) + 0.5
    if depth is None:
        return NetworkInput(colour, box, None)
    focal = camera.K[0, 0] * scale
    return NetworkInput(colour, box, _relative_depth(warp_nearest(depth, A, _DEPTH_SIDE), box, focal))


def _relative_depth(depth: Depth, box: Array, focal: float) -> Array:
    """The depth behind the box's middle, in widths of the crop, as `focal` is too. It is NaN where there is none."""
    inner_box = 0.75 * box + 0.25 * box[[2, 3, 0, 1]]
    x0, y0, x1, y1 = np.clip(inner_box * _DEPTH_SIDE, 0, _DEPTH_SIDE - 1).astype(int)
    middle = depth[y0 : y1 + 1, x0 : x1 + 1]
    measured = middle[middle > 0]
    if not measured.size:
        return np.full_like(depth, np.nan)
    median = float(np.median(measured))
    return np.where(depth > 0, (depth - median) * float(focal / median), np.nan)


def _to_crop_pixels(A: Array, side: int) -> Array:
    """The similarity from image pixels to those of the crop at this resolution."""
    return np.asarray(intrinsics(side, side, (side - 1) / 2, (side - 1) / 2) @ A)


def bounds(pixels: Pixels, A: Array) -> Array:
    """The box about pixels after a similarity."""
    moved = pixels @ A[:2, :2].T + A[:2, 2]
    return np.concatenate([moved.min(axis=0), moved.max(axis=0)])
