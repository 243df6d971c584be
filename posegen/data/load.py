"""`posegen.load`: a dataset's frames, in order or at random."""

import bisect
import itertools
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from posegen.data.catalogue import Catalogue, ObjectModel
from posegen.data.dataset import Dataset, PathArg, Paths
from posegen.data.frame import Frame, require_sensor_depth
from posegen.data.manifest import read_key_index, read_manifest, warn_of_unfinished
from posegen.data.members import SENSOR_DEPTH
from posegen.data.merging import merged
from posegen.data.readers.base import Part, Reader
from posegen.data.selection import Split, select, sensor_name
from posegen.data.shards import shard_name
from posegen.data.stored import frame_key, image_of, instant_of
from posegen.errors import CorruptData, InputError
from posegen.runtime.store import LOCAL, store_of

if TYPE_CHECKING:
    from posegen.data.noise import DepthNoise

_FIX = "Copy it again, or rebuild it."
_OPEN_PARTS = 1024  # for random access; a shard's index takes about 50 kB
_PREFETCHED = 8  # frames at a time, from a bucket


def load(
    paths: Paths,
    *,
    split: Split = None,
    sensor: str | None = None,
    models: PathArg | None = None,
    depth_noise: "DepthNoise | bool" = False,
    sensor_depth: bool = False,
) -> "Frames":
    """Open shards, or a dataset in any layout that posegen reads. It does not verify them.

    Args:
        paths: One path or several. Builds of different seeds are merged, each with scene ids of its own.
        split: A split's name, several, or "all". It is needed where training and held-out splits lie together.
        sensor: The camera to take from a rig or from multi-sensor scenes. By default, all.
        models: The folder of the meshes, where the dataset has none.
        depth_noise: `True`, or a `DepthNoise`, gives each frame's `depth` the errors of a real sensor.
        sensor_depth: Give each frame's `depth` the stereo camera's, which `depth_sensor` stores, and not the exact one.
    """
    noise = noise_from(depth_noise, sensor_depth=sensor_depth)
    dataset = merged(open_dataset(paths, split, sensor, models))
    if sensor_depth:
        probe_sensor_depth(dataset)
    return Frames(dataset, noise, sensor_depth=sensor_depth)


def open_dataset(paths: Paths, split: Split, sensor: str | None, models: PathArg | None) -> Dataset:
    """The chosen parts, with the scene ids that they store."""
    dataset = Dataset(paths, models)
    if not dataset.parts:
        raise InputError(f"{dataset.paths[0] if dataset.paths else 'the list'} holds no shards.")
    warn_of_unfinished(dataset.paths)
    return select(dataset, split, sensor)


def probe_sensor_depth(dataset: Dataset) -> None:
    """Refuse a dataset without sensor depth, by a frame of each folder. `Frame.depth` refuses any later frame."""
    for part in {part.path.parent: part for part in dataset.parts}.values():
        reader = part.open()
        if reader.keys and not reader.damage:  # Reading reports that.
            require_sensor_depth(reader.frame(0), part.path)


def noise_from(depth_noise: "DepthNoise | bool", seed: int = 0, sensor_depth: bool = False) -> "DepthNoise | None":
    """The noise that an argument stands for. `True` is the default sensor."""
    if depth_noise and sensor_depth:
        raise InputError("sensor depth has noise of its own. Give --sensor-depth or --depth-noise, and not both.")
    if depth_noise is True:
        from posegen.data.noise import DepthNoise

        return DepthNoise(seed=seed)
    return depth_noise or None


class _ReaderCache:
    """The open parts and their models. A worker keeps one from task to task, and is never sent its contents."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.reader = lru_cache(_OPEN_PARTS)(_open_whole)
        self.catalogues: dict[Path, Catalogue] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _cache_named, (self.name,)


@lru_cache(1)
def _cache_named(name: str) -> _ReaderCache:
    return _ReaderCache(name)


def _open_whole(part: Part) -> Reader:
    reader = part.open()
    if reader.damage:
        raise CorruptData(f"{reader.path} is damaged: {reader.damage[0]}. {_FIX}")
    return reader


def _announced(reader: Reader, indices: Sequence[int]) -> Iterator[int]:
    """Yield the indices, each some time after the reader has been told of it."""
    reader.prefetch(indices[:_PREFETCHED])
    for start in range(0, len(indices), _PREFETCHED):
        stop = start + _PREFETCHED
        reader.prefetch(indices[stop : stop + _PREFETCHED])
        yield from indices[start:stop]


class Frames(Sequence[Frame]):
    """The frames of a dataset, as `load` returns them. Index it by position, slice or key, or iterate over it."""

    def __init__(
        self,
        dataset: Dataset,
        noise: "DepthNoise | None" = None,
        cache: _ReaderCache | None = None,
        sensor_depth: bool = False,
    ) -> None:
        self.dataset = dataset
        self.noise = noise
        self.sensor_depth = sensor_depth
        self._cache = cache or _ReaderCache(uuid.uuid4().hex)

    def __reduce__(self) -> tuple[Any, ...]:
        return Frames, (self.dataset, self.noise, self._cache, self.sensor_depth)

    def __len__(self) -> int:
        return self.starts[-1]

    def __iter__(self) -> Iterator[Frame]:
        for part in range(len(self.dataset.parts)):
            yield from self.of_part(part)

    @overload
    def __getitem__(self, where: int | str) -> Frame: ...
    @overload
    def __getitem__(self, where: slice) -> list[Frame]: ...
    def __getitem__(self, where: int | str | slice) -> Frame | list[Frame]:
        if isinstance(where, slice):
            return [self[position] for position in range(len(self))[where]]
        if isinstance(where, str):
            part = self._parts_by_key[where]
            keys = self._cached_reader(part).keys
            if where not in keys:
                raise CorruptData(f"{self.dataset.parts[part].path} lacks {where}, which its index puts there. {_FIX}")
            return self.at(part, keys.index(where))
        position = range(len(self))[where]
        part = bisect.bisect_right(self.starts, position) - 1
        return self.at(part, position - self.starts[part])

    def instants(self) -> Iterator[dict[str, Frame]]:
        """The frames of each instant together, by the names of their cameras. A lone camera's name is "default"."""
        parts = self.dataset.parts
        by_path = defaultdict(list)
        for number, part in enumerate(parts):
            by_path[part.path].append(number)
        for numbers in by_path.values():
            instants: dict[object, dict[str, Frame]] = defaultdict(dict)
            for frame in itertools.chain.from_iterable(map(self.of_part, numbers)):
                instants[instant_of(frame.stored)][frame.sensor] = frame
            for instant in list(instants):
                yield instants.pop(instant)

    def models(self) -> list[ObjectModel]:
        """All objects that have a model, by id."""
        found: dict[int, ObjectModel] = {}
        for part in self.dataset.model_sources():
            for model in self._catalogue(part, self._cached_reader(part)).all():
                other = found.setdefault(model.obj_id, model)
                if other is not model and not np.array_equal(other.mesh.bounds, model.mesh.bounds):
                    raise InputError(
                        f"object {model.obj_id} has two shapes in these datasets ({other.name} and {model.name}). "
                        "Build them with the same objects, in the same order."
                    )
        return [found[obj_id] for obj_id in sorted(found)]

    def at(self, part: int, index: int) -> Frame:
        """A frame of one shard or scene folder, whose index stays in memory."""
        return self._frame(part, self._cached_reader(part), index)

    def of_part(self, part: int, indices: Sequence[int] | None = None) -> Iterator[Frame]:
        """Frames of one shard or scene folder, by default all. Nothing is kept afterwards."""
        reader = self._open(part)
        if indices is None:
            indices = range(len(reader.keys))
        elif store_of(reader.path) is not LOCAL and list(indices) != sorted(indices):
            return (self._frame(part, reader, index) for index in _announced(reader, indices))
        return (self._frame(part, reader, index) for index in indices)

    def only(self, parts: range) -> "Frames":
        """The frames of some shards or scene folders."""
        return Frames(self.dataset.only(parts), self.noise, self._cache, self.sensor_depth)

    def distinct_keys(self) -> Iterator[tuple[int, list[str]]]:
        """Each part's number and keys. Files that name images by their ids need no two to be alike."""
        owners: dict[str, Path] = {}
        for number, part in enumerate(self.dataset.parts):
            keys = _open_whole(part).keys
            for key in keys:
                if key in owners:
                    raise InputError(
                        f"{owners[key]} and {part.path} both hold a frame {key}. Give one dataset, or one --split."
                    )
            owners |= dict.fromkeys(keys, part.path)
            yield number, keys

    @cached_property
    def starts(self) -> list[int]:
        """The position of each part's first frame, and then the total. A manifest saves opening the shards."""
        listed = self._listed_counts()
        counts = [listed.get((part.path, part.sensor)) or len(_open_whole(part).keys) for part in self.dataset.parts]
        return [0, *itertools.accumulate(counts)]

    def _listed_counts(self) -> dict[tuple[Path, str], int]:
        """The number of frames in each shard that a manifest lists."""
        counts = {}
        found = {part.path for part in self.dataset.parts}
        for folder in {part.path.parent for part in self.dataset.parts}:
            manifest = read_manifest(folder)
            if manifest is None:
                continue
            for shard in manifest.shards:
                path = folder / shard.name
                if path.parent in self.dataset.paths and path not in found and not path.exists():
                    raise CorruptData(
                        f"{path} is missing, though the manifest lists it. Copy it again, or load the others by name."
                    )
                counts[path, ""] = shard.frames
        return counts

    @cached_property
    def _parts_by_key(self) -> dict[str, int]:
        parts = self.dataset.parts
        folder = parts[0].path.parent
        numbers = {part.path.name: number for number, part in enumerate(parts) if part.path.parent == folder}
        as_stored = len(numbers) == len(parts) and not any(part.scene_offset or part.sensor for part in parts)
        if as_stored and (index := read_key_index(folder)):
            part_of = {shard: numbers[name] for shard in set(index.values()) if (name := shard_name(shard)) in numbers}
            return {key: part_of[shard] for key, shard in index.items() if shard in part_of}
        keys = {key: number for number in range(len(parts)) for key in self._open(number).keys}
        if len(keys) < len(self):
            raise InputError("some keys occur twice. Index by position, or load one dataset, split and sensor.")
        return keys

    def _open(self, part: int) -> Reader:
        return _open_whole(self.dataset.parts[part])

    def _cached_reader(self, part: int) -> Reader:
        return self._cache.reader(self.dataset.parts[part])

    def _catalogue(self, part: int, reader: Reader) -> Catalogue:
        """One for all the parts that share a models folder, so that jumping between them reloads no mesh."""
        address = self.dataset.parts[part]
        name = address.models_folder or address.path
        if name not in self._cache.catalogues:
            self._cache.catalogues[name] = Catalogue(address.models(reader))
        return self._cache.catalogues[name]

    def _frame(self, part: int, reader: Reader, index: int) -> Frame:
        if index >= len(reader.keys):
            raise CorruptData(f"{reader.path} has fewer frames than the manifest says. {_FIX}")
        return self._frame_of(self.dataset.parts[part], self._catalogue(part, reader), reader, index)

    def _frame_of(self, part: Part, catalogue: Catalogue, reader: Reader, index: int) -> Frame:
        stored = reader.frame(index)
        stored.decoder.origin = f"{reader.path}, frame {stored.key}, "
        sensor = part.sensor.removeprefix("_") if part.layout.is_folder else None
        # A folder has two kinds of depth only if it was exported with the stereo camera's as its own.
        sensor_depth = self.sensor_depth or (part.layout.is_folder and SENSOR_DEPTH in stored.members)
        return Frame(stored, catalogue, self.noise, sensor, partial(self._views, part), sensor_depth)

    def _views(self, part: Part, frame: Frame) -> dict[str, Frame]:
        """The frames of one's instant: its neighbours in a shard, or those of its key in the scene's other sensors."""
        rig = frame.stored.rig
        if rig is None:
            others = [replace(part, sensor=sensor) for sensor in part.sensors]
            places = {sensor_name(other): (other, frame.key) for other in others}
        else:
            scene, _ = image_of(frame.key)
            whole = replace(part, sensor="")
            numbered = enumerate(rig.cameras, rig.instant * len(rig.cameras))
            places = {name: (whole, frame_key(scene, image)) for image, name in numbered}
        views = {}
        for name, (address, key) in places.items():
            reader = self._cache.reader(address)
            if key in reader.keys:
                views[name] = self._frame_of(address, frame.catalogue, reader, reader.keys.index(key))
        return views | {frame.sensor: frame}
