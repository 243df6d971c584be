"""One frame of any dataset: its encoded members, decoded on demand, and the way back to bytes."""

import io
import json
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

from posegen.errors import CorruptData, InputError
from posegen.formats import images
from posegen.formats.float_depth import in_steps
from posegen.formats.masks import Mask
from posegen.formats.records import (
    CameraRecord,
    InfoRecord,
    MetaRecord,
    PoseRecord,
    RleRecord,
    Unsupported,
    from_json,
    to_json,
)
from posegen.geometry import MM, Array, Camera, intrinsics, pose
from posegen.limits import MAX_INSTANCES, MAX_MASK_PIXELS

T = TypeVar("T")

COLOUR_MEMBERS = ("rgb.jpg", "rgb.png", "rgb.jpeg", "gray.tiff", "gray.tif", "gray.png")
DEPTH_MEMBERS = ("depth.png", "depth.tif", "depth.tiff")
FLOAT_DEPTH = "depth_m.npy"
_Poses = Annotated[list[PoseRecord], msgspec.Meta(max_length=MAX_INSTANCES)]


class Frame:
    """Poses are in metres and OpenCV's camera frame. What the dataset lacks is `None`.

    A member that cannot be decoded raises `CorruptData` when it is first used.
    """

    origin = ""  # goes before a member's name in those errors
    camera_expected = True  # False in a scene that has no cameras at all

    def __init__(self, key: str, members: Mapping[str, bytes], **fields: Any) -> None:
        """`members` are named as in BOP-WebDataset. `fields` take the place of what they hold."""
        self.key = key
        self.members = members
        self.changes = fields
        self._rles: dict[int, tuple[RleRecord, Mask]] = {}
        self.__dict__.update(fields)

    def __repr__(self) -> str:
        return f"Frame({self.key!r})"

    def replace(self, **fields: Any) -> "Frame":
        """A copy with other values for some fields. It shares what is already decoded."""
        copy = Frame(self.key, self.members, **self.changes | fields)
        derived = {"believed"}
        if fields.get("rgb") is not None or fields.get("stored_depth") is not None:
            derived.add("shape")
        copy.__dict__ = {name: value for name, value in self.__dict__.items() if name not in derived} | copy.__dict__
        return copy

    @cached_property
    def K(self) -> Array:
        if "camera.json" not in self.members and not self.camera_expected:
            raise Unsupported(f"{self.origin}the scene has no scene_camera file, and so no intrinsics")
        K, lens = self._camera.cam_K, self._camera.cam_model
        if K is not None:
            return np.array(K).reshape(3, 3)
        if lens is None:
            raise CorruptData(f"{self.origin}camera.json: it has no cam_K")
        if not lens.is_pinhole:
            name = lens.projection_model_type[:40]
            raise Unsupported(f"{self.origin}the cam_model {name!r} is not a pinhole, the only model that is read")
        return intrinsics(*lens.projection_params[:4])

    @cached_property
    def depth_scale(self) -> float:
        """Millimetres per unit of `stored_depth`."""
        if self._camera.depth_scale is None:
            raise Unsupported(f"{self.origin}the camera has no depth_scale, so the depth image has no unit")
        return self._camera.depth_scale * self._depth_step

    @property
    def stated_depth_scale(self) -> float:
        """Millimetres per unit of the depth file."""
        return self.depth_scale if self._depth_step == 1 else float(f"{self.depth_scale / self._depth_step:.15g}")

    @cached_property
    def T_cam_world(self) -> Array | None:
        R, t_mm = self._camera.cam_R_w2c, self._camera.cam_t_w2c
        return None if R is None or t_mm is None else pose(np.reshape(R, (3, 3)), np.array(t_mm) * MM)

    @cached_property
    def believed(self) -> "Frame":
        """Its `K` and `T_cam_world` are what the calibration says: the truth, except along a calibration axis."""
        believed = self.meta.get("believed")
        return Frame(self.key, {"camera.json": to_json(believed)}) if believed else self

    @cached_property
    def obj_ids(self) -> list[int]:
        return [record.obj_id for record in self._gt]

    @cached_property
    def instance_ids(self) -> list[int]:
        """As a `bop` export stores them, or else by place."""
        return [record.instance_id or place for place, record in enumerate(self._gt, start=1)]

    @cached_property
    def poses(self) -> Array:
        """`T_cam_obj` of every instance: (N, 4, 4)."""
        poses = [pose(np.reshape(record.cam_R_m2c, (3, 3)), np.array(record.cam_t_m2c) * MM) for record in self._gt]
        return np.array(poses).reshape(-1, 4, 4)

    @cached_property
    def info(self) -> list[InfoRecord] | None:
        return self._record("gt_info.json", list[InfoRecord]) if "gt_info.json" in self.members else None

    @cached_property
    def meta(self) -> dict[str, Any]:
        """What posegen sampled for this frame. Empty in other people's data."""
        return self._decode("meta.json", _decode_meta) if "meta.json" in self.members else {}

    @cached_property
    def amodal_masks(self) -> list[Mask] | None:
        return self._masks("mask")

    @cached_property
    def visible_masks(self) -> list[Mask] | None:
        return self._masks("mask_visib")

    @cached_property
    def rgb(self) -> Array | None:
        """(H, W, 3) uint8."""
        return self._decode(self.colour_member, images.decode_rgb) if self.colour_member else None

    @cached_property
    def stored_depth(self) -> Array | None:
        """(H, W) uint16, as in the file. A file of floating-point numbers is rounded to the finest steps that fit."""
        return self._depth[0] if self.depth_member else None

    @cached_property
    def float_depth(self) -> Array | None:
        """(H, W) float32 metres, where the dataset holds unrounded depth too."""
        return self._decode(FLOAT_DEPTH, self._decode_float_depth) if FLOAT_DEPTH in self.members else None

    @cached_property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        for image in (self.changes.get("stored_depth"), self.changes.get("rgb")):
            if image is not None:
                return image.shape[0], image.shape[1]
        if name := self.colour_member or self.depth_member:
            return self._decode(name, images.image_size)[::-1]
        for mask in self.visible_masks or self.amodal_masks or []:
            return mask.shape
        raise CorruptData("the frame has no image")

    @property
    def camera(self) -> Camera:
        return Camera(self.K, self.shape[1], self.shape[0])

    @property
    def kinds(self) -> set[str]:
        """The members' names without suffix or number: rgb, depth, mask_visib and so on."""
        return {name.partition(".")[0].partition("/")[0] for name in self.members}

    @property
    def colour_member(self) -> str | None:
        return next((name for name in COLOUR_MEMBERS if name in self.members), None)

    @property
    def depth_member(self) -> str | None:
        return next((name for name in DEPTH_MEMBERS if name in self.members), None)

    def half_grey(self) -> Array | None:
        """Brightness at half the size."""
        if "rgb" in self.changes:
            return images.half_grey(self.changes["rgb"])
        if self.colour_member is None:
            return None
        if self._decode(self.colour_member, images.image_size)[::-1] != self.shape:
            raise CorruptData(f"{self.colour_member}: its size differs from the depth image's")
        return self._decode(self.colour_member, images.decode_half_grey)

    def encode(self, rgb_member: str = "rgb.jpg", jpeg_quality: int = 95) -> dict[str, bytes]:
        """The members with all changes written in. The others keep their bytes, and JSON its other keys."""
        out, changed = dict(self.members), self.changes.keys()
        if changed & {"K", "depth_scale", "T_cam_world"}:
            camera = json.loads(out.get("camera.json", b"{}"))
            if "K" in changed and "cam_model" in camera and "cam_K" not in camera:
                camera["cam_model"]["projection_params"][:4] = self.K[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
            elif "K" in changed:
                camera["cam_K"] = self.K.ravel().tolist()
            if "depth_scale" in changed:
                camera["depth_scale"] = self.stated_depth_scale
            if "T_cam_world" in changed and self.T_cam_world is not None:
                camera["cam_R_w2c"], camera["cam_t_w2c"] = _split(self.T_cam_world)
            out["camera.json"] = to_json(camera)
        if changed & {"obj_ids", "poses"}:
            old = json.loads(out.get("gt.json", b"[]"))
            records = old if len(old) == len(self.poses) else [{} for _ in self.poses]
            for record, obj_id, T in zip(records, self.obj_ids, self.poses, strict=True):
                record["obj_id"] = obj_id
                record["cam_R_m2c"], record["cam_t_m2c"] = _split(T)
            out["gt.json"] = to_json(records)
        if "info" in changed and self.info is not None:
            old, new = json.loads(out.get("gt_info.json", b"[]")), msgspec.to_builtins(self.info)
            if len(old) == len(new):
                new = [record | fields for record, fields in zip(old, new, strict=True)]
            out["gt_info.json"] = to_json(new)
        if "meta" in changed and self.meta:
            out["meta.json"] = to_json(self.meta)
        as_rle = cache(Mask.as_rle)  # Where nothing hides an instance, one mask serves as both.
        for field, kind in (("amodal_masks", "mask"), ("visible_masks", "mask_visib")):
            if (masks := self.changes.get(field)) is None:
                continue
            if pngs := self._mask_files(kind):
                out = {name: data for name, data in out.items() if name not in pngs}
                for index, mask in enumerate(masks):
                    out[mask_file(kind, index)] = images.encode_mask(mask.as_array())
            else:
                out[f"{kind}.json"] = msgspec.json.encode({index: as_rle(mask) for index, mask in enumerate(masks)})
        if (rgb := self.changes.get("rgb")) is not None:
            name = self.colour_member or rgb_member
            if ".jp" in name:
                out[name] = images.encode_jpeg(rgb, jpeg_quality)
            else:
                out[name] = _encode_image(name, rgb[..., 0] if name.startswith("gray") else rgb[..., :3])
        if (depth := self.changes.get("stored_depth")) is not None:
            name = self.depth_member or "depth.png"
            if self._depth_step != 1:
                depth = (depth * self._depth_step).astype(np.float32)
            out[name] = _encode_image(name, depth)
        if (depth := self.changes.get("float_depth")) is not None:
            np.save(buffer := io.BytesIO(), np.ascontiguousarray(depth))
            out[FLOAT_DEPTH] = buffer.getvalue()
        return out

    @cached_property
    def _camera(self) -> CameraRecord:
        return self._record("camera.json", CameraRecord)

    @cached_property
    def _depth(self) -> tuple[Array, float]:
        return self._decode(self.depth_member or DEPTH_MEMBERS[0], _decode_depth)

    @property
    def _depth_step(self) -> float:
        """The file's units in one of `stored_depth`. Only a TIFF can hold fractions."""
        return 1.0 if self.depth_member in (None, "depth.png") else self._depth[1]

    @cached_property
    def _gt(self) -> list[PoseRecord]:
        return self._record("gt.json", _Poses)

    def _mask_files(self, kind: str) -> list[str]:
        return sorted(name for name in self.members if name.startswith(f"{kind}/"))

    def _masks(self, kind: str) -> list[Mask] | None:
        if pngs := self._mask_files(kind):
            return self._bounded(self._decode(mask_file(kind, index), _decode_mask) for index in range(len(pngs)))
        return self._decode(f"{kind}.json", self._decode_rles) if f"{kind}.json" in self.members else None

    def _decode_rles(self, data: bytes) -> list[Mask]:
        records = msgspec.json.decode(data, type=dict[int, RleRecord])
        if len(records) > MAX_INSTANCES or sorted(records) != list(range(len(records))):
            raise ValueError(f"its keys must count from 0, to at most {MAX_INSTANCES}")
        if (self.colour_member or self.depth_member) and any(rle.size != self.shape for rle in records.values()):
            raise ValueError("a mask's size differs from the image's")
        return self._bounded(self._decode_rle(index, records[index]) for index in range(len(records)))

    def _decode_rle(self, index: int, record: RleRecord) -> Mask:
        """Where nothing hides an instance, its two masks are the same."""
        if index not in self._rles or self._rles[index][0] != record:
            self._rles[index] = record, Mask.from_rle(record.counts, record.size)
        return self._rles[index][1]

    def _bounded(self, masks: Iterable[Mask]) -> list[Mask]:
        """A few bytes can describe a mask of any size."""
        kept, pixels = [], 0
        for mask in masks:
            kept.append(mask)
            if (pixels := pixels + mask.crop.size) > MAX_MASK_PIXELS:
                raise CorruptData(f"{self.origin}the masks' boxes cover over {MAX_MASK_PIXELS:,} pixels, the limit")
        return kept

    def _decode_float_depth(self, data: bytes) -> Array:
        stream = io.BytesIO(data)
        np.lib.format.read_magic(stream)
        if np.lib.format.read_array_header_1_0(stream) != (self.shape, False, np.dtype("<f4")):
            raise ValueError("it is not a float32 array of the image's size")
        return np.frombuffer(data, "<f4", offset=stream.tell()).reshape(self.shape).copy()

    def _record(self, name: str, kind: type[T]) -> T:
        return self._decode(name, lambda data: msgspec.convert(from_json(data), kind))

    def _decode(self, name: str, decoder: Callable[[bytes], T]) -> T:
        if name not in self.members:
            raise CorruptData(f"{self.origin}{name}: it is missing")
        try:
            return decoder(self.members[name])
        except (ValueError, RuntimeError, OverflowError, OSError, SyntaxError, msgspec.MsgspecError) as error:
            raise CorruptData(f"{self.origin}{name}: {error}") from None


def image_of(key: str) -> tuple[int, int]:
    """The ids of a frame's scene and image."""
    scene, _, image = key.partition("_")
    if not (scene.isdecimal() and image.isdecimal()):
        raise InputError(f'frame "{key}" is not named <scene>_<image>, as BOP-WebDataset requires. Rename its members.')
    return int(scene), int(image)


def mask_file(kind: str, index: int) -> str:
    """The member name of one instance's mask in a dataset that stores masks as images."""
    return f"{kind}/{index:06d}.png"


def camera_record(K: Array, T_cam_world: Array) -> dict[str, list[float]]:
    """With the keys and units of camera.json."""
    return dict(zip(("cam_K", "cam_R_w2c", "cam_t_w2c"), (K.ravel().tolist(), *_split(T_cam_world)), strict=True))


def _split(T: Array) -> tuple[list[float], list[float]]:
    return T[:3, :3].ravel().tolist(), (T[:3, 3] / MM).tolist()


def _decode_meta(data: bytes) -> dict[str, Any]:
    msgspec.convert(meta := from_json(data), MetaRecord)
    return dict(meta)


def _encode_image(name: str, image: Array) -> bytes:
    return images.encode_tiff(image) if ".tif" in name else images.encode_png(image)


def _decode_depth(data: bytes) -> tuple[Array, float]:
    depth = images.decode_image(data)
    if depth.ndim != 2:
        raise ValueError("depth must have one channel")
    if depth.dtype in (np.uint8, np.uint16):
        return depth.astype(np.uint16, copy=False), 1.0
    return in_steps(depth)


def _decode_mask(data: bytes) -> Mask:
    top, rows = images.decode_mask_rows(data)
    return Mask.from_array(np.atleast_3d(rows)[..., 0] > 0, 0, top, images.image_size(data)[::-1])
