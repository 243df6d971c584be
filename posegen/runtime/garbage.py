"""The garbage collector's settings, for processes that are posegen's own."""

import atexit
import gc
import sys


def collect_rarely() -> None:
    """Collect garbage less often, and not at the exit. Walking numba's objects takes a fifth of a short run."""
    gc.set_threshold(20_000, 5, 20)
    atexit.register(_freeze)


def _freeze() -> None:
    if "OpenImageIO" not in sys.modules:  # Its bindings would print a page about the objects that they had leaked.
        gc.freeze()
