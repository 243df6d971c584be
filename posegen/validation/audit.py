"""Adds what fitting the labels' poses has found to a dataset's report."""

from dataclasses import replace

import numpy as np

from posegen.data.dataset import Dataset
from posegen.runtime.text import count_of
from posegen.validation.auditing.findings import REFINE, shared_faults, too_many_off, worst_labels
from posegen.validation.auditing.table import FITS, OFF, UNCHECKED, Measurements, new_rows
from posegen.validation.checking.findings import MAX_LISTED
from posegen.validation.report import Fault, Report
from posegen.validation.scanning.scan import PartResult

_SAMPLED_FRAMES = 24
_FEW = 0.4  # of the labels. Nearly as many can fit a photograph when all are turned wrongly.


def gather_measurements(dataset: Dataset, results: list[PartResult]) -> Measurements:
    """Move the parts' rows into one table."""
    runs = [new_rows(0)]
    for part, result in enumerate(results):
        for rows in result.measured:
            rows["part"] = part
            runs.append(rows)
        result.measured = []
    paths = [str(part.path) for part in dataset.parts]
    return Measurements(np.concatenate(runs), [result.keys for result in results], paths)


def with_audit(
    report: Report, dataset: Dataset, results: list[PartResult], measurements: Measurements | None
) -> Report:
    """A shared cause comes before `pose-error`, and after a convention, which may not be the only explanation."""
    unexplained = all(
        fault.id in ("pose-error", "corrupt", "camera-pose") or not fault.frames for fault in report.faults
    )
    has_pose_errors = any(fault.id == "pose-error" for fault in report.faults)
    if measurements is None:
        if not (unexplained and has_pose_errors and report.failed_frames > report.frames / 2):
            return report
        faults, _ = shared_faults(_measure_some(dataset, results))
        return replace(report, faults=_led_by(faults, report.faults))

    report = _with_counts(report, results, measurements)
    faults, notes = shared_faults(measurements)
    # A convention that mends the labels was judged mostly by the depth. A flipped image is misregistered too.
    is_flipped = any(fault.id in ("image-flip", "colour") for fault in report.faults)
    if faults and faults[0].id == "depth-registration" and not is_flipped:
        return replace(report, verdict="rejected", faults=[*faults, *report.faults])
    if any((fault.repairable and fault.frames) or fault.id == "distortion" for fault in report.faults):
        return report
    if not unexplained:
        return replace(report, faults=[*report.faults, *faults])
    if not (faults or has_pose_errors) and (fault := too_many_off(measurements)):
        faults.append(fault)
    elif worst := worst_labels(measurements):
        off = count_of(measurements.count_with(OFF), "label")
        notes.insert(
            0, f"{off} off. {worst} `--labels FILE` lists all, and `export --skip-off` leaves them out. {REFINE}"
        )
    verdict = report.verdict
    if faults:
        verdict = "rejected"
    elif verdict == "unchecked" and report.fitting_labels > _FEW * report.labels:
        verdict = "consistent"
    elif verdict == "unchecked" and report.fitting_labels:
        notes.insert(0, "So few labels show in the colour images that those may fit by chance.")
    return replace(report, verdict=verdict, faults=_led_by(faults, report.faults), notes=[*report.notes, *notes])


def _led_by(causes: list[Fault], others: list[Fault]) -> list[Fault]:
    """The shared causes, and then the other faults, of which a `pose-error` is no longer unexplained."""
    if not causes:
        return others
    fix = f"Mend {causes[0].id} first, which may be all there is to it."
    named = {fault.id for fault in others}
    others = [replace(fault, fix=fix) if fault.id == "pose-error" else fault for fault in others]
    return [cause for cause in causes if cause.id not in named] + others


def _with_counts(report: Report, results: list[PartResult], measurements: Measurements) -> Report:
    """Count the measured labels by their own status, and those of other parts as their checks did."""
    others = [result.tally for result, keys in zip(results, measurements.keys, strict=True) if not keys]
    rows = measurements.rows
    first_unchecked = rows[np.flatnonzero(rows["status"] == UNCHECKED)[:MAX_LISTED]]
    unchecked = [(measurements.key_of(row), int(row["instance"])) for row in first_unchecked]
    unchecked += [example for tally in others for example in tally.examples]
    return replace(
        report,
        fitting_labels=measurements.count_with(FITS) + sum(tally.fitting for tally in others),
        unchecked_labels=measurements.count_with(UNCHECKED) + sum(tally.unchecked for tally in others),
        unchecked=unchecked[:MAX_LISTED],
        measurements=measurements,
    )


def _measure_some(dataset: Dataset, results: list[PartResult]) -> Measurements:
    """Short runs of frames from the first parts, which is enough to find what their offsets share."""
    from posegen.validation.auditing.measure import LabelMeter, Recorder
    from posegen.validation.checking.frame_checks import check_frame

    runs = [new_rows(0)]
    keys = []
    for part, result in enumerate(results[:3]):
        reader = dataset.reader(part)
        models = dataset.models(part)
        recorder = Recorder(LabelMeter(models, result.calibrated), 0)
        for frame in map(reader.frame, range(min(len(reader.keys), _SAMPLED_FRAMES // len(results[:3])))):
            recorder.add(frame, check_frame(frame, models, result.calibrated))
        runs.append(recorder.rows())
        runs[-1]["part"] = part
        keys.append(reader.keys)
    return Measurements(np.concatenate(runs), keys, [str(part.path) for part in dataset.parts])
