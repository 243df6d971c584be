"""Finds BOP's list of targets, and holds a dataset to it. A dropped target would raise the score."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from posegen.data.dataset import Dataset
from posegen.data.roles import role_of
from posegen.data.selection import sensors_of, split_path
from posegen.errors import InputError
from posegen.formats.results import ImageId

_TARGETS_FILES = ("*_targets_bop19.json", "*_targets_bop24.json")  # in order of preference


@dataclass
class Shortfall:
    """What a targets file lists and the dataset lacks."""

    images: list[ImageId] = field(default_factory=list)
    labels: Counter[tuple[ImageId, int]] = field(default_factory=Counter)  # by image and object

    def refuse(self, listed: Path, dataset: Dataset) -> None:
        """Raise an `InputError` if anything is lacking."""
        if self.images or self.labels:
            raise InputError(
                f"{dataset.paths[0]} lacks {self} that {listed} lists. Give the whole split and its own targets, "
                "or add --excerpt to score only what is there."
            )

    def __str__(self) -> str:
        lacking = []
        if self.images:
            scene, image = min(self.images)
            lacking.append(f"{len(self.images):,} of the images (the first is scene {scene}, image {image})")
        if self.labels:
            (scene, image), obj_id = min(self.labels)
            first = f"object {obj_id} in scene {scene}, image {image}"
            lacking.append(f"{self.labels.total():,} of the instances (the first is {first})")
        return " and ".join(lacking)


class _CocoInfo(msgspec.Struct):
    """Where a scene's COCO file says what wrote it."""

    description: str = ""


class _Coco(msgspec.Struct):
    """The head of a scene's COCO file."""

    info: _CocoInfo


def own_targets(dataset: Dataset) -> Path | None:
    """The targets file in the dataset's root that describes all of the chosen splits."""
    for root, chosen in _roots(dataset):
        present = {path.name for path in root.glob("*/") if not path.name.startswith(("models", "."))} | chosen
        for pattern in _TARGETS_FILES:
            for path in sorted(root.glob(pattern)):
                if chosen <= _splits_named(path.name.partition("_targets")[0], present):
                    return path
        # An export gives its targets this name, which bop_toolkit expects, even when it has no test split. In other
        # datasets they are those of a test split that was not downloaded.
        last = _splits_named("test", present) or _splits_named("val", present) or present
        path = root / ("test_targets_bop24.json" if sensors_of(dataset) else "test_targets_bop19.json")
        if path.is_file() and chosen <= last and _is_exported(dataset):
            return path
    return None


def targets_files(dataset: Dataset) -> list[str]:
    """The names of all targets files beside the dataset's splits, whichever split they describe."""
    roots = {folder.parent for folders in _split_folders(dataset) for folder in folders}
    return sorted({path.name for root in roots for path in root.glob("*_targets*.json")})


def _split_folders(dataset: Dataset) -> list[set[Path]]:
    """A scene may be a link into the dataset, or a link in the dataset to another disk. Both readings are given."""
    resolved = (replace(part, path=part.path.resolve()) for part in dataset.parts)
    return [set(map(split_path, dataset.parts)), set(map(split_path, resolved))]


def _roots(dataset: Dataset) -> Iterator[tuple[Path, set[str]]]:
    """The folder that holds all of the chosen splits, and their names."""
    for folders in _split_folders(dataset):
        roots = {folder.parent for folder in folders}
        if len(roots) == 1:
            yield roots.pop(), {folder.name for folder in folders}


def _splits_named(word: str, names: set[str]) -> set[str]:
    """The splits whose names start with the word or, if there are none, those of its role."""
    found = {name for name in names if name.lower().startswith(word.lower())}
    role = role_of(word)
    if not found and role:
        return {name for name in names if role_of(name) == role}
    return found


def _is_exported(dataset: Dataset) -> bool:
    for part in dataset.parts:
        with suppress(OSError, msgspec.DecodeError):
            coco = msgspec.json.decode((part.path / f"scene_gt_coco{part.sensor}.json").read_bytes(), type=_Coco)
            return coco.info.description.startswith("posegen_")
    return False
