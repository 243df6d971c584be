"""Hands values to Dr.Jit in such a way that the same compiled kernels serve every scene."""

from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np
from numpy.typing import ArrayLike

from posegen.geometry.arrays import Array


def floats(values: ArrayLike) -> Any:
    """A flat array of float32."""
    return _own(mi.Float(np.ascontiguousarray(values, np.float32).ravel()))


def integers(values: ArrayLike) -> Any:
    """A flat array of uint32."""
    return _own(mi.UInt32(np.ascontiguousarray(values, np.uint32).ravel()))


def opaque_vector(values: Array) -> Any:
    """A vector whose values are not compiled into the kernels that use it."""
    return mi.Vector3f(*(dr.opaque(mi.Float, value) for value in np.asarray(values, float).tolist()))


def _own(array: Any) -> Any:
    """Dr.Jit would read NumPy's memory in place, with other and slower kernels wherever that is not aligned."""
    copy = array + dr.opaque(type(array), 0)
    dr.eval(copy)
    return copy
