"""From the outcomes of single targets to a table."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from posegen.conditions import Condition
from posegen.evaluation.intervals import ConfidenceInterval, scene_change, scene_rate
from posegen.evaluation.scoring.boxes import IOUS
from posegen.evaluation.scoring.images import BOP_VISIBILITY, ScoredImage
from posegen.evaluation.scoring.matching import TargetResult
from posegen.evaluation.scoring.precision import Matches, average_precisions
from posegen.evaluation.table import Evaluation, Row
from posegen.formats.results import ImageId
from posegen.geometry.arrays import Array

_HEADINGS = {
    "ar_mssd": "AR MSSD",
    "ar_mspd": "AR MSPD",
    "ar_vsd": "AR VSD",
    "mssd": "MSSD",
    "add": "ADD",
    "adds": "ADD-S",
    "ad": "ADD(-S)",
}
_POSE_APS = {"ap": "AP", "ap_mssd": "AP MSSD", "ap_mspd": "AP MSPD", "ap_mssd_mm": "AP MSSD, mm"}
_IOU_LEVELS = {"": IOUS > 0, "50": IOUS == 0.5, "75": IOUS == 0.75}
_BOX_APS = {f"box_ap{level}_{kind}": f"AP{level} {kind}" for kind in ("amodal", "visible") for level in _IOU_LEVELS}
_SECTIONS = {"6D detection": list(_POSE_APS.values()), "2D detection": list(_BOX_APS.values())}
_DETECTED = "The estimator was given no boxes: it found the objects itself."
_BOXES = {
    True: "The estimator was given the true boxes, so detection is not part of these figures.",
    False: "The estimator was given a detector's boxes.",
    None: "The results do not say whether true boxes were used.",
}


_ObjectAPs = dict[int | None, dict[str, float]]  # by object, or None for all, and by their names in JSON


@dataclass
class Scores:
    """The outcomes of a results file, a detections file, or one of each."""

    outcomes: dict[Condition, list[TargetResult]] = field(default_factory=dict)
    poses: dict[Condition, list[Matches]] = field(default_factory=dict)
    boxes: dict[Condition, list[Matches]] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    true_boxes: bool | None = None
    detected: bool = False  # whether the estimator found the objects itself
    absent: int = 0  # estimates of objects that their image lacks
    surplus: int = 0  # estimates beyond an image's limit

    @property
    def has_boxes_to_find(self) -> bool:
        return any(match.positives for matches in self.boxes.values() for match in matches)

    def add(self, image: ScoredImage) -> None:
        """Take in one image's outcomes."""
        self.names |= image.names
        self.absent += image.absent
        self.surplus += image.surplus
        if image.outcomes:
            self.outcomes.setdefault(image.condition, []).extend(image.outcomes)
        if image.poses:
            self.poses.setdefault(image.condition, []).extend(image.poses)
        if image.boxes:
            self.boxes.setdefault(image.condition, []).extend(image.boxes)

    def order_as(self, listed: list[ImageId]) -> None:
        """Equal scores rank as in bop_toolkit: by scene as listed, and then poses as listed and boxes by image id."""
        places = {image: place for place, image in enumerate(listed)}
        scenes = {scene: place for place, scene in enumerate(dict.fromkeys(scene for scene, _ in listed))}
        for matches in self.poses.values():
            matches.sort(key=lambda match: (scenes[match.image[0]], places[match.image]))
        for matches in self.boxes.values():
            matches.sort(key=lambda match: (scenes[match.image[0]], match.image[1]))


def summarise(title: str, files: list[Scores], min_visibility: float) -> Evaluation:
    """Make a row for each condition, for all objects together and then for each."""
    by_condition: dict[Condition, list[TargetResult]] = {}
    precisions: dict[Condition, _ObjectAPs] = {}
    names: dict[int, str] = {}
    for scores in files:
        by_condition |= scores.outcomes
        precisions |= _precisions(scores)
        names |= scores.names
    subjects: dict[int | None, str] = {None: "all"}
    obj_ids = {obj_id for own in precisions.values() for obj_id in own if obj_id is not None}
    if by_condition:
        obj_ids = {outcome.obj_id for outcomes in by_condition.values() for outcome in outcomes}
    if len(obj_ids) > 1:
        subjects.update((obj_id, names[obj_id]) for obj_id in sorted(obj_ids))

    rows = []
    for obj_id, name in subjects.items():
        own = _rows(name, obj_id, by_condition) if by_condition else _box_rows(name, obj_id, precisions)
        rows += [_with_precisions(row, precisions[row.condition].get(obj_id, {})) for row in own]

    data: dict[str, Any] = {}
    if by_condition:
        targets = [_record(outcome, condition) for condition, outcomes in by_condition.items() for outcome in outcomes]
        data = {"true_boxes": files[0].true_boxes, "detected": files[0].detected, "targets": targets}
    notes = list(dict.fromkeys(_notes(files, rows, min_visibility)))
    return Evaluation(title, "object", "AR" if by_condition else "AP amodal", rows, notes, data, sections=_SECTIONS)


def _notes(files: list[Scores], rows: list[Row], min_visibility: float) -> Iterator[str]:
    if files[0].outcomes:
        caveat = "" if all("ar_vsd" in row.data for row in rows) else ", which needs depth"
        yield (
            f"AR is the mean of the average recalls of MSSD, MSPD and VSD{caveat}. "
            "The later columns are recalls at 0.1 of the diameter. Intervals treat a scene as the unit."
        )
        yield "In 6D detection, AP is the mean of AP MSSD and AP MSPD. The last column's thresholds are 2 to 20 mm."
    if files[0].boxes:
        yield "In 2D detection, amodal boxes hold an object's hidden parts too. They are the ones that BOP scores."
    if min_visibility != BOP_VISIBILITY:
        yield f"Only targets that are at least {min_visibility:.0%} visible count."
    if absent := sum(scores.absent for scores in files):
        yield f"Estimates of objects that their image lacks: {absent:,}. As in BOP, they do not lower the poses' AP."
    for scores in files:
        if scores.outcomes:
            yield _DETECTED if scores.detected else _BOXES.get(scores.true_boxes, _BOXES[None])
        unknown = {match.obj_id for matches in scores.boxes.values() for match in matches} - scores.names.keys()
        if unknown:
            yield f"Detections of objects that are no target were ignored, such as of id {min(unknown)}."
        yield from scores.notes


def _precisions(scores: Scores) -> dict[Condition, _ObjectAPs]:
    """Each object's average precisions, and their means over the objects."""
    found: dict[Condition, _ObjectAPs] = {}
    for condition in scores.poses | scores.boxes:
        by_object: _ObjectAPs = defaultdict(dict)
        for obj_id, measures in average_precisions(scores.poses.get(condition, [])).items():
            means = {f"ap_{name}": float(values.mean()) for name, values in measures.items()}
            by_object[obj_id] |= {"ap": (means["ap_mssd"] + means["ap_mspd"]) / 2, **means}
        for obj_id, measures in average_precisions(scores.boxes.get(condition, [])).items():
            for kind, values in measures.items():
                for level, chosen in _IOU_LEVELS.items():
                    by_object[obj_id][f"box_ap{level}_{kind}"] = float(values[chosen].mean())
        overall = {}
        for name in _POSE_APS | _BOX_APS:
            if each := [own[name] for own in by_object.values() if name in own]:
                overall[name] = math.fsum(each) / len(each)
        found[condition] = {**by_object, None: overall}
    return found


def _box_rows(name: str, obj_id: int | None, precisions: dict[Condition, _ObjectAPs]) -> list[Row]:
    """The rows of one object, or of all, where there are detections and no poses."""
    return [
        Row(name, condition, ConfidenceInterval(own[obj_id]["box_ap_amodal"], None), {}, {"obj_id": obj_id})
        for condition, own in precisions.items()
        if own.get(obj_id)
    ]


def _with_precisions(row: Row, precisions: dict[str, float]) -> Row:
    cells = {(_POSE_APS | _BOX_APS)[name]: f"{value:.3f}" for name, value in precisions.items()}
    return replace(row, cells=row.cells | cells, data=row.data | precisions)


def _record(outcome: TargetResult, condition: Condition) -> dict[str, Any]:
    """One target's entry in the JSON report."""
    errors = {name: _finite_or_none(error) for name, error in outcome.errors.items()}
    return {"key": outcome.key, "index": outcome.index, "obj_id": outcome.obj_id, "axis": str(condition), **errors}


def _rows(name: str, obj_id: int | None, by_condition: dict[Condition, list[TargetResult]]) -> list[Row]:
    """The rows of one object, or with no id those of all together."""
    if obj_id is not None:
        by_condition = {
            condition: [outcome for outcome in outcomes if outcome.obj_id == obj_id]
            for condition, outcomes in by_condition.items()
        }
    nominal = by_condition.get(Condition(), [])
    return [_row(name, obj_id, condition, own, nominal) for condition, own in by_condition.items() if own]


def _row(
    name: str, obj_id: int | None, condition: Condition, outcomes: list[TargetResult], nominal: list[TargetResult]
) -> Row:
    scenes = _by_scene(outcomes)
    score = scene_rate(list(scenes.values()))
    kinds = [kind for kind in ("ar", *_HEADINGS) if all(kind in outcome.recalls for outcome in outcomes)]
    recalls = {kind: sum(outcome.recalls[kind] for outcome in outcomes) / len(outcomes) for kind in kinds}
    median = float(np.median([outcome.errors.get("mssd_mm", math.inf) for outcome in outcomes]))
    cells = {
        "change [95%]": "",
        **{heading: f"{recalls[kind]:.3f}" for kind, heading in _HEADINGS.items() if kind in recalls},
        "median MSSD, mm": f"{median:.1f}",
        "targets": str(len(outcomes)),
    }
    data: dict[str, Any] = {
        "obj_id": obj_id,
        "n_targets": len(outcomes),
        "n_scenes": len(scenes),
        **recalls,
        "ci95": score.bounds,
        "median_mssd_mm": _finite_or_none(median),
    }
    if nominal and condition != Condition():
        change = scene_change(scenes, _by_scene(nominal))
        cells["change [95%]"] = change.signed()
        data |= {"change": change.value, "change_ci95": change.bounds}
    return Row(name, condition, score, cells, data)


def _finite_or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _by_scene(outcomes: list[TargetResult]) -> dict[str, Array]:
    scenes = defaultdict(list)
    for outcome in outcomes:
        scenes[outcome.key.partition("_")[0]].append(outcome.recalls["ar"])
    return {scene: np.array(values) for scene, values in scenes.items()}
