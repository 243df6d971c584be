"""The HTML report: the verdict, and the worst frames with their labels drawn over them."""

import heapq
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from posegen import pages
from posegen.data.dataset import Dataset
from posegen.errors import CorruptData
from posegen.geometry.arrays import MM, Array, Image
from posegen.geometry.masks import box_slices
from posegen.validation.diagnosing.cases import Case, Place
from posegen.validation.report import Report
from posegen.validation.scanning.scan import PartResult

_FRAMES = 8
_GREEN = (40, 230, 90)
_RED = (255, 40, 60)
_AMBER = (255, 180, 0)
_WHITE = (255, 255, 255)
_RAMP = np.array([(30, 80, 220), (245, 245, 245), (220, 40, 30)])  # blue, white and red


def write_page(dataset: Dataset, results: list[PartResult], report: Report, path: Path) -> None:
    """Write the report as one HTML file."""
    cards = []
    for part, index in _frames_to_show(results):
        failed = results[part].tally.failed.get(index)
        card: dict[str, Any] = {"key": dataset.reader(part).keys[index], "failures": failed.failures if failed else []}
        with suppress(CorruptData, IndexError, ValueError):  # The list of failures says what cannot be read.
            card |= _pictures(Case.at(dataset, part, index, results[part].calibrated, failed))
        cards.append(card)
    pages.write("report", path, report=report, paths=dataset.paths, cards=cards)


def _frames_to_show(results: list[PartResult]) -> list[Place]:
    """Those with the most failed pixels. If none failed, some with few inliers, and some from the first parts."""
    failed = (
        (sum(failure.pixels for failure in frame.failures), part, index)
        for part, result in enumerate(results)
        for index, frame in result.tally.failed.items()
    )
    if worst := heapq.nlargest(_FRAMES, failed):
        return [(part, index) for _, part, index in worst]
    unsupported = [(part, index) for part, result in enumerate(results) for index in result.tally.unsupported]
    lengths = [(part, result.tally.frames) for part, result in enumerate(results) if result.tally.frames]
    evenly_spaced = [(part, frames * quarter // 4) for part, frames in lengths[:2] for quarter in range(4)]
    return list(dict.fromkeys(unsupported[: _FRAMES // 2] + evenly_spaced))[:_FRAMES]


def _pictures(case: Case) -> dict[str, Any]:
    overlay = _overlay(case)
    pictures = {
        "overlay": pages.data_uri(overlay),
        "drawn": any(comparison.inverse_depth.any() for comparison in case.comparisons.values()),
    }
    residual_mm = _depth_residual_mm(case)
    known = np.isfinite(residual_mm)
    if known.any():
        values = residual_mm[known]
        limit = max(float(np.quantile(np.abs(values), 0.8)), 2 * case.frame.depth_scale)
        dimmed = cv2.cvtColor(overlay, cv2.COLOR_RGB2GRAY) // 4
        colours = np.repeat(dimmed[..., None], 3, axis=2)
        colours[known] = np.stack([np.interp(values, [-limit, 0, limit], channel) for channel in _RAMP.T], axis=1)
        pictures |= {"residual": pages.data_uri(colours), "limit": f"{limit:.3g}"}
    return pictures


def _overlay(case: Case) -> Image:
    """The colour image with the outlines of its masks, and of its models in the colour of each label's status."""
    frame = case.frame
    image = np.zeros((*frame.shape, 3), np.uint8) if frame.rgb is None else frame.rgb.copy()
    for mask in frame.visible_masks or frame.amodal_masks or []:
        pages.outline(image, mask, _WHITE)
    for index, comparison in case.comparisons.items():
        if index in case.failing:
            colour = _RED
        elif index in case.result.fitting:
            colour = _GREEN
        else:
            colour = _AMBER
        pages.outline(image, comparison.amodal_mask(), colour)
    return image


def _depth_residual_mm(case: Case) -> Array:
    """The stored depth less the models', and NaN where no model shows."""
    frame = case.frame
    residual = np.full(frame.shape, np.nan)
    for index, comparison in case.comparisons.items():
        if frame.stored_depth is None:
            break
        box = box_slices(comparison.box)
        stored = frame.stored_depth[box] * frame.depth_scale
        shown = (comparison.for_depth > 0) & (stored > 0)
        if frame.visible_masks:
            shown &= frame.visible_masks[index].window(comparison.box) | (comparison.flags > 0)
        residual[box][shown] = stored[shown] - 1 / comparison.for_depth[shown] / MM
    return residual
