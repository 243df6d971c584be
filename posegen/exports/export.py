"""`posegen.export`: verifies a dataset, splits it by scene, and hands it to a format."""

import importlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from posegen.errors import DataRejected, InputError, choose
from posegen.exports import FORMATS
from posegen.exports.common import Format, Item, Plan
from posegen.formats.dataset import Dataset, Part, PathArg, Paths
from posegen.formats.frame import image_of
from posegen.formats.manifest import warn_of_unfinished
from posegen.formats.staging import staged
from posegen.progress import bar
from posegen.reading.catalogue import Catalogue
from posegen.reading.load import Frames, noise_from
from posegen.validation.scan import worker_count
from posegen.validation.verify import examine
from posegen.workers import Workers

if TYPE_CHECKING:
    from posegen.reading.noise import DepthNoise

_TASK_FRAMES = 250


@dataclass(frozen=True)
class Export:
    path: Path
    frames: dict[str, int]  # by split

    def __str__(self) -> str:
        return f"Wrote {self.path}: {', '.join(f'{count:,} {split}' for split, count in self.frames.items())} frames."


@dataclass(frozen=True)
class _Run:
    """Consecutive frames of one scene in one part."""

    scene: int
    part: int
    indices: range
    number: int


@dataclass(frozen=True)
class _Task:
    name: str
    plan: Plan
    noise: "DepthNoise | None"
    runs: list[tuple[_Run, str]]


def export(
    format: str,
    source: Paths,
    out: PathArg,
    *,
    val: float | None = None,
    min_visibility: float = 0.0,
    objects: str | Iterable[str | int] | None = None,
    xyz: bool = False,
    depth_noise: "DepthNoise | bool" = False,
    seed: int = 0,
    profile: PathArg | None = None,
    models: PathArg | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Export:
    """Write a dataset for another tool. `out` gets its name only when it is complete.

    Args:
        format: One of `FORMATS`.
        val: The share of scenes for the validation split: by default 0.1 for YOLO, which needs one, and else 0.
        min_visibility: Leave out instances whose `visib_fract` is lower. Their frames stay.
        objects: The names or ids of the objects to keep.
        xyz: Add object-coordinate maps to a `bop` export.
        seed: Of the split, and of the depth noise.

    Raises:
        DataRejected: The input does not verify.
    """
    writer, dataset = _format(choose("format", format, FORMATS)), Dataset(source, models)
    val = writer.default_val if val is None else val
    if not (0 <= val < 1 and 0 <= min_visibility <= 1) or (writer.default_val and not val):
        raise InputError("--val must be a share below 1, and above 0 for YOLO; --min-visibility a share from 0 to 1.")
    if xyz and format != "bop":
        raise InputError("--xyz is for the bop format. In Python, `instance.object_coordinates()` gives the same.")
    warn_of_unfinished(dataset.paths)
    with staged(Path(out), *dataset.paths) as draft, Workers(workers or worker_count(dataset)) as pool:
        names = _chosen_objects(dataset, objects)
        report = examine(dataset, profile, pool, progress).report
        if not report.ok:
            error = DataRejected if report.verdict == "rejected" else InputError
            raise error(f"{dataset.paths[0]} does not verify, so nothing was exported.\n{report}")
        runs = _runs(dataset, pool)
        split_of = _split({run.scene for run in runs}, val, seed)
        plan = Plan(dataset, draft, names, ["train", "val"][: 1 + bool(val)], min_visibility, xyz)
        groups = list(_grouped(runs, min(_TASK_FRAMES, -(-report.frames // (2 * pool.count)))))
        tasks = (_task(format, plan, noise_from(depth_noise, seed), group, split_of) for group in groups)
        writer.finish(plan, iter(bar(pool.map(_write, tasks), "exporting", len(groups), "part", progress)))
    counts = Counter[str]()
    for run in runs:
        counts[split_of[run.scene]] += len(run.indices)
    return Export(Path(out), dict(sorted(counts.items())))


def _format(name: str) -> Format:
    module, attribute = FORMATS[name].split(".")
    writer: Format = getattr(importlib.import_module(f"posegen.exports.{module}"), attribute)
    return writer


def _chosen_objects(dataset: Dataset, objects: str | Iterable[str | int] | None) -> dict[int, str]:
    names: dict[int, str] = {}
    for part in dataset.model_sources():
        if not dataset.reader(part).damage:  # Verifying reports that.
            names |= {model.obj_id: model.name for model in Catalogue(dataset.models(part)).all()}
    if objects is None:
        return dict(sorted(names.items()))
    words = {str(obj_id): obj_id for obj_id in names} | {name: obj_id for obj_id, name in names.items()}
    wanted = [objects] if objects in list(words) else objects.split(",") if isinstance(objects, str) else objects
    chosen = [str(word).strip() for word in wanted]
    if unknown := [word for word in chosen if word not in words]:
        valid = ", ".join(f"{name} ({obj_id})" for obj_id, name in itertools.islice(sorted(names.items()), 30))
        raise InputError(f'the dataset has no object "{unknown[0]}". It has: {valid}.')
    return {obj_id: names[obj_id] for obj_id in sorted(words[word] for word in chosen)}


def _keys(part: Part) -> list[str]:
    return part.open().keys


def _runs(dataset: Dataset, pool: Workers) -> list[_Run]:
    """Sorted by scene, so that a scene's frames reach one worker even from shuffled shards."""
    runs, number, spans = [], 0, []
    for part, keys in enumerate(pool.map(_keys, dataset.parts)):
        ids = [image_of(key) for key in keys]
        # Scene and image less the index stay the same while the images count up.
        steady = [(scene, image - index) for index, (scene, image) in enumerate(ids)]
        for (scene, offset), group in itertools.groupby(range(len(ids)), steady.__getitem__):
            first, *rest = group
            runs.append(_Run(scene, part, range(first, first + 1 + len(rest)), number + first))
            spans.append((scene, offset + first, offset + first + len(rest)))
        number += len(ids)
    order = sorted(range(len(runs)), key=spans.__getitem__)
    for a, b in itertools.pairwise(spans[index] for index in order):
        if a[0] == b[0] and a[2] >= b[1]:
            raise InputError(
                f"frame {b[0]:06d}_{b[1]:06d} occurs twice in the input. Export one dataset or split at a time."
            )
    return [runs[index] for index in order]


def _split(scenes: set[int], val: float, seed: int) -> dict[int, str]:
    if val and len(scenes) < 2:
        raise InputError("a validation split needs two scenes or more, and this dataset has one. Build more frames.")
    count = min(max(round(val * len(scenes)), 1), len(scenes) - 1) if val else 0
    order = np.random.default_rng(seed).permutation(sorted(scenes)).tolist()
    return {scene: "val" if place < count else "train" for place, scene in enumerate(order)}


def _grouped(runs: list[_Run], size: int) -> Iterator[list[_Run]]:
    group: list[_Run] = []
    frames = 0
    for run in runs:
        if frames >= size and run.scene != group[-1].scene:
            yield group
            group, frames = [], 0
        group.append(run)
        frames += len(run.indices)
    yield group


def _task(name: str, plan: Plan, noise: "DepthNoise | None", runs: list[_Run], split_of: dict[int, str]) -> _Task:
    """It carries only the parts that it reads."""
    places = {part: place for place, part in enumerate(dict.fromkeys(run.part for run in runs))}
    own = [(replace(run, part=places[run.part]), split_of[run.scene]) for run in runs]
    return _Task(name, replace(plan, dataset=plan.dataset.only(places)), noise, own)


def _write(task: _Task) -> Any:
    plan, frames = task.plan, Frames(task.plan.dataset, task.noise)

    def items() -> Iterator[Item]:
        for run, split in task.runs:
            for offset, index in enumerate(run.indices):
                sample = frames.at(run.part, index)
                chosen = [
                    i for i in sample.instances if i.obj_id in plan.names and i.visib_fract >= plan.min_visibility
                ]
                yield Item(sample, chosen, split, run.number + offset)

    return _format(task.name).write(plan, items())
