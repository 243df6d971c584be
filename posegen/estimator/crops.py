"""How an image and a box become the network's input. Training and prediction share it."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from posegen.geometry.arrays import Array
from posegen.geometry.camera import intrinsics

SIDE = 96
STRIDE = 4  # crop pixels to a cell of the output
CELLS = SIDE // STRIDE
CELL_CENTRES = np.stack([*np.meshgrid(*[np.arange(CELLS)] * 2), np.ones((CELLS, CELLS))], -1).reshape(-1, 3)
_MARGIN = 1.2  # of a box's longer side
_HALF = SIDE // 2  # The box and the depth go in at half the resolution.


@dataclass(frozen=True)
class NetworkInput:
    rgb: Array  # (SIDE, SIDE, 3) uint8
    box: Array  # x0, y0, x1, y1 of what is visible of the object, from 0 to 1 across the crop
    depth: Array | None  # (SIDE / 2, SIDE / 2), in units of the crop's width at the depth of the box's middle


def window(box: Array, zoom: float = 1.0, turn: float = 0.0, shift: Array | float = 0.0) -> Array:
    """The similarity from image pixels to a crop about the box, which runs from -0.5 to 0.5 each way."""
    scale = zoom / (_MARGIN * max(box[2] - box[0], box[3] - box[1], 4))
    A = turned(turn) * [[scale], [scale], [1]]
    A[:2, 2] = shift - A[:2, :2] @ ((box[:2] + box[2:]) / 2)
    return np.asarray(A)


def turned(angle: float) -> Array:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def to_pixels(A: Array, side: int) -> Array:
    """From image pixels to those of the crop at this resolution."""
    return np.asarray(intrinsics(side, side, (side - 1) / 2, (side - 1) / 2) @ A)


def bounds(points: Array, A: Array) -> Array:
    """The box about pixel coordinates after a similarity."""
    moved = points @ A[:2, :2].T + A[:2, 2]
    return np.concatenate([moved.min(axis=0), moved.max(axis=0)])


def nearest(image: Array, A: Array, side: int) -> Array:
    return np.asarray(cv2.warpAffine(image, to_pixels(A, side)[:2], (side, side), flags=cv2.INTER_NEAREST))


def cut(rgb: Array, depth: Array | None, K: Array, A: Array, outline: Array) -> NetworkInput:
    """`outline` holds pixel coordinates that span the visible part."""
    scale = math.hypot(*A[0, :2])
    fine = min(math.ceil(0.7 / (scale * SIDE)), 6)  # Shrinking would alias, so a larger crop is averaged down.
    colour = cv2.warpAffine(rgb, to_pixels(A, SIDE * fine)[:2], (SIDE * fine,) * 2, flags=cv2.INTER_LINEAR)
    colour = cv2.resize(colour, (SIDE, SIDE), interpolation=cv2.INTER_AREA) if fine > 1 else colour
    box = bounds(outline, A) + 0.5
    if depth is None:
        return NetworkInput(colour, box, None)
    near = nearest(depth, A, _HALF)
    x0, y0, x1, y1 = np.clip((0.75 * box + 0.25 * box[[2, 3, 0, 1]]) * _HALF, 0, _HALF - 1).astype(int)
    middle = near[y0 : y1 + 1, x0 : x1 + 1]
    if not (known := middle[middle > 0]).size:
        return NetworkInput(colour, box, np.full_like(near, np.nan))
    level = float(np.median(known))
    return NetworkInput(colour, box, np.where(near > 0, (near - level) * float(K[0, 0] * scale / level), np.nan))
