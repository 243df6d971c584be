"""A dataset folder while it is being built."""

import time
from collections.abc import Iterable
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any

from posegen.data.manifest import KEY_INDEX, ShardEntry, write_key_index, write_manifest
from posegen.data.models import MODELS_INFO, read_models_info
from posegen.data.readers.webdataset import Shard
from posegen.data.shards import numbered_shards, shard_name
from posegen.errors import DataRejected, InputError
from posegen.formats.model_ply import model_name
from posegen.generation.building.drafts import Draft
from posegen.generation.building.earlier import PreviousBuild, readable_manifest, require_same
from posegen.generation.building.job import Job
from posegen.generation.building.share import ArrayPart
from posegen.generation.building.workspace import taking_turns
from posegen.runtime.staging import write_atomically
from posegen.runtime.store import store_of

_name = attrgetter("name")
_INDEXING_SHARE = 0.005  # of the time, at most, goes on keeping the manifest current


def default_folder(objects: Iterable[str]) -> Path:
    """datasets/ and the names of the objects as they were listed."""
    names = []
    for source in objects:
        path = Path(source).resolve()
        generic = path.stem in ("model", "models", "models_eval", "meshes") and path.exists()
        names.append(path.parent.name if generic else path.stem)
    name = "-".join(names if len(names) <= 5 else [*names[:3], f"and-{len(names) - 3}-more"])
    return Path("datasets") / "".join(c if c.isalnum() or c in "-_." else "_" for c in name[:100])


class DatasetFolder:
    """A shard gets its name only once it has passed and is on the disk.

    At every moment the manifest is true, though it may lag: it lists no shard that is about to be replaced.
    """

    def __init__(self, job: Job, earlier: PreviousBuild, scratch: Path, share: ArrayPart | None) -> None:
        self.job, self.folder, self.scratch, self._share = job, earlier.folder, scratch, share
        listed = {entry.name: entry for entry in earlier.manifest.shards} if earlier.manifest else {}
        self.numbers = (share or ArrayPart()).of(job.shard_count)
        self.entries: dict[int, ShardEntry] = {}  # of those that are in place, as far as is known
        self.present: list[int] = []  # those that may be finished
        for number in (number for number in self.numbers if number in earlier.shards):
            entry = listed.get(shard_name(number))
            if entry is None or (entry.frames == len(job.frames_of(number)) and entry.residuals):
                self.present.append(number)
                self.entries |= {number: entry} if entry else {}
        self.about: dict[str, Any] = earlier.last[1].about if earlier.last else {}
        self._written = False
        self._manifest_due = 0.0

    def path(self, number: int) -> Path:
        return self.folder / shard_name(number)

    def discard(self, numbers: list[int]) -> None:
        """Mark damaged shards as unfinished. Their files stay until they are replaced."""
        self.entries = {number: self.entries[number] for number in self.entries.keys() - numbers}
        self._written = False

    def publish(self, draft: Draft, file: Path, sha256: str) -> None:
        """Raises `DataRejected`, with the shard in rejected/, if a frame has failed."""
        number, name = draft.number, shard_name(draft.number)
        for piece in draft.pieces:
            piece.unlink()
        if not self._written:
            self.about = self.about or draft.about
            self._begin()
        if not draft.passed:
            raise self._reject(file, name, draft.note)
        store_of(self.folder).publish(file, self.path(number))
        frames = len(self.job.frames_of(number))
        self.entries[number] = ShardEntry(name, sha256, frames, draft.sums.residuals, len(draft.sums.redrawn))
        if self._share is None and time.monotonic() > self._manifest_due:
            self._write_manifest(complete=False)

    def finish(self) -> None:
        """All of its shards are in place and sound."""
        if self.numbers:
            self.about = Shard(self.path(self.numbers[0])).about
            with taking_turns(self.folder):
                if self._share is None:
                    self._write_models()
                    self._write_key_index()
                self._write_manifest(complete=self._share is None)
        self._written = False

    def close(self) -> None:
        """After a failure, index what has been published, if the disk has room."""
        if self._written:
            with suppress(OSError), taking_turns(self.folder):
                self._write_manifest(complete=False)
                if self._share is None and self.entries.keys() == numbered_shards(self.folder).keys():
                    self._write_key_index()

    def _begin(self) -> None:
        with taking_turns(self.folder):
            self._write_manifest(complete=False)
            (self.folder / KEY_INDEX).unlink(missing_ok=True)
            self._write_models()
        self._written = True

    def _write_manifest(self, complete: bool) -> None:
        start, entries = time.monotonic(), list(self.entries.values())
        if self._share and (current := readable_manifest(self.folder)):
            require_same(self.job, current, self.folder)
            own = {shard_name(number) for number in self.numbers}
            entries += [entry for entry in current.shards if entry.name not in own]
            if len(self.entries) == len(self.numbers) and sorted(entries, key=_name) == current.shards:
                return  # A part that had nothing to do leaves a finished dataset finished.
        write_manifest(self.folder, self.about, sorted(entries, key=_name), complete)
        self._manifest_due = start + (time.monotonic() - start) / _INDEXING_SHARE

    def _write_key_index(self) -> None:
        job = self.job
        write_key_index(
            self.folder, ((job.key(i), shard) for shard in sorted(self.entries) for i in job.frames_of(shard))
        )

    def _write_models(self) -> None:
        (folder := self.folder / "models").mkdir(exist_ok=True)
        job = self.job
        files = (
            (model_name(m.obj_id, suffix), m.shipped_file(suffix)) for m in job.models for suffix in (".ply", ".png")
        )
        for name, data in files:
            if data and not ((folder / name).is_file() and (folder / name).read_bytes() == data):
                write_atomically(folder / name, [data])
        with suppress(InputError):
            if read_models_info(folder):  # Users correct symmetries in it.
                return
        write_atomically(folder / MODELS_INFO, [job.models_info({model.obj_id for model in job.models})])

    def _reject(self, draft: Path, name: str, note: str) -> DataRejected:
        from posegen.validation.verify import verify

        (folder := self.folder / "rejected").mkdir(exist_ok=True)
        report = verify(draft.replace(folder / name), workers=1)
        report.write_json(folder / f"{Path(name).stem}.json")
        return DataRejected(
            f"{name} failed validation and was not published. It and its report are in {folder}.{note}\n{report}"
        )
