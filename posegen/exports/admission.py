"""Decides whether a verified dataset may be exported, and which of its labels are left out."""

import itertools
import logging

from posegen.errors import DataRejected, InputError
from posegen.validation.checking.findings import VISIBLE_MASKS
from posegen.validation.verify import Examination


def admit(examination: Examination, skip_off: bool) -> frozenset[tuple[str, str, int]]:
    """Refuse wrong data. Returns the labels to leave out, each as its part's path, its frame's key and its instance.

    Data whose depth and masks bear its labels out is exported, with a warning if fitted poses say otherwise.
    """
    report = examination.report
    off = _labels_that_are_off(examination)
    if report.ok and any({"depth", VISIBLE_MASKS} <= result.tally.skipped.keys() for result in examination.results):
        logging.getLogger("posegen").warning(
            "the dataset has neither depth nor visible masks, so exported masks include what other things hide."
        )
    if skip_off and off and not report.fitting_labels:
        raise DataRejected(f"--skip-off would leave no label that fits, so nothing was exported.\n{report}")
    if skip_off and off and _only_labels_are_wrong(examination):
        logging.getLogger("posegen").warning(f"leaving out {len(off):,} of {report.labels:,} labels, which are off.")
        return off
    if not (report.ok or examination.passed_checks):
        error = DataRejected if report.verdict == "rejected" else InputError
        advice = (
            " --skip-off leaves out the labels that are off." if off and _only_labels_are_wrong(examination) else ""
        )
        raise error(f"{examination.dataset.paths[0]} does not verify, so nothing was exported.{advice}\n{report}")
    if off or report.faults:
        causes = "".join(f" {fault.id}: {fault.message}" for fault in report.faults)
        logging.getLogger("posegen").warning(
            f"{len(off):,} of {report.labels:,} labels are off, and are exported as they are.{causes} "
            "--skip-off leaves them out, and `posegen verify --labels FILE` lists them."
        )
    return frozenset()


def _labels_that_are_off(examination: Examination) -> frozenset[tuple[str, str, int]]:
    off = set()
    for part, result in zip(examination.dataset.parts, examination.results, strict=True):
        for frame in result.tally.failed.values():
            off |= {(str(part.path), frame.key, instance) for instance in frame.off}
    for label in itertools.takewhile(lambda label: label.status == "off", examination.report.measurements or ()):
        off.add((label.path, label.key, label.instance))
    return frozenset(off)


def _only_labels_are_wrong(examination: Examination) -> bool:
    """Whether leaving labels out mends the dataset, as it would not a convention, damage or a wrong image."""
    if any(explanation.fault.id != "pose-error" for explanation in examination.explanations):
        return False
    if any(fault.id in ("corrupt", "metadata", "depth-registration") for fault in examination.report.faults):
        return False
    frames = [frame for result in examination.results for frame in result.tally.failed.values()]
    return all(failure.instance is not None for frame in frames for failure in frame.failures)
