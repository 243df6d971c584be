"""What an earlier run left in a folder: whether this job may go on from it, and which of its shards are sound."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec

from posegen.data.manifest import MANIFEST, About, Manifest, ShardEntry, read_manifest
from posegen.data.readers.webdataset import Shard
from posegen.data.shards import FORMAT_VERSION, numbered_shards
from posegen.errors import CorruptData, InputError
from posegen.generation.building.job import Job
from posegen.generation.building.workspace import WORK
from posegen.recipe.schema import Recipe
from posegen.runtime.store import sha256_of

_NOT_DATA = {WORK, f".{MANIFEST}.draft", "lost+found"}
_TRIED = 16  # shards, for one that says what the dataset is
_FIX = "Give the same settings and files again, or another --out."


@dataclass(frozen=True)
class PreviousBuild:
    folder: Path
    manifest: Manifest | None
    shards: dict[int, Path]
    last: tuple[int, Shard] | None  # the undamaged shard with the highest number

    @classmethod
    def find(cls, folder: Path) -> Self:
        """Raises `InputError` if the folder holds something other than a build of posegen's."""
        # Listed first, because another part may be starting here, and it writes the manifest before all else.
        occupied = folder.exists() and (not folder.is_dir() or any(p.name not in _NOT_DATA for p in folder.iterdir()))
        shards, manifest = numbered_shards(folder), readable_manifest(folder)
        last = next(((number, s) for number in list(shards)[::-1][:_TRIED] if (s := _undamaged(shards[number]))), None)
        if occupied and not (manifest or last):
            raise InputError(
                f"{folder} already holds data, which is never overwritten. Give another --out, or delete it."
            )
        return cls(folder, manifest, shards, last)

    def require_fit(self, job: Job) -> None:
        """Refuse a job that would mix its frames with others, or leave some behind."""
        if self.manifest:
            require_same(job, self.manifest, self.folder)
        size, held = job.recipe.shard_size, max(self.shards, default=-1) * job.recipe.shard_size + 1
        if self.last:
            number, shard = self.last
            require_same(job, about := _about(shard), shard.path)
            scene, view = map(int, shard.keys[0].split("_"))
            first = scene * job.frames_per_scene + view
            was = first / number if number else max(size, len(shard.keys))
            if was != size and was >= len(shard.keys) and was % 1 == 0:
                raise InputError(f"{self.folder} was built with --shard-size {was:.0f} and not {size}. {_FIX}")
            held = max(held, first + len(shard.keys))
            finished = held == job.recipe.n and self.manifest and self.manifest.complete
            if not finished and (changed := list(_changes(about.versions, job.about("")["versions"]))):
                logging.getLogger("posegen").warning(
                    f"libraries have changed since {shard.path} was built ({'; '.join(changed)}). New frames are "
                    "validated as ever, but may differ from those that one run would have made."
                )
        if held > job.recipe.n:
            raise InputError(
                f"{self.folder} reaches frame {held:,}, beyond --n {job.recipe.n}, and frames are never removed. "
                f"Give --n {held} or more, or another --out."
            )


def readable_manifest(folder: Path) -> Manifest | None:
    """A damaged one is no loss, since it follows from the shards."""
    with suppress(CorruptData):
        return read_manifest(folder)
    return None


def require_same(job: Job, was: About, origin: Path) -> None:
    now = msgspec.convert(job.about(""), About)
    try:
        old, new = (_identity(about, was) for about in (was, now))
    except msgspec.ValidationError as error:
        raise InputError(f"{origin} has a recipe that this posegen cannot read ({error}). Upgrade posegen.") from None
    if differences := list(_changes(old, new)):
        more = f"; and {len(differences) - 4} more" * (len(differences) > 4)
        raise InputError(f"{origin} was built with other settings: {'; '.join(differences[:4])}{more}. {_FIX}")
    if was.depth_scale != now.depth_scale or was.format_version != FORMAT_VERSION:
        raise InputError(f"{origin} has another format or depth_scale than this posegen writes. Give another --out.")


def check_shard(task: tuple[Job, int, Path, ShardEntry | None]) -> ShardEntry | None:
    """The entry of a finished shard, or `None` if it is damaged or short. The manifest's digest saves reading it."""
    job, number, path, listed = task
    sha256 = sha256_of(path)
    if listed and sha256 == listed.sha256:
        return listed
    if not (shard := _undamaged(path)) or shard.sums is None:
        return None
    require_same(job, _about(shard), path)
    # Only `build` records residuals: a shard without them was rewritten by something else.
    if listed or not shard.sums.residuals or shard.keys != [job.key(index) for index in job.frames_of(number)]:
        return None
    if shard.has_stray_bytes():
        return None
    return ShardEntry(path.name, sha256, len(shard.keys), shard.sums.residuals, len(shard.sums.redrawn))


def _undamaged(path: Path) -> Shard | None:
    shard = Shard(path)
    with suppress(CorruptData, msgspec.ValidationError):
        if shard.is_posegen and shard.keys and not shard.damage and not shard.mismatches() and _about(shard):
            return shard if all(part.isdecimal() for part in shard.keys[0].partition("_")[::2]) else None
    return None


def _about(shard: Shard) -> About:
    return msgspec.convert(shard.about, About)


def _identity(about: About, recorded: About) -> dict[str, Any]:
    """Keys that an older posegen did not write take their defaults, or are left out."""
    recipe = msgspec.json.decode(msgspec.json.encode(msgspec.convert(about.recipe, Recipe)))
    specs = dict(enumerate(recipe.pop("objects")))
    meshes = {f"the mesh of object {key} ({e.get('name')})": e.get("sha256") for key, e in about.objects.items()}
    inputs = {f"the {name}": value for name, value in about.inputs.items() if name in recorded.inputs}
    return {**recipe, "objects": specs, **meshes, **inputs}


def _changes(old: Any, new: Any, key: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _changes(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new and key.startswith("the "):
        yield f"{key} {'is new' if old is None else 'is gone' if new is None else 'changed'}"
    elif old != new:
        was, now = (msgspec.json.encode(v.get("source", v) if isinstance(v, dict) else v).decode() for v in (old, new))
        yield f"{key} was {was} and is {now}"
