"""Depth that did not fit its file's range. Nothing undoes it, so the test damages the models' depth alike."""

from collections import Counter

import numpy as np

from posegen.geometry.arrays import MM, Array
from posegen.validation.diagnosing.cases import Case
from posegen.validation.diagnosing.point_cloud import MIN_POINTS

_RANGE = 65536


def overflow(case: Case) -> tuple[str, int] | None:
    """How the depth of a frame was cut, and how many labels show it."""
    if case.frame.stored_depth is None:
        return None
    found = (_sign(case, index) for index in case.drawable if index not in case.result.fitting)
    signs = Counter(how for how in found if how)
    if not signs or 2 * signs.total() < len(case.failing):
        return None
    return signs.most_common(1)[0]


def _sign(case: Case, index: int) -> str | None:
    """How the depth under one label was cut, if a cut explains most of it."""
    frame = case.frame
    stored, drawn = case.depth_pairs(index)
    if len(stored) < MIN_POINTS or frame.stored_depth is None:
        return None
    expected = drawn / (frame.depth_scale * MM)
    top = int(frame.stored_depth.max())
    profile = case.calibrated.profile
    relative_slack = 2 / abs(frame.camera.K[0, 0]) + profile.depth_share
    slack = 2 + relative_slack * np.median(expected) + profile.depth_mm / frame.depth_scale  # in stored units
    fits = np.abs(stored - expected) <= slack

    def wraps(period: int) -> Array:
        if slack > period / 16:  # Any value would seem to.
            return np.zeros(len(stored), bool)
        remainder = (stored - expected + period / 2) % period - period / 2
        return np.asarray((expected >= period) & (np.abs(remainder) <= slack))

    signs = {"wrapped past 65535": wraps(_RANGE), f"saturated at {top}": (stored == top) & (expected > top + slack)}
    if top < 256:
        signs["cut to its lower 8 bits"] = wraps(256)
        # Scaled to 8 bits, by the high byte or by each image's own range: coarse, but still in step.
        in_step = np.ptp(stored) > 0 and np.corrcoef(stored, expected)[0, 1] > 0.8
        coarse = np.median(drawn) / np.median(stored) > 2.5 * MM and np.median(expected) > 255
        signs["cut to 8 bits"] = np.full(len(stored), in_step and coarse)
    enough = 0.8 if frame.visible_masks else 0.5
    for how, sign in signs.items():
        if (sign | fits).mean() > enough and sign.sum() > 0.3 * (~fits).sum() > 0:
            return how
    return None
