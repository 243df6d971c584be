"""`posegen.preview`: a contact sheet of a recipe's first scenes, without a dataset."""

import os
import tempfile
from pathlib import Path
from typing import Unpack

from msgspec.structs import replace

from posegen.data.frame import Frame
from posegen.data.stored import StoredFrame
from posegen.errors import InputError
from posegen.formats.outputs import check_outputs
from posegen.generation.building.batches import Batch, run_batch
from posegen.generation.building.job import Job
from posegen.generation.building.output import default_folder
from posegen.generation.building.planning import plan
from posegen.generation.building.pool import make_pool
from posegen.generation.building.stream import catalogue_of, rejection
from posegen.generation.objects.cache import cache_folder
from posegen.generation.objects.sources import find_sources
from posegen.geometry.arrays import Image
from posegen.pages.sheet import posed_picture, sheet_kind, write_sheet
from posegen.recipe.keys import RecipeKeys
from posegen.recipe.loading import load_recipe
from posegen.recipe.schema import Recipe
from posegen.runtime.progress import bar
from posegen.runtime.store import PathArg, as_path
from posegen.validation.viewing.shapes import box_and_axes

_PICTURES = 12
_FEWEST_SCENES = 3


def preview(
    recipe: str | os.PathLike[str] | Recipe | None = None,
    sheet: PathArg | None = None,
    *,
    progress: bool = False,
    **settings: Unpack[RecipeKeys],
) -> Path:
    """Draw one view of each of the first scenes that `build` would make, validate it, and write a contact sheet.

    Args:
        recipe: A TOML file, or a `Recipe`. Nothing is written into its `out`.
        sheet: The PNG file. By default it is <dataset>-preview.png in the working folder.
        progress: Show a bar on standard error.
        settings: Any keys of a recipe, as in `build`.

    Returns:
        The sheet's path.

    Raises:
        InputError: The recipe cannot be used, or another kind of file has the sheet's name.
        DataRejected: A frame failed validation.
    """
    loaded = load_recipe(recipe, **settings)
    sources = find_sources(loaded)
    folder = as_path(loaded.out or default_folder([spec.source for spec in loaded.objects] or [loaded.scene]))
    path = Path(sheet or f"{folder.resolve().name}-preview.png")
    if path.suffix != ".png":
        raise InputError(f"{path} cannot be a contact sheet, which is a PNG file. End its name in .png.")
    check_outputs((path, sheet_kind(path)))
    pictures = []
    # Each picture has a scene of its own, and so costs as much as several frames of a build.
    with tempfile.TemporaryDirectory() as spare, make_pool(loaded, sources, 4 * _PICTURES) as workers:
        job = plan(replace(loaded, n=_PICTURES), sources, cache_folder(Path(spare)), workers, progress)
        catalogue = catalogue_of(job)
        tasks = _batches(job)
        for result in bar(workers.map(run_batch, tasks), "previewing", len(tasks), "scene", progress):
            if result.tally.failed:
                raise rejection(result)
            pictures += [_picture(Frame(StoredFrame.from_members(*frame), catalogue)) for frame in result.frames]
    write_sheet(path, pictures)
    return path


def _batches(job: Job) -> list[Batch]:
    """One view of each scene, by every camera of a rig. The views are spread over those that a scene has."""
    scenes = max(_PICTURES // job.sensors, _FEWEST_SCENES)
    views = job.frames_per_scene // job.sensors
    batches = []
    for scene in range(scenes):
        start = scene * job.frames_per_scene + scene * views // scenes * job.sensors
        batches.append(Batch(job, range(start, start + job.sensors), None))
    return batches


def _picture(frame: Frame) -> Image:
    shown = sorted((instance for instance in frame.instances if instance.visible.count), key=lambda i: -i.visib_fract)
    return posed_picture(frame.rgb, [box_and_axes(instance) for instance in shown])
