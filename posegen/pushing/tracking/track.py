"""`posegen.track`: the error of trackers over a dataset's scenes."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from posegen.conditions import Condition, listed
from posegen.data.dataset import PathArg, Paths
from posegen.data.frame import Frame
from posegen.data.instance import Instance
from posegen.data.load import Frames, load
from posegen.data.selection import Default, Split
from posegen.errors import InputError, choose
from posegen.evaluation.intervals import scene_mean
from posegen.evaluation.table import Evaluation, Row
from posegen.geometry.arrays import MM, Array
from posegen.geometry.transforms import invert, pose, rotation, transform, unit
from posegen.pushing.task.simulation import start_guess
from posegen.pushing.tracking.senses import MASKS, TRACKERS, colour_mask, mesh_colour
from posegen.pushing.tracking.tracker import Reading, Tracker
from posegen.runtime.progress import bar
from posegen.runtime.workers import Workers, default_count

_START_SHIFT, _START_TURN = 0.2, math.radians(10)  # of the model's radius
_FRAMES_PER_TASK = 100
Shots = list[tuple[int, int]]  # the part and index of each frame


@dataclass(frozen=True)
class _Trace:
    """One tracker in one scene."""

    tracker: str
    condition: Condition
    errors: Array  # (N, 3), in the world's frame
    misses: int
    guided: bool  # whether it started from a label


def track(
    paths: Paths,
    *,
    tracker: str | Sequence[str] = (),
    mask: str = "segmentation",
    split: Split = None,
    sensor: str | None = None,
    models: PathArg | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Evaluation:
    """Run trackers over every scene, and report their error for each axis that the datasets were built with.

    Args:
        tracker: One name or several; by default, all.
        mask: Where an object's pixels come from: "segmentation" or "colour".
        split, sensor: As in `load`, but by default the test split, or else the validation split.
    """
    names = [choose("tracker", name, TRACKERS) for name in listed(tracker)]
    frames = load(paths, split=split or Default.TESTING, sensor=sensor, models=models)
    traces = defaultdict(list)
    run = partial(_run, names or list(TRACKERS), choose("mask", mask, MASKS))
    count = workers or default_count(len(frames) / _FRAMES_PER_TASK)
    with Workers(count) as pool, bar(None, "tracking", len(frames), "frame", progress) as meter:
        for done, found in pool.map(run, _tasks(frames)):
            meter.update(done)
            for trace in found:
                traces[trace.tracker, trace.condition].append(trace)
    if not traces:
        raise InputError(f"{frames.dataset.paths[0]} has no labelled object to track.")
    notes = [f"The mask came from {MASKS[mask]}.", "Errors are of the middle of the model's box, in the world's frame."]
    if any(trace.guided for group in traces.values() for trace in group):
        notes.append("Outside push scenes, a tracker starts from its first label, moved by 20% of its radius and 10°.")
    rows = [_row(name, condition, group) for (name, condition), group in traces.items()]
    return Evaluation("Tracker error", "tracker", "mean horizontal error, mm", rows, notes, {"mask": mask})


def _row(name: str, condition: Condition, traces: list[_Trace]) -> Row:
    errors, misses = np.concatenate([trace.errors for trace in traces]) / MM, sum(trace.misses for trace in traces)
    mean = scene_mean([np.hypot(*trace.errors[:, :2].T) / MM for trace in traces])
    data = {
        "n_scenes": len(traces),
        "n_estimates": len(errors),
        "mean_error_mm": mean.value,
        "ci95": mean.bounds,
        "p95_error_mm": float(np.quantile(np.hypot(*errors[:, :2].T), 0.95)),
        "mean_error_3d_mm": float(np.linalg.norm(errors, axis=1).mean()),
        "bias_mm": errors.mean(axis=0).tolist(),
        "misses": misses,
    }
    cells = {
        "95th percentile": f"{data['p95_error_mm']:.2f}",
        "mean in 3D": f"{data['mean_error_3d_mm']:.2f}",
        "bias x, y, z": ", ".join(f"{value:+z.2f}" for value in errors.mean(axis=0)),
        "misses": f"{misses}/{len(errors)}",
    }
    return Row(name, condition, mean, cells, data)


def _tasks(frames: Frames) -> Iterator[tuple[Frames, list[Shots]]]:
    """Runs of whole scenes, which may cross shards."""

    def located() -> Iterator[tuple[object, int, int]]:
        for number, part in enumerate(frames.dataset.parts):
            for index, key in enumerate(part.open().keys):
                yield (part.path.parent, part.sensor, key.partition("_")[0]), number, index

    def sent(task: list[Shots]) -> tuple[Frames, list[Shots]]:
        first, last = task[0][0][0], task[-1][-1][0]
        return frames.only(range(first, last + 1)), [[(part - first, i) for part, i in shots] for shots in task]

    task: list[Shots] = []
    for _, shots in itertools.groupby(located(), key=lambda shot: shot[0]):
        task.append([shot[1:] for shot in shots])
        if sum(map(len, task)) >= _FRAMES_PER_TASK:
            yield sent(task)
            task = []
    if task:
        yield sent(task)


def _run(names: list[str], mask: str, task: tuple[Frames, list[Shots]]) -> tuple[int, list[_Trace]]:
    frames, scenes = task
    traces = [trace for shots in scenes for trace in _scene((frames.at(*shot) for shot in shots), names, mask)]
    return sum(map(len, scenes)), traces


def _scene(samples: Iterator[Frame], names: list[str], mask: str) -> list[_Trace]:
    trackers: dict[tuple[str, int], Tracker] = {}
    errors, misses = defaultdict(list), dict.fromkeys(names, 0)
    for sample in samples:
        if sample.depth is None:
            raise InputError(f"frame {sample.key} has no depth, which the trackers need. Give a dataset with depth.")
        condition, believed, angles = Condition.from_meta(sample.meta), sample.stored.believed, _angles(sample)
        T_cam_world, T_believed = (np.eye(4) if T is None else T for T in (sample.T_cam_world, believed.T_cam_world))
        if sample.T_cam_world is None or not sample.meta:  # Nothing joins its instances to those of the last frame.
            trackers.clear()
        for instance in sample.instances:
            mesh, T_world_obj = instance.model.mesh, invert(T_cam_world) @ instance.T_cam_obj
            shown = colour_mask(sample.rgb, mesh_colour(mesh, instance.name)) if mask == "colour" else None
            reading = Reading(
                sample.depth, instance.mask_visib if shown is None else shown, believed.camera, T_believed, angles
            )
            for name in names:
                if (key := (name, instance.instance_id)) not in trackers:
                    start = _displaced(instance, T_world_obj) if angles is None else start_guess(mesh)
                    trackers[key] = TRACKERS[name](mesh, start)
                misses[name] += not trackers[key].update(reading)
                errors[name].append(trackers[key].position - transform(T_world_obj, mesh.centre))
    return [_Trace(name, condition, np.array(errors[name]), misses[name], angles is None) for name in errors]


def _angles(sample: Frame) -> Array | None:
    return np.array(sample.meta["joint_angles"]) if "joint_angles" in sample.meta else None


def _displaced(instance: Instance, T_world_obj: Array) -> Array:
    rng, mesh = np.random.default_rng([instance.instance_id, *instance.frame.key.encode()]), instance.model.mesh
    R, shift = rotation(rng.normal(size=3), _START_TURN), unit(rng.normal(size=3)) * _START_SHIFT * mesh.radius
    return np.asarray(T_world_obj @ pose(R, mesh.centre + shift - R @ mesh.centre))
