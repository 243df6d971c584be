"""Depth images that a file holds as floating-point numbers, as 16-bit steps like all others."""

import math

import numpy as np

from posegen.geometry.arrays import Array

_SKY = 1000  # Values this many times the median mark where nothing was hit.


def in_steps(values: Array) -> tuple[Array, float]:
    """The image as uint16 with 0 for no measurement, and the size of one step in the file's own unit."""
    measured = np.isfinite(values) & (values > 0)
    if not measured.any():
        return np.zeros(values.shape, np.uint16), 1.0
    values = np.where(measured, values, 0).astype(np.float64)
    values[values > _SKY * np.median(values[measured][::7])] = 0
    farthest = float(values.max())
    if farthest <= 65535 and not (values % 1).any():
        return values.astype(np.uint16), 1.0
    power = 10.0 ** math.floor(math.log10(farthest / 65534))
    step = next(digit * power for digit in (1, 2, 5, 10, 20) if digit * power * 65534 >= farthest)
    return np.round(values / step).astype(np.uint16), step
