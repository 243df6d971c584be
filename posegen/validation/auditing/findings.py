"""Turns the measurements of a dataset into the faults and notes of its report."""

from collections.abc import Iterator

import numpy as np

from posegen.geometry.arrays import Array
from posegen.runtime.text import count_of
from posegen.validation.auditing.causes import find_causes
from posegen.validation.auditing.table import OFF, UNCHECKED, Measurement, Measurements
from posegen.validation.checking.findings import MAX_LISTED
from posegen.validation.report import Fault

_MANY = 0.2  # of the checked labels. Fewer that are off are reported, and reject nothing.
_NAMED = 3
_FEWEST = 6  # labels, from which a pattern is told
_CHANCE_CONTRAST = 0.35
REFINE = "`posegen repair --refine` writes a copy with the fitted poses."


def shared_faults(measurements: Measurements) -> tuple[list[Fault], list[str]]:
    """The causes that many offsets share, and notes on smaller ones."""
    found, notes = find_causes(measurements.rows, measurements.keys)
    faults = []
    for cause, rows in found:
        fix = cause.fix if cause.id in ("depth-registration", "depth-bias", "distortion") else f"{cause.fix} {REFINE}"
        faults.append(
            _fault(cause.id, f"{cause.claim} It shows in {count_of(len(rows), 'label')}.", fix, rows, measurements)
        )
    return faults, [*_objects_that_never_show(measurements.rows), *_pictures_that_show_nothing(measurements), *notes]


def _objects_that_never_show(rows: Array) -> Iterator[str]:
    """A note on each object that is nearly always unchecked, while most labels of the others fit."""
    unchecked = rows["status"] == UNCHECKED
    for obj_id in np.unique(rows["obj_id"][np.isfinite(rows["offset_px"])]).tolist():
        own = rows["obj_id"] == obj_id
        if min(own.sum(), (~own).sum()) >= _FEWEST and unchecked[own].mean() > 0.8 and unchecked[~own].mean() < 0.5:
            yield (
                f"Object {obj_id} was not found at {unchecked[own].sum():,} of its {own.sum():,} labels, though the "
                "others show. Unless it is hidden there, check its id and its mesh's size."
            )


def _pictures_that_show_nothing(measurements: Measurements) -> Iterator[str]:
    """A note on frames whose depth meets the labels while their colour has no edge there."""
    rows = measurements.rows
    rows = rows[np.isfinite(rows["away"]) & np.isfinite(rows["contrast"])]
    if not len(rows):
        return
    _, firsts, frames = np.unique(rows[["part", "frame"]], return_index=True, return_inverse=True)
    blank = firsts[np.bincount(frames, rows["contrast"] > _CHANCE_CONTRAST) == 0]
    if len(blank):
        keys = ", ".join(measurements.key_of(row) for row in rows[blank[:_NAMED]])
        yield (
            f"colour: In {count_of(len(blank), 'frame')}, such as {keys}, the depth shows the objects and the colour "
            "image does not. It may be dark, blurred or another frame's."
        )


def too_many_off(measurements: Measurements) -> Fault | None:
    """A fault if so many labels are off that the dataset cannot be trusted."""
    rows = measurements.rows
    off = rows[rows["status"] == OFF]
    if len(off) <= _MANY * (len(rows) - measurements.count_with(UNCHECKED)):
        return None
    message = f"The labels are off: {len(off):,} of {len(rows):,} lie beside what the images show. "
    message += worst_labels(measurements)
    return _fault("pose-error", message, f"Correct them at their source. {REFINE}", off, measurements)


def worst_labels(measurements: Measurements) -> str:
    """A sentence that names the labels that are farthest off."""
    named = [
        f"instance {label.instance} of frame {label.key} ({_size_of(label)})"
        for label in measurements[: 10 * _NAMED]
        if label.status == "off" and label.offset_px is not None
    ]
    return f"The worst: {'; '.join(named[:_NAMED])}." if named else ""


def _size_of(label: Measurement) -> str:
    pixels = f"{label.offset_px:.0f} pixels"
    return f"{pixels}, {label.offset_mm:.0f} mm" if "depth" in label.evidence else pixels


def _fault(id: str, message: str, fix: str, rows: Array, measurements: Measurements) -> Fault:
    worst_first = rows[np.argsort(-np.nan_to_num(rows["offset_px"]), kind="stable")]
    _, firsts = np.unique(worst_first[["part", "frame"]], return_index=True)
    keys = [measurements.key_of(row) for row in worst_first[np.sort(firsts)[:MAX_LISTED]]]
    return Fault(id, len(firsts), keys[0], message, fix, np.unique(rows["obj_id"]).tolist(), keys)
