"""Makes rendered crops look as varied as real cameras do."""

import math
from dataclasses import replace

import cv2
import numpy as np

from posegen.estimator.crops import CELLS, SIDE, turned
from posegen.estimator.patches import Example
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import rotation

_OCCLUDED = 0.4  # the share of crops
_GREY = np.tile([0.299, 0.587, 0.114], (3, 1))
_LEVELS = np.arange(256) / 255
_NOISE = np.clip(np.random.default_rng(0).normal(128.5, 32, (4 * SIDE, 4 * SIDE, 3)), 0, 255).astype(np.uint8)


def augment(example: Example, other: Example, rng: np.random.Generator) -> Example:
    """`other` lends the pixels of an occluder."""
    crop, state = example.crop, example.state
    rgb, depth = crop.rgb, None if crop.depth is None else _sensed(crop.depth, rng)
    if rng.random() < _OCCLUDED:
        cover, paint = _occluder(other, rng)
        rgb = cv2.copyTo(paint, cover, rgb.copy())
        state = np.where(cover[2::4, 2::4].ravel(), -np.abs(state), state)
        if depth is not None:
            depth[cover[::2, ::2] > 0] = rng.uniform(-1, -0.3)
    return replace(example, crop=replace(crop, rgb=_developed(rgb, rng), depth=depth), state=state)


def _occluder(other: Example, rng: np.random.Generator) -> tuple[Array, Array]:
    """A mask off the middle of the crop, and its colours: another object, turned and in another hue."""
    A = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), rng.uniform(0, 360), rng.uniform(0.6, 1.4))
    A[:, 2] += turned(rng.uniform(0, math.tau))[:2, 0] * SIDE * rng.uniform(0.25, 0.55)
    shape = cv2.resize((other.state != 0).reshape(CELLS, CELLS) * np.float32(1), (SIDE, SIDE))
    cover, paint = (cv2.warpAffine(image, A, (SIDE, SIDE)) for image in (shape, other.crop.rgb))
    return (cover > 0.5).view(np.uint8), np.take(paint, rng.permutation(3), axis=2)


def _developed(rgb: Array, rng: np.random.Generator) -> Array:
    if rng.random() < 0.5:  # uneven light
        light = cv2.resize(rng.normal(128, 22, (3, 3)).clip(40, 220).astype(np.uint8), (SIDE, SIDE))
        rgb = cv2.multiply(rgb, cv2.merge([light] * 3), scale=1 / 128)
    saturation, contrast = np.exp(rng.normal(0, [0.3, 0.2]))
    mixture = (_GREY + saturation * (np.eye(3) - _GREY)) @ rotation([1, 1, 1], rng.normal(0, 0.12))
    mixture *= contrast * np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.06, (3, 1)))
    rgb = cv2.transform(rgb, np.column_stack([mixture, np.full(3, 90 * (1 - contrast))]))
    rgb = cv2.LUT(rgb, (255 * _LEVELS ** math.exp(rng.normal(0, 0.2))).round().astype(np.uint8))
    if rng.random() < 0.7:
        rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.3, 1.3))
    if rng.random() < 0.7:
        side, (x, y), amount = int(rng.integers(SIDE // 3, SIDE + 1)), rng.integers(3 * SIDE, size=2), rng.uniform(0, 9)
        noise = cv2.resize(_NOISE[y : y + side, x : x + side], (SIDE, SIDE))
        rgb = cv2.addWeighted(rgb, 1, noise, amount / 32, -4 * amount)
    if rng.random() < 0.3:  # the halos of a camera's sharpening
        amount = rng.uniform(0.3, 1.5)
        rgb = cv2.addWeighted(rgb, 1 + amount, cv2.GaussianBlur(rgb, (0, 0), rng.uniform(1, 2)), -amount, 0)
    return rgb


def _sensed(depth: Array, rng: np.random.Generator) -> Array:
    """With blotchy noise and holes."""

    def blotches() -> Array:
        side = int(rng.integers(8, len(depth)))
        return np.asarray(cv2.resize(rng.standard_normal((side, side), np.float32), depth.shape))

    noisy = depth + np.float32(0.04 * rng.random() ** 3) * blotches() + np.float32(rng.normal(0, 0.03))
    if rng.random() < 0.4:
        edges = np.abs(cv2.Laplacian(depth, cv2.CV_32F)) > 0.1
        noisy[blotches() + 1.5 * edges > rng.uniform(0.8, 2)] = np.nan
    return np.asarray(noisy)
