"""`posegen.predict`: a checkpoint's poses for a dataset, as BOP's results file."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import UUID, uuid4

import numpy as np

from posegen.errors import InputError
from posegen.estimator.runtime import start_torch
from posegen.formats.dataset import PathArg, Paths
from posegen.formats.frame import Frame
from posegen.formats.results import HEADER, Detection, Image, Result, image_of, read_detections, write_results
from posegen.formats.staging import make_room
from posegen.geometry import Array, invert
from posegen.grouping import grouped
from posegen.progress import bar
from posegen.reading.load import Frames, load
from posegen.reading.sample import Sample
from posegen.rendering.devices import NVIDIA
from posegen.workers import Workers, default_count

if TYPE_CHECKING:
    from posegen.estimator.estimator import Estimator

_MAX_DETECTIONS = 100  # in an image, as in BOP
_FRAMES_PER_TASK = 25
_FRAMES_PER_WORKER = 50  # A process costs about as much to start.
_TORCH_BYTES = 200e6
_Shot = tuple[Sample, list[Detection]]


@dataclass(frozen=True)
class Predicted:
    path: Path
    frames: int
    boxes: int
    poses: int
    true_boxes: bool

    def __str__(self) -> str:
        kind = "true visible boxes" if self.true_boxes else "detections"
        return f"Wrote {self.path}: {self.poses:,} poses from {self.boxes:,} {kind} in {self.frames:,} frames."


def predict(
    checkpoint: PathArg,
    paths: Paths,
    out: PathArg,
    *,
    detections: PathArg | None = None,
    models: PathArg | None = None,
    device: str | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Predicted:
    """Estimate a pose for every box. It reads no true pose and no mask.

    Args:
        detections: BOP's detections file. By default the dataset's own visible boxes are used.
    """
    frames = load(paths, models=models)
    frames.dataset.parts = [replace(part, unlabelled=True) for part in frames.dataset.parts]
    with Predictor(checkpoint, device, workers, len(frames)) as predictor:
        return predictor.run(frames, Path(out), None if detections is None else Path(detections), progress)


@dataclass(frozen=True)
class _Model:
    """A checkpoint on its way to the workers. Each reads it once."""

    path: Path
    device: str | None
    token: UUID = field(default_factory=uuid4)


@dataclass(frozen=True)
class _Task:
    model: _Model
    frames: Frames  # of one part
    boxes: dict[int, list[Detection] | None]  # by index; None for the true ones


@dataclass
class _Outcome:
    known: list[int]
    depth: bool
    frames: int
    boxes: int = 0
    results: list[Result] = field(default_factory=list)
    unknown: set[int] = field(default_factory=set)


class Predictor(Workers):
    """Workers that keep a checkpoint loaded. On the CPU, one for each core beats PyTorch's own threads."""

    def __init__(self, checkpoint: PathArg, device: str | None, workers: int | None, frames: int) -> None:
        on_cpu = device == "cpu" if device else not NVIDIA.exists()
        super().__init__(workers or default_count(frames / _FRAMES_PER_WORKER if on_cpu else 1, _TORCH_BYTES))
        self._model = _Model(Path(checkpoint), device)

    def load(self) -> None:
        """Refuses a bad file, before other work is done."""
        list(self.map(_load, [self._model] * self.count))

    def run(self, frames: Frames, out: Path, detections: Path | None = None, progress: bool = False) -> Predicted:
        _check_out(out)
        frames.models()  # It refuses datasets that disagree about an object.
        given, outcomes = read_detections(detections) if detections else None, []
        with bar(None, "predicting", len(frames), "frame", progress) as meter:
            for outcome in self.map(_run, self._tasks(frames, given)):
                outcomes.append(outcome)
                meter.update(outcome.frames)
        if not (boxes := sum(outcome.boxes for outcome in outcomes)):
            raise InputError(
                f"{detections or frames.dataset.paths[0]} has no box of the objects "
                f"{outcomes[0].known if outcomes else ''} in these images. Check the ids of scenes, images and objects."
            )
        if unknown := sorted(set[int]().union(*(outcome.unknown for outcome in outcomes))):
            logging.getLogger("posegen").warning(f"{self._model.path} was not trained on the objects {unknown}.")
        results = [result for outcome in outcomes for result in outcome.results]
        write_results(out, results, {"true_boxes": given is None, "depth": outcomes[0].depth})
        return Predicted(out, len(frames), boxes, len(results), given is None)

    def _tasks(self, frames: Frames, given: dict[Image, list[Detection]] | None) -> Iterator[_Task]:
        for part, keys in frames.distinct_keys():
            for start in range(0, len(keys), _FRAMES_PER_TASK):
                own = enumerate(keys[start : start + _FRAMES_PER_TASK], start)
                boxes = {index: None if given is None else given.get(image_of(key), []) for index, key in own}
                yield _Task(self._model, frames.only(range(part, part + 1)), boxes)


def _check_out(out: Path) -> None:
    make_room(out)
    if out.exists() and out.stat().st_size:
        with out.open("rb") as file:
            if not file.readline(100).startswith(",".join(HEADER).encode()):
                raise InputError(f"{out} is no results file, and is not overwritten. Give another --out.")


@lru_cache(1)
def _estimator(model: _Model) -> "Estimator":
    start_torch(model.device)  # It gives a message in place of an import error.
    from posegen.estimator.estimator import Estimator

    return Estimator(model.path, model.device)


def _load(model: _Model) -> None:
    _estimator(model)


def _run(task: _Task) -> _Outcome:
    estimator = _estimator(task.model)
    for model in task.frames.models():
        if (known := estimator.objects.get(model.obj_id)) and not known.fits(model):
            raise InputError(
                f"object {model.obj_id} is {known.info['name']} in {task.model.path}, and another shape ({model.name}) "
                f"in {task.frames.dataset.parts[0].path}. Build both datasets with the same objects, in the same order."
            )
    outcome = _Outcome(list(estimator.objects), estimator.needs_depth, len(task.boxes))

    def shots() -> Iterator[_Shot]:
        for index, given in task.boxes.items():
            sample = task.frames.at(0, index)
            found = list(_true_boxes(sample.frame)) if given is None else given
            outcome.unknown |= {each.category_id for each in found} - estimator.objects.keys()
            found = [each for each in found if each.category_id in estimator.objects and min(each.bbox[2:]) > 0]
            found = found if given is None else sorted(found, key=lambda each: -each.score)[:_MAX_DETECTIONS]
            outcome.boxes += len(found)
            if found:
                yield sample, found

    for group in grouped(shots(), lambda shot: (math.prod(shot[0].frame.shape), 0)):
        outcome.results += _estimate(estimator, group, exact=None in task.boxes.values())
    return outcome


def _true_boxes(frame: Frame) -> Iterator[Detection]:
    if not frame.info or any(record.bbox_visib is None for record in frame.info):
        if "gt.json" in frame.members and not frame.obj_ids:
            return
        raise InputError(f"frame {frame.key} has no visible boxes in its gt_info. Give a file with --detections.")
    for obj_id, record in zip(frame.obj_ids, frame.info, strict=True):
        x, y, width, height = record.bbox_visib or []
        yield Detection(*image_of(frame.key), obj_id, [x, y, width + 1, height + 1])


def _estimate(estimator: "Estimator", shots: list[_Shot], exact: bool) -> Iterator[Result]:
    """An image's time is its boxes' share of the whole."""
    queries = []
    for sample, found in shots:
        boxes = [[x, y, x + width, y + height] for x, y, width, height in (each.bbox for each in found)]
        ids, depth = [each.category_id for each in found], sample.depth if estimator.needs_depth else None
        queries += estimator.queries(sample.rgb, sample.frame.believed.K, ids, boxes, depth)
    start = time.perf_counter()
    poses = iter(estimator.answer(queries, exact))
    seconds_each = (time.perf_counter() - start) / len(queries)
    for sample, found in shots:
        to_true, seconds = _to_true(sample.frame), seconds_each * len(found) + max(found[0].time, 0)
        for each, pose in zip(found, poses, strict=False):
            if pose is not None:
                yield Result(image_of(sample.key), each.category_id, each.score * pose[1], to_true @ pose[0], seconds)


def _to_true(frame: Frame) -> Array:
    """A calibration error shows as a robot would suffer it: the pose goes to the world by the believed camera."""
    believed = frame.believed
    if believed is frame or frame.T_cam_world is None or believed.T_cam_world is None:
        return np.eye(4)
    return np.asarray(frame.T_cam_world @ invert(believed.T_cam_world))
