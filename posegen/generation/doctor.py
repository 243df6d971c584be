"""`posegen doctor`: does this machine render right labels?"""

import platform
import tempfile
from pathlib import Path

import posegen
from posegen.errors import InputError
from posegen.generation.building.build import build
from posegen.generation.rendering.devices import is_software, list_devices
from posegen.generation.tracing import device
from posegen.runtime.workers import core_count, default_count


def doctor() -> str:
    """Render and verify one frame, and describe the machine. Raises an error that gives the fix if it cannot."""
    with tempfile.TemporaryDirectory() as folder:
        summary = build(objects="puck,block", n=1, out=Path(folder) / "dataset", workers=1)
    lines = [
        f"posegen   {posegen.__version__} on Python {platform.python_version()}",
        f"workers   {default_count()} by default, on {core_count()} cores",
        f"devices   {', '.join(map(str, list_devices()))}",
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


def _tracing() -> str:
    """Trace a small frame and say on what, or else say what is missing."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            build(objects="puck", n=1, size="64x48", renderer="traced", out=Path(folder) / "dataset", workers=1)
    except InputError as error:
        return f"not available: {error}"
    return f"one frame traced by {device.start()}"
