"""Finds the shards or scene folders behind the paths that a user gives."""

import os
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from pathlib import Path

from posegen.data.models import Models, holds_models
from posegen.data.readers import READERS
from posegen.data.readers.base import Part, Reader
from posegen.data.readers.webdataset import Shard
from posegen.data.roles import role_of
from posegen.data.stored import StoredFrame
from posegen.errors import InputError
from posegen.runtime.store import PathArg as PathArg
from posegen.runtime.store import store_of

Paths = PathArg | Iterable[PathArg]

_OPEN_PARTS = 4
_DEEPEST = 2  # A BOP root holds splits, which hold scenes.


class Dataset:
    """The parts of all splits and sensors in order, a few of them open at a time. `selection` chooses among them."""

    def __init__(self, paths: Paths, models: PathArg | None = None) -> None:
        self.paths = as_paths(paths)
        models_folder = None if models is None else Path(models)
        if models_folder is not None and not holds_models(models_folder):
            raise InputError(f"--models {models_folder} holds no obj_000001.ply or the like. Give a BOP models folder.")
        found = [part for path in self.paths for part in _find_parts(path, models_folder)]
        self.parts = list({(part.path.resolve(), part.sensor): part for part in found}.values())

    def __getstate__(self) -> dict[str, object]:
        return {"paths": self.paths, "parts": self.parts}

    def model_sources(self) -> list[int]:
        """The parts to ask for all models: one for each models folder, and each that has none."""
        return list({part.models_folder or part.path: number for number, part in enumerate(self.parts)}.values())

    def only(self, numbers: Iterable[int]) -> "Dataset":
        """Some of the parts, which are cheaper to send to a worker than all."""
        some = Dataset([])
        some.parts = [self.parts[number] for number in numbers]
        return some

    def with_parts(self, parts: Iterable[Part]) -> "Dataset":
        """The same paths, narrowed to these parts."""
        some = Dataset([])
        some.paths = self.paths
        some.parts = list(parts)
        return some

    def around(self, part: int) -> "Dataset":
        """That part first, and then only those that hold its frames' near neighbours."""
        return self.only(dict.fromkeys((part + step) % len(self.parts) for step in (0, 1, 2, -2, -1)))

    @cached_property
    def reader(self) -> Callable[[int], Reader]:
        """Call it with a part's number."""
        return lru_cache(_OPEN_PARTS)(lambda number: self.parts[number].open())

    @cached_property
    def models(self) -> Callable[[int], Models]:
        """Call it with a part's number."""
        return lru_cache(_OPEN_PARTS)(lambda number: self.parts[number].models(self.reader(number)))

    def neighbour(self, part: int, index: int, step: int) -> StoredFrame:
        """The frame `step` places on, going round from the dataset's end to its start."""
        index += step
        while index < 0:
            part = (part - 1) % len(self.parts)
            index += len(self.reader(part).keys)
        while index >= len(self.reader(part).keys):
            index -= len(self.reader(part).keys)
            part = (part + 1) % len(self.parts)
        return self.reader(part).frame(index)


def as_paths(paths: Paths) -> list[Path]:
    """An argument that takes one path or several, as a list."""
    if isinstance(paths, str | os.PathLike):
        return [Path(paths)]
    return [Path(path) for path in paths]


def _find_parts(path: Path, models: Path | None) -> list[Part]:
    """The parts that lie least deep below the path."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give shards, a dataset folder or a BOP dataset.")
    if path.is_file():
        if path.suffix != ".tar":
            raise InputError(f"{path} is not a .tar shard. Give shards, or the folder of a dataset.")
        return [Shard.named(path, models)]
    folders = [path]
    for depth in range(_DEEPEST + 1):
        if depth:
            folders = [below for folder in folders for below in _subfolders(folder)]
        parts = [part for layout in READERS for folder in folders for part in layout.find(folder, depth, models)]
        if parts and depth == 1:  # One split may be shards, and another scene folders.
            taken = {folder for part in parts for folder in (part.path, part.path.parent)}
            others = [folder for folder in folders if folder not in taken and role_of(folder.name)]
            parts += [part for folder in others for part in _find_parts(folder, models)]
        if parts:
            return parts
    return []


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in store_of(folder).list(folder, "*") if path.is_dir() and not path.name.startswith(".")]
