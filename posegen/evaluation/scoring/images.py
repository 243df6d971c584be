"""A worker's share of scoring: it matches the estimates and detections of a few images."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from weakref import WeakSet

import numpy as np

from posegen.conditions import Condition
from posegen.data.catalogue import ObjectModel
from posegen.data.instance import Instance
from posegen.data.load import Frames
from posegen.data.model_info import info_problems
from posegen.data.models import MODELS_INFO
from posegen.data.readers.base import Part
from posegen.data.stored import image_of
from posegen.errors import DataRejected
from posegen.evaluation.scoring.boxes import match_boxes
from posegen.evaluation.scoring.ground_truth import GroundTruth
from posegen.evaluation.scoring.matching import PoseErrors, TargetResult, match_poses, match_targets
from posegen.evaluation.scoring.precision import Matches
from posegen.formats.results import Detection, ImageId, Result

BOP_VISIBILITY = 0.1
_checked_models = WeakSet[ObjectModel]()


@dataclass(frozen=True)
class Rules:
    """What is scored, and what counts."""

    poses: bool
    boxes: bool
    min_visibility: float
    max_estimates: int  # in one image, for the poses' AP
    obj_ids: frozenset[int]  # those that a targets file names. If it names none, all objects count.


@dataclass(frozen=True)
class TestImage:
    """One image to score, with its estimates and detections."""

    index: int  # in its part
    results: list[Result]
    detections: list[Detection]
    counts: dict[int, int]  # of each object's targets, if a file gives them


@dataclass(frozen=True)
class ScoringTask:
    """A few images of one part."""

    frames: Frames
    images: list[TestImage]
    rules: Rules


@dataclass
class ScoredImage:
    """What a worker found in one image."""

    condition: Condition
    names: dict[int, str] = field(default_factory=dict)
    outcomes: list[TargetResult] = field(default_factory=list)
    poses: list[Matches] = field(default_factory=list)
    boxes: list[Matches] = field(default_factory=list)
    unlabelled: Counter[tuple[ImageId, int]] = field(default_factory=Counter)  # targets, by image and object
    absent: int = 0  # estimates of objects that the image lacks
    surplus: int = 0  # estimates beyond the limit


def score_images(task: ScoringTask) -> list[ScoredImage]:
    """Match each of the task's images."""
    return [_score_image(task, image) for image in task.images]


def _score_image(task: ScoringTask, image: TestImage) -> ScoredImage:
    rules = task.rules
    frame = task.frames.at(0, image.index)
    image_id = image_of(frame.key)
    scored = ScoredImage(Condition.from_meta(frame.meta))
    by_object: dict[int, list[GroundTruth]] = defaultdict(list)
    for instance in frame.instances:
        if instance.obj_id in rules.obj_ids or not rules.obj_ids:
            by_object[instance.obj_id].append(GroundTruth(instance))
            scored.names[instance.obj_id] = (
                instance.name if instance.obj_id in frame.catalogue else str(instance.obj_id)
            )
    for obj_id, count in image.counts.items():
        missing = count - len(by_object.get(obj_id, []))
        if missing > 0:
            scored.unlabelled[image_id, obj_id] = missing

    if rules.poses:
        _score_poses(task, image, by_object, scored)
    if rules.boxes:
        detections = defaultdict(list)
        for detection in image.detections:
            detections[detection.category_id].append(detection)
        for obj_id in by_object.keys() | detections.keys():
            truths = by_object.get(obj_id, [])
            scored.boxes.append(match_boxes(image_id, obj_id, truths, detections[obj_id], rules.min_visibility))
    return scored


def _score_poses(
    task: ScoringTask, image: TestImage, by_object: dict[int, list[GroundTruth]], scored: ScoredImage
) -> None:
    rules = task.rules
    ranked = sorted(image.results, key=lambda result: -result.score)
    allowed = Counter(result.obj_id for result in ranked[: rules.max_estimates])
    scored.surplus = len(ranked) - allowed.total()
    scored.absent = sum(count for obj_id, count in allowed.items() if obj_id not in by_object)
    for obj_id, truths in by_object.items():
        instances = [truth.instance for truth in truths]
        targets = _targets(instances, image.counts, rules.min_visibility)
        if not targets and obj_id not in instances[0].frame.catalogue:
            continue
        _check_model(instances[0].model, task.frames.dataset.parts[0])
        results = [result for result in ranked if result.obj_id == obj_id]
        errors = PoseErrors.between(results[: max(len(targets), allowed[obj_id])], instances)
        counted = np.array([truth.visibility >= rules.min_visibility for truth in truths])
        scored.poses.append(match_poses(errors, allowed[obj_id], counted))
        if targets:
            scored.outcomes += [
                outcome
                for outcome in match_targets(errors, targets)
                if outcome.visib_fract >= rules.min_visibility or rules.min_visibility <= BOP_VISIBILITY
            ]


def _targets(instances: list[Instance], counts: dict[int, int], min_visibility: float) -> list[int]:
    """The places of those of one object's instances that are matched for the recalls, the most visible first."""
    places = sorted(range(len(instances)), key=lambda place: -instances[place].visib_fract)
    if counts:
        return places[: counts.get(instances[0].obj_id, 0)]
    return [place for place in places if instances[place].visib_fract >= min(min_visibility, BOP_VISIBILITY)]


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
