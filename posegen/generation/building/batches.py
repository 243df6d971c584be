"""The unit of work: a run of frames, made, validated from their encoded bytes and written to one file."""

import math
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from posegen.data.shards import write_frame
from posegen.generation.building.crack_limit import Crack
from posegen.generation.building.job import Job
from posegen.generation.rendering.devices import Driver
from posegen.validation.checking.findings import CheckSummary


@dataclass(frozen=True)
class Batch:
    """The frames that one worker is to make."""

    job: Job
    frames: range
    folder: Path | None  # for its file; with none, the frames come back in memory


@dataclass
class BatchResult:
    """A batch's frames, in a file or in memory, and what checking them found."""

    indices: range
    path: Path | None
    driver: Driver
    tally: CheckSummary
    seconds: dict[str, float]
    redrawn: Counter[str]
    cracks: list[Crack]
    crc32: dict[str, int] = field(default_factory=dict)
    obj_ids: set[int] = field(default_factory=set)
    frames: list[tuple[str, dict[str, bytes]]] = field(default_factory=list)

    def save(self, folder: Path) -> None:
        """Move frames that came back in memory to a file."""
        if self.path is None:
            self.path = _new_file(folder)
            with self.path.open("wb") as out:
                for key, members in self.frames:
                    self.crc32 |= write_frame(out, key, members)
            self.frames = []


def batches(job: Job, frames: range, length: int, folder: Path | None) -> Iterator[Batch]:
    """Split frames into batches of about `length`. Scenes cost time to settle, so only long ones are split."""
    per_scene = job.frames_per_scene
    if per_scene <= 4 * length:
        whole_scenes = max(length // per_scene, 1)
        length = whole_scenes * per_scene
    else:
        length = math.ceil(4 * length / job.sensors) * job.sensors
    for start in range(frames.start - frames.start % length, frames.stop, length):
        yield Batch(job, range(max(start, frames.start), min(start + length, frames.stop)), folder)


def run_batch(batch: Batch) -> BatchResult:
    """Make, validate and write a batch's frames. A worker runs it."""
    # Imported here, so that a parent which only hands out work never loads GL, MuJoCo or numba.
    from posegen.generation.building.frames import FrameMaker
    from posegen.generation.building.redraws import FrameChecker
    from posegen.generation.rendering.context import driver, require_lenses
    from posegen.geometry import raster

    if any(camera.lens for camera in (batch.job.camera, *batch.job.cameras)):
        require_lenses()  # before the device is chosen
    maker = FrameMaker(batch.job)
    checker = FrameChecker(maker)
    path = None if batch.folder is None else _new_file(batch.folder)
    used = driver()
    if maker.colour_renderer.device:
        used = replace(used, name=f"{used.name}; traced by {maker.colour_renderer.device}")
    result = BatchResult(batch.frames, path, used, checker.tally, maker.seconds, maker.redrawn, checker.cracks)
    with path.open("wb") if path else nullcontext() as out, raster.remembering():
        for group in maker.make(batch.frames):
            frames = checker.checked(group, batch.frames)
            with maker.timed("write"):
                for frame in frames:
                    result.obj_ids.update(frame.obj_ids)
                    if out is None:
                        result.frames.append((frame.key, dict(frame.members)))
                    else:
                        result.crc32 |= write_frame(out, frame.key, frame.members)
    return result


def _new_file(folder: Path) -> Path:
    """A worker that was given up on may still be writing, so each attempt has a file of its own."""
    return folder / f"{uuid.uuid4().hex}.frames"
