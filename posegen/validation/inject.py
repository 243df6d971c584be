"""`posegen.inject`: a copy of a dataset with one known fault, and checksums that do not give it away."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from posegen.errors import InputError
from posegen.formats.dataset import Dataset, Part, PathArg
from posegen.formats.frame import Frame
from posegen.formats.staging import staged
from posegen.validation.rewrite import rewrite
from posegen.validation.scan import worker_count
from posegen.validation.variants import FAULTS, Target, Variant
from posegen.workers import Workers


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
    if name not in FAULTS:
        raise InputError(f'no fault "{name}". Valid ids: {", ".join(FAULTS)}.')
    if chosen and chosen not in FAULTS[name]:
        raise InputError(f'{name} has no variant "{chosen}". Valid ones: {", ".join(FAULTS[name])}.')
    if not 0 < strength <= 100:
        raise InputError("--strength must lie above 0 and at most at 100.")
    variant, dataset = FAULTS[name][chosen or next(iter(FAULTS[name]))], Dataset(source, models)
    with staged(Path(out), *dataset.paths) as draft, Workers(workers or worker_count(dataset)) as pool:
        contents, rng = list(pool.map(_contents, dataset.parts)), np.random.default_rng(seed)
        counts, obj_ids = [count for count, _ in contents], sorted({i for _, ids in contents for i in ids})
        if not any(counts):
            raise InputError(f"{source} holds no frames. Give shards or a BOP dataset.")
        if variant.model and not obj_ids:
            raise InputError(f"{source} has no models. Give their folder with --models DIR.")
        hit = np.split(rng.permutation(sum(counts)).argsort() < (frames or sum(counts)), np.cumsum(counts)[:-1])
        maps = {obj_id: variant.model(rng, strength) for obj_id in obj_ids} if variant.model else {}
        edits = [_Damage(variant, obj_ids, strength, (seed, part), own) for part, own in enumerate(hit)]
        if not maps and not any(edit.changes(dataset.around(part)) for part, edit in enumerate(edits)):
            raise InputError(f"{fault} changes nothing in {source}. Choose another fault, or other data.")
        rewrite(dataset, draft, edits, maps, pool, progress)
    return Path(out)


def _contents(part: Part) -> tuple[int, list[int]]:
    """Its number of frames, and its models' ids."""
    if (reader := part.open()).damage:
        raise InputError(f"{part.path} is damaged: {reader.damage[0]}. Inject into a whole dataset.")
    return len(reader.keys), part.models(reader).ids()


@dataclass(frozen=True)
class _Damage:
    """That of one part."""

    variant: Variant
    obj_ids: list[int]
    strength: float
    seed: tuple[int, int]
    hit: Collection[bool]  # for each frame

    def __call__(self, dataset: Dataset) -> Iterator[Frame]:
        rng = np.random.default_rng(self.seed)
        for index, hit in enumerate(self.hit):
            frame, previous = dataset.reader(0).frame(index), partial(dataset.neighbour, 0, index, -1)
            yield (hit and self.variant.frame(Target(frame, previous, self.obj_ids, self.strength, rng))) or frame

    def changes(self, dataset: Dataset) -> bool:
        """Both are encoded anew, so that only their values can differ."""
        pairs = ((faulty, dataset.reader(0).frame(index)) for index, faulty in enumerate(self(dataset)))
        return any(
            faulty.encode() != frame.replace(**{name: getattr(frame, name) for name in faulty.changes}).encode()
            for (faulty, frame), hit in zip(pairs, self.hit, strict=True)
            if hit
        )
