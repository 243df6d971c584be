"""Counts and names a dataset's frames. Damage is listed, and what can be read stays readable."""

import bisect
import itertools
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from posegen.data.dataset import Dataset
from posegen.data.manifest import read_key_index, read_manifest
from posegen.data.readers.base import Part
from posegen.data.selection import sensors_of, split_of, splits
from posegen.data.shards import shard_name
from posegen.errors import CorruptData
from posegen.runtime.progress import bar

Place = tuple[int, int]  # a part, and a frame's index in it


class Listing:
    """The frames of a dataset, numbered through all its parts."""

    def __init__(self, dataset: Dataset, progress: bool = False, with_keys: bool = False) -> None:
        """Set `with_keys` if all `keys` will be needed, so that no part is opened twice."""
        self._with_keys = with_keys
        self.dataset = dataset
        self.warnings: list[str] = []
        self.unfinished: list[Path] = []  # folders whose builds have not ended
        self._progress = progress
        self._several_splits = len(splits(dataset)) > 1
        self._several_sensors = len(sensors_of(dataset)) > 1

    @property
    def name(self) -> str:
        """The name of the dataset's folder or shard."""
        return self.dataset.paths[0].resolve().name.removesuffix(".tar")

    def caption(self, part: Part, key: str) -> str:
        """A frame's key, with its split and sensor where there are several, since keys repeat among those."""
        if self._several_splits:
            key = f"{split_of(part)}/{key}"
        if self._several_sensors and part.sensor:
            key += f", {part.sensor[1:]}"
        return key

    def place(self, number: int) -> Place:
        return place_of(self.starts, number)

    @property
    def total(self) -> int:
        return self.starts[-1]

    @cached_property
    def starts(self) -> list[int]:
        """The number of each part's first frame, and then the total. A manifest saves opening the shards."""
        listed = self._listed_counts
        if self._with_keys:
            counts = [len(keys) for keys in self.keys]
        else:
            counts = [
                (not part.sensor and listed.get(part.path)) or len(self._read_keys(part)) for part in self.dataset.parts
            ]
        return [0, *itertools.accumulate(counts)]

    @cached_property
    def keys(self) -> list[list[str]]:
        """The keys of each part. An index beside the shards saves opening them."""
        indexed: dict[Path, list[str]] = defaultdict(list)
        for folder in self._folders_of_shards():
            by_shard = defaultdict(list)
            with suppress(CorruptData):  # The shards alone are enough.
                for key, shard in read_key_index(folder).items():
                    by_shard[shard].append(key)
            indexed |= {folder / shard_name(shard): keys for shard, keys in by_shard.items()}
        parts = bar(self.dataset.parts, "listing", len(self.dataset.parts), "part", self._progress)
        return [(not part.sensor and indexed[part.path]) or self._read_keys(part) for part in parts]

    def _read_keys(self, part: Part) -> list[str]:
        reader = part.open()
        self.warnings += damage_warnings(part, reader.damage)
        return reader.keys

    def _folders_of_shards(self) -> list[Path]:
        return list(dict.fromkeys(part.path.parent for part in self.dataset.parts if not part.layout.is_folder))

    @cached_property
    def _listed_counts(self) -> dict[Path, int]:
        counts = {}
        for folder in self._folders_of_shards():
            try:
                manifest = read_manifest(folder)
            except CorruptData as error:
                self.warnings.append(f"{error}.")
                continue
            if manifest is None:
                continue
            if not manifest.complete:
                self.unfinished.append(folder)
            for shard in manifest.shards:
                path = folder / shard.name
                counts[path] = shard.frames
                if folder in self.dataset.paths and not path.exists():
                    self.warnings.append(f"{path} is missing, though the manifest lists it.")
        return counts


def place_of(starts: list[int], number: int) -> Place:
    """Where a frame lies, given the number of each part's first frame."""
    part = bisect.bisect_right(starts, number) - 1
    return part, number - starts[part]


def damage_warnings(part: Part, damage: list[str]) -> list[str]:
    """A sentence for each thing that is wrong with a part's structure."""
    return [f"{part.path} is damaged: {text}." for text in damage]
