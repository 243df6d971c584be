"""Cuts a run of frames into groups that go through each step together.

Images flush the CPU's caches, so a step that is taken for one frame at a time starts cold every time.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_GROUP_PIXELS = 4_000_000
_GROUP_FRAMES = 25


def grouped(frames: Iterable[T], size: Callable[[T], tuple[int, int]]) -> Iterator[list[T]]:
    """`size` gives a frame's pixels and instances, by which a group's memory is bounded."""
    group: list[T] = []
    held = 0.0
    for frame in frames:
        pixels, instances = size(frame)
        group.append(frame)
        held += pixels * (1 + instances / 16)
        if held >= _GROUP_PIXELS or len(group) == _GROUP_FRAMES:
            yield group
            group, held = [], 0
    if group:
        yield group
