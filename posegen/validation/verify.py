"""`posegen.verify`: checks a dataset, and says what is wrong with it."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from posegen.formats.dataset import Dataset, PathArg, Paths
from posegen.validation.colour import colour_fault
from posegen.validation.findings import COLOUR, Failure, FrameResult
from posegen.validation.integrity import damaged_frames, find_damage
from posegen.validation.profiles import load_profile
from posegen.validation.report import Fault, Report, Verdict
from posegen.validation.scan import PartResult, scan, worker_count
from posegen.workers import Workers

if TYPE_CHECKING:
    from posegen.validation.diagnosis import Explanation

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
    dataset = Dataset(paths, models)
    with Workers(workers or (0 if ray else worker_count(dataset)), ray=ray) as pool:
        examination = examine(dataset, profile, pool, progress)
    if html is not None:
        from posegen.validation.page import write_page

        write_page(examination, Path(html))
    return examination.report


def examine(dataset: Dataset, profile: PathArg | None, pool: Workers, progress: bool) -> Examination:
    results = scan(dataset, None if profile is None else load_profile(profile), pool, progress)
    _add_pooled_failures(dataset, results)
    notes = [note for result in results for note in result.notes]
    explanations: list[Explanation] = []
    if any(result.tally.failed for result in results):
        from posegen.validation.diagnosis import diagnose

        explanations = diagnose(dataset, results, notes, progress)
    faults: list[Fault] = [explanation.fault for explanation in explanations]
    if damage := find_damage(dataset, results, notes):
        faults.append(damage)

    skipped = sum((result.tally.skipped for result in results), Counter[str]())
    checks_skipped = [
        _SKIPPED.get(name, f"{name} (no model, in {{}})").format(f"{n:,} frame{'s' * (n > 1)}")
        for name, n in sorted(skipped.items(), key=lambda item: (item[0] not in _SKIPPED and len(item[0]), item[0]))
    ]
    frames = sum(result.tally.frames for result in results)
    failed = sum(len({f.key for f in r.tally.failed.values()} | damaged_frames(r).keys()) for r in results)
    verdict: Verdict = "verified"
    if faults:
        verdict = "rejected"
    elif not any(result.tally.checked for result in results):
        verdict = "unchecked"
        if any(name.startswith("object") for name in skipped):
            notes.append("No models were found for these objects. Give their folder with --models DIR.")
        elif frames:
            notes.append("Labels are checked against depth or masks, and this dataset has neither.")
    elif checks_skipped or any(result.profile.noisy for result in results):
        verdict = "consistent"
    if not faults:
        notes += _offset_notes(results)
    residuals = {
        name: max((r.tally.residuals[name] for r in results), default=0) for name in ("depth_mm", "edge_pixels")
    }
    names = " and ".join(dict.fromkeys(result.profile.name for result in results))
    report = Report(verdict, frames, min(failed, frames), faults, checks_skipped, notes, names, residuals)
    return Examination(dataset, results, report, explanations)


def _add_pooled_failures(dataset: Dataset, results: list[PartResult]) -> None:
    """Two checks have no bound for one frame, and judge a part, or many short ones, as a whole."""
    overall = colour_fault([evidence for result in results for evidence in result.tally.colour])
    blind = sum(len(result.tally.blind) for result in results) > sum(result.tally.checked for result in results) / 2
    for part, result in enumerate(results):
        tally, found = result.tally, []
        if what := result.colour_fault or (overall if result.colour_frames < 50 else None):
            found += [(index, Failure(COLOUR, what)) for index in range(tally.frames)]
        if blind:
            found += [(index, Failure("depth", "no instance shows in it", pixels=1)) for index in tally.blind]
        for index, failure in found:
            tally.failed.setdefault(index, FrameResult(dataset.reader(part).keys[index])).failures.append(failure)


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
