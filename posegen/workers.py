"""Runs tasks in order on one process per core."""

import ctypes
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from types import TracebackType
from typing import Any, Self, TypeVar

import loky

from posegen.errors import PosegenError

T = TypeVar("T")
R = TypeVar("R")

# One process per core beats each library's own threads.
_SINGLE_THREADED = {
    "LP_NUM_THREADS": "0",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}
# Image-sized arrays then reuse the heap, and are not mapped and zeroed anew for every frame.
_KEEP_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}
# loky takes growth by 300 MB for a leak and restarts the worker, but that is one large mesh being loaded.
_NO_RESTART = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
_PR_SET_PDEATHSIG = 1


def core_count() -> int:
    """The cores that this process may use, within its affinity and container limits."""
    return int(loky.cpu_count())


class Workers:
    """A pool that starts on first use. With a count of 1, tasks run in the calling process."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._pool: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=error is not None)

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        """Results in the order of the tasks. Only a few tasks run ahead of the consumer."""
        if self.count == 1:
            yield from map(function, tasks)
            return
        pending: deque[Future[R]] = deque()
        try:
            for task in tasks:
                if self._pool is None:
                    environment = _SINGLE_THREADED | _KEEP_HEAP | _NO_RESTART
                    self._pool = loky.ProcessPoolExecutor(self.count, initializer=_start, env=environment)
                pending.append(self._pool.submit(function, task))
                if len(pending) > 3 * self.count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except BrokenProcessPool:
            raise PosegenError(
                "a worker process died, most likely for lack of memory or in the GL driver. "
                "Try fewer --workers, and run `posegen doctor`."
            ) from None


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
