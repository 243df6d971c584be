"""Follows a running build: its progress, what drew it, and the time and space that the rest will take."""

import logging
import shutil
import sys
import time
from collections import Counter

from tqdm import tqdm

from posegen.generation.building.batches import BatchResult
from posegen.generation.rendering.devices import Driver
from posegen.runtime.progress import bar

_SAMPLE_SECONDS = 4
_LONG_SECONDS = 15  # A shorter rest needs no forecast.


class BuildProgress:
    def __init__(self, workers: int, progress: bool) -> None:
        self.frames = 0
        self.seconds, self.redrawn, self.drivers = Counter[str](), Counter[str](), Counter[Driver]()
        self.bar = bar(None, "building", 0, "frame", progress, smoothing=0.1)
        self._total, self._bytes, self._progress = 0, 0, progress
        self._starting, self._warm = workers, (0.0, 0)  # when all workers had started, and the frames by then
        self._forecast_due = True

    @property
    def renderer(self) -> str:
        """With the frames of each device, if there were several."""
        if len(self.drivers) == 1:
            return next(iter(self.drivers)).name
        return "; ".join(f"{d.name} (device {d.device}, {frames:,} frames)" for d, frames in self.drivers.items())

    def expect(self, frames: int) -> None:
        self._total = self.bar.total = self._total + frames
        if frames and self._progress and not self.frames:
            self.bar.set_postfix_str("starting; the very first run also compiles", refresh=not self.bar.delay)

    def add(self, result: BatchResult) -> None:
        driver, frames = result.driver, result.tally.frames
        self.frames += frames
        self.drivers[driver] += frames
        self.seconds.update(result.seconds)
        self.redrawn += result.redrawn
        self.bar.set_postfix_str("", refresh=False)
        self.bar.update(frames)
        if self._starting:
            self._starting, self._warm = self._starting - 1, (time.monotonic(), self.frames)
        if self._forecast_due and result.path:
            self._bytes += result.path.stat().st_size
            if not self._starting and (elapsed := time.monotonic() - self._warm[0]) > _SAMPLE_SECONDS:
                self._forecast(elapsed / (self.frames - self._warm[1]), shutil.disk_usage(result.path).free)

    def _forecast(self, seconds_each: float, free: int) -> None:
        self._forecast_due, left, bytes_each = False, self._total - self.frames, self._bytes / self.frames
        if self._progress and left * seconds_each > _LONG_SECONDS:
            size, wait = _size(self._total * bytes_each), _duration(left * seconds_each)
            self.bar.write(f"Expect {size} for {self._total:,} frames, in {wait}, on {self.renderer}.", sys.stderr)
        if left * bytes_each > free:
            _warn(
                f"the rest needs about {_size(left * bytes_each)}, and the disk has {_size(free)} free. If it fills "
                "up, make room and run the same command again."
            )


def _warn(message: str) -> None:
    with tqdm.external_write_mode(sys.stderr):
        logging.getLogger("posegen").warning(message)


def _size(count: float) -> str:
    return str(tqdm.format_sizeof(count, "B"))


def _duration(seconds: float) -> str:
    value, unit = (
        (seconds, "s") if seconds < 120 else (seconds / 60, "min") if seconds < 7200 else (seconds / 3600, "h")
    )
    return f"about {value:.{int(unit == 'h')}f} {unit}"
