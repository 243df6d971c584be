"""The machine's EGL devices, and which of them a process draws on."""

import ctypes
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from posegen.errors import InputError
from posegen.runtime.workers.worker import WORKER_NUMBER

CHOSEN = "POSEGEN_DEVICES"
LIBRARY = "libEGL.so.1"
_SOFTWARE = ("llvmpipe", "softpipe", "swiftshader")
_EGL_EXTENSIONS, _EGL_CUDA_DEVICE_NV = 0x3055, 0x323A
NVIDIA = Path("/dev/nvidiactl")
_MOST = 64


@dataclass(frozen=True)
class Device:
    index: int  # EGL's, which need not be CUDA's
    software: bool
    cuda: bool = False  # whether NVIDIA's driver runs it, and CUDA_VISIBLE_DEVICES lets it be seen

    def __str__(self) -> str:
        return f"{self.index} ({'CPU' if self.software else 'NVIDIA GPU' if self.cuda else 'GPU'})"


@dataclass(frozen=True)
class Driver:
    name: str
    device: int


def is_software(renderer: str) -> bool:
    return any(name in renderer.lower() for name in _SOFTWARE)


def list_devices() -> list[Device]:
    """Raises `OSError` where there is no EGL library."""
    address = ctypes.CDLL(LIBRARY).eglGetProcAddress
    address.restype, pointer, number = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int
    found = [address(b"eglQuery%sEXT" % name) for name in (b"Devices", b"DeviceString", b"DeviceAttrib")]
    if not all(found):
        return []
    handles, count, ordinal = (pointer * _MOST)(), number(), ctypes.c_ssize_t()
    ctypes.CFUNCTYPE(number, number, pointer, pointer)(found[0])(_MOST, handles, ctypes.byref(count))
    text = ctypes.CFUNCTYPE(ctypes.c_char_p, pointer, number)(found[1])
    attribute = ctypes.CFUNCTYPE(number, pointer, number, pointer)(found[2])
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


def warn_of_fallback(devices: list[Device], used: Device, failures: list[str]) -> None:
    """Once for each device at most, however many workers there are."""
    if NVIDIA.exists() and all(device.software for device in devices) and not _chosen():
        failures = ["EGL has no driver for the NVIDIA GPU (in a container, set NVIDIA_DRIVER_CAPABILITIES=all)"]
    if failures and _worker() < len(devices):
        logging.getLogger("posegen").warning(f"drawing on device {used}, after this failure: {'; '.join(failures)}.")


def _chosen() -> str | None:
    return os.environ.get("GLCONTEXT_DEVICE_INDEX") or os.environ.get(CHOSEN)  # glcontext obeys the first.


def _worker() -> int:
    return int(os.environ.get(WORKER_NUMBER, 0))
