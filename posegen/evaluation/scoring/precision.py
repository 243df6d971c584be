"""Average precision as COCO defines it, which BOP uses for both boxes and poses."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from posegen.formats.results import ImageId
from posegen.geometry.arrays import Array

_FALSE, _TRUE, _IGNORED = range(3)
_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True, slots=True)
class Matches:
    """What became of one image's estimates of one object."""

    image: ImageId
    obj_id: int
    positives: int  # the instances that had to be found
    scores: Array  # of the estimates, best first
    verdicts: dict[str, Array]  # by measure, with a row for each threshold and a column for each estimate


def verdicts(taken: Array, counted: Array, estimates: int) -> Array:
    """Whether each estimate is true, false or ignored at each threshold.

    Args:
        taken: For each threshold and instance, the estimate that took it, or -1.
        counted: Whether each instance has to be found. An estimate that takes another is ignored.
        estimates: Their number.
    """
    found = np.full((len(taken), estimates), _FALSE, np.int8)
    levels, instances = np.nonzero(taken >= 0)
    found[levels, taken[levels, instances]] = np.where(counted[instances], _TRUE, _IGNORED)
    return found


def average_precisions(matches: list[Matches]) -> dict[int, dict[str, Array]]:
    """The AP at each threshold, by object and measure. Objects with no instance to find have none.

    Estimates with equal scores keep the order of `matches`.
    """
    by_object = defaultdict(list)
    for match in matches:
        by_object[match.obj_id].append(match)
    precisions: dict[int, dict[str, Array]] = defaultdict(dict)
    for obj_id, own in by_object.items():
        positives = sum(match.positives for match in own)
        if not positives:
            continue
        order = np.argsort(-np.concatenate([match.scores for match in own]), kind="stable")
        for measure in own[0].verdicts:
            ranked = np.hstack([match.verdicts[measure] for match in own])[:, order]
            precisions[obj_id][measure] = np.array([_average_precision(row, positives) for row in ranked])
    return dict(precisions)


def _average_precision(ranked: Array, positives: int) -> float:
    """The mean, over 101 recalls, of the best precision at that recall or a higher one."""
    hits = np.cumsum(ranked[ranked != _IGNORED] == _TRUE)
    precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[np.searchsorted(hits / positives, _RECALLS)].mean())
