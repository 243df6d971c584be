"""How many workers this machine, or the container or job on it, has room for."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import loky
import psutil

_WORKER_BYTES = 400e6
_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def core_count() -> int:
    """The cores that this process may use, within its affinity and container limits."""
    return int(loky.cpu_count())


def default_count(useful: float = math.inf, extra_bytes: float = 0) -> int:
    """One for each core, but no more than are `useful` or than fit in memory with `extra_bytes` each."""
    memory = min([psutil.virtual_memory().available, *_memory_limits()])
    return max(math.ceil(min(core_count(), useful, 0.9 * memory // (_WORKER_BYTES + extra_bytes))), 1)


def _memory_limits() -> Iterator[int]:
    """Of this process's control group and those above it. Docker, Kubernetes and Slurm set different ones."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents) if controller in ("", "memory") else ():
            name = "memory.limit_in_bytes" if controller else "memory.max"
            with suppress(OSError, ValueError):  # Without a limit, the file is missing or says "max".
                yield int((_CGROUPS / controller / folder / name).read_text())
