"""Finds the shards or scene folders, and the models, behind the paths that a user gives."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from posegen.errors import InputError
from posegen.formats.frame import Frame
from posegen.formats.manifest import MANIFEST
from posegen.formats.models import Models, holds_models
from posegen.formats.scenewise import SceneFolder, sensors
from posegen.formats.shards import Shard

PathArg = str | os.PathLike[str]
Paths = PathArg | Iterable[PathArg]
_ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# These count only in a name that has none of the words above.
_LOOSE_ROLES = {
    **dict.fromkeys(("dev", "devel", "development"), "val"),
    **dict.fromkeys(("eval", "evaluation", "holdout", "heldout"), "test"),
}


@dataclass(frozen=True)
class Part:
    """A shard or a scene folder. It is only an address, cheap to send to a worker."""

    path: Path
    models_folder: Path | None
    sensor: str | None = None  # None for a shard
    unlabelled: bool = False  # whether a scene without labels counts

    def open(self) -> Shard | SceneFolder:
        return Shard(self.path) if self.sensor is None else SceneFolder(self.path, self.sensor, self.unlabelled)

    def models(self, reader: Shard | SceneFolder) -> Models:
        return Models(self.models_folder, reader.embedded if isinstance(reader, Shard) else {})


class Dataset:
    """The parts of all splits and sensors in order, a few of them open at a time. `selection` chooses among them."""

    def __init__(self, paths: Paths, models: PathArg | None = None) -> None:
        self.paths = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
        given = None if models is None else Path(models)
        if given is not None and not holds_models(given):
            raise InputError(f"--models {given} holds no obj_000001.ply or the like. Give a BOP models folder.")
        found = [part for path in self.paths for part in _parts(path, given)]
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
    def reader(self) -> Callable[[int], Shard | SceneFolder]:
        return lru_cache(4)(lambda index: self.parts[index].open())

    @cached_property
    def models(self) -> Callable[[int], Models]:
        return lru_cache(4)(lambda index: self.parts[index].models(self.reader(index)))

    def neighbour(self, part: int, index: int, step: int) -> Frame:
        """The frame `step` places on, going round from the dataset's end to its start."""
        index += step
        while index < 0:
            part = (part - 1) % len(self.parts)
            index += len(self.reader(part).keys)
        while index >= len(self.reader(part).keys):
            index -= len(self.reader(part).keys)
            part = (part + 1) % len(self.parts)
        return self.reader(part).frame(index)


def role_of(name: str) -> str | None:
    """What a name such as train_pbr or puck-val says that its frames are for: train, val or test."""
    words = [re.sub("(set|data|split)s?$", "", word) for word in re.findall("[a-z]+", name.lower())]
    return next((roles[word] for roles in (_ROLES, _LOOSE_ROLES) for word in words if word in roles), None)


def find_models(folder: Path, levels: int) -> Path | None:
    """`models`, else `models_<type>`, else a resampled `models_eval`, in this folder or one above."""
    for root in (folder, *folder.resolve().parents[:levels]):
        candidates = sorted(root.glob("models*"), key=lambda path: (path.name.endswith("_eval"), path.name))
        if found := next((path for path in candidates if holds_models(path)), None):
            return found
    return None


def _parts(path: Path, models: Path | None) -> list[Part]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give shards, a dataset folder or a BOP dataset.")
    if path.is_file():
        if path.suffix != ".tar":
            raise InputError(f"{path} is not a .tar shard. Give shards, or the folder of a dataset.")
        # A models folder further up may be another dataset's, unless this shard was set aside by a build.
        return [Part(path, models or find_models(path.parent, int(path.resolve().parent.name == "rejected")))]
    for depth, pattern in enumerate(("", "*", "*/*")):
        folders = [path] if not pattern else [sub for sub in sorted(path.glob(pattern)) if sub.is_dir()]
        folders = [sub for sub in folders if not any(name[0] == "." for name in sub.relative_to(path).parts)]
        parts = [Part(sub, models or find_models(sub, 2), sensor) for sub in folders for sensor in sensors(sub)]
        for sub in folders if depth < 2 else []:
            shards = [shard for shard in sorted(sub.glob("*.tar")) if shard.name[0] != "."]
            found = models or (find_models(sub, int(not (sub / MANIFEST).exists())) if shards else None)
            parts += [Part(shard, found) for shard in shards]
        if parts and depth == 1:  # One split may be shards, and another scene folders.
            taken = {folder for part in parts for folder in (part.path, part.path.parent)}
            others = [sub for sub in folders if sub not in taken and role_of(sub.name)]
            parts += [part for sub in others for part in _parts(sub, models)]
        if parts:
            return parts
    return []
