"""Ultralytics' text labels for detection, segmentation and pose. Coordinates run from the image's corner, 0 to 1."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np
import yaml

from posegen.data.instance import Instance
from posegen.exports.common import ExportFrame, Plan, detection_format, put
from posegen.geometry.arrays import Array

Row = Callable[[Instance, Array], Array]  # given the image's width and height


def _box(instance: Instance, size: Array) -> Array:
    low, high = np.reshape(instance.visible.box, (2, 2)) / size
    return np.concatenate([(low + high) / 2, high - low])


def _polygon(instance: Instance, size: Array) -> Array:
    """One outline. Separate pieces and holes hang on it by bridges that are walked both ways, and so have no area."""
    mask = instance.visible
    outline, *others = (
        c[:, 0] for c in cv2.findContours(mask.crop.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    )
    for other in others:
        distances = np.abs(outline[:, None] - other).sum(axis=2)
        here, there = np.unravel_index(distances.argmin(), distances.shape)
        outline = np.concatenate([outline[: here + 1], other[there:], other[: there + 1], outline[here:]])
    x0, y0, x1, y1 = mask.box
    points = (
        outline + np.array([x0, y0]) + 0.5 if len(outline) >= 3 else np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
    )
    return np.asarray((points / size).ravel())


def _keypoints(instance: Instance, size: Array) -> Array:
    """Visibility is 2, or 1 if hidden. One outside the image is 0 0 0: a value past 1 would discard the image."""
    points = (instance.keypoints() + 0.5) / size
    inside = ((points >= 0) & (points <= 1)).all(axis=1, keepdims=True)
    visibility = np.where(instance.keypoints_visible(), 2, 1)
    return np.concatenate([_box(instance, size), np.where(inside, np.column_stack([points, visibility]), 0).ravel()])


def _write(row: Row, plan: Plan, items: Iterator[ExportFrame]) -> None:
    classes = {obj_id: number for number, obj_id in enumerate(plan.names)}
    for item in items:
        key, (suffix, data), size = item.frame.key, item.colour_file, np.array(item.frame.stored.shape[::-1])
        lines = (
            f"{classes[i.obj_id]} {' '.join(f'{value:.7g}' for value in row(i, size).tolist())}\n" for i in item.seen
        )
        put(plan.out / "images" / item.split / f"{key}{suffix}", data)
        put(plan.out / "labels" / item.split / f"{key}.txt", "".join(lines).encode())
        put(
            plan.out / "instance_ids" / item.split / f"{key}.txt",
            "".join(f"{i.instance_id}\n" for i in item.seen).encode(),
        )


def _finish(extra: dict[str, object], plan: Plan, results: Iterator[None]) -> None:
    deque(results, 0)
    # With no `path`, the file's own folder is the root, wherever it is moved.
    folders = {split: f"images/{split}" for split in ("train", *plan.splits)}
    if "val" not in folders:  # Ultralytics needs one, even to evaluate on a test split alone.
        folders["val"] = folders["test"]
    (plan.out / folders["train"]).mkdir(exist_ok=True)
    data = {**folders, "names": dict(enumerate(plan.names.values())), **extra}
    put(plan.out / "data.yaml", yaml.safe_dump(data, sort_keys=False).encode())


DETECT = detection_format(partial(_write, _box), partial(_finish, {}), 0.1)
SEGMENT = detection_format(partial(_write, _polygon), partial(_finish, {}), 0.1)
POSE = detection_format(partial(_write, _keypoints), partial(_finish, {"kpt_shape": [9, 3]}), 0.1)
