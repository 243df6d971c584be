"""Wall time and peak memory of a command and its children."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

SCRIPT = Path(__file__).with_name("mujoco_script.py")


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float  # of the largest single process


def _peak(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


@cache
def _without_torch() -> tempfile.TemporaryDirectory[str]:
    """The script's `webdataset` imports PyTorch where it is installed, which would add seconds to the baseline."""
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "torch.py").write_text("raise ModuleNotFoundError")
    return folder


def measure(*arguments: object) -> Run:
    """Run Python with these arguments."""
    environment = dict(os.environ)
    if arguments[0] == SCRIPT:
        folders = [_without_torch().name, environment.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    command, start, peak = [sys.executable, *map(str, arguments)], time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=environment)
    while True:
        with suppress(psutil.Error, OSError):
            peak = max(peak, *(_peak(each.pid) for each in (process, *process.children(recursive=True))))
        with suppress(subprocess.TimeoutExpired):
            errors = process.communicate(timeout=min(0.02 + (time.perf_counter() - start) / 4, 0.25))[1]
            break
    if process.returncode:
        raise SystemExit(f"{arguments} failed:\n{errors.decode()}")
    return Run(time.perf_counter() - start, peak / 1e6)


def measure_afresh(scratch: Path, arguments: list[object]) -> Run:
    """Empty the folder that a command writes into, and run it."""
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    return measure(*arguments)
