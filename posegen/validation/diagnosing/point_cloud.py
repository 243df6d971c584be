"""Picks the depth pixels that may belong to one label, as points in the camera's frame."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from posegen.geometry.arrays import MM, Array, Box, Points, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.masks import box_slices, intersection
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import surface_of
from posegen.geometry.transforms import invert, transform, unit
from posegen.validation.checking.comparison import shifted
from posegen.validation.diagnosing.cases import Case
from posegen.validation.optics import distance_of

MIN_POINTS = 30  # Fewer are not worth fitting a model to.


@dataclass(frozen=True)
class Cloud:
    """The pixels that may belong to one label, and their points in the camera's frame."""

    u: Array
    v: Array
    points: Points
    masked: bool  # whether a mask says that all of them do
    tolerance: float  # of their depth

    def near(self, mesh: Mesh, T_cam_obj: Pose, gate: float, count: int) -> Array:
        """The indices of at most `count` points within `gate` of the posed model."""
        local = transform(invert(T_cam_obj), self.points)
        boxed = np.flatnonzero(((local > mesh.bounds[0] - gate) & (local < mesh.bounds[1] + gate)).all(axis=1))
        boxed = np.random.default_rng(0).permutation(boxed)[: 2 * count]
        return np.asarray(boxed[surface_of(mesh).distance(local[boxed]) < gate][:count])

    def subsample(self, count: int) -> Points:
        """About `count` of the points, evenly spaced, or all if they are fewer."""
        return self.points[:: max(len(self.points) // count, 1)]


def cloud_of(case: Case, index: int, reach: float) -> Cloud:
    """The label's visible mask. Without one, what lies within `reach` of it, less large planes and other labels."""
    if (index, reach) not in case.memo:
        case.memo[index, reach] = _make_cloud(case, index, reach)
    cloud: Cloud = case.memo[index, reach]
    return cloud


def _make_cloud(case: Case, index: int, reach: float) -> Cloud:
    frame = case.frame
    mesh = case.mesh(index)
    centre = transform(frame.poses[index], mesh.centre)
    tolerance = case.calibrated.profile.depth_tolerance(frame.depth_scale, abs(distance_of(centre, frame.camera)))
    if frame.visible_masks:
        # Outline pixels may be the background's in data whose masks and depth are sampled apart.
        mask = frame.visible_masks[index]
        padded = np.pad(mask.crop, 1)
        eroded = mask.crop & padded[2:, 2:] & padded[:-2, :-2] & padded[2:, :-2] & padded[:-2, 2:]
        return Cloud(*_back_projected(case, mask.box, eroded), masked=True, tolerance=tolerance)

    box = _box_of_ball(centre, reach + 2 * mesh.radius, frame.camera)
    free = np.ones((box[3] - box[1], box[2] - box[0]), bool)
    for other in case.result.fitting - {index}:
        free &= ~case.comparisons[other].visible_mask(frame).window(box)
    u, v, points = _back_projected(case, box, free)
    offsets = points - centre
    distances = np.sqrt(np.einsum("pi,pi->p", offsets, offsets))
    kept = np.flatnonzero(distances < reach + mesh.radius)
    surroundings = points[distances < reach + 2 * mesh.radius]
    for normal, height, thickness in _large_planes(surroundings, mesh.radius, tolerance):
        kept = kept[np.abs(points[kept] @ normal - height) >= thickness]
    return Cloud(u[kept], v[kept], points[kept], masked=False, tolerance=tolerance)


def _back_projected(case: Case, box: Box, chosen: Array) -> tuple[Array, Array, Points]:
    """The columns, rows and points of the chosen pixels of a box, where they have depth."""
    frame = case.frame
    assert frame.stored_depth is not None
    depth = frame.stored_depth[box_slices(box)]
    rows, columns = np.nonzero(chosen & (depth > 0))
    u = columns + box[0]
    v = rows + box[1]
    camera = shifted(frame.camera, case.calibrated.depth_offset)
    return u, v, camera.back_project(u, v, depth[rows, columns] * (frame.depth_scale * MM))


def _box_of_ball(centre: Points, radius: float, camera: Camera) -> Box:
    """The part of the image in which a ball may show."""
    image = (0, 0, camera.width, camera.height)
    if not centre[2] > 1.2 * radius:
        return image
    cube = centre + radius * np.array(list(itertools.product((-1, 0, 1), repeat=3)))  # A lens bends its edges.
    corners = camera.project(cube).clip(-1, 1e5)
    x0, y0 = corners.min(axis=0).astype(int).tolist()
    x1, y1 = corners.max(axis=0).astype(int).tolist()
    return intersection((x0, y0, x1 + 1, y1 + 1), image)


def _large_planes(points: Points, radius: float, tolerance: float) -> Iterator[tuple[Array, float, float]]:
    """Find the table and walls by RANSAC: planes whose points spread wider than the object could.

    Each is a normal, a height and a thickness.
    """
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
        votes = np.where(normals.any(axis=1), inliers.sum(axis=0), 0)  # Three points on a line give no normal.
        members = some[inliers[:, votes.argmax()]]
        middle = members.mean(axis=0)
        if len(members) < 120 or np.quantile(np.linalg.norm(members - middle, axis=1), 0.8) < 1.3 * radius:
            return
        normal = np.linalg.svd(members - middle, full_matrices=False)[2][-1]
        yield normal, float(middle @ normal), thickness
        points = points[np.abs((points - middle) @ normal) >= thickness]
