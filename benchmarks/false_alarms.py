"""Builds many clean datasets across scenes, meshes and cameras, verifies each again, and counts rejections."""

import itertools
import shutil
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np

import posegen

SCENES: list[dict[str, Any]] = [
    {},
    {"scene": "floating", "copies": (1, 3)},
    {"scene": "bin", "copies": (5, 15), "views": {"per_scene": 25}, "placement": {"objects_per_scene": 1}},
    {"sequence": {"frames": 25, "motion": "fall"}},
    {"views": {"apparent_size": (0.5, 2.0), "elevation": (1, 90), "k_jitter": 0.2}, "placement": {"rest": "stable"}},
    {
        "views": {"apparent_size": (0.03, 0.1)},
        "lighting": {"count": (0, 4)},
        "sensor": {"exposure": (-6, 3), "noise": 4},
    },
]


def draw_camera(rng: np.random.Generator) -> dict[str, float]:
    width, height = ((640, 480), (320, 240), (333, 251), (240, 424), (848, 480), (160, 120))[rng.integers(6)]
    focal = width * np.exp(rng.uniform(-1, 1.2))
    cx, cy = rng.uniform(0.3, 0.7, 2) * (width, height)
    return {"fx": focal, "fy": focal * rng.uniform(0.9, 1.1), "cx": cx, "cy": cy, "width": width, "height": height}


@click.command(help=__doc__)
@click.option("--mesh", "meshes", multiple=True, type=(Path, str), metavar="PATH UNITS")
@click.option("--n", default=50_000, help="Frames in all.")
@click.option("--seed", default=0)
def main(meshes: tuple[tuple[Path, str], ...], n: int, seed: int) -> None:
    groups: list[Any] = [
        "puck,block",
        "bracket,nut,cone",
        *([{"source": path, "units": units}] for path, units in meshes),
    ]
    cases = list(itertools.product(groups, SCENES))
    rng, frames, rejected = np.random.default_rng(seed), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        for objects, scene in cases:
            settings = {"objects": objects, "seed": rng.integers(1 << 30), "camera": draw_camera(rng), **scene}
            out = Path(folder, "data")
            try:
                frames += posegen.build(n=-(-n // len(cases)), out=out, **settings).frames
                problem = "" if (report := posegen.verify(out)).verdict == "verified" else str(report)
            except posegen.PosegenError as error:
                problem = str(error)
            if problem:
                rejected += 1
                click.echo(f"{settings}\n{problem}")
            shutil.rmtree(out, ignore_errors=True)
    click.echo(f"{frames:,} frames were built in {len(cases)} datasets, of which {rejected} failed.")


if __name__ == "__main__":
    main()
