"""`posegen.score`: BOP's recalls and average precisions of poses and detections, for each object and axis."""

import re
from collections.abc import Iterator, Mapping, Sized
from dataclasses import replace
from pathlib import Path

from posegen.data.dataset import Dataset, PathArg, Paths, as_paths
from posegen.data.load import Frames, open_dataset
from posegen.data.merging import merged
from posegen.data.models import holds_models
from posegen.data.roles import role_of
from posegen.data.selection import ALL, Default, Split, available_sensors, one_sensor, select, sensors_of, splits
from posegen.data.stored import image_of
from posegen.errors import InputError
from posegen.evaluation.scoring.images import BOP_VISIBILITY, Rules, ScoringTask, TestImage, score_images
from posegen.evaluation.scoring.summary import Scores, summarise
from posegen.evaluation.scoring.targets import Shortfall, own_targets, targets_files
from posegen.evaluation.table import Evaluation
from posegen.formats.results import Detection, ImageId, Result, read_about, read_detections, read_results, read_targets
from posegen.runtime.progress import bar
from posegen.runtime.store import as_path
from posegen.runtime.workers import Workers, default_count

_FRAMES_PER_TASK = 20
_RESULTS_PER_WORKER = 1000  # A process costs about as much to start.
_MAX_ESTIMATES = 100  # in one image, for BOP's 6D detection
_MAX_ESTIMATES_XYZIBD = 200


def score(
    paths: Paths,
    results: PathArg | None = None,
    *,
    detections: PathArg | None = None,
    split: Split = None,
    sensor: str | None = None,
    models: PathArg | None = None,
    targets: PathArg | None = None,
    excerpt: bool = False,
    min_visibility: float = BOP_VISIBILITY,
    workers: int | None = None,
    progress: bool = False,
) -> Evaluation:
    """Score poses, detections or both, in BOP's formats, against a dataset's labels.

    Args:
        paths: Shards or a dataset in any layout that posegen reads, or several.
        results: The CSV file of estimated poses, or a JSON file of detections.
        detections: A JSON file of detections, to score beside the poses or alone.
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
    poses = Path(results) if results else None
    boxes = Path(detections) if detections else None
    if poses and poses.suffix.lower() == ".json":
        if boxes:
            raise InputError(f"{results} is JSON, and so taken for detections too. Give the poses as a CSV file.")
        boxes = poses
        poses = None
    first = poses or boxes
    if first is None:
        raise InputError("there is nothing to score. Give a dataset, and then poses (.csv) or detections (.json).")
    paths = as_paths(paths)
    for path in paths:
        if path.suffix.lower() in (".csv", ".json") and path.is_file():
            raise InputError(
                f"{path} is no dataset. Give the dataset first and then one results file, and boxes beside poses with "
                "--detections."
            )
    dataset = merged(_scored_parts(open_dataset(paths, ALL, None, models), first, split, sensor))
    if models is None:
        dataset = _with_evaluation_models(dataset)
    scores = measure(
        dataset, poses, targets, min_visibility, workers, detections=boxes, excerpt=excerpt, progress=progress
    )
    return summarise("Pose errors" if poses else "Detections", [scores], min_visibility)


def measure(
    dataset: Dataset,
    results: Path | None,
    targets: PathArg | None,
    min_visibility: float,
    workers: int | None,
    *,
    detections: Path | None = None,
    excerpt: bool = False,
    progress: bool = False,
) -> Scores:
    """Find the outcome of each target, estimate and detection, by condition."""
    frames = Frames(dataset)
    estimates = read_results(results) if results else {}
    boxes = read_detections(detections) if detections else {}
    targets_file = own_targets(dataset) if targets is None else as_path(targets)
    wanted = read_targets(targets_file) if targets_file else None
    keys = list(frames.distinct_keys())
    images = {image_of(key) for _, names in keys for key in names}
    shortfall = Shortfall()
    if wanted is not None:
        shortfall.images += wanted.keys() - images
        images &= wanted.keys()
    if targets_file and not excerpt:
        shortfall.refuse(targets_file, dataset)

    scores = Scores()
    if results and images:
        scores.notes += _of_other_images(results, "estimates", estimates, images, dataset)
    if detections and images:
        scores.notes += _of_other_images(detections, "detections", boxes, images, dataset)
    limit = _MAX_ESTIMATES_XYZIBD if results and "_xyzibd-" in results.name else _MAX_ESTIMATES
    named = frozenset(obj_id for counts in (wanted or {}).values() for obj_id in counts)
    rules = Rules(results is not None, detections is not None, min_visibility, limit, named)
    tasks = _tasks(frames, keys, estimates, boxes, wanted, rules)
    count = workers or default_count((sum(map(len, estimates.values())) + len(frames)) / _RESULTS_PER_WORKER)
    with Workers(count) as pool, bar(None, "scoring", len(images), "frame", progress) as meter:
        for batch in pool.map(score_images, tasks):
            meter.update(len(batch))
            for image in batch:
                scores.add(image)
                shortfall.labels.update(image.unlabelled)
    if targets_file and not excerpt:
        shortfall.refuse(targets_file, dataset)
    if not (scores.outcomes if results else scores.has_boxes_to_find):
        raise InputError(f"{dataset.paths[0]} has no target to score. Check --split, --min-visibility and --targets.")

    scores.order_as(list(wanted or sorted(images)))
    if scores.surplus:
        scores.notes.append(f"The poses' AP takes each image's best {limit} estimates, and so not {scores.surplus:,}.")
    scores.notes += _scope_notes(dataset, targets_file, shortfall)
    if results:
        about = read_about(results)
        scores.true_boxes = about.get("true_boxes")
        scores.detected = about.get("detected") is True
    return scores


def _of_other_images(
    path: Path, noun: str, entries: Mapping[ImageId, Sized], images: set[ImageId], dataset: Dataset
) -> list[str]:
    """A note on the file's entries that are not scored. A file with no others is refused."""
    if entries and images.isdisjoint(entries):
        raise InputError(f"no line of {path} is of an image in {dataset.paths[0]}. Check its ids.")
    unused = sum(len(own) for image, own in entries.items() if image not in images)
    return [f"{unused:,} {noun} of {path.name} are of other images, and were ignored."] if unused else []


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
    detections: dict[ImageId, list[Detection]],
    targets: dict[ImageId, dict[int, int]] | None,
    rules: Rules,
) -> Iterator[ScoringTask]:
    """Divide the images into tasks."""
    for part, names in keys:
        images = []
        for index, image in enumerate(map(image_of, names)):
            if targets is None or image in targets:
                counts = targets[image] if targets else {}
                images.append(TestImage(index, estimates.pop(image, []), detections.pop(image, []), counts))
        for start in range(0, len(images), _FRAMES_PER_TASK):
            yield ScoringTask(frames.only(range(part, part + 1)), images[start : start + _FRAMES_PER_TASK], rules)
