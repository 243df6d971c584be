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
from posegen.validation.edits import fields_of
from posegen.validation.fault_list import FAULTS
from posegen.validation.optics import rig_size
from posegen.validation.rewriting.model_copies import ModelEdit
from posegen.validation.rewriting.rewrite import open_original, require_writable, rewrite
from posegen.validation.rewriting.variants import VARIANTS, FaultTarget, Variant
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
    """Write a copy of a dataset with one fault in it. The original is only read.

    Args:
        fault: A fault id such as "units", or an id and a variant such as "units:centimetres". `posegen inject --help`
            lists them.
        source: A shard, a dataset folder, or a BOP root, split or scene.
        out: The folder to create for the copy.
        models: The BOP models folder, where the dataset has none or others are to be used.
        strength: Scales the faults that have a size. It lies above 0 and at most at 100.
        frames: Damage only this many frames, drawn at random. Faults of the models hit all frames.
        seed: Seeds the choice of frames, and the directions of random shifts and turns.
        workers: Processes; by default, as many cores as the data can keep busy.
        progress: Show a bar on standard error.

    Returns:
        The path of the copy.

    Raises:
        InputError: The fault is unknown, needs data that the source lacks, or would change nothing.
    """
    variant = _variant_named(fault)
    if not 0 < strength <= 100:
        raise InputError("--strength must lie above 0 and at most at 100.")
    dataset = open_original(source, models)
    require_writable(dataset)
    with staged(Path(out), *dataset.paths) as draft, Workers(workers or worker_count(dataset)) as pool:
        parts = range(len(dataset.parts))
        rng = np.random.default_rng(seed)
        if not any(_undamaged_reader(dataset, part).keys for part in parts):
            raise InputError(f"{source} holds no frames. Give shards or a BOP dataset.")
        obj_ids = sorted({obj_id for part in dataset.model_sources() for obj_id in dataset.models(part).ids()})
        if variant.model and not obj_ids:
            raise InputError(f"{source} has no models. Give their folder with --models DIR.")
        hit: Sequence[Array | None] = [None] * len(parts)
        if frames is not None:
            hit = _draw_frames(list(pool.map(_frame_count, dataset.parts)), frames, rng)
        maps = {obj_id: variant.model(rng, strength) for obj_id in obj_ids} if variant.model else {}
        edits = [_PartInjection(variant, obj_ids, strength, (seed, part), hit[part]) for part in parts]
        if not maps and not any(edit.changes_anything(dataset.around(part)) for part, edit in enumerate(edits)):
            raise InputError(f"{fault} changes nothing in {source}. Choose another fault, or other data.")
        rewrite(dataset, draft, edits, ModelEdit(maps), pool, progress)
    return Path(out)


def _variant_named(fault: str) -> Variant:
    fault_id, _, name = fault.partition(":")
    names = FAULTS[choose("fault", fault_id, FAULTS)].variants
    return VARIANTS[fault_id][choose(f"variant of {fault_id}", name or names[0], names)]


def _frame_count(part: Part) -> int:
    return len(part.open().keys)


def _draw_frames(frame_counts: list[int], wanted: int, rng: np.random.Generator) -> list[Array]:
    """Draw frames from all parts alike, and return for each part which of its frames were drawn."""
    drawn = rng.permutation(sum(frame_counts)).argsort() < wanted
    return np.split(drawn, np.cumsum(frame_counts)[:-1])


def _undamaged_reader(dataset: Dataset, part: int) -> Reader:
    reader = dataset.reader(part)
    if reader.damage:
        raise InputError(f"{reader.path} is damaged: {reader.damage[0]}. Inject into a whole dataset.")
    return reader


@dataclass(frozen=True)
class _PartInjection:
    """Applies one fault to one shard or scene."""

    variant: Variant
    obj_ids: list[int]
    strength: float
    seed: tuple[int, int]
    hit: Array | None  # whether each frame gets the fault, or None if all do

    def __call__(self, dataset: Dataset, notes: list[str]) -> Iterator[StoredFrame]:
        return (faulty or frame for frame, faulty in self._pairs(dataset))

    def changes_anything(self, dataset: Dataset) -> bool:
        """Whether any frame would differ. Both are encoded anew, so that only their values can."""
        for frame, faulty in self._pairs(dataset):
            if faulty and encode_frame(faulty) != encode_frame(frame.replace(**fields_of(frame, faulty.changes))):
                return True
        return False

    def _pairs(self, dataset: Dataset) -> Iterator[tuple[StoredFrame, StoredFrame | None]]:
        """Yield each frame of the dataset's first part, with its faulty copy if it gets one."""
        rng = np.random.default_rng(self.seed)
        reader = _undamaged_reader(dataset, 0)
        for index in range(len(reader.keys)):
            frame = reader.frame(index)
            if self.hit is not None and not self.hit[index]:
                yield frame, None
                continue
            previous = partial(dataset.neighbour, 0, index, -rig_size(frame))
            yield frame, self.variant.frame(FaultTarget(frame, previous, self.obj_ids, self.strength, rng))
