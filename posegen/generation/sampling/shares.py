"""Chooses a share of the scenes or views. They are spread evenly, so that even a short build has that share."""

import math

from posegen.generation.sampling.streams import Factor, stream


def chosen_before(seed: int, factor: Factor, share: float, index: int) -> int:
    """How many of the indices below this one are chosen."""
    return math.floor(index * share + stream(seed, factor).uniform(0.001, 0.999))


def is_chosen(seed: int, factor: Factor, share: float, index: int) -> bool:
    """Whether this index is among the share."""
    if not share:
        return False
    return chosen_before(seed, factor, share, index + 1) > chosen_before(seed, factor, share, index)
