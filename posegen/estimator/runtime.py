"""Sets PyTorch up for this machine."""

import ctypes
import sys
from contextlib import suppress
from typing import Any

from posegen.errors import InputError
from posegen.runtime.workers import core_count

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def start_torch(device: str | None) -> Any:
    """The named device, or else a CUDA GPU if there is one."""
    try:
        import safetensors.torch  # noqa: F401
        import torch
    except ImportError:
        raise InputError("the estimator needs PyTorch. In posegen's folder, run `pip install '.[torch]'`.") from None
    torch.set_num_threads(min(torch.get_num_threads(), core_count()))
    # glibc would hand the activations' memory back at every step, and a quarter of the time would go on page faults.
    if sys.platform == "linux":
        with suppress(AttributeError):
            ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
            ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 512 << 20)
    try:
        return torch.zeros(1, device=device or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f'cannot use the device "{device}": {str(error).splitlines()[0]}. Try cpu or cuda.') from None
