"""`posegen.inject`: a copy of a dataset with one known fault, and checksums that do not give it away."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from posegen.data.dataset import Dataset, PathArg
from posegen.data.encoding import encode_frame
from posegen.data.readers.base import Part, Reader
from posegen.data.stored import StoredFrame
from posegen.errors import InputError, choose
from posegen.geometry.arrays import Array
from posegen.runtime.staging import staged
from posegen.runtime.workers import Workers
from posegen.validation.rewriting.model_copies import ModelEdit
from posegen.validation.rewriting.rewrite import rewrite
from posegen.validation.rewriting.variants import VARIANTS, Target, Variant
from posegen.validation.scanning.scan import worker_count


def inject(
    fault: str,
    source: PathArg,
    out: PathArg,
    *,
    models: PathArg | None = None,
    strength: float = 1.0,
    frames: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = False,
) -> Path:
    """Write a copy of a dataset with one fault in it.

    Args:
        fault: A fault id, or `id:variant`.
        strength: Scales the faults that have a size.
        frames: Damage only this many frames, drawn at random. Faults of the models hit all frames.
    """
    name, _, chosen = fault.partition(":")
    variants = VARIANTS[choose("fault", name, VARIANTS)]
    variant = variants[choose(f"variant of {name}", chosen or next(iter(variants)), variants)]
    if not 0 < strength <= 100:
        raise InputError("--strength must lie above 0 and at most at 100.")
    dataset = Dataset(source, models)
    with staged(Path(out), *dataset.paths) as draft, Workers(workers or worker_count(dataset)) as pool:
        parts, rng = range(len(dataset.parts)), np.random.default_rng(seed)
        if not any(_whole(dataset, part).keys for part in parts):
            raise InputError(f"{source} holds no frames. Give shards or a BOP dataset.")
        obj_ids = sorted({obj_id for part in dataset.model_sources() for obj_id in dataset.models(part).ids()})
        if variant.model and not obj_ids:
            raise InputError(f"{source} has no models. Give their folder with --models DIR.")
        hit: Sequence[Array | None] = [None] * len(parts)
        if frames is not None:
            counts = list(pool.map(_count, dataset.parts))
            hit = np.split(rng.permutation(sum(counts)).argsort() < frames, np.cumsum(counts)[:-1])
        maps = {obj_id: variant.model(rng, strength) for obj_id in obj_ids} if variant.model else {}
        edits = [_Damage(variant, obj_ids, strength, (seed, part), hit[part]) for part in parts]
        if not maps and not any(edit.changes(dataset.around(part)) for part, edit in enumerate(edits)):
            raise InputError(f"{fault} changes nothing in {source}. Choose another fault, or other data.")
        rewrite(dataset, draft, edits, ModelEdit(maps), pool, progress)
    return Path(out)


def _count(part: Part) -> int:
    return len(part.open().keys)


def _whole(dataset: Dataset, part: int = 0) -> Reader:
    if (reader := dataset.reader(part)).damage:
        raise InputError(f"{reader.path} is damaged: {reader.damage[0]}. Inject into a whole dataset.")
    return reader


@dataclass(frozen=True)
class _Damage:
    """Applies one fault to one shard or scene."""

    variant: Variant
    obj_ids: list[int]
    strength: float
    seed: tuple[int, int]
    hit: Array | None  # for each frame, unless all are

    def __call__(self, dataset: Dataset, notes: list[str]) -> Iterator[StoredFrame]:
        return (faulty or frame for frame, faulty in self._pairs(dataset))

    def changes(self, dataset: Dataset) -> bool:
        """Both are encoded anew, so that only their values can differ."""
        return any(
            encode_frame(faulty)
            != encode_frame(frame.replace(**{name: getattr(frame, name) for name in faulty.changes}))
            for frame, faulty in self._pairs(dataset)
            if faulty
        )

    def _pairs(self, dataset: Dataset) -> Iterator[tuple[StoredFrame, StoredFrame | None]]:
        rng, reader = np.random.default_rng(self.seed), _whole(dataset)
        for index, frame in enumerate(map(reader.frame, range(len(reader.keys)))):
            target = Target(frame, partial(dataset.neighbour, 0, index, -1), self.obj_ids, self.strength, rng)
            yield frame, self.variant.frame(target) if self.hit is None or self.hit[index] else None
