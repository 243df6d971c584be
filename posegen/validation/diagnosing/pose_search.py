"""Searches coarsely for a label's pose: lays out candidates, and scores each against the depth image."""

from functools import cache, lru_cache

import numpy as np

from posegen.geometry.arrays import MM, Array, Pose
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import sample_surface, surface_of
from posegen.geometry.transforms import pose, rotation_from_quaternion, transform, unit
from posegen.runtime.jit import kernel
from posegen.validation.diagnosing.cases import Case
from posegen.validation.diagnosing.point_cloud import Cloud
from posegen.validation.optics import distance_of, focal_length_at

SEARCH_RADIUS = 350 * MM  # how far from its label an object is looked for
_PROBES = 128  # points of the model that score a candidate pose
_ROTATIONS = 1500


def poses_along_the_ray(case: Case, index: int) -> Array:
    """The label, moved towards the camera and away."""
    label = case.frame.poses[index]
    steps = np.linspace(-SEARCH_RADIUS, SEARCH_RADIUS, 141)
    poses = np.tile(label, (len(steps), 1, 1))
    poses[:, :3, 3] += steps[:, None] * unit(transform(label, case.mesh(index).centre))
    return poses


def shifted_poses(case: Case, index: int, cloud: Cloud) -> Array:
    """The label's rotation, with a few points of the model's near side laid on points all over the cloud."""
    label = case.frame.poses[index]
    points, normals = probe_points(case.mesh(index))
    points = points @ label[:3, :3].T
    normals = normals @ label[:3, :3].T
    sight = cloud.points.mean(axis=0) / np.linalg.norm(cloud.points.mean(axis=0))
    height = points @ sight
    facing = (np.abs(normals @ sight) > 0.3) & (height <= np.median(height))
    anchors = points[facing][:6] if facing.any() else points[:6]
    # About one target for each tenth of the model's radius, in both directions.
    camera = case.frame.camera
    middle = np.median(cloud.points, axis=0)
    spacing_px = 0.1 * case.mesh(index).radius * focal_length_at(middle, camera) / distance_of(middle, camera)
    count = int(np.clip(len(cloud.u) / spacing_px**2, 100, 2500))
    targets = np.random.default_rng(0).choice(cloud.points, count)
    poses = np.tile(label, (len(targets) * len(anchors), 1, 1))
    poses[:, :3, 3] = (targets[:, None] - anchors).reshape(-1, 3)
    return poses


def turned_poses(case: Case, index: int, cloud: Cloud) -> Array:
    """Rotations all round: about the model's origin, about its centre, and behind the middle of its mask."""
    mesh = case.mesh(index)
    label = case.frame.poses[index]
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
def probe_points(mesh: Mesh) -> tuple[Array, Array]:
    """A few points spread over the model, and its normals there."""
    points, faces, _ = sample_surface(mesh, _PROBES)
    return points, surface_of(mesh).normals[faces]


def best_poses(case: Case, index: int, cloud: Cloud, candidates: Array, count: int) -> list[Pose]:
    """The candidates that score highest, no two of them alike."""
    frame = case.frame
    mesh = case.mesh(index)
    assert frame.stored_depth is not None
    depth = (frame.stored_depth * (frame.depth_scale * MM)).astype(np.float32)
    free = np.zeros(frame.shape, bool)
    free[cloud.v, cloud.u] = True
    points = probe_points(mesh)[0]
    gate = max(0.15 * mesh.radius, cloud.tolerance)
    if frame.lens is None:
        scores = _scores(points, frame.camera.K @ candidates[:, :3], depth, free, gate)
    else:
        scores = np.zeros(len(candidates))
        for point in points:
            placed = candidates[:, :3, :3] @ point + candidates[:, :3, 3]
            z = placed[:, 2] * frame.camera.in_field(placed)
            _add_scores(frame.camera.project(placed), z, depth, free, gate, scores)
    chosen: list[Pose] = []
    for T in candidates[np.argsort(-scores)[:200]]:
        gaps = (np.linalg.norm(transform(T, points) - transform(other, points), axis=1).mean() for other in chosen)
        if all(gap > 0.3 * mesh.radius for gap in gaps):
            chosen.append(T)
        if len(chosen) == count:
            break
    return chosen


@kernel
def _scores(points: Array, projections: Array, depth: Array, free: Array, gate: float) -> Array:
    """The sum of the points' scores under each of a pinhole's projections."""
    scores = np.zeros(len(projections))
    for candidate in range(len(projections)):
        P = projections[candidate]
        for i in range(len(points)):
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            w = P[2, 0] * x + P[2, 1] * y + P[2, 2] * z + P[2, 3]
            u = (P[0, 0] * x + P[0, 1] * y + P[0, 2] * z + P[0, 3]) / w + 0.5
            v = (P[1, 0] * x + P[1, 1] * y + P[1, 2] * z + P[1, 3]) / w + 0.5
            if w > 0 and 0 <= u < depth.shape[1] and 0 <= v < depth.shape[0]:
                scores[candidate] += _score(depth[int(v), int(u)], w, free[int(v), int(u)], gate)
    return scores


@kernel
def _add_scores(pixels: Array, z: Array, depth: Array, free: Array, gate: float, scores: Array) -> None:
    """Add the score of one point to each candidate's, given its pixel and depth under each."""
    for i in range(len(z)):
        u, v = pixels[i, 0] + 0.5, pixels[i, 1] + 0.5
        if z[i] > 0 and 0 <= u < depth.shape[1] and 0 <= v < depth.shape[0]:
            scores[i] += _score(depth[int(v), int(u)], z[i], free[int(v), int(u)], gate)


@kernel
def _score(stored: float, z: float, is_free: bool, gate: float) -> float:
    """A point earns up to 1 for lying on a free pixel's depth, and loses 1 if the camera sees through it."""
    gap = stored - z
    if gap > gate:
        return -1.0
    if stored == 0:
        return -0.3
    if gap > -gate and is_free:
        return 1 - abs(gap) / gate / 2
    return 0.0
