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
from posegen.data.shuffling import FrameAddress
from posegen.errors import InputError, choose
from posegen.evaluation.intervals import scene_mean
from posegen.evaluation.table import Evaluation, Row
from posegen.geometry.arrays import MM, Array, Pose
from posegen.geometry.transforms import invert, pose, rotation, transform, unit
from posegen.pushing.task.simulation import start_guess
from posegen.pushing.tracking import TRACKERS
from posegen.pushing.tracking.masks import MASKS, colour_mask, mesh_colour
from posegen.pushing.tracking.tracker import Reading, Tracker
from posegen.runtime.progress import bar
from posegen.runtime.workers import Workers, default_count

_START_SHIFT = 0.2  # of the model's radius
_START_TURN = math.radians(10)
_FRAMES_PER_TASK = 100


@dataclass(frozen=True)
class _Trace:
    """One tracker in one scene."""

    tracker: str
    condition: Condition
    errors: Array  # (N, 3), in the world's frame
    misses: int
    started_from_label: bool


@dataclass(frozen=True)
class _TrackingTask:
    """A few whole scenes, which may cross shards."""

    frames: Frames
    scenes: list[list[FrameAddress]]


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
        paths: Shards, a dataset folder or a BOP dataset, or several.
        tracker: "centroid", "fit" or "calibrated", or several. By default, all.
        mask: Where an object's pixels come from: "segmentation" or "colour".
        split: A split's name, several, or "all". By default the test split, or else the validation split.
        sensor: The sensor to take from multi-sensor scenes. By default, all.
        models: The BOP models folder, where the dataset has none.
        workers: The number of processes. By default all cores, memory permitting.
        progress: Show a bar on standard error.
    """
    names = [choose("tracker", name, TRACKERS) for name in listed(tracker)] or list(TRACKERS)
    frames = load(paths, split=split or Default.TESTING, sensor=sensor, models=models)
    traces = defaultdict(list)
    run = partial(_run, names, choose("mask", mask, MASKS))
    count = workers or default_count(len(frames) / _FRAMES_PER_TASK)
    with Workers(count) as pool, bar(None, "tracking", len(frames), "frame", progress) as meter:
        for frame_count, task_traces in pool.map(run, _tasks(frames)):
            meter.update(frame_count)
            for trace in task_traces:
                traces[trace.tracker, trace.condition].append(trace)
    if not traces:
        raise InputError(f"{frames.dataset.paths[0]} has no labelled object to track.")
    notes = [f"The mask came from {MASKS[mask]}.", "Errors are of the middle of the model's box, in the world's frame."]
    if any(trace.started_from_label for group in traces.values() for trace in group):
        notes.append("Outside push scenes, a tracker starts from its first label, moved by 20% of its radius and 10°.")
    rows = [_row(name, condition, group) for (name, condition), group in traces.items()]
    return Evaluation("Tracker error", "tracker", "mean horizontal error, mm", rows, notes, {"mask": mask})


def _row(name: str, condition: Condition, traces: list[_Trace]) -> Row:
    errors = np.concatenate([trace.errors for trace in traces]) / MM
    misses = sum(trace.misses for trace in traces)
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


def _tasks(frames: Frames) -> Iterator[_TrackingTask]:
    scenes = []
    for _, keyed_places in itertools.groupby(_places_by_scene(frames), key=lambda keyed: keyed[0]):
        scenes.append([place for _, place in keyed_places])
        if sum(map(len, scenes)) >= _FRAMES_PER_TASK:
            yield _task(frames, scenes)
            scenes = []
    if scenes:
        yield _task(frames, scenes)


def _places_by_scene(frames: Frames) -> Iterator[tuple[object, FrameAddress]]:
    """Each frame's place, after a key that only frames of one scene share."""
    for number, part in enumerate(frames.dataset.parts):
        for index, key in enumerate(part.open().keys):
            scene = part.path.parent, part.sensor, key.partition("_")[0]
            yield scene, (number, index)


def _task(frames: Frames, scenes: list[list[FrameAddress]]) -> _TrackingTask:
    """Narrow the dataset to the parts that hold these scenes, which is cheaper to send."""
    first_part, _ = scenes[0][0]
    last_part, _ = scenes[-1][-1]
    renumbered = [[(part - first_part, index) for part, index in scene] for scene in scenes]
    return _TrackingTask(frames.only(range(first_part, last_part + 1)), renumbered)


def _run(names: list[str], mask: str, task: _TrackingTask) -> tuple[int, list[_Trace]]:
    traces = []
    for scene in task.scenes:
        traces += _track_scene((task.frames.at(*place) for place in scene), names, mask)
    return sum(map(len, task.scenes)), traces


def _track_scene(frames: Iterator[Frame], names: list[str], mask: str) -> list[_Trace]:
    trackers: dict[tuple[str, int], Tracker] = {}  # by name and instance
    errors = defaultdict(list)
    misses = dict.fromkeys(names, 0)
    for frame in frames:
        depth = frame.depth
        if depth is None:
            raise InputError(f"frame {frame.key} has no depth, which the trackers need. Give a dataset with depth.")
        condition = Condition.from_meta(frame.meta)
        is_push = "joint_angles" in frame.meta
        joint_angles = np.array(frame.meta["joint_angles"]) if is_push else None
        believed = frame.stored.believed
        T_world_cam = invert(_or_identity(frame.T_cam_world))
        if frame.T_cam_world is None or not frame.meta:  # Nothing joins its instances to those of the last frame.
            trackers.clear()
        for instance in frame.instances:
            mesh = instance.model.mesh
            T_world_obj = T_world_cam @ instance.T_cam_obj
            pixels = _object_mask(instance, mask)
            reading = Reading(depth, pixels, believed.camera, _or_identity(believed.T_cam_world), joint_angles)
            for name in names:
                key = name, instance.instance_id
                if key not in trackers:
                    start = start_guess(mesh) if is_push else _perturbed(instance, T_world_obj)
                    trackers[key] = TRACKERS[name](mesh, start)
                if not trackers[key].update(reading):
                    misses[name] += 1
                errors[name].append(trackers[key].position - transform(T_world_obj, mesh.centre))
    return [_Trace(name, condition, np.array(errors[name]), misses[name], not is_push) for name in errors]


def _or_identity(T_cam_world: Pose | None) -> Pose:
    return np.eye(4) if T_cam_world is None else T_cam_world


def _object_mask(instance: Instance, source: str) -> Array:
    if source == "colour":
        return colour_mask(instance.frame.rgb, mesh_colour(instance.model.mesh, instance.name))
    return instance.mask_visib


def _perturbed(instance: Instance, T_world_obj: Pose) -> Pose:
    """The pose, turned and shifted by fixed amounts in random directions."""
    rng = np.random.default_rng([instance.instance_id, *instance.frame.key.encode()])
    mesh = instance.model.mesh
    R = rotation(rng.normal(size=3), _START_TURN)
    shift = unit(rng.normal(size=3)) * _START_SHIFT * mesh.radius
    return np.asarray(T_world_obj @ pose(R, mesh.centre + shift - R @ mesh.centre))
