"""`posegen.build`: from a recipe to a validated dataset."""

import math
import os
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from posegen.building.batches import Batch, BatchResult, run_batch
from posegen.building.job import Job, plan
from posegen.building.output import Output, default_folder
from posegen.config import Recipe
from posegen.errors import InputError
from posegen.geometry import Camera
from posegen.objects.cache import cache_folder
from posegen.objects.sources import find_sources
from posegen.recipe import load_recipe
from posegen.workers import Workers, core_count

_BATCH_FRAMES = 25
_FRAMES_PER_WORKER = 15  # A process costs about this many frames to start.


@dataclass(frozen=True)
class Summary:
    path: Path
    frames: int
    shards: int
    seconds: float
    camera: Camera
    depth_scale: float
    renderer: str
    residuals: dict[str, float]  # the worst of any frame
    stage_seconds: dict[str, float]  # summed over the workers
    redrawn: dict[str, int]  # scenes that were drawn again, by reason

    def __str__(self) -> str:
        (fx, _, cx), (_, fy, cy), _ = self.camera.K.tolist()
        rate, worst = self.frames / self.seconds, self.residuals["depth_mm"]
        lines = [
            f"Built and verified {self.frames:,} frames in {self.seconds:.1f} s ({rate:,.1f} frames/s).",
            f"  data       {self.path} ({self.shards} shard{'s' * (self.shards > 1)})",
            f"  residuals  no pixel unexplained; depth within {worst:.3f} mm, stored in steps of {self.depth_scale:g}",
            f"  camera     {self.camera.width}x{self.camera.height}, "
            f"fx {fx:.7g}, fy {fy:.7g}, cx {cx:.7g}, cy {cy:.7g}",
            f"  renderer   {self.renderer}",
            *(f"  redrawn    {count} scene{'s' * (count > 1)}: {reason}" for reason, count in self.redrawn.items()),
        ]
        return "\n".join(lines)


def build(recipe: str | os.PathLike[str] | Recipe | None = None, *, progress: bool = False, **settings: Any) -> Summary:
    """Make a dataset, and publish each shard once the validator has passed all its frames.

    Args:
        recipe: A TOML file, or a `Recipe`.
        progress: Show a bar on standard error.
        settings: Any keys of a recipe, which they override: `objects="puck,block"`, `n=1000`,
            `views={"elevation": (20, 60)}`.

    Raises:
        InputError: The recipe, a mesh or the output folder cannot be used.
        DataRejected: A shard failed validation. It is in `rejected/`, with a report.
    """
    start = time.perf_counter()
    recipe = load_recipe(recipe, **settings)
    sources = find_sources(recipe)
    folder = Path(recipe.out) if recipe.out else default_folder([s.source for s in recipe.objects] or [recipe.scene])
    count = recipe.workers or min(core_count(), math.ceil(recipe.n / _FRAMES_PER_WORKER))
    try:
        output, job = Output(folder), None
        try:
            with Workers(count) as workers:
                job = plan(recipe, sources, cache_folder(output.work), workers, progress)
                return _run(job, output, workers, progress, start)
        finally:
            output.close(job)
    except OSError as error:
        raise InputError(f"cannot write {error.filename or folder}: {error.strerror}. Give another --out.") from None


def _run(job: Job, output: Output, workers: Workers, progress: bool, start: float) -> Summary:
    recipe, done = job.recipe, 0
    pending: list[BatchResult] = []
    seconds, redrawn = Counter[str](), Counter[str]()
    with tqdm(total=recipe.n, unit="frame", disable=not progress, leave=False, smoothing=0.1, mininterval=1) as bar:
        for result in workers.map(run_batch, _batches(job, output.work, workers.count)):
            pending.append(result)
            done += result.tally.frames
            seconds.update(result.seconds)
            redrawn += result.redrawn
            bar.update(result.tally.frames)
            if done % recipe.shard_size == 0 or done == recipe.n:
                output.publish(job, pending)
                pending = []
    worst = {name: max(shard.residuals[name] for shard in output.shards) for name in output.shards[0].residuals}
    return Summary(
        output.folder,
        done,
        len(output.shards),
        time.perf_counter() - start,
        job.camera,
        job.depth_scale,
        result.renderer,
        worst,
        dict(seconds),
        dict(redrawn),
    )


def _batches(job: Job, folder: Path, workers: int) -> Iterator[Batch]:
    """Runs of whole scenes where they can be, cut at the ends of shards, and short enough to keep every worker busy."""
    recipe, scene = job.recipe, job.frames_per_scene
    length = max(min(_BATCH_FRAMES, recipe.n // (4 * workers)) // scene, 1) * scene
    length = min(length, 4 * _BATCH_FRAMES, math.ceil(recipe.n / workers))
    start = 0
    while start < recipe.n:
        stop = min(recipe.n, *((start // step + 1) * step for step in (length, recipe.shard_size)))
        yield Batch(job, range(start, stop), folder / f"{start}.frames")
        start = stop
