"""What the pool needs of a worker, wherever it runs."""

from collections.abc import Callable
from typing import Protocol, TypeVar

T = TypeVar("T")
R = TypeVar("R")

WORKER_NUMBER = "POSEGEN_WORKER"  # the variable that tells a worker which one it is
ENVIRONMENT = {
    # One process per core beats each library's own threads.
    "LP_NUM_THREADS": "0",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # Image-sized arrays then reuse the heap, and are not mapped and zeroed anew for every frame.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


class WorkerLost(Exception):
    """The task has no outcome, and may be tried again. The message says what became of the worker."""


class Worker(Protocol):
    """Runs one task at a time."""

    def run(self, function: Callable[[T], R], task: T) -> R:
        """Return the function's result. Raise what it raised, or `WorkerLost`."""

    def abandon(self) -> None:
        """From another thread, make `run` raise `WorkerLost`."""

    def cpu_seconds(self) -> float | None:
        """The CPU time that the worker has used so far, if that can be known."""

    def dismiss(self) -> None:
        """Tell the worker, between tasks, that there are no more."""

    def close(self) -> None:
        """Wait for the worker to end."""
