"""What undoing a fault does to one frame: which labels it mends, which it harms, and how far it moves them."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posegen.geometry.arrays import Array
from posegen.geometry.masks import box_slices
from posegen.geometry.surface import surface_of
from posegen.geometry.transforms import transform
from posegen.validation.checking.comparison import CalibratedProfile, has_masks
from posegen.validation.checking.findings import CORRUPT
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.diagnosing.cases import FIRM_SUPPORT, Case
from posegen.validation.diagnosing.hypothesis import Hypothesis, MovedModels

_COLLAPSE = 0.02  # the share of a label's failed pixels that may remain after a fit

_KEPT_SUPPORT = 0.7  # the share of its support that a fitting label must keep


@dataclass(frozen=True)
class CaseResult:
    """A frame before and after a fault is undone in it."""

    before: Case
    after: Case

    @cached_property
    def still_off(self) -> set[int]:
        """The labels that are off afterwards.

        gt_info may have been computed from the wrong labels, so it counts only where it was the one complaint.
        """
        was = self.before.result
        now = self.after.result
        off = now.contradicted | (now.off & (was.off - was.contradicted))
        return off - self._collapsed

    @cached_property
    def fitting(self) -> set[int]:
        """The labels that fit afterwards."""
        return (self.after.result.support.keys() | self._collapsed) - self.still_off

    @property
    def turned(self) -> set[int]:
        """The labels that fit now, and did not before."""
        return self.fitting - self.before.result.fitting

    @property
    def costs(self) -> bool:
        """Whether a label that fitted no longer does, or has lost many of its inliers."""
        was = self.before.result
        now = self.after.result
        if self.before.frame.obj_ids != self.after.frame.obj_ids:
            return len(self.fitting) < len(was.fitting)
        kept = {i for i in was.fitting & self.fitting if now.support.get(i, 1) >= _KEPT_SUPPORT * was.support[i]}
        return kept != was.fitting

    @property
    def explains(self) -> bool:
        """Whether the fault accounts for the frame's failures. A few labels may stay off for reasons of their own."""
        result = self.after.result
        if result.has_failed(CORRUPT):
            return False
        if any(failure.instance is None for failure in result.geometric):
            return False
        return bool(self.turned) and 3 * len(self.still_off) <= len(self.turned) and not self.costs

    @cached_property
    def _collapsed(self) -> set[int]:
        """The exact profile fails a fitted correction by a few pixels, which the next round of a repair removes."""
        if not self.after.calibrated.profile.exact:
            return set()
        had = Counter[int | None]()
        left = Counter[int | None]()
        for failure in self.before.result.geometric:
            had[failure.instance] += failure.pixels
        for failure in self.after.result.geometric:
            left[failure.instance] += failure.pixels or 1_000_000  # A failure without pixels never counts as few.
        return {i for i, count in left.items() if i is not None and count <= min(_COLLAPSE * had[i], 20)}

    def is_firm(self, index: int) -> bool:
        """Whether a label's support is a mask, or so much of its depth that a wrong model could not share it."""
        return has_masks(self.after.frame) or self.after.result.support.get(index, 1) > FIRM_SUPPORT

    def displacement(self, index: int) -> float:
        """How far the correction moves a model's points against the data, in metres."""
        was = self.before.frame
        now = self.after.frame
        if was.obj_ids != now.obj_ids or index not in self.before.drawable:
            return np.inf
        stored, corrected = self._as_stored(index)
        return float(np.nan_to_num(np.linalg.norm(corrected - stored, axis=1).mean(), nan=np.inf))

    def surface_gap(self, index: int) -> float:
        """How far the correction moves a model's surface off itself, in metres."""
        if not np.isfinite(self.displacement(index)):
            return np.inf
        corrected = transform(np.linalg.pinv(self.before.frame.poses[index]), self._as_stored(index)[1])
        return float(np.quantile(surface_of(self.before.mesh(index)).distance(corrected), 0.9))

    def _as_stored(self, index: int) -> tuple[Array, Array]:
        """Some vertices in the stored camera's frame: where the stored label puts them, and where the data has them."""
        was = self.before.frame
        now = self.after.frame
        step = max(len(self.after.mesh(index).vertices) // 200, 1)
        stored = transform(was.poses[index], self.before.mesh(index).vertices[::step])
        corrected = transform(now.poses[index], self.after.mesh(index).vertices[::step])
        if now.lens is not None and now.camera == was.camera:  # A fisheye shows points that have no depth.
            return stored, corrected * self._depth_ratio(index)
        u, v = now.camera.project(corrected).T
        return stored, was.camera.back_project(u, v, corrected[:, 2] * self._depth_ratio(index))

    def _depth_ratio(self, index: int) -> float:
        """The depth under a label as it was stored, over the corrected one."""
        was = self.before.frame
        now = self.after.frame
        if was.stored_depth is None or now.stored_depth is None:
            return 1.0
        comparison = self.after.comparisons[index]
        box = box_slices(comparison.box)
        known = (comparison.for_depth > 0) & (now.stored_depth[box] > 0)
        if not known.any():
            return 1.0
        ratios = was.stored_depth[box][known] * was.depth_scale / (now.stored_depth[box][known] * now.depth_scale)
        error = float(np.mean(np.abs(ratios - 1)))
        return 1 + error if np.median(ratios) >= 1 else 1 - error


def outcome_of(
    hypothesis: Hypothesis, case: Case, moved: MovedModels, calibrated: CalibratedProfile
) -> CaseResult | None:
    """Undo the fault in one frame and check it again. `None` if the frame cannot have the fault."""
    frame = hypothesis.undone(case)
    if frame is None:
        return None
    models = moved.of(case.models)
    result = check_frame(frame, models, calibrated)
    return CaseResult(case, replace(case, frame=frame, models=models, calibrated=calibrated, result=result))
