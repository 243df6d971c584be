"""What every format is given, and the few things that several of them write."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from posegen.data.dataset import Dataset
from posegen.data.frame import Frame
from posegen.data.instance import Instance
from posegen.data.model_writing import copy_model, copy_textures
from posegen.data.models import MODELS_INFO, Models
from posegen.data.records import RigRecord
from posegen.data.stored import image_of
from posegen.errors import InputError
from posegen.formats import images
from posegen.formats.jsonfiles import to_json
from posegen.geometry.arrays import MM, Array, Depth


@dataclass(frozen=True)
class Plan:
    """What to export, and where."""

    dataset: Dataset
    out: Path
    names: dict[int, str]  # of the chosen objects, in the order of their ids
    splits: list[str]
    min_visibility: float
    min_pixels: int
    xyz: bool
    skipped: frozenset[tuple[str, str, int]]  # the labels that are off: their part's path, frame's key and instance
    sensor_depth: bool = False  # whether it takes the place of the exact depth
    keypoints: str = "surface"  # of yolo-pose

    def keeps(self, instance: Instance) -> bool:
        """Whether the instance is of a chosen object, and shows enough to be exported."""
        if instance.obj_id not in self.names or instance.visib_fract < self.min_visibility:
            return False
        return not self.min_pixels or instance.visible.count >= self.min_pixels


@dataclass(frozen=True)
class ExportEntry:
    """A frame's entry in an export: the frame, its chosen instances, and where it goes."""

    frame: Frame
    instances: list[Instance]
    split: str
    number: int  # its place in the dataset
    rig: RigRecord | None  # if all cameras of its rig are exported

    @property
    def scene_id(self) -> int:
        return image_of(self.frame.key)[0]

    @property
    def image_id(self) -> int:
        return image_of(self.frame.key)[1]

    @property
    def size(self) -> dict[str, int]:
        """The image's width and height, by name."""
        height, width = self.frame.stored.shape
        return {"width": width, "height": height}

    @property
    def seen(self) -> list[Instance]:
        """The chosen instances that show at least one pixel."""
        return [instance for instance in self.instances if instance.visible.count]

    @cached_property
    def colour_file(self) -> tuple[str, bytes]:
        """The colour image's suffix and bytes, with no second lossy compression."""
        name = self.frame.stored.colour_member or ""
        if name.startswith("rgb."):
            return name[3:].replace("jpeg", "jpg"), self.frame.stored.members[name]
        return ".png", self.colour_png()

    @property
    def is_mono(self) -> bool:
        """Whether `colour_file` has one channel."""
        return bool(self.frame.meta.get("mono"))

    def colour_png(self) -> bytes:
        """The colour image as a PNG file of three channels."""
        members = self.frame.stored.members
        if "rgb.png" in members and not self.is_mono:
            return members["rgb.png"]
        return images.encode_png(self.frame.rgb)

    def depth_in(self, step_mm: float) -> Array:
        """The depth as uint16 in steps of this size, with 0 for what does not fit."""
        stored = self.frame.stored
        if stored.stored_depth is not None and self.frame.has_exact_depth and step_mm == stored.depth_scale:
            return stored.stored_depth
        if self.frame.depth is None:
            raise InputError(f"this format needs depth, which frame {self.frame.key} lacks. Choose another.")
        return _in_steps(self.frame.depth, step_mm)

    def exact_depth_png(self, step_mm: float) -> bytes | None:
        """What an export of a stereo camera's depth keeps beside it, to be validated by. Others need none."""
        if not self.frame.takes_sensor_depth or self.frame.exact_depth is None:
            return None
        return images.encode_png(_in_steps(self.frame.exact_depth, step_mm))


def _in_steps(depth: Depth, step_mm: float) -> Array:
    from posegen.formats.depth import quantise  # It brings numba, which the parent does without.

    return quantise(depth, 1 / (step_mm * MM))


@dataclass(frozen=True)
class Format:
    """Workers `write` runs of whole scenes. `finish` takes what they return, in order and as it comes."""

    write: Callable[[Plan, Iterator[ExportEntry]], Any]
    finish: Callable[[Plan, Iterator[Any]], None]
    default_val: float = 0.0
    default_visibility: float = 0.0
    default_pixels: int = 0
    check_installed: Callable[[], None] | None = None  # refuses if a library that the format needs is missing
    pinhole_only: bool = False  # whether its readers take K for the whole camera
    holds_depth: bool = True
    one_camera: bool = False  # whether it cannot hold a rig's cameras together


def detection_format(
    write: Callable[[Plan, Iterator[ExportEntry]], Any], finish: Callable[[Plan, Iterator[Any]], None], val: float = 0.0
) -> Format:
    """A format for detectors, which should not be taught what nobody could see. BOP's targets show 10% too."""
    return Format(write, finish, val, default_visibility=0.1, default_pixels=10, holds_depth=False)


def put(path: Path, data: bytes) -> None:
    """Write a file, and make its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def link(source: str | Path, target: str | Path) -> None:
    """Make a hard link, or a copy where the file system has no hard links or no more of them."""
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    try:
        Path(target).hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


def write_json_list(out: BinaryIO, rows: Iterable[bytes]) -> None:
    """Write encoded values as a JSON list, without holding them all in memory."""
    out.write(b"[")
    for index, row in enumerate(rows):
        if index:
            out.write(b",\n")
        out.write(row)
    out.write(b"]")


def pinhole_parameters(K: Array) -> dict[str, float]:
    """The focal lengths and the principal point, by name."""
    (fx, _, cx), (_, fy, cy), _ = K.tolist()
    return {"fx": fx, "fy": fy, "cx": cx, "cy": cy}


def chosen_models(plan: Plan) -> Iterator[tuple[int, Models]]:
    """The id of each chosen object, with the first models that hold it."""
    missing = list(plan.names)
    for part in range(len(plan.dataset.parts)):
        if not missing:
            break
        models = plan.dataset.models(part)
        yield from ((obj_id, models) for obj_id in missing if obj_id in models)
        missing = [obj_id for obj_id in missing if obj_id not in models]


def write_models(plan: Plan, folder: Path) -> None:
    """Write the chosen objects as a BOP models folder."""
    folder.mkdir(parents=True)
    info = {obj_id: copy_model(models, obj_id, folder) for obj_id, models in chosen_models(plan)}
    for source in {part.models_folder for part in plan.dataset.parts if part.models_folder}:
        copy_textures(source, folder, plan.names)
    put(folder / MODELS_INFO, to_json(dict(sorted(info.items())), 1))
