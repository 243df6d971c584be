"""Ultralytics' text labels for detection, segmentation and pose. Coordinates run from the image's corner, 0 to 1."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import resources

import cv2
import numpy as np
import yaml

from posegen.data.catalogue import Catalogue
from posegen.data.encoding import intrinsics_record
from posegen.data.instance import Instance
from posegen.exports.common import ExportEntry, Plan, chosen_models, detection_format, put
from posegen.exports.keypoints import KEYPOINTS, Keypoints
from posegen.formats.jsonfiles import to_json
from posegen.formats.keypoints import CAMERA_FILE, COUNT, KeypointClass, write_layouts
from posegen.geometry.arrays import Array

Label = Callable[[Instance, Array], Array]  # an instance's numbers, given the image's width and height


def _box(instance: Instance, size: Array) -> Array:
    low, high = np.reshape(instance.visible.box, (2, 2)) / size
    return np.concatenate([(low + high) / 2, high - low])


def _polygon(instance: Instance, size: Array) -> Array:
    """One outline. Separate pieces and holes hang on it by bridges that are walked both ways, and so have no area."""
    mask = instance.visible
    contours, _ = cv2.findContours(mask.crop.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    outline, *others = (contour[:, 0] for contour in contours)
    for other in others:
        distances = np.abs(outline[:, None] - other).sum(axis=2)
        here, there = np.unravel_index(distances.argmin(), distances.shape)
        outline = np.concatenate([outline[: here + 1], other[there:], other[: there + 1], outline[here:]])
    x0, y0, x1, y1 = mask.box
    if len(outline) >= 3:
        points = outline + np.array([x0, y0]) + 0.5
    else:
        points = np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
    return np.asarray((points / size).ravel())


def _keypoints(keypoints: Keypoints, instance: Instance, size: Array) -> Array:
    """Visibility is 2, or 1 if hidden. One outside the image is 0 0 0: a value past 1 would discard the image."""
    pixels, visible = keypoints.observe(instance)
    points = (pixels + 0.5) / size
    inside = ((points >= 0) & (points <= 1)).all(axis=1, keepdims=True)
    rows = np.where(inside, np.column_stack([points, np.where(visible, 2, 1)]), 0)
    return np.concatenate([_box(instance, size), rows.ravel()])


def _write(label: Label, plan: Plan, entries: Iterator[ExportEntry]) -> None:
    classes = {obj_id: number for number, obj_id in enumerate(plan.names)}
    for entry in entries:
        key = entry.frame.key
        suffix, data = entry.colour_file
        size = np.array(entry.frame.stored.shape[::-1])
        labels = []
        instance_ids = []
        for instance in entry.seen:
            numbers = " ".join(f"{value:.7g}" for value in label(instance, size).tolist())
            labels.append(f"{classes[instance.obj_id]} {numbers}\n")
            instance_ids.append(f"{instance.instance_id}\n")
        put(plan.out / "images" / entry.split / f"{key}{suffix}", data)
        put(plan.out / "labels" / entry.split / f"{key}.txt", "".join(labels).encode())
        put(plan.out / "instance_ids" / entry.split / f"{key}.txt", "".join(instance_ids).encode())


def _finish(extra: dict[str, object], plan: Plan, results: Iterator[None]) -> None:
    list(results)  # Wait for the workers.
    # With no `path`, the file's own folder is the root, wherever it is moved.
    folders = {split: f"images/{split}" for split in ("train", *plan.splits)}
    if "val" not in folders:  # Ultralytics needs one, even to evaluate on a test split alone.
        folders["val"] = folders["test"]
    (plan.out / folders["train"]).mkdir(exist_ok=True)
    data = {**folders, "names": dict(enumerate(plan.names.values())), **extra}
    put(plan.out / "data.yaml", yaml.safe_dump(data, sort_keys=False).encode())


def _write_pose(plan: Plan, entries: Iterator[ExportEntry]) -> bytes | None:
    """Write the labels and each image's camera. Returns the camera's file if all images share it."""
    keypoints: dict[int, Keypoints] = {}
    cameras: set[bytes] = set()

    def label(instance: Instance, size: Array) -> Array:
        if instance.obj_id not in keypoints:
            keypoints[instance.obj_id] = KEYPOINTS[plan.keypoints](instance.model)
        return _keypoints(keypoints[instance.obj_id], instance, size)

    for entry in entries:
        _write(label, plan, iter([entry]))
        camera = to_json(intrinsics_record(entry.frame.camera) | entry.size)
        put(plan.out / "cameras" / entry.split / f"{entry.frame.key}.json", camera)
        cameras.add(camera)
    return cameras.pop() if len(cameras) == 1 else None


def _finish_pose(plan: Plan, results: Iterator[bytes | None]) -> None:
    camera, *others = set(results)
    if camera and not others:
        put(plan.out / CAMERA_FILE, camera)
    models = dict(chosen_models(plan))
    classes = []
    for obj_id, name in plan.names.items():
        keypoints = KEYPOINTS[plan.keypoints](Catalogue(models[obj_id])[obj_id])
        classes.append(KeypointClass(name, obj_id, keypoints.layouts.tolist()))
    write_layouts(plan.out, plan.keypoints, classes)
    for name in ("model.yaml", "train.yaml"):
        put(plan.out / name, (resources.files("posegen.exports") / f"yolo_{name}").read_bytes())
    # There is no flip_idx, so Ultralytics mirrors no image. A mirrored part is another part.
    _finish({"kpt_shape": [COUNT, 3]}, plan, iter([]))


DETECT = detection_format(partial(_write, _box), partial(_finish, {}), 0.1)
SEGMENT = detection_format(partial(_write, _polygon), partial(_finish, {}), 0.1)
POSE = detection_format(_write_pose, _finish_pose, 0.1)
