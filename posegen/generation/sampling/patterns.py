"""Abstract textures that tile. Each has three channels, which a material mixes into its own colours."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from posegen.generation.sampling.streams import Factor, Random, stream
from posegen.generation.scene import Pattern
from posegen.geometry.arrays import Array

SIDE = 512
PATTERN_COUNT = 12

Layers = tuple[Array, ...]
Painter = Callable[[Random, Array], Layers]  # It is given a fine grain.


@lru_cache(PATTERN_COUNT)
def procedural(seed: int, index: int) -> Pattern:
    """One of the patterns that a dataset's seed gives."""
    kinds = (_clouds, _planks, _clutter, _tiles, _clutter, _marble)
    return painted(stream(seed, Factor.PATTERNS, index), kinds[index % len(kinds)])


def painted(rng: Random, painter: Painter) -> Pattern:
    """The pattern of a painter's three layers."""
    grain = smooth_noise(rng, 128, 128)
    layers = painter(rng, grain)
    return Pattern(cv2.merge([cv2.convertScaleAbs(cv2.max(layer, 0), alpha=255) for layer in (*layers, grain)]))


def smooth_noise(rng: Random, columns: int, rows: int, side: int = SIDE) -> Array:
    """Smooth values from 0 to 1, with so many features across and down. Both are powers of two."""
    return _enlarged(rng.random((rows, columns), np.float32), side)


def _enlarged(values: Array, side: int) -> Array:
    dy, dx = (side // count for count in values.shape)
    wrapped = cv2.copyMakeBorder(values, 2, 2, 2, 2, cv2.BORDER_WRAP)
    large = cv2.resize(wrapped, None, fx=dx, fy=dy, interpolation=cv2.INTER_CUBIC)
    return np.asarray(large[2 * dy : 2 * dy + side, 2 * dx : 2 * dx + side])


def fractal_noise(rng: Random) -> Array:
    """Values from 0 to 1, with features of several sizes."""
    coarse = 0.5 * smooth_noise(rng, 4, 4, 64) + 0.3 * smooth_noise(rng, 16, 16, 64)
    return _enlarged(coarse + 0.2 * rng.random((64, 64), np.float32), SIDE)


def _clouds(rng: Random, grain: Array) -> Layers:
    return fractal_noise(rng), 0.5 + (grain - 0.5) * rng.uniform(0.2, 0.8), smooth_noise(rng, 8, 8)


def _marble(rng: Random, grain: Array) -> Layers:
    field = fractal_noise(rng)
    return np.abs(np.sin(field * rng.uniform(8, 25))) ** rng.uniform(0.3, 1), field, 0.4 + 0.2 * grain


def _planks(rng: Random, grain: Array) -> Layers:
    count = 2 ** int(rng.integers(1, 4))
    shade = rng.random(count, np.float32).repeat(SIDE // count)[:, None] + 0.1 * grain
    shade[:: SIDE // count] = -1
    fibres = 0.6 * smooth_noise(rng, 4, 64) + 0.4 * smooth_noise(rng, 16, 256)
    return 0.6 * fibres + 0.4 * shade, shade, smooth_noise(rng, 2, 16)


def _tiles(rng: Random, grain: Array) -> Layers:
    count = 2 ** int(rng.integers(1, 5))
    step = SIDE // count
    cells = rng.random((2, count, count), np.float32)
    if rng.random() < 0.5:
        cells[0] = np.indices((count, count)).sum(axis=0) % 2
    first, second = cells.repeat(step, axis=1).repeat(step, axis=2)
    joints = np.arange(SIDE) % step < rng.integers(0, 4)
    first[joints] = first[:, joints] = 0.0
    return cv2.GaussianBlur(first, (3, 3), 0), second, 0.7 * smooth_noise(rng, 8, 8) + 0.3 * grain


def tiling_offsets(centre: float, radius: float) -> list[int]:
    """Along one axis, the shifts at which to draw a shape, so that what leaves one edge comes in at the other."""
    if centre < radius:
        return [0, SIDE]
    if centre > SIDE - radius:
        return [0, -SIDE]
    return [0]


def _clutter(rng: Random, grain: Array) -> Layers:
    """Overlapping shapes whose sizes follow a power law, as things in photographs do."""
    image = np.full((SIDE, SIDE, 3), 128, np.uint8)
    count = int(rng.integers(80, 400))
    radii = np.sort(np.minimum(7 / rng.random(count) ** 0.9, SIDE / 3))[::-1]
    centres = rng.uniform(0, SIDE, (count, 2))
    forms = rng.random((count, 3))
    colours = rng.integers(0, 256, (count, 3))
    for radius, centre, (kind, turn, squash), colour in zip(radii, centres, forms, colours, strict=True):
        corner_count = 4 if kind < 0.6 else 20
        angles = np.arange(0, 2 * np.pi, 2 * np.pi / corner_count) + np.pi / 4
        outline = radius * (np.cos(angles) + 1j * np.sin(angles) * (0.1 + 0.9 * squash)) * np.exp(6.3j * turn)
        corners = (outline.view(float).reshape(-1, 2) + centre).astype(np.int32)
        for x in tiling_offsets(centre[0], radius):
            for y in tiling_offsets(centre[1], radius):
                cv2.fillPoly(image, [corners], colour.tolist(), offset=(x, y))
    shading = 0.6 + 0.3 * smooth_noise(rng, 16, 16) + 0.1 * grain
    return tuple(layer * (shading / 255) for layer in cv2.split(cv2.GaussianBlur(image, (3, 3), 0)))
