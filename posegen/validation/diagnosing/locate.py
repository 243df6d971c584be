"""Finds the pose at which a label's model lies in the depth image, however far the label is from it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import msgspec
import numpy as np

from posegen.data.silhouette import Silhouette
from posegen.geometry import icp
from posegen.geometry.arrays import MM, Array, Box
from posegen.geometry.camera import Camera, back_project, project
from posegen.geometry.masks import box_slices, intersection
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import sample_surface, surface_of
from posegen.geometry.transforms import invert, pose, rotation_angle, rotation_from_quaternion, transform, unit
from posegen.runtime.jit import kernel
from posegen.validation.checking.comparison import CalibratedProfile, shifted
from posegen.validation.checking.findings import FrameResult
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.checking.profiles import load_profile
from posegen.validation.diagnosing.cases import Case

_FAR = 350 * MM  # how far from its label an object is looked for
_PROBES = 128  # points of the model that score a candidate pose
_ROTATIONS = 1500
_STARTS = 4  # candidates of each kind that are refined
_ICP_POINTS = 300
_SEEN_THROUGH = 0.1  # the share of a fitted model's pixels that noisy depth may put behind it
_GATES = (0.25, 0.1, 0.03)  # how near to the model a point must lie in each round of a fit, as shares of its radius


@dataclass(frozen=True)
class Cloud:
    """The pixels that may belong to one label, and their points in the camera's frame."""

    u: Array
    v: Array
    points: Array
    masked: bool  # whether a mask says that all of them do
    tolerance: float  # of their depth

    def near(self, mesh: Mesh, T_cam_obj: Array, gate: float, count: int) -> Array:
        """The indices of at most `count` points within `gate` of the posed model."""
        local = transform(invert(T_cam_obj), self.points)
        boxed = np.flatnonzero(((local > mesh.bounds[0] - gate) & (local < mesh.bounds[1] + gate)).all(axis=1))
        boxed = np.random.default_rng(0).permutation(boxed)[: 2 * count]
        return np.asarray(boxed[surface_of(mesh).distance(local[boxed]) < gate][:count])


def cloud_of(case: Case, index: int, reach: float) -> Cloud:
    """The label's visible mask. Without one, what lies within `reach` of it, less large planes and other labels."""
    if (index, reach) not in case.memo:
        case.memo[index, reach] = _make_cloud(case, index, reach)
    cloud: Cloud = case.memo[index, reach]
    return cloud


def _make_cloud(case: Case, index: int, reach: float) -> Cloud:
    frame, mesh, profile = case.frame, case.mesh(index), case.standard.profile
    assert frame.stored_depth is not None
    K = shifted(frame.camera, case.standard.depth_offset).K
    centre = transform(frame.poses[index], mesh.centre)
    tolerance = (frame.depth_scale + profile.depth_mm) * MM + profile.depth_share * abs(centre[2])
    if frame.visible_masks:
        # Outline pixels may be the background's in data whose masks and depth are sampled apart.
        box, mask = frame.visible_masks[index].box, np.pad(frame.visible_masks[index].crop, 1)
        free = mask[1:-1, 1:-1] & mask[2:, 2:] & mask[:-2, :-2] & mask[2:, :-2] & mask[:-2, 2:]
    else:
        box = _around(centre, reach + 2 * mesh.radius, frame.camera)
        free = np.ones((box[3] - box[1], box[2] - box[0]), bool)
        for other in case.result.fitting - {index}:
            free &= ~case.comparisons[other].visible_mask(frame).window(box)
    depth = frame.stored_depth[box_slices(box)]
    v, u = np.nonzero(free & (depth > 0))
    z = depth[v, u] * (frame.depth_scale * MM)
    u, v = u + box[0], v + box[1]
    points = back_project(u, v, z, K)
    if frame.visible_masks:
        return Cloud(u, v, points, True, tolerance)
    offsets = points - centre
    distances = np.sqrt(np.einsum("pi,pi->p", offsets, offsets))
    kept = np.flatnonzero(distances < reach + mesh.radius)
    for normal, height, thickness in _large_planes(points[distances < reach + 2 * mesh.radius], mesh.radius, tolerance):
        kept = kept[np.abs(points[kept] @ normal - height) >= thickness]
    return Cloud(u[kept], v[kept], points[kept], False, tolerance)


def _around(centre: Array, radius: float, camera: Camera) -> Box:
    """The part of the image in which a ball may show."""
    image = (0, 0, camera.width, camera.height)
    if not centre[2] > 1.2 * radius:
        return image
    corners = project(centre + radius * np.array(list(itertools.product((-1, 1), repeat=3))), camera.K).clip(-1, 1e5)
    (x0, y0), (x1, y1) = corners.min(axis=0).astype(int).tolist(), corners.max(axis=0).astype(int).tolist()
    return intersection((x0, y0, x1 + 1, y1 + 1), image)


def locate_nearby(case: Case, index: int) -> Array | None:
    """The best pose with about the label's rotation, within a few radii. It need not fit: the model may be wrong."""
    if ("nearby", index) not in case.memo:
        cloud = cloud_of(case, index, 1.5 * case.mesh(index).radius)
        starts = _best(case, index, cloud, _shifted_poses(case, index, cloud), 1) if len(cloud.u) >= 30 else []
        case.memo["nearby", index] = _refined(case.mesh(index), starts[0], cloud) if starts else None
    found: Array | None = case.memo["nearby", index]
    return found


def locate(case: Case, index: int) -> Array | None:
    """A pose that the depth bears out, or `None`. Among equals, one with the label's rotation wins."""
    cloud = cloud_of(case, index, _FAR)
    if len(cloud.u) < 30:
        return None
    mesh = case.mesh(index)
    best, best_quality = None, 0.0
    for starts in _starts(case, index, cloud):
        for start in starts:
            T = _refined(mesh, start, cloud)
            quality = _quality(case, index, T, cloud)
            if quality > 1.1 * best_quality:
                best, best_quality = T, quality
        if best_quality > (0.5 if case.standard.profile.noisy else 0.85):
            break
    return None if best is None else _refined(mesh, best, cloud, _GATES[-1:], 5 * _ICP_POINTS)


def _starts(case: Case, index: int, cloud: Cloud) -> Iterator[list[Array]]:
    """Poses to refine, those of the simplest errors first."""
    yield [case.frame.poses[index], *_best(case, index, cloud, _along_the_ray(case, index), 1)]
    yield _best(case, index, cloud, _shifted_poses(case, index, cloud), _STARTS)
    yield _best(case, index, cloud, _turned_poses(case, index, cloud), _STARTS)


def settling_distance(case: Case, index: int, closely: bool = False) -> float:
    """How far the model's surface moves when it is fitted to the depth from its label, in metres.

    With `closely`, only points that already lie near it are fitted.
    """
    if case.frame.stored_depth is None:
        return 0.0
    mesh, label = case.mesh(index), case.frame.poses[index]
    T = _refined(mesh, label, cloud_of(case, index, 0.5 * mesh.radius), _GATES[-1:] if closely else _GATES)
    points = transform(np.linalg.solve(label, T), _probes(mesh)[0])
    return float(np.quantile(surface_of(mesh).distance(points), 0.8))


def depth_vouches_for(case: Case, index: int) -> bool:
    """Whether depth without noise puts a label right to within about half a pixel."""
    frame = case.frame
    if frame.stored_depth is None or case.standard.profile.noisy or index not in case.drawable:
        return False
    if depth_alone(case, index, frame.poses[index]).support.get(index, 0) < 0.25:
        return False
    unmasked = replace(case, frame=frame.replace(visible_masks=None, amodal_masks=None))
    pixel = transform(frame.poses[index], case.mesh(index).centre)[2] / abs(frame.K[0, 0])
    return bool(settling_distance(unmasked, index, closely=True) < (pixel + frame.depth_scale * MM) / 2)


def depth_alone(case: Case, index: int, T_cam_obj: Array) -> FrameResult:
    """The verdict of the depth, without masks or gt_info, on a label at this pose. It allows for little noise."""
    poses = case.frame.poses.copy()
    poses[index] = T_cam_obj
    frame = case.frame.replace(poses=poses, visible_masks=None, amodal_masks=None, info=None)
    standard = case.standard
    if standard.profile.exact:
        standard = CalibratedProfile(load_profile("synthetic"))
    elif standard.profile.noisy:
        standard = CalibratedProfile(msgspec.structs.replace(standard.profile.tightened(), area_share=_SEEN_THROUGH))
    return check_frame(frame, case.models, standard, only=index)


def _quality(case: Case, index: int, T: Array, cloud: Cloud) -> float:
    """0 for a pose that does not fit, and about 1 for one that explains all that it should."""
    result, mesh = depth_alone(case, index, T), case.mesh(index)
    if index not in result.fitting or not _keeps_the_outline(case, index, T):
        return 0.0
    error = np.linalg.solve(case.frame.poses[index], T)
    far = np.linalg.norm(transform(error, mesh.centre) - mesh.centre) > mesh.radius + 2 * np.linalg.norm(mesh.centre)
    if far and not cloud.masked and rotation_angle(error[:3, :3]) > 0.5 and case.standard.profile.noisy:
        return 0.0  # The search for a shift has slid into something else.
    share = result.support[index]
    if cloud.masked:
        some = cloud.points[:: max(len(cloud.points) // _ICP_POINTS, 1)]
        distances = surface_of(mesh).distance(transform(invert(T), some))
        share = float(np.mean(distances < cloud.tolerance + 0.01 * mesh.radius))
        if share < 0.8:
            return 0.0
    if case.standard.profile.noisy:
        # Clutter can hold a good part of any model within the noise, and many poses pass, so the closest counts.
        closeness = share * (1 - result.residuals[index] / cloud.tolerance)
        return closeness if closeness > 0.42 else 0.0
    return share if share > 0.25 else 0.0


def _keeps_the_outline(case: Case, index: int, T: Array) -> bool:
    """Whether the pose fits the amodal mask. One that the label itself fits may have been drawn from it."""
    if not case.frame.amodal_masks or not (mask := case.frame.amodal_masks[index]).count:
        return True

    def overlap(T_cam_obj: Array) -> float:
        drawn = Silhouette.at(case.mesh(index), T_cam_obj, case.frame.camera, mask.box)
        model, stored = drawn.inverse_depth > 0, mask.window(drawn.box)
        return float(np.count_nonzero(model & stored) / np.count_nonzero(model | stored))

    return overlap(T) > 0.87 or overlap(case.frame.poses[index]) > 0.97


def _refined(mesh: Mesh, T: Array, cloud: Cloud, gates: tuple[float, ...] = _GATES, count: int = _ICP_POINTS) -> Array:
    if cloud.masked:
        return icp.align(mesh, T, cloud.points[:: max(len(cloud.points) // count, 1)])[0]
    for share in gates:
        chosen = cloud.near(mesh, T, max(share * mesh.radius, cloud.tolerance), count)
        if len(chosen) < 12:
            break
        T = icp.align(mesh, T, cloud.points[chosen], rounds=8)[0]
    return T


def _large_planes(points: Array, radius: float, tolerance: float) -> Iterator[tuple[Array, float, float]]:
    """The table and walls, whose points spread wider than the object could: each a normal, a height and a thickness."""
    rng = np.random.default_rng(0)
    thickness = max(tolerance / 2, 0.01 * radius)
    points = points[:: max(len(points) // 4000, 1)]
    for _ in range(3):
        if len(points) < 100:
            return
        some = rng.choice(points, 600)
        a, b, c = some[:300].reshape(3, 100, 3)
        normals = unit(np.cross(b - a, c - a))
        inliers = np.abs(some @ normals.T - (a * normals).sum(axis=1)) < thickness
        members = some[inliers[:, (inliers.sum(axis=0) * normals.any(axis=1)).argmax()]]
        middle = members.mean(axis=0)
        if len(members) < 120 or np.quantile(np.linalg.norm(members - middle, axis=1), 0.8) < 1.3 * radius:
            return
        normal = np.linalg.svd(members - middle, full_matrices=False)[2][-1]
        yield normal, float(middle @ normal), thickness
        points = points[np.abs((points - middle) @ normal) >= thickness]


def _along_the_ray(case: Case, index: int) -> Array:
    """The label, moved towards the camera and away."""
    label = case.frame.poses[index]
    steps = np.linspace(-_FAR, _FAR, 141)
    poses = np.tile(label, (len(steps), 1, 1))
    poses[:, :3, 3] += steps[:, None] * unit(transform(label, case.mesh(index).centre))
    return poses


def _shifted_poses(case: Case, index: int, cloud: Cloud) -> Array:
    """The label's rotation, with a few points of the model's near side laid on points all over the cloud."""
    label = case.frame.poses[index]
    points, normals = _probes(case.mesh(index))
    points, normals = points @ label[:3, :3].T, normals @ label[:3, :3].T
    sight = cloud.points.mean(axis=0) / np.linalg.norm(cloud.points.mean(axis=0))
    height = points @ sight
    facing = (np.abs(normals @ sight) > 0.3) & (height <= np.median(height))
    anchors = points[facing][:6] if facing.any() else points[:6]
    # About one target for each tenth of the model's radius, in both directions.
    pixels = (0.1 * case.mesh(index).radius * case.frame.K[0, 0] / np.median(cloud.points[:, 2])) ** 2
    targets = np.random.default_rng(0).choice(cloud.points, int(np.clip(len(cloud.u) / pixels, 100, 2500)))
    poses = np.tile(label, (len(targets) * len(anchors), 1, 1))
    poses[:, :3, 3] = (targets[:, None] - anchors).reshape(-1, 3)
    return poses


def _turned_poses(case: Case, index: int, cloud: Cloud) -> Array:
    """Rotations all round: about the model's origin, about its centre, and behind the middle of its mask."""
    mesh, label = case.mesh(index), case.frame.poses[index]
    places = [(np.zeros(3), label[:3, 3]), (mesh.centre, transform(label, mesh.centre))]
    if cloud.masked:
        middle = np.median(cloud.points, axis=0)
        places += [(mesh.centre, middle * (1 + share * mesh.radius / np.linalg.norm(middle))) for share in (0.2, 0.5)]
    poses = np.tile(_rotations(), (len(places), 1, 1, 1))
    for turned, (pivot, place) in zip(poses, places, strict=True):
        turned[:, :3, 3] = place - turned[:, :3, :3] @ pivot
    return poses.reshape(-1, 4, 4)


@cache
def _rotations() -> Array:
    return np.array([pose(rotation_from_quaternion(q)) for q in np.random.default_rng(0).normal(size=(_ROTATIONS, 4))])


@lru_cache(32)
def _probes(mesh: Mesh) -> tuple[Array, Array]:
    points, faces, _ = sample_surface(mesh, _PROBES)
    return points, surface_of(mesh).normals[faces]


def _best(case: Case, index: int, cloud: Cloud, candidates: Array, count: int) -> list[Array]:
    """The candidates that score highest, no two of them alike."""
    frame, mesh = case.frame, case.mesh(index)
    assert frame.stored_depth is not None
    depth = (frame.stored_depth * (frame.depth_scale * MM)).astype(np.float32)
    free = np.zeros(frame.shape, bool)
    free[cloud.v, cloud.u] = True
    points = _probes(mesh)[0]
    scores = _scores(points, frame.K @ candidates[:, :3], depth, free, max(0.15 * mesh.radius, cloud.tolerance))
    chosen: list[Array] = []
    for T in candidates[np.argsort(-scores)[:200]]:
        gaps = (np.linalg.norm(transform(T, points) - transform(other, points), axis=1).mean() for other in chosen)
        if all(gap > 0.3 * mesh.radius for gap in gaps):
            chosen.append(T)
        if len(chosen) == count:
            break
    return chosen


@kernel
def _scores(points: Array, projections: Array, depth: Array, free: Array, gate: float) -> Array:
    """A point earns up to 1 for lying on a free pixel's depth, and loses 1 if the camera sees through it."""
    scores = np.zeros(len(projections))
    for candidate in range(len(projections)):
        P = projections[candidate]
        for i in range(len(points)):
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            w = P[2, 0] * x + P[2, 1] * y + P[2, 2] * z + P[2, 3]
            u = (P[0, 0] * x + P[0, 1] * y + P[0, 2] * z + P[0, 3]) / w + 0.5
            v = (P[1, 0] * x + P[1, 1] * y + P[1, 2] * z + P[1, 3]) / w + 0.5
            if not (w > 0 and 0 <= u < depth.shape[1] and 0 <= v < depth.shape[0]):
                continue
            gap = depth[int(v), int(u)] - w
            if gap > gate or depth[int(v), int(u)] == 0:
                scores[candidate] -= 1 if gap > gate else 0.3
            elif gap > -gate and free[int(v), int(u)]:
                scores[candidate] += 1 - abs(gap) / gate / 2
    return scores
