"""The JSON files of DOPE and NDDS."""

from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct, field

from posegen.data.readers.files import decoding
from posegen.data.records import Three
from posegen.formats.jsonfiles import from_json
from posegen.geometry.arrays import Array
from posegen.geometry.camera import intrinsics
from posegen.runtime.limits import MAX_INSTANCES

T = TypeVar("T")
Two = Annotated[list[float], Meta(min_length=2, max_length=2)]
Four = Annotated[list[float], Meta(min_length=4, max_length=4)]
Matrix = Annotated[list[Four], Meta(min_length=4, max_length=4)]

_MAX_BYTES = 64 << 20


class Intrinsics(Struct):
    """A pinhole camera."""

    fx: float
    fy: float
    cx: float
    cy: float
    s: float = 0.0

    def as_matrix(self) -> Array:
        K = intrinsics(self.fx, self.fy, self.cx, self.cy)
        K[0, 1] = self.s
        return K


class CameraData(Struct):
    """A frame's camera. NDDS keeps the intrinsics in its settings."""

    intrinsics: Intrinsics | None = None
    camera_view_matrix: Matrix | None = None  # by columns


class Label(Struct):
    """An entry of a frame's objects."""

    name: str = field(name="class")
    location: Three | None = None
    quaternion_xyzw: Four | None = None
    projected_cuboid: Annotated[list[Two], Meta(max_length=9)] | None = None
    visibility: float | None = None
    instance_id: int | str | None = None
    # NViSII's:
    provenance: str = ""
    segmentation_id: int | None = None
    local_to_world_matrix: Matrix | None = None  # by columns
    # posegen's:
    raw_T_cam_obj: Matrix | None = None

    @property
    def corners(self) -> Array:
        """The cuboid's eight corners in pixels, or as many as there are."""
        return np.reshape((self.projected_cuboid or [])[:8], (-1, 2))


class FrameRecord(Struct):
    """The file of one frame."""

    objects: Annotated[list[Label], Meta(max_length=MAX_INSTANCES)]
    camera_data: CameraData = field(default_factory=CameraData)


class ObjectSetting(Struct):
    """What NDDS says of a class, in centimetres."""

    name: str = field(name="class")
    segmentation_class_id: int = 0
    fixed_model_transform: Matrix | None = None  # by columns
    cuboid_dimensions: Three | None = None


class ObjectSettings(Struct):
    """_object_settings.json."""

    exported_objects: list[ObjectSetting]


class CameraSetting(Struct):
    """One of NDDS's cameras."""

    name: str = ""
    intrinsic_settings: Intrinsics | None = None


class CameraSettings(Struct):
    """_camera_settings.json."""

    camera_settings: list[CameraSetting]


def read_record(path: Path, kind: type[T]) -> T:
    with decoding(path, _MAX_BYTES) as data:
        try:
            return msgspec.json.decode(data, type=kind)
        except (msgspec.DecodeError, RecursionError):  # The slower parser also takes NaN, and what Windows saves.
            return msgspec.convert(from_json(data), kind)
