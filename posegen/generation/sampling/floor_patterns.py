"""Patterns of real floors and benches. Each gives three layers from 0 to 1: its tone, its marks and its wear.

Marks are 0 where there are none. Tone and wear lie about 0.5.
"""

import cv2
import numpy as np

from posegen.generation.sampling.patterns import SIDE, Layers, fractal_noise, smooth_noise, tiling_offsets
from posegen.generation.sampling.streams import Random
from posegen.geometry.arrays import Array

_RAMP = np.arange(SIDE, dtype=np.float32)
_PHASE = 13  # texels, which keep lines off those that `Pattern.mean` reads


def butcher_block(rng: Random, grain: Array) -> Layers:
    """Staves of hardwood, glued side by side and end to end."""
    count = 16
    lengths = rng.random((count, 2), np.float32).repeat(SIDE // 2, axis=1)
    staves = np.array([np.roll(row, rng.integers(SIDE)) for row in lengths]).repeat(SIDE // count, axis=0)
    fibres = 0.55 * smooth_noise(rng, 8, 256) + 0.45 * smooth_noise(rng, 4, 64)
    return 0.45 * staves + 0.55 * fibres, _scratches(rng, 25), smooth_noise(rng, 4, 4)


def boards(rng: Random, grain: Array) -> Layers:
    """Softwood planks with growth rings, and gaps between them."""
    count = 4
    rings = _rings(rng, 48, 5).reshape(count, -1, SIDE)
    planks = np.concatenate([np.roll(plank, rng.integers(SIDE), axis=1) + rng.uniform(-0.2, 0.2) for plank in rings])
    tone = 0.6 * planks + 0.4 * smooth_noise(rng, 16, 256)
    gaps = np.maximum(_lines(count, 1.3)[:, None], 0.3 * _scratches(rng, 20))
    return np.roll(tone, _PHASE, axis=0), gaps, smooth_noise(rng, 4, 8)


def plywood(rng: Random, grain: Array) -> Layers:
    """A peeled veneer, with wide wandering rings."""
    return 0.6 * _rings(rng, 10, 7) + 0.4 * smooth_noise(rng, 16, 256), _scratches(rng, 15), smooth_noise(rng, 4, 16)


def strand_board(rng: Random, grain: Array) -> Layers:
    """Pressed flakes of wood."""
    count = 900
    flakes = np.full((SIDE, SIDE), 128, np.uint8)
    outline = np.array([1 + 0.2j, -1 + 0.25j, -0.9 - 0.2j, 0.9 - 0.25j])
    turned = outline * rng.uniform(12, 34, (count, 1)) * np.exp(1j * rng.normal(0, 0.8, (count, 1)))
    centres = rng.uniform(0, SIDE, (count, 2))
    corners = (turned.view(float).reshape(count, 4, 2) + centres[:, None]).astype(np.int32)
    for flake, (x, y), shade in zip(corners, centres.tolist(), rng.integers(0, 256, count).tolist(), strict=True):
        for dx in tiling_offsets(x, 36):
            for dy in tiling_offsets(y, 36):
                cv2.fillPoly(flakes, [flake], shade, offset=(dx, dy))
    tone = cv2.GaussianBlur(flakes, (3, 3), 0) * np.float32(0.75 / 255) + 0.25 * grain
    return tone, _specks(rng, 0.002), smooth_noise(rng, 8, 8)


def mat(rng: Random, grain: Array) -> Layers:
    """Finely embossed rubber, scuffed by use."""
    return smooth_noise(rng, 256, 256), _scratches(rng, 50), fractal_noise(rng)


def cutting_mat(rng: Random, grain: Array) -> Layers:
    """A printed grid, with cuts."""
    lines = np.maximum(0.5 * _lines(32, 0.5), _lines(8, 0.7))
    return grain, np.maximum(np.maximum(lines, lines[:, None]), 0.4 * _scratches(rng, 40)), smooth_noise(rng, 4, 4)


def belt(rng: Random, grain: Array) -> Layers:
    """A conveyor's weave, worn into streaks along its run."""
    wave = np.sin(_RAMP * np.float32(2 * np.pi / 4) + 0.8)
    streaks = 0.5 * smooth_noise(rng, 2, 16) + 0.3 * smooth_noise(rng, 2, 128) + 0.2 * smooth_noise(rng, 8, 8)
    return 0.35 + 0.3 * grain + 0.3 * wave * wave[:, None], _scratches(rng, 50, spread=0.03), streaks


def cardboard(rng: Random, grain: Array) -> Layers:
    """Kraft paper over flutes."""
    flutes = np.sin(_RAMP * np.float32(2 * np.pi / 8))[:, None] * (0.1 + 0.2 * smooth_noise(rng, 4, 8))
    marks = np.maximum(_specks(rng, 0.002), _scratches(rng, 8))
    return 0.3 + flutes + 0.4 * smooth_noise(rng, 256, 256), marks, fractal_noise(rng)


def concrete(rng: Random, grain: Array) -> Layers:
    """Cloudy cement, with sand and pores."""
    sand = 0.4 * grain + 0.35 * smooth_noise(rng, 256, 256) + 0.25 * smooth_noise(rng, 32, 32)
    return sand, _specks(rng, 0.004), fractal_noise(rng)


def tread_plate(rng: Random, grain: Array) -> Layers:
    """Raised lozenges, each across its neighbours."""
    x = np.linspace(-1, 1, 32, dtype=np.float32)
    lozenge = np.clip(2.5 * (1 - ((x + x[:, None]) / 1.6) ** 2 - np.abs(x - x[:, None]) / 0.36), 0, 1)
    cell = np.block([[lozenge, lozenge[::-1]], [lozenge[::-1], lozenge]])
    brushed = 0.5 * smooth_noise(rng, 8, 256) + 0.5 * grain
    return brushed, np.tile(cell, (SIDE // len(cell),) * 2), fractal_noise(rng)


def breadboard(rng: Random, grain: Array) -> Layers:
    """A plate with a grid of holes, as on optical and welding tables."""
    x = np.arange(32, dtype=np.float32) - 15.5
    hole = np.clip(4.5 - np.hypot(x, x[:, None]), 0, 1)
    marks = np.maximum(np.tile(hole, (SIDE // len(hole),) * 2), 0.15 * _scratches(rng, 40))
    return smooth_noise(rng, 8, 256), marks, smooth_noise(rng, 4, 4)


def laminate(rng: Random, grain: Array) -> Layers:
    """A nearly plain top, lightly scratched."""
    return smooth_noise(rng, 256, 256), np.maximum(_scratches(rng, 30), _specks(rng, 0.0004)), fractal_noise(rng)


def _rings(rng: Random, count: int, wander: float) -> Array:
    """Growth rings along the rows. Each darkens slowly, and ends at once."""
    age = _RAMP[:, None] * (count / SIDE) + wander * smooth_noise(rng, 2, 8) + 0.25 * smooth_noise(rng, 16, 64)
    season = age - np.floor(age)
    return np.asarray(1 - 1.4 * np.minimum(season * season, 4 * (1 - season)))


def _lines(count: int, half_width: float) -> Array:
    """Along one axis, how much of each texel evenly spaced lines cover."""
    step = SIDE / count
    return np.asarray(np.clip(half_width + 0.5 - np.abs((_RAMP - _PHASE + step / 2) % step - step / 2), 0, 1))


def _scratches(rng: Random, count: int, spread: float = 3.0) -> Array:
    """Short lines of any strength, whose angles to the rows have this standard deviation."""
    image = np.zeros((SIDE, SIDE), np.uint8)
    starts = rng.uniform(0, SIDE, count) + 1j * rng.uniform(0, SIDE, count)
    ends = starts + rng.exponential(25, count) * np.exp(1j * rng.normal(0, spread, count))
    lines = np.column_stack([starts, ends]).view(float).astype(int).tolist()
    for line, strength in zip(lines, (255 * rng.random(count) ** 2).tolist(), strict=True):
        cv2.line(image, line[:2], line[2:], strength, lineType=cv2.LINE_AA)
    return np.asarray(image * np.float32(1 / 255))


def _specks(rng: Random, share: float) -> Array:
    image = np.zeros(SIDE * SIDE, np.float32)
    count = round(share * image.size)
    image[rng.integers(0, image.size, count)] = 5 * rng.random(count) ** 3
    return np.asarray(cv2.GaussianBlur(image.reshape(SIDE, SIDE), (3, 3), 0))
