"""Reads BOP's scenewise layout."""

import re
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from posegen.data.members import SENSOR_DEPTH_KIND, BopDecoder, mask_file
from posegen.data.models import find_models
from posegen.data.readers.base import Integrity, Part, Reader
from posegen.data.readers.files import read_file
from posegen.data.scenes import EXACT_DEPTH, IMAGES, RECORDS
from posegen.data.stored import StoredFrame, frame_key
from posegen.formats.jsonfiles import from_json, to_json, unique_keys
from posegen.runtime.store import LazyFiles, store_of

_IMAGE_NAME = re.compile(r"(\d+)(?:_(\d+))?\.(png|jpg|jpeg|tif|tiff)", re.IGNORECASE)
_BYTES_PER_LABEL_BYTE = 200  # A shard is about this much larger than its labels.


class SceneFolder(Reader):
    """The index of one sensor's files in a scene folder."""

    title = "BOP"
    signs = "a root, split or scene, with scene_gt.json"

    def __init__(self, path: Path, sensor: str = "", unlabelled: bool = False, ignore_labels: bool = False) -> None:
        """A scene without labels has no frames, unless `unlabelled` is set."""
        self.path = path
        self.sensor = sensor
        self.damage = []
        self.records: dict[str, dict[int, Any]] = {kind: {} for kind in RECORDS}
        for kind in ["camera"] if ignore_labels else RECORDS:
            self.records[kind] = self._read_table(f"scene_{kind}{sensor}.json")
        self.files = _find_images(path, sensor, with_masks=not ignore_labels)
        self.nominal = read_nominal_camera(nominal_camera_file(path, sensor))  # for images that lack their own
        if self.nominal and all(type(value) in (int, float) for value in self.nominal["cam_K"]):
            self.nominal_K = np.reshape(self.nominal["cam_K"], (3, 3)).astype(float)

        labelled = self.records["gt"].keys()
        # A split may be published with a minority of its images. If only a few have no files, they are lost.
        is_excerpt = 0 < len(self.files) < len(labelled) / 2
        if not (labelled or unlabelled):
            self.image_ids = []
        elif is_excerpt:
            self.image_ids = sorted(self.files)
        else:
            self.image_ids = sorted(self.files.keys() | labelled)

        self.absent_ids = sorted(labelled - set(self.image_ids))  # of the images that have labels and no files

        name = path.resolve().name
        self._scene_id = int(name) if name.isdecimal() else 0
        self.keys = [frame_key(self._scene_id, image_id) for image_id in self.image_ids]
        self.kinds = {kind for kind in RECORDS if self.records[kind]}
        self.kinds |= {re.split("[./]", name)[0] for files in self.files.values() for name in files}

    @classmethod
    def find(cls, folder: Path, depth: int, models: Path | None) -> list[Part]:
        return [Part(cls, folder, models or find_models(folder, levels=2), sensor) for sensor in _sensors(folder)]

    @classmethod
    def open(cls, part: Part) -> Self:
        return cls(part.path, part.sensor, part.unlabelled, part.ignore_labels)

    @classmethod
    def weight(cls, part: Part) -> int:
        store = store_of(part.path)
        return _BYTES_PER_LABEL_BYTE * sum(map(store.size, store.list(part.path, f"scene_gt{part.sensor}.json")))

    def frame(self, index: int) -> StoredFrame:
        return self.image(self.image_ids[index])

    def image(self, image_id: int) -> StoredFrame:
        """The frame of any image that has a record or a file."""
        records = {kind: table[image_id] for kind, table in self.records.items() if image_id in table}
        has_cameras = bool(self.records["camera"] or self.damage)
        if self.nominal and not has_cameras:
            records["camera"] = {}
        camera = records.get("camera")
        if isinstance(camera, dict):
            records["camera"] = self.nominal | camera
            if "cam_model" in camera and "cam_K" not in camera:
                records["camera"].pop("cam_K", None)
        readers = {f"{kind}.json": partial(to_json, value) for kind, value in records.items()}
        readers |= {name: partial(read_file, path) for name, path in self.files.get(image_id, {}).items()}
        return StoredFrame(frame_key(self._scene_id, image_id), BopDecoder(LazyFiles(readers), has_cameras))

    def check_integrity(self) -> Integrity:
        notes = []
        if absent := len(self.absent_ids):
            notes.append(f"{self.path}: {absent} labelled images have no files, and were not checked.")
        if SENSOR_DEPTH_KIND in self.kinds:
            notes.append(f"Labels were checked against {EXACT_DEPTH}/, and not the stereo camera's depth/.")
        return Integrity(notes=notes)

    def _read_table(self, name: str) -> dict[int, Any]:
        path = self.path / name
        if not path.is_file():
            return {}
        try:
            table = from_json(read_file(path), object_pairs_hook=unique_keys)
            return {int(key): value for key, value in table.items()}
        except (ValueError, AttributeError) as error:
            self.damage.append(f"{name} is not a JSON table of image ids ({error})")
            return {}


def nominal_camera_file(scene: Path, sensor: str) -> Path | None:
    """The dataset's file that describes this scene's camera: its sensor's, its split type's, or the only one."""
    split = scene.resolve().parent
    split_type = split.name.partition("_")[2]
    names = [f"camera{sensor}.json"] if sensor else [f"camera_{split_type}.json", "camera.json"]
    return next((split.parent / name for name in names if (split.parent / name).is_file()), None)


def read_nominal_camera(path: Path | None) -> dict[str, Any]:
    """What such a file gives, with the keys of scene_camera.json. It is empty if the file is of no use."""
    if path is None:
        return {}
    try:
        camera = from_json(read_file(path))
        record = {"cam_K": [camera["fx"], 0, camera["cx"], 0, camera["fy"], camera["cy"], 0, 0, 1]}
    except (OSError, ValueError, LookupError, TypeError):
        return {}
    if "depth_scale" in camera:
        record["depth_scale"] = camera["depth_scale"]
    return record


def _sensors(folder: Path) -> list[str]:
    """The suffix of each set of files in a scene folder: "" or "_<sensor>". Empty if it is no scene."""
    names = [path.stem for path in store_of(folder).list(folder, "scene_*.json")]
    for pattern in (r"scene_gt(?!_(?:info|coco)(?:_|$))(_.+)?", r"scene_camera(_.+)?"):
        if matches := [match for name in names if (match := re.fullmatch(pattern, name))]:
            return [match[1] or "" for match in matches]
    return []


def _find_images(scene: Path, sensor: str, with_masks: bool) -> dict[int, dict[str, Path]]:
    """The files of each image id, by their member names."""
    files: dict[int, dict[str, Path]] = {}
    folders = {kind: kind for kind in IMAGES if with_masks or not kind.startswith("mask")}
    if (scene / f"{EXACT_DEPTH}{sensor}").is_dir():
        folders |= {"depth": EXACT_DEPTH, SENSOR_DEPTH_KIND: "depth"}
    for kind, folder in folders.items():
        for path in store_of(scene).list(scene / f"{folder}{sensor}", "*"):
            match = _IMAGE_NAME.fullmatch(path.name)
            if match is None:
                continue
            image_id, instance, suffix = match.groups()
            if kind.startswith("mask") and instance is not None:
                files.setdefault(int(image_id), {})[mask_file(kind, int(instance))] = path
            elif not kind.startswith("mask") and instance is None:
                files.setdefault(int(image_id), {})[f"{kind}.{suffix.lower()}"] = path
    return files
