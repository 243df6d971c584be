"""How many workers this machine, or the container or job on it, has room for."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_WORKER_BYTES = 400e6
_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def core_count() -> int:
    """The cores that this process may use, within its affinity and its container's CPU quota."""
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    return math.ceil(min([cores, *_cpu_quotas()]))


def default_count(useful: float = math.inf, extra_bytes: float = 0) -> int:
    """One worker for each core, but no more than are `useful` or than fit in memory with `extra_bytes` each."""
    memory = min([psutil.virtual_memory().available, *_memory_limits()])
    fitting = 0.9 * memory // (_WORKER_BYTES + extra_bytes)
    return max(math.ceil(min(core_count(), useful, fitting)), 1)


def _cpu_quotas() -> Iterator[float]:
    """In cores. Without a quota, the file is missing, or says "max" (cgroup v2) or -1 (v1)."""
    for folder, version in _control_groups("cpu"):
        with suppress(OSError, ValueError):
            if version == 2:
                quota, period = map(int, (folder / "cpu.max").read_text().split())
            else:
                quota = int((folder / "cpu.cfs_quota_us").read_text())
                period = int((folder / "cpu.cfs_period_us").read_text())
            if quota > 0 and period > 0:
                yield quota / period


def _memory_limits() -> Iterator[int]:
    """In bytes. Without a limit, the file is missing or says "max"."""
    for folder, version in _control_groups("memory"):
        name = "memory.max" if version == 2 else "memory.limit_in_bytes"
        with suppress(OSError, ValueError):
            yield int((folder / name).read_text())


def _control_groups(controller: str) -> Iterator[tuple[Path, int]]:
    """The folder and cgroup version of this process's control group, and of each above it.

    Docker, Kubernetes and Slurm set their limits at different levels.
    """
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:
                yield _CGROUPS / level, 2
            elif controller in controllers.split(","):
                yield _CGROUPS / controller / level, 1
