"""The unit of work of a prediction: the boxes of a few frames."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from uuid import UUID, uuid4

import numpy as np

from posegen.data.frame import Frame
from posegen.data.load import Frames
from posegen.data.stored import StoredFrame, image_of
from posegen.errors import InputError
from posegen.estimator.estimator import Estimator
from posegen.formats.results import Detection, Result
from posegen.geometry.arrays import Pose
from posegen.geometry.transforms import invert
from posegen.runtime.grouping import grouped

_MAX_DETECTIONS = 100  # in an image, as in BOP


@dataclass(frozen=True)
class EstimatorSource:
    """A checkpoint on its way to the workers. Each reads it once."""

    path: Path
    device: str | None
    token: UUID = field(default_factory=uuid4)


@dataclass(frozen=True)
class PredictionTask:
    """A few frames of one part."""

    source: EstimatorSource
    frames: Frames
    indices: range
    detections: dict[int, list[Detection]] | None  # by index. Without them, the true boxes are used.
    check_models: bool  # whether it is the first task with these models


@dataclass
class TaskResult:
    """The poses of one task, and what the parent, which loads no checkpoint, must know of the estimator."""

    trained_ids: list[int]
    used_depth: bool
    frames: int
    boxes: int = 0
    results: list[Result] = field(default_factory=list)
    untrained_ids: set[int] = field(default_factory=set)  # of objects that had boxes


class _DetectedFrame(NamedTuple):
    """A frame, and the boxes to estimate poses for."""

    frame: Frame
    detections: list[Detection]


@lru_cache(1)
def _load(source: EstimatorSource) -> Estimator:
    return Estimator(source.path, source.device)


def warm_up(source: EstimatorSource) -> None:
    """Load the checkpoint in this worker."""
    _load(source)


def run_task(task: PredictionTask) -> TaskResult:
    """Estimate the poses of a task's boxes."""
    estimator = _load(task.source)
    if task.frames.sensor_depth and not estimator.needs_depth:
        raise InputError(f"{task.source.path} was trained without depth. Drop --sensor-depth, or train with it.")
    if task.check_models:
        _check_models(estimator, task)
    outcome = TaskResult(list(estimator.objects), estimator.needs_depth, len(task.indices))

    def detected_frames() -> Iterator[_DetectedFrame]:
        for index in task.indices:
            frame = task.frames.at(0, index)
            given = _true_boxes(frame.stored) if task.detections is None else task.detections[index]
            outcome.untrained_ids |= {box.category_id for box in given} - estimator.objects.keys()
            usable = [box for box in given if box.category_id in estimator.objects and min(box.bbox[2:]) > 0]
            if task.detections is not None:
                usable = sorted(usable, key=lambda box: -box.score)[:_MAX_DETECTIONS]
            outcome.boxes += len(usable)
            if usable:
                yield _DetectedFrame(frame, usable)

    for group in grouped(detected_frames(), lambda detected: (math.prod(detected.frame.stored.shape), 0)):
        outcome.results += _estimate(estimator, group, exact_boxes=task.detections is None)
    return outcome


def _check_models(estimator: Estimator, task: PredictionTask) -> None:
    for model in task.frames.models():
        obj = estimator.objects.get(model.obj_id)
        if obj is not None and not obj.is_same_shape(model):
            raise InputError(
                f"object {model.obj_id} is {obj.info['name']} in {task.source.path}, and another shape ({model.name}) "
                f"in {task.frames.dataset.parts[0].path}. Build both datasets with the same objects, in the same order."
            )


def _true_boxes(stored: StoredFrame) -> list[Detection]:
    if not stored.info or any(record.bbox_visib is None for record in stored.info):
        if "gt.json" in stored.members and not stored.obj_ids:
            return []
        raise InputError(f"frame {stored.key} has no visible boxes in its gt_info. Give a file with --detections.")
    boxes = []
    for obj_id, record in zip(stored.obj_ids, stored.info, strict=True):
        x, y, width, height = record.bbox_visib or []
        boxes.append(Detection(*image_of(stored.key), obj_id, [x, y, width + 1, height + 1]))
    return boxes


def _estimate(estimator: Estimator, group: list[_DetectedFrame], exact_boxes: bool) -> Iterator[Result]:
    """Estimate the poses of several frames together. An image's time is its boxes' share of the whole."""
    queries = []
    for frame, detections in group:
        boxes = [[x, y, x + width, y + height] for x, y, width, height in (box.bbox for box in detections)]
        obj_ids = [box.category_id for box in detections]
        depth = frame.depth if estimator.needs_depth else None
        queries += estimator.queries(frame.rgb, frame.stored.believed.camera, obj_ids, boxes, depth)
    start = time.perf_counter()
    estimates = iter(estimator.estimate(queries, exact_boxes))
    seconds_per_box = (time.perf_counter() - start) / len(queries)
    for frame, detections in group:
        T_true_believed = _calibration_error(frame.stored)
        seconds = seconds_per_box * len(detections) + max(detections[0].time, 0)
        for box in detections:
            estimate = next(estimates)
            if estimate is not None:
                T_believed_obj, confidence = estimate
                T_cam_obj = T_true_believed @ T_believed_obj
                yield Result(image_of(frame.key), box.category_id, box.score * confidence, T_cam_obj, seconds)


def _calibration_error(stored: StoredFrame) -> Pose:
    """From the believed camera to the true one, as a robot suffers it: its poses go to the world by the first."""
    believed = stored.believed
    if believed is stored or stored.T_cam_world is None or believed.T_cam_world is None:
        return np.eye(4)
    return np.asarray(stored.T_cam_world @ invert(believed.T_cam_world))
