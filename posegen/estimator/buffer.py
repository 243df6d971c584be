"""The shuffle buffer between a dataset and the training loop."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from posegen.data.frame import Frame
from posegen.data.load import Frames
from posegen.data.shuffling import shuffled_windows
from posegen.errors import InputError
from posegen.estimator.patches import Example, Patch, cut_patches

_CAPACITY = 1 << 30  # bytes
_USES = 3  # of a patch, on average
_FIRST_BATCHES = 16  # worth of patches, before the first is drawn
_FRAMES_AT_ONCE = 8
_MIXED_PARTS = 32
_MAX_EMPTY_FRAMES = 2000  # in a row without a usable instance


class PatchBuffer:
    """Holds recent patches in memory. Cutting one costs more than training on it, so each serves a few times."""

    def __init__(
        self, source: Frames | Iterable[Frame], with_depth: bool, rng: np.random.Generator, threads: ThreadPoolExecutor
    ) -> None:
        self._with_depth = with_depth
        self._rng = rng
        self._threads = threads
        self._frames = self._epochs(source) if isinstance(source, Frames) else iter(source)
        self._patches: deque[Patch] = deque()
        self._nbytes = 0
        self._due = 0.0  # patches to cut before the next batch
        self._overflowed = False

    def batch(self, count: int) -> list[Example]:
        """Take in fresh patches, and draw examples from random ones."""
        if self._patches:
            self._due += count / _USES
        else:
            self._due += _FIRST_BATCHES * count
        self._refill()
        if not self._patches:
            raise InputError("the data shows no instance that is 10% visible. Give a dataset with labelled objects.")
        chosen = self._rng.integers(len(self._patches), size=count)
        return [self._patches[index].draw(self._rng) for index in chosen]

    def _refill(self) -> None:
        empty_frames = 0
        while self._due > 0 and empty_frames <= _MAX_EMPTY_FRAMES:
            frames = list(itertools.islice(self._frames, _FRAMES_AT_ONCE))
            if not frames:
                return
            fresh = [patch for patches in self._threads.map(self._cut, frames) for patch in patches]
            empty_frames = 0 if fresh else empty_frames + len(frames)
            self._patches += fresh
            self._nbytes += sum(patch.nbytes for patch in fresh)
            self._due -= len(fresh)
            while self._nbytes > _CAPACITY:
                self._nbytes -= self._patches.popleft().nbytes
                self._overflowed = True

    def _cut(self, frame: Frame) -> list[Patch]:
        if self._with_depth and frame.depth is None:
            raise InputError(f"frame {frame.key} has no depth. Train without --depth.")
        return cut_patches(frame, self._with_depth)

    def _epochs(self, frames: Frames) -> Iterator[Frame]:
        """Yield shuffled epochs without end, or only one if the whole dataset fits in the buffer."""
        while True:
            for places in shuffled_windows(np.diff(frames.starts), self._rng, _MIXED_PARTS):
                for part, index in places:
                    yield frames.at(part, index)
            if not self._overflowed:
                return
