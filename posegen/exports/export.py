"""`posegen.export`: verifies a dataset, splits it by scene, and hands it to a format."""

import importlib
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posegen.data.catalogue import Catalogue
from posegen.data.dataset import Dataset, PathArg, Paths
from posegen.data.load import Frames, noise_from, probe_sensor_depth
from posegen.data.manifest import warn_of_unfinished
from posegen.data.merging import merged
from posegen.data.readers.base import Part
from posegen.data.selection import (
    ALL,
    Split,
    available_sensors,
    has_mixed_roles,
    one_sensor,
    rig_cameras,
    role_of_part,
    select,
    warn_of_training_on_tests,
    without_unknown_roles,
)
from posegen.data.stored import frame_key, image_of, shifted_key
from posegen.errors import CorruptData, InputError, choose
from posegen.exports import FORMATS
from posegen.exports.admission import admit
from posegen.exports.common import ExportEntry, Format, Plan
from posegen.exports.keypoints import KEYPOINTS
from posegen.exports.sides import validation_scenes
from posegen.runtime.progress import bar
from posegen.runtime.staging import staged
from posegen.runtime.workers import Workers
from posegen.validation.scanning.scan import worker_count
from posegen.validation.verify import examine

if TYPE_CHECKING:
    from posegen.data.noise import DepthNoise

_TASK_FRAMES = 250
_PROBED_FRAMES = 64  # the most cameras of a rig
_SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Export:
    """What `export` wrote."""

    path: Path
    frames: dict[str, int]  # by split

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {split}" for split, count in self.frames.items())
        return f"Wrote {self.path}: {counts} frames."


@dataclass(frozen=True)
class _Run:
    """Consecutive frames of one scene in one part."""

    split: str  # of the export
    scene: int
    image: int  # the first one's id
    part: int
    indices: range
    number: int  # the first one's place in the dataset


@dataclass(frozen=True)
class _ExportTask:
    """The scenes that one worker writes."""

    name: str
    plan: Plan
    noise: "DepthNoise | None"
    runs: list[_Run]


def export(
    format: str,
    source: Paths,
    out: PathArg,
    *,
    val: float | None = None,
    split: Split = None,
    sensor: str | None = None,
    min_visibility: float | None = None,
    objects: str | Iterable[str | int] | None = None,
    skip_off: bool = False,
    xyz: bool = False,
    keypoints: str | None = None,
    depth_noise: "DepthNoise | bool" = False,
    sensor_depth: bool = False,
    seed: int = 0,
    profile: PathArg | None = None,
    models: PathArg | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Export:
    """Write a dataset for another tool. `out` gets its name only when it is complete.

    Args:
        format: bop, hdf5, coco, yolo-detect, yolo-segment, yolo-pose, dope, megapose or foundationpose.
        source: The dataset: a folder or a shard, or several of them.
        out: A new or empty folder.
        val: The share of the training scenes to set aside for validation. By default it is 0, but 0.1 for YOLO where
            the input has no validation split of its own.
        split: The splits to export, as in `load`. By default all, with training, validation and test frames apart.
        sensor: The camera to take. By default all of a rig in shards, and of multi-sensor scenes the one that BOP
            scores on, or the first.
        min_visibility: Leave out instances whose `visib_fract` is lower. Their frames stay. By default COCO and YOLO
            leave out those that show under 10% or under 10 pixels, and the other formats none.
        objects: The names or ids of the objects to keep.
        skip_off: Leave out the labels that are off, in place of refusing or warning of them. Their frames stay.
        xyz: Add object-coordinate maps to a `bop` export.
        keypoints: Those of `yolo-pose`: "surface", the default; "folded", which a small model learns sooner on a
            nearly symmetric part; or "box" for the corners and centre of the model's box.
        depth_noise: Add a real sensor's noise to the exported depth: `True` for the default, or a `DepthNoise`.
        sensor_depth: Export the stereo camera's depth, which `depth_sensor` stores, in place of the exact one.
        seed: The seed of the validation split and of the depth noise.
        profile: The profile that the input must pass, as in `verify`.
        models: A folder of BOP models, to use in place of the dataset's own.
        workers: The number of processes. By default, as many as are useful and fit on this machine.
        progress: Show progress bars.

    Returns:
        The folder, and the number of frames in each split.

    Raises:
        DataRejected: The input does not verify.
        InputError: An argument is wrong, the format cannot hold a lens, or it needs a library that is not installed.
    """
    writer = _format(choose("format", format, FORMATS))
    if writer.check_installed:
        writer.check_installed()
    whole = Dataset(source, models)
    if not split:
        whole = without_unknown_roles(whole)
    dataset = one_sensor(select(whole, split or ALL, sensor), guess=True)
    if writer.one_camera and sensor is None and rig_cameras(dataset):
        raise InputError(
            f"the {format} format holds one camera, and {dataset.paths[0]} has "
            f"{', '.join(available_sensors(dataset))}. Choose one with --sensor."
        )
    if writer.pinhole_only:
        _refuse_lenses(dataset, format)
    if split or has_mixed_roles(whole):
        roles = [role_of_part(part) for part in dataset.parts]
    else:
        roles = ["train"] * len(dataset.parts)
        warn_of_training_on_tests(dataset)
    val = _validation_share(val, writer, roles)
    min_pixels = 0
    if min_visibility is None:
        min_visibility = writer.default_visibility
        min_pixels = writer.default_pixels
    if not 0 <= min_visibility <= 1:
        raise InputError("--min-visibility must be a share from 0 to 1.")
    if xyz and format != "bop":
        raise InputError("--xyz is for the bop format. In Python, `instance.object_coordinates()` gives the same.")
    if keypoints is not None and format != "yolo-pose":
        raise InputError("--keypoints is for the yolo-pose format.")
    keypoints = choose("kind of keypoints", "surface" if keypoints is None else keypoints, KEYPOINTS)
    noise = noise_from(depth_noise, seed, sensor_depth)
    if sensor_depth:
        if not writer.holds_depth:
            raise InputError(f"the {format} format holds no depth. Drop --sensor-depth.")
        probe_sensor_depth(dataset)
    warn_of_unfinished(dataset.paths)
    as_stored = dataset
    dataset = merged(as_stored)
    with staged(Path(out), *dataset.paths) as draft, Workers(workers or worker_count(dataset)) as pool:
        names = _chosen_objects(dataset, objects)
        examination = examine(as_stored.with_whole_shards(), profile, pool, progress)
        report = examination.report
        offsets = {str(part.path): part.scene_offset for part in dataset.parts}
        off = admit(examination, skip_off)
        skipped = frozenset((path, shifted_key(key, offsets[path]), instance) for path, key, instance in off)
        runs = _with_validation_split(dataset, _runs(dataset, roles, pool), val, seed)
        counts = _frame_counts(runs)
        plan = Plan(
            dataset, draft, names, list(counts), min_visibility, min_pixels, xyz, skipped, sensor_depth, keypoints
        )
        frames_per_task = min(_TASK_FRAMES, math.ceil(report.frames / (2 * pool.count)))
        groups = list(_whole_scenes(runs, frames_per_task))
        results = pool.map(_write, (_task(format, plan, noise, group) for group in groups))
        writer.finish(plan, iter(bar(results, "exporting", len(groups), "part", progress)))
    return Export(Path(out), counts)


def _validation_share(val: float | None, writer: Format, roles: list[str]) -> float:
    """The share of the training scenes to set aside."""
    divisible = "val" not in roles and set(roles) != {"test"}
    if val is None:
        return writer.default_val if divisible else 0.0
    if not 0 <= val < 1 or (writer.default_val and divisible and not val):
        raise InputError("--val must be a share below 1, and above 0 for YOLO.")
    if val and "train" not in roles and not divisible:
        raise InputError(
            "--val divides a training split, and none is chosen. To divide another, give its folder as IN."
        )
    if val and not divisible:
        raise InputError("the input has a validation split of its own. Drop --val, or add --split train.")
    return val


def _refuse_lenses(dataset: Dataset, format: str) -> None:
    """Look at the first instant of each folder, before the long work. `Frame.K` refuses any lens that comes later."""
    for part in {part.path.parent: part for part in dataset.parts}.values():
        reader = part.open()
        with suppress(CorruptData):  # Verifying reports that.
            for frame in map(reader.frame, range(min(len(reader.keys), _PROBED_FRAMES))):
                if frame.lens is not None:
                    raise InputError(
                        f"frame {frame.key} of {part.path} has a lens, and readers of the {format} format know only "
                        "pinholes. Build the dataset with `posegen build --rectify`, or save each frame.rectified() "
                        "with posegen.write. The bop, hdf5, coco and yolo formats keep a lens."
                    )


def _format(name: str) -> Format:
    module, attribute = FORMATS[name].split(".")
    writer: Format = getattr(importlib.import_module(f"posegen.exports.{module}"), attribute)
    return writer


def _chosen_objects(dataset: Dataset, objects: str | Iterable[str | int] | None) -> dict[int, str]:
    """The name of each object to export, in the order of their ids."""
    names: dict[int, str] = {}
    for part in dataset.model_sources():
        if not dataset.reader(part).damage:  # Verifying reports that.
            names |= {model.obj_id: model.name for model in Catalogue(dataset.models(part)).all()}
    if objects is None:
        return dict(sorted(names.items()))
    words = {str(obj_id): obj_id for obj_id in names} | {name: obj_id for obj_id, name in names.items()}
    if isinstance(objects, str):
        objects = [objects] if objects in words else objects.split(",")  # A name may hold a comma.
    chosen = [str(word).strip() for word in objects]
    unknown = [word for word in chosen if word not in words]
    if unknown:
        valid = ", ".join(f"{name} ({obj_id})" for obj_id, name in itertools.islice(sorted(names.items()), 30))
        raise InputError(f'the dataset has no object "{unknown[0]}". It has: {valid}.')
    return {obj_id: names[obj_id] for obj_id in sorted(words[word] for word in chosen)}


def _keys(part: Part) -> list[str]:
    return part.open().keys


def _runs(dataset: Dataset, roles: list[str], pool: Workers) -> list[_Run]:
    """All frames, sorted by split and scene, so that a scene reaches one worker even from shuffled shards."""
    runs = []
    number = 0
    for part, keys in enumerate(pool.map(_keys, dataset.parts)):
        ids = [image_of(key) for key in keys]
        # Scene and image less the index stay the same while the images count up.
        steady = [(scene, image - index) for index, (scene, image) in enumerate(ids)]
        for (scene, offset), group in itertools.groupby(range(len(ids)), steady.__getitem__):
            first, *rest = group
            indices = range(first, first + 1 + len(rest))
            runs.append(_Run(roles[part], scene, offset + first, part, indices, number + first))
        number += len(ids)
    runs.sort(key=lambda run: (run.split, run.scene, run.image))
    _refuse_repeated_frames(dataset, runs)
    return runs


def _refuse_repeated_frames(dataset: Dataset, runs: list[_Run]) -> None:
    for a, b in itertools.pairwise(runs):
        if (a.split, a.scene) == (b.split, b.scene) and a.image + len(a.indices) > b.image:
            raise InputError(
                f"frame {frame_key(b.scene, b.image)} occurs twice, in {dataset.parts[a.part].path} and in "
                f"{dataset.parts[b.part].path}. Export one dataset, or one --split, at a time."
            )


def _with_validation_split(dataset: Dataset, runs: list[_Run], val: float, seed: int) -> list[_Run]:
    """The runs, with a share of the training scenes moved to validation. Merging changes no scene's side."""
    stored = {run: run.scene - dataset.parts[run.part].scene_offset for run in runs if run.split == "train"}
    aside = validation_scenes(set(stored.values()), val, seed)
    return [replace(run, split="val") if stored.get(run) in aside else run for run in runs]


def _frame_counts(runs: list[_Run]) -> dict[str, int]:
    counts = Counter[str]()
    for run in runs:
        counts[run.split] += len(run.indices)
    return {split: counts[split] for split in _SPLITS if counts[split]}


def _whole_scenes(runs: list[_Run], size: int) -> Iterator[list[_Run]]:
    """Group the runs into whole scenes of at least `size` frames together."""
    group: list[_Run] = []
    frames = 0
    for run in runs:
        if frames >= size and run.scene != group[-1].scene:
            yield group
            group = []
            frames = 0
        group.append(run)
        frames += len(run.indices)
    yield group


def _task(name: str, plan: Plan, noise: "DepthNoise | None", runs: list[_Run]) -> _ExportTask:
    """A task that carries only the parts that it reads."""
    places = {part: place for place, part in enumerate(dict.fromkeys(run.part for run in runs))}
    own = [replace(run, part=places[run.part]) for run in runs]
    return _ExportTask(name, replace(plan, dataset=plan.dataset.only(places)), noise, own)


def _write(task: _ExportTask) -> Any:
    plan = task.plan
    frames = Frames(plan.dataset, task.noise, sensor_depth=plan.sensor_depth)

    def entries() -> Iterator[ExportEntry]:
        for run in task.runs:
            for offset, index in enumerate(run.indices):
                frame = frames.at(run.part, index)
                path = str(plan.dataset.parts[run.part].path)
                kept = [
                    instance for instance in frame.instances if (path, frame.key, instance.index) not in plan.skipped
                ]
                chosen = [instance for instance in kept if plan.keeps(instance)]
                rig = None if plan.dataset.parts[run.part].sensor else frame.stored.rig
                yield ExportEntry(frame, chosen, run.split, run.number + offset, rig)

    return _format(task.name).write(plan, entries())
