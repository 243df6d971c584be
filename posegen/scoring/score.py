"""`posegen.score`: BOP's recalls of a results file, for each object and axis."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from posegen.conditions import Condition
from posegen.errors import InputError
from posegen.evaluation.table import Evaluation
from posegen.formats.dataset import PathArg, Paths
from posegen.formats.frame import image_of
from posegen.formats.results import Image, Result, read_about, read_results, read_targets
from posegen.progress import bar
from posegen.reading.load import Frames, load
from posegen.scoring.matching import Outcome, judge
from posegen.scoring.summary import Scores, summarise
from posegen.workers import Workers, default_count

_BOP_VISIBILITY = 0.1
_FRAMES_PER_TASK = 20
_RESULTS_PER_WORKER = 1000  # A process costs about as much to start.


@dataclass(frozen=True)
class _Image:
    index: int  # in its part
    results: list[Result]
    counts: dict[int, int] = field(default_factory=dict)  # of each object's targets, if a file gives them


def score(
    paths: Paths,
    results: PathArg,
    *,
    models: PathArg | None = None,
    targets: PathArg | None = None,
    min_visibility: float = _BOP_VISIBILITY,
    workers: int | None = None,
    progress: bool = False,
) -> Evaluation:
    """Score a BOP results file against a dataset's labels.

    Args:
        models: By default the dataset's `models_eval`, or else its `models`.
        targets: BOP's list of the instances that count. By default the dataset's own for a test split, or else all
            that are at least 10% visible.
        min_visibility: Leave out targets that show less. They are still matched, so their estimates do no harm.
    """
    scores = measure(paths, Path(results), models, targets, min_visibility, workers, progress)
    return summarise("Pose errors", [scores], min_visibility)


def measure(
    paths: Paths,
    results: Path,
    models: PathArg | None,
    targets: PathArg | None,
    min_visibility: float,
    workers: int | None,
    progress: bool,
) -> Scores:
    frames = load(paths, models=models)
    folders = {part.models_folder for part in frames.dataset.parts}
    if models is None and len(folders) == 1 and (own := folders.pop()):
        resampled = own.with_name("models_eval")
        frames = load(paths, models=resampled) if any(resampled.glob("obj_*.ply")) else frames
    estimates, listed = read_results(results), _targets_file(frames) if targets is None else Path(targets)
    total, scores = sum(map(len, estimates.values())), Scores()
    tasks = _tasks(frames, estimates, read_targets(listed) if listed else None, min(min_visibility, _BOP_VISIBILITY))
    count = workers or default_count((total + len(frames)) / _RESULTS_PER_WORKER)
    with Workers(count) as pool, bar(None, "scoring", len(frames), "frame", progress) as meter:
        for done, names, found in pool.map(_run, tasks):
            meter.update(done)
            scores.names |= names
            for condition, outcome in found:
                if outcome.visib_fract >= min_visibility or min_visibility <= _BOP_VISIBILITY:
                    scores.outcomes.setdefault(condition, []).append(outcome)
    if not scores.outcomes:
        raise InputError(f"{frames.dataset.paths[0]} has no target to score. Check --min-visibility and --targets.")
    if (unused := sum(map(len, estimates.values()))) == total > 0:
        raise InputError(f"no line of {results} is of an image in {frames.dataset.paths[0]}. Check its ids.")
    scores.notes += [f"{unused:,} estimates of {results.name} are of other images, and were ignored."] * (unused > 0)
    scores.notes += [f"The targets are those of {listed.name}."] if listed else []
    scores.true_boxes = read_about(results).get("true_boxes")
    return scores


def _targets_file(frames: Frames) -> Path | None:
    """BOP's, where all scenes are of one dataset's test split."""
    splits = {part.path.resolve().parent for part in frames.dataset.parts}
    path = (split := splits.pop()).with_name("test_targets_bop19.json")
    return path if not splits and split.name.startswith("test") and path.is_file() else None


_Task = tuple[Frames, list[_Image], float]


def _tasks(
    frames: Frames, estimates: dict[Image, list[Result]], targets: dict[Image, dict[int, int]] | None, least: float
) -> Iterator[_Task]:
    """Takes each image's estimates out of `estimates`."""
    for part, keys in frames.distinct_keys():
        images = [
            _Image(index, estimates.pop(image, []), targets[image] if targets else {})
            for index, image in enumerate(map(image_of, keys))
            if targets is None or image in targets
        ]
        for start in range(0, len(images), _FRAMES_PER_TASK):
            yield frames.only(range(part, part + 1)), images[start : start + _FRAMES_PER_TASK], least


def _run(task: _Task) -> tuple[int, dict[int, str], list[tuple[Condition, Outcome]]]:
    frames, images, least = task
    names, outcomes = {}, []
    for image in images:
        sample, by_object = frames.at(0, image.index), defaultdict(list)
        for instance in sample.instances:
            by_object[instance.obj_id].append(instance)
        for obj_id, instances in by_object.items():
            instances.sort(key=lambda instance: -instance.visib_fract)
            count = image.counts.get(obj_id, 0) if image.counts else sum(i.visib_fract >= least for i in instances)
            if count:
                names[obj_id], condition = instances[0].name, Condition.from_meta(sample.meta)
                results = [result for result in image.results if result.obj_id == obj_id]
                outcomes += [(condition, outcome) for outcome in judge(instances[:count], results)]
    return len(images), names, outcomes
