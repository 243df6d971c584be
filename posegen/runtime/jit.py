"""The one decorator that compiles posegen's inner loops."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])
_QUICK_LOADING = numba.version_info.short in {(0, 68)}  # the releases whose private cache has been tried


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """numba loads its whole compiler, and SciPy, before it reads compiled code. That doubles a command's start."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: F) -> F:
    """Compile with numba, cached on disk.

    The cache misses edits to a callee in another file, so a kernel calls only kernels of its own file.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Neither the package nor the home folder is writable.
        compiled.enable_caching()
        if _QUICK_LOADING:
            compiled._cache = _QuickCache(function)
    return cast(F, compiled)
