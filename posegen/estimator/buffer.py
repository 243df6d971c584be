"""The shuffle buffer between a dataset and the training loop."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

import numpy as np

from posegen.data.frame import Frame
from posegen.data.load import Frames
from posegen.data.shuffling import shuffled_windows
from posegen.errors import InputError
from posegen.estimator.patches import Patch, cut_patches
from posegen.estimator.pictures import Picture

_CAPACITY = 3 << 28  # bytes of patches, and as many of pictures
_USES = 3  # of a patch, on average
_FIRST_BATCHES = 16  # worth of patches, before the first is drawn
_FRAMES_AT_ONCE = 8
_MIXED_PARTS = 32
_MAX_EMPTY_FRAMES = 2000  # in a row without a usable instance

T = TypeVar("T", Patch, Picture)


class Recent(Generic[T]):
    """The latest items that fit in memory."""

    def __init__(self) -> None:
        self.items: deque[T] = deque()
        self.overflowed = False
        self._nbytes = 0

    def add(self, item: T) -> None:
        self.items.append(item)
        self._nbytes += item.nbytes
        while self._nbytes > _CAPACITY:
            self._nbytes -= self.items.popleft().nbytes
            self.overflowed = True

    def choose(self, count: int, rng: np.random.Generator) -> list[T]:
        return [self.items[index] for index in rng.integers(len(self.items), size=count)]


class Buffer:
    """Holds patches for the pose network and pictures for the detector. They are slow to cut, so each serves again."""

    def __init__(
        self,
        source: Frames | Iterable[Frame],
        with_depth: bool,
        with_pictures: bool,
        rng: np.random.Generator,
        threads: ThreadPoolExecutor,
    ) -> None:
        self.patches = Recent[Patch]()
        self.pictures = Recent[Picture]()
        self._with_depth = with_depth
        self._with_pictures = with_pictures
        self._rng = rng
        self._threads = threads
        self._frames = self._epochs(source) if isinstance(source, Frames) else iter(source)
        self._due = 0.0  # patches to cut before the next batch

    def refill(self, batch: int) -> None:
        """Take in fresh frames, before a batch of so many patches is drawn."""
        self._due += batch / _USES if self.patches.items else _FIRST_BATCHES * batch
        empty_frames = 0
        while self._due > 0 and empty_frames <= _MAX_EMPTY_FRAMES:
            frames = list(itertools.islice(self._frames, _FRAMES_AT_ONCE))
            if not frames:
                break
            for patches, picture in self._threads.map(self._cut, frames):
                empty_frames = 0 if patches else empty_frames + 1
                self._due -= len(patches)
                for patch in patches:
                    self.patches.add(patch)
                if picture is not None:
                    self.pictures.add(picture)
        if not self.patches.items:
            raise InputError("the data shows no instance that is 10% visible. Give a dataset with labelled objects.")

    def _cut(self, frame: Frame) -> tuple[list[Patch], Picture | None]:
        if self._with_depth and frame.depth is None:
            raise InputError(f"frame {frame.key} has no depth. Train without --depth.")
        return cut_patches(frame, self._with_depth), Picture.of(frame) if self._with_pictures else None

    def _epochs(self, frames: Frames) -> Iterator[Frame]:
        """Yield shuffled epochs without end, or only one if the whole dataset fits in the buffer."""
        while True:
            for places in shuffled_windows(np.diff(frames.starts), self._rng, _MIXED_PARTS):
                for part, index in places:
                    yield frames.at(part, index)
            if not (self.patches.overflowed or self.pictures.overflowed):
                return
