"""Finds BOP's list of targets, and holds a dataset to it. A dropped target would raise the score."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from posegen.errors import InputError
from posegen.formats.dataset import Dataset
from posegen.formats.results import Image


@dataclass
class Shortfall:
    """What a targets file lists and the dataset lacks."""

    images: list[Image] = field(default_factory=list)
    labels: Counter[tuple[Image, int]] = field(default_factory=Counter)  # by image and object

    def refuse(self, listed: Path, dataset: Dataset) -> None:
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


def own_targets(dataset: Dataset) -> Path | None:
    """BOP's targets file, where all scenes are of one dataset's test split."""
    scenes = [part.path for part in dataset.parts]
    # A scene may be a link into the dataset, or a link in the dataset to another disk.
    for folders in ({scene.absolute().parent for scene in scenes}, {scene.resolve().parent for scene in scenes}):
        split = folders.pop()
        path = split.parent / "test_targets_bop19.json"
        if not folders and split.name.startswith("test") and path.is_file():
            return path
    return None
