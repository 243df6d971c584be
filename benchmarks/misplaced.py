"""Misplaces one to three labels, and counts how often `verify` names a convention or `repair` changes something.

Each trial cuts 1, 4 or 20 frames from a dataset, with or without masks and gt_info. Where the dataset lacks those, they
are drawn from its right labels. A label moves by 5 to 300 mm, turns by 5 to 180 degrees, or both, evenly on a
logarithmic scale. The exit status is 1 if any trial names a convention or is repaired.
"""

import itertools
import math
import re
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import numpy as np
from excerpts import MASKS, frames_of, with_masks_and_info, write_excerpt

import posegen
from posegen.data.dataset import Dataset
from posegen.data.models import Models
from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import MM
from posegen.geometry.transforms import pose, rotation, unit
from posegen.runtime.workers import Workers, core_count

SETTINGS = list(itertools.product((1, 4, 20), ((), MASKS, ("gt_info",), (*MASKS, "gt_info"))))
COLUMNS = (
    "trials",
    "convention named",
    "changed by repair",
    "labels",
    "off",
    "unchecked",
    "fit",
    "sized",
    "size wrong",
)


@dataclass(frozen=True)
class Source:
    """A dataset whose labels are right."""

    name: str
    path: Path
    models: Path
    profile: str


def misplace(frames: list[StoredFrame], rng: np.random.Generator) -> dict[tuple[int, int], tuple[float, float]]:
    """Changes the list. Returns, by frame and instance, each shift in mm and each turn in degrees."""
    labels = [(number, index) for number, frame in enumerate(frames) for index in range(len(frame.obj_ids))]
    moved = {}
    for choice in rng.permutation(len(labels))[: rng.integers(1, 4)]:
        number, index = labels[choice]
        shifts, turns = ((True, False), (False, True), (True, True))[rng.integers(3)]
        shift = shifts * 5 * MM * 60 ** rng.random() * unit(rng.normal(size=3))
        degrees = turns * 5 * 36 ** rng.random()
        poses = frames[number].poses.copy()
        poses[index] = pose(t=shift) @ poses[index] @ pose(rotation(rng.normal(size=3), math.radians(degrees)))
        moved[number, index] = math.hypot(*shift) / MM, degrees
        frames[number] = frames[number].replace(poses=poses)
    return moved


def run_trial(trial: tuple[Source, int, int], scratch: Path) -> Counter[str]:
    source, number, seed = trial
    rng = np.random.default_rng([seed, number])
    count, without = SETTINGS[number % len(SETTINGS)]
    start, models = int(rng.integers(1000)), Models(source.models)
    frames = frames_of(source.path, range(start, start + count))
    if "mask" not in without or ("gt_info" not in without and frames[0].info is None):
        frames = [with_masks_and_info(frame, models) for frame in frames]
    moved = misplace(frames, rng)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        broken = Path(folder, "broken")
        write_excerpt(frames, broken, without)
        report = posegen.verify(broken, profile=source.profile, models=source.models, workers=1)
        try:
            repair = posegen.repair(
                broken, Path(folder, "copy"), profile=source.profile, models=source.models, workers=1
            )
            files = (path.relative_to(broken) for path in broken.rglob("*") if path.is_file())
            changed = any((broken / name).read_bytes() != (repair.path / name).read_bytes() for name in files)
            changed |= bool(repair.changes)
        except posegen.PosegenError:
            changed = False
    named = any(fault.id != "pose-error" for fault in report.faults)
    unchecked = sum((f"000000_{frame:06d}", index) in report.unchecked for frame, index in moved)
    off = min(report.labels - report.fitting_labels - report.unchecked_labels, len(moved) - unchecked)
    counts = Counter({"trials": 1, "convention named": named, "changed by repair": changed, "labels": len(moved)})
    counts.update({"off": off, "unchecked": unchecked, "fit": len(moved) - off - unchecked})
    size = re.search(
        r"frame \d+_(\d+), instance (\d+).* is ([\d.]+) mm and ([\d.]+) deg", " ".join(str(report).split())
    )
    if size and (int(size[1]), int(size[2])) in moved:
        true_mm, true_degrees = moved[int(size[1]), int(size[2])]
        # A real label is itself a few millimetres and degrees off, and a symmetry can only lessen a turn.
        slack = 8 if source.profile == "sensor" else 1
        wrong = abs(float(size[3]) - true_mm) > slack + 0.05 * true_mm or float(size[4]) > slack + 1.05 * true_degrees
        counts.update({"sized": 1, "size wrong": wrong})
    if named or changed or counts["size wrong"]:
        click.echo(f"{source.name}, trial {number}, {count} frames without {without}, {moved}:\n{report}", err=True)
    return counts


@click.command(help=__doc__)
@click.option("--rendered", multiple=True, type=(Path, Path), metavar="DATASET MODELS")
@click.option("--real", multiple=True, type=(Path, Path), metavar="DATASET MODELS", help="With a sensor's depth.")
@click.option("--trials", default=500, help="In all, shared among posegen's own frames and the datasets.")
@click.option("--seed", default=0)
@click.option("--size", default="640x480", help="Of posegen's own frames.")
@click.option("--workers", default=core_count())
def main(
    rendered: tuple[tuple[Path, Path], ...],
    real: tuple[tuple[Path, Path], ...],
    trials: int,
    seed: int,
    size: str,
    workers: int,
) -> None:
    with tempfile.TemporaryDirectory() as folder, Workers(workers) as pool:
        own = posegen.build(
            objects="puck,block,bracket", n=40, seed=seed, size=size, out=Path(folder, "own"), workers=1
        )
        sources = [Source("posegen's own", own.path, own.path / "models", "synthetic")]
        for profile, datasets in (("synthetic", rendered), ("sensor", real)):
            sources += [Source(path.name, path, models, profile) for path, models in datasets]
        for source in sources:
            Dataset(source.path, source.models)  # A wrong path fails here.
        plan = [(sources[n % len(sources)], n // len(sources), seed) for n in range(trials)]
        table: dict[str, Counter[str]] = defaultdict(Counter)
        for (source, _, _), counts in zip(plan, pool.map(partial(run_trial, scratch=Path(folder)), plan), strict=True):
            table[source.name].update(counts)
    table["All"] = sum(table.values(), Counter())
    click.echo(f"| Data | {' | '.join(COLUMNS).capitalize()} |\n{'|---' * (len(COLUMNS) + 1)}|")
    for name, counts in table.items():
        click.echo(f"| {name} | {' | '.join(str(int(counts[column])) for column in COLUMNS)} |")
    sys.exit(bool(table["All"]["convention named"] or table["All"]["changed by repair"]))


if __name__ == "__main__":
    main()
