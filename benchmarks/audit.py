"""Measures how well `verify --labels` ranks misplaced labels, and how much `repair --refine` mends them.

Each dataset is copied without masks and gt_info, which would give a moved label away. A label without an offset counts
as an offset of zero.
"""

import itertools
import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from excerpts import MASKS, frames_of, write_excerpt
from scipy.stats import mannwhitneyu

import posegen
from posegen.data.catalogue import Catalogue
from posegen.data.models import Models
from posegen.data.stored import StoredFrame, image_of
from posegen.evaluation.scoring.distances import Distances
from posegen.formats.depth import quantise
from posegen.formats.jsonfiles import to_json
from posegen.geometry.arrays import MM, Array, Pose
from posegen.geometry.transforms import pose, rotation, transform, unit
from posegen.runtime.workers import core_count

Move = Callable[[Pose, Array, StoredFrame, np.random.Generator], Pose]  # of a label, given its model's centre


@dataclass(frozen=True)
class Source:
    """A dataset whose labels are right, or nearly."""

    path: Path
    models: Path
    workers: int

    def moved(self, frames: list[StoredFrame], move: Move, share: float, seed: int) -> list[StoredFrame]:
        """The frames with this share of their labels moved."""
        rng = np.random.default_rng(seed)
        models = Models(self.models)
        places = [(number, index) for number, frame in enumerate(frames) for index in range(len(frame.obj_ids))]
        poses = [frame.poses.copy() for frame in frames]
        for choice in rng.permutation(len(places))[: round(share * len(places))]:
            number, index = places[choice]
            centre = transform(poses[number][index], models[frames[number].obj_ids[index]].centre)
            poses[number][index] = move(poses[number][index], centre, frames[number], rng)
        return [frame.replace(poses=own) for frame, own in zip(frames, poses, strict=True)]


def sideways(pixels: float) -> Move:
    def move(T: Pose, centre: Array, frame: StoredFrame, rng: np.random.Generator) -> Pose:
        return np.asarray(pose(t=[*unit(rng.normal(size=2)) * pixels * centre[2] / frame.K[0, 0], 0]) @ T)

    return move


def along_the_ray(T: Pose, centre: Array, frame: StoredFrame, rng: np.random.Generator) -> Pose:
    return np.asarray(pose(t=unit(centre) * 10 * MM * rng.choice([-1, 1])) @ T)


def turned(degrees: float, shift_mm: float = 0) -> Move:
    def move(T: Pose, centre: Array, frame: StoredFrame, rng: np.random.Generator) -> Pose:
        R = rotation(rng.normal(size=3), math.radians(degrees))
        return np.asarray(pose(R, centre - R @ centre + unit(rng.normal(size=3)) * shift_mm * MM) @ T)

    return move


def auroc(source: Source, move: Move, column: str, without: tuple[str, ...], seeds: range) -> tuple[float, float]:
    """The chance that a moved label has the larger offset than an untouched one, and the labels measured a second."""
    frames = frames_of(source.path)
    offsets: dict[bool, list[float]] = {True: [], False: []}
    seconds = 0.0
    for seed in seeds:
        changed = source.moved(frames, move, 1 / 3, seed)
        with tempfile.TemporaryDirectory() as folder:
            write_excerpt(changed, Path(folder, "data"), (*MASKS, "gt_info", *without))
            start = time.perf_counter()
            report = posegen.verify(Path(folder, "data"), models=source.models, measure=True, workers=source.workers)
            seconds += time.perf_counter() - start
        for label in report.measurements or ():
            number = image_of(label.key)[1]
            is_moved = not np.array_equal(frames[number].poses[label.instance], changed[number].poses[label.instance])
            offsets[is_moved].append(getattr(label, column) or 0)
    pairs = len(offsets[True]) * len(offsets[False])
    return mannwhitneyu(offsets[True], offsets[False]).statistic / pairs, sum(map(len, offsets.values())) / seconds


def errors(source: Source, truth: list[StoredFrame], frames: list[StoredFrame]) -> Array:
    """MSSD in millimetres and MSPD in pixels, for each label that shows a tenth or more."""
    catalogue = Catalogue(Models(source.models))
    distances = {model.obj_id: Distances(model) for model in catalogue.all()}
    rows = []
    for true, frame in zip(truth, frames, strict=True):
        for instance in posegen.Frame(true, catalogue).instances:
            if instance.visib_fract >= 0.1:
                pair = frame.poses[instance.index], instance.T_cam_obj
                own = distances[instance.obj_id]
                rows.append((own.mssd(*pair) / MM, own.mspd(*pair, true.camera)))
    return np.array(rows)


def refine(source: Source, count: int, depth: bool, camera_poses: bool, seed: int) -> str:
    truth = frames_of(source.path, range(count))
    frames = []
    for frame in source.moved(truth, turned(5, shift_mm=10), 1, seed):
        assert frame.stored_depth is not None
        noisy = posegen.DepthNoise(seed=seed).apply(frame.stored_depth * frame.depth_scale * MM, frame.K, frame.key)
        members = dict(frame.members)
        if not camera_poses:
            members["camera.json"] = to_json({"cam_K": frame.K.ravel().tolist(), "depth_scale": frame.depth_scale})
        stored_depth = quantise(noisy, 1 / (frame.depth_scale * MM))
        frames.append(StoredFrame.from_members(frame.key, members, poses=frame.poses, stored_depth=stored_depth))
    with tempfile.TemporaryDirectory() as folder:
        write_excerpt(frames, Path(folder, "data"), (*MASKS, "gt_info", *([] if depth else ["depth"])), source.models)
        copy = posegen.repair(Path(folder, "data"), Path(folder, "copy"), refine=True, workers=source.workers).path
        before = errors(source, truth, frames)
        after = errors(source, truth, frames_of(copy))
    mssd, mspd = (f"{np.median(before[:, k]):.1f} to {np.median(after[:, k]):.1f}" for k in range(2))
    judged = 0 if depth else 1
    return f"{len(before)} | {mssd} | {mspd} | {np.mean(after[:, judged] > before[:, judged] + 1e-3):.1%}"


@click.command(help=__doc__)
@click.option("--photographs", multiple=True, type=(Path, Path), metavar="DATASET MODELS", help="Ranked by colour.")
@click.option("--rgbd", multiple=True, type=(Path, Path), metavar="DATASET MODELS", help="With a sensor's depth.")
@click.option("--rendered", multiple=True, type=(Path, Path), metavar="DATASET MODELS", help="To perturb and refine.")
@click.option("--labels", default=600, show_default=True, help="Seeds are added until a row has about so many.")
@click.option("--frames", default=50, show_default=True, help="Of each rendered dataset.")
@click.option("--seed", default=0, show_default=True)
@click.option("--workers", default=core_count())
def main(
    photographs: tuple[tuple[Path, Path], ...],
    rgbd: tuple[tuple[Path, Path], ...],
    rendered: tuple[tuple[Path, Path], ...],
    labels: int,
    frames: int,
    seed: int,
    workers: int,
) -> None:
    rows: list[tuple[tuple[Path, Path], str, Move, str, tuple[str, ...]]]
    rows = [(pair, "10 pixels, from colour", sideways(10), "offset_px", ("depth",)) for pair in photographs]
    with_depth: list[tuple[str, Move, str]]
    with_depth = [("5 pixels", sideways(5), "offset_px"), ("10 mm along the ray", along_the_ray, "offset_mm")]
    with_depth.append(("10 degrees", turned(10), "offset_deg"))
    rows += [(pair, *row, ()) for pair in rgbd for row in with_depth]
    click.echo("| Data | A third of the labels moved by | Ranked by | AUROC | Labels/s |\n" + "|---" * 5 + "|")
    for (path, models), name, move, column, without in rows:
        repeats = min(math.ceil(labels / sum(len(frame.obj_ids) for frame in frames_of(path))), 10)
        area, rate = auroc(Source(path, models, workers), move, column, without, range(seed, seed + repeats))
        click.echo(f"| {path.name} | {name} | `{column}` | {area:.3f} | {rate:.0f} |")
    click.echo(
        "\n| Data | Depth | Camera poses | Labels | Median MSSD, mm | MSPD, pixels | Worse |\n" + "|---" * 7 + "|"
    )
    for (path, models), depth, camera_poses in itertools.product(rendered, (True, False), (False, True)):
        cells = refine(Source(path, models, workers), frames, depth, camera_poses, seed)
        click.echo(f"| {path.name} | {'yes' if depth else 'no'} | {'yes' if camera_poses else 'no'} | {cells} |")


if __name__ == "__main__":
    main()
