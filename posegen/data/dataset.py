"""Finds the shards or scene folders behind the paths that a user gives."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

from posegen.data.manifest import MANIFEST
from posegen.data.model_sources import named_meshes
from posegen.data.models import Models, holds_models
from posegen.data.patterns import expanded
from posegen.data.readers import READERS
from posegen.data.readers.base import Part, Reader
from posegen.data.readers.converted import ConvertedFolder
from posegen.data.readers.webdataset import Shard
from posegen.data.roles import role_of
from posegen.data.stored import StoredFrame
from posegen.errors import InputError
from posegen.runtime.store import PathArg as PathArg
from posegen.runtime.store import as_path, store_of

Paths = PathArg | Iterable[PathArg]

_OPEN_PARTS = 4
_DEEPEST = 2  # A BOP root holds splits, which hold scenes.
_DEEPEST_OF_OTHERS = 5
_BOP_LAYOUTS = [layout for layout in READERS if not issubclass(layout, ConvertedFolder)]
_OTHER_LAYOUTS = [layout for layout in READERS if issubclass(layout, ConvertedFolder)]
_NO_MODELS = "--models {} is not a folder with obj_000001.ply or the like. Give the folder of the dataset's meshes."


class Dataset:
    """The parts of all splits and sensors in order, a few of them open at a time. `selection` chooses among them."""

    def __init__(self, paths: Paths, models: PathArg | None = None) -> None:
        self.paths = as_paths(paths)
        models_folder = None if models is None else as_path(models)
        if models_folder is not None and not named_meshes(models_folder):
            store_of(models_folder).require_access(models_folder)
            raise InputError(_NO_MODELS.format(models_folder))
        found = [part for path in self.paths for part in _find_parts(path, models_folder)]
        # A build whose shards are all missing is a dataset, and `verify` reports what it lacks.
        if self.paths and not found and not any((path / MANIFEST).exists() for path in self.paths):
            raise InputError(f"{self.paths[0]} holds no dataset that posegen reads. {known_layouts()}")
        distinct = {(part.path.resolve(), part.sensor): part for part in found}
        self.parts = _with_sensors(_numbered(list(distinct.values()), models_folder))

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

    def with_whole_shards(self) -> "Dataset":
        """The same parts, with all cameras of their rigs. Checksums and manifests are of whole shards."""
        return self.with_parts(part if part.layout.is_folder else replace(part, sensor="") for part in self.parts)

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
    """An argument that takes one path or several, as a list. Patterns are expanded."""
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    return [match for path in paths for match in expanded(as_path(path))]


def known_layouts() -> str:
    """Lines that say what is read, and by which files."""
    lines = [f"  {layout.title}: {layout.signs}" for layout in READERS]
    advice = "For any other, make frames with posegen.Frame.from_arrays in Python, and save them with posegen.write."
    return "\n".join(["It reads these layouts:", *lines, advice])


def _numbered(parts: list[Part], models: Path | None) -> list[Part]:
    """The parts in their order, once each layout has given ids to its scenes and objects."""
    layouts = dict.fromkeys(part.layout for part in parts)
    if models is not None and any(layout in _BOP_LAYOUTS for layout in layouts) and not holds_models(models):
        raise InputError(_NO_MODELS.format(models))
    done = {layout: iter(layout.numbered([p for p in parts if p.layout is layout], models)) for layout in layouts}
    return [next(done[part.layout]) for part in parts]


def _with_sensors(parts: list[Part]) -> list[Part]:
    """The parts, each of which knows the other sensors of its scene."""
    sensors = defaultdict(list)
    for part in parts:
        sensors[part.path].append(part.sensor)
    return [replace(part, sensors=tuple(sensors[part.path])) if len(sensors[part.path]) > 1 else part for part in parts]


def _find_parts(path: Path, models: Path | None) -> list[Part]:
    if not path.exists():
        store_of(path).require_access(path)
        raise InputError(f"{path} does not exist. Give shards, a dataset folder or a BOP dataset.")
    if path.is_file():
        if path.suffix != ".tar":
            raise InputError(
                f"{path} is not a .tar shard. Give shards, or the folder of a dataset. "
                "`posegen build --objects MESH` makes one."
            )
        return [Shard.named(path, models)]
    return _find_bop_parts(path, models) or _find_other_parts(path, models)


def _find_bop_parts(path: Path, models: Path | None) -> list[Part]:
    """The shards and scenes that lie least deep below the path."""
    folders = [path]
    for depth in range(_DEEPEST + 1):
        if depth:
            folders = [below for folder in folders for below in _subfolders(folder)]
        parts = [part for layout in _BOP_LAYOUTS for folder in folders for part in layout.find(folder, depth, models)]
        if parts and depth == 1:  # One split may be shards, and another scene folders.
            taken = {folder for part in parts for folder in (part.path, part.path.parent)}
            others = [folder for folder in folders if folder not in taken and role_of(folder.name)]
            parts += [part for folder in others for part in _find_bop_parts(folder, models)]
        if parts:
            return parts
    return []


def _find_other_parts(path: Path, models: Path | None) -> list[Part]:
    """The folders of another layout, at whatever depth each lies."""
    parts = list(_walk(path, 0, models))
    examples = {part.layout.title: part.path for part in reversed(parts)}
    if len(examples) > 1:  # Each would number its objects in its own way.
        listed = " and ".join(f"{title} in {folder}" for title, folder in sorted(examples.items()))
        raise InputError(f"{path} holds several datasets: {listed}. Give one of them.")
    return parts


def _walk(folder: Path, depth: int, models: Path | None) -> Iterator[Part]:
    for layout in _OTHER_LAYOUTS:
        if parts := layout.find(folder, depth, models):
            yield from parts
            if not layout.nests:
                return
            break
    if depth < _DEEPEST_OF_OTHERS:
        for below in _subfolders(folder):
            yield from _walk(below, depth + 1, models)


def _subfolders(folder: Path) -> list[Path]:
    return store_of(folder).list(folder, "[!.]*/")
