"""Tells a driver's cracks from wrong labels: a crack fails a few lone pixels, and nothing else."""

import itertools

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.validation.checking.comparison import CalibratedProfile, MeshLookup, compare_instance, visible_union
from posegen.validation.checking.findings import Failure
from posegen.validation.checking.pixels import FLAG_NAMES

PixelSet = frozenset[tuple[int, int]]  # columns and rows

MAX_PIXELS = 6  # of one frame


def cracked_pixels(
    frame: StoredFrame, failures: list[Failure], models: MeshLookup, calibrated: CalibratedProfile
) -> PixelSet:
    """The pixels at which a frame failed, if they may be cracks, and otherwise none.

    A label that is slightly wrong can fail in the same way. So this allows another drawing of the same labels, and
    never excuses a pixel.
    """
    instances = set()
    for failure in failures:
        if failure.instance is None or failure.check not in FLAG_NAMES.values() or failure.pixels > MAX_PIXELS:
            return frozenset()
        instances.add(failure.instance)

    held = visible_union(frame)
    found: set[tuple[int, int]] = set()
    for index in instances:
        comparison = compare_instance(frame, index, models[frame.obj_ids[index]], calibrated, held)
        x0, y0 = comparison.box[:2]
        found.update((x0 + x, y0 + y) for y, x in np.argwhere(comparison.flags).tolist())
    if len(found) > MAX_PIXELS or _any_touch(found):
        return frozenset()
    return frozenset(found)


def _any_touch(pixels: set[tuple[int, int]]) -> bool:
    return any(abs(ax - bx) <= 1 and abs(ay - by) <= 1 for (ax, ay), (bx, by) in itertools.combinations(pixels, 2))
