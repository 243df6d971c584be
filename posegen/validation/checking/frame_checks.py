"""Checks one frame: its records, and whether its masks, depth and counts contradict or support each label."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from posegen.data.records import Unsupported
from posegen.data.stored import StoredFrame
from posegen.errors import CorruptData
from posegen.geometry.arrays import MM, Array
from posegen.geometry.masks import Mask, box_slices
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import transform
from posegen.validation.checking import pixels
from posegen.validation.checking.comparison import (
    CalibratedProfile,
    Comparison,
    MeshLookup,
    compare_instance,
    held_pixels,
)
from posegen.validation.checking.counts import check_counts
from posegen.validation.checking.findings import (
    BLANK,
    BOXES,
    CORRUPT,
    COUNT,
    IN_FRONT,
    METADATA,
    NO_MODEL,
    ROTATION,
    Failure,
    FrameResult,
)
from posegen.validation.checking.inliers import support
from posegen.validation.checking.profiles import FEW_PIXELS, Profile
from posegen.validation.edits import thinned

Finding = tuple[str, str, int]  # a check, the size of its failure in words, and in pixels

_GLANCE_STEP = 8
_TELLING_PIXELS = 100  # A share of fewer says little.


def check_frame(
    frame: StoredFrame,
    models: MeshLookup,
    standard: CalibratedProfile,
    *,
    patience: int | None = None,
    only: int | None = None,
    outlines: list[Mask] | None = None,
) -> FrameResult:
    """Check a frame's labels.

    Args:
        patience: Stop once pixels contradict more labels than this.
        only: Check this instance alone.
        outlines: In a frame without masks, receives the visible mask of each label that the depth supports.
    """
    result = FrameResult(frame.key)
    try:
        result.labels = len(frame.obj_ids)
        frame = _with_usable_depth(frame, result)
        result.failures += _check_records(frame, standard.profile, result)
        if not any(failure.check == COUNT for failure in result.failures):
            indices = range(result.labels) if only is None else [only]
            _check_instances(frame, indices, models, standard, result, patience, outlines)
    except Unsupported as error:
        result.obstacles.add(str(error))
    except CorruptData as error:
        result.failures.append(Failure(CORRUPT, str(error)))
    return result


def _with_usable_depth(frame: StoredFrame, result: FrameResult) -> StoredFrame:
    frame.K  # noqa: B018 (nothing can be checked without it)
    if frame.stored_depth is None:
        return frame
    try:
        frame.depth_scale  # noqa: B018
    except Unsupported as error:
        result.obstacles.add(str(error))
        return frame.replace(stored_depth=None)
    return frame


def _check_records(frame: StoredFrame, profile: Profile, result: FrameResult) -> Iterator[Failure]:
    K, count = frame.K, len(frame.obj_ids)
    if not (np.isfinite(K).all() and K[0, 0] and K[1, 1] and np.abs(K).max() < 1e9):
        raise CorruptData("camera.json: cam_K is not a camera matrix of finite numbers")
    if not (np.abs(frame.poses[:, :3, 3]) < 1e12).all():
        raise CorruptData("gt.json: a translation is not a finite number")
    if frame.T_cam_world is not None and not (np.abs(frame.T_cam_world) < 1e12).all():
        raise CorruptData("camera.json: cam_R_w2c or cam_t_w2c is not of finite numbers")
    depth = frame.stored_depth
    lists = {"visible masks": frame.visible_masks, "amodal masks": frame.amodal_masks, "gt_info": frame.info}
    result.skipped |= {name for name, values in {**lists, "depth": depth}.items() if values is None and count}
    shapes = {mask.shape for mask in (frame.visible_masks or []) + (frame.amodal_masks or [])}
    if shapes and shapes != {frame.shape}:
        raise CorruptData("the frame's images and masks differ in size")
    if depth is not None and depth.shape != frame.shape:
        raise CorruptData(f"{frame.depth_member}: its size differs from the colour image's")
    # No depth at all is right only if every object lies beyond the range.
    uniform = depth is not None and depth[0, 0] in (0, 65535) and depth.max() == depth.min()
    if uniform and (frame.poses[:, 2, 3] < 65535 * frame.depth_scale * MM / 2).any():
        yield Failure(BLANK, "the depth image is blank")
    for name, values in lists.items():
        if values is not None and len(values) != count:
            yield Failure(COUNT, f"{count} labels, but {len(values)} entries in {name}")
    frame.meta  # noqa: B018 (decoding it is the check)
    if depth is not None and frame.float_depth is not None:
        steps = frame.float_depth.astype(float) / (frame.depth_scale * MM)
        if not (np.abs(np.where(steps < 65535.5, steps, depth * (steps > 0) * (depth == 0)) - depth) < 0.51).all():
            yield Failure("float depth", "it differs from depth.png by more than rounding")


def _check_instances(
    frame: StoredFrame,
    indices: Sequence[int],
    models: MeshLookup,
    standard: CalibratedProfile,
    result: FrameResult,
    patience: int | None,
    outlines: list[Mask] | None,
) -> None:
    profile = standard.profile
    has_masks = bool(frame.visible_masks or frame.amodal_masks)
    has_pixels = has_masks or frame.stored_depth is not None
    held = held_pixels(frame) if has_pixels else np.zeros((0, 0), bool)
    R = frame.poses[:, :3, :3]
    with np.errstate(all="ignore"):
        errors = np.abs(R @ R.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2), initial=0) + (np.linalg.det(R) < 0)
    for index in indices:
        obj_id = frame.obj_ids[index]
        found: list[Finding] = []
        if not errors[index] <= profile.rotation:
            found.append((ROTATION, f"R is {errors[index]:.2g} away from a rotation matrix", 0))
        elif obj_id not in models and (profile.exact or not models.may_lack(obj_id)):
            found.append((NO_MODEL, "the dataset has no model with this id", 0))
        elif obj_id not in models:
            result.skipped.add(f"object {obj_id}")
        elif has_pixels:
            try:
                comparison, found = _check_instance(frame, index, models[obj_id], standard, held, result)
            except Unsupported as error:
                result.obstacles.add(str(error))
                continue
            if outlines is not None and index in result.support and not has_masks:
                outlines.append(comparison.visible_mask(frame))
        result.failures += [Failure(check, size, index, obj_id, count) for check, size, count in found]
        if patience is not None and len(result.contradicted) > patience:
            return
    if profile.exact and (overlap := sum(m.count for m in frame.visible_masks or []) - int(np.count_nonzero(held))):
        result.failures.append(Failure("disjoint masks", f"{overlap} pixels lie in two visible masks", pixels=overlap))


def _check_instance(
    frame: StoredFrame, index: int, mesh: Mesh, standard: CalibratedProfile, held: Array, result: FrameResult
) -> tuple[Comparison, list[Finding]]:
    """Returns what contradicts the label, and adds what supports it to the result."""
    profile = standard.profile
    centre = transform(frame.poses[index], mesh.centre).tolist()
    distance = math.hypot(*centre)
    verdict = _at_a_glance(frame, index, mesh, standard) if distance <= 2 * mesh.radius else None
    if verdict is None:
        comparison = compare_instance(frame, index, mesh, standard, held)
        found = list(_judge(frame, index, comparison, profile))
    else:
        comparison, found = verdict
    if profile.exact and centre[2] <= 0 and not comparison.drawing.count:
        found.append((IN_FRONT, "it lies behind the camera", 0))

    share = 0.0 if found else support(frame, index, mesh, comparison, profile)
    if share:
        result.support[index] = share
        result.borne_out.add(frame.obj_ids[index])
    elif not found and not frame.visible_masks:
        result.doubtful.add(frame.obj_ids[index])
    if not found and frame.info is not None:
        for mismatch in check_counts(frame, index, comparison, profile):
            # Where only the drawing disagrees with gt_info, the label may be the wrong one of the two.
            proven = mismatch.of_masks or (profile.exact and share > 0)
            found.append((METADATA if proven else BOXES, mismatch.text, 0))

    fitting, compared = comparison.stats[pixels.FITTING], comparison.stats[pixels.COMPARED]
    result.checked += 1
    result.touching |= bool(share or fitting > 0.15 * compared)
    result.depth_mm = max(result.depth_mm, float(comparison.stats[pixels.WORST]) / MM)
    result.edge_pixels += comparison.edge_pixels
    result.largest = max(result.largest, 2 * mesh.radius)
    result.farthest = max(result.farthest, distance)
    if share and fitting:
        result.residuals[index] = float(comparison.stats[pixels.RESIDUAL] / fitting)
        if profile.noisy:
            result.slack_used += result.residuals[index] / (
                (frame.depth_scale + profile.depth_mm) * MM + profile.depth_share * distance
            )
    return comparison, found


def _at_a_glance(
    frame: StoredFrame, index: int, mesh: Mesh, standard: CalibratedProfile
) -> tuple[Comparison, list[Finding]] | None:
    """A model around the camera, as wrong units leave every one, is slow to compare. A few pixels may condemn it."""
    (mask_x, mask_y), (depth_x, depth_y), step = standard.mask_offset, standard.depth_offset, _GLANCE_STEP
    coarse = CalibratedProfile(standard.profile, (mask_x / step, mask_y / step), (depth_x / step, depth_y / step))
    frame = thinned(frame, step)
    comparison = compare_instance(frame, index, mesh, coarse, held_pixels(frame))
    counts = {name: count * step**2 for name, _, count in _judge(frame, index, comparison, standard.profile)}
    if max(counts.values(), default=0) < math.prod(frame.shape) * step**2 / 10:
        return None
    return comparison, [(name, f"about {count} pixels disagree", count) for name, count in counts.items()]


def _judge(frame: StoredFrame, index: int, comparison: Comparison, profile: Profile) -> Iterator[Finding]:
    stats, flags = comparison.stats, comparison.flags
    for flag, name in pixels.FLAG_NAMES.items() if flags.any() else ():
        count = int(np.count_nonzero(flags & flag))
        allowed = profile.outline_share * stats[pixels.OUTLINE]
        if flag == pixels.WRONG_DEPTH:
            allowed = profile.area_share * stats[pixels.COMPARED]
        elif flag == pixels.NOT_HIDDEN and profile.noisy:
            allowed += profile.area_share * np.count_nonzero(comparison.inverse_depth)
        if count > allowed + (0 if profile.exact else FEW_PIXELS):
            yield name, f"{count} pixels disagree{_depth_size(frame, comparison, flag)}", count
    if profile.exact or stats[pixels.COMPARED] < _TELLING_PIXELS:
        return
    # A label too deep looks like an object just behind an occluder, unless the data says that it shows.
    shown = frame.visible_masks[index].count if frame.visible_masks else frame.info and frame.info[index].px_count_visib
    share = (shown or 0) / np.count_nonzero(comparison.inverse_depth)
    expected = stats[pixels.COMPARED] * (1 if frame.visible_masks else min(share, 1))
    if share > 0.5 and stats[pixels.FITTING] < profile.fit_share * expected:
        count = int(expected - stats[pixels.FITTING])
        yield "depth", f"only {stats[pixels.FITTING]:.0f} of {expected:.0f} visible pixels lie on the model", count


def _depth_size(frame: StoredFrame, comparison: Comparison, flag: int) -> str:
    where = (comparison.flags & flag > 0) & (comparison.for_depth > 0)
    if flag != pixels.WRONG_DEPTH or frame.stored_depth is None or not where.any():
        return ""
    stored = frame.stored_depth[box_slices(comparison.box)][where] * frame.depth_scale
    return f", typically by {np.median(np.abs(stored - 1 / comparison.for_depth[where] / MM)):.3g} mm"
