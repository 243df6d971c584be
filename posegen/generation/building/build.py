"""`posegen.build`: from a recipe to a validated dataset."""

import errno
import itertools
import logging
import math
import os
import time
from collections import deque
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from typing import Any

from posegen.errors import CorruptData, InputError
from posegen.generation.building.batches import BatchResult, batches, run_batch
from posegen.generation.building.crack_limit import CrackLimit
from posegen.generation.building.drafts import Draft
from posegen.generation.building.earlier import PreviousBuild, check_shard
from posegen.generation.building.job import plan
from posegen.generation.building.meter import BuildProgress
from posegen.generation.building.output import DatasetFolder, default_folder
from posegen.generation.building.pool import make_pool
from posegen.generation.building.share import ArrayPart
from posegen.generation.building.summary import Summary
from posegen.generation.building.workspace import workspace
from posegen.generation.objects.cache import cache_folder
from posegen.generation.objects.sources import find_sources
from posegen.recipe.loading import load_recipe
from posegen.recipe.schema import Recipe
from posegen.runtime.progress import bar
from posegen.runtime.workers import Workers

_BATCH_FRAMES = 25
_DRAFTS_PER_WORKER = 4  # Only a worker that hangs over a draft lets more pile up.
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Writing, flushing or locking an open file raises these without the file's name.
_OF_STORAGE = (*_NO_ROOM, errno.EIO, errno.EROFS, errno.ESTALE, errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
_AGAIN = "Finished shards are kept, and the same command goes on from them."


def build(
    recipe: str | os.PathLike[str] | Recipe | None = None,
    *,
    ray: str | None = None,
    part: str | None = None,
    finish: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Summary:
    """Make a dataset, and publish each shard once the validator has passed all its frames.

    If the folder holds a build of the same recipe, only shards that are missing, short or damaged are made.

    Args:
        recipe: A TOML file, or a `Recipe`.
        ray: The address of a Ray cluster to work on, or "auto".
        part: "I/N" builds every Nth shard, beside other jobs that build the rest.
        finish: Build nothing, but check what the parts have built and write the manifest.
        progress: Show a bar on standard error.
        settings: Any keys of a recipe, which they override: `objects="puck,block"`, `n=1000`,
            `views={"elevation": (20, 60)}`.

    Raises:
        InputError: The recipe, a mesh or the output folder cannot be used.
        DataRejected: A shard failed validation. It is in `rejected/`, with a report. Or the GL driver left
            cracks in too many frames.
        CorruptData: With `finish`, a shard is missing or damaged.
    """
    start = time.perf_counter()
    if part is not None and finish:
        raise InputError("--finish comes after all parts. Give it without --part.")
    recipe, share = load_recipe(recipe, **settings), None if part is None else ArrayPart.parse(part)
    sources = find_sources(recipe)
    folder = Path(recipe.out) if recipe.out else default_folder([s.source for s in recipe.objects] or [recipe.scene])
    try:
        PreviousBuild.find(folder)  # Somebody else's folder is refused before anything is put in it.
        with workspace(folder, share) as scratch, make_pool(recipe, sources, recipe.n, ray) as workers:
            # The nodes of a cluster share the output's storage, and may not share the user's cache.
            job = plan(recipe, sources, scratch if ray else cache_folder(scratch), workers, progress)
            (earlier := PreviousBuild.find(folder)).require_fit(job)
            meter = BuildProgress(workers.count, progress and not finish)
            with closing(DatasetFolder(job, earlier, scratch, share)) as output, meter.bar:
                _complete(output, workers, None if finish else meter, progress)
    except OSError as error:
        raise _explained(error, folder) from None
    except KeyboardInterrupt as stop:
        stop.add_note(_AGAIN)
        raise
    return _summary(output, meter, share is None, time.perf_counter() - start)


def _explained(error: OSError, folder: Path) -> InputError:
    if error.filename is None and error.errno not in _OF_STORAGE:
        return InputError(
            f"the build stopped on an error of the system: {error}. If that names a library, reinstall its package, "
            f"or install posegen in a fresh environment. {_AGAIN}"
        )
    path, out = Path(str(error.filename or folder)).absolute(), folder.absolute()
    if not (path.is_relative_to(out) or out.is_relative_to(path)):
        return InputError(f"{error.filename}: {error.strerror}. {_AGAIN}")
    fix = f"Make room. {_AGAIN}" if error.errno in _NO_ROOM else "Mend that, or give another --out."
    return InputError(f"cannot write into {folder}: {error.strerror}. {fix}")


def _complete(output: DatasetFolder, workers: Workers, meter: BuildProgress | None, progress: bool) -> None:
    """New work comes first, so that a large dataset is not read through at every restart. No meter means no work."""
    missing = sorted(set(output.numbers) - set(output.present))
    if meter:
        _make(output, missing, workers, meter)
        meter.bar.clear()
    tasks = ((output.job, number, output.path(number), output.entries.get(number)) for number in output.present)
    checked = bar(workers.map(check_shard, tasks), "checking", len(output.present), "shard", progress)
    found = dict(zip(output.present, list(checked), strict=True))
    damaged = [number for number, entry in found.items() if entry is None]
    output.entries |= {number: entry for number, entry in found.items() if entry}
    if meter is None and (missing or damaged):
        states = [
            f"{_listed(output, which)} {how}" for which, how in ((missing, "missing"), (damaged, "damaged")) if which
        ]
        raise CorruptData(
            f"{output.folder} is unfinished: {' and '.join(states)}. Part I of N builds the shards whose number is I "
            "modulo N. Run those parts again, or this command without --finish."
        )
    if meter and damaged:
        logging.getLogger("posegen").warning(f"{_listed(output, damaged)} damaged or short, and will be replaced.")
        output.discard(damaged)
        _make(output, damaged, workers, meter)
    output.finish()


def _make(output: DatasetFolder, numbers: list[int], workers: Workers, meter: BuildProgress) -> None:
    job = output.job
    meter.expect(frames := sum(len(job.frames_of(number)) for number in numbers))
    length = min(_BATCH_FRAMES, math.ceil(frames / (4 * workers.count)))  # short enough to keep every worker busy
    tasks = (batch for number in numbers for batch in batches(job, job.frames_of(number), length, output.scratch))
    results = workers.map(run_batch, tasks)
    limit = CrackLimit(job.frames_per_scene)
    drafts: deque[tuple[Draft, Future[tuple[Path, str]]]] = deque()

    def publish(wait: bool) -> None:
        while drafts and (wait or drafts[0][1].done()):
            draft, writing = drafts.popleft()
            output.publish(draft, *workers.result(writing))

    for number in numbers:
        pieces: list[BatchResult] = []
        while sum(piece.tally.frames for piece in pieces) < len(job.frames_of(number)):
            pieces.append(piece := next(results))
            meter.add(piece)
            publish(wait=False)
            limit.add(piece.indices, piece.cracks, piece.driver.name)
        drafts.append((draft := Draft.of(job, number, pieces), workers.submit(Draft.write, draft)))
        publish(wait=not draft.passed or len(drafts) > _DRAFTS_PER_WORKER * workers.count)
    publish(wait=True)


def _listed(output: DatasetFolder, numbers: list[int]) -> str:
    names = ", ".join(output.path(number).name for number in itertools.islice(numbers, 5))
    return f"{names}{f' and {len(numbers) - 5:,} more' * (len(numbers) > 5)} {'is' if len(numbers) == 1 else 'are'}"


def _summary(output: DatasetFolder, meter: BuildProgress, complete: bool, seconds: float) -> Summary:
    shards = list(output.entries.values())
    names = {name for shard in shards for name in shard.residuals}
    renderer, before = meter.renderer, output.about.get("renderer", "")
    if before and not all(name in renderer for name in before.split(" and ")):
        renderer = f"{renderer}; earlier, {before}" if renderer else before
    return Summary(
        output.folder,
        sum(shard.frames for shard in shards),
        meter.frames,
        len(shards),
        complete,
        seconds,
        output.job.camera,
        output.job.depth_scale,
        renderer,
        {name: max(shard.residuals.get(name, 0) for shard in shards) for name in sorted(names)},
        dict(meter.seconds),
        dict(meter.redrawn),
        sum(shard.redrawn_frames for shard in shards),
    )
