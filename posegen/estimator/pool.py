"""Holds recent patches in memory. Cutting one costs more than training on it, so each serves a few times."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from posegen.data.frame import Frame
from posegen.data.load import Frames
from posegen.errors import InputError
from posegen.estimator.patches import Example, Patch, patches

_CAPACITY = 1 << 30  # bytes
_USES = 3  # of a patch, on average
_FIRST_BATCHES = 16  # worth of patches, before the first is drawn
_FRAMES_AT_ONCE = 8
_MIXED_PARTS = 32
_BARREN = 2000  # frames in a row without a usable instance


class Pool:
    def __init__(
        self, source: Frames | Iterable[Frame], depth: bool, rng: np.random.Generator, threads: ThreadPoolExecutor
    ) -> None:
        self._rng, self._threads, self._depth = rng, threads, depth
        self._frames = self._epochs(source) if isinstance(source, Frames) else iter(source)
        self._patches: deque[Patch] = deque()
        self._size, self._owed, self._overflowed = 0, 0.0, False

    def batch(self, count: int) -> list[Example]:
        self._owed += count / _USES if self._patches else _FIRST_BATCHES * count
        barren = 0
        while self._owed > 0 and (samples := list(itertools.islice(self._frames, _FRAMES_AT_ONCE))):
            fresh = [patch for found in self._threads.map(self._cut, samples) for patch in found]
            if (barren := 0 if fresh else barren + len(samples)) > _BARREN:
                break
            self._patches += fresh
            self._size += sum(patch.size for patch in fresh)
            self._owed -= len(fresh)
            while self._size > _CAPACITY:
                self._size -= self._patches.popleft().size
                self._overflowed = True
        if not self._patches:
            raise InputError("the data shows no instance that is 10% visible. Give a dataset with labelled objects.")
        return [self._patches[index].draw(self._rng) for index in self._rng.integers(len(self._patches), size=count)]

    def _cut(self, sample: Frame) -> list[Patch]:
        if self._depth and sample.depth is None:
            raise InputError(f"frame {sample.key} has no depth. Train without --depth.")
        return patches(sample, self._depth)

    def _epochs(self, frames: Frames) -> Iterator[Frame]:
        """Shuffled within a few shards at a time. A dataset that fits is read once."""
        counts = np.diff(frames.starts)
        while True:
            order = self._rng.permutation(len(counts)).tolist()
            for start in range(0, len(order), _MIXED_PARTS):
                places = [
                    (part, index) for part in order[start : start + _MIXED_PARTS] for index in range(counts[part])
                ]
                yield from (frames.at(*places[choice]) for choice in self._rng.permutation(len(places)))
            if not self._overflowed:
                return
