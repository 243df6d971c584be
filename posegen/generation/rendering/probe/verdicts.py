"""Runs the probe's checks, and remembers each driver's verdict in the cache."""

import ctypes
import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import moderngl

from posegen.generation.objects.cache import cache_folder
from posegen.generation.rendering import programs
from posegen.generation.rendering.context import SHADERS, DriverError, Program, driver, driver_error, gl_context
from posegen.generation.rendering.devices import driver_settings, gl_function
from posegen.generation.rendering.probe import colour, geometry
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.lens import Lens

_PASSED = "passed\n"
_FAILED = "failed: "
_LIBRARIES = re.compile(r" (/\S*(?:/libgallium|_dri\.so|/libEGL_|/libnvidia-eglcore|/libvulkan_)\S*)")
_LONGEST_SHADER = 1 << 16

_VGA = Camera(intrinsics(571.3, 566.9, 324.7, 236.2), 640, 480)
_SMALL = _VGA.resized(160, 120)
_LENS = Lens("opencv", (-0.2, 0.05, 0.001, -0.002))
_SMALL_LENS = Camera(_SMALL.K, 161, 121, _LENS)


def quick() -> None:
    """Check a pinhole's geometry and colour, unless this driver has passed before. Raises `DriverError`."""
    _once(_quick_checks, _entry())


def lens() -> None:
    """The same through a lens, which has shaders of its own."""
    _once(_lens_checks, _entry().with_suffix(".lens.txt"))


def _once(checks: Callable[[], None], entry: Path) -> None:
    verdict = ""
    with suppress(OSError, ValueError):
        verdict = entry.read_text()
    if verdict == _PASSED:
        return
    if verdict.startswith(_FAILED) and verdict.endswith("\n"):
        raise driver_error(f"when `posegen doctor` last tried it, {verdict.removeprefix(_FAILED).strip()}")
    checks()
    _remember(entry, _PASSED)


def full() -> None:
    """Compile every shader, and check wide, large and lens views too, whatever the cache says. Raises `DriverError`."""
    entry = _entry()
    try:
        _quick_checks()
        _lens_checks()
        _further_checks()
    except DriverError as error:
        _remember(entry, f"{_FAILED}{error.fault}\n")  # The quick probe might let it through.
        raise
    _remember(entry, _PASSED)


def _quick_checks() -> None:
    """These draw through no lens, whose kernels would take long to compile for a user who has none."""
    with gl_context():
        programs.hardest()
    _check(geometry.slivers, _VGA)
    _check(geometry.close_faces, _SMALL)
    _check(colour.lamps, _SMALL)
    _check(colour.sky, _SMALL)
    for lamps in range(programs.MAX_LIGHTS + 1):
        _check(partial(colour.every_pixel, lamps=lamps), _SMALL if lamps else _VGA)


def _lens_checks() -> None:
    _check(geometry.close_faces, _SMALL_LENS)
    _check(colour.lamps, _SMALL_LENS)
    for lamps in range(programs.MAX_LIGHTS + 1):
        _check(partial(colour.every_pixel, lamps=lamps), _SMALL_LENS)


def _further_checks() -> None:
    with gl_context():
        programs.every()
    for camera in Camera.from_fov(140, 641, 479), _VGA.resized(2048, 1536), Camera(_VGA.K, 640, 480, _LENS):
        _check(geometry.slivers, camera)
    for camera in _VGA, Camera.from_fov(140, 161, 121):
        _check(geometry.close_faces, camera)
    _check(partial(colour.every_pixel, lamps=1), _VGA.resized(2048, 1536))


def _check(check: Callable[[Camera], str | None], camera: Camera) -> None:
    fault = check(camera)
    with gl_context() as context:
        error = context.error
    if error != "GL_NO_ERROR":
        fault = f"it reports {error}"
    if fault:
        raise driver_error(fault if camera.lens is None else f"through a lens, {fault}")


def _remember(entry: Path, verdict: str) -> None:
    """An entry that is cut short counts as none, so it need not be written atomically."""
    with suppress(OSError):
        entry.write_text(verdict)


def _entry() -> Path:
    """The verdict's file. Its name changes with the driver, its settings, the device, the renderer and the shaders."""
    with gl_context() as context:
        abilities = context.info, sorted(context.extensions)
        sources = [_sources_held(program) for program in programs.plainest()]
    identity = driver(), driver().culls_on_cpu, abilities, _driver_files(), driver_settings(), moderngl.__version__
    digest = hashlib.sha256(repr(identity).encode() + b"".join(sources))
    for path in sorted([*SHADERS.glob("*.*"), *Path(__file__).parents[1].rglob("*.py")]):
        digest.update(path.read_bytes())
    return cache_folder(Path(os.devnull)) / f"driver-{digest.hexdigest()[:32]}.txt"


def _driver_files() -> list[tuple[str, int, int]]:
    """The path, size and time of each of the driver's libraries. A rebuilt driver may keep its version."""
    files = []
    with suppress(OSError):
        for path in sorted(set(_LIBRARIES.findall(Path("/proc/self/maps").read_text(errors="replace")))):
            status = Path(path).stat()
            files.append((path, status.st_size, status.st_mtime_ns))
    return files


def _sources_held(program: Program) -> bytes:
    """A program's shaders as the driver holds them. Tools and drivers can replace them on the way there."""
    arguments = ctypes.c_uint, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p
    shaders = (ctypes.c_uint * 8)()
    count = ctypes.c_int()
    gl_function("glGetAttachedShaders", None, *arguments)(program.gl.glo, len(shaders), ctypes.byref(count), shaders)
    sources = []
    for shader in shaders[: count.value]:
        source = ctypes.create_string_buffer(_LONGEST_SHADER)
        gl_function("glGetShaderSource", None, *arguments)(shader, len(source), None, source)
        sources.append(source.value)
    return b"".join(sorted(sources))
