"""Injects every fault, and prints how many are named first and what `repair` does, as a Markdown table.

Each case is a small dataset: one built from built-ins, one from each folder of --meshes, the first frames of each --bop
and --real dataset, and the built-ins' frames without masks and without depth.
"""

import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import numpy as np
from excerpts import MASKS, frames_of, other_differences, surface_error_mm, write_excerpt

import posegen
from posegen.recipe.keys import IntrinsicsKeys
from posegen.runtime.workers import Workers, core_count
from posegen.validation.rewriting.variants import VARIANTS

FRAMES = 10
STRENGTHS = (0.5, 1.0, 2.0)
CAMERA: IntrinsicsKeys = {"fx": 575.0, "fy": 580.0, "cx": 326.0, "cy": 231.0, "width": 640, "height": 480}
SAME_MM = 0.05  # A fitted correction gives back the original to within this.


@dataclass(frozen=True)
class Source:
    """A dataset without faults."""

    column: str
    path: Path
    profile: str | None = None


@dataclass(frozen=True)
class Outcome:
    """What became of one fault in one dataset."""

    column: str
    fault: str
    strength: float
    named: str = ""  # the first fault of the report
    repair: str = "copied"  # or "original", "refused", or what differs from the original
    error_mm: float = 0.0
    seconds: float = 0.0

    @property
    def is_named(self) -> bool:
        return self.named == self.fault.partition(":")[0]

    @property
    def is_third_thing(self) -> bool:
        return self.repair not in ("original", "refused", "copied")


def run_case(case: tuple[Source, str, float, int], scratch: Path) -> Outcome | None:
    """`None` where the data cannot have the fault."""
    source, fault, strength, seed = case
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        broken, fixed = Path(folder, "broken"), Path(folder, "fixed")
        try:
            posegen.inject(fault, source.path, broken, strength=strength, seed=seed, workers=1)
        except posegen.InputError:
            return None
        start = time.perf_counter()
        report = posegen.verify(broken, profile=source.profile, workers=1)
        named = report.faults[0].id if report.faults else ""
        outcome = partial(Outcome, source.column, fault, strength, named, seconds=time.perf_counter() - start)
        if fault.startswith("pixel-centre") and report.ok and report.profile != "strict":
            return None  # Half a pixel is a note, not a fault, outside the strict profile.
        if fault == "instance-order:labels" and not frames_of(broken)[0].kinds & {*MASKS, "gt_info"}:
            return None  # Nothing else has an order.
        try:
            repair = posegen.repair(broken, fixed, profile=source.profile, workers=1)
        except posegen.PosegenError:
            return outcome("refused")
        if not repair.changes:
            return outcome("copied")
        error_mm = surface_error_mm(source.path, fixed)
        differences = other_differences(source.path, fixed) | ({"labels"} if error_mm > SAME_MM else set())
        return outcome(", ".join(sorted(differences)) or "original", error_mm)


def cell(outcomes: list[Outcome]) -> str:
    repaired = sum(outcome.repair == "original" for outcome in outcomes)
    return f"{sum(outcome.is_named for outcome in outcomes)}/{len(outcomes)}, {repaired}" if outcomes else ""


def make_sources(
    scratch: Path, seed: int, meshes: tuple[Path, ...], foreign: list[tuple[Path, Path, str | None]]
) -> list[Source]:
    sources = []
    for name, objects in {"built-ins": "puck,block,bracket", **{path.parent.name: path for path in meshes}}.items():
        out = scratch / f"{name}-{seed}"
        posegen.build(objects=str(objects), n=FRAMES, seed=seed, camera=CAMERA, out=out, workers=1)
        sources.append(Source(name, out))
    own = sources[0].path
    for name, without in (("no masks", (*MASKS, "gt_info")), ("no depth", ("depth",))):
        sources.append(Source(name, scratch / f"{name}-{seed}"))
        write_excerpt(frames_of(own), sources[-1].path, without, own / "models")
    for dataset, models, profile in foreign:
        count = min(FRAMES, len(frames_of(dataset)))
        sources.append(Source(dataset.name, scratch / f"{dataset.name}-{seed}", profile))
        write_excerpt(frames_of(dataset, range(seed * count, (seed + 1) * count)), sources[-1].path, models=models)
    return sources


@click.command(help=__doc__)
@click.option("--meshes", multiple=True, type=Path, help="A BOP models folder to build from.")
@click.option("--bop", multiple=True, type=(Path, Path), metavar="DATASET MODELS")
@click.option("--real", multiple=True, type=(Path, Path), metavar="DATASET MODELS", help="With a sensor's depth.")
@click.option("--seeds", default="0,1,2", help="Each seed also takes the next of three strengths.")
@click.option("--only", default="", help="Only the cases whose '<column> <fault>' holds this text.")
@click.option("--workers", default=core_count())
def main(
    meshes: tuple[Path, ...],
    bop: tuple[tuple[Path, Path], ...],
    real: tuple[tuple[Path, Path], ...],
    seeds: str,
    only: str,
    workers: int,
) -> None:
    faults = [f"{fault}:{variant}" for fault, variants in VARIANTS.items() for variant in variants]
    foreign = [(*pair, profile) for pairs, profile in ((bop, None), (real, "sensor")) for pair in pairs]
    outcomes = []
    with tempfile.TemporaryDirectory() as folder, Workers(workers) as pool:
        cases = [
            (source, fault, STRENGTHS[seed % 3], seed)
            for seed in map(int, seeds.split(","))
            for source in make_sources(Path(folder), seed, meshes, foreign)
            for fault in faults
            if only in f"{source.column} {fault}"
        ]
        for outcome in filter(None, pool.map(partial(run_case, scratch=Path(folder)), cases)):
            outcomes.append(outcome)
            if not outcome.is_named or outcome.is_third_thing or outcome.seconds > 15:
                click.echo(outcome, err=True)

    columns = list(dict.fromkeys(outcome.column for outcome in outcomes))
    table: dict[str, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    for row in [f"`{fault}`" for fault in VARIANTS] + ["All"]:
        for outcome in outcomes:
            if row in ("All", f"`{outcome.fault.partition(':')[0]}`"):
                table[row][outcome.column].append(outcome)
    click.echo(f"| Fault | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name, cells in table.items():
        click.echo(f"| {name} | {' | '.join(cell(cells[column]) for column in columns)} |")
    repairs = Counter("a third thing" if outcome.is_third_thing else outcome.repair for outcome in outcomes)
    seconds = [outcome.seconds for outcome in outcomes]
    click.echo("\nEach cell: named first/tried, and repaired to the original.")
    click.echo(f"Named first: {sum(outcome.is_named for outcome in outcomes)} of {len(outcomes)}.")
    click.echo(f"Not caught: {sum(not outcome.named for outcome in outcomes)}. Repair: {dict(repairs)}.")
    click.echo(f"A repaired surface lay at most {max(o.error_mm for o in outcomes):.3f} mm from the original.")
    click.echo(
        f"Checking and diagnosing took a median of {np.median(seconds):.1f} s, and {max(seconds):.1f} s at most."
    )


if __name__ == "__main__":
    main()
