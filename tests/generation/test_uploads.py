"""Handing arrays to the tracer's kernels."""

import ctypes
import mmap

import numpy as np

from posegen.generation.tracing import device


def test_an_array_may_end_where_memory_does():
    device.start()
    from posegen.generation.tracing.uploads import integers

    words = mmap.PAGESIZE // 4
    memory = np.frombuffer(mmap.mmap(-1, 101 * mmap.PAGESIZE), np.uint32)
    values = memory[4 : 100 * words]
    values[:] = np.arange(len(values))
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory[100 * words :].ctypes.data), mmap.PAGESIZE, 0) == 0
    assert (np.asarray(integers(values)) == values).all()
