"""Faults of the depth image: its factor and its meaning."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import MM, Array
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.faults.models import with_translations
from posegen.validation.diagnosing.faults.poses import UNIT_FACTORS
from posegen.validation.diagnosing.hypothesis import Hypothesis
from posegen.validation.edits import ray_factors

# Factors between the units in which depth is commonly stored. Fifths and quarters of a millimetre are among those.
_USUAL_FACTORS = [digit * 10.0**power for power in range(-5, 6) for digit in (1, 1.25, 2, 2.5, 4, 5, 8)] + [
    25.4,
    1 / 25.4,
]


def round_scale(sample: CaseSet) -> Iterator[Hypothesis]:
    """The roundest number that fits is the likely truth."""
    fitted, first = _ratio(sample), sample.failed[0]
    if fitted is None:
        return
    profile = first.standard.profile
    if profile.noisy:
        tolerance, factors = 0.03, _USUAL_FACTORS
    else:
        # A factor may be round either way up. Writers that truncate depth shift it by half a step.
        tolerance = (
            2e-5 if profile.exact else 2e-4 + 0.6 * first.frame.depth_scale * MM * fitted / first.result.farthest
        )
        factors = [f(float(f"{f(fitted):.{digits}g}")) for digits in (1, 2, 3) for f in (float, lambda x: 1 / x)]
        stated = first.frame.stated_depth_scale
        factors = [1.0, float(f"{stated * fitted:.1g}") / stated, *factors]
    factor = next((factor for factor in factors if abs(factor / fitted - 1) < tolerance), 1.0)
    if factor != 1:
        yield from _scaled_by(factor, first, fitted=False)
    for name, unit in UNIT_FACTORS.items():
        if abs(unit * fitted - 1) < max(tolerance, 0.002):
            yield with_translations(first, name)


def fitted_scale(sample: CaseSet) -> Iterator[Hypothesis]:
    factor = _ratio(sample)
    if factor is not None and abs(factor - 1) > 1e-4:
        yield from _scaled_by(factor, sample.failed[0], fitted=True)


def ray_length(sample: CaseSet) -> Iterator[Hypothesis]:
    yield Hypothesis(
        "ray-depth",
        "The depth images hold the length of each pixel's ray, not z,",
        "Divide each value by sqrt(1 + ((u - cx) / fx)^2 + ((v - cy) / fy)^2).",
        lambda case: None if case.frame.stored_depth is None else _divided(ray_factors(case.frame), case),
        lossy=True,
    )


def _ratio(sample: CaseSet) -> float | None:
    """The models' depth over the stored one. Without masks, occluders give other ratios, so the commonest counts."""
    ratios = []
    for case in sample.failed[:4]:
        pairs = [case.depth_pairs(index) for index in case.drawable]
        if sum(len(stored) for stored, _ in pairs):
            stored, drawn = np.concatenate(pairs, axis=1)
            ratios.append(drawn / (stored * case.frame.depth_scale * MM))
    if not ratios:
        return None
    agree = np.ptp([np.median(ratio) for ratio in ratios]) < 0.02 * np.median(ratios[0])
    ratio = np.sort(np.concatenate(ratios if agree else ratios[:1]))
    third = len(ratio) // 3
    start = int((ratio[third:] / ratio[: len(ratio) - third]).argmin())
    middle, width = ratio[start + third // 2], ratio[start + third] - ratio[start]
    if not 0 < middle < np.inf:
        return None
    return float(ratio[np.abs(ratio - middle) <= 3 * width].mean())


def _scaled_by(factor: float, case: Case, fitted: bool) -> Iterator[Hypothesis]:
    claim = f"The depth is {1 / factor:.6g} times what the labels give"
    fix = f"Multiply depth_scale by {factor:.6g}. BOP's depth in millimetres is the stored value times depth_scale."
    stated = case.frame.stated_depth_scale
    if 0.5 < factor < 1 and _digits(stated) < _digits(stated * factor):
        # It is the values that were stretched, after rounding, and they come back exactly.
        yield Hypothesis("depth-scale", claim, fix, partial(_divided, 1 / factor), fitted=fitted)
    yield Hypothesis("depth-scale", claim, fix, partial(_rescaled, factor), lossy=True, fitted=fitted)


def _digits(number: float) -> int:
    return len(f"{number:.9e}".partition("e")[0].rstrip("0"))


def _rescaled(factor: float, case: Case) -> StoredFrame:
    return case.frame.replace(depth_scale=float(f"{case.frame.depth_scale * factor:.12g}"))


def _divided(divisor: Array | float, case: Case) -> StoredFrame | None:
    frame = case.frame
    if frame.stored_depth is None:
        return None
    # 65535 is how some writers mark the sky.
    depth = np.where(frame.stored_depth == 65535, 0, np.round(frame.stored_depth / divisor))
    return frame.replace(stored_depth=depth.astype(np.uint16))
