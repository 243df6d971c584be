"""Warnings that every worker may meet, and that the user should read once."""

import logging
from collections.abc import Callable
from functools import cache

from posegen.runtime.workers.worker import R, T

_held: list[list[str]] = []  # for each task that is running in this process


def warn_once(message: str) -> None:
    """Log a warning, unless it has been given before. A worker leaves that to the process that gave it its task."""
    if _held:
        _held[-1].append(message)
    else:
        _log(message)


def with_notices(function: Callable[[T], R], task: T) -> tuple[R, list[str]]:
    """Run a task in a worker, and return its warnings with its result."""
    _held.append([])
    try:
        return function(task), _held[-1]
    finally:
        _held.pop()


@cache
def _log(message: str) -> None:
    logging.getLogger("posegen").warning(message)
