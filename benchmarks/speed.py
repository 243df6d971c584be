"""Times `posegen build` and `verify` beside both modes of the MuJoCo script, start-up included."""

import tempfile
from pathlib import Path

import click
from measure import measure

import posegen
from posegen.workers import core_count

SCRIPT = Path(__file__).with_name("mujoco_script.py")


@click.command(help=__doc__)
@click.option("--n", default=4000, help="Frames. The stock script, at its steady and slow rate, makes a tenth as many.")
@click.option("--size", default="640x480")
@click.option("--models", type=Path, help="A BOP models folder, in place of the puck and block.")
@click.option("--workers", default=core_count())
@click.option("--seed", default=0)
def main(n: int, size: str, models: Path | None, workers: int, seed: int) -> None:
    objects = str(models or "puck,block")
    width, height = size.split("x")
    script = ["--width", width, "--height", height, "--workers", workers, *(["--models", models] if models else [])]
    with tempfile.TemporaryDirectory() as folder:
        # This also warms the caches of kernels, shaders and prepared objects.
        stages = posegen.build(objects=objects, n=min(n, 500), size=size, workers=workers, out=f"{folder}/warm")
        build = ["--objects", objects, "--n", n, "--size", size, "--seed", seed, "--workers", workers]
        runs = {
            "stock script": (n // 10, measure(SCRIPT, "stock", f"{folder}/stock", "--n", n // 10, *script)),
            "tuned script": (n, measure(SCRIPT, "tuned", f"{folder}/tuned", "--n", n, *script)),
            "`posegen build`": (n, measure("-m", "posegen", "build", *build, "--out", f"{folder}/data")),
            "`posegen verify`": (n, measure("-m", "posegen", "verify", f"{folder}/data", "--workers", workers)),
        }
    rates = {name: frames / run.seconds for name, (frames, run) in runs.items()}
    click.echo(f"{objects} at {size}, {workers} workers, {stages.renderer}\n")
    click.echo("| | Frames/s | Times stock | Times tuned | Peak MB a process |\n|---|---|---|---|---|")
    for name, rate in rates.items():
        ratios = f"{rate / rates['stock script']:.2f} | {rate / rates['tuned script']:.2f}"
        click.echo(f"| {name} | {rate:.1f} | {ratios} | {runs[name][1].peak_mb:.0f} |")
    costs = (f"{stage} {seconds / stages.frames * 1000:.1f}" for stage, seconds in stages.stage_seconds.items())
    click.echo(f"\nMilliseconds a frame in a worker of `build`, over {stages.frames} frames: {', '.join(costs)}.")


if __name__ == "__main__":
    main()
