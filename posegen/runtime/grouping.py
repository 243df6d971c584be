"""Picks from a run of frames: groups of them, or a few that stand for all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

_GROUP_PIXELS = 1_500_000
_GROUP_FRAMES = 25


def grouped(frames: Iterable[T], size: Callable[[T], tuple[int, int]]) -> Iterator[list[T]]:
    """Group frames to take each step together: images flush the CPU's caches, so a lone frame's steps start cold.

    `size` gives a frame's pixels and instances, by which a group's memory is bounded.
    """
    group: list[T] = []
    held = 0.0
    for frame in frames:
        pixels, instances = size(frame)
        group.append(frame)
        held += pixels * (1 + instances / 16)
        if held >= _GROUP_PIXELS or len(group) == _GROUP_FRAMES:
            yield group
            group = []
            held = 0
    if group:
        yield group


def spread(items: Sequence[T], count: int) -> list[T]:
    """Pick at most `count` items, evenly spaced from the first on."""
    count = min(count, len(items))
    return [items[len(items) * step // count] for step in range(count)]
