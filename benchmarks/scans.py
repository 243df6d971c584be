"""Builds many frames of a folder of scanned meshes, and counts the frames drawn again and the builds that stop.

The frames are built in chunks, each with its own seed, and deleted. Full-size and half-size chunks take turns.
With GALLIUM_DRIVER=softpipe and --close, it tries a driver that does leave cracks.
"""

import itertools
import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import posegen

SCENES: dict[str, dict[str, Any]] = {
    "tabletop": {},
    "floating": {"scene": "floating"},
    "sequence": {"scene": "sequence"},
    "upright": {
        "placement": {"rest": "upright"},
        "views": {"distance": (0.6, 1.3), "elevation": (10, 80), "roll": (-45, 45)},
    },
    "bin": {"scene": "bin", "copies": (1, 2), "views": {"per_scene": 25}},
}
CLOSE_SCENES: dict[str, dict[str, Any]] = {
    "close": {"views": {"apparent_size": (1, 4)}},
    "wide": {"views": {"fov": 140}},
    "close and wide": {"views": {"fov": 140, "apparent_size": (0.5, 3)}},
}


def chunks(totals: dict[str, int], count: int, scenes: list[str]) -> Iterator[tuple[str, str, int]]:
    """The scene, size and frames of each chunk. Each size's total is spread over `count` chunks."""
    for number, scene in zip(range(count), itertools.cycle(scenes)):
        for size, total in totals.items():
            frames = math.ceil(total * (number + 1) / count) - math.ceil(total * number / count)
            if frames:
                yield scene, size, frames


@click.command(help=__doc__)
@click.argument("meshes")
@click.option("--units", default="m", show_default=True, help="The unit of the meshes.")
@click.option("--full", default=15_000, show_default=True, help="Frames at 640x480.")
@click.option("--half", default=85_000, show_default=True, help="Frames at 320x240.")
@click.option("--rounds", default=5, show_default=True, help="Chunks of each scene and size.")
@click.option("--seed", "first_seed", default=0, show_default=True, help="The seed of the first chunk.")
@click.option("--workers", default=2, show_default=True, help="Worker processes.")
@click.option("--close", is_flag=True, help="Use close and 140-degree views of a tabletop.")
def main(
    meshes: str, units: str, full: int, half: int, rounds: int, first_seed: int, workers: int, close: bool
) -> None:
    scenes = CLOSE_SCENES if close else SCENES
    plan = chunks({"640x480": full, "320x240": half}, rounds * len(scenes), list(scenes))
    built = redrawn = stops = 0
    click.echo("| Scene | Seed | Size | Frames | Redrawn | Seconds | Stop |\n|---|---|---|---|---|---|---|")
    for seed, (scene, size, frames) in enumerate(plan, first_seed):
        start = time.perf_counter()
        row = f"| {scene} | {seed} | {size} | {frames:,}"
        with tempfile.TemporaryDirectory() as folder:
            settings = {"objects": meshes, "units": units, "size": size, "n": frames, "seed": seed, **scenes[scene]}
            try:
                summary = posegen.build(out=Path(folder) / "chunk", workers=workers, **settings)
            except posegen.PosegenError as error:
                stops += 1
                click.echo(f"{row} | | {time.perf_counter() - start:.0f} | {' '.join(str(error).split())} |")
                continue
        built += summary.frames
        redrawn += summary.redrawn_frames
        click.echo(f"{row} | {summary.redrawn_frames} | {summary.seconds:.0f} | |")
    click.echo(f"{built:,} frames built, {redrawn:,} drawn again, {stops} builds stopped.")
    if stops:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
