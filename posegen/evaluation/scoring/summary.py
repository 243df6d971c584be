"""From the outcomes of single targets to a table."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from posegen.conditions import Condition
from posegen.evaluation.intervals import scene_change, scene_rate
from posegen.evaluation.scoring.matching import TargetResult
from posegen.evaluation.table import Evaluation, Row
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
_BOXES = {
    True: "The estimator was given the true boxes, so detection is not part of these figures.",
    False: "The estimator was given a detector's boxes.",
    None: "The results do not say whether true boxes were used.",
}


@dataclass
class Scores:
    """Of one results file."""

    outcomes: dict[Condition, list[TargetResult]] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    true_boxes: bool | None = None


def summarise(title: str, parts: list[Scores], min_visibility: float) -> Evaluation:
    groups = {condition: found for part in parts for condition, found in part.outcomes.items()}
    names = {obj_id: name for part in parts for obj_id, name in part.names.items()}
    rows = []
    for obj_id, name in [(None, "all"), *(sorted(names.items()) if len(names) > 1 else [])]:
        own = {condition: [o for o in found if obj_id in (None, o.obj_id)] for condition, found in groups.items()}
        for condition, outcomes in own.items():
            if outcomes:
                nominal = own.get(Condition()) if condition != Condition() else None
                rows.append(_row(name, obj_id, condition, outcomes, nominal))
    with_depth = all("ar_vsd" in row.data for row in rows)
    notes = [
        f"AR is the mean of the average recalls of MSSD, MSPD and VSD{'' if with_depth else ', which needs depth'}. "
        "The later columns are recalls at 0.1 of the diameter. Intervals treat a scene as the unit.",
        *([f"Only targets that are at least {min_visibility:.0%} visible count."] if min_visibility != 0.1 else []),
        *dict.fromkeys(note for part in parts for note in (_BOXES.get(part.true_boxes, _BOXES[None]), *part.notes)),
    ]
    targets = [
        {"key": o.key, "index": o.index, "obj_id": o.obj_id, "axis": str(condition)}
        | {name: error if math.isfinite(error) else None for name, error in o.errors.items()}
        for condition, outcomes in groups.items()
        for o in outcomes
    ]
    return Evaluation(title, "object", "AR", rows, notes, {"true_boxes": parts[0].true_boxes, "targets": targets})


def _row(
    name: str, obj_id: int | None, condition: Condition, found: list[TargetResult], nominal: list[TargetResult] | None
) -> Row:
    scenes = _by_scene(found)
    estimate = scene_rate(list(scenes.values()))
    kinds = [kind for kind in ("ar", *_HEADINGS) if all(kind in outcome.recalls for outcome in found)]
    recalls = {kind: sum(outcome.recalls[kind] for outcome in found) / len(found) for kind in kinds}
    median = float(np.median([outcome.errors.get("mssd_mm", math.inf) for outcome in found]))
    change = nominal and scene_change(scenes, _by_scene(nominal))
    cells = {"change [95%]": change.signed() if change else ""}
    cells |= {heading: f"{recalls[kind]:.3f}" for kind, heading in _HEADINGS.items() if kind in recalls}
    cells |= {"median MSSD, mm": f"{median:.1f}", "targets": str(len(found))}
    data: dict[str, Any] = {"obj_id": obj_id, "n_targets": len(found), "n_scenes": len(scenes), **recalls}
    data |= {"ci95": estimate.bounds, "median_mssd_mm": median if math.isfinite(median) else None}
    data |= {"change": change.value, "change_ci95": change.bounds} if change else {}
    return Row(name, condition, estimate, cells, data)


def _by_scene(outcomes: list[TargetResult]) -> dict[str, Array]:
    scenes = defaultdict(list)
    for outcome in outcomes:
        scenes[outcome.key.partition("_")[0]].append(outcome.recalls["ar"])
    return {scene: np.array(values) for scene, values in scenes.items()}
