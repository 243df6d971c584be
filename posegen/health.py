"""`posegen doctor`: does this machine render right labels?"""

import platform
import tempfile
from pathlib import Path

import posegen
from posegen.building.build import build
from posegen.workers import core_count

_SOFTWARE = ("llvmpipe", "softpipe", "swiftshader")


def doctor() -> str:
    """Render and verify one frame, and describe the machine. Raises an error that gives the fix if it cannot."""
    with tempfile.TemporaryDirectory() as folder:
        summary = build(objects="puck,block", n=1, out=Path(folder) / "dataset", workers=1)
    lines = [
        f"posegen   {posegen.__version__} on Python {platform.python_version()}, {core_count()} cores",
        f"renderer  {summary.renderer}",
        f"labels    one frame rendered and verified; depth within {summary.residuals['depth_mm']:.3f} mm",
    ]
    if any(name in summary.renderer.lower() for name in _SOFTWARE):
        lines.append(
            "This driver renders on the CPU. If the machine has a GPU, install its EGL driver; in a container with "
            "an NVIDIA GPU, set NVIDIA_DRIVER_CAPABILITIES=all."
        )
    return "\n".join(lines)
