"""The unit of work of a prediction: the boxes of a few frames."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import UUID, uuid4

import numpy as np

from posegen.data.frame import Frame
from posegen.data.load import Frames
from posegen.data.stored import StoredFrame, image_of
from posegen.errors import InputError
from posegen.estimator.runtime import start_torch
from posegen.formats.results import Detection, Result
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import invert
from posegen.runtime.grouping import grouped

if TYPE_CHECKING:
    from posegen.estimator.estimator import Estimator

_MAX_DETECTIONS = 100  # in an image, as in BOP
_Shot = tuple[Frame, list[Detection]]


@dataclass(frozen=True)
class BoxSource:
    """A checkpoint on its way to the workers. Each reads it once."""

    path: Path
    device: str | None
    token: UUID = field(default_factory=uuid4)


@dataclass(frozen=True)
class PredictionTask:
    model: BoxSource
    frames: Frames  # of one part
    boxes: dict[int, list[Detection] | None]  # by index; None for the true ones


@dataclass
class TaskResult:
    known: list[int]
    depth: bool
    frames: int
    boxes: int = 0
    results: list[Result] = field(default_factory=list)
    unknown: set[int] = field(default_factory=set)


@lru_cache(1)
def _estimator(model: BoxSource) -> "Estimator":
    start_torch(model.device)  # It gives a message in place of an import error.
    from posegen.estimator.estimator import Estimator

    return Estimator(model.path, model.device)


def warm_up(model: BoxSource) -> None:
    _estimator(model)


def run_task(task: PredictionTask) -> TaskResult:
    estimator = _estimator(task.model)
    for model in task.frames.models():
        if (known := estimator.objects.get(model.obj_id)) and not known.fits(model):
            raise InputError(
                f"object {model.obj_id} is {known.info['name']} in {task.model.path}, and another shape ({model.name}) "
                f"in {task.frames.dataset.parts[0].path}. Build both datasets with the same objects, in the same order."
            )
    outcome = TaskResult(list(estimator.objects), estimator.needs_depth, len(task.boxes))

    def shots() -> Iterator[_Shot]:
        for index, given in task.boxes.items():
            sample = task.frames.at(0, index)
            found = list(_true_boxes(sample.stored)) if given is None else given
            outcome.unknown |= {each.category_id for each in found} - estimator.objects.keys()
            found = [each for each in found if each.category_id in estimator.objects and min(each.bbox[2:]) > 0]
            found = found if given is None else sorted(found, key=lambda each: -each.score)[:_MAX_DETECTIONS]
            outcome.boxes += len(found)
            if found:
                yield sample, found

    for group in grouped(shots(), lambda shot: (math.prod(shot[0].stored.shape), 0)):
        outcome.results += _estimate(estimator, group, exact=None in task.boxes.values())
    return outcome


def _true_boxes(frame: StoredFrame) -> Iterator[Detection]:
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
        queries += estimator.queries(sample.rgb, sample.stored.believed.K, ids, boxes, depth)
    start = time.perf_counter()
    poses = iter(estimator.answer(queries, exact))
    seconds_each = (time.perf_counter() - start) / len(queries)
    for sample, found in shots:
        to_true, seconds = _to_true(sample.stored), seconds_each * len(found) + max(found[0].time, 0)
        for each, pose in zip(found, poses, strict=False):
            if pose is not None:
                yield Result(image_of(sample.key), each.category_id, each.score * pose[1], to_true @ pose[0], seconds)


def _to_true(frame: StoredFrame) -> Array:
    """A calibration error shows as a robot would suffer it: the pose goes to the world by the believed camera."""
    believed = frame.believed
    if believed is frame or frame.T_cam_world is None or believed.T_cam_world is None:
        return np.eye(4)
    return np.asarray(frame.T_cam_world @ invert(believed.T_cam_world))
