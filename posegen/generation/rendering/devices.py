"""The machine's EGL devices, and which of them a process draws on."""

import ctypes
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from posegen.errors import GLUnavailable, InputError
from posegen.runtime.workers.notices import warn_once
from posegen.runtime.workers.worker import WORKER_NUMBER

CHOSEN = "POSEGEN_DEVICES"
GPU_PATH = "POSEGEN_GPU_PATH"  # If it is 1, a software driver is given the work that a GPU would be.
LIBRARY = "libEGL.so.1"
OTHER_DRIVER = (
    "Update the driver or choose another: `posegen doctor` lists the devices, and --devices picks one. "
    "Mesa's llvmpipe is known to pass."
)
_SETTINGS = re.compile(r"(MESA|LIBGL|GALLIUM|GALLIVM|LP|SOFTPIPE|ZINK|VK|DRI|AMD|RADV|INTEL|NIR|__E?GL|__NV)_")
_SOFTWARE = ("llvmpipe", "softpipe", "swiftshader")
_EGL_EXTENSIONS, _EGL_CUDA_DEVICE_NV = 0x3055, 0x323A
NVIDIA = Path("/dev/nvidiactl")
_MOST = 64


@dataclass(frozen=True)
class Device:
    """An entry in EGL's list of devices."""

    index: int  # EGL's, which need not be CUDA's
    software: bool
    cuda: bool = False  # whether NVIDIA's driver runs it, and CUDA_VISIBLE_DEVICES lets it be seen

    def __str__(self) -> str:
        return f"{self.index} ({'CPU' if self.software else 'NVIDIA GPU' if self.cuda else 'GPU'})"


@dataclass(frozen=True)
class Driver:
    """What draws on a device."""

    name: str
    device: int

    @property
    def culls_on_cpu(self) -> bool:
        """Whether it pays to spare it the faces that cannot show."""
        return is_software(self.name) and os.environ.get(GPU_PATH) != "1"


class DeviceFault(Exception):
    """Why a device is passed over. The message names the device, and the driver if it was `opened`."""

    def __init__(self, message: str, opened: bool = False) -> None:
        super().__init__(message)
        self.opened = opened


def is_software(renderer: str) -> bool:
    return any(name in renderer.lower() for name in _SOFTWARE)


def driver_settings() -> dict[str, str]:
    """The variables by which Mesa's and NVIDIA's drivers have been told to work differently."""
    return {name: value for name, value in sorted(os.environ.items()) if _SETTINGS.match(name)}


def gl_function(name: str, returns: Any, *arguments: Any) -> Any:
    """A function of GL or EGL, which is false if it is unknown. Raises `OSError` where there is no EGL library."""
    address = ctypes.CDLL(LIBRARY).eglGetProcAddress
    address.restype = ctypes.c_void_p
    return ctypes.CFUNCTYPE(returns, *arguments)(address(name.encode()) or 0)


def list_devices() -> list[Device]:
    """Raises `OSError` where there is no EGL library."""
    pointer, number = ctypes.c_void_p, ctypes.c_int
    query = gl_function("eglQueryDevicesEXT", number, number, pointer, pointer)
    text = gl_function("eglQueryDeviceStringEXT", ctypes.c_char_p, pointer, number)
    attribute = gl_function("eglQueryDeviceAttribEXT", number, pointer, number, pointer)
    if not (query and text and attribute):
        return []
    handles, count, ordinal = (pointer * _MOST)(), number(), ctypes.c_ssize_t()
    query(_MOST, handles, ctypes.byref(count))
    devices = []
    for index, handle in enumerate(handles[: count.value]):
        extensions = text(handle, _EGL_EXTENSIONS) or b""
        cuda = b"EGL_NV_device_cuda" in extensions and attribute(handle, _EGL_CUDA_DEVICE_NV, ctypes.byref(ordinal))
        devices.append(Device(index, b"EGL_MESA_device_software" in extensions, bool(cuda)))
    return devices


def preferences(devices: list[Device]) -> list[Device]:
    """In the order to try them: this worker's own, the other GPUs, and the CPU unless devices were chosen."""
    by_index = {str(device.index): device for device in devices}
    if chosen := _chosen():
        names = [name.strip() for name in chosen.split(",")]
        for name in (name for name in names if name not in by_index):
            raise InputError(f'there is no EGL device "{name}". Choose --devices from {", ".join(map(str, devices))}.')
        shared, others = [by_index[name] for name in names], []
    else:
        # Mesa lists NVIDIA's cards a second time, and cannot drive them.
        shared = [d for d in devices if d.cuda] or [d for d in devices if not d.software] or devices
        others = sorted((device for device in devices if device not in shared), key=lambda device: device.software)
    own = _worker() % max(len(shared), 1)
    return [*shared[own:], *shared[:own], *others][: 1 if chosen else None]


def warn_of_fallback(devices: list[Device], used: Device, failures: list[DeviceFault]) -> None:
    """Say why a device is not the first choice. Workers that met the same faults give one warning between them."""
    causes = sorted(map(str, failures))
    if NVIDIA.exists() and all(device.software for device in devices) and not _chosen():
        causes.append("EGL has no driver for the NVIDIA GPU (in a container, set NVIDIA_DRIVER_CAPABILITIES=all)")
    if causes:
        warn_once(f"drawing on device {used}, after this failure: {'; '.join(causes)}.")


def no_device(failures: list[DeviceFault]) -> GLUnavailable:
    """The error for when every device that may be used has failed."""
    causes = "; ".join(map(str, failures)) or "EGL lists no device"
    if any(fault.opened for fault in failures):
        subject = "the chosen device fails" if _chosen() else "no device passes"
        return GLUnavailable(f"{subject} posegen's probe ({causes}). {OTHER_DRIVER}")
    settings = ", ".join(f"{name}={value}" for name, value in driver_settings().items() if name != "LP_NUM_THREADS")
    unset = f"Try it without {settings}. " if settings else ""
    return GLUnavailable(
        f"no EGL driver could be started ({causes}). {unset}On Debian or Ubuntu, run "
        "`sudo apt-get install libegl1 libgl1-mesa-dri`. For an NVIDIA GPU in a container, set "
        "NVIDIA_DRIVER_CAPABILITIES=all."
    )


def _chosen() -> str | None:
    return os.environ.get("GLCONTEXT_DEVICE_INDEX") or os.environ.get(CHOSEN)  # glcontext obeys the first.


def _worker() -> int:
    return int(os.environ.get(WORKER_NUMBER, 0))
