"""Shuffles a dataset while only a few of its shards are open at a time."""

from collections.abc import Iterator

import numpy as np

from posegen.geometry.arrays import Array

FrameAddress = tuple[int, int]  # a part's number, and a position in that part


def shuffled_windows(
    counts: Array, rng: np.random.Generator | None, window: int, stretch: range | None = None
) -> Iterator[list[FrameAddress]]:
    """Lay the parts out in a random order, and yield the shuffled places of each `window` parts in turn.

    Args:
        counts: The number of frames in each part.
        rng: Without one, parts and places stay in their order.
        stretch: The positions to take, of all parts laid end to end. Readers with equal generators and stretches
            that do not overlap share out an epoch. By default, all.
    """
    order = np.arange(len(counts)) if rng is None else rng.permutation(len(counts))
    if stretch is None:
        stretch = range(counts.sum())
    runs = []
    for part, end in zip(order.tolist(), np.cumsum(counts[order]).tolist(), strict=True):
        begin = end - counts[part]
        if begin < stretch.stop and end > stretch.start:
            runs.append((part, range(max(stretch.start, begin) - begin, min(stretch.stop, end) - begin)))
    for first in range(0, len(runs), window):
        places = [(part, position) for part, positions in runs[first : first + window] for position in positions]
        if rng is not None:
            places = [places[choice] for choice in rng.permutation(len(places))]
        yield places
