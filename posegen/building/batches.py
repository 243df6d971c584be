"""The unit of work: a run of frames, made, validated from their encoded bytes and written to one file."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from posegen.building.job import Job
from posegen.formats.shards import write_frame
from posegen.validation.findings import Tally


@dataclass(frozen=True)
class Batch:
    job: Job
    frames: range
    path: Path | None  # With none, the frames come back in memory.


@dataclass
class BatchResult:
    batch_path: Path | None
    renderer: str
    tally: Tally
    seconds: dict[str, float]
    redrawn: Counter[str]
    crc32: dict[str, int] = field(default_factory=dict)
    obj_ids: set[int] = field(default_factory=set)
    frames: list[tuple[str, dict[str, bytes]]] = field(default_factory=list)


def run_batch(batch: Batch) -> BatchResult:
    # Imported here, so that a parent which only hands out work never loads GL, MuJoCo or numba.
    from posegen.building.frames import FrameMaker
    from posegen.rendering.context import driver_name
    from posegen.validation.checks import Standard
    from posegen.validation.inspector import Inspector
    from posegen.validation.profiles import load_profile

    maker = FrameMaker(batch.job)
    inspector = Inspector(batch.job.shipped_meshes(), Standard(load_profile("strict")))
    result = BatchResult(batch.path, driver_name(), inspector.tally, maker.seconds, maker.redrawn)
    with batch.path.open("wb") if batch.path else nullcontext() as out:
        for index in batch.frames:
            frame = maker.make(index)
            with maker.timed("verify"):
                inspector.check(frame)
            with maker.timed("write"):
                if out is None:
                    result.frames.append((frame.key, dict(frame.members)))
                else:
                    result.crc32 |= write_frame(out, frame.key, frame.members)
            result.obj_ids.update(frame.obj_ids)
    return result
