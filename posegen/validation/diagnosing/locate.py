"""Finds the pose at which a label's model lies in the depth image, however far the label is from it."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np

from posegen.data.silhouette import Silhouette
from posegen.geometry import icp
from posegen.geometry.arrays import MM, Pose
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import surface_of
from posegen.geometry.transforms import invert, rotation_angle, transform
from posegen.validation.checking.comparison import CalibratedProfile
from posegen.validation.checking.findings import FrameResult
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.checking.profiles import load_profile
from posegen.validation.diagnosing.cases import Case
from posegen.validation.diagnosing.point_cloud import MIN_POINTS, Cloud, cloud_of
from posegen.validation.diagnosing.pose_search import (
    SEARCH_RADIUS,
    best_poses,
    poses_along_the_ray,
    probe_points,
    shifted_poses,
    turned_poses,
)
from posegen.validation.optics import distance_of, focal_length_at

_STARTS = 4  # candidates of each kind that are refined
_ICP_POINTS = 300
_SEEN_THROUGH = 0.1  # the share of a fitted model's pixels that noisy depth may put behind it
_GATES = (0.25, 0.1, 0.03)  # how near to the model a point must lie in each round of a fit, as shares of its radius
_LAST_GATE = _GATES[-1:]


def locate(case: Case, index: int) -> Pose | None:
    """Find a pose that the depth supports, or `None`. Among equals, one with the label's rotation wins."""
    cloud = cloud_of(case, index, SEARCH_RADIUS)
    if len(cloud.u) < MIN_POINTS:
        return None
    mesh = case.mesh(index)
    good_enough = 0.5 if case.calibrated.profile.noisy else 0.85
    best = None
    best_quality = 0.0
    for starts in _starts(case, index, cloud):
        for start in starts:
            T_cam_obj = _refined(mesh, start, cloud)
            quality = _quality(case, index, T_cam_obj, cloud)
            if quality > 1.1 * best_quality:
                best = T_cam_obj
                best_quality = quality
        if best_quality > good_enough:
            break
    if best is None:
        return None
    return _refined(mesh, best, cloud, _LAST_GATE, 5 * _ICP_POINTS)


def locate_nearby(case: Case, index: int) -> Pose | None:
    """The best pose with about the label's rotation, within a few radii. It need not fit: the model may be wrong."""
    if ("nearby", index) not in case.memo:
        case.memo["nearby", index] = _search_nearby(case, index)
    found: Pose | None = case.memo["nearby", index]
    return found


def settling_distance(case: Case, index: int, closely: bool = False) -> float:
    """How far the model's surface moves when it is fitted to the depth from its label, in metres.

    With `closely`, only points that already lie near it are fitted.
    """
    if case.frame.stored_depth is None:
        return 0.0
    mesh = case.mesh(index)
    label = case.frame.poses[index]
    cloud = cloud_of(case, index, 0.5 * mesh.radius)
    settled = _refined(mesh, label, cloud, _LAST_GATE if closely else _GATES)
    points = transform(np.linalg.solve(label, settled), probe_points(mesh)[0])
    return float(np.quantile(surface_of(mesh).distance(points), 0.8))


def depth_confirms(case: Case, index: int) -> bool:
    """Whether depth without noise puts a label right to within about half a pixel."""
    frame = case.frame
    if frame.stored_depth is None or case.calibrated.profile.noisy or index not in case.drawable:
        return False
    if _check_depth_alone(case, index, frame.poses[index]).support.get(index, 0) < 0.25:
        return False
    unmasked = replace(case, frame=frame.replace(visible_masks=None, amodal_masks=None))
    centre = transform(frame.poses[index], case.mesh(index).centre)
    pixel_width = distance_of(centre, frame.camera) / max(focal_length_at(centre, frame.camera), 1e-9)
    return bool(settling_distance(unmasked, index, closely=True) < (pixel_width + frame.depth_scale * MM) / 2)


def _search_nearby(case: Case, index: int) -> Pose | None:
    mesh = case.mesh(index)
    cloud = cloud_of(case, index, 1.5 * mesh.radius)
    if len(cloud.u) < MIN_POINTS:
        return None
    [start] = best_poses(case, index, cloud, shifted_poses(case, index, cloud), 1)
    return _refined(mesh, start, cloud)


def _starts(case: Case, index: int, cloud: Cloud) -> Iterator[list[Pose]]:
    """Poses to refine, those of the simplest errors first."""
    yield [case.frame.poses[index], *best_poses(case, index, cloud, poses_along_the_ray(case, index), 1)]
    yield best_poses(case, index, cloud, shifted_poses(case, index, cloud), _STARTS)
    yield best_poses(case, index, cloud, turned_poses(case, index, cloud), _STARTS)


def _refined(
    mesh: Mesh, T_cam_obj: Pose, cloud: Cloud, gates: tuple[float, ...] = _GATES, count: int = _ICP_POINTS
) -> Pose:
    """Refine a pose by ICP. Without a mask, each round takes the points within the next gate of the model."""
    if cloud.masked:
        return icp.align(mesh, T_cam_obj, cloud.subsample(count))[0]
    for share in gates:
        chosen = cloud.near(mesh, T_cam_obj, max(share * mesh.radius, cloud.tolerance), count)
        if len(chosen) < 12:
            break
        T_cam_obj = icp.align(mesh, T_cam_obj, cloud.points[chosen], rounds=8)[0]
    return T_cam_obj


def _check_depth_alone(case: Case, index: int, T_cam_obj: Pose) -> FrameResult:
    """Check a label at this pose without masks or gt_info, allowing for little noise."""
    poses = case.frame.poses.copy()
    poses[index] = T_cam_obj
    frame = case.frame.replace(poses=poses, visible_masks=None, amodal_masks=None, info=None)
    calibrated = case.calibrated
    if calibrated.profile.exact:
        calibrated = CalibratedProfile(load_profile("synthetic"))
    elif calibrated.profile.noisy:
        calibrated = CalibratedProfile(
            msgspec.structs.replace(calibrated.profile.tightened(), area_share=_SEEN_THROUGH)
        )
    return check_frame(frame, case.models, calibrated, only=index)


def _quality(case: Case, index: int, T_cam_obj: Pose, cloud: Cloud) -> float:
    """0 for a pose that does not fit, and about 1 for one that explains all that it should."""
    result = _check_depth_alone(case, index, T_cam_obj)
    if index not in result.fitting or not _keeps_the_outline(case, index, T_cam_obj):
        return 0.0
    mesh = case.mesh(index)
    noisy = case.calibrated.profile.noisy
    error = np.linalg.solve(case.frame.poses[index], T_cam_obj)
    far = np.linalg.norm(transform(error, mesh.centre) - mesh.centre) > mesh.radius + 2 * np.linalg.norm(mesh.centre)
    if noisy and far and not cloud.masked and rotation_angle(error[:3, :3]) > 0.5:
        return 0.0  # The search for a shift has slid into something else.
    share = result.support[index]
    if cloud.masked:
        distances = surface_of(mesh).distance(transform(invert(T_cam_obj), cloud.subsample(_ICP_POINTS)))
        share = float(np.mean(distances < cloud.tolerance + 0.01 * mesh.radius))
        if share < 0.8:
            return 0.0
    if noisy:
        # Clutter can hold a good part of any model within the noise, and many poses pass, so the closest counts.
        closeness = share * (1 - result.residuals[index] / cloud.tolerance)
        return closeness if closeness > 0.42 else 0.0
    return share if share > 0.25 else 0.0


def _keeps_the_outline(case: Case, index: int, T_cam_obj: Pose) -> bool:
    """Whether the pose fits the amodal mask. One that the label itself fits may have been drawn from it."""
    frame = case.frame
    if not frame.amodal_masks or not frame.amodal_masks[index].count:
        return True
    mask = frame.amodal_masks[index]

    def iou(T: Pose) -> float:
        drawn = Silhouette.at(case.mesh(index), T, frame.camera, mask.box)
        model = drawn.inverse_depth > 0
        stored = mask.window(drawn.box)
        return float(np.count_nonzero(model & stored) / np.count_nonzero(model | stored))

    return iou(T_cam_obj) > 0.87 or iou(frame.poses[index]) > 0.97
