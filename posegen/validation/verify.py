"""`posegen.verify`: checks a dataset, and says what is wrong with it."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posegen.data.dataset import Dataset, PathArg, Paths
from posegen.errors import InputError
from posegen.formats.outputs import LABELS_CSV, VERIFY_PAGE, check_outputs
from posegen.runtime.store import store_of
from posegen.runtime.text import count_of
from posegen.runtime.workers import Workers
from posegen.validation.audit import gather_measurements, with_audit
from posegen.validation.checking.findings import AMODAL_MASKS, RAYS, VISIBLE_MASKS, CheckSummary
from posegen.validation.checking.profiles import load_profile
from posegen.validation.report import Fault, Report, Verdict
from posegen.validation.scanning.aggregate import add_pooled_failures, fits_loosely, lacks_support
from posegen.validation.scanning.integrity import damaged_frames, find_damage
from posegen.validation.scanning.scan import PartResult, scan, worker_count

if TYPE_CHECKING:
    from posegen.data.frame import Frame
    from posegen.data.given_models import GivenModels
    from posegen.validation.diagnosing.explanation import Explanation

_SKIPPED = {
    "depth": "depth (no depth image in {})",
    VISIBLE_MASKS: "visible masks (none in {})",
    AMODAL_MASKS: "amodal masks (none in {})",
    "gt_info": "boxes and counts (no gt_info in {})",
    RAYS: "pixels without a ray (cam_model's distortion cannot be inverted over the image in {})",
    "colour": "colour (no colour image in {})",
}
_FAULTS_OF_MESHES = ("units", "model-frame", "wrong-object")


@dataclass
class Examination:
    """A report, with the results and explanations behind it."""

    dataset: Dataset
    results: list[PartResult]
    report: Report
    explanations: "list[Explanation]" = field(default_factory=list)
    passed_checks: bool = False  # of depth and masks, whatever fitted poses and camera poses say


def verify(
    paths: "Paths | Frame | Iterable[Frame]",
    *,
    profile: PathArg | None = None,
    models: "GivenModels | None" = None,
    units: str | None = None,
    html: PathArg | None = None,
    labels: PathArg | None = None,
    measure: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = False,
) -> Report:
    """Check every label against its depth, masks and colour image. Wrong data gives a report, not an exception.

    Args:
        paths: Shards, a dataset folder in any layout that posegen reads, or frames, as from `Frame.from_arrays`.
        profile: "strict", "synthetic", "resampled", "sensor", "rgb" or a TOML file. By default, strict for posegen's
            shards, sensor or synthetic as the depth itself shows, and rgb without depth.
        models: The folder of the meshes, where the dataset has none or others are wanted. For frames, as in `write`.
        units: For frames, the unit of the mesh files, as in `write`.
        html: Write a page that shows the worst frames.
        labels: Write a CSV file with every label's offset from the pose that fits its frame, the worst first.
        measure: Fit every label's pose, for `Report.measurements`. By default that is done only without rendered depth.
        workers: Processes; by default, as many cores as the data can keep busy.
        ray: The address of a Ray cluster to work on, or "auto".
        progress: Show a bar on standard error.

    Returns:
        The verdict, and for each fault its cause and fix.

    Raises:
        InputError: A path holds no dataset, or the profile cannot be read.
    """
    check_outputs((html, VERIFY_PAGE), (labels, LABELS_CSV))
    measure = measure or labels is not None
    with _opened(paths, models, units) as dataset:
        if not workers:
            workers = 0 if ray else worker_count(dataset, measure)
        environment: dict[str, str] = {}
        for store in {store_of(path) for path in dataset.paths if ray}:
            environment |= store.environment()
        with Workers(workers, ray=ray, environment=environment) as pool:
            examination = examine(dataset, profile, pool, progress, measure)
        if html is not None:
            from posegen.validation.page import write_page

            write_page(dataset, examination.results, examination.report, Path(html))
    if (measurements := examination.report.measurements) is not None:
        if not all(path.exists() for path in dataset.paths):  # The frames' temporary shards are gone.
            measurements.paths = [""] * len(measurements.paths)
        if labels is not None:
            measurements.write_csv(labels)
    return examination.report


def _opened(source: Any, models: "GivenModels | None", units: str | None) -> AbstractContextManager[Dataset]:
    """The dataset at some paths, or a temporary one that holds some frames."""
    items = iter(source if isinstance(source, Iterable) and not isinstance(source, str) else [source])
    first = list(itertools.islice(items, 1))
    if all(isinstance(item, str | os.PathLike) for item in first):
        if isinstance(models, Mapping) or units is not None:
            raise InputError("`units` and a mapping of models go with frames. With paths, give the models' folder.")
        return nullcontext(Dataset([*first, *items], models))
    from posegen.data.writing import temporary_dataset

    return temporary_dataset(itertools.chain(first, items), models, units)


def examine(
    dataset: Dataset,
    profile: PathArg | None,
    pool: Workers,
    progress: bool,
    measure: bool = False,
    keep_fits: bool = False,
) -> Examination:
    """Check every frame of an open dataset, and diagnose what fails. `measure` is as in `verify`.

    With `keep_fits`, the results hold the poses that were fitted on the way.
    """
    chosen = None if profile is None else load_profile(profile)
    results = scan(dataset, chosen, pool, progress, measure or None, keep_fits=keep_fits)
    measurements = (
        gather_measurements(dataset, results) if measure or any(result.measured for result in results) else None
    )
    add_pooled_failures(dataset, results)
    notes = list(dict.fromkeys(note for result in results for note in result.notes))
    explanations = _explain(dataset, results, notes, progress)
    loose = fits_loosely(results)
    if not explanations and (loose or lacks_support(results)):
        # Weak support is no fault by itself, so the closer look counts only if it finds one that can be undone.
        closer = scan(dataset, chosen, pool, progress, tightened=True) if loose else deepcopy(results)
        add_pooled_failures(dataset, closer, suspicious=True)
        explanations = _explain(dataset, closer, [], progress, tentative=True)
        if explanations:
            results = closer

    faults = [each.fault for explanation in explanations for each in (explanation, *explanation.rivals)]
    # A mesh that is itself at fault disagrees with its entry too.
    if not any(fault.id in _FAULTS_OF_MESHES for fault in faults):
        faults += _models_info_faults(results)
    if damage := find_damage(dataset, results, notes):
        faults.append(damage)
    report = _report(results, faults, notes)
    audited = with_audit(report, dataset, results, measurements)
    passed_checks = report.ok or {fault.id for fault in report.faults} == {"camera-pose"}
    return Examination(dataset, results, audited, explanations, passed_checks)


def _report(results: list[PartResult], faults: list[Fault], notes: list[str]) -> Report:
    total = CheckSummary()
    failed_frames = 0
    for result in results:
        total.extend(result.tally)
        failed_frames += len({frame.key for frame in result.tally.failed.values()} | damaged_frames(result).keys())
    checks_skipped = _checks_skipped(total)

    is_meant_empty = 0 < total.empty == total.frames
    verdict: Verdict = "verified"
    if faults:
        verdict = "rejected"
    elif not total.fitting and not is_meant_empty:
        verdict = "unchecked"
    elif checks_skipped or any(result.profile.noisy for result in results):
        verdict = "consistent"

    if not total.checked:
        if any(name.startswith("object") for name in total.skipped):
            notes.append("No models were found for these objects. Give their folder with --models DIR.")
        elif is_meant_empty:
            notes.append("Every frame was built empty, so there is no label to check.")
        elif total.frames and not total.labels and not faults:
            notes.append("No frame lists an instance.")
        elif total.frames and not faults and not total.obstacles:
            notes.append("The dataset has neither depth nor masks, so only its colour images speak for the labels.")
    if not faults:
        notes += _pixel_centre_notes(results)
    return Report(
        verdict=verdict,
        frames=total.frames,
        failed_frames=min(failed_frames, total.frames),
        faults=faults,
        checks_skipped=checks_skipped,
        notes=notes,
        profile=" and ".join(dict.fromkeys(result.profile.name for result in results)),
        residuals=total.residuals if results else dict.fromkeys(total.residuals, 0),
        labels=total.labels,
        fitting_labels=total.fitting,
        unchecked_labels=total.unchecked,
        unchecked=total.examples,
    )


def _checks_skipped(total: CheckSummary) -> list[str]:
    """Name the kinds of data that frames lack, then the objects without a model, then the commonest obstacles."""
    kinds = sorted(total.skipped.keys() & _SKIPPED.keys())
    objects = sorted(total.skipped.keys() - _SKIPPED.keys(), key=lambda name: (len(name), name))  # 9 before 10
    lines = [_SKIPPED[kind].format(count_of(total.skipped[kind], "frame")) for kind in kinds]
    lines += [f"{name} (no model, in {count_of(total.skipped[name], 'frame')})" for name in objects]
    lines += [f"{cause} ({count_of(count, 'frame')})" for cause, count in total.obstacles.most_common(10)]
    return lines


def _explain(
    dataset: Dataset, results: list[PartResult], notes: list[str], progress: bool, tentative: bool = False
) -> "list[Explanation]":
    if not any(result.tally.failed for result in results):
        return []
    from posegen.validation.diagnosing.diagnose import diagnose

    return diagnose(dataset, results, notes, progress, tentative)


def _models_info_faults(results: list[PartResult]) -> list[Fault]:
    """One fault if models_info.json does not describe the meshes, and otherwise none."""
    problems = {obj_id: texts for result in results for obj_id, texts in result.false_info.items()}
    if not problems:
        return []
    message = "models_info.json does not describe the meshes, which makes scores wrong."
    for obj_id, texts in list(problems.items())[:4]:
        message += f" Object {obj_id}: {', and '.join(texts)}."
    repairable = all(text.startswith("its diameter") for texts in problems.values() for text in texts)
    fix = "A diameter is the largest distance between two vertices, in millimetres."
    fix += " `posegen repair` writes a corrected copy." if repairable else " Correct or remove the symmetries."
    return [Fault("metadata", 0, "models_info.json", message, fix, sorted(problems), repairable=repairable)]


def _pixel_centre_notes(results: list[PartResult]) -> list[str]:
    """Describe the commonest offsets of the masks and the depth from OpenCV's pixel centres."""
    mask_offsets = Counter[tuple[float, float]]()
    depth_offsets = Counter[tuple[float, float]]()
    for result in results:
        if not result.tally.checked:
            continue
        skipped = result.tally.skipped
        if VISIBLE_MASKS not in skipped or AMODAL_MASKS not in skipped:
            mask_offsets[result.mask_offset] += 1
        if "depth" not in skipped and not result.profile.noisy:
            depth_offsets[result.depth_offset] += 1
    notes = []
    for subject, offsets in (("Masks are", mask_offsets), ("Depth is", depth_offsets)):
        for (x, y), count in offsets.most_common(2):
            if not (x or y) or count < offsets.total() / 4:  # The estimate from a small part may stray.
                continue
            cause = "the half-pixel offset of OpenGL renderers"
            if (x, y) != (0.5, 0.5):
                cause += ", plus a multisample position"
            notes.append(
                f"pixel-centre: {subject} sampled at ({x:+g}, {y:+g}) pixels from OpenCV's pixel centres: {cause}. "
                "The checks allow for it."
            )
    return notes
