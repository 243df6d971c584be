"""A dataset folder while it is being built."""

import os
import shutil
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from posegen.building.batches import BatchResult
from posegen.building.job import Job
from posegen.errors import DataRejected, InputError
from posegen.formats.manifest import ShardEntry, write_key_index, write_manifest
from posegen.formats.models import MODELS_INFO
from posegen.formats.ply import model_name
from posegen.formats.shards import Sums, assemble, shard_name, write_header
from posegen.validation.colour import colour_fault
from posegen.validation.findings import Tally

_WORK = ".work"


def default_folder(objects: Iterable[str]) -> Path:
    """datasets/ and the names of the objects as they were listed."""
    names = []
    for source in objects:
        path = Path(source).resolve()
        generic = path.stem in ("model", "models", "models_eval", "meshes") and path.exists()
        names.append(path.parent.name if generic else path.stem)
    name = "-".join(names if len(names) <= 5 else [*names[:3], f"and-{len(names) - 3}-more"])
    return Path("datasets") / "".join(c if c.isalnum() or c in "-_." else "_" for c in name[:100])


class Output:
    """Shards get their names only once they have passed. If none has, a failed build leaves the folder as it was."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.work = folder, folder / _WORK
        self.shards: list[ShardEntry] = []
        self._about: dict[str, Any] = {}
        self._existed = folder.exists()
        if self._existed and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(
                f"{folder} already holds data, which is never overwritten. Give another --out, or delete it."
            )
        self.work.mkdir(parents=True)

    def publish(self, job: Job, results: list[BatchResult]) -> Tally:
        """Join one shard's batches. Raises `DataRejected`, with the shard in rejected/, if a frame has failed."""
        tally = Tally()
        for result in results:
            tally.extend(result.tally)
        if not self._about:
            self._about = job.about(results[0].renderer)
            self._write_models(job)
        used = set().union(*(result.obj_ids for result in results))
        plys = ((model_name(m.obj_id), m.shipped_file(".ply") or b"") for m in job.models if m.obj_id in used)
        header = write_header(
            self.work / "header.zip", self._about, chain([(MODELS_INFO, job.models_info(used))], plys)
        )
        sums = Sums({name: crc for result in results for name, crc in result.crc32.items()}, tally.residuals)
        name = shard_name(len(self.shards))
        draft = self.work / "shard.draft"
        pieces = [result.batch_path for result in results if result.batch_path]
        sha256 = assemble(draft, header, pieces, sums)
        for piece in pieces:
            piece.unlink()
        if tally.failed or colour_fault(tally.colour):
            raise self._reject(draft, name)
        draft.replace(self.folder / name)
        self.shards.append(ShardEntry(name, sha256, tally.frames, tally.residuals))
        if len(self.shards) == 1:
            write_manifest(self.folder, self._about, self.shards, complete=False)
        return tally

    def close(self, job: Job | None) -> None:
        """Index what has been published."""
        shutil.rmtree(self.work, ignore_errors=True)
        if job is not None and self.shards:
            frames = sum(shard.frames for shard in self.shards)
            write_key_index(self.folder, ((job.key(i), i // job.recipe.shard_size) for i in range(frames)))
            write_manifest(self.folder, self._about, self.shards, complete=frames == job.recipe.n)
            descriptor = os.open(self.folder, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
        elif not (self.folder / "rejected").exists():
            shutil.rmtree(self.folder / "models", ignore_errors=True)
            if not self._existed:
                self.folder.rmdir()

    def _write_models(self, job: Job) -> None:
        (folder := self.folder / "models").mkdir()
        for model in job.models:
            for suffix in (".ply", ".png"):
                if data := model.shipped_file(suffix):
                    (folder / model_name(model.obj_id, suffix)).write_bytes(data)
        (folder / MODELS_INFO).write_bytes(job.models_info({model.obj_id for model in job.models}))

    def _reject(self, draft: Path, name: str) -> DataRejected:
        from posegen.validation.verify import verify

        (folder := self.folder / "rejected").mkdir()
        report = verify(draft.replace(folder / name), workers=1)
        report.write_json(folder / f"{Path(name).stem}.json")
        return DataRejected(
            f"{name} failed validation and was not published. It and its report are in {folder}.\n{report}"
        )
