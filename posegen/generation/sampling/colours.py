"""Draws the colours of surfaces and of light."""

import colorsys

import numpy as np

from posegen.generation.sampling.streams import Random
from posegen.geometry.arrays import Array

_WARM_TO_COOL = np.array([1.0, 0.0, -1.3])


def draw_colour(rng: Random, saturation: float, darkest: float) -> Array:
    """An sRGB colour of any hue."""
    return np.array(colorsys.hsv_to_rgb(rng.random(), saturation * 0.9 * rng.random(), rng.uniform(darkest, 0.92)))


def draw_tint(rng: Random, amount: float) -> Array:
    """Linear factors whose mean is 1: mostly warmer or cooler, with a little green or magenta."""
    tint = np.exp(amount * (rng.uniform(-1, 1) * _WARM_TO_COOL + rng.uniform(-0.25, 0.25, 3)))
    return np.asarray(tint / tint.mean())
