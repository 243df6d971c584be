"""Sets PyTorch up for this machine."""

import ctypes
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from posegen.errors import InputError
from posegen.runtime.workers import core_count

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def start_torch(device: str | None) -> Any:
    """Import and tune PyTorch. Return the named device, or else a CUDA GPU if there is one."""
    try:
        import safetensors.torch  # noqa: F401
        import torch
    except ImportError:
        raise InputError("the estimator needs PyTorch. In posegen's folder, run `pip install '.[torch]'`.") from None
    torch.set_num_threads(min(torch.get_num_threads(), core_count()))
    _keep_freed_memory()
    try:
        name = device or ("cuda" if torch.cuda.is_available() else "cpu")
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f'cannot use the device "{device}": {str(error).splitlines()[0]}. Try cpu or cuda.') from None


@contextmanager
def side_by_side(jobs: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that share PyTorch's cores. On small tensors, that is faster than all cores working on each."""
    import torch

    cores = torch.get_num_threads()
    count = max(min(jobs, cores), 1)
    try:
        with ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(cores // count,)) as threads:
            yield threads
    finally:
        torch.set_num_threads(cores)  # The threads' call also set the default of later ones.


def has_bfloat16(device: Any) -> bool:
    """Whether the hardware computes in bfloat16. Emulated, it is far slower than float32."""
    import torch

    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(device.type == "cpu" and torch.cpu._is_avx512_bf16_supported())


def _keep_freed_memory() -> None:
    """glibc would hand the activations' memory back at every step, and page faults would take a quarter of the time."""
    if sys.platform == "linux":
        with suppress(AttributeError):
            ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
            ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 512 << 20)
