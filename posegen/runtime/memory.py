"""Gives freed memory back to the system."""

import ctypes
import sys


def trim_heap() -> None:
    """glibc keeps the gaps that freed images leave between live ones. Other C libraries lack the call."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
