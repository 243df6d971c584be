"""The decorators that compile posegen's inner loops."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile with numba, cached on disk.

    The cache misses edits to a callee in another file, so a kernel calls only kernels of its own file.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Neither the package nor the home folder is writable.
        compiled.enable_caching()
    return cast(F, compiled)


def inlined(function: F) -> F:
    """Compile a part of a kernel into each place that calls it.

    A caller in another file holds this one's digest in a comment, which a test keeps current, to renew its cache.
    """
    return cast(F, numba.extending.register_jitable(forceinline=True, error_model="numpy")(function))
