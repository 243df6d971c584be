"""Times `posegen build` and `verify` beside the MuJoCo script, start-up included."""

import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import moderngl
from measure import SCRIPT, Run, measure

import posegen
from posegen.runtime.workers import Workers, core_count

BUILT_IN = "puck,block"
# A software driver does its work inside these calls.
GL_CALLS = {
    moderngl.VertexArray: ["render"],
    moderngl.Framebuffer: ["clear", "read_into"],
    moderngl.Texture: ["read_into", "write", "build_mipmaps"],
}


class Bench:
    def __init__(self, folder: Path, workers: int, seed: int) -> None:
        self.out, self.workers, self.seed = folder / "out", workers, seed

    def script(self, mode: str, objects: str, size: str, n: int) -> Run:
        width, height = size.split("x")
        flags = ["--n", n, "--width", width, "--height", height, "--workers", self.workers]
        return measure(SCRIPT, mode, self._emptied(), *flags, *["--models", objects] * (objects != BUILT_IN))

    def build(self, objects: str, size: str, n: int) -> Run:
        flags = ["--objects", objects, "--n", n, "--size", size, "--seed", self.seed]
        workers = ["--workers", self.workers] * (self.workers != core_count())
        return measure("-m", "posegen", "build", *flags, *workers, "--out", self._emptied())

    def verify(self) -> Run:
        return measure("-m", "posegen", "verify", self.out, "--workers", self.workers)

    def cpu_ms(self, n: int) -> tuple[float, float]:
        """A frame's CPU time inside and outside GL, in a process that has started and does all the work itself."""
        inside = [0.0]

        def timed(call: Callable[..., Any]) -> Callable[..., Any]:
            def wrapper(*arguments: Any, **options: Any) -> Any:
                start = time.process_time()
                result = call(*arguments, **options)
                inside[0] += time.process_time() - start
                return result

            return wrapper

        for kind, name in ((kind, name) for kind, names in GL_CALLS.items() for name in names):
            setattr(kind, name, timed(getattr(kind, name)))
        for frames in (100, n):
            inside[0], out, start = 0.0, self._emptied(), time.process_time()
            posegen.build(objects=BUILT_IN, n=frames, seed=self.seed, workers=1, out=out)
        return inside[0] / n * 1000, (time.process_time() - start - inside[0]) / n * 1000

    def _emptied(self) -> Path:
        shutil.rmtree(self.out, ignore_errors=True)
        return self.out


@click.command(help=__doc__)
@click.option("--n", default=4000, help="Frames at 640x480 and below. Slower rows make a quarter or an eighth as many.")
@click.option("--models", type=click.Path(exists=True), help="A BOP models folder, for one more row.")
@click.option("--workers", default=core_count())
@click.option("--seed", default=0)
@click.option("--repeats", default=3, help="Rounds in which the script and posegen take turns.")
def main(n: int, models: str | None, workers: int, seed: int, repeats: int) -> None:
    rows = [(BUILT_IN, "640x480", n), (BUILT_IN, "320x240", n), (BUILT_IN, "1280x960", n // 4)]
    click.echo(f"{posegen.doctor()}\n\nWith {workers} workers:\n")
    click.echo("| Objects | Size | Frames | Tuned script | `build` | Times | MB | `verify` | Times | MB |")
    click.echo("|---" * 10 + "|")
    with tempfile.TemporaryDirectory() as folder:
        bench, rates = Bench(Path(folder), workers, seed), []
        for objects, size, frames in rows + ([(models, "640x480", n // 8)] if models else []):
            bench.build(objects, size, 30)  # It warms the caches of kernels, shaders and prepared objects.
            rounds = [
                (bench.script("tuned", objects, size, frames), bench.build(objects, size, frames), bench.verify())
                for _ in range(repeats)
            ]
            tuned, *ours = (frames * repeats / sum(run.seconds for run in runs) for runs in zip(*rounds, strict=True))
            ratios = [script.seconds / build.seconds for script, build, _ in rounds]
            spreads, peaks = (f" ({min(ratios):.2f} to {max(ratios):.2f})", ""), rounds[-1][1:]
            cells = (
                f"{rate:.1f} | {rate / tuned:.2f}{spread} | {run.peak_mb:.0f}"
                for rate, spread, run in zip(ours, spreads, peaks, strict=True)
            )
            rates.append(tuned)
            click.echo(f"| {Path(objects).name} | {size} | {frames:,} | {tuned:.1f} | {' | '.join(cells)} |")

        stock = n // 16 / bench.script("stock", BUILT_IN, "640x480", n // 16).seconds
        click.echo(f"\nThe stock script makes {stock:.1f} frames/s.")
        pairs = [(bench.build(BUILT_IN, "640x480", 10), bench.script("tuned", BUILT_IN, "640x480", 10)) for _ in "123"]
        short, theirs = (statistics.median(run.seconds for run in runs) for runs in zip(*pairs, strict=True))
        click.echo(f"Ten frames take {short:.2f} s, and {theirs:.2f} s in the tuned script.")
        with Workers(2) as pool:  # A worker's libraries run no threads of their own.
            inside, outside = pool.result(pool.submit(bench.cpu_ms, n // 8))
        whole = 1000 * workers / rates[0]
        click.echo(f"A frame takes {inside:.1f} ms of CPU in GL and {outside:.1f} outside; the script's, {whole:.1f}.")


if __name__ == "__main__":
    main()
