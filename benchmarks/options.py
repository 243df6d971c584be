"""What each option, more instances and more objects cost: milliseconds a frame in one worker, and memory."""

import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
import trimesh
from measure import measure
from PIL import Image

import posegen


@click.command(help=__doc__)
@click.option("--n", default=100, help="Frames for each option.")
def main(n: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, rng = Path(name), np.random.default_rng(0)

        def cost(frames: int, **settings: Any) -> dict[str, float]:
            settings.setdefault("objects", "puck,block")
            summary = posegen.build(n=frames, workers=1, out=tempfile.mkdtemp(dir=folder), **settings)
            return {stage: seconds / frames * 1000 for stage, seconds in summary.stage_seconds.items()}

        (folder / "photos").mkdir()
        for index in range(8):
            Image.fromarray(rng.integers(0, 256, (96, 128, 3), np.uint8)).resize((1600, 1200)).save(
                folder / f"photos/{index}.jpg"
            )
        options: dict[str, dict[str, Any]] = {
            "Defaults": {},
            "No lamps, so no shadows": {"lighting": {"count": 0}},
            "4 lamps": {"lighting": {"count": 4}},
            "`sensor.blur = 1`": {"sensor": {"blur": 1}},
            "`sensor.noise = 4`": {"sensor": {"noise": 4}},
            "`sensor.shot_noise = 0.03`": {"sensor": {"shot_noise": 0.03}},
            "`sensor.vignetting = 0.4`": {"sensor": {"vignetting": 0.4}},
            "`--no-antialias`": {"antialias": False},
            "`--textures`": {"textures": folder / "photos"},
            "`--samples 4`": {"samples": 4},
            '`output.rgb = "png"`': {"output": {"rgb": "png"}},
            "`--scene floating`": {"scene": "floating"},
            "`--scene sequence`": {"scene": "sequence"},
            "The same with `sensor.shutter = 0.016`": {"scene": "sequence", "sensor": {"shutter": 0.016}},
        }
        click.echo("| Option | ms a frame |\n|---|---|")
        for label, settings in options.items():
            cost(n if label == "Defaults" else 10, **settings)  # warms the caches
            click.echo(f"| {label} | {sum(cost(n, **settings).values()):.1f} |")

        click.echo("\n| Brackets in a bin | Seconds to settle | ms a frame besides |\n|---|---|---|")
        for copies, scenes in ((10, 6), (50, 4), (100, 2), (300, 1)):
            stages = cost(5 * scenes, objects="bracket", scene="bin", copies=copies)
            click.echo(f"| {copies} | {stages.pop('sample') * 5 / 1000:.2f} | {sum(stages.values()):.0f} |")

        click.echo("\n| Objects | Peak MB a process |\n|---|---|")
        (parts := folder / "parts").mkdir()
        for first, count in ((0, 100), (100, 1000)):
            for index in range(first, count):
                trimesh.creation.icosphere(3).apply_scale(rng.uniform(15, 40, 3)).export(parts / f"{index}.stl")
            build = ["--objects", parts, "--units", "mm", "--n", 500, "--size", "320x240", "--out", folder / str(count)]
            click.echo(f"| {count:,} | {measure('-m', 'posegen', 'build', *build).peak_mb:.0f} |")


if __name__ == "__main__":
    main()
