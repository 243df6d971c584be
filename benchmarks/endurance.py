"""Follows one long build's rate and memory, resumes it, and reads it beside its first tenth. It needs 18 GB in OUT."""

import itertools
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import click
import psutil
from measure import measure

from posegen.data.shards import shard_name

SHARD = 250
READERS = {
    "verify": "posegen.verify(path)",
    "view": "posegen.view(path, path + '.html')",
    "load, in order": "for frame in posegen.load(path): frame.stored.poses",
    "load, at random": "frames = posegen.load(path)\nfor i in random.sample(range(len(frames)), 3000): frames[i].rgb",
}


def command(out: Path, n: int) -> list[str]:
    return ["-m", "posegen", "build", "--objects", "puck,block", "--seed", "11", "--n", str(n), "--out", str(out)]


def follow(out: Path, n: int) -> None:
    build = psutil.Popen([sys.executable, *command(out, n)])
    start = before = time.perf_counter()
    click.echo(
        "| Frames | Frames/s | MB, parent | MB, largest worker | CPU ms a frame, parent |\n|---|---|---|---|---|"
    )
    parent = worker = 0
    cpu = [0.0, 0.0]
    for frames in range(n // 10, n + 1, n // 10):
        while not (out / shard_name(frames // SHARD - 1)).exists() and build.poll() is None:
            with suppress(psutil.Error):
                parent = max(parent, build.memory_info().rss)
                worker = max([worker, *(child.memory_info().rss for child in build.children())])
                cpu[1] = sum(build.cpu_times()[:2])
            time.sleep(0.25)
        rate, cost = n / 10 / (time.perf_counter() - before), (cpu[1] - cpu[0]) / (n / 10) * 1000
        click.echo(f"| {frames:,} | {rate:.1f} | {parent / 1e6:.0f} | {worker / 1e6:.0f} | {cost:.2f} |")
        before, parent, worker, cpu[0] = time.perf_counter(), 0, 0, cpu[1]
    if build.wait():
        raise SystemExit("the build failed")
    size = sum(path.stat().st_size for path in out.rglob("*"))
    click.echo(f"In all {time.perf_counter() - start:.0f} s, and {size / n / 1000:.0f} kB a frame.")


def resume(out: Path, n: int) -> None:
    start, build = time.perf_counter(), psutil.Popen([sys.executable, *command(out, n + SHARD)])
    moments = []
    for pattern in (".work/*/*.frames", shard_name(n // SHARD)):
        while not any(out.glob(pattern)) and build.poll() is None:
            time.sleep(0.05)
        moments.append(time.perf_counter() - start)
    if build.wait():
        raise SystemExit("the extension failed")
    click.echo(
        f"Extending it drew its first frame after {moments[0]:.1f} s, published a shard after {moments[1]:.1f} s, "
        f"and had checked all others after {time.perf_counter() - start:.1f} s."
    )


@click.command(help=__doc__)
@click.argument("out", type=Path)
@click.option("--n", default=100_000, help="A multiple of 2,500.")
def main(out: Path, n: int) -> None:
    whole, tenth = out / "whole", out / "tenth"
    follow(whole, n)
    resume(whole, n)
    tenth.mkdir()
    for number in range(n // 10 // SHARD):
        os.link(whole / shard_name(number), tenth / shard_name(number))
    measure(*command(tenth, n // 10), "--finish")
    for (name, code), path in itertools.product(READERS.items(), (tenth, whole)):
        run = measure("-c", f"import posegen, random, time\npath = {str(path)!r}\n{code}\ntime.sleep(0.3)")
        click.echo(f"{name}, {path.name}: {run.peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
