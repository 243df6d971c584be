"""The garbage collector's settings, for processes that are posegen's own."""

import atexit
import gc


def collect_rarely() -> None:
    """Walking numba's objects over and over, as it is imported and again at the exit, takes a fifth of a short run."""
    gc.set_threshold(20_000, 5, 20)
    atexit.register(gc.freeze)
