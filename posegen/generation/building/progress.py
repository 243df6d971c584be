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
    """Counts what the workers return, shows a bar, and forecasts the rest once their pace is known."""

    def __init__(self, workers: int, shown: bool, fills_disk: bool = True) -> None:
        self.frames = 0
        self.seconds: Counter[str] = Counter()
        self.redrawn: Counter[str] = Counter()
        self.drivers: Counter[Driver] = Counter()
        self.bar = bar(None, "building", 0, "frame", shown, smoothing=0.1)
        self._shown = shown
        self._fills_disk = fills_disk
        self._total = 0
        self._bytes = 0
        self._starting = workers  # The pace is measured from when so many more batches have come back.
        self._warm_time = 0.0
        self._warm_frames = 0
        self._forecast_due = True

    @property
    def renderer(self) -> str:
        """The driver's name or, if there were several devices, each with its frames."""
        if len(self.drivers) == 1:
            return next(iter(self.drivers)).name
        return "; ".join(f"{d.name} (device {d.device}, {frames:,} frames)" for d, frames in self.drivers.items())

    def expect(self, frames: int) -> None:
        """Add frames to the work that is to be done."""
        self._total += frames
        self.bar.total = self._total
        if frames and self._shown and not self.frames:
            self.bar.set_postfix_str("starting; the very first run also compiles", refresh=not self.bar.delay)

    def add(self, result: BatchResult) -> None:
        """Count a finished batch."""
        frames = result.tally.frames
        self.frames += frames
        self.drivers[result.driver] += frames
        self.seconds.update(result.seconds)
        self.redrawn += result.redrawn
        self.bar.set_postfix_str("", refresh=False)
        self.bar.update(frames)
        if self._starting:
            self._starting -= 1
            self._warm_time = time.monotonic()
            self._warm_frames = self.frames
        if self._forecast_due and result.path:
            self._bytes += result.path.stat().st_size
            elapsed = time.monotonic() - self._warm_time
            if not self._starting and elapsed > _SAMPLE_SECONDS:
                self._forecast(elapsed / (self.frames - self._warm_frames), shutil.disk_usage(result.path).free)

    def _forecast(self, seconds_each: float, free: int) -> None:
        self._forecast_due = False
        left = self._total - self.frames
        bytes_each = self._bytes / self.frames
        if self._shown and left * seconds_each > _LONG_SECONDS:
            size = _size(self._total * bytes_each)
            wait = _duration(left * seconds_each)
            self.bar.write(f"Expect {size} for {self._total:,} frames, in {wait}, on {self.renderer}.", sys.stderr)
        if self._fills_disk and left * bytes_each > free:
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
    if seconds < 120:
        return f"about {seconds:.0f} s"
    if seconds < 7200:
        return f"about {seconds / 60:.0f} min"
    return f"about {seconds / 3600:.1f} h"
