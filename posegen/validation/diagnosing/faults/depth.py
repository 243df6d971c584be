"""Faults of the depth image: its factor and its meaning."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import MM, Array
from posegen.geometry.camera import LEAST_RAY_Z
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.faults.conventions import UNIT_FACTORS, significant
from posegen.validation.diagnosing.faults.models import with_translations
from posegen.validation.diagnosing.hypothesis import Hypothesis

# Factors between the units in which depth is commonly stored. Fifths and quarters of a millimetre are among those.
_METRIC_FACTORS = [digit * 10.0**power for power in range(-5, 6) for digit in (1, 1.25, 2, 2.5, 4, 5, 8)]
_USUAL_FACTORS = [*_METRIC_FACTORS, 25.4, 1 / 25.4]


def round_scale(case_set: CaseSet) -> Iterator[Hypothesis]:
    """The depth is off by a round factor. The roundest one that fits is the likely truth."""
    ratio = _ratio(case_set)
    if ratio is None:
        return
    first = case_set.failed[0]
    profile = first.calibrated.profile
    if profile.noisy:
        tolerance = 0.03
    elif profile.exact:
        tolerance = 2e-5
    else:  # Writers that truncate depth shift it by half a step.
        tolerance = 2e-4 + 0.6 * first.frame.depth_scale * MM * ratio / first.result.farthest
    factors = _USUAL_FACTORS if profile.noisy else _roundings(ratio, first.frame.stated_depth_scale)
    factor = next((factor for factor in factors if abs(factor / ratio - 1) < tolerance), 1.0)
    if factor != 1:
        yield from _scaled_by(factor, first, fitted=False)
    for name, unit in UNIT_FACTORS.items():
        if abs(unit * ratio - 1) < max(tolerance, 0.002):
            yield with_translations(first, name)


def _roundings(ratio: float, depth_scale: float) -> list[float]:
    """Factors near the ratio, the roundest first. A factor may be round either way up, or give a round depth_scale."""
    factors = [1.0, significant(depth_scale * ratio, 1) / depth_scale]
    for digits in (1, 2, 3):
        factors += [significant(ratio, digits), 1 / significant(1 / ratio, digits)]
    return factors


def fitted_scale(case_set: CaseSet) -> Iterator[Hypothesis]:
    """The depth is off by any one factor."""
    factor = _ratio(case_set)
    if factor is not None and abs(factor - 1) > 1e-4:
        yield from _scaled_by(factor, case_set.failed[0], fitted=True)


def ray_length(case_set: CaseSet) -> Iterator[Hypothesis]:
    """The depth is measured along each pixel's ray."""
    fix = "Divide each value by sqrt(1 + ((u - cx) / fx)^2 + ((v - cy) / fy)^2)."
    if case_set.failed[0].frame.lens is not None:
        fix = "Multiply each value by the z of its pixel's unit ray."
    yield Hypothesis(
        "ray-depth",
        "The depth images hold the length of each pixel's ray, not z,",
        fix,
        _as_z,
        lossy=True,
    )


def _ratio(case_set: CaseSet) -> float | None:
    """The models' depth over the stored one. Without masks, occluders give other ratios, so the commonest counts."""
    ratios = []
    for case in case_set.failed[:4]:
        pairs = [case.depth_pairs(index) for index in case.drawable]
        if sum(len(stored) for stored, _ in pairs):
            stored, drawn = np.concatenate(pairs, axis=1)
            ratios.append(drawn / (stored * case.frame.depth_scale * MM))
    if not ratios:
        return None
    agree = np.ptp([np.median(ratio) for ratio in ratios]) < 0.02 * np.median(ratios[0])
    ratio = np.sort(np.concatenate(ratios if agree else ratios[:1]))
    third = len(ratio) // 3
    # The mode lies in the narrowest range that holds a third of the ratios.
    start = int((ratio[third:] / ratio[: len(ratio) - third]).argmin())
    middle = ratio[start + third // 2]
    width = ratio[start + third] - ratio[start]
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
    """How many significant digits a number has."""
    return len(f"{number:.9e}".partition("e")[0].rstrip("0"))


def _rescaled(factor: float, case: Case) -> StoredFrame:
    return case.frame.replace(depth_scale=significant(case.frame.depth_scale * factor, 12))


def _as_z(case: Case) -> StoredFrame | None:
    if case.frame.stored_depth is None:
        return None
    lengths = case.frame.camera.ray_lengths()
    return _divided(np.where(lengths < 1 / LEAST_RAY_Z, lengths, np.inf), case)


def _divided(divisor: Array | float, case: Case) -> StoredFrame | None:
    frame = case.frame
    if frame.stored_depth is None:
        return None
    # 65535 is how some writers mark the sky.
    depth = np.where(frame.stored_depth == 65535, 0, np.round(frame.stored_depth / divisor))
    return frame.replace(stored_depth=depth.astype(np.uint16))
