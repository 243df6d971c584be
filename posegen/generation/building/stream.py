"""`posegen.stream`: fresh, validated frames without end, and without files."""

import math
import os
import sys
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posegen.data.catalogue import Catalogue
from posegen.data.frame import Frame
from posegen.data.load import noise_from
from posegen.data.models import MODELS_INFO, Models
from posegen.data.stored import StoredFrame
from posegen.errors import DataRejected
from posegen.formats.model_ply import model_name
from posegen.generation.building.batches import BatchResult, batches, run_batch
from posegen.generation.building.crack_limit import CrackLimit, lasting_cracks_note
from posegen.generation.building.job import Job, plan
from posegen.generation.building.pool import make_pool
from posegen.generation.objects.cache import cache_folder
from posegen.generation.objects.prepare import PreparedObject
from posegen.generation.objects.sources import find_sources
from posegen.recipe.loading import load_recipe
from posegen.recipe.schema import Recipe
from posegen.runtime.progress import bar
from posegen.runtime.store import LazyFiles
from posegen.validation.checking.colour import ColourEvidence, colour_fault

if TYPE_CHECKING:
    from posegen.data.noise import DepthNoise

_BATCH_FRAMES = 20
_POOLED = 250  # frames that the colour check judges together


def stream(
    recipe: str | os.PathLike[str] | Recipe | None = None,
    *,
    start: int = 0,
    depth_noise: "DepthNoise | bool" = False,
    progress: bool = False,
    **settings: Any,
) -> Iterator[Frame]:
    """Yield the frames that `build` would write, from the index `start` on. Closing the iterator ends its workers.

    It takes a recipe, `progress` and settings as `build` does. It ends only if `n` is among the settings;
    a recipe's own `n` is ignored.

    Raises:
        DataRejected: A frame failed validation, or the GL driver left cracks in too many. No frame of that batch is
            yielded.
    """
    loaded = load_recipe(recipe, **settings)
    sources, noise, count = find_sources(loaded), noise_from(depth_noise), settings.get("n")

    def frames() -> Generator[Frame, None, None]:
        with tempfile.TemporaryDirectory() as spare, make_pool(loaded, sources) as workers:
            job = plan(loaded, sources, cache_folder(Path(spare)), workers, progress)
            catalogue, colour = Catalogue(Models(None, _shipped_files(job))), list[ColourEvidence]()
            indices = range(start, start + count if count else sys.maxsize)
            limit = CrackLimit(job.frames_per_scene)
            for result in workers.map(run_batch, batches(job, indices, _BATCH_FRAMES, None)):
                colour = (colour + result.tally.colour)[-_POOLED:]
                if result.tally.failed:
                    raise _rejection(result)
                limit.add(result.indices, result.cracks, result.driver.name)
                if len(colour) == _POOLED and (what := colour_fault(colour)):
                    raise DataRejected(f"the colour images are {what}. Check the recipe's lighting and exposure.")
                yield from (
                    Frame(StoredFrame.from_members(key, members), catalogue, noise) for key, members in result.frames
                )

    def counted() -> Iterator[Frame]:
        with closing(frames()) as samples, bar(None, "streaming", count or math.inf, "frame", progress) as meter:
            for sample in samples:
                meter.update()
                yield sample

    return counted()


def _rejection(result: BatchResult) -> DataRejected:
    first = next(iter(result.tally.failed.values()))
    note = lasting_cracks_note(result.cracks, len(result.tally.failed), result.driver.name)
    return DataRejected(f"frame {first.key} failed validation: {first.failures[0]}. Build it for a diagnosis.{note}")


def _shipped_files(job: Job) -> LazyFiles:
    """What a shard's first member would hold."""
    readers = {model_name(model.obj_id): partial(_ply_of, model) for model in job.models}
    return LazyFiles({MODELS_INFO: partial(job.models_info, {model.obj_id for model in job.models}), **readers})


def _ply_of(model: PreparedObject) -> bytes:
    return model.shipped_file(".ply") or b""
