"""`posegen.repair`: a copy of a dataset with the diagnosed faults undone, published only if it then verifies."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from posegen.data.dataset import Dataset, PathArg
from posegen.data.load import Frames
from posegen.data.writing import write
from posegen.errors import DataRejected, InputError
from posegen.runtime.staging import staged
from posegen.runtime.workers import Workers
from posegen.validation.checking.findings import CORRUPT
from posegen.validation.diagnosing.explanation import Explanation
from posegen.validation.report import Fault, Report, indented
from posegen.validation.rewriting.corrections import Correction, PartCorrection, Uncorrectable
from posegen.validation.rewriting.model_copies import ModelEdit
from posegen.validation.rewriting.part_writers import can_write
from posegen.validation.rewriting.refinement import PartRefinement
from posegen.validation.rewriting.rewrite import open_original, rewrite
from posegen.validation.scanning.scan import worker_count
from posegen.validation.verify import Examination, examine

_ROUNDS = 3  # One fault can hide another, such as flipped masks a flipped colour image.
_FAULTS_OF_DEPTH = ("depth-bias", "depth-registration", "depth-scale", "ray-depth")


@dataclass(frozen=True)
class Repair:
    """What `repair` wrote.

    Attributes:
        path: The folder of the corrected copy.
        undone: The faults that were undone, in order. It is empty if the original had none.
        report: The verdict on the copy.
        changes: How the copy differs from the original, in words.
    """

    path: Path
    undone: list[Fault]
    report: Report
    changes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"undid {fault.id}: {fault.message}" for fault in self.undone]
        if not (lines or self.changes):
            lines = ["There was nothing to undo."]
        return "\n".join([f"Wrote {self.path}.", *map(indented, lines + self.changes), str(self.report)])


def repair(
    source: PathArg,
    out: PathArg,
    *,
    profile: PathArg | None = None,
    models: PathArg | None = None,
    assume: str | Iterable[str] = (),
    refine: bool = False,
    workers: int | None = None,
    progress: bool = False,
) -> Repair:
    """Write a corrected copy, with every file of the original. The original is only read.

    Args:
        source: A shard or a dataset folder. Other layouts than BOP's two are converted to shards.
        out: The folder to create for the copy.
        profile: The tolerances with which the original and the copy are checked, as in `verify`.
        models: The BOP models folder, where the dataset has none or others are to be used.
        assume: The explanations to apply where the evidence does not settle it, by the names that the report gives.
        refine: Undo no fault, but give each label the pose that fits its images, where that fit is firm.
        workers: Processes; by default, as many cores as the data can keep busy.
        progress: Show a bar on standard error.

    Returns:
        What was undone and changed, and the report on the copy.

    Raises:
        DataRejected: A fault cannot be undone, two explanations fit, or the copy does not verify. Nothing is written.
        InputError: The source cannot be read, or has nothing to check its labels against.
    """
    assumed = {assume} if isinstance(assume, str) else set(assume)
    dataset = open_original(source, models)
    faults: list[Fault] = []
    changes: list[str] = []
    with staged(Path(out), *dataset.paths) as draft, Workers(workers or worker_count(dataset, refine)) as pool:
        if not all(map(can_write, dataset.parts)):
            title = dataset.parts[0].layout.title
            changes.append(f"The copy holds the frames and models as BOP-WebDataset shards, not in the layout {title}.")
            dataset = Dataset(write(Frames(dataset), draft.with_name("converted")))
        if refine:
            examination = examine(dataset, profile, pool, progress, keep_fits=True)
            refined = _refine(examination, source, draft, assumed, pool, progress)
            return Repair(Path(out), [], examine(Dataset(draft), profile, pool, progress).report, changes + refined)
        examination = examine(dataset, profile, pool, progress)
        original = examination.report
        if original.verdict == "unchecked":
            raise InputError(f"{source} cannot be checked, and so not repaired.\n{original}")
        try:
            if _only_the_fits_object(examination):
                raise Uncorrectable(
                    "no convention explains its offsets. With --refine, its labels are fitted to the images"
                )
            for number in range(_ROUNDS):
                chosen = [_choose(explanation, assumed) for explanation in examination.explanations]
                copy = draft.with_name(str(number))
                changes += _write_round(examination, chosen, copy, pool, progress)
                faults += [explanation.fault for explanation in chosen]
                faults += _models_info_faults(examination.report)
                shutil.rmtree(draft.with_name(str(number - 1)), ignore_errors=True)
                examination = examine(Dataset(copy), profile, pool, progress)
                if examination.report.ok and examination.report.fitting_labels >= original.fitting_labels:
                    copy.replace(draft)
                    return Repair(Path(out), faults, examination.report, changes)
            raise Uncorrectable("the corrected copy still fails")
        except Uncorrectable as reason:
            undone = " and ".join(dict.fromkeys(fault.id for fault in faults))
            after = f", once {undone} is undone" if undone else ""
            message = f"{source} cannot be repaired{after}: {reason}. Nothing was written.\n{examination.report}"
            raise DataRejected(message) from None


def _refine(
    examination: Examination, source: PathArg, draft: Path, assumed: set[str], pool: Workers, progress: bool
) -> list[str]:
    """Returns the changes. The copy need not verify: fitted poses are not exact, and weak labels stay as they were."""
    report = examination.report
    if any(fault.repairable or fault.id == "corrupt" for fault in report.faults):
        raise DataRejected(
            f"{source} has a fault that fitting would only hide. Mend that first, with `posegen repair` and "
            f"no --refine. Nothing was written.\n{report}"
        )
    of_depth = [fault.id for fault in report.faults if fault.id in _FAULTS_OF_DEPTH]
    if of_depth and "pose-error" not in assumed:
        raise DataRejected(
            f"{source} has the fault {of_depth[0]}, and fitting would move right labels onto wrong depth. If the depth "
            f"is right and the labels are not, add --assume pose-error. Nothing was written.\n{report}"
        )
    if not report.labels:
        raise InputError(f"{source} has no labels to refine.\n{report}")
    edits = (PartRefinement(result) for result in examination.results)
    changes = rewrite(examination.dataset, draft, edits, ModelEdit({}, []), pool, progress, derived_too=True)
    return changes or ["No fit is both firm and different from its label."]


def _only_the_fits_object(examination: Examination) -> bool:
    """Whether it is rejected for offsets that only fitting its poses has shown."""
    faults = examination.report.faults
    return not examination.explanations and any(fault.frames and fault.id != "corrupt" for fault in faults)


def _choose(explanation: Explanation, assumed: set[str]) -> Explanation:
    """The explanation to apply: the one that the evidence singles out, or else the one that the user names."""
    if explanation.fault.repairable:
        return explanation
    candidates = [each for each in (explanation, *explanation.rivals) if each.hypothesis.repairable]
    named = [candidate for candidate in candidates if candidate.name in assumed]
    if len(named) == 1:
        return named[0]
    if not candidates:
        raise Uncorrectable(f"{explanation.fault.id} cannot be undone")
    reason = "several explanations fit" if explanation.rivals else explanation.hypothesis.doubt
    options = " or ".join(f"--assume {candidate.name}" for candidate in candidates)
    raise Uncorrectable(f"{reason}. If you know what happened, say so with {options}")


def _models_info_faults(report: Report) -> list[Fault]:
    return [fault for fault in report.faults if fault.id == "metadata" and not fault.frames]


def _has_lost_data(examination: Examination, chosen: list[Explanation]) -> bool:
    """An edit by hand breaks a checksum too. That is forgiven only for what the repair replaces or checks."""
    for result in examination.results:
        if result.damage or "is missing" in result.mismatches.values():
            return True
        if any(frame.has_failed(CORRUPT) for frame in result.tally.failed.values()):
            return True
    return not chosen and any(fault.id == "corrupt" for fault in examination.report.faults)


def _write_round(
    examination: Examination, chosen: list[Explanation], out: Path, pool: Workers, progress: bool
) -> list[str]:
    """Write a copy with the chosen faults undone, and return what was changed."""
    if _has_lost_data(examination, chosen):
        raise Uncorrectable("part of it is missing or damaged")
    false_info = _models_info_faults(examination.report)
    if any(not fault.repairable for fault in false_info):
        raise Uncorrectable("the right symmetries are not known")

    corrections = [Correction(explanation.hypothesis, explanation.everywhere) for explanation in chosen]
    maps = {obj_id: T for explanation in chosen for obj_id, T in explanation.hypothesis.model_maps.items()}
    model_edit = ModelEdit(maps, [obj_id for fault in false_info for obj_id in fault.objects])
    edits = (PartCorrection(corrections, maps, result) for result in examination.results)
    out.mkdir()
    return rewrite(examination.dataset, out, edits, model_edit, pool, progress, derived_too=True)
