"""`posegen.verify`: checks a dataset, and says what is wrong with it."""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from posegen.data.dataset import Dataset, PathArg, Paths
from posegen.formats.outputs import VERIFY_PAGE, check_outputs
from posegen.runtime.workers import Workers
from posegen.validation.checking.findings import MAX_LISTED
from posegen.validation.checking.profiles import load_profile
from posegen.validation.report import Fault, Report, Verdict
from posegen.validation.scanning.aggregate import add_pooled_failures, fits_loosely, lacks_support
from posegen.validation.scanning.integrity import damaged_frames, find_damage
from posegen.validation.scanning.scan import PartResult, scan, worker_count

if TYPE_CHECKING:
    from posegen.validation.diagnosing.diagnose import Explanation

_SKIPPED = {
    "depth": "depth (no depth image in {})",
    "visible masks": "visible masks (none in {})",
    "amodal masks": "amodal masks (none in {})",
    "gt_info": "boxes and counts (no gt_info in {})",
    "colour": "colour (no colour image in {})",
}


@dataclass
class Examination:
    """A report, with what `repair` and the HTML page need besides."""

    dataset: Dataset
    results: list[PartResult]
    report: Report
    explanations: "list[Explanation]" = field(default_factory=list)


def verify(
    paths: Paths,
    *,
    profile: PathArg | None = None,
    models: PathArg | None = None,
    html: PathArg | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = False,
) -> Report:
    """Check every label against its masks and depth. Wrong data gives a report, not an exception.

    Args:
        paths: Shards, a dataset folder, or a BOP root, split or scene.
        profile: "strict", "synthetic", "sensor" or a TOML file. By default, strict for posegen's shards and
            synthetic for other data.
        models: The BOP models folder, where the dataset has none or others are to be used.
        html: Write a page that shows the worst frames.
        workers: Processes; by default, as many cores as the data can keep busy.
        ray: The address of a Ray cluster to work on, or "auto".
        progress: Show a bar on standard error.
    """
    check_outputs((html, VERIFY_PAGE))
    dataset = Dataset(paths, models)
    with Workers(workers or (0 if ray else worker_count(dataset)), ray=ray) as pool:
        examination = examine(dataset, profile, pool, progress)
    if html is not None:
        from posegen.validation.page import write_page

        write_page(examination, Path(html))
    return examination.report


def examine(dataset: Dataset, profile: PathArg | None, pool: Workers, progress: bool) -> Examination:
    chosen = None if profile is None else load_profile(profile)
    results = scan(dataset, chosen, pool, progress)
    add_pooled_failures(dataset, results)
    notes = [note for result in results for note in result.notes]
    explanations = _explain(dataset, results, notes, progress)
    loose = chosen is not None and chosen.noisy and fits_loosely(results)
    if not explanations and (loose or lacks_support(results)):
        # Weak support is no fault by itself, so the closer look counts only if it finds one that can be undone.
        closer = scan(dataset, chosen.tightened(), pool, progress) if chosen and loose else deepcopy(results)
        add_pooled_failures(dataset, closer, suspicious=True)
        if found := _explain(dataset, closer, [], progress, tentative=True):
            results, explanations = closer, found
    faults = [each.fault for explanation in explanations for each in (explanation, *explanation.rivals)]
    # A mesh that is itself at fault disagrees with its entry too.
    if not any(fault.id in ("units", "model-frame", "wrong-object") for fault in faults):
        faults += _false_info(results)
    if damage := find_damage(dataset, results, notes):
        faults.append(damage)

    skipped = sum((result.tally.skipped for result in results), Counter[str]())
    checks_skipped = [
        _SKIPPED.get(name, f"{name} (no model, in {{}})").format(f"{n:,} frame{'s' * (n > 1)}")
        for name, n in sorted(skipped.items(), key=lambda item: (item[0] not in _SKIPPED and len(item[0]), item[0]))
    ]
    obstacles = sum((result.tally.obstacles for result in results), Counter[str]())
    checks_skipped += [f"{cause} ({n:,} frame{'s' * (n > 1)})" for cause, n in obstacles.most_common(10)]
    fitting = sum(result.tally.fitting for result in results)
    frames = sum(result.tally.frames for result in results)
    failed = sum(len({f.key for f in r.tally.failed.values()} | damaged_frames(r).keys()) for r in results)
    verdict: Verdict = "verified"
    if faults:
        verdict = "rejected"
    elif not fitting:
        verdict = "unchecked"
    elif checks_skipped or any(result.profile.noisy for result in results):
        verdict = "consistent"
    if not any(result.tally.checked for result in results):
        if any(name.startswith("object") for name in skipped):
            notes.append("No models were found for these objects. Give their folder with --models DIR.")
        elif frames and not faults and not obstacles:
            notes.append("Labels are checked against depth or masks, and this dataset has neither.")
    if not faults:
        notes += _offset_notes(results)
    residuals = {
        name: max((r.tally.residuals[name] for r in results), default=0) for name in ("depth_mm", "edge_pixels")
    }
    names = " and ".join(dict.fromkeys(result.profile.name for result in results))
    report = Report(
        verdict,
        frames,
        min(failed, frames),
        faults,
        checks_skipped,
        notes,
        names,
        residuals,
        labels=sum(result.tally.labels for result in results),
        fitting_labels=fitting,
        unchecked_labels=sum(result.tally.unchecked for result in results),
        unchecked=[label for result in results for label in result.tally.examples][:MAX_LISTED],
    )
    return Examination(dataset, results, report, explanations)


def _explain(
    dataset: Dataset, results: list[PartResult], notes: list[str], progress: bool, tentative: bool = False
) -> "list[Explanation]":
    if not any(result.tally.failed for result in results):
        return []
    from posegen.validation.diagnosing.diagnose import diagnose

    return diagnose(dataset, results, notes, progress, tentative)


def _false_info(results: list[PartResult]) -> list[Fault]:
    problems = {obj_id: texts for result in results for obj_id, texts in result.false_info.items()}
    if not problems:
        return []
    message = "models_info.json does not describe the meshes, which makes scores wrong. " + " ".join(
        f"Object {obj_id}: {', and '.join(texts)}." for obj_id, texts in list(problems.items())[:4]
    )
    repairable = all(text.startswith("its diameter") for texts in problems.values() for text in texts)
    fix = "A diameter is the largest distance between two vertices, in millimetres."
    fix += " `posegen repair` writes a corrected copy." if repairable else " Correct or remove the symmetries."
    return [Fault("metadata", 0, "models_info.json", message, fix, sorted(problems), repairable=repairable)]


def _offset_notes(results: list[PartResult]) -> list[str]:
    notes = []
    for kind, name, lacking in (
        ("Masks are", "mask_offset", {"visible masks", "amodal masks"}),
        ("Depth is", "depth_offset", {"depth"}),
    ):
        present = (r for r in results if r.tally.checked and not lacking <= r.tally.skipped.keys())
        offsets = Counter(getattr(r, name) for r in present if not (r.profile.noisy and name == "depth_offset"))
        for (x, y), _ in offsets.most_common(2):
            if x or y:
                notes.append(
                    f"pixel-centre: {kind} sampled at ({x:+g}, {y:+g}) pixels from OpenCV's pixel centres: the "
                    f"half-pixel offset of OpenGL renderers{'' if x == y == 0.5 else ', plus a multisample position'}. "
                    "The checks allow for it."
                )
    return notes
