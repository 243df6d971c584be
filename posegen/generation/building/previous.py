"""What an earlier run left in a folder: whether this job may go on from it, and which of its shards are sound."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec

from posegen.data.manifest import MANIFEST, About, Manifest, ShardEntry, read_manifest
from posegen.data.readers.webdataset import Shard
from posegen.data.shards import numbered_shards
from posegen.errors import CorruptData, InputError
from posegen.generation.building.job import Job
from posegen.generation.building.workspace import WORK
from posegen.recipe.schema import Recipe
from posegen.runtime.store import sha256_of

_NOT_DATA = {WORK, f".{MANIFEST}.draft", "lost+found"}
_TRIED = 16  # shards, for one that says what the dataset is
_DIFFERENCES_NAMED = 4
_FIX = "Give the same settings and files again, or another --out."


@dataclass(frozen=True)
class PreviousBuild:
    """The manifest and shards that a folder holds already, if any."""

    folder: Path
    manifest: Manifest | None
    shards: dict[int, Path]
    last: tuple[int, Shard] | None  # the undamaged shard with the highest number

    @classmethod
    def find(cls, folder: Path) -> Self:
        """Look into a folder. Raises `InputError` if it holds something other than a build of posegen's."""
        # Listed first, because another part may be starting here, and it writes the manifest before all else.
        occupied = _is_occupied(folder)
        shards = numbered_shards(folder)
        manifest = readable_manifest(folder)
        last = _last_undamaged(shards)
        if occupied and not (manifest or last):
            raise InputError(
                f"{folder} already holds data, which is never overwritten. Give another --out, or delete it."
            )
        return cls(folder, manifest, shards, last)

    def require_fit(self, job: Job) -> None:
        """Refuse a job that would mix its frames with others, or leave some behind."""
        if self.manifest:
            require_same(job, self.manifest, self.folder)
        held = max(self.shards, default=-1) * job.recipe.shard_size + 1  # frames, at the least
        if self.last:
            number, shard = self.last
            require_same(job, _about(shard), shard.path)
            scene, place = map(int, shard.keys[0].split("_"))
            first = scene * job.frames_per_scene + place
            self._require_shard_size(job.recipe.shard_size, number, first, len(shard.keys))
            held = max(held, first + len(shard.keys))
            finished = held == job.recipe.n and self.manifest and self.manifest.complete
            if not finished:
                _warn_of_changed_libraries(job, shard)
        if held > job.recipe.n:
            raise InputError(
                f"{self.folder} reaches frame {held:,}, beyond --n {job.recipe.n}, and frames are never removed. "
                f"Give --n {held} or more, or another --out."
            )

    def _require_shard_size(self, size: int, number: int, first: int, frames: int) -> None:
        """Infer the size of the folder's shards from one's number, first frame and length, and refuse another."""
        was = first / number if number else max(size, frames)
        if was != size and was >= frames and was % 1 == 0:
            raise InputError(f"{self.folder} was built with --shard-size {was:.0f} and not {size}. {_FIX}")


def _is_occupied(folder: Path) -> bool:
    if not folder.is_dir():
        return folder.exists()
    return any(path.name not in _NOT_DATA for path in folder.iterdir())


def _last_undamaged(shards: dict[int, Path]) -> tuple[int, Shard] | None:
    for number in itertools.islice(reversed(shards), _TRIED):
        shard = _undamaged(shards[number])
        if shard:
            return number, shard
    return None


def _warn_of_changed_libraries(job: Job, shard: Shard) -> None:
    changes = list(_changes(_about(shard).versions, job.about("")["versions"]))
    if changes:
        logging.getLogger("posegen").warning(
            f"libraries have changed since {shard.path} was built ({'; '.join(changes)}). New frames are "
            "validated as ever, but may differ from those that one run would have made."
        )


def readable_manifest(folder: Path) -> Manifest | None:
    """Read the manifest, unless it is damaged. That is no loss, since it follows from the shards."""
    with suppress(CorruptData):
        return read_manifest(folder)
    return None


def require_same(job: Job, was: About, origin: Path) -> None:
    """Refuse a job whose frames would differ from those that a manifest or shard describes."""
    now = msgspec.convert(job.about(""), About)
    try:
        old = _identity(was, was)
        new = _identity(now, was)
    except msgspec.ValidationError as error:
        raise InputError(f"{origin} has a recipe that this posegen cannot read ({error}). Upgrade posegen.") from None
    differences = list(_changes(old, new))
    if differences:
        named = "; ".join(differences[:_DIFFERENCES_NAMED])
        if len(differences) > _DIFFERENCES_NAMED:
            named += f"; and {len(differences) - _DIFFERENCES_NAMED} more"
        raise InputError(f"{origin} was built with other settings: {named}. {_FIX}")
    if was.depth_scale != now.depth_scale or was.format_version != now.format_version:
        raise InputError(f"{origin} has another format or depth_scale than this posegen writes. Give another --out.")


def check_shard(task: tuple[Job, int, Path, ShardEntry | None]) -> ShardEntry | None:
    """The entry of a finished shard, or `None` if it is damaged or short. The manifest's digest saves reading it."""
    job, number, path, listed = task
    sha256 = sha256_of(path)
    if listed and sha256 == listed.sha256:
        return listed
    shard = _undamaged(path)
    if not shard or shard.sums is None:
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
        if not shard.is_posegen or not shard.keys or shard.damage or shard.mismatches():
            return None
        _about(shard)  # It raises if the description is malformed.
        scene, _, place = shard.keys[0].partition("_")
        if scene.isdecimal() and place.isdecimal():
            return shard
    return None


def _about(shard: Shard) -> About:
    return msgspec.convert(shard.about, About)


def _identity(about: About, recorded: About) -> dict[str, Any]:
    """What two builds must share. Keys that an older posegen did not write take their defaults, or are left out."""
    recipe = msgspec.json.decode(msgspec.json.encode(msgspec.convert(about.recipe, Recipe)))
    specs = dict(enumerate(recipe.pop("objects")))
    meshes = {f"the mesh of object {key} ({e.get('name')})": e.get("sha256") for key, e in about.objects.items()}
    inputs = {f"the {name}": value for name, value in about.inputs.items() if name in recorded.inputs}
    return {**recipe, "objects": specs, **meshes, **inputs}


def _changes(old: Any, new: Any, key: str = "") -> Iterator[str]:
    """Yield a phrase for each difference between two nested tables."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _changes(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old == new:
        return
    elif not key.startswith("the "):  # Those that do are digests of files, whose values say nothing.
        yield f"{key} was {_shown(old)} and is {_shown(new)}"
    elif old is None:
        yield f"{key} is new"
    elif new is None:
        yield f"{key} is gone"
    else:
        yield f"{key} changed"


def _shown(value: Any) -> str:
    """A setting as JSON. An object goes by its source."""
    if isinstance(value, dict):
        value = value.get("source", value)
    return msgspec.json.encode(value).decode()
