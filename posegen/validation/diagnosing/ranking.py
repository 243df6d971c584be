"""Chooses between explanations that all fit. Those that remain, and would give different data, are left to the user."""

from collections.abc import Callable

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry.mesh import Mesh
from posegen.validation.checking.colour import FLIPS
from posegen.validation.checking.contrast import ContrastMeter
from posegen.validation.diagnosing.appearance import Paint, look_alike
from posegen.validation.diagnosing.case_result import CaseResult
from posegen.validation.diagnosing.trial import HypothesisTest
from posegen.validation.optics import pixel_gap

_FRAMES = 4  # that are compared
_LABELS = 12  # of each


class _ModelCache:
    """The models under each hypothesis with their colours, made when first needed."""

    def __init__(self) -> None:
        self._shipped: dict[int, Mesh] = {}
        self._moved: dict[tuple[int, bytes], Paint] = {}

    def of(self, outcome: CaseResult, trial: HypothesisTest, index: int) -> Paint:
        obj_id = outcome.after.frame.obj_ids[index]
        T = trial.hypothesis.model_maps.get(obj_id, np.eye(4))
        key = obj_id, T.tobytes()
        if obj_id not in self._shipped:
            self._shipped[obj_id] = outcome.before.shipped.with_colours(obj_id)
        if key not in self._moved:
            self._moved[key] = Paint.of(self._shipped[obj_id].transformed(T))
        return self._moved[key]


def rank(trials: list[HypothesisTest]) -> list[HypothesisTest]:
    """The best explanation, and after it each other that the evidence cannot tell from it."""
    trials = _best_by(trials, lambda trial: 1 / len(trial.outcomes), 1.0)
    trials = _best_by(trials, lambda trial: 1 / len(trial.mended_labels), 1.1)
    trials = _best_by(trials, lambda trial: trial.hypothesis.cost, 1.03)
    trials = [trial for trial in trials if not any(other.world.is_much_likelier_than(trial.world) for other in trials)]
    trials = _best_by(trials, lambda trial: trial.stale_boxes, 1.0)
    trials.sort(key=lambda trial: (trial.hypothesis.kinds_changed, _odd_pixel_centres(trial)))
    models = _ModelCache()
    distinct: list[HypothesisTest] = []
    for trial in trials:
        if not any(_give_the_same_data(kept, trial, models) for kept in distinct):
            distinct.append(trial)
    distinct = _best_by(distinct, lambda trial: trial.residual / trial.world.distance, 1.5)
    distinct = _best_by(distinct, _colour_is_flipped, 1.0)
    return _by_model_colours(distinct, models)


def _best_by(
    trials: list[HypothesisTest], badness: Callable[[HypothesisTest], float], margin: float
) -> list[HypothesisTest]:
    """Keep those whose badness is at most `margin` times the least."""
    if len(trials) == 1:
        return trials
    values = [badness(trial) for trial in trials]
    return [trial for trial, value in zip(trials, values, strict=True) if value <= margin * min(values)]


def _odd_pixel_centres(trial: HypothesisTest) -> float:
    """Renderers sample at a pixel's centre or half a pixel further, on both axes."""
    calibrated = trial.outcomes[0].after.calibrated
    offsets = (calibrated.mask_offset, calibrated.depth_offset)
    return sum(min(abs(x - usual) + abs(y - usual) for usual in (0, 0.5)) for x, y in offsets)


def _colour_is_flipped(trial: HypothesisTest) -> float:
    """Whether the corrected masks fit a flip of the colour images better than the images themselves."""
    meter = ContrastMeter()
    for outcome in trial.outcomes:
        meter.add(outcome.after.frame)
    own = sum(evidence.own for evidence in meter.evidence)
    return any(sum(evidence.rivals[name] for evidence in meter.evidence) > own for name in FLIPS)


def _by_model_colours(trials: list[HypothesisTest], models: _ModelCache) -> list[HypothesisTest]:
    """Where shapes fit equally, as a box's does when it is turned over, its colours may show the right way up."""
    if len(trials) == 1:
        return trials
    scores = []
    for trial in trials:
        labels = trial.mended_labels[: 3 * _LABELS]
        agreements = [models.of(outcome, trial, index).agreement(outcome.after, index) for outcome, index in labels]
        scores.append(agreements)
    best = int(np.argmax([np.mean(agreements) for agreements in scores]))
    return [trial for trial, own in zip(trials, scores, strict=True) if not _clearly_worse(own, scores[best])]


def _clearly_worse(agreements: list[float], best: list[float]) -> bool:
    if len(agreements) != len(best):
        return False
    gaps = np.subtract(best, agreements)
    wins = np.count_nonzero(gaps > 0.15)
    return bool(wins >= 2 and np.count_nonzero(gaps < -0.1) <= wins / 5)


def _give_the_same_data(a: HypothesisTest, b: HypothesisTest, models: _ModelCache) -> bool:
    """Poses that differ by a symmetry of shape and colour are the same."""
    if a.hypothesis.repairable != b.hypothesis.repairable:
        return a.hypothesis.id == b.hypothesis.id
    others = {outcome.before: outcome for outcome in b.outcomes}
    for outcome in a.outcomes[:_FRAMES]:
        other = others.get(outcome.before)
        if other is None or not _same_images(outcome.after.frame, other.after.frame):
            return False
        for index in outcome.after.drawable[:_LABELS]:
            poses = outcome.after.frame.poses[index], other.after.frame.poses[index]
            if not look_alike(models.of(outcome, a, index), models.of(other, b, index), *poses):
                return False
    return True


def _same_images(a: StoredFrame, b: StoredFrame) -> bool:
    """Cameras may differ by a convention for pixel centres."""
    if a.obj_ids != b.obj_ids or np.abs(a.K - b.K).max() > 1.01:
        return False
    if a.lens != b.lens and pixel_gap(a.camera, b.camera) > 1.01:
        return False
    if a.stored_depth is not None and b.stored_depth is not None:
        depth = a.stored_depth[::4, ::4] * a.depth_scale
        other = b.stored_depth[::4, ::4] * b.depth_scale
        if np.mean(np.abs(depth - other) > 0.002 * depth + a.depth_scale) > 0.05:
            return False
    for masks, others in ((a.visible_masks, b.visible_masks), (a.amodal_masks, b.amodal_masks)):
        if [mask.box for mask in masks or []] != [mask.box for mask in others or []]:
            return False
    return True
