"""Joins a shard's batches into one file. Workers do it, since one process could not copy and hash for them all."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

from posegen.data.models import MODELS_INFO
from posegen.data.shards import Sums, assemble, write_header
from posegen.formats.model_ply import model_name
from posegen.generation.building.batches import BatchResult
from posegen.generation.building.crack_limit import lasting_cracks_note
from posegen.generation.building.job import Job
from posegen.runtime.store import read_chunks
from posegen.validation.checking.camera_poses import wrong_cameras
from posegen.validation.checking.colour import colour_fault
from posegen.validation.checking.findings import CheckSummary
from posegen.validation.checking.profiles import load_profile


@dataclass(frozen=True)
class Draft:
    """A shard before it is published."""

    job: Job
    number: int
    about: dict[str, Any]
    pieces: list[Path]
    obj_ids: set[int]
    sums: Sums
    passed: bool
    note: str  # on a failure that the driver may have caused

    @classmethod
    def of(cls, job: Job, number: int, results: list[BatchResult]) -> Self:
        """Gather the results of a shard's batches."""
        tally = CheckSummary()
        for result in results:
            tally.extend(result.tally)
        drivers = " and ".join(sorted({result.driver.name for result in results}))
        cracks = [crack for result in results for crack in result.cracks]
        crc32 = {name: crc for result in results for name, crc in result.crc32.items()}
        return cls(
            job=job,
            number=number,
            about=job.about(drivers),
            pieces=[result.path for result in results if result.path],
            obj_ids=set().union(*(result.obj_ids for result in results)),
            sums=Sums(crc32, tally.residuals, [crack.key for crack in cracks if crack.mended]),
            passed=not (
                tally.failed or colour_fault(tally.colour) or wrong_cameras(tally.views, load_profile("strict"))
            ),
            note=lasting_cracks_note(cracks, len(tally.failed), drivers),
        )

    def write(self) -> tuple[Path, str]:
        """Write the shard beside its pieces and flush it to the disk. Returns the new file and its SHA-256."""
        path = self.pieces[0].with_name(f"{uuid.uuid4().hex}.draft")
        header = write_header(path.with_suffix(".zip"), self.about, self._model_files())
        sha256 = assemble(path, header, chain.from_iterable(map(read_chunks, self.pieces)), self.sums)
        header.unlink()
        return path, sha256

    def _model_files(self) -> Iterator[tuple[str, bytes]]:
        yield MODELS_INFO, self.job.models_info(self.obj_ids)
        for obj in self.job.objects:
            if obj.obj_id in self.obj_ids:
                yield model_name(obj.obj_id), obj.shipped_ply()
