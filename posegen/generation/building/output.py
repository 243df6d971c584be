"""A dataset folder while it is being built."""

import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

from posegen.data.manifest import KEY_INDEX, ShardEntry, write_key_index, write_manifest
from posegen.data.models import MODELS_INFO, read_models_info
from posegen.data.readers.webdataset import Shard
from posegen.data.shards import numbered_shards, shard_name
from posegen.errors import DataRejected, InputError, StorageError
from posegen.formats.model_ply import model_name
from posegen.generation.building.drafts import Draft
from posegen.generation.building.job import Job
from posegen.generation.building.parts import ArrayPart
from posegen.generation.building.previous import PreviousBuild, readable_manifest, require_same
from posegen.generation.building.workspace import taking_turns
from posegen.runtime.staging import write_atomically
from posegen.runtime.store import LOCAL, store_of

_name = attrgetter("name")
_UPLOADS = 4  # at once, while the next shards are made
_INDEXING_SHARE = 0.005  # of the time, at most, goes on keeping the manifest current


def default_folder(objects: Iterable[str]) -> Path:
    """A folder in datasets/, named after the objects as they were listed."""
    names = []
    for source in objects:
        path = Path(source).resolve()
        generic = path.stem in ("model", "models", "models_eval", "meshes") and path.exists()
        names.append(path.parent.name if generic else path.stem)
    if len(names) > 5:
        names = [*names[:3], f"and-{len(names) - 3}-more"]
    name = "-".join(names)
    return Path("datasets") / "".join(c if c.isalnum() or c in "-_." else "_" for c in name[:100])


class DatasetFolder:
    """Publishes shards and keeps their indexes. A shard gets its name only once it has passed and is on the disk.

    At every moment the manifest is true, though it may lag: it lists no shard that is about to be replaced.
    """

    def __init__(self, job: Job, previous: PreviousBuild, scratch: Path, part: ArrayPart | None) -> None:
        self.job = job
        self.folder = previous.folder
        self.scratch = scratch
        self._part = part
        self.numbers = (part or ArrayPart()).of(job.shard_count)  # of the shards that this run answers for
        self.entries: dict[int, ShardEntry] = {}  # of those that are in place, as far as is known
        self.present: list[int] = []  # those that were there before, and may be finished
        self.missing: list[int] = []  # those that were not, or were short
        listed = {entry.name: entry for entry in previous.manifest.shards} if previous.manifest else {}
        for number in self.numbers:
            entry = listed.get(shard_name(number))
            if number not in previous.shards:
                self.missing.append(number)
            elif entry is None:
                self.present.append(number)
            elif entry.frames == len(job.frames_of(number)) and entry.residuals:
                self.present.append(number)
                self.entries[number] = entry
            else:
                self.missing.append(number)
        self.about: dict[str, Any] = previous.last[1].about if previous.last else {}
        self._written = False
        self._manifest_due = 0.0
        self._uploader = ThreadPoolExecutor(_UPLOADS, "posegen-upload")
        self._uploads: deque[tuple[int, ShardEntry, Future[None]]] = deque()

    def path(self, number: int) -> Path:
        """Where a shard is published."""
        return self.folder / shard_name(number)

    def discard(self, numbers: list[int]) -> None:
        """Mark damaged shards as unfinished. Their files stay until they are replaced."""
        self.entries = {number: self.entries[number] for number in self.entries.keys() - numbers}
        self._written = False

    def publish(self, draft: Draft, file: Path, sha256: str) -> None:
        """Give a written draft its name. Raises `DataRejected`, with the shard in rejected/, if a frame has failed."""
        number = draft.number
        name = shard_name(number)
        for piece in draft.pieces:
            piece.unlink()
        if not self._written:
            self.about = self.about or draft.about
            self._begin()
        if not draft.passed:
            raise self._reject(file, name, draft.note)
        frames = len(self.job.frames_of(number))
        entry = ShardEntry(name, sha256, frames, draft.sums.residuals, len(draft.sums.redrawn))
        store = store_of(self.folder)
        if store is LOCAL:
            store.publish(file, self.path(number))
            self.entries[number] = entry
        else:
            self._uploads.append((number, entry, self._uploader.submit(store.publish, file, self.path(number))))
            self.await_uploads(but=_UPLOADS)
        if self._part is None and time.monotonic() > self._manifest_due:
            self._write_manifest(complete=False)

    def await_uploads(self, but: int = 0) -> None:
        """Enter the shards that have reached a bucket, and wait until only so many are on their way."""
        while self._uploads and (len(self._uploads) > but or self._uploads[0][2].done()):
            number, entry, upload = self._uploads.popleft()
            upload.result()
            self.entries[number] = entry

    def finish(self) -> None:
        """Write the indexes, now that all of this run's shards are in place and sound."""
        if self.numbers:
            self.about = Shard(self.path(self.numbers[0])).about
            with taking_turns(self.folder):
                if self._part is None:
                    self._write_models()
                    self._write_key_index()
                self._write_manifest(complete=self._part is None)
        self._written = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """After a failure, index what has been published, if the storage still allows it."""
        self._uploader.shutdown(cancel_futures=isinstance(error, StorageError))
        if self._written and not isinstance(error, StorageError):
            with suppress(OSError, StorageError), taking_turns(self.folder):
                self.await_uploads()
                self._write_manifest(complete=False)
                if self._part is None and self.entries.keys() == numbered_shards(self.folder).keys():
                    self._write_key_index()

    def _begin(self) -> None:
        with taking_turns(self.folder):
            self._write_manifest(complete=False)
            (self.folder / KEY_INDEX).unlink(missing_ok=True)
            self._write_models()
        self._written = True

    def _write_manifest(self, complete: bool) -> None:
        start = time.monotonic()
        entries = list(self.entries.values())
        current = readable_manifest(self.folder) if self._part else None
        if current:
            require_same(self.job, current, self.folder)
            own = {shard_name(number) for number in self.numbers}
            entries += [entry for entry in current.shards if entry.name not in own]
            if len(self.entries) == len(self.numbers) and sorted(entries, key=_name) == current.shards:
                return  # A part that had nothing to do leaves a finished dataset finished.
        write_manifest(self.folder, self.about, sorted(entries, key=_name), complete)
        self._manifest_due = start + (time.monotonic() - start) / _INDEXING_SHARE

    def _write_key_index(self) -> None:
        job = self.job
        shard_of_key = ((job.key(index), shard) for shard in sorted(self.entries) for index in job.frames_of(shard))
        write_key_index(self.folder, shard_of_key)

    def _write_models(self) -> None:
        folder = self.folder / "models"
        folder.mkdir(exist_ok=True)
        for obj in self.job.objects:
            for suffix in (".ply", ".png"):
                path = folder / model_name(obj.obj_id, suffix)
                data = obj.shipped_file(suffix)
                if data and not (path.is_file() and path.read_bytes() == data):
                    write_atomically(path, [data])
        with suppress(InputError):
            if read_models_info(folder):  # Users correct symmetries in it.
                return
        write_atomically(folder / MODELS_INFO, [self.job.models_info()])

    def _reject(self, draft: Path, name: str, note: str) -> DataRejected:
        from posegen.validation.verify import verify

        folder = self.folder / "rejected"
        folder.mkdir(exist_ok=True)
        store_of(folder).publish(draft, folder / name)
        report = verify(folder / name, workers=1)
        report.write_json(self.scratch / "report.json")
        store_of(folder).publish(self.scratch / "report.json", (folder / name).with_suffix(".json"))
        return DataRejected(
            f"{name} failed validation and was not published. It and its report are in {folder}.{note}\n{report}"
        )
