"""Checks whether a frame's masks, depth and counts contradict or support each of its labels."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posegen.data.records import Unsupported
from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import MM, Array
from posegen.geometry.camera import Camera
from posegen.geometry.masks import Mask, box_slices
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import transform
from posegen.validation.checking import pixels
from posegen.validation.checking.camera_poses import rotation_errors
from posegen.validation.checking.comparison import (
    CalibratedProfile,
    Comparison,
    MeshLookup,
    compare_instance,
    has_masks,
    visible_union,
)
from posegen.validation.checking.counts import check_counts
from posegen.validation.checking.findings import BOXES, IN_FRONT, METADATA, NO_MODEL, ROTATION, Failure, FrameResult
from posegen.validation.checking.inliers import inlier_share
from posegen.validation.checking.profiles import FEW_PIXELS, Profile
from posegen.validation.edits import subsampled

_COARSE_STEP = 8  # pixels
_TELLING_PIXELS = 100  # A share of fewer says little.


class _Finding(NamedTuple):
    """A `Failure`, before it is told whose it is."""

    check: str
    size: str
    pixels: int = 0


class LabelChecker:
    """Checks the labels of one frame, and adds what it finds to the frame's result."""

    def __init__(
        self,
        frame: StoredFrame,
        models: MeshLookup,
        calibrated: CalibratedProfile,
        result: FrameResult,
        outlines: list[Mask] | None,
    ) -> None:
        """The arguments are those of `check_frame`."""
        self._frame = frame
        self._models = models
        self._calibrated = calibrated
        self._profile = calibrated.profile
        self._result = result
        self._outlines = outlines
        self._has_pixels = has_masks(frame) or frame.stored_depth is not None
        self._any_visible = visible_union(frame) if self._has_pixels else np.zeros((0, 0), bool)

    def check(self, indices: Sequence[int], max_contradicted: int | None) -> None:
        """Check these labels, until pixels contradict more than `max_contradicted`."""
        result = self._result
        errors = rotation_errors(self._frame.poses[:, :3, :3])
        for index in indices:
            obj_id = self._frame.obj_ids[index]
            for check, size, count in self._check_label(index, errors[index]):
                result.failures.append(Failure(check, size, index, obj_id, count))
            if max_contradicted is not None and len(result.contradicted) > max_contradicted:
                return
        if self._profile.exact:
            self._check_masks_are_disjoint()

    def _check_masks_are_disjoint(self) -> None:
        total = sum(mask.count for mask in self._frame.visible_masks or [])
        overlap = total - int(np.count_nonzero(self._any_visible))
        if overlap:
            size = f"{overlap} pixels lie in two visible masks"
            self._result.failures.append(Failure("disjoint masks", size, pixels=overlap))

    def _check_label(self, index: int, rotation_error: float) -> list[_Finding]:
        obj_id = self._frame.obj_ids[index]
        if not rotation_error <= self._profile.rotation:  # NaN fails too.
            return [_Finding(ROTATION, f"R is {rotation_error:.2g} away from a rotation matrix")]
        if obj_id not in self._models:
            if self._profile.exact or not self._models.may_lack(obj_id):
                return [_Finding(NO_MODEL, "the dataset has no model with this id")]
            self._result.skipped.add(f"object {obj_id}")
            return []
        if not self._has_pixels:
            return []
        try:
            return self._check_pixels(index, self._models[obj_id])
        except Unsupported as error:
            self._result.obstacles.add(str(error))
            return []

    def _check_pixels(self, index: int, mesh: Mesh) -> list[_Finding]:
        """Return what contradicts the label, and add what supports it to the result."""
        frame = self._frame
        profile = self._profile
        result = self._result
        centre = transform(frame.poses[index], mesh.centre).tolist()
        distance = math.hypot(*centre)
        comparison, findings = self._compare(index, mesh, distance)
        if profile.exact and not comparison.drawing.count and _is_behind(centre, frame.camera):
            findings.append(_Finding(IN_FRONT, "it lies behind the camera"))

        share = 0.0 if findings else inlier_share(frame, index, mesh, comparison, profile)
        if share:
            result.support[index] = share
            result.confirmed_objects.add(frame.obj_ids[index])
        elif not findings and not frame.visible_masks:
            result.unconfirmed_objects.add(frame.obj_ids[index])
        if not findings and frame.info is not None:
            for mismatch in check_counts(frame, index, comparison, profile):
                # Where only the drawing disagrees with gt_info, the label may be the wrong one of the two.
                proven = mismatch.of_masks or (profile.exact and share > 0)
                findings.append(_Finding(METADATA if proven else BOXES, mismatch.text))

        self._add_statistics(index, mesh, comparison, distance)
        if self._outlines is not None and share and not has_masks(frame):
            self._outlines.append(comparison.visible_mask(frame))
        return findings

    def _add_statistics(self, index: int, mesh: Mesh, comparison: Comparison, distance: float) -> None:
        profile = self._profile
        result = self._result
        supported = index in result.support
        fitting = comparison.stats[pixels.FITTING]
        result.checked += 1
        # posegen's amodal masks are exact, and so bear out a label that is wholly hidden.
        outlined = profile.exact and bool(self._frame.amodal_masks) and not comparison.flags.any()
        if supported or (outlined and comparison.flags.size) or fitting > 0.15 * comparison.stats[pixels.COMPARED]:
            result.touching = True
        result.depth_mm = max(result.depth_mm, float(comparison.stats[pixels.WORST]) / MM)
        result.edge_pixels += comparison.edge_pixels
        result.largest = max(result.largest, 2 * mesh.radius)
        result.farthest = max(result.farthest, distance)
        if supported and fitting:
            residual = float(comparison.stats[pixels.RESIDUAL] / fitting)
            result.residuals[index] = residual
            if profile.noisy:
                result.slack_used += residual / profile.depth_tolerance(self._frame.depth_scale, distance)

    def _compare(self, index: int, mesh: Mesh, distance: float) -> tuple[Comparison, list[_Finding]]:
        # A model around the camera, as wrong units leave every one, is slow to compare. A few pixels may reject it.
        if distance <= 2 * mesh.radius:
            comparison, findings = self._compare_coarsely(index, mesh)
            if findings:
                return comparison, findings
        comparison = compare_instance(self._frame, index, mesh, self._calibrated, self._any_visible)
        return comparison, list(_contradictions(self._frame, index, comparison, self._profile))

    def _compare_coarsely(self, index: int, mesh: Mesh) -> tuple[Comparison, list[_Finding]]:
        """Compare with the subsampled frame. There are findings only if a tenth of the image disagrees."""
        frame, calibrated, held = self._coarse
        comparison = compare_instance(frame, index, mesh, calibrated, held)
        found = _contradictions(frame, index, comparison, self._profile)
        counts = {finding.check: finding.pixels * _COARSE_STEP**2 for finding in found}
        if max(counts.values(), default=0) < math.prod(frame.shape) * _COARSE_STEP**2 / 10:
            return comparison, []
        return comparison, [_Finding(check, f"about {count} pixels disagree", count) for check, count in counts.items()]

    @cached_property
    def _coarse(self) -> tuple[StoredFrame, CalibratedProfile, Array]:
        """The subsampled frame, with its pixel centres and its `visible_union`."""
        step = _COARSE_STEP
        mask_x, mask_y = self._calibrated.mask_offset
        depth_x, depth_y = self._calibrated.depth_offset
        calibrated = CalibratedProfile(self._profile, (mask_x / step, mask_y / step), (depth_x / step, depth_y / step))
        frame = subsampled(self._frame, step)
        return frame, calibrated, visible_union(frame)


def _is_behind(point: list[float], camera: Camera) -> bool:
    """A fisheye's field may reach behind its own plane."""
    return point[2] <= 0 and not camera.in_field(np.array(point))


def _contradictions(frame: StoredFrame, index: int, comparison: Comparison, profile: Profile) -> Iterator[_Finding]:
    """The ways in which more pixels disagree with a label than the profile allows."""
    if comparison.flags.any():
        for flag, check in pixels.FLAG_NAMES.items():
            count = int(np.count_nonzero(comparison.flags & flag))
            if count > _allowed_pixels(flag, comparison, profile):
                yield _Finding(check, f"{count} pixels disagree{_typical_depth_error(frame, comparison, flag)}", count)
    compared = comparison.stats[pixels.COMPARED]
    if profile.exact or compared < _TELLING_PIXELS:
        return
    # A label too deep looks like an object just behind an occluder, unless the data says that it shows.
    share = _stated_visible_pixels(frame, index) / np.count_nonzero(comparison.inverse_depth)
    expected = compared if frame.visible_masks else compared * min(share, 1)
    fitting = comparison.stats[pixels.FITTING]
    if share > 0.5 and fitting < profile.fit_share * expected:
        size = f"only {fitting:.0f} of {expected:.0f} visible pixels lie on the model"
        yield _Finding("depth", size, int(expected - fitting))


def _allowed_pixels(flag: int, comparison: Comparison, profile: Profile) -> float:
    if flag == pixels.WRONG_DEPTH:
        allowed = profile.area_share * comparison.stats[pixels.COMPARED]
    else:
        allowed = profile.outline_share * comparison.stats[pixels.OUTLINE]
    if flag == pixels.NOT_HIDDEN and profile.noisy:
        allowed += profile.area_share * np.count_nonzero(comparison.inverse_depth)
    if not profile.exact:
        allowed += FEW_PIXELS
    return float(allowed)


def _stated_visible_pixels(frame: StoredFrame, index: int) -> int:
    if frame.visible_masks:
        return frame.visible_masks[index].count
    if frame.info:
        return int(frame.info[index].px_count_visib or 0)
    return 0


def _typical_depth_error(frame: StoredFrame, comparison: Comparison, flag: int) -> str:
    """A clause for the size of a depth failure, or nothing."""
    if flag != pixels.WRONG_DEPTH or frame.stored_depth is None:
        return ""
    flagged = (comparison.flags & flag > 0) & (comparison.for_depth > 0)
    if not flagged.any():
        return ""
    stored_mm = frame.stored_depth[box_slices(comparison.box)][flagged] * frame.depth_scale
    drawn_mm = 1 / comparison.for_depth[flagged] / MM
    return f", typically by {np.median(np.abs(stored_mm - drawn_mm)):.3g} mm"
