"""`posegen.load`: a dataset's frames, in order or at random."""

import bisect
import itertools
import json
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from posegen.errors import CorruptData, InputError
from posegen.formats.dataset import Dataset, PathArg, Paths
from posegen.formats.manifest import read_manifest
from posegen.formats.scenewise import SceneFolder
from posegen.formats.shards import Shard
from posegen.reading.catalogue import Catalogue
from posegen.reading.sample import Sample

if TYPE_CHECKING:
    from posegen.reading.noise import DepthNoise

_OPEN_PARTS = 1024  # for random access; a shard's index takes about half a megabyte


def load(paths: Paths, *, models: PathArg | None = None, depth_noise: "DepthNoise | bool" = False) -> "Frames":
    """Open shards, a dataset folder or any BOP dataset. It does not verify them.

    Args:
        models: The BOP models folder, where the dataset has none.
        depth_noise: `True`, or a `DepthNoise`, gives each frame's `depth` the errors of a real sensor.
    """
    dataset = Dataset(paths, models)
    if not dataset.parts:
        raise InputError(f"{dataset.paths[0] if dataset.paths else 'the list'} holds no shards or BOP scenes.")
    return Frames(dataset, noise_from(depth_noise))


def noise_from(depth_noise: "DepthNoise | bool", seed: int = 0) -> "DepthNoise | None":
    if depth_noise is True:
        from posegen.reading.noise import DepthNoise

        return DepthNoise(seed=seed)
    return depth_noise or None


class Frames(Sequence[Sample]):
    """Index it by position, slice or key, or iterate over it."""

    def __init__(self, dataset: Dataset, noise: "DepthNoise | None" = None) -> None:
        self.dataset, self.noise = dataset, noise
        self._kept = lru_cache(_OPEN_PARTS)(self._open)
        self._shared: dict[Path, Catalogue] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Frames, (self.dataset, self.noise)

    def __len__(self) -> int:
        return self.starts[-1]

    def __iter__(self) -> Iterator[Sample]:
        for part in range(len(self.dataset.parts)):
            yield from self.of_part(part)

    @overload
    def __getitem__(self, where: int | str) -> Sample: ...
    @overload
    def __getitem__(self, where: slice) -> list[Sample]: ...
    def __getitem__(self, where: int | str | slice) -> Sample | list[Sample]:
        if isinstance(where, slice):
            return [self[index] for index in range(len(self))[where]]
        if isinstance(where, str):
            part = self._parts_by_key[where]
            index = self._kept(part).keys.index(where)
        else:
            position = range(len(self))[where]
            part = bisect.bisect_right(self.starts, position) - 1
            index = position - self.starts[part]
        return self.at(part, index)

    def at(self, part: int, index: int) -> Sample:
        return self._sample(part, self._kept(part), index)

    def of_part(self, part: int, indices: Sequence[int] | None = None) -> Iterator[Sample]:
        """Frames of one shard or scene folder. Nothing is kept afterwards."""
        reader = self._open(part)
        return (
            self._sample(part, reader, index) for index in (range(len(reader.keys)) if indices is None else indices)
        )

    @cached_property
    def starts(self) -> list[int]:
        """The position of each part's first frame, and then the total. A manifest saves opening the shards."""
        parts = self.dataset.parts
        manifests = {folder: read_manifest(folder) for folder in {part.path.parent for part in parts}}
        listed = {
            folder / s.name: s.frames for folder, manifest in manifests.items() if manifest for s in manifest.shards
        }
        for path in (path for path in listed if path.parent in self.dataset.paths and not path.exists()):
            raise CorruptData(
                f"{path} is missing, though the manifest lists it. Copy it again, or load the others by name."
            )
        counts = (listed.get(part.path) or len(self._open(number).keys) for number, part in enumerate(parts))
        return [0, *itertools.accumulate(counts)]

    @cached_property
    def _parts_by_key(self) -> dict[str, int]:
        parts = self.dataset.parts
        index = parts[0].path.with_name("key_to_shard.json")
        numbers = {part.path.name: number for number, part in enumerate(parts) if part.path.parent == index.parent}
        if index.is_file() and len(numbers) == len(parts):
            found = (
                (key, numbers.get(f"shard-{shard:06d}.tar")) for key, shard in json.loads(index.read_bytes()).items()
            )
            return {key: part for key, part in found if part is not None}
        keys = {key: number for number in range(len(parts)) for key in self._open(number).keys}
        if len(keys) < len(self):
            raise InputError("some keys occur twice in these datasets. Index by position, or load one at a time.")
        return keys

    def _open(self, part: int) -> Shard | SceneFolder:
        reader = self.dataset.parts[part].open()
        if reader.damage:
            raise CorruptData(f"{reader.path} is damaged: {reader.damage[0]}. Copy it again, or rebuild it.")
        return reader

    def _catalogue(self, part: int, reader: Shard | SceneFolder) -> Catalogue:
        """One for all the parts that share a models folder, so that jumping between them reloads no mesh."""
        address = self.dataset.parts[part]
        name = address.models_folder or address.path
        if name not in self._shared:
            self._shared[name] = Catalogue(address.models(reader))
        return self._shared[name]

    def _sample(self, part: int, reader: Shard | SceneFolder, index: int) -> Sample:
        return Sample(reader.frame(index), self._catalogue(part, reader), self.noise)
