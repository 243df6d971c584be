"""Times `posegen build` and the tuned MuJoCo script with several numbers of workers, start-up included."""

import tempfile
from pathlib import Path

import click
from speed import BUILT_IN, Bench

import posegen


@click.command(help=__doc__)
@click.option("--workers", "counts", type=int, multiple=True, default=(1, 4, 16), show_default=True)
@click.option("--n", default=1000, show_default=True, help="Frames for each worker, at 640x480.")
@click.option("--seed", default=0, show_default=True)
def main(counts: tuple[int, ...], n: int, seed: int) -> None:
    click.echo(f"{posegen.doctor()}\n")
    click.echo("| Workers | Frames | Tuned script: frames/s | `build` | Times tuned | `verify` |\n" + "|---" * 6 + "|")
    for workers in counts:
        frames = n * workers
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(Path(folder), workers, seed)
            bench.build(BUILT_IN, "640x480", 30)  # It warms the caches of kernels, shaders and prepared objects.
            script = frames / bench.script("tuned", BUILT_IN, "640x480", frames).seconds
            build = frames / bench.build(BUILT_IN, "640x480", frames).seconds
            verify = frames / bench.verify().seconds
        click.echo(f"| {workers} | {frames:,} | {script:.0f} | {build:.0f} | {build / script:.2f} | {verify:.0f} |")


if __name__ == "__main__":
    main()
