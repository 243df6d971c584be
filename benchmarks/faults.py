"""Injects every fault, and prints how many are caught, named first and repaired, as a Markdown table.

Each case is a small dataset: one built from built-ins, one from each folder of --meshes, and the first frames of each
--bop dataset.
"""

import shutil
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import numpy as np

import posegen
from posegen.formats.dataset import Dataset
from posegen.formats.scenewise import SceneWriter
from posegen.geometry import MM, Array, transform
from posegen.validation.variants import FAULTS
from posegen.workers import Workers, core_count

FRAMES = 10
STRENGTHS = (0.5, 1.0, 2.0)
CAMERA = {"fx": 575.0, "fy": 580.0, "cx": 326.0, "cy": 231.0, "width": 640, "height": 480}
# Why a case cannot count as a miss.
EXCUSES = {
    "needs": "the data cannot express it",
    "changes nothing": "it changes nothing in the data",
    "note": "half a pixel is a note, not a fault, outside the strict profile",
}


@dataclass(frozen=True)
class Outcome:
    source: str
    fault: str
    strength: float
    excuse: str = ""
    named: str = ""
    seconds: float = 0.0
    repaired: bool | None = None  # None where the fault cannot be undone
    error_mm: float = 0.0


def posed_corners(path: Path) -> list[Array]:
    """Each frame's instances as points in the camera's frame, so that a moved mesh counts as a moved pose."""
    dataset = Dataset(path)
    frames = (dataset.reader(0).frame(index) for index in range(len(dataset.reader(0).keys)))
    return [
        np.array([transform(f.poses[i], dataset.models(0)[f.obj_ids[i]].bounds) for i in np.argsort(f.obj_ids)])
        for f in frames
    ]


def run_case(case: tuple[Path, str, float, int], scratch: Path) -> Outcome:
    source, fault, strength, seed = case
    outcome = partial(Outcome, source.name.rpartition("-")[0], fault, strength)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        broken, fixed = Path(folder, "broken"), Path(folder, "fixed")
        try:
            posegen.inject(fault, source, broken, strength=strength, seed=seed)
        except posegen.InputError as error:
            return outcome(next(excuse for excuse in EXCUSES if excuse in str(error)))
        start = time.perf_counter()
        report = posegen.verify(broken, workers=1)
        seconds = time.perf_counter() - start
        if not report.faults:
            return outcome("note" if fault.startswith("pixel-centre") and report.profile != "strict" else "")
        if not report.faults[0].repairable:
            return outcome(named=report.faults[0].id, seconds=seconds)
        try:
            posegen.repair(broken, fixed, workers=1)
        except posegen.DataRejected:
            return outcome(named=report.faults[0].id, seconds=seconds, repaired=False)
        error_mm = (
            max(np.abs(a - b).max() for a, b in zip(posed_corners(source), posed_corners(fixed), strict=True)) / MM
        )
        return outcome(named=report.faults[0].id, seconds=seconds, repaired=True, error_mm=error_mm)


def excerpt(source: Path, models: Path, out: Path, seed: int) -> None:
    reader = Dataset(source).reader(0)
    writer = SceneWriter(out / "train" / "000000")
    for index in range(FRAMES):
        writer.add(index, reader.frame((index + seed * FRAMES) % len(reader.keys)).members)
    writer.close()
    shutil.copytree(models, out / "models", copy_function=shutil.copyfile)
    (out / "models").chmod(0o755)


def cell(outcomes: list[Outcome]) -> str:
    tried = [outcome for outcome in outcomes if not outcome.excuse]
    marks = "".join(sorted({f" [{list(EXCUSES).index(o.excuse) + 1}]" for o in outcomes if o.excuse}))
    if not tried:
        return marks.strip()
    first = sum(outcome.named == outcome.fault.partition(":")[0] for outcome in tried)
    repairs = [outcome.repaired for outcome in tried if outcome.repaired is not None]
    repaired = f", {sum(repairs)}/{len(repairs)}" if repairs else ""
    return f"{sum(bool(outcome.named) for outcome in tried)}/{len(tried)}, {first}{repaired}{marks}"


@click.command(help=__doc__)
@click.option("--meshes", multiple=True, type=Path, help="A BOP models folder to build from.")
@click.option("--bop", multiple=True, type=(Path, Path), metavar="DATASET MODELS")
@click.option("--seeds", default=3, help="Each seed also takes the next of three strengths.")
@click.option("--only", default="", help="Only faults that start with this.")
def main(meshes: tuple[Path, ...], bop: tuple[tuple[Path, Path], ...], seeds: int, only: str) -> None:
    with tempfile.TemporaryDirectory() as folder, Workers(core_count()) as workers:
        scratch, cases = Path(folder), []
        for seed in range(seeds):
            sources = []
            for name, objects in {"built-ins": "puck,block,bracket", **{p.parent.name: p for p in meshes}}.items():
                sources.append(scratch / f"{name}-{seed}")
                posegen.build(objects=str(objects), n=FRAMES, seed=seed, camera=CAMERA, out=sources[-1], workers=1)
            for dataset, models in bop:
                sources.append(scratch / f"{dataset.name}-{seed}")
                excerpt(dataset, models, sources[-1], seed)
            faults = [f"{fault}:{variant}" for fault, variants in FAULTS.items() for variant in variants]
            cases += [(s, f, STRENGTHS[seed % 3], seed) for s in sources for f in faults if f.startswith(only)]
        table: dict[str, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
        outcomes = []
        for outcome in workers.map(partial(run_case, scratch=scratch), cases):
            outcomes.append(outcome)
            fault = outcome.fault.partition(":")[0]
            table[f"`{fault}`"][outcome.source].append(outcome)
            if not outcome.excuse and (
                outcome.named != fault or outcome.repaired is False or outcome.error_mm > 0.01 or outcome.seconds > 8
            ):
                click.echo(outcome, err=True)
    columns = list(dict.fromkeys(outcome.source for outcome in outcomes))
    table["All"] = {column: [o for o in outcomes if o.source == column and not o.excuse] for column in columns}
    click.echo(f"| Fault | {' | '.join(columns)} | Pose error after repair (mm) |\n{'|---' * (len(columns) + 2)}|")
    for fault, row in table.items():
        errors = [outcome.error_mm for column in columns for outcome in row[column] if outcome.repaired]
        click.echo(
            f"| {fault} | {' | '.join(cell(row[c]) for c in columns)} | {f'{max(errors):.3f}' if errors else ''} |"
        )
    click.echo("\nEach cell: caught/tried, named first, repaired/repairable. Left out:")
    click.echo("; ".join(f"[{number}] {reason}" for number, reason in enumerate(EXCUSES.values(), start=1)) + ".")
    seconds = [outcome.seconds for outcome in outcomes if outcome.named]
    click.echo(
        f"\nChecking and diagnosing took a median of {np.median(seconds):.1f} s, and {max(seconds):.1f} s at most."
    )


if __name__ == "__main__":
    main()
