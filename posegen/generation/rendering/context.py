"""The process's one headless GL context, made on first use."""

import importlib
import multiprocessing
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import moderngl
import numpy as np
from numpy.typing import ArrayLike

from posegen.errors import GLUnavailable
from posegen.generation.rendering.devices import (
    LIBRARY,
    Driver,
    is_software,
    list_devices,
    preferences,
    warn_of_fallback,
)
from posegen.runtime.workers.worker import WORKER_NUMBER

_SHADERS = Path(__file__).parent / "shaders"


def gl_context() -> Any:
    return _started()[0]


def driver() -> Driver:
    return _started()[1]


@cache
def _started() -> tuple[Any, Driver]:
    os.environ.setdefault("LP_NUM_THREADS", "0")  # One process per core beats llvmpipe's own threads.
    _load_triton()
    failures: list[str] = []
    try:
        devices = list_devices()
    except OSError as error:
        devices, failures = [], [str(error)]
    for device in preferences(devices) if devices else ():
        try:
            # Naming libEGL twice lets it run where libGL is not installed.
            context = moderngl.create_context(
                330, True, backend="egl", libgl=LIBRARY, libegl=LIBRARY, device_index=device.index
            )
        except Exception as error:  # glcontext raises the bare base class.
            failures.append(f"device {device}: {error}")
            continue
        name = f"{context.info['GL_RENDERER']}, OpenGL {context.info['GL_VERSION']}"
        if is_software(name) and not device.software:
            failures.append(f"device {device}: Mesa has no driver for it")
            context.release()
            continue
        warn_of_fallback(devices, device, failures)
        return context, Driver(name, device.index)
    raise GLUnavailable(
        f"no EGL driver could be started ({'; '.join(failures) or 'EGL lists no device'}). On Debian or Ubuntu, run "
        "`sudo apt-get install libegl1 libgl1-mesa-dri`. For an NVIDIA GPU in a container, set "
        "NVIDIA_DRIVER_CAPABILITIES=all."
    )


def _load_triton() -> None:
    """Mesa makes its LLVM's symbols global, and PyTorch's compiler, Triton, crashes the process if it loads later."""
    if "torch" in sys.modules or not (multiprocessing.parent_process() or WORKER_NUMBER in os.environ):
        with suppress(ImportError):
            importlib.import_module("triton")


class Program:
    """A shader pair from `shaders/`, with `common.glsl` and any other `includes` in front of each."""

    def __init__(self, name: str, *includes: str, **defines: int) -> None:
        head = "#version 330\n" + "".join(f"#define {key} {value}\n" for key, value in ({"LENS": 0} | defines).items())
        shared = "".join((_SHADERS / f"{include}.glsl").read_text() for include in ("common", *includes))
        self.gl = gl_context().program(
            vertex_shader=f"{head}#define FRAGMENT 0\n{shared}" + (_SHADERS / f"{name}.vert").read_text(),
            fragment_shader=f"{head}#define FRAGMENT 1\n{shared}" + (_SHADERS / f"{name}.frag").read_text(),
        )
        self._uniforms = {key.rpartition(".")[2]: self.gl[key] for key in self.gl}  # A struct's go by their own names.

    def set(self, **values: ArrayLike) -> None:
        """Matrices go in by rows, so shaders multiply with the vector on the left. Unused names are skipped."""
        for name, value in values.items():
            if name in self._uniforms:
                uniform = self._uniforms[name]
                size = uniform.array_length * uniform.element_size  # A driver may drop an array's unused end.
                uniform.write(np.asarray(value, np.float32).tobytes()[:size])

    def bind(self, **textures: Any) -> None:
        for slot, (name, texture) in enumerate(textures.items()):
            if name in self._uniforms:
                self._uniforms[name].value = slot
                texture.use(slot)
