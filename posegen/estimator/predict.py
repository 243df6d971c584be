"""`posegen.predict`: a checkpoint's poses for a dataset, as BOP's results file."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from posegen.errors import InputError
from posegen.estimator.runtime import start_torch
from posegen.formats.dataset import PathArg, Paths
from posegen.formats.frame import Frame
from posegen.formats.results import HEADER, Detection, Result, image_of, read_detections, write_results
from posegen.formats.staging import make_room
from posegen.geometry import invert
from posegen.progress import bar
from posegen.reading.load import Frames, load
from posegen.reading.sample import Sample

if TYPE_CHECKING:
    from posegen.estimator.estimator import Estimator

_MAX_DETECTIONS = 100  # in an image, as in BOP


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
    progress: bool = False,
) -> Predicted:
    """Estimate a pose for every box. It reads no true pose and no mask.

    Args:
        detections: BOP's detections file. By default the dataset's own visible boxes are used.
    """
    out, estimator, frames = Path(out), load_estimator(checkpoint, device), load(paths, models=models)
    frames.dataset.parts = [replace(part, unlabelled=True) for part in frames.dataset.parts]
    _check(out, Path(checkpoint), estimator, frames)
    given = None if detections is None else read_detections(Path(detections))
    results, boxes, unknown = list[Result](), 0, set[int]()
    samples = (sample for part, _ in frames.distinct_keys() for sample in frames.of_part(part))
    for sample in bar(samples, "predicting", len(frames), "frame", progress):
        found = list(_true_boxes(sample.frame)) if given is None else given.get(image_of(sample.key), [])
        unknown |= {each.category_id for each in found} - estimator.objects.keys()
        found = [each for each in found if each.category_id in estimator.objects and min(each.bbox[2:]) > 0]
        found = found if given is None else sorted(found, key=lambda each: -each.score)[:_MAX_DETECTIONS]
        results += _estimate(estimator, sample, found, given is None) if found else []
        boxes += len(found)
    if not boxes:
        raise InputError(
            f"{detections or frames.dataset.paths[0]} has no box of the objects {list(estimator.objects)} in these "
            "images. Check the ids of scenes, images and objects."
        )
    if unknown:
        logging.getLogger("posegen").warning(f"{checkpoint} was not trained on the objects {sorted(unknown)}.")
    write_results(out, results, {"true_boxes": given is None, "depth": estimator.needs_depth})
    return Predicted(out, len(frames), boxes, len(results), given is None)


def load_estimator(checkpoint: PathArg, device: str | None) -> "Estimator":
    """With a message in place of an import error, where PyTorch is missing."""
    start_torch(device)
    from posegen.estimator.estimator import Estimator

    return Estimator(checkpoint, device)


def _check(out: Path, checkpoint: Path, estimator: "Estimator", frames: Frames) -> None:
    make_room(out)
    if out.exists() and out.stat().st_size:
        with out.open("rb") as file:
            if not file.readline(100).startswith(",".join(HEADER).encode()):
                raise InputError(f"{out} is no results file, and is not overwritten. Give another --out.")
    for model in frames.models():
        if (known := estimator.objects.get(model.obj_id)) and not known.fits(model):
            raise InputError(
                f"object {model.obj_id} is {known.info['name']} in {checkpoint}, and another shape ({model.name}) in "
                f"{frames.dataset.paths[0]}. Build both datasets with the same objects, in the same order."
            )


def _true_boxes(frame: Frame) -> Iterator[Detection]:
    if not frame.info or any(record.bbox_visib is None for record in frame.info):
        if "gt.json" in frame.members and not frame.obj_ids:
            return
        raise InputError(f"frame {frame.key} has no visible boxes in its gt_info. Give a file with --detections.")
    for obj_id, record in zip(frame.obj_ids, frame.info, strict=True):
        x, y, width, height = record.bbox_visib or []
        yield Detection(*image_of(frame.key), obj_id, [x, y, width + 1, height + 1])


def _estimate(estimator: "Estimator", sample: Sample, found: list[Detection], exact: bool) -> list[Result]:
    """A calibration error shows as a robot would suffer it: the pose goes to the world by the believed camera."""
    frame, believed, depth = sample.frame, sample.frame.believed, sample.depth if estimator.needs_depth else None
    to_true = np.eye(4)
    if believed is not frame and frame.T_cam_world is not None and believed.T_cam_world is not None:
        to_true = frame.T_cam_world @ invert(believed.T_cam_world)
    rgb, start = sample.rgb, time.perf_counter()
    boxes = [[x, y, x + width, y + height] for x, y, width, height in (each.bbox for each in found)]
    poses = estimator(rgb, believed.K, [each.category_id for each in found], boxes, depth, exact)
    seconds = time.perf_counter() - start + max(found[0].time, 0)
    return [
        Result(image_of(frame.key), each.category_id, each.score * pose[1], to_true @ pose[0], seconds)
        for each, pose in zip(found, poses, strict=True)
        if pose is not None
    ]
