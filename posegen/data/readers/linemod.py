"""Reads LINEMOD_preprocessed: a folder for each object, with BOP's records in gt.yml and info.yml."""

import re
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from posegen.data.readers.base import Part
from posegen.data.readers.converted import (
    ConvertedFolder,
    Members,
    find_meshes,
    foreground_member,
    image_members,
    sources_by_number,
)
from posegen.data.readers.files import by_stem, decoding
from posegen.errors import CorruptData
from posegen.formats.jsonfiles import to_json
from posegen.runtime.text import count_of

_KEPT_TABLES = 4  # A process opens a folder once for each of its slices.


class LinemodFolder(ConvertedFolder):
    """The index of a folder such as data/01."""

    title = "LINEMOD_preprocessed"
    signs = "data/01/gt.yml, info.yml and rgb/, with models/obj_01.ply"
    colour_folder = "rgb"

    def __init__(self, part: Part) -> None:
        super().__init__(part)
        self._labels = {} if part.ignore_labels else self._table("gt.yml")
        self._cameras = self._table("info.yml")
        self._colour = _by_number(self.path / "rgb")
        self._depth = _by_number(self.path / "depth")
        self._masks = _by_number(self.path / "mask")
        self.kinds |= {kind for kind, files in (("rgb", self._colour), ("depth", self._depth)) if files}

        present = self._colour.keys() | self._depth.keys()
        absent = self._labels.keys() - present
        if 0 < len(present) < len(self._labels) / 2:  # It is an excerpt, as a BOP scene may be.
            self.notes.append(f"{len(absent)} labelled images have no files, and were not checked.")
        else:
            present |= absent
        self.set_frames(map(str, present))
        if crowded := sum(self._label_count(image_id) > 1 for image_id in self._masks):
            self.notes.append(f"{count_of(crowded, 'frame')} with several labels and one mask, which was not used.")
        elif self._masks:
            self.kinds.add("mask_visib")

    @classmethod
    def find(cls, folder: Path, depth: int, models: Path | None) -> list[Part]:
        if not (folder / "gt.yml").exists():
            return []
        return [Part(cls, folder, models or find_meshes(folder, levels=2))]

    @classmethod
    def with_objects(cls, parts: list[Part], models_given: bool) -> list[Part]:
        objects = sources_by_number(parts[0].models_folder)
        return [replace(part, objects=objects) for part in parts]

    def members(self, name: str) -> Members:
        image_id = int(name)
        members = image_members(self._colour.get(image_id), self._depth.get(image_id))
        if image_id in self._labels:
            members["gt.json"] = partial(to_json, self._labels[image_id] or [])
        camera = self._cameras.get(image_id)
        if isinstance(camera, dict):
            members["camera.json"] = partial(to_json, {"depth_scale": 1.0} | camera)
        if self._masks and self._label_count(image_id) == 1:
            members |= foreground_member(self._masks.get(image_id, self.path / "mask" / f"{image_id:04d}.png"))
        return members

    def _label_count(self, image_id: int) -> int:
        labels = self._labels.get(image_id)
        return len(labels) if isinstance(labels, list) else 0

    def _table(self, name: str) -> dict[int, Any]:
        path = self.path / name
        try:
            status = path.stat()
            return _read_table(path, status.st_mtime_ns, status.st_size)
        except OSError as error:
            self.damage.append(f"{name} cannot be read ({error.strerror})")
        except CorruptData as error:
            self.damage.append(str(error).removeprefix(f"{self.path}/"))
        return {}


@lru_cache(_KEPT_TABLES)
def _read_table(path: Path, modified: int, size: int) -> dict[int, Any]:
    from posegen.formats.yamlfiles import MAX_YAML_BYTES, from_yaml

    with decoding(path, MAX_YAML_BYTES) as data:
        table = from_yaml(data)
        if not isinstance(table, dict) or not all(_is_id(str(key)) for key in table):
            raise ValueError("it is not a table of image ids")
        return {int(key): value for key, value in table.items()}


def _by_number(folder: Path) -> dict[int, Path]:
    """Images are named 0000.png or 0.png."""
    return {int(stem): path for stem, path in by_stem(folder).items() if _is_id(stem)}


def _is_id(text: str) -> bool:
    return bool(re.fullmatch("0*[0-9]{1,6}", text))
