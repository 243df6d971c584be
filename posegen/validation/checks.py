"""Checks one frame: draws each model at its label and holds the drawing against the masks, depth and counts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from posegen import raster
from posegen.errors import CorruptData
from posegen.formats.frame import Frame
from posegen.formats.masks import box_slices, window
from posegen.geometry import MM, Array, Camera, intrinsics, transform
from posegen.mesh import Mesh
from posegen.silhouette import Drawn
from posegen.validation import pixels
from posegen.validation.counts import check_counts
from posegen.validation.edits import thinned
from posegen.validation.findings import BLANK, CORRUPT, COUNT, IN_FRONT, METADATA, ROTATION, Failure, FrameResult
from posegen.validation.profiles import FEW_PIXELS, Profile

Offset = tuple[float, float]
Finding = tuple[str, str, int]  # a check, the size of its failure in words, and in pixels

_NO_MASK, _NO_DEPTH = np.zeros((0, 0), bool), np.zeros((0, 0), np.uint16)
_GLANCE_STEP = 8
_TELLING_PIXELS = 100  # A share of fewer says little.


class MeshLookup(Protocol):
    def __contains__(self, obj_id: int, /) -> bool: ...
    def __getitem__(self, obj_id: int, /) -> Mesh: ...
    def may_lack(self, obj_id: int, /) -> bool: ...


@dataclass(frozen=True)
class Standard:
    """A profile, and where in a pixel the data was sampled: column i shows u = i + offset."""

    profile: Profile
    mask_offset: Offset = (0.0, 0.0)
    depth_offset: Offset = (0.0, 0.0)

    def lenient(self) -> "Standard":
        """Wide enough for any pixel centre that the profile allows, for use before they can be estimated."""
        if not self.profile.max_offset_px:
            return self
        return Standard(replace(self.profile, ray_slack_px=self.profile.ray_slack_px + 1, outline_share=2.0))


@dataclass(frozen=True)
class Comparison(Drawn):
    """One instance's drawing against the frame, within its box."""

    inverse_depth: Array  # drawn at the depth's pixel centres, where `silhouette` is at the masks'
    flags: Array
    stats: Array
    edge_pixels: int


def check_frame(
    frame: Frame, models: MeshLookup, standard: Standard, first_only: bool = False, only: int | None = None
) -> FrameResult:
    """With `first_only`, it stops at the first instance whose geometry fails. `only` picks one instance."""
    result = FrameResult(frame.key)
    try:
        result.failures += _check_records(frame, standard.profile, result)
        if not any(failure.check == COUNT for failure in result.failures):
            _check_instances(frame, models, standard, result, first_only, only)
    except CorruptData as error:
        result.failures.append(Failure(CORRUPT, str(error)))
    return result


def shifted(camera: Camera, offset: Offset) -> Camera:
    """The camera whose integer pixel centres are this one's at `offset`."""
    if offset == (0, 0):
        return camera
    return Camera(intrinsics(1, 1, -offset[0], -offset[1]) @ camera.K, camera.width, camera.height)


def held_pixels(frame: Frame) -> Array:
    """Where any visible mask is set."""
    held = np.zeros(frame.shape, bool)
    for mask in frame.visible_masks or []:
        held[mask.slices] |= mask.crop
    return held


def compare_instance(
    frame: Frame, index: int, mesh: Mesh, standard: Standard, held: Array, patient: bool = False
) -> Comparison:
    profile, camera, depth = standard.profile, frame.camera, frame.stored_depth
    masks = [masks and masks[index] for masks in (frame.visible_masks, frame.amodal_masks)]
    mask_offset = standard.mask_offset if any(masks) else standard.depth_offset
    drawn = Drawn.at(mesh, frame.poses[index], shifted(camera, mask_offset), *(mask.box for mask in masks if mask))
    drawing, box = drawn.drawing, drawn.box
    silhouette = inverse_depth = drawn.silhouette
    # A model that swallows the camera is slow to draw, and wrong wherever its pixels are sampled.
    if depth is not None and standard.depth_offset != mask_offset and 0 < drawing.count < 4 * depth.size:
        for_depth = raster.draw(mesh, frame.poses[index], shifted(camera, standard.depth_offset))
        inverse_depth = window(for_depth.inverse_depth, for_depth.x0, for_depth.y0, box)

    step = 0.0 if depth is None else frame.depth_scale * MM
    rounding = step / 2 if profile.exact else step
    limits = np.array(
        [
            step,
            rounding + profile.depth_mm * MM,
            profile.depth_share,
            profile.ray_slack_px,
            profile.visibility_mm * MM,
            profile.exact,
        ]
    )
    visible, amodal = (mask.window(box) if mask else _NO_MASK for mask in masks)
    data = _NO_DEPTH if depth is None else depth[box_slices(box)].copy(), visible, held[box_slices(box)].copy(), amodal
    flags, stats = pixels.compare(silhouette, inverse_depth, *data, limits)
    doubted = int(np.count_nonzero(flags)) if profile.exact else 0
    # Only pixels on edges can be cleared, so far more than the edges could hold fail without a search.
    if doubted > 8 * sum(flags.shape) + flags.size // 8 and not patient:
        doubted = 0
    elif doubted:
        pixels.reconsider(flags, box[0], box[1], drawing.points, drawing.faces, *data, limits)
        doubted -= int(np.count_nonzero(flags))
    return Comparison(drawing, box, silhouette, inverse_depth, flags, stats, doubted)


def _check_records(frame: Frame, profile: Profile, result: FrameResult) -> Iterator[Failure]:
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
    frame: Frame, models: MeshLookup, standard: Standard, result: FrameResult, first_only: bool, only: int | None
) -> None:
    has_masks = bool(frame.visible_masks or frame.amodal_masks)
    profile, held = standard.profile, held_pixels(frame) if has_masks or frame.stored_depth is not None else _NO_MASK
    R = frame.poses[:, :3, :3]
    with np.errstate(all="ignore"):
        errors = np.abs(R @ R.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2), initial=0) + (np.linalg.det(R) < 0)
    fitting = 0
    for index, obj_id in enumerate(frame.obj_ids) if only is None else [(only, frame.obj_ids[only])]:
        found: list[Finding] = []
        if not errors[index] <= profile.rotation:
            found.append((ROTATION, f"R is {errors[index]:.2g} away from a rotation matrix", 0))
        elif obj_id not in models and (profile.exact or not models.may_lack(obj_id)):
            found.append(("model", "the dataset has no model with this id", 0))
        elif obj_id not in models:
            result.skipped.add(f"object {obj_id}")
        elif has_masks or frame.stored_depth is not None:
            if not (verdict := _at_a_glance(frame, index, models[obj_id], standard)):
                comparison = compare_instance(frame, index, models[obj_id], standard, held)
                verdict = comparison, list(_judge(frame, index, comparison, profile))
            comparison, found = verdict
            if not found and frame.info is not None:
                found += [(METADATA, size, 0) for size in check_counts(frame, index, comparison, profile)]
            if profile.exact and transform(frame.poses[index], models[obj_id].bounds)[:, 2].mean() <= 0:
                found += [] if comparison.drawing.count else [(IN_FRONT, "it lies behind the camera", 0)]
            result.checked += 1
            masks = frame.visible_masks or (frame.amodal_masks if frame.stored_depth is None else None)
            if (masks and masks[index].count) or comparison.stats[pixels.FITTING]:
                result.seen.add(index)
            result.depth_mm = max(result.depth_mm, float(comparison.stats[pixels.WORST]) / MM)
            result.edge_pixels += comparison.edge_pixels
            fitting += comparison.stats[pixels.FITTING] > 0.15 * comparison.stats[pixels.COMPARED]
        result.failures += [Failure(check, size, index, obj_id, count) for check, size, count in found]
        if first_only and result.geometric:
            return
    result.blind = bool(result.checked) and not has_masks and not fitting
    if profile.exact and (overlap := sum(m.count for m in frame.visible_masks or []) - int(np.count_nonzero(held))):
        result.failures.append(Failure("disjoint masks", f"{overlap} pixels lie in two visible masks", pixels=overlap))


def _at_a_glance(frame: Frame, index: int, mesh: Mesh, standard: Standard) -> tuple[Comparison, list[Finding]] | None:
    """A model around the camera, as wrong units leave every one, is slow to compare. A few pixels may condemn it."""
    if math.hypot(*transform(frame.poses[index], mesh.centre)) > 2 * mesh.radius:
        return None
    (mask_x, mask_y), (depth_x, depth_y), step = standard.mask_offset, standard.depth_offset, _GLANCE_STEP
    coarse = Standard(standard.profile, (mask_x / step, mask_y / step), (depth_x / step, depth_y / step))
    frame = thinned(frame, step)
    comparison = compare_instance(frame, index, mesh, coarse, held_pixels(frame))
    counts = {name: count * step**2 for name, _, count in _judge(frame, index, comparison, standard.profile)}
    if max(counts.values(), default=0) < math.prod(frame.shape) * step**2 / 10:
        return None
    return comparison, [(name, f"about {count} pixels disagree", count) for name, count in counts.items()]


def _judge(frame: Frame, index: int, comparison: Comparison, profile: Profile) -> Iterator[Finding]:
    stats, flags = comparison.stats, comparison.flags
    for flag, name in pixels.FLAG_NAMES.items() if flags.any() else ():
        count = int(np.count_nonzero(flags & flag))
        allowed = profile.outline_share * stats[pixels.OUTLINE]
        if flag == pixels.WRONG_DEPTH:
            allowed = profile.area_share * stats[pixels.COMPARED]
        elif flag == pixels.NOT_HIDDEN and profile.noisy:
            allowed += profile.area_share * np.count_nonzero(comparison.silhouette)
        if count > allowed + (0 if profile.exact else FEW_PIXELS):
            yield name, f"{count} pixels disagree{_depth_size(frame, comparison, flag)}", count
    if profile.exact or stats[pixels.COMPARED] < _TELLING_PIXELS:
        return
    # A label too deep looks like an object just behind an occluder, unless the data says that it shows.
    shown = frame.visible_masks[index].count if frame.visible_masks else frame.info and frame.info[index].px_count_visib
    share = (shown or 0) / np.count_nonzero(comparison.silhouette)
    expected = stats[pixels.COMPARED] * (1 if frame.visible_masks else min(share, 1))
    if share > 0.5 and stats[pixels.FITTING] < profile.fit_share * expected:
        count = int(expected - stats[pixels.FITTING])
        yield "depth", f"only {stats[pixels.FITTING]:.0f} of {expected:.0f} visible pixels lie on the model", count


def _depth_size(frame: Frame, comparison: Comparison, flag: int) -> str:
    where = (comparison.flags & flag > 0) & (comparison.inverse_depth > 0)
    if flag != pixels.WRONG_DEPTH or frame.stored_depth is None or not where.any():
        return ""
    stored = frame.stored_depth[box_slices(comparison.box)][where] * frame.depth_scale
    return f", typically by {np.median(np.abs(stored - 1 / comparison.inverse_depth[where] / MM)):.3g} mm"
