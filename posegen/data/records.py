"""BOP's JSON records, with its key names and its millimetres."""

from typing import Annotated, Any, Self

from msgspec import Meta, Struct

from posegen.errors import CorruptData
from posegen.geometry.arrays import Box
from posegen.geometry.masks import Mask, union
from posegen.runtime.limits import MAX_IMAGE_SIDE

Nine = Annotated[list[float], Meta(min_length=9, max_length=9)]
Three = Annotated[list[float], Meta(min_length=3, max_length=3)]
Pixels = Annotated[int, Meta(ge=-(1 << 53), le=1 << 53)] | float
Four = Annotated[list[Pixels], Meta(min_length=4, max_length=4)]
InstanceId = Annotated[int, Meta(ge=0, le=65535)]
Side = Annotated[int, Meta(ge=1, le=MAX_IMAGE_SIDE)]


class Unsupported(CorruptData):
    """Data that is whole, but lacks what is needed to use it, or is of a kind that posegen does not read."""


class LensRecord(Struct):
    """BOP's cam_model. Its parameters are fx, fy, cx and cy, and then the distortion's."""

    projection_params: Annotated[list[float], Meta(min_length=3)]
    projection_model_type: str = "PinholePlane"

    @property
    def is_pinhole(self) -> bool:
        name = self.projection_model_type.lower()
        known = any(word in name for word in ("pinhole", "linear", "opencv")) and "fisheye" not in name
        return known and len(self.projection_params) >= 4 and not any(self.projection_params[4:])


class CameraRecord(Struct):
    """An entry of scene_camera.json."""

    cam_K: Nine | None = None
    cam_model: LensRecord | None = None
    depth_scale: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    cam_R_w2c: Nine | None = None
    cam_t_w2c: Three | None = None


class PoseRecord(Struct):
    """A label in scene_gt.json."""

    obj_id: Annotated[int, Meta(ge=0, le=999_999)]
    cam_R_m2c: Nine
    cam_t_m2c: Three
    instance_id: InstanceId | None = None


class _InstanceRecord(Struct):
    """An entry of the instances in meta.json."""

    instance_id: InstanceId


class MetaRecord(Struct):
    """The keys of meta.json that posegen reads back."""

    instances: list[_InstanceRecord] = []
    sampled: dict[str, Any] = {}
    believed: CameraRecord | None = None
    joint_angles: list[Annotated[float, Meta(ge=-1e3, le=1e3)]] = []


class RleRecord(Struct):
    """A mask in COCO's run-length code."""

    size: tuple[Side, Side]
    counts: list[int] | str


class InfoRecord(Struct, omit_defaults=True):
    """An entry of scene_gt_info.json."""

    bbox_obj: Four | None = None
    bbox_visib: Four | None = None
    px_count_all: Pixels | None = None
    px_count_valid: Pixels | None = None
    px_count_visib: Pixels | None = None
    visib_fract: float | None = None

    @classmethod
    def from_masks(cls, visible: Mask, amodal: Mask, valid: int, outside: int, canvas_box: Box) -> Self:
        """`valid` counts amodal pixels that have depth, and `outside` the silhouette's pixels beyond the image."""
        everything = amodal.count + outside
        return cls(
            bop_box(union(canvas_box, amodal.box)) if visible.count else [-1] * 4,
            bop_box(visible.box),
            everything,
            valid,
            visible.count,
            visible.count / everything if everything else 0.0,
        )


def bop_box(box: Box) -> list[float]:
    """x, y, width, height, where one pixel has the width 0 and no pixel gives -1 throughout."""
    x0, y0, x1, y1 = box
    if x1 <= x0:
        return [-1] * 4
    return [x0, y0, x1 - x0 - 1, y1 - y0 - 1]
