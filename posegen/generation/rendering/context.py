"""The process's one headless GL context, made on first use on the first device that passes the probe."""

import importlib
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import moderngl
import numpy as np
from numpy.typing import ArrayLike

from posegen.errors import GLUnavailable
from posegen.generation.rendering.devices import (
    LIBRARY,
    OTHER_DRIVER,
    Device,
    DeviceFault,
    Driver,
    is_software,
    list_devices,
    no_device,
    preferences,
    warn_of_fallback,
)
from posegen.runtime.workers.worker import WORKER_NUMBER

P = ParamSpec("P")
R = TypeVar("R")

SHADERS = Path(__file__).parent / "shaders"
_LOG_LETTERS = 300  # of a compiler's log, in a message

_on_trial: ContextVar[tuple[Any, Driver] | None] = ContextVar("on_trial", default=None)
_draws_lenses = False


def gl_context() -> Any:
    return (_on_trial.get() or _started())[0]


def driver() -> Driver:
    return (_on_trial.get() or _started())[1]


def per_context(function: Callable[P, R], most: int | None = None) -> Callable[P, R]:
    """Cache a function that makes GL objects, which mean nothing in another context."""
    cached: Callable[..., R] = lru_cache(most)(lambda _, *args, **keywords: function(*args, **keywords))

    def in_context(*args: P.args, **keywords: P.kwargs) -> R:
        return cached(gl_context(), *args, **keywords)

    return in_context


def require_lenses() -> None:
    """Probe the device through a lens too. If it fails, it is passed over, or refused if it has drawn already."""
    global _draws_lenses
    if _on_trial.get() is None:
        _draws_lenses = True
        _probe_lens(_started())


@cache
def _probe_lens(started: tuple[Any, Driver]) -> None:
    from posegen.generation.rendering import probe

    token = _on_trial.set(started)
    try:
        probe.lens()
    finally:
        _on_trial.reset(token)


@cache
def _started() -> tuple[Any, Driver]:
    from posegen.generation.rendering import probe  # It draws with the renderer, which imports this module.

    failures: list[DeviceFault] = []
    try:
        devices = list_devices()
    except OSError as error:
        raise no_device([DeviceFault(str(error))]) from None
    for device in preferences(devices) if devices else ():
        try:
            with trial(device) as started:
                probe.quick()
                if _draws_lenses:
                    _probe_lens(started)
        except DeviceFault as fault:
            failures.append(fault)
        else:
            warn_of_fallback(devices, device, failures)
            return started
    raise no_device(failures)


@contextmanager
def trial(device: Device) -> Iterator[tuple[Any, Driver]]:
    """Open a device, and let the renderer draw on it within. A device that fails is closed again.

    GL calls must stand in a `with gl_context()`. Those do not nest: leaving one leaves no context current.

    Raises:
        DeviceFault: It cannot be opened, or GL raised an error within.
    """
    context, opened = _open(device)
    token = _on_trial.set((context, opened))
    try:
        yield context, opened
    except (GLUnavailable, moderngl.Error) as error:
        context.release()
        cause = error.fault if isinstance(error, DriverError) else _one_line(error)
        raise DeviceFault(f"device {device}, {opened.name}: {cause}", opened=True) from None
    finally:
        _on_trial.reset(token)


def _open(device: Device) -> tuple[Any, Driver]:
    os.environ.setdefault("LP_NUM_THREADS", "0")  # One process per core beats llvmpipe's own threads.
    _load_triton()
    try:
        # Naming libEGL twice lets it run where libGL is not installed.
        context = moderngl.create_context(
            330, True, backend="egl", libgl=LIBRARY, libegl=LIBRARY, device_index=device.index
        )
    except Exception as error:  # glcontext raises the bare base class.
        raise DeviceFault(f"device {device}: {error}") from None
    name = f"{context.info['GL_RENDERER']}, OpenGL {context.info['GL_VERSION']}"
    if is_software(name) and not device.software:
        context.release()
        raise DeviceFault(f"device {device}: Mesa has no driver for it")
    return context, Driver(name, device.index)


def _load_triton() -> None:
    """Mesa makes its LLVM's symbols global, and PyTorch's compiler, Triton, crashes the process if it loads later."""
    if "torch" in sys.modules or not (multiprocessing.parent_process() or WORKER_NUMBER in os.environ):
        with suppress(ImportError):
            importlib.import_module("triton")


def driver_error(cause: str) -> "DriverError":
    """The error for something that the driver in use cannot do."""
    error = DriverError(f"the GL driver ({driver().name}) cannot be used: {cause}. {OTHER_DRIVER}")
    error.fault = cause
    return error


class DriverError(GLUnavailable):
    """A driver has started, but draws wrongly or not at all."""

    fault = ""  # the cause alone


def _one_line(error: Exception) -> str:
    words = (word for word in str(error).split() if word.strip("="))
    return " ".join(words)[:_LOG_LETTERS].rstrip(".")


def shader_sources(name: str, *includes: str, **defines: int) -> tuple[str, str]:
    """A vertex and a fragment shader from `shaders/`, with `common.glsl` and any other `includes` in front of each."""
    head = "#version 330\n" + "".join(f"#define {key} {value}\n" for key, value in ({"LENS": 0} | defines).items())
    shared = "".join((SHADERS / f"{include}.glsl").read_text() for include in ("common", *includes))
    return (
        f"{head}#define FRAGMENT 0\n{shared}" + (SHADERS / f"{name}.vert").read_text(),
        f"{head}#define FRAGMENT 1\n{shared}" + (SHADERS / f"{name}.frag").read_text(),
    )


class Program:
    """A linked pair of `shader_sources`."""

    def __init__(self, name: str, *includes: str, **defines: int) -> None:
        context = gl_context()
        vertex, fragment = shader_sources(name, *includes, **defines)
        try:
            self.gl = context.program(vertex_shader=vertex, fragment_shader=fragment)
        except moderngl.Error as error:
            raise driver_error(f'the shader "{name}" does not compile ({_one_line(error)})') from None
        self._uniforms = {key: self.gl[key] for key in self.gl}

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
