"""The part of a frame around one label, as the fields that a model's features are compared with."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from posegen.geometry.arrays import Array, Box, Depth, Image
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.masks import Mask, window
from posegen.runtime.jit import kernel

REACH = 28  # window pixels, by which the search moves a label either way
MARGIN = REACH + 12
# A large object is fitted in a smaller copy of the image, unless that would leave too little of its thickness.
_LARGEST = 200  # pixels
_THINNEST = 24
_LARGEST_THIN = 500

# The fields, each of which has an x and a y component.
EDGE, PALETTE, DEPTH_STEP, MASK_EDGE, COLOUR = 0, 2, 4, 6, 8
FIELDS = COLOUR + 6

# Brightness and two differences of colours. Those count more, since shadows and shading leave them alone.
_OPPONENT = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]], np.float32)


@dataclass(frozen=True)
class Evidence:
    """What one frame shows of one instance. Any of the images may be missing."""

    camera: Camera
    rgb: Image | None = None
    depth: Depth | None = None
    mask: Mask | None = None  # its visible pixels, if they were found without the label
    others: Callable[[Box], Array] | None = None  # gives 1 / z of the nearest other labelled object, or 0
    inside: Array | None = None  # in a resampled view, whether each pixel lies in the real image


@dataclass(frozen=True)
class Window:
    """A crop of the evidence, which may reach beyond the image."""

    camera: Camera
    box: Box  # of the image
    step: int  # image pixels in one of its own
    inside: Array  # whether each pixel lies in the image
    rgb: Array | None
    depth: Depth | None
    others: Array | None
    has_mask: bool
    fields: Array  # (FIELDS, H, W)

    @classmethod
    def around(cls, box: Box, area: int, seen: Evidence) -> Self:
        """`box` holds the part of the drawn model that is in the image, and `area` counts the model's pixels."""
        side = max(box[2] - box[0], box[3] - box[1])
        step = max(min(math.ceil(side / _LARGEST), area // side // _THINNEST), math.ceil(side / _LARGEST_THIN))
        width = math.ceil((box[2] - box[0]) / step) + 2 * MARGIN
        height = math.ceil((box[3] - box[1]) / step) + 2 * MARGIN
        x0 = box[0] - MARGIN * step
        y0 = box[1] - MARGIN * step
        crop = x0, y0, x0 + width * step, y0 + height * step
        centre = (step - 1) / 2
        A = intrinsics(1 / step, 1 / step, -(x0 + centre) / step, -(y0 + centre) / step)
        columns = x0 + step * np.arange(width)
        rows = y0 + step * np.arange(height)
        inside = np.outer(
            (rows >= 0) & (rows + step <= seen.camera.height), (columns >= 0) & (columns + step <= seen.camera.width)
        )

        if seen.inside is not None:
            inside &= window(seen.inside, 0, 0, crop)[step // 2 :: step, step // 2 :: step]
        fields = np.zeros((FIELDS, height, width), np.float32)
        rgb = depth = others = None
        if seen.rgb is not None:
            rgb = _shrunk(_padded(seen.rgb, crop), step)
            fields[EDGE : EDGE + 2], fields[COLOUR:] = colour_fields(rgb)
        if seen.depth is not None:
            depth = _thinned_depth(window(seen.depth, 0, 0, crop), step)
            _depth_steps(depth, float(seen.camera.K[0, 0]) / step, fields[DEPTH_STEP], fields[DEPTH_STEP + 1])
        if seen.mask is not None:
            fields[MASK_EDGE : MASK_EDGE + 2] = outward_field(_shrunk(seen.mask.window(crop).astype(np.float32), step))
        if seen.others is not None:
            others = np.ascontiguousarray(seen.others(crop)[step // 2 :: step, step // 2 :: step])
        return cls(
            seen.camera.warped(A, width, height), crop, step, inside, rgb, depth, others, seen.mask is not None, fields
        )


def colour_fields(rgb: Array) -> tuple[Array, Array]:
    """The direction of edges, and the gradient of each channel, both relative to the contrast around them.

    A direction is kept as the cosine and sine of twice its angle, so that an edge scores the same with either side
    brighter, and clutter scores zero on average.
    """
    smooth = cv2.GaussianBlur(cv2.transform(rgb.astype(np.float32), _OPPONENT), (3, 3), 0.7)
    gradients, energy = _gradients(np.array(cv2.split(smooth)))
    return _normalised(gradients, energy, cv2.blur(energy, (15, 15)))


def outward_field(membership: Array) -> Array:
    """Points out of a region along its outline, given each pixel's chance of lying in it. It peaks near 1."""
    smooth = cv2.GaussianBlur(membership, (5, 5), 0.9)
    return np.array([cv2.Sobel(smooth, cv2.CV_32F, *order, scale=-3 / 8) for order in ((1, 0), (0, 1))])


def _padded(rgb: Image, box: Box) -> Image:
    """The image's border is repeated, which adds no edge along it."""
    height, width = rgb.shape[:2]
    x0, y0, x1, y1 = box
    part = rgb[max(y0, 0) : y1, max(x0, 0) : x1]
    borders = max(-y0, 0), max(y1 - height, 0), max(-x0, 0), max(x1 - width, 0)
    return np.asarray(cv2.copyMakeBorder(part, *borders, cv2.BORDER_REPLICATE))


def _shrunk(image: Array, step: int) -> Array:
    if step == 1:
        return image
    return np.asarray(cv2.resize(image, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA))


def _thinned_depth(depth: Depth, step: int) -> Depth:
    """The depth at each block's centre. An even block has none, and takes the mean of two pixels that agree."""
    if step == 1:
        return depth
    first = depth[(step - 1) // 2 :: step, (step - 1) // 2 :: step]
    second = depth[step // 2 :: step, step // 2 :: step]
    return np.where(np.abs(first - second) < 0.02 * first, (first + second) / 2, second).astype(np.float32)


@kernel
def _gradients(image: Array) -> tuple[Array, Array]:
    _, height, width = image.shape
    gradients = np.zeros((6, height, width), np.float32)
    energy = np.zeros((height, width), np.float32)
    for channel in range(3):
        for y in range(1, height - 1):
            for x in range(1, width - 1):
                dx = (image[channel, y, x + 1] - image[channel, y, x - 1]) * np.float32(0.5)
                dy = (image[channel, y + 1, x] - image[channel, y - 1, x]) * np.float32(0.5)
                gradients[2 * channel, y, x] = dx
                gradients[2 * channel + 1, y, x] = dy
                energy[y, x] += dx * dx + dy * dy
    return gradients, energy


@kernel
def _normalised(gradients: Array, energy: Array, around: Array) -> tuple[Array, Array]:
    noise = np.float32(6.0)  # the energy of a gradient that a camera's noise and compression can make
    height, width = energy.shape
    directions = np.zeros((2, height, width), np.float32)
    scale = np.float32(1) / (np.float32(0.6) * energy + around + noise)
    root = np.sqrt(scale)
    for channel in range(3):
        for y in range(height):
            for x in range(width):
                dx = gradients[2 * channel, y, x] * root[y, x]
                dy = gradients[2 * channel + 1, y, x] * root[y, x]
                gradients[2 * channel, y, x] = dx
                gradients[2 * channel + 1, y, x] = dy
                directions[0, y, x] += dx * dx - dy * dy
                directions[1, y, x] += 2 * dx * dy
    return directions, gradients


@kernel
def _depth_steps(depth: Array, focal: float, out_x: Array, out_y: Array) -> None:
    """Points towards the farther side of each jump in depth. Sensors' edges are ragged, so it spans 4 pixels."""
    height, width = depth.shape
    for y in range(2, height - 2):
        for x in range(2, width - 2):
            left, right, above, below = depth[y, x - 2], depth[y, x + 2], depth[y - 2, x], depth[y + 2, x]
            dx = (right - left) / left if left > 0 and right > 0 else 0.0
            dy = (below - above) / above if above > 0 and below > 0 else 0.0
            steep = 12 / focal  # a slope of 3 over those pixels
            size = math.sqrt(dx * dx + dy * dy)
            scale = size / (size * size + steep * steep)
            out_x[y, x] = dx * scale
            out_y[y, x] = dy * scale
