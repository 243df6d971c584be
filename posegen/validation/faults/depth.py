"""Faults of the depth image: its factor, its meaning and its range."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from posegen.formats.frame import Frame
from posegen.geometry import MM, Array
from posegen.validation.edits import ray_factors
from posegen.validation.faults.hypothesis import Case, Hypothesis
from posegen.validation.faults.poses import UNIT_FACTORS

_RANGE = 65536


def scale(cases: list[Case]) -> Iterator[Hypothesis]:
    ratios = []
    for case in cases[:4]:
        stored, drawn = case.depth_pairs()
        if np.count_nonzero(stored):
            ratios.append(drawn[stored > 0] / (stored[stored > 0] * case.frame.depth_scale * MM))
    if not ratios:
        return
    ratio = np.concatenate(
        ratios if np.ptp([np.median(r) for r in ratios]) < 0.01 * np.median(ratios[0]) else ratios[:1]
    )
    if not 0 < (middle := np.median(ratio)) < np.inf:
        return
    fitted = float(ratio[np.abs(ratio - middle) <= 3 * np.median(np.abs(ratio - middle))].mean())
    exact = cases[0].standard.profile.exact
    # The roundest number that fits is the likely truth; a factor may be round either way up.
    round_numbers = [f(float(f"{f(fitted):.{digits}g}")) for digits in (1, 2, 3) for f in (float, lambda x: 1 / x)]
    near = [factor for factor in round_numbers if abs(factor / fitted - 1) < (2e-5 if exact else 3e-4)]
    factors = [*near[:1], fitted]
    for factor in (factor for factor in factors if abs(factor - 1) > 1e-4):
        claim = f"The depth is {1 / factor:.6g} times what the labels give"
        fix = f"Multiply depth_scale by {factor:.6g}. BOP's depth in millimetres is the stored value times depth_scale."
        if 0.5 < factor < 1:  # Values that were stretched after rounding come back exactly.
            yield Hypothesis("depth-scale", claim, fix, partial(_divided, 1 / factor))
        yield Hypothesis("depth-scale", claim, fix, partial(_rescaled, factor), lossy=True)
    for name, factor in UNIT_FACTORS.items():
        if abs(factor * fitted - 1) < 0.002:
            stretch = np.diag([factor, factor, factor, 1])
            yield Hypothesis(
                "units",
                f"Both the translations and the models are in {name}, not millimetres,",
                f"Multiply cam_t_m2c and the models' vertices by {factor:g}.",
                partial(_with_translations_times, factor),
                dict.fromkeys(cases[0].models.ids(), stretch),
                kinds_changed=2,
            )


def ray_length(cases: list[Case]) -> Iterator[Hypothesis]:
    yield Hypothesis(
        "ray-depth",
        "The depth images hold the length of each pixel's ray, not z,",
        "Divide each value by sqrt(1 + ((u - cx) / fx)^2 + ((v - cy) / fy)^2).",
        lambda case: None if case.frame.stored_depth is None else _divided(ray_factors(case.frame), case),
        lossy=True,
    )


def overflow(cases: list[Case]) -> Iterator[Hypothesis]:
    """Nothing can undo this. The test is that the models' depth, damaged the same way, gives the stored values."""
    if how := _overflow(cases[0]):
        yield Hypothesis(
            "depth-overflow",
            f"The objects' depth is {how}",
            "Write 16-bit PNGs with a depth_scale that reaches the farthest object, and 0 for what lies beyond.",
            lambda case: case.frame.replace(stored_depth=None, float_depth=None) if _overflow(case) else None,
            repairable=False,
        )


def _rescaled(factor: float, case: Case) -> Frame | None:
    frame = case.frame
    return (
        None if frame.stored_depth is None else frame.replace(depth_scale=float(f"{frame.depth_scale * factor:.12g}"))
    )


def _with_translations_times(factor: float, case: Case) -> Frame:
    poses = case.frame.poses.copy()
    poses[:, :3, 3] *= factor
    return case.frame.replace(poses=poses)


def _divided(divisor: Array | float, case: Case) -> Frame | None:
    frame = case.frame
    if frame.stored_depth is None:
        return None
    # 65535 is how some writers mark the sky.
    depth = np.where(frame.stored_depth == _RANGE - 1, 0, np.round(frame.stored_depth / divisor))
    return frame.replace(stored_depth=depth.astype(np.uint16))


def _overflow(case: Case) -> str | None:
    stored, drawn = case.depth_pairs()
    if len(stored) < 30 or case.frame.stored_depth is None:
        return None
    expected, top = drawn / (case.frame.depth_scale * MM), int(case.frame.stored_depth.max())
    slack = 2 + 2 * np.median(expected) / case.frame.K[0, 0]  # two pixels' width, in stored units
    fits = np.abs(stored - expected) <= slack

    def wraps(period: int) -> Array:
        return np.asarray(
            (expected >= period) & (np.abs((stored - expected + period / 2) % period - period / 2) <= slack)
        )

    signs = {
        "wrapped past 65535": wraps(_RANGE),
        f"saturated at {top}": (stored == top) & (expected > top + slack) & (top > 0),
    }
    if 0 < top < 256:
        signs["cut to its lower 8 bits"] = wraps(256)
        if np.ptp(stored) > 0:
            # Scaled to 8 bits, by the high byte or by each image's own range: coarse, but still in step.
            coarse = (
                np.corrcoef(stored, expected)[0, 1] > 0.8 and np.median(drawn) / max(np.median(stored), 1) > 2.5 * MM
            )
            signs["cut to 8 bits"] = np.full(len(stored), coarse and np.median(expected) > 255)
    enough = 0.8 if case.frame.visible_masks else 0.4
    explains = (
        how for how, sign in signs.items() if (sign | fits).mean() > enough and sign.sum() > 0.3 * (~fits).sum() > 0
    )
    return next(explains, None)
