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
    """The outcomes of one results file."""

    outcomes: dict[Condition, list[TargetResult]] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    true_boxes: bool | None = None


def summarise(title: str, files: list[Scores], min_visibility: float) -> Evaluation:
    """Make a row for each condition, for all objects together and then for each."""
    by_condition: dict[Condition, list[TargetResult]] = {}
    names: dict[int, str] = {}
    for scores in files:
        by_condition |= scores.outcomes
        names |= scores.names
    rows = _rows("all", None, by_condition)
    if len(names) > 1:
        for obj_id, name in sorted(names.items()):
            rows += _rows(name, obj_id, by_condition)

    caveat = "" if all("ar_vsd" in row.data for row in rows) else ", which needs depth"
    notes = [
        f"AR is the mean of the average recalls of MSSD, MSPD and VSD{caveat}. "
        "The later columns are recalls at 0.1 of the diameter. Intervals treat a scene as the unit."
    ]
    if min_visibility != 0.1:
        notes.append(f"Only targets that are at least {min_visibility:.0%} visible count.")
    for scores in files:
        notes += [_BOXES.get(scores.true_boxes, _BOXES[None]), *scores.notes]

    targets = [_record(outcome, condition) for condition, outcomes in by_condition.items() for outcome in outcomes]
    data = {"true_boxes": files[0].true_boxes, "targets": targets}
    return Evaluation(title, "object", "AR", rows, list(dict.fromkeys(notes)), data)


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
