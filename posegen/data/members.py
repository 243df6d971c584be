"""Decodes the files of a frame that are named and encoded as the members of a BOP-WebDataset shard."""

import io
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

from posegen.data.records import CameraRecord, InfoRecord, MetaRecord, PoseRecord, RleRecord, Unsupported
from posegen.errors import CorruptData
from posegen.formats import images
from posegen.formats.float_depth import in_steps
from posegen.formats.jsonfiles import from_json
from posegen.geometry.arrays import MM, Array, Depth, Image, Pose
from posegen.geometry.camera import intrinsics
from posegen.geometry.lens import Lens
from posegen.geometry.masks import Mask
from posegen.geometry.transforms import pose
from posegen.runtime.limits import MAX_INSTANCES, MAX_MASK_PIXELS

T = TypeVar("T")

COLOUR_MEMBERS = ("rgb.jpg", "rgb.png", "rgb.jpeg", "gray.tiff", "gray.tif", "gray.png", "gray.jpg")
DEPTH_MEMBERS = ("depth.png", "depth.tif", "depth.tiff")
FLOAT_DEPTH = "depth_m.npy"
SENSOR_DEPTH_KIND = "depth_sensor"
SENSOR_DEPTH = f"{SENSOR_DEPTH_KIND}.png"
_Poses = Annotated[list[PoseRecord], msgspec.Meta(max_length=MAX_INSTANCES)]


class BopDecoder:
    """The `stored.Decoder` of BOP's files."""

    def __init__(self, members: Mapping[str, bytes], camera_expected: bool = True) -> None:
        """`camera_expected` is false in a scene that has no cameras at all, where the lack of one is no damage."""
        self.members = members
        self.origin = ""
        self.colour_member = next((name for name in COLOUR_MEMBERS if name in members), None)
        self.depth_member = next((name for name in DEPTH_MEMBERS if name in members), None)
        self._camera_expected = camera_expected
        self._rles: dict[int, tuple[RleRecord, Mask]] = {}

    def K(self) -> Array:
        if "camera.json" not in self.members and not self._camera_expected:
            raise Unsupported(f"{self.origin}the scene has no scene_camera file, and so no intrinsics")
        if self._camera.cam_K is not None:
            return np.array(self._camera.cam_K).reshape(3, 3)
        model = self._camera.cam_model
        if model is None:
            raise CorruptData(f"{self.origin}camera.json: it has no cam_K")
        self.lens()  # The parameters of an unknown model may mean anything.
        K = intrinsics(*model.projection_params[:4])
        K[0, 1] = model.skew
        return K

    def lens(self) -> Lens | None:
        if "camera.json" not in self.members:
            return None
        camera = self._camera
        if camera.cam_K is not None or camera.cam_model is None:
            return None
        try:
            return camera.cam_model.lens()
        except ValueError as error:
            raise Unsupported(f"{self.origin}the cam_model cannot be used: {error}") from None

    def shape(self) -> tuple[int, int]:
        return self._shape

    def T_cam_world(self) -> Pose | None:
        camera = self._camera
        if camera.cam_R_w2c is None or camera.cam_t_w2c is None:
            return None
        return _pose(camera.cam_R_w2c, camera.cam_t_w2c)

    def rgb(self) -> Image | None:
        if self.colour_member is None:
            return None
        return self._decode(self.colour_member, images.decode_rgb)

    def half_grey(self, shape: tuple[int, int]) -> Array | None:
        if self.colour_member is None:
            return None
        if self._shape != shape:
            raise CorruptData(f"{self.colour_member}: its size differs from the depth image's")
        return self._decode(self.colour_member, images.decode_half_grey)

    def stored_depth(self) -> Array | None:
        if self.depth_member is None:
            return None
        return self._depth[0]

    def depth_step(self) -> float:
        """The file's units in one of `stored_depth`. Only a TIFF can hold fractions."""
        if self.depth_member in (None, "depth.png"):
            return 1.0
        return self._depth[1]

    def depth_scale(self) -> float:
        if self._camera.depth_scale is None:
            raise Unsupported(f"{self.origin}the camera has no depth_scale, so the depth image has no unit")
        return self._camera.depth_scale * self.depth_step()

    def float_depth(self) -> Depth | None:
        if FLOAT_DEPTH not in self.members:
            return None
        return self._decode(FLOAT_DEPTH, self._decode_float_depth)

    def sensor_depth(self) -> Array | None:
        if SENSOR_DEPTH not in self.members:
            return None
        return self._decode(SENSOR_DEPTH, self._decode_sensor_depth)

    def obj_ids(self) -> list[int]:
        return [record.obj_id for record in self._gt]

    def instance_ids(self) -> list[int]:
        return [record.instance_id or place for place, record in enumerate(self._gt, start=1)]

    def poses(self) -> Array:
        return np.array([_pose(record.cam_R_m2c, record.cam_t_m2c) for record in self._gt]).reshape(-1, 4, 4)

    def amodal_masks(self) -> list[Mask] | None:
        return self._masks("mask")

    def visible_masks(self) -> list[Mask] | None:
        return self._masks("mask_visib")

    def info(self) -> list[InfoRecord] | None:
        if "gt_info.json" not in self.members:
            return None
        return self._record("gt_info.json", list[InfoRecord])

    def meta(self) -> dict[str, Any]:
        if "meta.json" not in self.members:
            return {}
        return self._decode("meta.json", _decode_meta)

    @cached_property
    def _shape(self) -> tuple[int, int]:
        if name := self.colour_member or self.depth_member:
            return self._decode(name, images.image_size)[::-1]
        if masks := self.visible_masks() or self.amodal_masks():
            return masks[0].shape
        raise CorruptData("the frame has no image")

    @cached_property
    def _camera(self) -> CameraRecord:
        return self._record("camera.json", CameraRecord)

    @cached_property
    def _depth(self) -> tuple[Array, float]:
        return self._decode(self.depth_member or DEPTH_MEMBERS[0], _decode_depth)

    @cached_property
    def _gt(self) -> list[PoseRecord]:
        return self._record("gt.json", _Poses)

    def _masks(self, kind: str) -> list[Mask] | None:
        if pngs := mask_files(self.members, kind):
            return self._bounded(self._decode(mask_file(kind, index), images.decode_mask) for index in range(len(pngs)))
        if f"{kind}.json" in self.members:
            return self._decode(f"{kind}.json", self._decode_rles)
        return None

    def _decode_rles(self, data: bytes) -> list[Mask]:
        records = msgspec.json.decode(data, type=dict[int, RleRecord])
        if len(records) > MAX_INSTANCES or sorted(records) != list(range(len(records))):
            raise ValueError(f"its keys must count from 0, to at most {MAX_INSTANCES}")
        if (self.colour_member or self.depth_member) and any(rle.size != self._shape for rle in records.values()):
            raise ValueError("a mask's size differs from the image's")
        return self._bounded(self._decode_rle(index, records[index]) for index in range(len(records)))

    def _decode_rle(self, index: int, record: RleRecord) -> Mask:
        """Where nothing hides an instance, its two masks are the same, and are decoded once."""
        if index not in self._rles or self._rles[index][0] != record:
            self._rles[index] = record, Mask.from_rle(record.counts, record.size)
        return self._rles[index][1]

    def _bounded(self, masks: Iterable[Mask]) -> list[Mask]:
        """A few bytes can describe a mask of any size."""
        kept = []
        pixels = 0
        for mask in masks:
            kept.append(mask)
            pixels += mask.crop.size
            if pixels > MAX_MASK_PIXELS:
                raise CorruptData(f"{self.origin}the masks' boxes cover over {MAX_MASK_PIXELS:,} pixels, the limit")
        return kept

    def _decode_float_depth(self, data: bytes) -> Array:
        stream = io.BytesIO(data)
        np.lib.format.read_magic(stream)
        if np.lib.format.read_array_header_1_0(stream) != (self._shape, False, np.dtype("<f4")):
            raise ValueError("it is not a float32 array of the image's size")
        return np.frombuffer(data, "<f4", offset=stream.tell()).reshape(self._shape).copy()

    def _decode_sensor_depth(self, data: bytes) -> Array:
        if images.image_size(data)[::-1] != self._shape:
            raise ValueError("its size differs from the colour image's")
        depth = images.decode_image(data)
        if depth.ndim != 2 or depth.dtype != np.uint16:
            raise ValueError("it must have one channel of 16 bits")
        return depth

    def _record(self, name: str, kind: type[T]) -> T:
        return self._decode(name, lambda data: msgspec.convert(from_json(data), kind))

    def _decode(self, name: str, decode: Callable[[bytes], T]) -> T:
        if name not in self.members:
            raise CorruptData(f"{self.origin}{name}: it is missing")
        try:
            return decode(self.members[name])
        except (ValueError, RuntimeError, OverflowError, OSError, SyntaxError, msgspec.MsgspecError) as error:
            raise CorruptData(f"{self.origin}{name}: {error}") from None


def mask_file(kind: str, index: int) -> str:
    """The member name of one instance's mask in a dataset that stores masks as images."""
    return f"{kind}/{index:06d}.png"


def mask_files(members: Iterable[str], kind: str) -> list[str]:
    """The names of all such masks of one kind."""
    return sorted(name for name in members if name.startswith(f"{kind}/"))


def _pose(R: list[float], t_mm: list[float]) -> Pose:
    return pose(np.reshape(R, (3, 3)), np.array(t_mm) * MM)


def _decode_meta(data: bytes) -> dict[str, Any]:
    meta = from_json(data)
    msgspec.convert(meta, MetaRecord)
    return dict(meta)


def _decode_depth(data: bytes) -> tuple[Array, float]:
    depth = images.decode_image(data)
    if depth.ndim != 2:
        raise ValueError("depth must have one channel")
    if depth.dtype in (np.uint8, np.uint16):
        return depth.astype(np.uint16, copy=False), 1.0
    return in_steps(depth)
