"""Depth in metres to the 16 bits that files hold."""

import numpy as np

from posegen.geometry.arrays import Array, Depth
from posegen.runtime.jit import kernel


@kernel
def quantise(depth: Depth, units_per_metre: float) -> Array:
    """Round the depth to 16 bits. What does not fit becomes 0."""
    out = np.empty(depth.shape, np.uint16)
    for y in range(depth.shape[0]):
        for x in range(depth.shape[1]):
            value = depth[y, x] * units_per_metre + 0.5
            out[y, x] = np.int32(value if value < 65536 else 0)
    return out
