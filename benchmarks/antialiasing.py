"""The error at edges against 32 samples a pixel, with and without antialiasing, and its share of a frame's CPU time."""

import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import cv2
import numpy as np

import posegen
from posegen.generation.rendering import colour
from posegen.generation.rendering.antialiasing import antialias

_WAYS: list[dict[str, Any]] = [{"antialias": False}, {}, {"samples": 4}, {"samples": 32}]


def errors(settings: dict[str, Any], n: int) -> list[float]:
    """Each way's RMS error in grey levels beside the masks' outlines, then in the whole picture."""
    common: dict[str, Any] = settings | {"n": n, "workers": 1, "output": {"rgb": "png"}}
    *ways, reference = (list(posegen.stream(**common, **way)) for way in _WAYS)
    ids = [sum((i + 1) * each.mask_visib.astype(np.uint16) for i, each in enumerate(f.instances)) for f in reference]
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    edges = np.array([cv2.morphologyEx(image, cv2.MORPH_GRADIENT, cross) > 0 for image in ids])
    true = np.array([frame.rgb for frame in reference], np.float32)
    squares = [(np.array([frame.rgb for frame in way]) - true) ** 2 for way in ways]
    return [float(np.sqrt(square[where].mean())) for where in (edges, ...) for square in squares]


def cost(settings: dict[str, Any], n: int) -> tuple[float, float]:
    """The CPU milliseconds a frame of one build spends on antialiasing, and on all else."""
    spent = 0.0

    def timed(*arguments: Any) -> None:
        nonlocal spent
        start = time.process_time()
        antialias(*arguments)
        spent += time.process_time() - start

    with tempfile.TemporaryDirectory() as folder, patch.object(colour, "antialias", timed):
        start = time.process_time()
        posegen.build(**settings, n=n, workers=1, out=folder)
        return 1000 * spent / n, 1000 * (time.process_time() - start - spent) / n


@click.command(help=__doc__)
@click.option("--n", default=100, help="Frames to time.")
@click.option("--compared", default=5, help="Frames to compare.")
@click.option("--models", type=click.Path(exists=True, path_type=Path), help="A folder of scans, such as LM-O's.")
def main(n: int, compared: int, models: Path | None) -> None:
    scenes: dict[str, dict[str, Any]] = {
        "Puck and block": {"objects": "puck,block"},
        "30 brackets in a bin": {"objects": "bracket", "scene": "bin", "copies": 30},
    }
    if models:
        scenes["Scans"] = {"objects": models}
    click.echo("| Scene | Outlines: off | default | 4 samples | Picture: off | default | 4 samples | ms | Share |")
    click.echo("|---" * 9 + "|")
    for name, settings in scenes.items():
        row = " | ".join(f"{error:.1f}" for error in errors(settings, compared))
        spent, rest = cost(settings, n)
        click.echo(f"| {name} | {row} | {spent:.2f} | {spent / rest:.1%} |")


if __name__ == "__main__":
    main()
