"""`posegen.stream`: fresh, validated frames without end, and without files."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posegen.building.batches import batches, run_batch
from posegen.building.crew import crew
from posegen.building.job import Job, plan
from posegen.config import Recipe
from posegen.errors import DataRejected
from posegen.formats.frame import Frame
from posegen.formats.models import MODELS_INFO, Models
from posegen.formats.ply import model_name
from posegen.objects.cache import cache_folder
from posegen.objects.sources import find_sources
from posegen.reading.catalogue import Catalogue
from posegen.reading.load import noise_from
from posegen.reading.sample import Sample
from posegen.recipe import load_recipe
from posegen.validation.colour import Evidence, colour_fault

if TYPE_CHECKING:
    from posegen.reading.noise import DepthNoise

_BATCH_FRAMES = 20
_POOLED = 250  # frames that the colour check judges together


def stream(
    recipe: str | os.PathLike[str] | Recipe | None = None,
    *,
    start: int = 0,
    depth_noise: "DepthNoise | bool" = False,
    **settings: Any,
) -> Iterator[Sample]:
    """Yield the frames that `build` would write, from the index `start` on. Closing the iterator ends its workers.

    It takes the arguments of `build`. It ends only if `n` is among them; a recipe's own `n` is ignored.

    Raises:
        DataRejected: A frame failed validation. No frame of its batch is yielded.
    """
    loaded = load_recipe(recipe, **settings)
    sources, noise, count = find_sources(loaded), noise_from(depth_noise), settings.get("n")

    def frames() -> Iterator[Sample]:
        with tempfile.TemporaryDirectory() as spare, crew(loaded, sources) as workers:
            job = plan(loaded, sources, cache_folder(Path(spare)), workers)
            catalogue, colour = Catalogue(Models(None, _ShippedFiles(job))), list[Evidence]()
            indices = range(start, start + count if count else sys.maxsize)
            for result in workers.map(run_batch, batches(job, indices, _BATCH_FRAMES, None)):
                colour = (colour + result.tally.colour)[-_POOLED:]
                for failed in result.tally.failed.values():
                    raise DataRejected(
                        f"frame {failed.key} failed validation: {failed.failures[0]}. Build it for a diagnosis."
                    )
                if len(colour) == _POOLED and (what := colour_fault(colour)):
                    raise DataRejected(f"the colour images are {what}. Check the recipe's lighting and exposure.")
                yield from (Sample(Frame(key, members), catalogue, noise) for key, members in result.frames)

    return frames()


class _ShippedFiles(Mapping[str, bytes]):
    """What a shard's first member would hold."""

    def __init__(self, job: Job) -> None:
        self._job, self._models = job, {model_name(model.obj_id): model for model in job.models}

    def __getitem__(self, name: str) -> bytes:
        if name == MODELS_INFO:
            return self._job.models_info({model.obj_id for model in self._job.models})
        return self._models[name].shipped_file(".ply") or b""

    def __iter__(self) -> Iterator[str]:
        return iter([MODELS_INFO, *self._models])

    def __len__(self) -> int:
        return 1 + len(self._models)
