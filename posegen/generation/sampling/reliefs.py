"""Procedural surface finishes that tile: brushing, tool marks and mould texture, with scratches and dirt on top.

Lengths are millimetres on a tile of `TILE_MM`, and slopes are tangents.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from posegen.generation.sampling.streams import Factor, Random, stream
from posegen.generation.scene import Pattern, Relief
from posegen.geometry.arrays import MM, Array

TILE_MM = 64.0
_SIDE = 512
_TEXEL_MM = TILE_MM / _SIDE
_VARIANTS = 4  # of each finish, in a dataset
_STEEPEST = 0.5  # the slope of a texel's largest value
_CLEAN = 0.6  # the blue of a clean texel, which leaves room for rougher ones
_COVER = 0.25  # the share of the metal that the thickest dirt hides


def draw_relief(rng: Random, seed: int, finish: str, dirt: float) -> Relief:
    """Draw one of `FINISHES`, a little coarser or finer and deeper or shallower than usual.

    `dirt` is how far the thickest dirt takes the colour.
    """
    pattern = _pattern(seed, finish, int(rng.integers(_VARIANTS)))
    size = TILE_MM * MM * rng.uniform(0.8, 1.25)
    return Relief(pattern, size, _STEEPEST * rng.uniform(0.6, 1.3), dirt / _COVER, roughening=1 / _CLEAN)


@lru_cache(32)
def _pattern(seed: int, finish: str, variant: int) -> Pattern:
    rng = stream(seed, Factor.PATTERNS, list(FINISHES).index(finish), variant)
    heights, gloss = FINISHES[finish](rng)
    wear = (variant + rng.random()) / _VARIANTS
    scratches = _scratches(rng, int(10 + 150 * wear**2))
    heights = heights - 0.03 * scratches
    stains = np.clip((_noise(rng, 7) + 0.6 * _noise(rng, 1.5) - 2.0 + wear) * 0.35, 0, 1)
    specks = np.clip(_noise(rng, 0.5) - 3.0 + 0.5 * wear, 0, 1)
    dirt = np.clip(stains + 1.5 * specks, 0, 1)
    roughness = _CLEAN * (1 + gloss + 0.05 * _noise(rng, 8) + 0.5 * scratches + 0.7 * dirt)
    leans = [0.5 - _slope(heights, axis) / (2 * _STEEPEST) for axis in (1, 0)]
    layers = np.stack([*leans, roughness, 1 - _COVER * dirt], axis=-1)
    return Pattern((np.clip(layers, 0, 1) * 255 + 0.5).astype(np.uint8))


def _noise(rng: Random, along: float, across: float | None = None) -> Array:
    """Noise of unit variance, whose features have about these lengths along u and along v."""
    u = np.fft.rfftfreq(_SIDE, _TEXEL_MM).astype(np.float32) * along
    v = np.fft.fftfreq(_SIDE, _TEXEL_MM).astype(np.float32) * (across or along)
    spectrum = rng.standard_normal((_SIDE, len(u), 2), np.float32).view(np.complex64)[..., 0]
    spectrum *= np.outer(np.exp(-np.minimum(2 * v**2, 30)), np.exp(-np.minimum(2 * u**2, 30)))
    field = np.fft.irfft2(spectrum)
    return np.asarray((field - field.mean()) / field.std())


def _slope(heights: Array, axis: int) -> Array:
    return np.asarray((np.roll(heights, -1, axis) - np.roll(heights, 1, axis)) / (2 * _TEXEL_MM))


def _bumps(rng: Random, slope: float, along: float, across: float | None = None) -> Array:
    """Heights whose slopes along v have this standard deviation."""
    field = _noise(rng, along, across)
    return np.asarray(field * (slope / _slope(field, 0).std()))


def _scratches(rng: Random, count: int) -> Array:
    """How deeply each texel is scratched, from 0 to 1. Most scratches are short and shallow."""
    canvas = np.zeros((2 * _SIDE, 2 * _SIDE), np.uint8)
    for _ in range(count):
        length = min(1.5 / rng.uniform(1e-3, 1), TILE_MM / 2) / _TEXEL_MM
        headings = rng.uniform(0, 2 * math.pi) + np.linspace(0, rng.normal(0, 0.3), 8)
        steps = np.column_stack([np.cos(headings), np.sin(headings)]) * (length / 8)
        points = rng.uniform(0.5, 1.5, 2) * _SIDE + np.cumsum(steps, axis=0)
        depth = int(60 + 195 * rng.random() ** 2)
        cv2.polylines(canvas, [(16 * points).astype(np.int32)], False, depth, 1, cv2.LINE_AA, shift=4)
    return np.asarray(canvas.reshape(2, _SIDE, 2, _SIDE).max(axis=(0, 2)) / np.float32(255))


# Each finish gives its heights, and the share by which each texel is rougher than the mean.


def _brushed(rng: Random) -> tuple[Array, Array]:
    """The streaks of an abrasive belt."""
    heights = _bumps(rng, 0.12, 12, 0.15) + _bumps(rng, 0.04, 30, 0.9) + _bumps(rng, 0.006, 20)
    return heights, 0.12 * _noise(rng, 25, 0.5)


def _turned(rng: Random) -> tuple[Array, Array]:
    """The even grooves of a lathe's feed, in bands as the tool wears."""
    grooves = int(TILE_MM / rng.uniform(0.35, 0.7))
    phase = np.arange(_SIDE, dtype=np.float32)[:, None] * (2 * math.pi * grooves / _SIDE)
    heights = 0.007 * np.sin(phase) + _bumps(rng, 0.02, 100, 1.0) + _bumps(rng, 0.004, 15)
    return heights, 0.1 * _noise(rng, 100, 1.5)


def _milled(rng: Random) -> tuple[Array, Array]:
    """The arcs that an end mill leaves, in passes side by side."""
    width = TILE_MM / int(rng.integers(5, 11))
    feed = TILE_MM / int(TILE_MM / rng.uniform(0.5, 1.2))
    along = np.arange(_SIDE, dtype=np.float32) * _TEXEL_MM
    aside = along[:, None] % width - width / 2
    arcs = np.sin((along + np.sqrt((0.6 * width) ** 2 - aside**2)) * (2 * math.pi / feed))
    heights = 0.012 * feed * arcs + 0.008 * aside**2 / width + _bumps(rng, 0.004, 15)
    return heights, 0.2 * aside / width + 0.06 * arcs


def _blasted(rng: Random) -> tuple[Array, Array]:
    """The even grain of bead blasting or of a spark-eroded mould."""
    return _bumps(rng, 0.1, 0.25) + _bumps(rng, 0.025, 1.0) + _bumps(rng, 0.008, 12), 0.04 * _noise(rng, 1.0)


def _tumbled(rng: Random) -> tuple[Array, Array]:
    """The dents and mottle of parts that were pressed, and then deburred or plated in a barrel."""
    dents = np.maximum(_noise(rng, 1.2) - 1.6, 0)
    heights = _bumps(rng, 0.07, 0.6) + _bumps(rng, 0.012, 2.5) + _bumps(rng, 0.008, 15) - 0.04 * dents
    return heights, 0.12 * _noise(rng, 2.5)


def _peeled(rng: Random) -> tuple[Array, Array]:
    """The orange peel of paint or powder coat."""
    return _bumps(rng, 0.03, 1.5) + _bumps(rng, 0.008, 15), 0.03 * _noise(rng, 3)


def _smooth(rng: Random) -> tuple[Array, Array]:
    """The sink marks and flow lines of a polished mould."""
    return _bumps(rng, 0.006, 20) + _bumps(rng, 0.003, 30, 2.5), 0.03 * _noise(rng, 10)


FINISHES: dict[str, Callable[[Random], tuple[Array, Array]]] = {
    "brushed": _brushed,
    "turned": _turned,
    "milled": _milled,
    "blasted": _blasted,
    "tumbled": _tumbled,
    "peeled": _peeled,
    "smooth": _smooth,
}
