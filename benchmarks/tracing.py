"""The path tracer's speed beside the tuned MuJoCo script, its memory, and its error against 256 paths a pixel.

python benchmarks/tracing.py speed lmo/models
python benchmarks/tracing.py error lmo/models
python benchmarks/tracing.py bin part.step glass.stl
"""

import tempfile
import time
from typing import Any

import click
import numpy as np
from measure import SCRIPT, measure

import posegen
from posegen.runtime.workers import core_count


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("models")
@click.option("--n", default=200, help="Frames at the normal quality. A draft and the script make twice as many.")
@click.option("--seed", default=0)
def speed(models: str, n: int, seed: int) -> None:
    """Frames a second on all cores, with start-up and validation."""
    with tempfile.TemporaryDirectory() as folder:
        build = "-m", "posegen", "build", "--objects", models, "--renderer", "traced", "--seed", seed
        script = "--models", models, "--n", 2 * n, "--workers", core_count()
        measure(*build, "--n", 10, "--out", f"{folder}/warm")
        tuned = 2 * n / measure(SCRIPT, "tuned", f"{folder}/tuned", *script).seconds
        click.echo(f"tuned script: {tuned:.1f} frames/s")
        for quality, frames in (("draft", 2 * n), ("normal", n)):
            run = measure(*build, "--quality", quality, "--n", frames, "--out", f"{folder}/{quality}")
            rate = frames / run.seconds
            click.echo(f"{quality}: {rate:.2f} frames/s, {rate / tuned:.3f} of the script's, {run.peak_mb:.0f} MB")


@main.command()
@click.argument("models")
@click.option("--n", default=4, help="Scenes.")
@click.option("--seed", default=0)
def error(models: str, n: int, seed: int) -> None:
    """PSNR of the stored 8-bit pictures, over the whole frame and within the objects' masks."""

    def frames(quality: str) -> list[posegen.Frame]:
        keys: Any = {"quality": quality, "views": {"per_scene": 1}, "output": {"rgb": "png"}}
        return list(posegen.stream(objects=models, renderer="traced", n=n, seed=seed, workers=1, **keys))

    references = frames("reference")
    masks = np.array([np.any([instance.mask_visib for instance in frame.instances], axis=0) for frame in references])
    truth = np.array([frame.rgb for frame in references], float)
    for quality in ("draft", "normal", "high"):
        squared = (np.array([frame.rgb for frame in frames(quality)]) - truth) ** 2
        each = [_psnr(errors) for errors in squared]
        click.echo(f"{quality}: {np.mean(each):.1f} dB (least {min(each):.1f}), on objects {_psnr(squared[masks]):.1f}")


@main.command("bin")
@click.argument("part")
@click.argument("clear")
@click.option("--units", default="mm")
@click.option("--n", default=20)
@click.option("--seed", default=0)
def bin_(part: str, clear: str, units: str, n: int, seed: int) -> None:
    """CPU seconds a frame for a bin of 30 steel parts and a glass one, settling included."""
    objects = [{"source": part, "material": "steel", "copies": 30}, {"source": clear, "material": "glass", "copies": 1}]
    keys: Any = {"objects": objects, "units": units, "scene": "bin", "renderer": "traced", "workers": 1, "seed": seed}
    for frames in (2, n):  # The first compiles the kernels.
        start = time.process_time()
        with tempfile.TemporaryDirectory() as out:
            posegen.build(n=frames, out=out, **keys)
    click.echo(f"{(time.process_time() - start) / n:.2f} CPU seconds a frame")


def _psnr(squared_errors: Any) -> float:
    return float(10 * np.log10(255**2 / np.mean(squared_errors)))


if __name__ == "__main__":
    main()
