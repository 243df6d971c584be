"""The HTML report: the verdict, and the worst frames with their labels drawn over them."""

import heapq
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from posegen import pages
from posegen.errors import CorruptData
from posegen.geometry.arrays import MM
from posegen.geometry.masks import box_slices
from posegen.validation.diagnosing.cases import Case
from posegen.validation.verify import Examination

_FRAMES = 8
_GREEN = (40, 230, 90)
_RED = (255, 40, 60)
_AMBER = (255, 180, 0)
_WHITE = (255, 255, 255)


def write_page(examination: Examination, path: Path) -> None:
    results = examination.results
    failed = (
        (sum(failure.pixels for failure in frame.failures), part, index)
        for part, result in enumerate(results)
        for index, frame in result.tally.failed.items()
    )
    places = [(part, index) for _, part, index in heapq.nlargest(_FRAMES, failed)]
    if not places:
        filled = [(part, result.tally.frames) for part, result in enumerate(results) if result.tally.frames]
        places = [(part, index) for part, r in enumerate(results) for index in r.tally.unsupported][: _FRAMES // 2]
        places += [(part, frames * step // 4) for part, frames in filled[:2] for step in range(4)]
    cards = []
    for part, index in list(dict.fromkeys(places))[:_FRAMES]:
        failure = results[part].tally.failed.get(index)
        card: dict[str, Any] = {
            "key": examination.dataset.reader(part).keys[index],
            "failures": failure.failures if failure else [],
        }
        with suppress(CorruptData, IndexError, ValueError):  # The list of failures says what cannot be read.
            card |= _pictures(Case.at(examination.dataset, part, index, results[part].standard, failure))
        cards.append(card)
    pages.write("report", path, report=examination.report, paths=examination.dataset.paths, cards=cards)


def _pictures(case: Case) -> dict[str, Any]:
    frame = case.frame
    image = np.zeros((*frame.shape, 3), np.uint8) if frame.rgb is None else frame.rgb.copy()
    for mask in frame.visible_masks or frame.amodal_masks or []:
        pages.outline(image, mask, _WHITE)
    residual = np.full(frame.shape, np.nan)
    for index, comparison in case.comparisons.items():
        colour = _GREEN if index in case.result.fitting else _AMBER
        pages.outline(image, comparison.amodal_mask(), _RED if index in case.failing else colour)
        if frame.stored_depth is not None:
            stored = frame.stored_depth[box_slices(comparison.box)] * frame.depth_scale
            shown = (comparison.for_depth > 0) & (stored > 0)
            if frame.visible_masks:
                shown &= frame.visible_masks[index].window(comparison.box) | (comparison.flags > 0)
            residual[box_slices(comparison.box)][shown] = stored[shown] - 1 / comparison.for_depth[shown] / MM
    pictures = {
        "overlay": pages.data_uri(image),
        "drawn": any(c.inverse_depth.any() for c in case.comparisons.values()),
    }
    known = np.isfinite(residual)
    if known.any():
        limit = max(float(np.quantile(np.abs(residual[known]), 0.8)), 2 * frame.depth_scale)
        ramp = np.array([(30, 80, 220), (245, 245, 245), (220, 40, 30)])
        colours = np.repeat(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None] // 4, 3, axis=2)
        colours[known] = np.stack(
            [np.interp(residual[known], [-limit, 0, limit], channel) for channel in ramp.T], axis=1
        )
        pictures |= {"residual": pages.data_uri(colours), "limit": f"{limit:.3g}"}
    return pictures
