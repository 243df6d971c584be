"""Checks one frame: first that its records are well formed and agree with each other, and then its labels."""

import numpy as np

from posegen.data.records import Unsupported
from posegen.data.stored import StoredFrame
from posegen.errors import CorruptData
from posegen.geometry.arrays import MM, Array, Depth
from posegen.geometry.camera import STEEP_RAY_Z
from posegen.geometry.masks import Mask
from posegen.validation.checking.comparison import CalibratedProfile, MeshLookup
from posegen.validation.checking.findings import (
    AMODAL_MASKS,
    BLANK,
    CORRUPT,
    COUNT,
    FLOAT_DEPTH,
    RAYS,
    VISIBLE_MASKS,
    Failure,
    FrameResult,
)
from posegen.validation.checking.label_checks import LabelChecker
from posegen.validation.optics import is_invertible, rig_camera

_MOST_OBLONG = 100  # a pixel's length over its width


def check_frame(
    frame: StoredFrame,
    models: MeshLookup,
    calibrated: CalibratedProfile,
    *,
    max_contradicted: int | None = None,
    only: int | None = None,
    outlines: list[Mask] | None = None,
) -> FrameResult:
    """Check a frame's labels. Damage gives a failure, not an exception.

    Args:
        max_contradicted: Stop once pixels contradict more labels than this.
        only: Check this instance alone.
        outlines: In a frame without masks, receives the visible mask of each label that the depth supports.
    """
    result = FrameResult(frame.key)
    try:
        result.labels = len(frame.obj_ids)
        frame = _with_usable_depth(frame, result)
        _check_numbers(frame)
        _check_records(frame, result)
        if not result.has_failed(COUNT):
            indices = range(result.labels) if only is None else [only]
            LabelChecker(frame, models, calibrated, result, outlines).check(indices, max_contradicted)
    except Unsupported as error:
        result.obstacles.add(str(error))
    except CorruptData as error:
        result.failures.append(Failure(CORRUPT, str(error)))
    return result


def _with_usable_depth(frame: StoredFrame, result: FrameResult) -> StoredFrame:
    """Drop a depth image that has no unit, and note why."""
    frame.K  # noqa: B018 (nothing can be checked without it)
    if frame.stored_depth is None:
        return frame
    try:
        frame.depth_scale  # noqa: B018
    except Unsupported as error:
        result.obstacles.add(str(error))
        return frame.replace(stored_depth=None)
    return frame


def _check_numbers(frame: StoredFrame) -> None:
    """Raise `CorruptData` for a camera or a translation that nothing can be drawn with."""
    K = frame.K
    if not (np.isfinite(K).all() and K[0, 0] and K[1, 1] and np.abs(K).max() < 1e9):
        raise CorruptData("camera.json: cam_K is not a camera matrix of finite numbers")
    if frame.lens is not None and not np.linalg.cond(K[:2, :2]) < _MOST_OBLONG:
        raise CorruptData("camera.json: the focal lengths and skew of cam_model are no camera's")
    if not (np.abs(frame.poses[:, :3, 3]) < 1e12).all():
        raise CorruptData("gt.json: a translation is not a finite number")
    if frame.T_cam_world is not None and not (np.abs(frame.T_cam_world) < 1e12).all():
        raise CorruptData("camera.json: cam_R_w2c or cam_t_w2c is not of finite numbers")


def _check_records(frame: StoredFrame, result: FrameResult) -> None:
    """Note what the frame lacks, and check that its images and lists go together."""
    depth = frame.stored_depth
    lists = {VISIBLE_MASKS: frame.visible_masks, AMODAL_MASKS: frame.amodal_masks, "gt_info": frame.info}
    if result.labels:
        result.skipped |= {name for name, values in {**lists, "depth": depth}.items() if values is None}
    shapes = {mask.shape for mask in (frame.visible_masks or []) + (frame.amodal_masks or [])}
    if shapes and shapes != {frame.shape}:
        raise CorruptData("the frame's images and masks differ in size")
    if depth is not None and depth.shape != frame.shape:
        raise CorruptData(f"{frame.depth_member}: its size differs from the colour image's")
    frame.sensor_depth  # noqa: B018 (decoding checks its size and type)
    if depth is not None and _is_blank(depth, frame):
        result.failures.append(Failure(BLANK, "the depth image is blank"))
    for name, values in lists.items():
        if values is not None and len(values) != result.labels:
            result.failures.append(Failure(COUNT, f"{result.labels} labels, but {len(values)} entries in {name}"))
    result.rig_camera = rig_camera(frame)  # Decoding meta.json checks it.
    if frame.lens is not None and not is_invertible(frame.camera):
        result.skipped.add(RAYS)
    if depth is not None and frame.float_depth is not None and not _rounds_to(frame.float_depth, depth, frame):
        result.failures.append(Failure(FLOAT_DEPTH, "it differs from depth.png by more than rounding"))


def _is_blank(stored_depth: Array, frame: StoredFrame) -> bool:
    """No depth at all is right only if every object lies beyond the range, or beside a fisheye."""
    if stored_depth[0, 0] not in (0, 65535) or stored_depth.max() != stored_depth.min():
        return False
    origins = frame.poses[:, :3, 3]
    if frame.lens is not None and frame.lens.is_fisheye:
        origins = origins[origins[:, 2] > STEEP_RAY_Z * np.linalg.norm(origins, axis=1)]
    return bool((origins[:, 2] < 65535 * frame.depth_scale * MM / 2).any())


def _rounds_to(float_depth: Depth, stored_depth: Array, frame: StoredFrame) -> bool:
    """Whether the stored depth is the other rounded, with 0 for what lies beyond its range."""
    steps = float_depth.astype(float) / (frame.depth_scale * MM)
    expected = np.where(steps < 65535.5, steps, 0)
    return bool((np.abs(expected - stored_depth) < 0.51).all())
