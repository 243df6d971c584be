"""Bounds how often frames may be drawn again. A sound driver's cracks are rare."""

from collections.abc import Iterable
from dataclasses import dataclass

from posegen.errors import DataRejected
from posegen.generation.rendering.devices import OTHER_DRIVER

_FRAMES_PER_CRACK = 8  # in the long run
_BURST = 8  # cracks beyond that rate


@dataclass(frozen=True)
class Crack:
    """A frame whose first drawing failed at a few lone pixels."""

    index: int
    key: str
    pixels: frozenset[tuple[int, int]]
    mended: bool  # whether another drawing passed


class CrackLimit:
    """A leaky bucket over a run's frames, in order: each crack adds to it, and each frame lets a share of one out."""

    def __init__(self, frames_per_scene: int) -> None:
        self._frames_per_scene = frames_per_scene
        self._frames = 0
        self._cracks = 0  # since the bucket was last empty
        self._since = 0
        self._previous: Crack | None = None

    def add(self, frames: range, cracks: Iterable[Crack], driver: str) -> None:
        """Take the next run of frames. Raises `DataRejected` once the cracks pass the bound."""
        for crack in cracks:
            if crack.mended and not self._repeats(crack):
                self._count(crack, self._frames + frames.index(crack.index), driver)
            self._previous = crack
        self._frames += len(frames)

    def _repeats(self, crack: Crack) -> bool:
        """In a video, a body at rest before a fixed camera shows one crack in frame after frame."""
        previous = self._previous
        if previous is None or crack.index % self._frames_per_scene == 0:
            return False
        return previous.index == crack.index - 1 and previous.pixels == crack.pixels

    def _count(self, crack: Crack, place: int, driver: str) -> None:
        if self._cracks * _FRAMES_PER_CRACK <= place - self._since:
            self._cracks = 0
            self._since = place
        self._cracks += 1
        frames = place + 1 - self._since
        if self._cracks > _BURST + frames / _FRAMES_PER_CRACK:
            raise DataRejected(
                f"the GL driver ({driver}) left cracks in {self._cracks} of the {frames} frames up to {crack.key}. "
                f"Each passed when it was drawn again, but more than 1 in {_FRAMES_PER_CRACK} is too many to trust "
                f"the driver. {OTHER_DRIVER}"
            )


def lasting_cracks_note(cracks: Iterable[Crack], failed_frames: int, driver: str) -> str:
    """A sentence that names the driver if every failed frame failed as cracks do, and otherwise nothing."""
    lasting = [crack for crack in cracks if not crack.mended]
    if not lasting or len(lasting) < failed_frames:
        return ""
    return (
        f" Only lone pixels failed, first in frame {lasting[0].key}, however often they were drawn. Either a label is "
        f"slightly wrong, or the GL driver ({driver}) is inexact. {OTHER_DRIVER}"
    )
