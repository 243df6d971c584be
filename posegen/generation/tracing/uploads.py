"""Hands values to Dr.Jit in such a way that the same compiled kernels serve every scene."""

import mmap
from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np
from numpy.typing import ArrayLike

from posegen.geometry.arrays import Array

_PACKET = 16  # values, with AVX-512


def floats(values: ArrayLike) -> Any:
    """A flat array of float32."""
    return _own(mi.Float(_readable(values, np.float32)))


def integers(values: ArrayLike) -> Any:
    """A flat array of uint32."""
    return _own(mi.UInt32(_readable(values, np.uint32)))


def opaque_vector(values: Array) -> Any:
    """A vector whose values are not compiled into the kernels that use it."""
    return mi.Vector3f(*(dr.opaque(mi.Float, value) for value in np.asarray(values, float).tolist()))


def _readable(values: ArrayLike, dtype: type) -> Array:
    """Kernels read whole packets, past an array's end. That crashes if it ends near a page that is not mapped."""
    flat: Array = np.ascontiguousarray(values, dtype).ravel()
    if -(flat.ctypes.data + flat.nbytes) % mmap.PAGESIZE < _PACKET * flat.itemsize:
        return np.pad(flat, (0, _PACKET))[:-_PACKET]
    return flat


def _own(array: Any) -> Any:
    """Dr.Jit would read NumPy's memory in place, with other and slower kernels wherever that is not aligned."""
    copy = array + dr.opaque(type(array), 0)
    dr.eval(copy)
    return copy
