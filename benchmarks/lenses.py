"""What a frame costs through a lens, over the same frame through a pinhole: CPU time in one worker, taking turns."""

import tempfile
import time
from collections import Counter
from typing import Any

import click

import posegen

NARROW = {"fx": 611, "fy": 608.5, "cx": 325, "cy": 237, "width": 640, "height": 480}
WIDE = NARROW | {"fx": 216, "fy": 216}
CAMERAS: dict[str, dict[str, Any]] = {
    "pinhole": NARROW,
    "barrel": NARROW | {"distortion": [-0.3, 0.1, 0.001, -0.0005]},
    "rational": NARROW | {"distortion": [0.52, -2.6, 0.0007, -0.0003, 1.5, 0.4, -2.43, 1.43]},
    "wide pinhole": WIDE,
    "fisheye": WIDE | {"model": "fisheye", "distortion": [-0.0066, 0.0436, -0.0412, 0.0077]},
}


@click.command(help=__doc__)
@click.option("--models", help="A folder of BOP models, for a row of scans.")
@click.option("--n", default=60, help="Frames a turn.")
@click.option("--seed", default=0)
def main(models: str | None, n: int, seed: int) -> None:
    scenes: dict[str, dict[str, Any]] = {
        "Puck and block": {"objects": "puck,block"},
        "30 brackets in a bin": {"objects": "bracket", "scene": "bin", "copies": 30},
    }
    if models:
        scenes["Scans"] = {"objects": models}
    click.echo("| Objects | Pinhole: ms a frame | Barrel | Rational | Fisheye |\n|---|---|---|---|---|")
    for label, settings in scenes.items():
        spent: Counter[str] = Counter()
        for turn in range(3):  # The first warms the caches.
            for name, camera in CAMERAS.items():
                with tempfile.TemporaryDirectory() as out:
                    start = time.process_time_ns()
                    keys: Any = settings | {"camera": camera, "n": n if turn else 20}
                    posegen.build(seed=seed, workers=1, out=out, **keys)
                    spent[name] += (time.process_time_ns() - start) * bool(turn)
        pairs = ("barrel", "pinhole"), ("rational", "pinhole"), ("fisheye", "wide pinhole")
        ratios = " | ".join(f"{spent[lens] / spent[pinhole]:.2f}" for lens, pinhole in pairs)
        click.echo(f"| {label} | {spent['pinhole'] / 2e6 / n:.1f} | {ratios} |")


if __name__ == "__main__":
    main()
