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
from posegen.data.models import MODELS_INFO, model_id
from posegen.data.stored import image_of
from posegen.errors import InputError
from posegen.formats import images
from posegen.formats.jsonfiles import to_json
from posegen.geometry.arrays import MM, Array
from posegen.geometry.extent import measure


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

    def keeps(self, instance: Instance) -> bool:
        if instance.obj_id not in self.names or instance.visib_fract < self.min_visibility:
            return False
        return not self.min_pixels or instance.visible.count >= self.min_pixels


@dataclass(frozen=True)
class ExportFrame:
    """A frame to export, with its chosen instances."""

    frame: Frame
    instances: list[Instance]
    split: str
    number: int  # its place in the dataset

    @property
    def ids(self) -> tuple[int, int]:
        """Its scene and image."""
        return image_of(self.frame.key)

    @property
    def seen(self) -> list[Instance]:
        return [instance for instance in self.instances if instance.visible.count]

    @cached_property
    def colour_file(self) -> tuple[str, bytes]:
        """The suffix and bytes, with no second compression."""
        name = self.frame.stored.colour_member or ""
        if name.startswith("rgb."):
            return name[3:].replace("jpeg", "jpg"), self.frame.stored.members[name]
        return ".png", self.colour_png()

    def colour_png(self) -> bytes:
        members = self.frame.stored.members
        return members["rgb.png"] if "rgb.png" in members else images.encode_png(self.frame.rgb)

    def depth_in(self, step_mm: float) -> Array:
        """uint16 in steps of this size, with 0 for what does not fit."""
        frame = self.frame.stored
        if frame.stored_depth is not None and self.frame.noise is None and step_mm == frame.depth_scale:
            return frame.stored_depth
        if self.frame.depth is None:
            raise InputError(f"this format needs depth, which frame {self.frame.key} lacks. Choose another.")
        from posegen.formats.depth import quantise  # It brings numba, which the parent does without.

        return quantise(self.frame.depth, 1 / (step_mm * MM))


@dataclass(frozen=True)
class Format:
    """Workers `write` runs of whole scenes. `finish` takes what they return, in order and as it comes."""

    write: Callable[[Plan, Iterator[ExportFrame]], Any]
    finish: Callable[[Plan, Iterator[Any]], None]
    default_val: float = 0.0
    default_visibility: float = 0.0
    default_pixels: int = 0


def detection_format(
    write: Callable[[Plan, Iterator[ExportFrame]], Any], finish: Callable[[Plan, Iterator[Any]], None], val: float = 0.0
) -> Format:
    """A format for detectors, which should not be taught what nobody could see. BOP's targets show 10% too."""
    return Format(write, finish, val, default_visibility=0.1, default_pixels=10)


def put(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def link(source: str | Path, target: str | Path) -> None:
    """A second name for a file, or a copy where the file system has no hard links or no more of them."""
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    try:
        Path(target).hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


def write_json_list(out: BinaryIO, rows: Iterable[bytes]) -> None:
    """A list of encoded values, never all in memory."""
    out.write(b"[")
    for index, row in enumerate(rows):
        out.writelines((b",\n" if index else b"", row))
    out.write(b"]")


def write_models(plan: Plan, folder: Path) -> None:
    """The chosen objects as a BOP models folder."""
    folder.mkdir(parents=True)
    info: dict[int, dict[str, Any]] = {}
    for part in range(len(plan.dataset.parts)):
        if len(info) == len(plan.names):
            break
        models = plan.dataset.models(part)
        for obj_id in (obj_id for obj_id in plan.names if obj_id not in info and obj_id in models):
            for name, data in models.as_ply(obj_id).items():
                put(folder / name, data)
            known = models.info.get(obj_id, {})
            info[obj_id] = known if "diameter" in known else measure(models[obj_id]) | known
    # Textures may have any name.
    for source in {part.models_folder for part in plan.dataset.parts if part.models_folder}:
        for file in (file for file in source.iterdir() if file.suffix.lower() in (".png", ".jpg", ".jpeg")):
            if model_id(f"{file.stem}.ply") in (None, *plan.names) and not (folder / file.name).exists():
                shutil.copyfile(file, folder / file.name)
    put(folder / MODELS_INFO, to_json(dict(sorted(info.items())), 1))
