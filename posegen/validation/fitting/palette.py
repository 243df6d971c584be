"""Tells an object's pixels from those around it by their colours."""

import numpy as np

from posegen.geometry.arrays import Array
from posegen.runtime.jit import kernel
from posegen.validation.fitting.template import Template
from posegen.validation.fitting.window import Window, outward_field

_BINS = 16


def palette_field(template: Template, crop: Window, shift: Array) -> Array:
    """Points from the object's colours to others. Its own lie under the shifted template, and its model has them."""
    assert crop.rgb is not None
    x, y = np.round(shift / crop.step).astype(int)
    inside = np.roll(template.visible, (y, x), axis=(0, 1))
    bins = _bins(crop.rgb.reshape(-1, 3))
    within = _histogram(bins[inside.ravel()])
    if template.colours is not None and len(template.colours):
        own = _histogram(_bins(template.colours.astype(np.uint8)), blur=3)
        within *= own + 0.02 * own.max()
        within /= within.sum() + 1e-12
    around = _histogram(bins[~inside.ravel()])
    chances = (within + 1e-6) / (within + around + 2e-6)
    return outward_field(chances[bins].reshape(inside.shape))


def _histogram(bins: Array, blur: int = 1) -> Array:
    counts = np.bincount(bins, minlength=_BINS**3).reshape(_BINS, _BINS, _BINS).astype(np.float32)
    for _ in range(blur):
        counts = _blurred(counts)
    return np.asarray(counts.ravel() / max(counts.sum(), 1))


@kernel
def _blurred(counts: Array) -> Array:
    for _ in range(3):
        out = np.empty_like(counts)
        for a in range(_BINS):
            for b in range(_BINS):
                for c in range(_BINS):
                    out[c, a, b] = (
                        4 * counts[a, b, c] + counts[a, b, max(c - 1, 0)] + counts[a, b, min(c + 1, _BINS - 1)]
                    )
        counts = out
    return counts


@kernel
def _bins(colours: Array) -> Array:
    """By brightness and by the shares of red and blue, so that shading moves a colour along one axis only."""
    bins = np.empty(len(colours), np.int32)
    for i in range(len(colours)):
        red, green, blue = np.float32(colours[i, 0]), np.float32(colours[i, 1]), np.float32(colours[i, 2])
        total = red + green + blue
        scale = np.float32(22) / (total + np.float32(60))
        first = min(max(int(8 + (red - green) * scale), 0), _BINS - 1)
        second = min(max(int(8 + ((red + green) / 2 - blue) * scale), 0), _BINS - 1)
        bins[i] = (int(total / 48) * _BINS + first) * _BINS + second
    return bins
