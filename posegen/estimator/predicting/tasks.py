"""The unit of work of a prediction: a few images."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from uuid import UUID, uuid4

import numpy as np

from posegen.data.load import Frames
from posegen.data.stored import StoredFrame, image_of
from posegen.errors import InputError
from posegen.estimator.estimator import Estimator
from posegen.estimator.findings import Finding
from posegen.estimator.predicting import overlays
from posegen.estimator.predicting.sources import DatasetFrame, Source, UnusableFile, VideoFrame, View
from posegen.estimator.predicting.summary import ImagePrediction
from posegen.formats.results import Detection
from posegen.geometry.arrays import Image, Pose
from posegen.geometry.transforms import invert
from posegen.geometry.turning import turned_box, turned_pose
from posegen.runtime.grouping import grouped

_MAX_DETECTIONS = 100  # in an image, as in BOP


@dataclass(frozen=True)
class EstimatorSource:
    """A checkpoint on its way to the workers. Each reads it once."""

    path: Path
    device: str | None
    token: UUID = field(default_factory=uuid4)


@dataclass(frozen=True)
class Method:
    """How poses are estimated. With neither `detect` nor `detections`, a dataset's true boxes are used."""

    detect: bool = False
    detections: Path | None = None
    depth: bool = False  # whether depth is used even by a checkpoint that does not need it
    min_confidence: float = 0.0

    @property
    def true_boxes(self) -> bool:
        return not self.detect and self.detections is None


class Request(NamedTuple):
    """An image to work on."""

    source: Source
    detections: list[Detection]  # those of `Method.detections` in this image
    overlay: Path | None


@dataclass(frozen=True)
class PredictionTask:
    """A few images."""

    estimator: EstimatorSource
    method: Method
    requests: list[Request]
    check_models: list[Frames]  # the parts whose models no earlier task has met


@dataclass
class TaskResult:
    """The poses of one task, and what the parent, which loads no checkpoint, must know of the estimator."""

    trained_ids: list[int]
    used_depth: bool
    boxes: int = 0
    images: list[ImagePrediction] = field(default_factory=list)
    untrained_ids: set[int] = field(default_factory=set)  # of objects that had boxes
    skipped: list[str] = field(default_factory=list)
    video_overlays: list[Image] = field(default_factory=list)  # The parent writes them, in order.


class _Read(NamedTuple):
    """An image, and any boxes to estimate poses for. One that nothing needs is not read, and has no view."""

    request: Request
    view: View | None
    detections: list[Detection]


@lru_cache(1)
def _load(source: EstimatorSource) -> Estimator:
    return Estimator(source.path, source.device)


def warm_up(source: EstimatorSource) -> bool:
    """Load the checkpoint in this worker, and tell whether it detects."""
    return _load(source).detects


def run_task(task: PredictionTask) -> TaskResult:
    """Estimate the poses in a task's images, and draw their overlays."""
    estimator = _load(task.estimator)
    _check_estimator(estimator, task)
    outcome = TaskResult(list(estimator.objects), estimator.needs_depth or task.method.depth)
    for group in grouped(_read(estimator, task, outcome), _size):
        if task.method.detect:
            estimates = [_find(estimator, read, task.method.min_confidence) for read in group]
            outcome.boxes += sum(len(findings) for findings, _ in estimates)
        else:
            estimates = list(_estimate(estimator, group, task.method))
        for (request, view, _), (findings, seconds) in zip(group, estimates, strict=True):
            source = request.source
            if request.overlay and view:
                upright = [_turned(finding, view, view.turns) for finding in findings]
                picture = overlays.draw(view.upright(), upright, estimator.objects)
                if isinstance(source, VideoFrame):
                    outcome.video_overlays.append(picture)
                else:
                    overlays.write_picture(request.overlay, picture)
            if findings and isinstance(source, DatasetFrame):
                T_true_believed = _calibration_error(source.frame().stored)
                findings = [replace(finding, T_cam_obj=T_true_believed @ finding.T_cam_obj) for finding in findings]
            number = source.image[1] if isinstance(source, VideoFrame) else None
            camera = view.camera if view else None
            outcome.images.append(ImagePrediction(source.path, number, source.image, camera, findings, seconds))
    return outcome


def _check_estimator(estimator: Estimator, task: PredictionTask) -> None:
    path = task.estimator.path
    of_dataset = isinstance(task.requests[0].source, DatasetFrame)
    if task.method.detect and not estimator.detects:
        raise InputError(
            f"{path} has no detector: it is of format 1, or was trained with --no-detector. Train a new one, or give "
            "boxes with --detections."
        )
    if estimator.needs_depth and not (of_dataset or task.method.depth):
        raise InputError(f"{path} was trained with depth. Give --depth FILE or FOLDER, or train one without --depth.")
    for frames in task.check_models:
        models = frames.models()
        unmatched = [obj for obj_id, obj in estimator.objects.items() if all(obj_id != m.obj_id for m in models)]
        for model in models:
            obj = estimator.objects.get(model.obj_id)
            twins = [twin for twin in unmatched if twin.info["name"] == model.name and twin.is_same_shape(model)]
            if obj is None and twins:
                raise InputError(
                    f"{model.name} is object {twins[0].obj_id} in {path}, and {model.obj_id} in "
                    f"{frames.dataset.parts[0].path}. Give it `id = {model.obj_id}` in the recipe, and train again."
                )
            if obj is not None and not obj.is_same_shape(model):
                raise InputError(
                    f"object {model.obj_id} is {obj.info['name']} in {path}, and another shape ({model.name}) in "
                    f"{frames.dataset.parts[0].path}. Build both datasets with the same objects, in the same order."
                )


def _read(estimator: Estimator, task: PredictionTask, outcome: TaskResult) -> Iterator[_Read]:
    """Each image with its usable boxes. What is left out is noted in `outcome`."""
    method = task.method
    for request in task.requests:
        source = request.source
        if method.true_boxes and isinstance(source, DatasetFrame):
            given = _true_boxes(source.frame().stored)
        else:
            given = sorted(request.detections, key=lambda box: -box.score)
        outcome.untrained_ids |= {box.category_id for box in given} - estimator.objects.keys()
        usable = [box for box in given if box.category_id in estimator.objects and min(box.bbox[2:]) > 0]
        if not method.true_boxes:
            usable = usable[:_MAX_DETECTIONS]
        view = None
        if method.detect or usable or request.overlay:
            try:
                view = source.view(outcome.used_depth)
            except UnusableFile as error:
                if isinstance(source, VideoFrame):  # A gap would put its overlay out of step.
                    raise
                outcome.skipped.append(str(error))
                continue
            if method.depth and view.depth is None:
                raise InputError(f"{source.path} has no depth for image {source.image[1]}. Drop --dataset-depth.")
        outcome.boxes += len(usable)
        yield _Read(request, view, usable)


def _size(read: _Read) -> tuple[int, int]:
    return math.prod(read.view.rgb.shape[:2]) if read.view else 0, 0


def _true_boxes(stored: StoredFrame) -> list[Detection]:
    if not stored.info or any(record.bbox_visib is None for record in stored.info):
        if "gt.json" in stored.members and not stored.obj_ids:
            return []
        raise InputError(
            f"frame {stored.key} has no visible boxes in its gt_info. Give --detect, or a file with --detections."
        )
    boxes = []
    for obj_id, record in zip(stored.obj_ids, stored.info, strict=True):
        x, y, width, height = record.bbox_visib or []
        boxes.append(Detection(*image_of(stored.key), obj_id, [x, y, width + 1, height + 1]))
    return boxes


def _find(estimator: Estimator, read: _Read, min_confidence: float) -> tuple[list[Finding], float]:
    """The detector looks at the upright picture, as it was trained to. The findings are of the calibrated one."""
    assert read.view is not None
    upright = read.view.upright()
    start = time.perf_counter()
    findings = estimator.find(upright.rgb, upright.camera, upright.depth, min_confidence)
    seconds = time.perf_counter() - start
    return [_turned(finding, upright, -read.view.turns) for finding in findings], seconds


def _turned(finding: Finding, view: View, turns: int) -> Finding:
    """The finding in a view's picture after that is turned."""
    box = turned_box(finding.box, view.camera, turns)
    return replace(finding, T_cam_obj=turned_pose(finding.T_cam_obj, turns), box=box)


def _estimate(estimator: Estimator, group: list[_Read], method: Method) -> Iterator[tuple[list[Finding], float]]:
    """Estimate the poses of several images' boxes together. An image's time is its boxes' share of the whole."""
    queries = []
    for _, view, detections in group:
        if view and detections:
            obj_ids = [box.category_id for box in detections]
            queries += estimator.queries(view.rgb, view.camera, obj_ids, list(map(_edges, detections)), view.depth)
    start = time.perf_counter()
    estimates = iter(estimator.estimate(queries, method.true_boxes))
    seconds_per_box = (time.perf_counter() - start) / max(len(queries), 1)
    for _, _, detections in group:
        findings = []
        for box in detections:
            estimate = next(estimates)
            if estimate is not None:
                T_cam_obj, confidence = estimate
                name = estimator.objects[box.category_id].info["name"]
                findings.append(Finding(box.category_id, name, T_cam_obj, box.score * confidence, _edges(box)))
        if method.min_confidence:
            findings = [finding for finding in findings if finding.confidence >= method.min_confidence]
        detector_seconds = max(detections[0].time, 0) if detections else 0
        yield findings, seconds_per_box * len(detections) + detector_seconds


def _edges(box: Detection) -> tuple[float, float, float, float]:
    x, y, width, height = box.bbox
    return x, y, x + width, y + height


def _calibration_error(stored: StoredFrame) -> Pose:
    """From the believed camera to the true one, as a robot suffers it: its poses go to the world by the first."""
    believed = stored.believed
    if believed is stored or stored.T_cam_world is None or believed.T_cam_world is None:
        return np.eye(4)
    return np.asarray(stored.T_cam_world @ invert(believed.T_cam_world))
