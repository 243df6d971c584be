"""Wall time and peak memory of a command and its children."""

import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float  # of the largest single process


def _peak(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def measure(*arguments: object) -> Run:
    """Run Python with these arguments."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    while True:
        with suppress(psutil.Error, OSError):
            peak = max(peak, *(_peak(each.pid) for each in (process, *process.children(recursive=True))))
        with suppress(subprocess.TimeoutExpired):
            errors = process.communicate(timeout=0.25)[1]
            break
    if process.returncode:
        raise SystemExit(f"{arguments} failed:\n{errors.decode()}")
    return Run(time.perf_counter() - start, peak / 1e6)
