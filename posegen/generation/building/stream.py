"""`posegen.stream`: fresh, validated frames without end, and without files."""

import itertools
import math
import os
import sys
import tempfile
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from posegen.data.catalogue import Catalogue
from posegen.data.frame import Frame
from posegen.data.load import noise_from
from posegen.data.models import MODELS_INFO, Models
from posegen.data.stored import StoredFrame, instant_of
from posegen.errors import DataRejected, InputError
from posegen.formats.model_ply import model_name
from posegen.generation.building.batches import BatchResult, batches, run_batch
from posegen.generation.building.crack_limit import CrackLimit, lasting_cracks_note
from posegen.generation.building.job import Job
from posegen.generation.building.planning import plan
from posegen.generation.building.pool import make_pool
from posegen.generation.objects.cache import cache_folder
from posegen.generation.objects.sources import ObjectSource, find_sources
from posegen.recipe.keys import RecipeKeys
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
    sensor_depth: bool = False,
    progress: bool = False,
    **settings: Unpack[RecipeKeys],
) -> Generator[Frame, None, None]:
    """Yield the frames that `build` would write, without files. Closing the iterator ends its workers.

    Args:
        recipe: A TOML file, or a `Recipe`. Its own `n` is ignored.
        start: The index of the first frame.
        depth_noise: Add a depth sensor's noise to each frame, as `load` does.
        sensor_depth: Give each frame's `depth` the stereo camera's, which `depth_sensor` stores, and not the exact one.
        progress: Show a bar on standard error.
        settings: Any keys of a recipe, as in `build`. The stream ends only if `n` is among them.

    Raises:
        DataRejected: A frame failed validation, or the GL driver left cracks in too many. No frame of that batch is
            yielded.
    """
    loaded = load_recipe(recipe, **settings)
    sources = find_sources(loaded)
    if sensor_depth and loaded.depth_sensor is None:
        raise InputError(
            'sensor depth needs a stereo camera. Add depth_sensor = "d435" (or d415 or d405) to the recipe.'
        )
    as_frame = partial(Frame, noise=noise_from(depth_noise, sensor_depth=sensor_depth), sensor_depth=sensor_depth)
    count = settings.get("n")
    indices = range(start, start + count if count else sys.maxsize // 2)
    return _counted(_frames(loaded, sources, indices, as_frame, progress), count or math.inf, progress)


def _counted(frames: Generator[Frame, None, None], total: float, shown: bool) -> Generator[Frame, None, None]:
    with closing(frames), bar(None, "streaming", total, "frame", shown) as progress:
        for frame in frames:
            progress.update()
            yield frame


def _frames(
    recipe: Recipe, sources: list[ObjectSource], indices: range, as_frame: Callable[..., Frame], progress: bool
) -> Generator[Frame, None, None]:
    with tempfile.TemporaryDirectory() as spare, make_pool(recipe, sources) as workers:
        job = plan(recipe, sources, cache_folder(Path(spare)), workers, progress)
        catalogue = catalogue_of(job)
        limit = CrackLimit(job.frames_per_scene)
        colour: list[ColourEvidence] = []
        # A frame's `views` need its whole instant, though `start` or `n` may cut into one.
        whole = range(indices.start - indices.start % job.sensors, indices.stop + -indices.stop % job.sensors)
        numbers = itertools.count(whole.start)
        for result in workers.map(run_batch, batches(job, whole, _BATCH_FRAMES, None)):
            if result.tally.failed:
                raise rejection(result)
            limit.add(result.indices, result.cracks, result.driver.name)
            colour = (colour + result.tally.colour)[-_POOLED:]
            fault = colour_fault(colour) if len(colour) == _POOLED else None
            if fault:
                raise DataRejected(f"a colour image is {fault}. Check the recipe's lighting and exposure.")
            stored = (StoredFrame.from_members(key, members) for key, members in result.frames)
            for _, instant in itertools.groupby(stored, instant_of):
                together = list(instant)
                for each in together:
                    if next(numbers) in indices:
                        yield as_frame(each, catalogue, find_views=partial(_views, together, as_frame))


def _views(instant: list[StoredFrame], as_frame: Callable[..., Frame], frame: Frame) -> dict[str, Frame]:
    frames = [as_frame(each, frame.catalogue, find_views=partial(_views, instant, as_frame)) for each in instant]
    return {each.sensor: each for each in [*frames, frame]}


def rejection(result: BatchResult) -> DataRejected:
    """The error for a batch in which a frame failed validation."""
    first = next(iter(result.tally.failed.values()))
    note = lasting_cracks_note(result.cracks, len(result.tally.failed), result.driver.name)
    return DataRejected(f"frame {first.key} failed validation: {first.failures[0]}. Build it for a diagnosis.{note}")


def catalogue_of(job: Job) -> Catalogue:
    """The models that a shard's first member would hold."""
    plys = {model_name(obj.obj_id): obj.shipped_ply for obj in job.objects}
    return Catalogue(Models(None, LazyFiles({MODELS_INFO: job.models_info, **plys})))
