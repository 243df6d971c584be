"""What a dataset holds of one frame, whatever its layout. The validator and the writers work on this."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Protocol, TypedDict, Unpack

import msgspec

from posegen.data.members import BopDecoder
from posegen.data.records import InfoRecord, RigRecord
from posegen.errors import InputError
from posegen.formats import images
from posegen.formats.jsonfiles import to_json
from posegen.geometry.arrays import Array, Depth, Image, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.lens import Lens
from posegen.geometry.masks import Mask

UNNAMED_SENSOR = "default"


class Fields(TypedDict, total=False):
    """The values of a `StoredFrame` that can be given in place of those in its files."""

    K: Array
    lens: Lens | None
    shape: tuple[int, int]
    T_cam_world: Pose | None
    rgb: Image | None
    stored_depth: Array | None
    depth_scale: float
    float_depth: Depth | None
    sensor_depth: Array | None
    obj_ids: list[int]
    poses: Array
    amodal_masks: list[Mask] | None
    visible_masks: list[Mask] | None
    info: list[InfoRecord] | None
    meta: dict[str, Any]


class Decoder(Protocol):
    """Decodes the files of one frame. A method gives the `StoredFrame` field of its name, or raises `CorruptData`."""

    members: Mapping[str, bytes]  # the files, under BOP-WebDataset's names
    origin: str  # goes before a file's name in errors
    colour_member: str | None
    depth_member: str | None

    def K(self) -> Array: ...
    def lens(self) -> Lens | None: ...
    def shape(self) -> tuple[int, int]: ...
    def T_cam_world(self) -> Pose | None: ...
    def rgb(self) -> Image | None: ...
    def half_grey(self, shape: tuple[int, int]) -> Array | None: ...
    def stored_depth(self) -> Array | None: ...
    def depth_step(self) -> float: ...
    def depth_scale(self) -> float: ...
    def float_depth(self) -> Depth | None: ...
    def sensor_depth(self) -> Array | None: ...
    def obj_ids(self) -> list[int]: ...
    def instance_ids(self) -> list[int]: ...
    def poses(self) -> Array: ...
    def amodal_masks(self) -> list[Mask] | None: ...
    def visible_masks(self) -> list[Mask] | None: ...
    def info(self) -> list[InfoRecord] | None: ...
    def meta(self) -> dict[str, Any]: ...


class StoredFrame:
    """Poses are in metres and OpenCV's camera frame. What the dataset lacks is `None`.

    Each field is decoded when it is first used, and raises `CorruptData` then if it cannot be.
    """

    def __init__(self, key: str, decoder: Decoder, **fields: Unpack[Fields]) -> None:
        """`fields` take the place of what the files hold."""
        self.key = key
        self.decoder = decoder
        self.changes: dict[str, Any] = dict(fields)
        vars(self).update(fields)

    @classmethod
    def from_members(cls, key: str, members: Mapping[str, bytes], **fields: Unpack[Fields]) -> "StoredFrame":
        """The frame of files that are named and encoded as in BOP-WebDataset."""
        return cls(key, BopDecoder(members), **fields)

    @classmethod
    def from_fields(cls, key: str, **fields: Unpack[Fields]) -> "StoredFrame":
        """A frame that has no files yet."""
        return cls.from_members(key, {}, **fields)

    def __repr__(self) -> str:
        return f"StoredFrame({self.key!r})"

    def replace(self, **fields: Unpack[Fields]) -> "StoredFrame":
        """A copy with other values for some fields. It shares what is already decoded."""
        changes: Any = self.changes | dict(fields)
        copy = StoredFrame(self.key, self.decoder, **changes)
        outdated = {"believed"}
        if fields.get("rgb") is not None or fields.get("stored_depth") is not None:
            outdated.add("shape")
        for name, value in vars(self).items():
            if name not in outdated:
                vars(copy).setdefault(name, value)
        return copy

    @cached_property
    def K(self) -> Array:
        """The intrinsics alone, which unlike `camera` need no image."""
        return self.decoder.K()

    @cached_property
    def lens(self) -> Lens | None:
        """The distortion that goes with `K`, or `None` for a pinhole."""
        return self.decoder.lens()

    @cached_property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        for image in (self.changes.get("stored_depth"), self.changes.get("rgb")):
            if image is not None:
                return image.shape[0], image.shape[1]
        return self.decoder.shape()

    @property
    def camera(self) -> Camera:
        return Camera(self.K, self.shape[1], self.shape[0], self.lens)

    @cached_property
    def T_cam_world(self) -> Pose | None:
        return self.decoder.T_cam_world()

    @cached_property
    def believed(self) -> "StoredFrame":
        """Its `K` and `T_cam_world` are what the calibration says: the truth, except along a calibration axis."""
        calibration = self.meta.get("believed")
        if not calibration:
            return self
        return StoredFrame.from_members(self.key, {"camera.json": to_json(calibration)}, shape=self.shape)

    @cached_property
    def rgb(self) -> Image | None:
        return self.decoder.rgb()

    def half_grey(self) -> Array | None:
        """Brightness at half the size."""
        if "rgb" in self.changes:
            return images.half_grey(self.changes["rgb"])
        if self.colour_member is None:
            return None
        if "rgb" in vars(self) and ".jp" not in self.colour_member and vars(self)["rgb"].shape[:2] == self.shape:
            return images.half_grey(vars(self)["rgb"])  # Only a JPEG decodes to other values at half its size.
        return self.decoder.half_grey(self.shape)

    @cached_property
    def stored_depth(self) -> Array | None:
        """(H, W) uint16, as in the file. A file of floating-point numbers is rounded to the finest steps that fit."""
        return self.decoder.stored_depth()

    @cached_property
    def depth_scale(self) -> float:
        """Millimetres per unit of `stored_depth`."""
        return self.decoder.depth_scale()

    @property
    def stated_depth_scale(self) -> float:
        """Millimetres per unit of the depth file."""
        step = self.decoder.depth_step()
        if step == 1:
            return self.depth_scale
        return float(f"{self.depth_scale / step:.15g}")

    @cached_property
    def float_depth(self) -> Depth | None:
        """(H, W) float32 metres, where the dataset holds unrounded depth too."""
        return self.decoder.float_depth()

    @cached_property
    def sensor_depth(self) -> Array | None:
        """(H, W) uint16 in the units of `stored_depth`, where the dataset holds a simulated stereo camera's too."""
        return self.decoder.sensor_depth()

    @cached_property
    def obj_ids(self) -> list[int]:
        return self.decoder.obj_ids()

    @cached_property
    def instance_ids(self) -> list[int]:
        """As a `bop` export stores them, or else by place."""
        return self.decoder.instance_ids()

    @cached_property
    def poses(self) -> Array:
        """`T_cam_obj` of every instance: (N, 4, 4)."""
        return self.decoder.poses()

    @cached_property
    def amodal_masks(self) -> list[Mask] | None:
        return self.decoder.amodal_masks()

    @cached_property
    def visible_masks(self) -> list[Mask] | None:
        return self.decoder.visible_masks()

    @cached_property
    def info(self) -> list[InfoRecord] | None:
        return self.decoder.info()

    @cached_property
    def meta(self) -> dict[str, Any]:
        """What posegen sampled for this frame. Empty in other people's data."""
        return self.decoder.meta()

    @property
    def rig(self) -> RigRecord | None:
        """Its place among the cameras of a rig that posegen built."""
        return msgspec.convert(self.meta.get("rig"), RigRecord | None)

    @property
    def members(self) -> Mapping[str, bytes]:
        """Its files as they are stored, without the changes."""
        return self.decoder.members

    @property
    def colour_member(self) -> str | None:
        return self.decoder.colour_member

    @property
    def depth_member(self) -> str | None:
        return self.decoder.depth_member

    @property
    def kinds(self) -> set[str]:
        """The members' names without suffix or number: rgb, depth, mask_visib and so on."""
        return {name.partition(".")[0].partition("/")[0] for name in self.members}


def image_of(key: str) -> tuple[int, int]:
    """The ids of a frame's scene and image."""
    scene, _, image = key.partition("_")
    if not (scene.isdecimal() and image.isdecimal()):
        raise InputError(f'frame "{key}" is not named <scene>_<image>, as BOP-WebDataset requires. Rename its members.')
    return int(scene), int(image)


def frame_key(scene_id: int, image_id: int) -> str:
    """The name of a frame, as in BOP-WebDataset."""
    return f"{scene_id:06d}_{image_id:06d}"


def shifted_key(key: str, scene_offset: int) -> str:
    """The name of a frame whose scene's id is larger by so much."""
    if not scene_offset:
        return key
    scene, image = image_of(key)
    return frame_key(scene + scene_offset, image)


def instant_of(frame: StoredFrame) -> object:
    """A value that the frames of one instant share: a rig's scene and instant, or else the key."""
    rig = frame.rig
    return frame.key if rig is None else (image_of(frame.key)[0], rig.instant)
