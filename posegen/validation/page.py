"""The HTML report: the verdict, and the viewer with the worst frames."""

import heapq
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from posegen.data.dataset import Dataset
from posegen.formats.outputs import VERIFY_PAGE, write_output
from posegen.geometry.arrays import Array
from posegen.runtime.grouping import spread
from posegen.validation.auditing.table import FITS, OFF, UNCHECKED, Measurements, new_rows
from posegen.validation.report import Report
from posegen.validation.scanning.scan import PartResult
from posegen.validation.viewing.charts import offset_charts, statistics
from posegen.validation.viewing.document import Gallery, render
from posegen.validation.viewing.inspector import Inspector
from posegen.validation.viewing.listing import Listing, Place, place_of

_FRAMES = 60
_RESERVED = 6  # of those, for labels that are unchecked and for the examples of faults, each
_STATISTICS_FRAMES = 1000


def write_page(dataset: Dataset, results: list[PartResult], report: Report, path: Path) -> None:
    """Write the report as one HTML file."""
    listing = Listing(dataset)
    inspector = Inspector()
    measurements = report.measurements
    places = _frames_to_show(results, report)
    gallery = Gallery(listing, len(places))
    shown_rows = [new_rows(0)]
    for part, index in places:
        result = results[part]
        rows = _rows_at(measurements, part, index)
        failed = result.tally.failed.get(index)
        inspection = inspector.inspect(dataset.parts[part], index, result.calibrated, failed, rows)
        if not gallery.add(inspection):
            break
        shown_rows.append(inspection.rows)

    if measurements is not None and len(measurements):
        offsets = offset_charts(measurements.rows) | {"scope": "that were measured, in the whole dataset"}
    else:
        offsets = offset_charts(np.concatenate(shown_rows))
    charts = {"offsets": offsets, "statistics": statistics(inspector, dataset.parts, report.frames, _STATISTICS_FRAMES)}
    coverage = gallery.coverage(
        report.frames, "the worst first" if report.failed_frames or measurements else "a sample"
    )
    if off := _frames_off(results, measurements) - set(places[: len(gallery.records)]):
        coverage += f" Of the frames left out, {len(off):,} failed a check or have a label that is off."
    page = render(listing, {"frames": gallery.records, "charts": charts}, coverage, report=report)
    write_output(path, VERIFY_PAGE, page)


def _frames_off(results: list[PartResult], measurements: Measurements | None) -> set[Place]:
    places = {(part, index) for part, result in enumerate(results) for index in result.tally.failed}
    if measurements is not None:
        places.update(_by_offset(measurements.rows, OFF))
    return places


def _rows_at(measurements: Measurements | None, part: int, index: int) -> Array | None:
    """A frame's rows, if it was measured."""
    if measurements is None:
        return None
    rows = measurements.rows
    own = rows[(rows["part"] == part) & (rows["frame"] == index)]
    return own if len(own) else None


def _frames_to_show(results: list[PartResult], report: Report) -> list[Place]:
    """The worst frames first, with room kept for each fault's example and for some unchecked labels."""
    rows = new_rows(0) if report.measurements is None else report.measurements.rows
    failed = {
        (part, index): frame for part, result in enumerate(results) for index, frame in result.tally.failed.items()
    }
    most_failed = heapq.nlargest(_FRAMES, failed, lambda place: sum(each.pixels for each in failed[place].failures))
    named = {fault.example for fault in report.faults}
    examples = [place for place, frame in failed.items() if frame.key in named][:_RESERVED]
    unsupported = ((part, index) for part, result in enumerate(results) for index in result.tally.unsupported)
    unchecked = _distinct(_RESERVED, _by_offset(rows, UNCHECKED), unsupported)

    worst = _distinct(_FRAMES - len(examples) - len(unchecked), _by_offset(rows, OFF), iter(most_failed))
    return _distinct(_FRAMES, iter(worst + examples + unchecked), _by_offset(rows, FITS), _evenly_spaced(results))


def _by_offset(rows: Array, status: int) -> Iterator[Place]:
    """The frames of the labels that have this status. One that is off by more than can be measured comes first."""
    chosen = np.flatnonzero(rows["status"] == status)
    offsets = np.nan_to_num(rows["offset_px"][chosen], nan=np.inf if status == OFF else -1)
    for row in chosen[np.argsort(-offsets, kind="stable")]:
        yield int(rows["part"][row]), int(rows["frame"][row])


def _evenly_spaced(results: list[PartResult]) -> Iterator[Place]:
    starts = [0, *itertools.accumulate(result.tally.frames for result in results)]
    for number in spread(range(starts[-1]), _FRAMES):
        yield place_of(starts, number)


def _distinct(count: int, *sources: Iterator[Place]) -> list[Place]:
    """The first so many different places."""
    found: dict[Place, None] = {}
    for place in itertools.chain(*sources):
        if len(found) == count:
            break
        found[place] = None
    return list(found)
