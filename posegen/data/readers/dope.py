"""Reads DOPE's pairs of image and JSON file, as NViSII, BlenderProc, NDDS and posegen write them."""

import itertools
import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import imagecodecs
import numpy as np

from posegen.data.catalogue import Catalogue
from posegen.data.encoding import camera_record, label_record
from posegen.data.models import stated_diameter_mm
from posegen.data.readers.base import Integrity, Part
from posegen.data.readers.converted import ConvertedFolder, Members, failing, find_meshes, image_members, label_member
from posegen.data.readers.dope_classes import Sighting, number_classes
from posegen.data.readers.dope_poses import CM, Conventions, contradiction, exported_pose, ndds_model_transform
from posegen.data.readers.dope_records import CameraSettings, FrameRecord, Label, ObjectSettings, read_record
from posegen.data.readers.files import decoding, listing
from posegen.data.records import Unsupported
from posegen.errors import CorruptData, InputError, PosegenError
from posegen.formats.exr import decode_exr
from posegen.formats.jsonfiles import to_json
from posegen.geometry.arrays import MM, Array, Pose
from posegen.geometry.camera import Camera
from posegen.runtime.store import store_of

T = TypeVar("T")

_FILE_NAME = re.compile(r"(.+?)(\.(?:depth|seg|cs|is)\.[a-z0-9.]+|\.json|\.png|\.jpe?g)", re.IGNORECASE)
_STEREO = ("left", "right")  # Falling Things names a frame 000000.left.
_COLOUR = (".png", ".jpg", ".jpeg")
_RAY_LENGTHS = ".depth.exr"
_UNNAMED_DEPTH = ".depth.png"  # in tenths of a millimetre if it has 16 bits, and with no unit otherwise
_DEPTH_STEPS_MM = {".depth.mm.16.png": 1.0, _UNNAMED_DEPTH: 0.1, ".depth.cm.16.png": 10.0}
_INSTANCE_IDS = ".seg.exr"
_LABEL_IMAGES = (_INSTANCE_IDS, ".seg.png", ".cs.png")  # The others hold classes.
_SAMPLED_FRAMES = 16
_SIZED_LABELS = 9  # of each class


class DopeFolder(ConvertedFolder):
    """The index of a folder of pairs."""

    title = "DOPE or NDDS"
    signs = "000000.png beside 000000.json, which lists the objects"
    nests = True

    def __init__(self, part: Part) -> None:
        super().__init__(part)
        files = _find_files(self.path)
        self._files = {name: own for name, own in files.items() if _sensor(name) == part.sensor}
        self.set_frames(name for name, own in self._files.items() if _is_frame(name, own))
        objects = self._settings("_object_settings.json", ObjectSettings)
        cameras = self._settings("_camera_settings.json", CameraSettings)
        self._objects = {_plain(each.name): each for each in objects.exported_objects} if objects else {}
        self._cameras = (
            {camera.name: camera.intrinsic_settings for camera in cameras.camera_settings} if cameras else {}
        )
        self._model_transforms: dict[str, tuple[Pose, bool]] = {}
        sample = self._records(self.names[:: max(len(self.names) // _SAMPLED_FRAMES, 1)])
        labels = (label for _, record in sample for label in record.objects)
        self._conventions = Conventions.of(labels, is_ndds=bool(objects or cameras))
        self._scale = self._scale_to_stated_diameters()
        self._conventions = replace(self._conventions, unit=self._conventions.unit * self._scale)

        suffixes = {suffix for name in self.names for suffix in self._files[name]}
        self._depth_suffix = next((each for each in (_RAY_LENGTHS, *_DEPTH_STEPS_MM) if self._has_unit(each)), None)
        self._label_suffix = next((suffix for suffix in _LABEL_IMAGES if suffix in suffixes), None)
        self.kinds |= {"rgb", "depth"} if self._depth_suffix else {"rgb"}
        if all(_INSTANCE_IDS in self._files[name] for name in self.names):
            self.kinds.add("mask_visib")
        if not self._depth_suffix and any(suffix.startswith(".depth") for suffix in suffixes):
            self.notes.append("its depth images have no stated unit, and were not used.")
        if self._scale != 1:
            self.notes.append(f"its lengths were multiplied by {self._scale:g}, to agree with the models' diameters.")
        elif not self._conventions.is_stated:
            unit = "centimetres" if self._conventions.unit == CM else "metres"
            self.notes.append(f"its labels state no unit. By their distances, they were read as {unit}.")
        if self._conventions.looks_back:
            self.notes.append("its objects lie at negative z, so they were read in Blender's camera axes.")

    @classmethod
    def find(cls, folder: Path, depth: int, models: Path | None) -> list[Part]:
        if not any(folder.glob("*.[jJ][sS][oO][nN]")):
            return []
        files = _find_files(folder)
        pairs = {name: own[".json"] for name, own in files.items() if ".json" in own and own.keys() & _COLOUR}
        if not any(map(_lists_objects, itertools.islice(pairs.values(), _SAMPLED_FRAMES))):
            return []
        models = models or find_meshes(folder, levels=3)
        return [Part(cls, folder, models, sensor) for sensor in sorted(set(map(_sensor, pairs)))]

    @classmethod
    def with_objects(cls, parts: list[Part], models_given: bool) -> list[Part]:
        """Nothing need list the classes, so every label is read."""
        folder = parts[0].models_folder
        is_own = models_given or folder == find_meshes(parts[0].path, levels=1)
        objects, obj_ids = number_classes((each for part in parts for each in cls(part)._sightings()), folder, is_own)
        return [replace(part, objects=objects, obj_ids=obj_ids) for part in parts]

    def members(self, name: str) -> Members:
        files = self._files[name]
        colour = next((files[suffix] for suffix in _COLOUR if suffix in files), None)
        depth = files.get(self._depth_suffix or "")
        members = image_members(colour, None if self._depth_suffix == _RAY_LENGTHS else depth)
        try:
            record = self._record(name)
        except CorruptData as error:
            return members | dict.fromkeys(("camera.json", "gt.json"), failing(error))
        members["camera.json"] = partial(self._camera, name, record)
        members["gt.json"] = partial(self._labels, name, record)
        if depth and self._depth_suffix == _RAY_LENGTHS:
            members["depth.tiff"] = partial(self._depth_as_z, name, record)
        if all(label.raw_T_cam_obj and label.visibility is not None for label in record.objects):
            members["gt_info.json"] = partial(to_json, [{"visib_fract": label.visibility} for label in record.objects])
        values = [value for value in map(self._value_in_label_image, record.objects) if value is not None]
        if self._label_suffix and values and len(values) == len(record.objects):
            members |= label_member(self._file(name, self._label_suffix), values)
        return members

    def check_integrity(self) -> Integrity:
        integrity = super().check_integrity()
        keys = dict(zip(self.names, self.keys, strict=True))
        classes = set()
        for name, record in self._records(self.names):
            for place, label in enumerate(record.objects):
                classes.add(label.name)
                if how := self._contradiction(name, record, label):
                    integrity.mismatches.setdefault(
                        f"{keys[name]}.json", f"disagrees with itself: in object {place}, {how}"
                    )
        if not self._objects or self._conventions.is_export:
            return integrity
        for name in sorted(classes & self.part.obj_ids.keys()):
            if _plain(name) not in self._objects:
                integrity.notes.append(
                    f'{self.path}: _object_settings.json lacks the class "{name}", so its poses were read without a '
                    "fixed_model_transform. Add the class, or correct its name."
                )
            elif not self._model_transform(name)[1]:
                integrity.notes.append(
                    f'{self.path}: fixed_model_transform does not give the mesh of "{name}" its cuboid_dimensions, '
                    "so the mesh was placed by its box, which cannot tell a half turn."
                )
        return integrity

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue(self.part.models(self))

    def _file(self, name: str, suffix: str) -> Path:
        return self._files[name].get(suffix, self.path / f"{name}{suffix}")

    def _record(self, name: str) -> FrameRecord:
        return read_record(self._file(name, ".json"), FrameRecord)

    def _records(self, names: list[str]) -> Iterator[tuple[str, FrameRecord]]:
        """Those that can be read. The others are reported with their frames."""
        for name in names:
            with suppress(CorruptData):
                yield name, self._record(name)

    def _settings(self, name: str, kind: type[T]) -> T | None:
        try:
            return read_record(self.path / name, kind) if (self.path / name).exists() else None
        except CorruptData as error:
            self.damage.append(str(error).removeprefix(f"{self.path}/"))
            return None

    def _scale_to_stated_diameters(self) -> float:
        """A mesh in millimetres is often rendered as if in centimetres. Only models_info can tell its true size."""
        if self._conventions.is_export or not self.part.objects:
            return 1.0
        powers = []
        with suppress(InputError):  # `verify` reports that models_info cannot be read.
            for obj_id, source in self.part.objects.items():
                diameter_mm = stated_diameter_mm(self._catalogue[obj_id].info)
                if diameter_mm and source.size:
                    powers.append(round(math.log10(diameter_mm * MM / source.size)))
        return 10.0 ** statistics.median_low(powers or [0])

    def _has_unit(self, suffix: str) -> bool:
        """Whether the folder has depth images with this suffix, and their unit is known."""
        path = next((self._files[name][suffix] for name in self.names if suffix in self._files[name]), None)
        if path is None or suffix != _UNNAMED_DEPTH:
            return path is not None
        with suppress(OSError):
            return store_of(path).read(path, 24, 2) == b"\x10\x00"  # 16 bits of grey
        return False

    def _sightings(self) -> Iterator[Sighting]:
        seen = Counter[str]()
        for name, record in self._records(self.names):
            for label in record.objects:
                seen[label.name] += 1
                if seen[label.name] <= _SIZED_LABELS:
                    yield label.name, self._size(name, record, label)

    @np.errstate(all="ignore")
    def _size(self, name: str, record: FrameRecord, label: Label) -> float | None:
        setting = self._objects.get(_plain(label.name))
        if setting and setting.cuboid_dimensions and 0 < (diagonal := math.hypot(*setting.cuboid_dimensions)) < 1e9:
            return diagonal * CM
        with suppress(Unsupported):
            return self._conventions.apparent_size(label, self._K(name, record))
        return None

    def _K(self, name: str, record: FrameRecord) -> Array:
        settings = self._cameras.get(self.part.sensor.removeprefix("_")) or next(iter(self._cameras.values()), None)
        intrinsics = record.camera_data.intrinsics or settings
        if intrinsics is None:
            raise Unsupported(f"{self.path} has no intrinsics, in camera_data or in a _camera_settings.json")
        return intrinsics.as_matrix()

    @np.errstate(all="ignore")
    def _camera(self, name: str, record: FrameRecord) -> bytes:
        K = self._K(name, record)
        T_cam_world = self._conventions.T_cam_world(record.camera_data)
        camera: dict[str, Any] = {"cam_K": K.ravel().tolist()}
        if T_cam_world is not None:
            camera |= camera_record(Camera(K, 0, 0), T_cam_world)
        if self._depth_suffix == _RAY_LENGTHS:
            camera["depth_scale"] = 1 / MM
        elif self._depth_suffix:
            camera["depth_scale"] = _DEPTH_STEPS_MM[self._depth_suffix] * self._scale
        return to_json(camera)

    @np.errstate(all="ignore")
    def _labels(self, name: str, record: FrameRecord) -> bytes:
        records = []
        for label in record.objects:
            if label.location is None or label.quaternion_xyzw is None:
                raise Unsupported(f"{self.path} has labels without location or quaternion_xyzw, and so without poses")
            if label.name not in self.part.obj_ids:
                raise CorruptData(f"{self._file(name, '.json')}: it has changed since the dataset was opened")
            obj_id = self.part.obj_ids[label.name]
            T = self._conventions.pose(label, record.camera_data)
            if label.raw_T_cam_obj is not None:
                T = exported_pose(label, T, self._catalogue[obj_id])
                records.append(label_record(obj_id, T) | {"instance_id": label.instance_id})
            elif _plain(label.name) in self._objects:
                records.append(label_record(obj_id, T @ self._model_transform(label.name)[0]))
            else:
                records.append(label_record(obj_id, T))
        return to_json(records)

    @np.errstate(all="ignore")
    def _model_transform(self, name: str) -> tuple[Pose, bool]:
        if name not in self._model_transforms:
            mesh = None
            with suppress(PosegenError):  # What needs the mesh reports why there is none.
                mesh = self._catalogue[self.part.obj_ids[name]].mesh
            setting = self._objects[_plain(name)]
            self._model_transforms[name] = ndds_model_transform(setting, mesh, self._conventions.unit)
        return self._model_transforms[name]

    @np.errstate(all="ignore")
    def _depth_as_z(self, name: str, record: FrameRecord) -> bytes:
        """NViSII stores the length of each pixel's ray."""
        with decoding(self._file(name, _RAY_LENGTHS)) as data:
            lengths = decode_exr(data)
        camera = Camera(self._K(name, record), lengths.shape[1], lengths.shape[0])
        return bytes(imagecodecs.tiff_encode((lengths * self._conventions.unit / camera.ray_lengths()).astype("f4")))

    def _value_in_label_image(self, label: Label) -> int | None:
        if label.segmentation_id is not None:
            return label.segmentation_id if 0 <= label.segmentation_id < 1 << 24 else None
        setting = self._objects.get(_plain(label.name))
        if setting is None or not 0 < setting.segmentation_class_id < 1 << 16:
            return None
        return setting.segmentation_class_id

    @np.errstate(all="ignore")
    def _contradiction(self, name: str, record: FrameRecord, label: Label) -> str | None:
        if not (label.raw_T_cam_obj and label.location and label.quaternion_xyzw):
            return None
        with suppress(PosegenError, KeyError):  # The frame's checks report a model or camera that cannot be used.
            model = self._catalogue[self.part.obj_ids[label.name]]
            T_cam_cuboid = self._conventions.pose(label, record.camera_data)
            return contradiction(label, T_cam_cuboid, model, self._K(name, record))
        return None


def _find_files(folder: Path) -> dict[str, dict[str, Path]]:
    """The files of each frame, by their suffixes in lower case."""
    files: dict[str, dict[str, Path]] = {}
    for path in listing(folder):
        if not path.name.startswith("_") and (match := _FILE_NAME.fullmatch(path.name)):
            files.setdefault(match[1], {})[match[2].lower()] = path
    return files


def _is_frame(name: str, files: dict[str, Path]) -> bool:
    """A pair is one. So is half a pair that has a frame's name, and whose other half is lost."""
    halves = (".json" in files) + bool(files.keys() & _COLOUR)
    return halves == 2 or (halves == 1 and bool(re.fullmatch(r"[0-9_]+(\.left|\.right)?", name)))


def _plain(class_name: str) -> str:
    """DOPE compares classes in lower case."""
    return class_name.strip().lower()


def _sensor(name: str) -> str:
    side = name.rpartition(".")[2]
    return f"_{side}" if side in _STEREO else ""


def _lists_objects(path: Path) -> bool:
    """Whether a JSON file has DOPE's keys. Other tools write a list of objects beside each image too."""
    with suppress(CorruptData), decoding(path) as data:
        text = data.replace(b"\0", b"")  # It may be UTF-16.
        return b'"objects"' in text and (b'"camera_data"' in text or b'"projected_cuboid"' in text)
    return False
