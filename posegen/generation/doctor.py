"""`posegen doctor`: does this machine render right labels?"""

import os
import platform
import tempfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import posegen
from posegen.errors import GLUnavailable, InputError
from posegen.generation.building.build import build
from posegen.generation.rendering import probe
from posegen.generation.rendering.context import trial
from posegen.generation.rendering.devices import (
    CHOSEN,
    GPU_PATH,
    Device,
    DeviceFault,
    driver_settings,
    is_software,
    list_devices,
    no_device,
    preferences,
)
from posegen.generation.tracing import device
from posegen.runtime.workers import core_count, default_count

_LIBRARIES = ("moderngl", "glcontext", "numpy", "numba", "mujoco")


def doctor() -> str:
    """Probe each device, render and verify one frame, and describe the machine.

    Raises:
        GLUnavailable: No device passes. The message gives the fix, and the description.
    """
    devices = []
    with suppress(OSError):  # `build` explains a missing library.
        devices = list_devices()
    lines = _machine(devices)
    faults = {}
    for each in devices:
        try:
            lines += _probed(each)
        except DeviceFault as fault:
            faults[each] = fault
            lines.append(f"FAILED    {fault}")
    usable = preferences(devices) if devices else []
    if usable and all(each in faults for each in usable):
        raise GLUnavailable("\n".join([str(no_device([faults[each] for each in usable])), "", *lines]))
    with tempfile.TemporaryDirectory() as folder:
        summary = build(objects="puck,block", n=1, out=Path(folder) / "dataset", workers=1)
    lines += [
        f"renderer  {summary.renderer}",
        f"labels    one frame rendered and verified; depth within {summary.residuals['depth_mm']:.3f} mm",
        f"tracing   {_tracing()}",
    ]
    if is_software(summary.renderer):
        lines.append(
            "This driver renders on the CPU. If the machine has a GPU, install its EGL driver; in a container with "
            "an NVIDIA GPU, set NVIDIA_DRIVER_CAPABILITIES=all."
        )
    return "\n".join(lines)


def _machine(devices: list[Device]) -> list[str]:
    system = platform.platform()
    with suppress(OSError):
        system = f"{platform.freedesktop_os_release()['PRETTY_NAME']}, {system}"
    versions = [f"{name} {found.version}" for name in _LIBRARIES for found in metadata.distributions(name=name)]
    own = {name: os.environ[name] for name in (CHOSEN, GPU_PATH, "CUDA_VISIBLE_DEVICES") if name in os.environ}
    settings = [f"{name}={value}" for name, value in (driver_settings() | own).items()]
    return [
        f"posegen   {posegen.__version__} on Python {platform.python_version()}",
        f"system    {system}",
        f"libraries {', '.join(versions)}",
        f"settings  {' '.join(settings) or 'none'}",
        f"workers   {default_count()} by default, on {core_count()} cores",
        f"devices   {', '.join(map(str, devices))}",
    ]


def _probed(candidate: Device) -> list[str]:
    """Run the full probe, and describe a device that passes. Raises `DeviceFault`."""
    with trial(candidate) as (context, driver):
        probe.full()
        vendor = context.info["GL_VENDOR"]
        side = context.info["GL_MAX_TEXTURE_SIZE"]
    context.release()
    return [f"passed    device {candidate}, {driver.name}, by {vendor}; textures of up to {side:,} pixels a side"]


def _tracing() -> str:
    """Trace a small frame and say on what, or else say what is missing."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            build(objects="puck", n=1, size="64x48", renderer="traced", out=Path(folder) / "dataset", workers=1)
    except InputError as error:
        return f"not available: {error}"
    return f"one frame traced by {device.start()}"
