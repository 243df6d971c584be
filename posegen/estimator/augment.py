"""Data augmentation, which makes rendered crops look as varied as real cameras do."""

import math
from dataclasses import replace

import cv2
import numpy as np

from posegen.estimator.clutter import Clutter
from posegen.estimator.crops import SIDE, STRIDE, NetworkInput, rotation_2d
from posegen.estimator.patches import Example
from posegen.geometry.arrays import Array, Image
from posegen.geometry.transforms import rotation

_OCCLUDED = 0.5  # the share of crops
_CLUTTERED = 0.5
_GREY = np.tile([0.299, 0.587, 0.114], (3, 1))
_LEVELS = np.arange(256) / 255
_NOISE = np.clip(np.random.default_rng(0).normal(128.5, 32, (4 * SIDE, 4 * SIDE, 3)), 0, 255).astype(np.uint8)


def augment(example: Example, other: Example, clutter: Clutter, rng: np.random.Generator) -> Example:
    """Add clutter, colour jitter, sensor noise and perhaps an occluder, which may be the object of `other`."""
    rgb = example.crop.rgb
    depth = example.crop.depth
    visibility = example.visibility
    shown = example.silhouette > 0
    if depth is not None:
        depth = _noisy_depth(depth, rng)
    if rng.random() < _CLUTTERED:
        rgb = clutter.behind(rgb, example.silhouette != 0, rng)
    if rng.random() < _OCCLUDED:
        rgb, covered = _behind_object(rgb, other, rng) if rng.random() < 0.5 else clutter.before(rgb, rng)
        shown &= ~covered
        covered_cells = covered[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE].ravel()
        visibility = np.where(covered_cells, -np.abs(visibility), visibility)
        if depth is not None:
            depth[covered[::2, ::2]] = rng.uniform(-1, -0.3)
    crop = NetworkInput(degrade(jitter_colour(rgb, rng), rng), _detected_box(example, shown, rng), depth)
    return replace(example, crop=crop, visibility=visibility)


def _detected_box(example: Example, shown: Array, rng: np.random.Generator) -> Array:
    """A box as detectors give them: about the whole object or only its `shown` pixels, and with errors."""
    x, y, width, height = cv2.boundingRect((example.silhouette != 0 if rng.random() < 0.6 else shown).view(np.uint8))
    box = np.array([x, y, x + width, y + height]) / SIDE if width else example.crop.box
    return np.asarray(box + rng.normal(0, rng.uniform(0.01, 0.08), 4))


def _behind_object(rgb: Image, other: Example, rng: np.random.Generator) -> tuple[Image, Array]:
    """Paste another object off the middle of the crop, turned and in another hue. Also returns what it covers."""
    A = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), rng.uniform(0, 360), rng.uniform(0.6, 1.4))
    direction = rotation_2d(rng.uniform(0, math.tau))[:2, 0]
    A[:, 2] += direction * SIDE * rng.uniform(0.2, 0.55)
    covered = cv2.warpAffine((other.silhouette != 0).view(np.uint8), A, (SIDE, SIDE), flags=cv2.INTER_NEAREST)
    colours = np.take(cv2.warpAffine(other.crop.rgb, A, (SIDE, SIDE)), rng.permutation(3), axis=2)
    return cv2.copyTo(colours, covered, rgb.copy()), covered > 0


def jitter_colour(rgb: Image, rng: np.random.Generator) -> Image:
    """Vary the shading, saturation, hue, contrast, exposure, white balance and gamma."""
    if rng.random() < 0.4:  # Cameras cut off the flare in shadows, which also saturates dark colours.
        darkest = cv2.cvtColor(rgb[::4, ::4], cv2.COLOR_RGB2GRAY).min()
        black = min(int(darkest), 40) * rng.uniform(0.3, 1)
        rgb = cv2.addWeighted(rgb, 255 / (255 - black), rgb, 0, -255 * black / (255 - black))
    if rng.random() < 0.5:
        shading = cv2.resize(rng.normal(128, 28, (3, 3)).clip(40, 220).astype(np.uint8), rgb.shape[1::-1])
        rgb = cv2.multiply(rgb, cv2.merge([shading] * 3), scale=1 / 128)
    saturation, contrast = np.exp(rng.normal([0.1, 0.15], [0.3, 0.18]))  # Cameras raise both.
    hue_shift = rotation([1, 1, 1], rng.normal(0, 0.12))
    gains = np.exp(rng.normal(-0.03, 0.17) + rng.normal(0, 0.06, (3, 1)))
    mixture = (_GREY + saturation * (np.eye(3) - _GREY)) @ hue_shift
    rgb = cv2.transform(rgb, mixture * gains)
    # Contrast is an S-curve, as in a camera, so that it clips no detail away.
    levels = _LEVELS ** math.exp(rng.normal(0, 0.2))
    levels = levels**contrast / (levels**contrast + (1 - levels) ** contrast)
    haze = 0.15 * rng.random() ** 4
    return np.asarray(cv2.LUT(rgb, (255 * (haze + (1 - haze) * levels)).round().astype(np.uint8)))


def degrade(rgb: Image, rng: np.random.Generator) -> Image:
    """Add blur, noise and the halos of a camera's sharpening."""
    if rng.random() < 0.5:
        rgb = cv2.GaussianBlur(rgb, (0, 0), 0.3 + rng.random() ** 2)
    if rng.random() < 0.7:
        side = int(rng.integers(len(rgb) // 3, len(rgb) + 1))
        x, y = rng.integers(len(_NOISE) - side, size=2)
        sigma = rng.uniform(0, 9)
        noise = cv2.resize(_NOISE[y : y + side, x : x + side], rgb.shape[1::-1])
        rgb = cv2.addWeighted(rgb, 1, noise, sigma / 32, -4 * sigma)
    if rng.random() < 0.3:
        amount = rng.uniform(0.3, 1.5)
        blurred = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(1, 2))
        rgb = cv2.addWeighted(rgb, 1 + amount, blurred, -amount, 0)
    return rgb


def _noisy_depth(depth: Array, rng: np.random.Generator) -> Array:
    """Add blotchy noise, an offset, and holes that favour edges."""

    def blotches() -> Array:
        side = int(rng.integers(8, len(depth)))
        return np.asarray(cv2.resize(rng.standard_normal((side, side), np.float32), depth.shape))

    sigma = np.float32(0.04 * rng.random() ** 3)
    noisy = depth + sigma * blotches() + np.float32(rng.normal(0, 0.03))
    if rng.random() < 0.4:
        edges = np.abs(cv2.Laplacian(depth, cv2.CV_32F)) > 0.1
        noisy[blotches() + 1.5 * edges > rng.uniform(0.8, 2)] = np.nan
    return np.asarray(noisy)
