"""Builds many clean datasets across scenes, looks, meshes and cameras, verifies each again, and counts rejections."""

import itertools
import shutil
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
import trimesh

import posegen

SCENES: list[dict[str, Any]] = [
    {},
    {"scene": "floating", "copies": (1, 3)},
    {"scene": "bin", "copies": (5, 15), "views": {"per_scene": 25}, "placement": {"objects_per_scene": 1}},
    {"sequence": {"frames": 25, "motion": "fall"}},
    {"views": {"apparent_size": (0.5, 2.0), "elevation": (1, 90), "k_jitter": 0.2}, "placement": {"rest": "stable"}},
    {"sequence": {"frames": 40, "motion": "slide"}, "materials": {"recolour": True}},
    {"views": {"apparent_size": (0.03, 0.1)}},
]
# What makes a right picture hard to recognise. Each dataset has one of them.
LOOKS: list[dict[str, Any]] = [
    {},
    {"lighting": {"count": (0, 4)}, "sensor": {"exposure": (-6, 3), "noise": 4}},
    {"sensor": {"exposure": (-11, 6)}},
    {"sensor": {"blur": (0, 4), "noise": (0, 8)}},
    {"sensor": {"blur": (0.5, 2)}, "output": {"jpeg_quality": 40}},
    {"materials": {"recolour": True}, "output": {"jpeg_quality": 75}},
    {"sensor": {"noise": (5, 40)}},
    {"materials": {"recolour": True, "metal": 0.7}},
    {"materials": {"recolour": True}, "lighting": {"count": 0}},
    {"lighting": {"tint": 1.0}, "sensor": {"white_balance": 0.6}},
    {"lighting": {"count": 1, "environment": 0.002, "elevation": (15, 30), "softness": 0.1}},
    {"axis": "colour=180"},
    {"axis": "material=metal"},
    {"axis": "occlusion=0.8"},
]
SIZES = ((160, 120), (320, 240), (333, 251), (240, 424), (640, 480), (848, 480))


def draw_camera(rng: np.random.Generator, small: bool) -> dict[str, float]:
    width, height = SIZES[rng.integers(3 if small else len(SIZES))]
    focal = width * np.exp(rng.uniform(-1, 1.2))
    cx, cy = rng.uniform(0.3, 0.7, 2) * (width, height)
    return {"fx": focal, "fy": focal * rng.uniform(0.9, 1.1), "cx": cx, "cy": cy, "width": width, "height": height}


@click.command(help=__doc__)
@click.option(
    "--mesh", "meshes", multiple=True, type=(click.Path(exists=True, path_type=Path), str), metavar="PATH UNITS"
)
@click.option("--n", default=50_000, help="Frames in all.")
@click.option("--seed", default=0)
@click.option("--small", is_flag=True, help="Only images of up to 333x251.")
@click.option("--textures", type=Path, help="A folder of photographs for the floors of every third dataset.")
@click.option("--keep", type=Path, help="Leave the datasets in this folder.")
@click.option("--workers", type=int)
def main(
    meshes: tuple[tuple[Path, str], ...],
    n: int,
    seed: int,
    small: bool,
    textures: Path | None,
    keep: Path | None,
    workers: int | None,
) -> None:
    rng = np.random.default_rng(seed)
    cases = list(itertools.product(SCENES, LOOKS))
    frames = rejected = 0
    with tempfile.TemporaryDirectory() as folder:
        wire = Path(folder, "wire.stl")
        trimesh.creation.cylinder(0.6, 120, sections=8).export(wire)
        groups: list[Any] = ["puck,block", "bracket,nut,cone", "puck"]
        groups += [[{"source": path, "units": units}] for path, units in [(wire, "mm"), *meshes]]
        for number, (scene, look) in enumerate(cases):
            settings = {"objects": groups[rng.integers(len(groups))], "seed": rng.integers(1 << 30), **scene, **look}
            settings["camera"] = draw_camera(rng, small)
            if textures and number % 3 == 0:
                settings["textures"] = textures
            out = Path(keep or folder, f"{number:03d}")
            try:
                frames += posegen.build(n=-(-n // len(cases)), out=out, workers=workers, **settings).frames
                report = posegen.verify(out, workers=workers)
                problem = "" if report.verdict == "verified" else str(report)
            except posegen.InputError as error:  # Not every object suits every scene.
                click.echo(f"Dataset {number} was left out: {error}")
                continue
            except posegen.PosegenError as error:
                problem = str(error)
            if problem:
                rejected += 1
                click.echo(f"Dataset {number}: {settings}\n{problem}")
            if not keep:
                shutil.rmtree(out, ignore_errors=True)
    click.echo(f"{frames:,} frames were built in {len(cases)} datasets, of which {rejected} failed.")


if __name__ == "__main__":
    main()
