"""Tests a candidate fault against the evidence.

It stands only if undoing it turns several labels into fitting ones, costs those that already fit nothing, and leaves a
plausible world. That a failure goes away proves nothing: a label that is moved out of sight does not fail either.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np

from posegen.geometry.arrays import MM, Array
from posegen.geometry.camera import back_project, project
from posegen.geometry.masks import box_slices
from posegen.geometry.surface import surface_of
from posegen.geometry.transforms import transform
from posegen.validation.checking.comparison import CalibratedProfile
from posegen.validation.checking.findings import BOXES, CORRUPT
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.checking.offsets import calibrate
from posegen.validation.checking.plausibility import WorldScale
from posegen.validation.diagnosing.cases import FIRM_SUPPORT, Case, CaseSet
from posegen.validation.diagnosing.hypothesis import Hypothesis, MovedModels
from posegen.validation.diagnosing.locate import settling_distance

_COLLAPSE = 0.02  # the share of a label's failed pixels that may remain after a fit
_KEPT_SUPPORT = 0.7  # the share of its support that a fitting label must keep
_OF_SCALE = ("units", "depth-scale", "model-frame")
# Noisy depth has room for wrong corrections. One is named only if it moves the labels this many times as far as they
# then still are from their best poses, and is applied unasked only if it also moves them far beyond the noise.
_DECISIVE = 4
_BEYOND_NOISE = 50 * MM


@dataclass(frozen=True)
class CaseResult:
    """A frame before and after a fault is undone in it."""

    before: Case
    after: Case

    @cached_property
    def still_off(self) -> set[int]:
        """gt_info may have been computed from the wrong labels, so it counts only where it was the one complaint."""
        was, now = self.before.result, self.after.result
        off = now.contradicted | (now.off & (was.off - was.contradicted))
        return off - self._collapsed

    @cached_property
    def fitting(self) -> set[int]:
        return (self.after.result.support.keys() | self._collapsed) - self.still_off

    @property
    def turned(self) -> set[int]:
        """The labels that fit now, and did not before."""
        return self.fitting - self.before.result.fitting

    @property
    def costs(self) -> bool:
        """Whether labels that fitted have lost by it."""
        was, now = self.before.result, self.after.result
        if self.before.frame.obj_ids != self.after.frame.obj_ids:
            return len(self.fitting) < len(was.fitting)
        kept = {i for i in was.fitting & self.fitting if now.support.get(i, 1) >= _KEPT_SUPPORT * was.support[i]}
        return kept != was.fitting

    @property
    def explains(self) -> bool:
        """A few labels may stay off for reasons of their own."""
        result = self.after.result
        if any(failure.check == CORRUPT for failure in result.failures):
            return False
        if any(failure.instance is None for failure in result.geometric):
            return False
        return bool(self.turned) and 3 * len(self.still_off) <= len(self.turned) and not self.costs

    @cached_property
    def _collapsed(self) -> set[int]:
        """The exact profile fails a fitted correction by a few pixels, which the next round of a repair removes."""
        if not self.after.standard.profile.exact:
            return set()
        had, left = Counter[int | None](), Counter[int | None]()
        for failure in self.before.result.geometric:
            had[failure.instance] += failure.pixels
        for failure in self.after.result.geometric:
            left[failure.instance] += failure.pixels or 1_000_000
        return {i for i, count in left.items() if i is not None and count <= min(_COLLAPSE * had[i], 20)}

    def is_firm(self, index: int) -> bool:
        """Whether a label's support is a mask, or so much of its depth that a wrong model could not share it."""
        frame = self.after.frame
        masked = bool(frame.visible_masks or frame.amodal_masks)
        return masked or self.after.result.support.get(index, 1) > FIRM_SUPPORT

    def reach(self, index: int) -> float:
        """How far the correction moves a model's points against the data, in metres."""
        was, now = self.before.frame, self.after.frame
        if was.obj_ids != now.obj_ids or index not in self.before.drawable:
            return np.inf
        stored, corrected = self._as_stored(index)
        return float(np.nan_to_num(np.linalg.norm(corrected - stored, axis=1).mean(), nan=np.inf))

    def surface_gap(self, index: int) -> float:
        """How far the correction moves a model's surface off itself, in metres."""
        if not np.isfinite(self.reach(index)):
            return np.inf
        corrected = transform(np.linalg.pinv(self.before.frame.poses[index]), self._as_stored(index)[1])
        return float(np.quantile(surface_of(self.before.mesh(index)).distance(corrected), 0.9))

    def _as_stored(self, index: int) -> tuple[Array, Array]:
        """Some vertices in the stored camera's frame: where the stored label puts them, and where the data has them."""
        was, now = self.before.frame, self.after.frame
        step = max(len(self.after.mesh(index).vertices) // 200, 1)
        stored = transform(was.poses[index], self.before.mesh(index).vertices[::step])
        corrected = transform(now.poses[index], self.after.mesh(index).vertices[::step])
        u, v = project(corrected, now.K).T
        return stored, back_project(u, v, corrected[:, 2] * self._depth_ratio(index), was.K)

    def _depth_ratio(self, index: int) -> float:
        """The depth under a label as it was stored, over the corrected one."""
        was, now = self.before.frame, self.after.frame
        if was.stored_depth is None or now.stored_depth is None:
            return 1.0
        comparison = self.after.comparisons[index]
        box = box_slices(comparison.box)
        known = (comparison.for_depth > 0) & (now.stored_depth[box] > 0)
        if not known.any():
            return 1.0
        ratios = was.stored_depth[box][known] * was.depth_scale / (now.stored_depth[box][known] * now.depth_scale)
        return 1 + float(np.mean(np.abs(ratios - 1))) * (1 if np.median(ratios) >= 1 else -1)


@dataclass(frozen=True)
class HypothesisTest:
    """A hypothesis that has stood the test."""

    hypothesis: Hypothesis
    outcomes: list[CaseResult]  # of the failed frames that it explains
    everywhere: bool  # It holds for the whole dataset, and not only for the frames that it mends.

    @property
    def turned(self) -> int:
        return sum(len(outcome.turned) for outcome in self.outcomes)

    @property
    def world(self) -> WorldScale:
        results = [outcome.after.result for outcome in self.outcomes]
        return WorldScale(max(r.largest for r in results), float(np.median([r.farthest for r in results])))

    @property
    def stale_boxes(self) -> int:
        """The labels that gt_info still disagrees with."""
        failures = (failure for outcome in self.outcomes for failure in outcome.after.result.failures)
        return sum(failure.check == BOXES for failure in failures)

    @property
    def residual(self) -> float:
        """The typical depth error that remains, in metres."""
        values = [value for outcome in self.outcomes for value in outcome.after.result.residuals.values()]
        return float(np.mean(values)) if values else 0.0


def try_out(hypothesis: Hypothesis, sample: CaseSet) -> HypothesisTest | None:
    """The hypothesis must explain the sample's first failed frame."""
    outcomes = _undo_in_failed(hypothesis, sample.failed)
    if not outcomes:
        return None
    standard = outcomes[0].after.standard
    moved = MovedModels(hypothesis.model_maps)
    explained = [outcome for outcome in outcomes if outcome.explains]
    controls = (outcome_of(hypothesis, case, moved, standard) for case in sample.controls)
    harmless = not any(outcome.costs for outcome in outcomes) and not any(c and c.costs for c in controls)
    if not harmless and (hypothesis.model_maps or hypothesis.objects):
        return None
    general = sample.widespread and len(explained) > len(sample.failed) / 2
    trial = HypothesisTest(
        hypothesis, explained, harmless and (general or bool(hypothesis.model_maps or hypothesis.objects))
    )
    if hypothesis.id in _OF_SCALE and not trial.world.is_plausible:
        return None
    if not _has_enough_labels(trial, sample):
        return None
    return _against_noise(trial) if standard.profile.noisy else trial


def outcome_of(
    hypothesis: Hypothesis, case: Case, moved: MovedModels, standard: CalibratedProfile
) -> CaseResult | None:
    frame = hypothesis.undone(case)
    if frame is None:
        return None
    models = moved.of(case.models)
    result = check_frame(frame, models, standard)
    return CaseResult(case, replace(case, frame=frame, models=models, standard=standard, result=result))


def _undo_in_failed(hypothesis: Hypothesis, cases: list[Case]) -> list[CaseResult]:
    """Nothing, unless the first frame is explained. Most candidates end at a glance at its first label."""
    moved = MovedModels(hypothesis.model_maps)
    first = hypothesis.undone(cases[0])
    if first is None:
        return []
    profile = hypothesis.profile or cases[0].standard.profile
    if hypothesis.lossy:
        profile = msgspec.structs.replace(profile, depth_mm=profile.depth_mm + first.depth_scale)
    if not (hypothesis.fitted and profile.exact):
        # The pixel centres can be estimated only once the fault is undone, so the first look allows for any.
        patience = cases[0].result.labels // 4
        glance = check_frame(first, moved.of(cases[0].models), CalibratedProfile(profile).lenient(), patience=patience)
        if len(glance.contradicted) > patience or not glance.support:
            return []
    frames = ((hypothesis.undone(case), moved.of(case.models)) for case in cases)
    standard = calibrate(((frame, models) for frame, models in frames if frame is not None), profile)
    outcomes = []
    for case in cases:
        outcome = outcome_of(hypothesis, case, moved, standard)
        if case is cases[0] and not (outcome and outcome.explains):
            return []
        if outcome:
            outcomes.append(outcome)
    return outcomes


def _has_enough_labels(trial: HypothesisTest, sample: CaseSet) -> bool:
    """A convention belongs to a dataset, a camera or an object. One label could be mended by chance."""
    hypothesis = trial.hypothesis
    if hypothesis.lone:
        return True
    if hypothesis.objects is not None:
        turned = Counter(outcome.after.frame.obj_ids[index] for outcome in trial.outcomes for index in outcome.turned)
        if sorted(turned.values())[(len(turned) - 1) // 2] < 2:
            return False
    firm = sum(outcome.is_firm(index) for outcome in trial.outcomes for index in outcome.turned)
    if firm >= (3 if hypothesis.fitted else 2):
        return True
    # The exception is a dataset's only label, if it was as far from its place as that is from the camera.
    if hypothesis.fitted or not firm or sum(case.result.labels for case in sample.failed + sample.controls) > 1:
        return False
    outcome = trial.outcomes[0]
    return outcome.reach(0) > 0.85 * outcome.after.result.farthest


def _against_noise(trial: HypothesisTest) -> HypothesisTest | None:
    labels = [(outcome, index) for outcome in trial.outcomes for index in sorted(outcome.turned)][:12]
    reach = float(np.median([outcome.reach(index) for outcome, index in labels]))
    if reach < 1e-9:  # It changes the masks alone.
        return trial
    if reach < _BEYOND_NOISE and not trial.everywhere:
        return None
    if reach < 4 * _BEYOND_NOISE:
        remaining = np.median([settling_distance(outcome.after, index) for outcome, index in labels])
        if reach < _DECISIVE * remaining:
            return None
    # A turn of a nearly symmetric model moves its points far, but its surface no farther than a small error does.
    apart = np.median([outcome.surface_gap(index) for outcome, index in labels]) if reach < np.inf else np.inf
    if trial.hypothesis.fitted or reach < _BEYOND_NOISE or apart < _BEYOND_NOISE / 4:
        doubt = "depth as noisy as this would fit other corrections too"
        return replace(trial, hypothesis=replace(trial.hypothesis, doubt=doubt))
    return trial
