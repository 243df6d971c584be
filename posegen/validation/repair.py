"""`posegen.repair`: a copy of a dataset with the diagnosed faults undone, published only if it then verifies."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from posegen.errors import DataRejected, InputError
from posegen.formats.dataset import Dataset, PathArg
from posegen.formats.frame import Frame
from posegen.formats.staging import staged
from posegen.geometry import Array
from posegen.validation.checks import Standard, check_frame
from posegen.validation.diagnosis import undone
from posegen.validation.faults.hypothesis import Case, Hypothesis
from posegen.validation.faults.records import with_fresh_info
from posegen.validation.findings import COLOUR, CORRUPT, METADATA
from posegen.validation.integrity import damaged_frames
from posegen.validation.offsets import calibrate
from posegen.validation.report import Fault, Report, indented
from posegen.validation.rewrite import rewrite
from posegen.validation.scan import PartResult, worker_count
from posegen.validation.verify import Examination, examine
from posegen.workers import Workers

_VOUCHED_FOR = ("gt.json", "gt_info.json", "mask.json", "mask_visib.json")  # Verifying the copy checks all they hold.
_ROUNDS = 3  # One fault can hide another, such as flipped masks a flipped colour image.


@dataclass(frozen=True)
class Repair:
    path: Path
    undone: list[Fault]
    report: Report  # of the copy

    def __str__(self) -> str:
        lines = [f"undid {fault.id}: {fault.message}" for fault in self.undone] or ["There was nothing to undo."]
        return "\n".join([f"Wrote {self.path}.", *map(indented, lines), str(self.report)])


def repair(
    source: PathArg,
    out: PathArg,
    *,
    profile: PathArg | None = None,
    models: PathArg | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Repair:
    """Write a corrected copy. The original is only read.

    Raises:
        DataRejected: A fault cannot be undone, or the copy does not verify. Nothing is written then.
    """
    dataset, faults = Dataset(source, models), []
    with staged(Path(out), *dataset.paths) as draft, Workers(workers or worker_count(dataset)) as pool:
        examination = examine(dataset, profile, pool, progress)
        if examination.report.verdict == "unchecked":
            raise InputError(f"{source} cannot be checked, and so not repaired.\n{examination.report}")
        for round_ in range(_ROUNDS):
            faults += _write_round(examination, copy := draft.with_name(str(round_)), source, pool, progress)
            shutil.rmtree(draft.with_name(str(round_ - 1)), ignore_errors=True)
            examination = examine(Dataset(copy), profile, pool, progress)
            if examination.report.ok:
                copy.replace(draft)
                return Repair(Path(out), faults, examination.report)
        raise _refusal(source, "the corrected copy still fails", examination.report)


def _refusal(source: PathArg, reason: str, report: Report) -> DataRejected:
    return DataRejected(f"{source} cannot be repaired: {reason}. Nothing was written.\n{report}")


def _write_round(examination: Examination, out: Path, source: PathArg, pool: Workers, progress: bool) -> list[Fault]:
    dataset, results, report = examination.dataset, examination.results, examination.report
    chosen = [explanation for explanation in examination.explanations if not explanation.alternative]
    if stuck := [explanation.fault.id for explanation in chosen if not explanation.hypothesis.repairable]:
        raise _refusal(source, f"{stuck[0]} cannot be undone", report)
    maps = {obj_id: T for explanation in chosen for obj_id, T in explanation.hypothesis.model_maps.items()}
    # An edit by hand breaks a checksum too. That is forgiven only for what the repair replaces or checks.
    lost = any(result.damage or any(how == "is missing" for how in result.mismatches.values()) for result in results)
    lost |= any(fault.id == "corrupt" for fault in report.faults) and not chosen
    if lost or any(frame.failures[0].check == CORRUPT for r in results for frame in r.tally.failed.values()):
        raise _refusal(source, "part of it is missing or damaged", report)
    out.mkdir()
    refusal = partial(_refusal, source, report=report)
    hypotheses = [(replace(each.hypothesis, _moved={}), each.fault.frames > report.frames / 2) for each in chosen]
    rewrite(dataset, out, (partial(_edit, hypotheses, maps, refusal, r) for r in results), maps, pool, progress)
    return [explanation.fault for explanation in chosen]


def _edit(
    chosen: list[tuple[Hypothesis, bool]],
    maps: dict[int, Array],
    refusal: Callable[[str], DataRejected],
    result: PartResult,
    dataset: Dataset,
) -> Iterator[Frame]:
    """Each hypothesis comes with whether most frames have its fault."""
    hypotheses, widespread = [hypothesis for hypothesis, _ in chosen], [h for h, most in chosen if most]
    moved, damaged = Hypothesis("", "", "", model_maps=maps), damaged_frames(result)

    def cases(count: int, standard: Standard) -> Iterator[Case]:
        return (Case.at(dataset, 0, index, standard, result.tally.failed.get(index)) for index in range(count))

    # The pixel centres are estimated again, with the main fault undone.
    first = cases(min(result.tally.frames, 12), result.standard)
    frames = (((widespread and undone(widespread[0], c)) or c.frame, moved.models(c.models)) for c in first)
    for case in cases(len(dataset.reader(0).keys), calibrate(frames, result.profile)):
        # A frame can pass by luck under a fault that the rest have, so it gets their correction if that fits too.
        frame = _corrected(case, hypotheses if case.result.failures else widespread, moved)
        if frame.key in damaged:
            encoded = frame.encode()
            names = (name.partition(".")[2] for name in result.mismatches if name.startswith(f"{frame.key}."))
            if any(encoded.get(name) == case.frame.members[name] for name in names if name not in _VOUCHED_FOR):
                raise refusal(f"frame {frame.key} fails its checksum for a reason that is not known")
        yield frame


def _corrected(case: Case, hypotheses: list[Hypothesis], moved: Hypothesis) -> Frame:
    models, frame = moved.models(case.models), case.frame
    for hypothesis in (hypothesis for hypothesis in hypotheses if hypothesis.id != "colour"):
        if (candidate := undone(hypothesis, case)) is not None:
            result = check_frame(candidate, models, case.standard)
            if not result.geometric and all(failure.check == METADATA for failure in result.failures):
                frame = with_fresh_info(candidate, models, case.standard) if result.failures else candidate
                break
    if any(failure.check == COLOUR for failure in case.result.failures):
        for hypothesis in (hypothesis for hypothesis in hypotheses if hypothesis.id == "colour"):
            frame = undone(hypothesis, replace(case, frame=frame)) or frame
    return frame
