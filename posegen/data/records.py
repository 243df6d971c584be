"""BOP's JSON records, with its key names and its millimetres."""

import re
from typing import Annotated, Any, Self

from msgspec import Meta, Struct

from posegen.errors import CorruptData
from posegen.geometry.arrays import Box
from posegen.geometry.lens import Lens, lens_of
from posegen.geometry.masks import Mask, union
from posegen.runtime.limits import MAX_IMAGE_SIDE

Nine = Annotated[list[float], Meta(min_length=9, max_length=9)]
Three = Annotated[list[float], Meta(min_length=3, max_length=3)]
Pixels = Annotated[int, Meta(ge=-(1 << 53), le=1 << 53)] | float
Four = Annotated[list[Pixels], Meta(min_length=4, max_length=4)]
SensorName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}\Z")]
InstanceId = Annotated[int, Meta(ge=0, le=65535)]
Side = Annotated[int, Meta(ge=1, le=MAX_IMAGE_SIDE)]

LENS_NAMES = {"opencv": "OpenCV", "fisheye": "OpenCVFisheye", "realsense": "ModifiedBrownConrady", "fov": "FOV"}


class Unsupported(CorruptData):
    """Data that is whole, but lacks what is needed to use it, or is of a kind that posegen does not read."""


class LensRecord(Struct):
    """BOP's cam_model. Its parameters are fx, fy, cx and cy, and then the distortion's."""

    projection_params: Annotated[list[float], Meta(min_length=3)]
    projection_model_type: str = "PinholePlane"
    skew: float = 0.0

    def lens(self) -> Lens | None:
        """The distortion, or `None` for a pinhole. Raises `ValueError` if it is of no model that posegen has."""
        name = self.projection_model_type.lower()
        coefficients = self.projection_params[4:]
        model = next((model for model, own in LENS_NAMES.items() if own.lower() == name), None)
        if len(self.projection_params) >= 4:
            if model is not None:
                return lens_of(model, coefficients)
            if re.search("pinhole|linear|opencv", name) and "fisheye" not in name and not any(coefficients):
                return None
        known = ", ".join(["PinholePlane", *LENS_NAMES.values()])
        raise ValueError(f"the model {self.projection_model_type[:40]!r} is not one of {known}")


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


class RigRecord(Struct):
    """The `rig` of meta.json. A scene's frames of one instant are numbered in a row, in the order of `cameras`."""

    cameras: Annotated[list[SensorName], Meta(min_length=1, max_length=64)]
    camera: SensorName  # this frame's
    instant: Annotated[int, Meta(ge=0)]
    depth_camera: SensorName | None = None


class MetaRecord(Struct):
    """The keys of meta.json that posegen reads back."""

    instances: list[_InstanceRecord] = []
    sampled: dict[str, Any] = {}
    believed: CameraRecord | None = None
    rig: RigRecord | None = None
    mono: bool = False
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
