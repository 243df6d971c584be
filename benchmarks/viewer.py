"""Times `posegen view --serve` on a large dataset: its start, and the opening of frames at random.

Without DATASET, it makes one by repeating a few built frames under new keys.
"""

import io
import itertools
import json
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import click
import numpy as np
import psutil

import posegen
from posegen.data.manifest import ShardEntry, write_key_index, write_manifest
from posegen.data.readers.webdataset import Shard
from posegen.data.shards import HEADER, Sums, assemble, shard_name, write_frame
from posegen.data.stored import frame_key

_SHARD_FRAMES = 250
_SIZES = ("96x72", "640x480")
_LARGE_EVERY = 40  # shards


def make_dataset(folder: Path, frames: int, indexed: bool) -> Path:
    """Every fortieth shard has frames of the larger size. `indexed` adds the manifest and the index of keys."""
    sources = [folder / size for size in _SIZES]
    for source in sources:
        posegen.build(objects="puck,block,bracket", n=10, size=source.name, out=source, workers=1)
    shards = [Shard(source / shard_name(0)) for source in sources]
    members = [[dict(shard.frame(index).members) for index in range(len(shard.keys))] for shard in shards]
    header = folder / "header.zip"
    header.write_bytes(shards[0].extras[HEADER])
    out = folder / "repeated"
    out.mkdir()
    (sources[0] / "models").rename(out / "models")
    entries = []
    keys = []
    for number, start in enumerate(range(0, frames, _SHARD_FRAMES)):
        own_keys = [frame_key(number, index) for index in range(min(_SHARD_FRAMES, frames - start))]
        body = io.BytesIO()
        sums = Sums({})
        for key, files in zip(own_keys, itertools.cycle(members[number % _LARGE_EVERY == 0])):
            sums.crc32 |= write_frame(body, key, files)
        digest = assemble(out / shard_name(number), header, [body.getvalue()], sums)
        entries.append(ShardEntry(shard_name(number), digest, len(own_keys)))
        keys += [(key, number) for key in own_keys]
    if indexed:
        write_manifest(out, shards[0].about, entries, complete=True)
        write_key_index(out, keys)
    return out


def get(port: int, path: str) -> bytes:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read()


def time_server(dataset: Path, requests: int) -> None:
    """The server's survey runs meanwhile, as it does for a user."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "posegen", "view", str(dataset), "--serve"]
    server = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        announced = re.search(r"127\.0\.0\.1:(\d+)", server.stdout.readline())
        if announced is None:
            raise SystemExit("the server did not start")
        port = int(announced[1])
        click.echo(f"Start: {time.perf_counter() - start:.1f} s, {sum(server.cpu_times()[:2]):.1f} s of CPU")
        page = get(port, "/")
        total = len(json.loads(page.partition(b'application/json">')[2].partition(b"</script>")[0])["names"])
        click.echo(f"Page: {len(page) / 1e6:.1f} MB for {total:,} frames\n")

        # Half are drawn from the shards that hold the larger frames, if the dataset was made here.
        rng = random.Random(0)
        large = [number for number in range(total) if number // _SHARD_FRAMES % _LARGE_EVERY == 0]
        numbers = rng.choices(range(total), k=requests // 2) + rng.choices(large, k=requests // 2)
        rng.shuffle(numbers)
        times = defaultdict(list)
        for number in numbers:
            cpu_before = sum(server.cpu_times()[:2])
            start = time.perf_counter()
            frame = json.loads(get(port, f"/frames/{number}"))
            wall = time.perf_counter() - start
            times[f"{frame['width']}x{frame['height']}"].append((wall, sum(server.cpu_times()[:2]) - cpu_before))
        click.echo("| Frames | Opened | Median (ms) | Slowest | CPU: median | Slowest |\n" + "|---" * 6 + "|")
        for size, pairs in sorted(times.items()):
            walls, cpus = 1000 * np.transpose(pairs)
            figures = " | ".join(f"{pick(values):.0f}" for values in (walls, cpus) for pick in (np.median, np.max))
            click.echo(f"| {size} | {len(pairs)} | {figures} |")
        click.echo(f"\nThe server holds {server.memory_info().rss / 1e6:.0f} MB.")
    finally:
        server.send_signal(signal.SIGTERM)
        server.wait()


@click.command(help=__doc__)
@click.argument("dataset", type=click.Path(exists=True, path_type=Path), required=False)
@click.option("--frames", default=100_000, show_default=True, help="Frames of the dataset that is made.")
@click.option("--index/--no-index", default=True, help="Whether it has a manifest and an index of keys.")
@click.option("--requests", default=200, show_default=True, help="Frames to open.")
def main(dataset: Path | None, frames: int, index: bool, requests: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        time_server(dataset or make_dataset(Path(folder), frames, index), requests)


if __name__ == "__main__":
    main()
