"""`posegen.score`: BOP's recalls of a results file, for each object and axis."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakSet

from posegen.conditions import Condition
from posegen.data.catalogue import ObjectModel
from posegen.data.dataset import Dataset, PathArg, Paths
from posegen.data.load import Frames, open_dataset
from posegen.data.merging import merged
from posegen.data.model_info import info_problems
from posegen.data.models import MODELS_INFO, holds_models
from posegen.data.readers.base import Part
from posegen.data.roles import role_of
from posegen.data.selection import ALL, Default, Split, available_sensors, one_sensor, select, sensors_of, splits
from posegen.data.stored import image_of
from posegen.errors import DataRejected, InputError
from posegen.evaluation.scoring.matching import TargetResult, match_targets
from posegen.evaluation.scoring.summary import Scores, summarise
from posegen.evaluation.scoring.targets import Shortfall, own_targets, targets_files
from posegen.evaluation.table import Evaluation
from posegen.formats.results import ImageId, Result, read_about, read_results, read_targets
from posegen.runtime.progress import bar
from posegen.runtime.workers import Workers, default_count

_BOP_VISIBILITY = 0.1
_FRAMES_PER_TASK = 20
_RESULTS_PER_WORKER = 1000  # A process costs about as much to start.
_checked_models = WeakSet[ObjectModel]()


@dataclass(frozen=True)
class _TestImage:
    """One image to score, with its estimates."""

    index: int  # in its part
    results: list[Result]
    counts: dict[int, int] = field(default_factory=dict)  # of each object's targets, if a file gives them


@dataclass(frozen=True)
class _ScoringTask:
    """A few images of one part."""

    frames: Frames
    images: list[_TestImage]
    min_visibility: float  # of the instances that are targets, where no file lists them


@dataclass
class _ScoredImages:
    """What a worker found in a few images."""

    images: int
    names: dict[int, str] = field(default_factory=dict)
    outcomes: list[tuple[Condition, TargetResult]] = field(default_factory=list)
    unlabelled: Counter[tuple[ImageId, int]] = field(default_factory=Counter)  # targets, by image and object


def score(
    paths: Paths,
    results: PathArg,
    *,
    split: Split = None,
    sensor: str | None = None,
    models: PathArg | None = None,
    targets: PathArg | None = None,
    excerpt: bool = False,
    min_visibility: float = _BOP_VISIBILITY,
    workers: int | None = None,
    progress: bool = False,
) -> Evaluation:
    """Score a BOP results file against a dataset's labels.

    Args:
        paths: Shards or a dataset in any layout that posegen reads, or several.
        results: The CSV file of estimates.
        split: A split's name, several, or "all". By default the one that the results say they are of, or else the
            test split.
        sensor: The sensor to take from multi-sensor scenes. By default the one that the results say they are of, or
            else the one that BOP scores on.
        models: The BOP models folder. By default the dataset's `models_eval`, or else its `models`.
        targets: BOP's list of the instances that count. By default the dataset's own for the split, or else all
            that are at least 10% visible.
        excerpt: Score only the targets that the dataset holds. Otherwise a dataset that lacks some is refused.
        min_visibility: Leave out targets that show less. They are still matched, so their estimates do no harm.
        workers: The number of processes. By default all cores, memory permitting.
        progress: Show a bar on standard error.
    """
    dataset = merged(_scored_parts(open_dataset(paths, ALL, None, models), Path(results), split, sensor))
    if models is None:
        dataset = _with_evaluation_models(dataset)
    scores = measure(dataset, Path(results), targets, min_visibility, workers, excerpt=excerpt, progress=progress)
    return summarise("Pose errors", [scores], min_visibility)


def measure(
    dataset: Dataset,
    results: Path,
    targets: PathArg | None,
    min_visibility: float,
    workers: int | None,
    *,
    excerpt: bool = False,
    progress: bool = False,
) -> Scores:
    """Find the outcome of each target, by condition."""
    frames = Frames(dataset)
    estimates = read_results(results)
    total = sum(map(len, estimates.values()))
    targets_file = own_targets(dataset) if targets is None else Path(targets)
    wanted = read_targets(targets_file) if targets_file else None
    keys = list(frames.distinct_keys())
    shortfall = Shortfall()
    if wanted:
        shortfall.images += wanted.keys() - {image_of(key) for _, names in keys for key in names}
    if targets_file and not excerpt:
        shortfall.refuse(targets_file, dataset)

    scores = Scores()
    tasks = _tasks(frames, keys, estimates, wanted, min(min_visibility, _BOP_VISIBILITY))
    count = workers or default_count((total + len(frames)) / _RESULTS_PER_WORKER)
    with Workers(count) as pool, bar(None, "scoring", len(frames), "frame", progress) as meter:
        for batch in pool.map(_run, tasks):
            meter.update(batch.images)
            scores.names |= batch.names
            shortfall.labels.update(batch.unlabelled)
            for condition, outcome in batch.outcomes:
                if outcome.visib_fract >= min_visibility or min_visibility <= _BOP_VISIBILITY:
                    scores.outcomes.setdefault(condition, []).append(outcome)
    if targets_file and not excerpt:
        shortfall.refuse(targets_file, dataset)
    if not scores.outcomes:
        raise InputError(f"{dataset.paths[0]} has no target to score. Check --split, --min-visibility and --targets.")
    unused = sum(map(len, estimates.values()))
    if total and unused == total:
        raise InputError(f"no line of {results} is of an image in {dataset.paths[0]}. Check its ids.")

    if unused:
        scores.notes.append(f"{unused:,} estimates of {results.name} are of other images, and were ignored.")
    scores.notes += _scope_notes(dataset, targets_file, shortfall)
    scores.true_boxes = read_about(results).get("true_boxes")
    return scores


def _scope_notes(dataset: Dataset, targets_file: Path | None, shortfall: Shortfall) -> Iterator[str]:
    """Say which split, sensor and targets were scored."""
    if any(map(role_of, splits(dataset))):
        yield f"The split is {', '.join(splits(dataset))}."
    if sensors := sensors_of(dataset):
        yield f"The sensor is {', '.join(sensors)}."
    if targets_file:
        yield f"The targets are those of {targets_file.name}."
    elif others := targets_files(dataset):
        yield (
            f"Not applied to this split: {', '.join(others)}. The targets are the instances that are there, so "
            "missing images go unnoticed. --targets applies a file."
        )
    if shortfall.images or shortfall.labels:
        yield f"This is an excerpt, and no score of the whole: the dataset lacks {shortfall}."


def _scored_parts(dataset: Dataset, results: Path, split: Split, sensor: str | None) -> Dataset:
    """Ids repeat among splits and sensors, so what the results say of themselves comes before any default."""
    about = read_about(results)
    if not split:
        split = Default.TESTING
        names = splits(dataset)
        for claimed in (about.get("splits"), _split_in_name(results)):
            if claimed and all(name in names for name in claimed):
                split = claimed
                break
    dataset = select(dataset, split)
    if sensor is None and about.get("sensors"):
        sensor = next((name for name in available_sensors(dataset) if about.get("sensors") == [name]), None)
    return one_sensor(select(dataset, ALL, sensor), guess=False)


def _split_in_name(results: Path) -> list[str]:
    """BOP names a results file <method>_<dataset>-<split>[-<type>][_<id>].csv."""
    if match := re.fullmatch(r"[^_]+_[^_-]+-((?:train|val|test)(?:-[^_]+)?)(_.*)?", results.stem):
        return [match[1].replace("-", "_")]
    return []


def _with_evaluation_models(dataset: Dataset) -> Dataset:
    """BOP measures errors on the resampled meshes of `models_eval`."""
    folders = {part.models_folder for part in dataset.parts}
    folder = folders.pop()
    if folders or folder is None or any(part.objects is not None for part in dataset.parts):
        return dataset
    resampled = folder.with_name("models_eval")
    if not holds_models(resampled):
        return dataset
    return dataset.with_parts(replace(part, models_folder=resampled) for part in dataset.parts)


def _tasks(
    frames: Frames,
    keys: list[tuple[int, list[str]]],
    estimates: dict[ImageId, list[Result]],
    targets: dict[ImageId, dict[int, int]] | None,
    min_visibility: float,
) -> Iterator[_ScoringTask]:
    """Divide the images into tasks, and take their estimates out of `estimates`."""
    for part, names in keys:
        images = []
        for index, image in enumerate(map(image_of, names)):
            if targets is None or image in targets:
                counts = targets[image] if targets else {}
                images.append(_TestImage(index, estimates.pop(image, []), counts))
        for start in range(0, len(images), _FRAMES_PER_TASK):
            yield _ScoringTask(
                frames.only(range(part, part + 1)), images[start : start + _FRAMES_PER_TASK], min_visibility
            )


def _check_model(model: ObjectModel, part: Part) -> None:
    """Thresholds are shares of the diameter, and errors the least over the symmetries, so false ones raise a score."""
    if model in _checked_models:
        return
    if problems := info_problems(model.mesh, model.info):
        raise DataRejected(
            f"{MODELS_INFO} in {part.models_folder or part.path} is wrong about object {model.obj_id}: "
            f"{'; '.join(problems)}. The scores would be false, so correct it first."
        )
    _checked_models.add(model)


def _run(task: _ScoringTask) -> _ScoredImages:
    batch = _ScoredImages(len(task.images))
    for image in task.images:
        frame = task.frames.at(0, image.index)
        by_object = defaultdict(list)
        for instance in frame.instances:
            by_object[instance.obj_id].append(instance)
        for obj_id, instances in by_object.items():
            instances.sort(key=lambda instance: -instance.visib_fract)
            if image.counts:
                targets = instances[: image.counts.get(obj_id, 0)]
            else:
                targets = [instance for instance in instances if instance.visib_fract >= task.min_visibility]
            if not targets:
                continue
            _check_model(targets[0].model, task.frames.dataset.parts[0])
            batch.names[obj_id] = targets[0].name
            condition = Condition.from_meta(frame.meta)
            results = [result for result in image.results if result.obj_id == obj_id]
            batch.outcomes += [(condition, outcome) for outcome in match_targets(targets, results)]
        for obj_id, count in image.counts.items():
            missing = count - len(by_object[obj_id])
            if missing > 0:
                batch.unlabelled[image_of(frame.key), obj_id] = missing
    return batch
