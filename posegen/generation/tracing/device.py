"""Starts Mitsuba on a GPU where there is one, and otherwise on the CPU through LLVM."""

import atexit
import importlib.util
import logging
import os
import re
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from posegen.errors import InputError
from posegen.generation.rendering.devices import NVIDIA
from posegen.runtime.workers.worker import WORKER_NUMBER

_LIBRARY = "DRJIT_LIBLLVM_PATH"
_LEAST_LLVM = 17  # Dr.Jit aborts the process on 15.
_LLVM_FOLDERS = ("/usr/lib", "/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu")


def require_installed() -> None:
    """Refuse to go on without the extra, or without a GPU or an LLVM to trace on. It imports neither."""
    if not all(map(importlib.util.find_spec, ("mitsuba", "mitsuba_oidn"))):
        raise InputError("path tracing needs the extra `traced`. In posegen's folder, run: pip install '.[traced]'")
    if not NVIDIA.exists():
        _llvm()


def _llvm() -> str:
    """The library that the user has chosen, or else the newest."""
    if chosen := os.environ.get(_LIBRARY):
        if not Path(chosen).is_file():
            raise InputError(f"{_LIBRARY} names {chosen}, which is no file. Correct it, or unset it.")
        return chosen
    folders = [*_LLVM_FOLDERS, os.environ.get("CONDA_PREFIX", "/usr/local") + "/lib"]
    found = [
        (int(match[1]), str(path))
        for folder in folders
        for path in Path(folder).glob("libLLVM*")
        if (match := re.match(r"libLLVM(?:-|\.so\.)(\d+)", path.name))
    ]
    version, library = max(found, default=(0, ""))
    if version < _LEAST_LLVM:
        raise InputError(
            f"path tracing on the CPU needs LLVM {_LEAST_LLVM} or later. On Debian or Ubuntu, run "
            f"`sudo apt-get install libllvm19`. Elsewhere, set {_LIBRARY} to its libLLVM.so."
        )
    return library


def _drain(dr: Any) -> None:
    """Embree leaves tasks for threads that do not exist, of which Dr.Jit would complain as the process ends."""
    dr.set_thread_count(2)
    dr.sync_thread()
    time.sleep(0.02)


@cache
def start() -> str:
    """Choose Mitsuba's variant for this process. Returns what it traces on."""
    require_installed()
    with suppress(InputError):  # A GPU needs no LLVM.
        os.environ[_LIBRARY] = _llvm()
    import drjit as dr
    import mitsuba as mi

    if WORKER_NUMBER in os.environ:  # One process per core beats each library's own threads.
        dr.set_thread_count(1)
    if dr.thread_count() <= 1:
        atexit.register(_drain, dr)
    if NVIDIA.exists() and dr.has_backend(dr.JitBackend.CUDA):
        try:
            mi.set_variant("cuda_ad_rgb")
            mi.load_dict({"type": "scene", "shape": {"type": "cube"}}, parallel=False)
        except (RuntimeError, ImportError) as error:
            logging.getLogger("posegen").warning(f"tracing on the CPU, since OptiX could not be started: {error}")
        else:
            return f"Mitsuba {mi.__version__} on the GPU (OptiX)"
    _llvm()
    mi.set_variant("llvm_ad_rgb")
    return f"Mitsuba {mi.__version__} on the CPU (Embree)"
