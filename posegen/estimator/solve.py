"""From the network's 2D-3D correspondences to a pose."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import cv2
import numpy as np

from posegen.estimator import crops
from posegen.geometry import icp
from posegen.geometry.arrays import Array, Depth, Pixels, Points, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import Mesh
from posegen.geometry.resampling import Resampling
from posegen.geometry.transforms import nearest_rotation, pose, transform, unit
from posegen.runtime.jit import kernel

if TYPE_CHECKING:
    from posegen.estimator.checkpoint import TrainedObject

_MIN_CELLS = 8
_ACROSS = np.array([[1.0, 0], [0, 1], [1, 0], [0, 1]])  # the normals of a box's edges
_RELIEF_ERROR = 1.5  # times its standard deviation, on the scale of the points' errors
_EDGE_WEIGHT = 0.05  # of one edge, beside all the points together, whose errors are far from independent


class Relief(NamedTuple):
    """How far each point lies behind the model's centre, as the camera sees it."""

    distances: Array
    deviations: Array
    centre: Points  # of the model


@dataclass(frozen=True)
class Correspondences:
    """Pixels of the image, and the points of the model that lie at them."""

    pixels: Pixels
    points: Points
    errors: Array  # that each point is expected to have, in metres
    probabilities: Array  # that the pixel is on the object
    relief: Relief | None = None

    @classmethod
    def from_output(cls, output: Array, A: Array, obj: "TrainedObject") -> Self:
        """Take the cells that are probably on the object, from the network's decoded output for the crop `A`."""
        probabilities = 1 / (1 + np.exp(-np.clip(output[:, 3].astype(float), -30, 30)))
        threshold = min(0.5, np.sort(probabilities)[-_MIN_CELLS])
        kept = np.flatnonzero(probabilities >= threshold)
        errors = np.exp(np.clip(output[kept, 4].astype(float), -6, 2)) * obj.mesh.radius
        points = transform(obj.to_metres, output[kept, :3])
        relief = None
        if output.shape[1] > 5:
            distances, deviations = output[kept, 5:].T.astype(float) * obj.mesh.radius
            relief = Relief(distances, deviations, obj.mesh.centre)
        return cls(crops.cell_pixels(A)[kept], points, errors, probabilities[kept], relief)

    @property
    def median_error(self) -> float:
        return float(np.median(self.errors))

    def joined(self, other: "Correspondences") -> "Correspondences":
        relief = None
        if self.relief and other.relief:
            distances, deviations = np.hstack([self.relief[:2], other.relief[:2]])
            relief = Relief(distances, deviations, self.relief.centre)
        return Correspondences(
            np.concatenate([self.pixels, other.pixels]),
            np.concatenate([self.points, other.points]),
            np.concatenate([self.errors, other.errors]),
            np.concatenate([self.probabilities, other.probabilities]),
            relief,
        )

    def rays(self, camera: Camera) -> Array:
        """(N, 2): x / z and y / z of each pixel."""
        return np.column_stack(camera.rays(self.pixels[:, 0], self.pixels[:, 1]))

    def ray_distances(self, T_cam_obj: Pose, camera: Camera) -> Array:
        """How far each point lies from its pixel's ray, in metres at its own depth."""
        points_cam = transform(T_cam_obj, self.points)
        on_rays = camera.back_project(self.pixels[:, 0], self.pixels[:, 1], points_cam[:, 2])
        return np.asarray(np.linalg.norm(points_cam[:, :2] - on_rays[:, :2], axis=1))


@dataclass(frozen=True)
class BoxEdges:
    """The edges of the box about an object's visible part."""

    positions: Array  # left, top, right and bottom, in pixels
    errors: Array  # expected of each, in metres at the object
    hull: Points  # the model's outermost points
    resampling: Resampling | None = None  # from the image that the box is in, if that is not the solver's


def solve_pnp(correspondences: Correspondences, camera: Camera) -> Pose | None:
    """Run PnP-RANSAC, and then a robust fit that trusts each point as far as the network does."""
    extent_m = np.ptp(correspondences.points, axis=0).max()
    extent_px = np.ptp(correspondences.pixels, axis=0).max()
    error_px = np.median(correspondences.errors) / extent_m * extent_px
    try:
        found, rotation_vector, translation, _ = cv2.solvePnPRansac(
            correspondences.points,
            correspondences.pixels,
            camera.K,
            None,
            iterationsCount=40,
            reprojectionError=max(1.5 * error_px, 1.0),
            flags=cv2.SOLVEPNP_SQPNP,
        )
    except cv2.error:
        return None
    if not found or not np.isfinite(translation).all():
        return None
    return refine(pose(cv2.Rodrigues(rotation_vector)[0], translation.ravel()), correspondences, camera)


def refine(
    T_cam_obj: Pose, correspondences: Correspondences, camera: Camera, edges: BoxEdges | None = None
) -> Pose | None:
    """Minimise the reprojection error by robust Gauss-Newton. There is no pose if it ends behind the camera.

    The box's edges fix the scale far better than the points do, where nothing hides them.
    """
    rays = correspondences.rays(camera)
    for _ in range(8):
        residuals, jacobian, centre = _weighted_terms(T_cam_obj, correspondences, rays, camera, edges)
        if not (centre[2] > 0 and np.isfinite(jacobian).all()):
            return None
        step = np.linalg.lstsq(jacobian.T @ jacobian, -jacobian.T @ residuals)[0]
        T_cam_obj = icp.motion(step, centre, 1.0) @ T_cam_obj
        if np.abs(step).max() < 1e-3 * centre[2]:
            break
    in_front = transform(T_cam_obj, correspondences.points)[:, 2].min() > 0
    return T_cam_obj if in_front else None


def information(
    T_cam_obj: Pose, correspondences: Correspondences, camera: Camera, edges: BoxEdges, mesh: Mesh
) -> Array:
    """The inverse covariance of an `icp.motion` about the mesh's centre, if all points count as one."""
    centre = transform(T_cam_obj, mesh.centre)
    jacobian = _weighted_terms(T_cam_obj, correspondences, correspondences.rays(camera), camera, edges, centre)[1]
    jacobian[:, 3:] /= mesh.radius
    return np.asarray(jacobian.T @ jacobian)


def _weighted_terms(
    T_cam_obj: Pose,
    correspondences: Correspondences,
    rays: Array,
    camera: Camera,
    edges: BoxEdges | None,
    centre: Points | None = None,
) -> tuple[Array, Array, Points]:
    """The residuals, their Jacobian, and the centre of its motion, which is by default that of the points."""
    points = transform(T_cam_obj, correspondences.points)
    if centre is None:
        centre = points.mean(axis=0)
    residuals, jacobian = _linearised(points, rays, centre, correspondences.errors)
    squares = (residuals * residuals).sum(axis=1)
    weights = np.sqrt(correspondences.probabilities / len(points) / (1 + squares))
    terms = [((residuals * weights[:, None]).ravel(), (jacobian * weights[:, None, None]).reshape(-1, 6))]
    if relief := correspondences.relief:
        terms.append(_relief_terms(points - transform(T_cam_obj, relief.centre), centre, relief, weights))
    if edges is not None:
        terms.append(_edge_terms(T_cam_obj, edges, camera, centre))
    return np.concatenate([own for own, _ in terms]), np.vstack([own for _, own in terms]), centre


def _relief_terms(offsets: Points, towards: Points, relief: Relief, weights: Array) -> tuple[Array, Array]:
    """The relief holds the tilt of flat and thin objects, which their pixels leave open.

    `offsets` are the points less the model's centre, in the camera's axes.
    """
    x, y, z = ray = unit(towards)
    errors = _RELIEF_ERROR * np.maximum(relief.deviations, 1e-9)
    residuals = (offsets @ ray - relief.distances) / errors
    weights = weights / np.hypot(1, residuals)
    turns = offsets @ np.array([[0, 0, 0, 0, -z, y], [0, 0, 0, z, 0, -x], [0, 0, 0, -y, x, 0]])
    return residuals * weights, turns * (weights / errors)[:, None]


def _edge_terms(T_cam_obj: Pose, edges: BoxEdges, camera: Camera, centre: Points) -> tuple[Array, Array]:
    """The weighted residuals and Jacobian of the model's four extreme points against the box's edges."""
    hull = transform(T_cam_obj, edges.hull)
    if edges.resampling is None:
        pixels = camera.project(hull)
        extremes = hull[[*pixels.argmin(axis=0), *pixels.argmax(axis=0)]]
        rays = np.column_stack(camera.rays(edges.positions[::2], edges.positions[1::2])).repeat(2, axis=0)
        normals = _ACROSS
    else:
        extremes, rays, normals = _bent_edges(hull, edges.positions, edges.resampling)
    residuals, jacobian = _linearised(extremes, rays, centre, edges.errors)
    gaps = (residuals * normals).sum(axis=1)
    # An object may reach beyond its box, behind something else, but it cannot fall short of it.
    beyond = gaps * [-1, -1, 1, 1] > 0
    weights = np.sqrt(_EDGE_WEIGHT / np.where(beyond, (1 + gaps * gaps / 4) ** 2, np.hypot(1, gaps)))
    return gaps * weights, np.einsum("ei,eij->ej", normals, jacobian) * weights[:, None]


def _bent_edges(hull: Points, positions: Array, resampling: Resampling) -> tuple[Points, Array, Array]:
    """For each edge of a box in a lens's image: the extreme point, the edge's ray beside it, and the edge's normal.

    The normal is zero where the edge lies beyond the lens's field.
    """
    R = resampling.T_new_source[:3, :3]
    pixels = resampling.source.project(hull @ R)
    extreme = [*pixels.argmin(axis=0), *pixels.argmax(axis=0)]
    on_edges = np.where(_ACROSS, positions[:, None], pixels[extreme])
    u, v = np.moveaxis(np.array([on_edges, on_edges + _ACROSS[:, ::-1] / 2]), -1, 0)
    directions = resampling.source.directions(u, v) @ R.T
    rays, further = directions[..., :2] / directions[..., 2:]
    normals = unit(further - rays)[:, ::-1] * [[1, -1], [-1, 1], [1, -1], [-1, 1]]
    usable = np.isfinite(normals) & (directions[0, :, 2:] > 0)
    return hull[extreme], np.where(usable, rays, 0), np.where(usable, normals, 0)


@kernel
def _linearised(points: Points, rays: Array, centre: Points, errors: Array) -> tuple[Array, Array]:
    """How far points project from their rays, in expected errors, and the Jacobian for a motion about `centre`."""
    residuals = np.empty((len(points), 2))
    jacobian = np.zeros((len(points), 2, 6))
    for i in range(len(points)):
        scale = centre[2] / errors[i]
        z = points[i, 2]
        for axis in range(2):
            residuals[i, axis] = (points[i, axis] / z - rays[i, axis]) * scale
            row = jacobian[i, axis]
            row[axis] = scale / z
            row[2] = -points[i, axis] * scale / (z * z)
            for a, b, c in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
                row[3 + a] = (points[i, b] - centre[b]) * row[c] - (points[i, c] - centre[c]) * row[b]
    return residuals, jacobian


def refine_with_depth(
    T_cam_obj: Pose, correspondences: Correspondences, depth: Depth, camera: Camera, mesh: Mesh
) -> Pose:
    """Align the model's points to where the depth puts their pixels, and then its surface to that depth by ICP."""
    u, v = correspondences.pixels.round().astype(int).T
    inside = (u >= 0) & (v >= 0) & (u < depth.shape[1]) & (v < len(depth))
    valid = inside.copy()
    valid[inside] = depth[v[inside], u[inside]] > 0
    if valid.sum() < _MIN_CELLS:
        return T_cam_obj
    measured = camera.back_project(u[valid], v[valid], depth[v[valid], u[valid]])
    points = correspondences.points[valid]
    errors = correspondences.errors[valid]
    confidences = correspondences.probabilities[valid] / errors
    radius = mesh.radius

    shift = _consensus_shift(measured - transform(T_cam_obj, points), confidences, 0.25 * radius)
    T_cam_obj = pose(t=shift) @ T_cam_obj
    for _ in range(5):
        distances = np.linalg.norm(measured - transform(T_cam_obj, points), axis=1)
        weights = confidences * (distances < 0.5 * radius) / (1 + (distances / errors) ** 2) + 1e-12
        T_cam_obj = _kabsch(points, measured, weights)

    inliers = measured[distances < np.minimum(3 * errors + 0.05 * radius, 0.4 * radius)]
    if len(inliers) < 3 * _MIN_CELLS:
        return T_cam_obj
    thinned = inliers[:: 1 + len(inliers) // 300]
    aligned, motion = icp.align(mesh, T_cam_obj, thinned, rounds=8, enough=radius / 500, share=0.9)
    return aligned if np.abs(motion).max() < radius / 2 else T_cam_obj


def _consensus_shift(shifts: Points, weights: Array, tolerance: float) -> Points:
    """The shift that most points agree on. The object's own pixels do; those of occluders and the floor do not."""
    candidates = shifts[:: 1 + len(shifts) // 64]
    support = (np.linalg.norm(shifts - candidates[:, None], axis=2) < tolerance) @ weights
    return np.asarray(candidates[support.argmax()])


def _kabsch(points: Points, targets: Points, weights: Array) -> Pose:
    """The rigid transform that takes points to their targets, by weighted least squares."""
    centroid = np.average(points, 0, weights)
    target_centroid = np.average(targets, 0, weights)
    R = nearest_rotation(((targets - target_centroid) * weights[:, None]).T @ (points - centroid))
    return pose(R, target_centroid - R @ centroid)
