"""What NumPy's own files have in common. Pickles are never loaded."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from posegen.geometry.arrays import Array


@contextmanager
def parsing(message: str) -> Iterator[None]:
    """Turn any failure to load an array into a `ValueError` with this message."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception:  # The header is parsed as Python, and the archive by zipfile. Both fail in many ways.
        raise ValueError(message) from None


def extent(array: Array) -> int:
    """Its size, with an empty axis counted as one. A tiny file can claim a billion empty rows."""
    return math.prod(max(side, 1) for side in array.shape)
