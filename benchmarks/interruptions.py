"""Kills builds and their workers at random moments, and fills their disk. Each must end as a clean build does.

The full disk is a small tmpfs, so run it as `unshare --map-root-user --mount python benchmarks/interruptions.py`.
"""

import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click
import psutil

import posegen
from posegen.runtime.store import sha256_of


def digests(folder: Path) -> dict[Path, str]:
    return {path.relative_to(folder): sha256_of(path) for path in folder.rglob("*")}


class Trial:
    def __init__(self, out: Path) -> None:
        self.out, self.verified = out, set[str]()

    def start(self, n: int) -> psutil.Popen:
        flags = f"--objects puck,block --size 96x72 --shard-size 10 --workers 2 --n {n} --out".split()
        command = [sys.executable, "-m", "posegen", "build", *flags, self.out]
        return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    def frames(self) -> int:
        """Every shard that has its name must verify."""
        shards = sorted(self.out.glob("shard-*.tar"))
        for shard in (shard for shard in shards if sha256_of(shard) not in self.verified):
            if not (report := posegen.verify(shard, workers=1)).ok:
                raise SystemExit(f"{shard}: {report}")
            self.verified.add(sha256_of(shard))
        return 10 * len(shards)

    def wait_for_a_shard(self, build: psutil.Popen) -> None:
        count = len(list(self.out.glob("*.tar")))
        while build.poll() is None and len(list(self.out.glob("*.tar"))) == count:
            time.sleep(0.005)

    def finish(self, n: int, name: str) -> None:
        clean = Trial(self.out.parent.parent / f"clean-{n}")
        if any(trial.start(n).wait() for trial in (self, clean)) or digests(self.out) != digests(clean.out):
            raise SystemExit(f"{name}: the dataset differs from a clean build's")
        click.echo(f"{name}: all {self.frames():,} frames equal a clean build's")


def kill_builds(trial: Trial, kills: int, rng: random.Random) -> None:
    """While starting, building, or checking and indexing at the end."""
    done = 0
    while done < kills:
        build = trial.start(trial.frames() + rng.choice([5, 15, 1000]) + 10)
        if early := rng.random() < 0.3:
            time.sleep(rng.uniform(0, 2.5))
        else:
            trial.wait_for_a_shard(build)
            time.sleep(rng.uniform(0, 0.15))
        with suppress(psutil.NoSuchProcess):
            children = build.children()
            build.kill()
            _, alive = psutil.wait_procs(children, timeout=2)
            if any(child.status() != psutil.STATUS_ZOMBIE for child in alive):
                raise SystemExit(f"a worker outlived its parent, killed {'early' if early else 'at work'}")
        done += build.wait() < 0
    trial.finish(trial.frames() + 25, f"{kills} builds killed")


def kill_workers(trial: Trial, kills: int, rng: random.Random) -> None:
    build = trial.start(1_000_000)
    for _ in range(kills):
        for _ in range(3):
            trial.wait_for_a_shard(build)
        time.sleep(rng.uniform(0, 0.1))
        rng.choice(build.children()).kill()
    trial.wait_for_a_shard(build)
    build.terminate()
    if (status := build.wait()) != 130:
        raise SystemExit(f"the build ended by itself, with status {status}")
    trial.finish(trial.frames() + 5, f"{kills} workers killed")


def fill_disk(trial: Trial, times: int, rng: random.Random) -> None:
    disk, kilobytes = trial.out.parent, 4
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", disk], check=True)
    try:
        for option in [f"size={(kilobytes := kilobytes + rng.randint(1, 700))}k" for _ in range(times)] + ["ro"]:
            subprocess.run(["mount", "-o", f"remount,{option}", disk], check=True)
            build = trial.start(10_000)
            errors = build.communicate()[1]
            if build.returncode != 2 or "Traceback" in errors or "cannot write into" not in errors:
                raise SystemExit(errors)
            trial.frames()
        subprocess.run(["mount", "-o", "remount,rw,size=1g", disk], check=True)
        trial.finish(trial.frames() + 25, f"{times} full disks and a read-only one")
    finally:
        subprocess.run(["umount", disk], check=True)


@click.command(help=__doc__)
@click.option("--kills", default=50)
@click.option("--seed", default=0)
def main(kills: int, seed: int) -> None:
    for test, times in ((fill_disk, kills // 5), (kill_builds, kills), (kill_workers, kills)):
        with tempfile.TemporaryDirectory() as folder:
            (disk := Path(folder, "disk")).mkdir()
            test(Trial(disk / "data"), times, random.Random(seed))


if __name__ == "__main__":
    main()
