"""A step of .ci/drivers: `drivers.py DRIVER` builds on it, and `drivers.py --glslang PROGRAM` checks the shaders."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import posegen
from posegen.generation.rendering import context, programs
from posegen.generation.rendering.devices import GPU_PATH

LENS = {"fx": 150, "fy": 150, "cx": 80, "cy": 60, "width": 161, "height": 121, "distortion": [-0.2, 0.05, 0, 0]}
VIEWS: dict[str, dict[str, Any]] = {
    "close": {"size": "160x120", "views": {"apparent_size": (1, 4)}},
    "wide": {"size": "160x120", "views": {"fov": 140, "apparent_size": (0.5, 3)}},
    "lens": {"camera": LENS, "material": "brass"},
}


def build(driver: str, folder: Path) -> None:
    """Build each kind of view. `build` runs the probe first, and validates every frame."""
    gpu_path = GPU_PATH in os.environ
    for name, settings in VIEWS.items():
        summary = posegen.build(objects="puck,block,bracket", n=5, out=folder / name, workers=1, **settings)
        if not summary.renderer.startswith(driver) or context.driver().culls_on_cpu == gpu_path:
            sys.exit(f"{summary.renderer} drew, and not {driver} as it was asked to.")
        print(
            f"{driver}{', as a GPU' * gpu_path}: {summary.frames} {name} frames, {summary.redrawn_frames} drawn again"
        )


def check_shaders(glslang: str, folder: Path) -> None:
    """Link every variant with Khronos's reference compiler."""
    with mock.patch.object(programs, "Program", context.shader_sources), mock.patch.object(context, "gl_context"):
        variants: list[Any] = programs.every()
    for sources in variants:
        files = [folder / "shader.vert", folder / "shader.frag"]
        for file, source in zip(files, sources, strict=True):
            file.write_text(source)
        subprocess.run([glslang, "-l", "--quiet", *files], check=True)
    print(f"glslang accepts {len(variants)} programs")


with tempfile.TemporaryDirectory() as scratch:
    if sys.argv[1] == "--glslang":
        check_shaders(sys.argv[2], Path(scratch))
    else:
        build(sys.argv[1], Path(scratch))
