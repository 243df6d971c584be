"""`posegen.build`: from a recipe to a validated dataset."""

import errno
import logging
import math
import os
import tempfile
import time
from collections import deque
from concurrent.futures import Future
from pathlib import Path
from typing import Unpack

from posegen.errors import CorruptData, InputError, StorageError
from posegen.generation.building.batches import BatchResult, batches, run_batch
from posegen.generation.building.crack_limit import CrackLimit
from posegen.generation.building.drafts import Draft
from posegen.generation.building.job import Job
from posegen.generation.building.output import DatasetFolder, default_folder
from posegen.generation.building.parts import ArrayPart
from posegen.generation.building.planning import plan
from posegen.generation.building.pool import Pools, make_pools
from posegen.generation.building.previous import PreviousBuild, check_shard
from posegen.generation.building.progress import BuildProgress
from posegen.generation.building.shipping import ship
from posegen.generation.building.summary import Summary
from posegen.generation.building.workspace import workspace
from posegen.generation.objects.cache import cache_folder
from posegen.generation.objects.sources import find_sources
from posegen.recipe.keys import RecipeKeys
from posegen.recipe.loading import load_recipe
from posegen.recipe.schema import Recipe
from posegen.runtime.progress import bar
from posegen.runtime.store import LOCAL, as_path, store_of
from posegen.runtime.workers import Workers

_BATCH_FRAMES = 25
_DRAFTS_PER_WORKER = 4  # Only a worker that hangs over a draft lets more pile up.
_SHARDS_NAMED = 5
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
    **settings: Unpack[RecipeKeys],
) -> Summary:
    """Make a dataset, and publish each shard once the validator has passed all its frames.

    If the folder holds a build of the same recipe, only shards that are missing, short or damaged are made.

    Args:
        recipe: A TOML file, or a `Recipe`.
        ray: The address of a Ray cluster to work on, or "auto".
        part: "I/N" builds every Nth shard, beside other jobs that build the rest.
        finish: Build nothing, but check what the parts have built and write the manifest.
        progress: Show a bar on standard error.
        settings: Any keys of a recipe, which they override. `Recipe` documents them all. Tables are dictionaries,
            and the flags' short forms work: `objects="puck,block"`, `n=1000`, `size="640x480"`,
            `views={"elevation": (20, 60)}`.

    Returns:
        What was built, where, and how well its labels fit.

    Raises:
        InputError: The recipe, a mesh or the output folder cannot be used.
        DataRejected: A shard failed validation. It is in `rejected/`, with a report. Or the GL driver left
            cracks in too many frames.
        CorruptData: With `finish`, a shard is missing or damaged.
    """
    start = time.perf_counter()
    if part is not None and finish:
        raise InputError("--finish comes after all parts. Give it without --part.")
    recipe = load_recipe(recipe, **settings)
    array_part = None if part is None else ArrayPart.parse(part)
    sources = find_sources(recipe)
    folder = as_path(recipe.out or default_folder([spec.source for spec in recipe.objects] or [recipe.scene]))
    in_bucket = store_of(folder) is not LOCAL
    try:
        PreviousBuild.find(folder)  # Somebody else's folder is refused before anything is put in it.
        with workspace(folder, array_part) as scratch, make_pools(recipe, sources, ray, in_bucket) as pools:
            # Nodes that share the output's storage may not share the user's cache.
            cache = scratch if ray and not pools.are_apart else cache_folder(scratch)
            job = plan(recipe, sources, cache, pools.files, progress)
            previous = PreviousBuild.find(folder)
            previous.require_fit(job)
            build_progress = BuildProgress(pools.frames.count, progress and not finish, fills_disk=not in_bucket)
            with DatasetFolder(job, previous, scratch, array_part) as output, build_progress.bar:
                if finish:
                    _require_all_shards(output, pools.files, progress)
                else:
                    _make_all_shards(output, pools, build_progress, progress)
                output.finish()
    except OSError as error:
        raise _explained(error, folder) from None
    except StorageError as error:
        raise StorageError(f"{error} {_AGAIN}") from None
    except KeyboardInterrupt as stop:
        stop.add_note(_AGAIN)
        raise
    return _summary(output, build_progress, array_part is None, time.perf_counter() - start)


def _explained(error: OSError, folder: Path) -> InputError:
    if error.filename is None and error.errno not in _OF_STORAGE:
        return InputError(
            f"the build stopped on an error of the system: {error}. If that names a library, reinstall its package, "
            f"or install posegen in a fresh environment. {_AGAIN}"
        )
    if store_of(folder) is not LOCAL and error.errno in _OF_STORAGE:
        return InputError(
            f"cannot write drafts into {tempfile.gettempdir()}: {error.strerror}. Make room, or set TMPDIR. {_AGAIN}"
        )
    path = Path(str(error.filename or folder)).absolute()
    out = folder.absolute()
    if not (path.is_relative_to(out) or out.is_relative_to(path)):
        return InputError(f"{error.filename}: {error.strerror}. {_AGAIN}")
    fix = f"Make room. {_AGAIN}" if error.errno in _NO_ROOM else "Mend that, or give another --out."
    return InputError(f"cannot write into {folder}: {error.strerror}. {fix}")


def _make_all_shards(output: DatasetFolder, pools: Pools, progress: BuildProgress, show_checks: bool) -> None:
    """Make the missing shards, then the damaged ones, so that a restart does not begin by reading a large dataset."""
    job = ship(output.job, pools.frames) if pools.are_apart else output.job
    _make_shards(output, job, output.missing, pools, progress)
    progress.bar.clear()
    damaged = _find_damaged(output, pools.files, show_checks)
    if damaged:
        logging.getLogger("posegen").warning(f"{_shards_are(output, damaged)} damaged or short, and will be replaced.")
        output.discard(damaged)
        _make_shards(output, job, damaged, pools, progress)


def _require_all_shards(output: DatasetFolder, workers: Workers, show_checks: bool) -> None:
    damaged = _find_damaged(output, workers, show_checks)
    problems = []
    if output.missing:
        problems.append(f"{_shards_are(output, output.missing)} missing")
    if damaged:
        problems.append(f"{_shards_are(output, damaged)} damaged")
    if problems:
        raise CorruptData(
            f"{output.folder} is unfinished: {' and '.join(problems)}. Part I of N builds the shards whose number is I "
            "modulo N. Run those parts again, or this command without --finish."
        )


def _find_damaged(output: DatasetFolder, workers: Workers, show_progress: bool) -> list[int]:
    """Check the shards that were there before. Enter the sound ones in `output`, and return the others' numbers."""
    tasks = ((output.job, number, output.path(number), output.entries.get(number)) for number in output.present)
    entries = list(bar(workers.map(check_shard, tasks), "checking", len(output.present), "shard", show_progress))
    damaged = []
    for number, entry in zip(output.present, entries, strict=True):
        if entry is None:
            damaged.append(number)
        else:
            output.entries[number] = entry
    return damaged


def _make_shards(output: DatasetFolder, job: Job, numbers: list[int], pools: Pools, progress: BuildProgress) -> None:
    """`job` has the paths that those who make the frames see."""
    workers = pools.frames
    folder = None if pools.are_apart else output.scratch
    frames = sum(len(job.frames_of(number)) for number in numbers)
    progress.expect(frames)
    length = min(_BATCH_FRAMES, math.ceil(frames / (4 * workers.count)))  # short enough to keep every worker busy
    tasks = (batch for number in numbers for batch in batches(job, job.frames_of(number), length, folder))
    results = workers.map(run_batch, tasks)
    limit = CrackLimit(job.frames_per_scene)
    drafts: deque[tuple[Draft, Future[tuple[Path, str]]]] = deque()

    def publish(wait: bool) -> None:
        while drafts and (wait or drafts[0][1].done()):
            draft, writing = drafts.popleft()
            output.publish(draft, *pools.files.result(writing))

    for number in numbers:
        pieces: list[BatchResult] = []
        while sum(piece.tally.frames for piece in pieces) < len(job.frames_of(number)):
            piece = next(results)
            piece.save(output.scratch)
            pieces.append(piece)
            progress.add(piece)
            publish(wait=False)
            limit.add(piece.indices, piece.cracks, piece.driver.name)
        draft = Draft.of(output.job, number, pieces)
        drafts.append((draft, pools.files.submit(Draft.write, draft)))
        publish(wait=not draft.passed or len(drafts) > _DRAFTS_PER_WORKER * pools.files.count)
    publish(wait=True)
    output.await_uploads()


def _shards_are(output: DatasetFolder, numbers: list[int]) -> str:
    """The start of a sentence about these shards, such as "shard-000001.tar is"."""
    names = ", ".join(output.path(number).name for number in numbers[:_SHARDS_NAMED])
    if len(numbers) > _SHARDS_NAMED:
        names += f" and {len(numbers) - _SHARDS_NAMED:,} more"
    return f"{names} is" if len(numbers) == 1 else f"{names} are"


def _renderers(now: str, before: str) -> str:
    """Name the drivers of this run, and those of the runs before it if they were others."""
    if not before or all(name in now for name in before.split(" and ")):
        return now
    return f"{now}; earlier, {before}" if now else before


def _summary(output: DatasetFolder, progress: BuildProgress, complete: bool, seconds: float) -> Summary:
    shards = list(output.entries.values())
    residual_names = sorted({name for shard in shards for name in shard.residuals})
    return Summary(
        path=output.folder,
        frames=sum(shard.frames for shard in shards),
        built=progress.frames,
        shards=len(shards),
        complete=complete,
        seconds=seconds,
        camera=output.job.camera,
        rig=dict(zip(output.job.rig, output.job.cameras, strict=False)),
        depth_scale=output.job.depth_scale,
        renderer=_renderers(progress.renderer, output.about.get("renderer", "")),
        residuals={name: max(shard.residuals.get(name, 0) for shard in shards) for name in residual_names},
        stage_seconds=dict(progress.seconds),
        redrawn=dict(progress.redrawn),
        redrawn_frames=sum(shard.redrawn_frames for shard in shards),
    )
