"""The pattern that a stereo camera projects."""

import math
from functools import lru_cache

import cv2
import numpy as np

from posegen.geometry.arrays import Array

_DOT_SIGMA = 0.1  # of the distance between dots
_TEXELS_PER_DOT = 18
_MOST_TEXELS = 2048  # along a side of the pattern


@lru_cache(2)
def dot_pattern(dots: int, aspect: float) -> Array:
    """The projector's fixed picture, float32 with a mean of 1: one dot somewhere in each cell of a grid."""
    rng = np.random.default_rng(0)
    rows = max(round(math.sqrt(dots / aspect)), 1)
    columns = max(round(dots / rows), 1)
    cell = max(min(_TEXELS_PER_DOT, _MOST_TEXELS // max(rows, columns)), 2)
    v, u = np.mgrid[:rows, :columns] * cell + rng.integers(cell, size=(2, rows, columns))
    pattern = np.zeros((rows * cell, columns * cell), np.float32)
    pattern[v, u] = rng.uniform(0.6, 1.4, (rows, columns))
    pattern = cv2.GaussianBlur(pattern, (0, 0), _DOT_SIGMA * cell)
    return np.asarray(pattern / pattern.mean())
