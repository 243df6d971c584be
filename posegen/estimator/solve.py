"""From the network's points to a pose."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from posegen.estimator import crops
from posegen.geometry import icp
from posegen.geometry.arrays import Array
from posegen.geometry.camera import back_project, project, ray
from posegen.geometry.transforms import nearest_rotation, pose, transform
from posegen.runtime.jit import kernel

if TYPE_CHECKING:
    from posegen.estimator.checkpoint import TrainedObject

_MIN_CELLS = 8
_EDGE_WEIGHT = 0.05  # of one edge, beside all the points together, whose errors are far from independent


@dataclass(frozen=True)
class Matches:
    """Pixels of the image, and the points of the model that lie at them."""

    pixels: Array
    points: Array
    errors: Array  # that each point is expected to have, in metres
    chances: Array  # that the pixel is on the object

    @classmethod
    def read(cls, output: Array, A: Array, known: "TrainedObject") -> "Matches":
        chances = 1 / (1 + np.exp(-np.clip(output[:, 3].astype(float), -30, 30)))
        kept = np.flatnonzero(chances >= min(0.5, np.sort(chances)[-_MIN_CELLS]))
        back = np.linalg.inv(crops.to_pixels(A, crops.CELLS))
        errors = np.exp(np.clip(output[kept, 4].astype(float), -6, 2)) * known.mesh.radius
        points = transform(known.to_metres, output[kept, :3])
        return cls(crops.CELL_CENTRES[kept] @ back[:2].T, points, errors, chances[kept])

    def joined(self, other: "Matches") -> "Matches":
        return Matches(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def misses(self, T_cam_obj: Array, K: Array) -> Array:
        """(N, 2): how far each point lies from its pixel's ray, in metres."""
        moved = transform(T_cam_obj, self.points)
        return np.asarray(moved[:, :2] - back_project(self.pixels[:, 0], self.pixels[:, 1], moved[:, 2], K)[:, :2])


@dataclass(frozen=True)
class Edges:
    """Those of the box about an object's visible part."""

    places: Array  # left, top, right and bottom, in pixels
    errors: Array  # expected of each, in metres at the object
    hull: Array  # the model's outermost points


def solve(matches: Matches, K: Array) -> Array | None:
    """PnP-RANSAC, and then a robust fit that trusts each point as far as the network does."""
    tolerance = np.median(matches.errors) / np.ptp(matches.points, axis=0).max() * np.ptp(matches.pixels, axis=0).max()
    try:
        found, turn, shift, _ = cv2.solvePnPRansac(
            matches.points,
            matches.pixels,
            K,
            None,
            iterationsCount=40,
            reprojectionError=max(1.5 * tolerance, 1.0),
            flags=cv2.SOLVEPNP_SQPNP,
        )
    except cv2.error:
        return None
    if not found or not np.isfinite(shift).all():
        return None
    return refine(pose(cv2.Rodrigues(turn)[0], shift.ravel()), matches, K)


def refine(T_cam_obj: Array, matches: Matches, K: Array, box: Edges | None = None) -> Array | None:
    """Robust Gauss-Newton. The box's edges fix the scale far better than the points do, where nothing hides them."""
    points, middle = matches.points, matches.points.mean(axis=0)
    rays = np.column_stack(ray(matches.pixels[:, 0], matches.pixels[:, 1], K))
    for _ in range(8):
        centre = transform(T_cam_obj, middle)
        miss, jacobian = _linearised(transform(T_cam_obj, points), rays, centre, matches.errors)
        weight = np.sqrt(matches.chances / len(miss) / (1 + (miss * miss).sum(axis=1)))[:, None]
        miss, jacobian = (miss * weight).ravel(), (jacobian * weight[..., None]).reshape(-1, 6)
        if box is not None:
            hull = transform(T_cam_obj, box.hull)
            flat, edges = project(hull, K), np.column_stack(ray(box.places[::2], box.places[1::2], K)).repeat(2, axis=0)
            ends = hull[[*flat.argmin(axis=0), *flat.argmax(axis=0)]]
            gap, slope = (part[range(4), [0, 1, 0, 1]] for part in _linearised(ends, edges, centre, box.errors))
            # An object may reach beyond its box, behind something else, but it cannot fall short of it.
            beyond = gap * [-1, -1, 1, 1] > 0
            trust = np.sqrt(_EDGE_WEIGHT / np.where(beyond, (1 + gap * gap / 4) ** 2, np.hypot(1, gap)))
            miss, jacobian = np.append(miss, gap * trust), np.vstack([jacobian, slope * trust[:, None]])
        if not (centre[2] > 0 and np.isfinite(jacobian).all()):
            return None
        step = np.linalg.lstsq(jacobian.T @ jacobian, -jacobian.T @ miss)[0]
        T_cam_obj = icp.motion(step, centre, 1.0) @ T_cam_obj
        if np.abs(step).max() < 1e-3 * centre[2]:
            break
    return T_cam_obj if transform(T_cam_obj, points)[:, 2].min() > 0 else None


@kernel
def _linearised(points: Array, rays: Array, centre: Array, errors: Array) -> tuple[Array, Array]:
    """How far points project from their rays, in expected errors, and its slope with a motion about `centre`."""
    miss, jacobian = np.empty((len(points), 2)), np.zeros((len(points), 2, 6))
    for i in range(len(points)):
        scale, z = centre[2] / errors[i], points[i, 2]
        for axis in range(2):
            miss[i, axis], row = (points[i, axis] / z - rays[i, axis]) * scale, jacobian[i, axis]
            row[axis], row[2] = scale / z, -points[i, axis] * scale / (z * z)
            for a, b, c in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
                row[3 + a] = (points[i, b] - centre[b]) * row[c] - (points[i, c] - centre[c]) * row[b]
    return miss, jacobian


def with_depth(T_cam_obj: Array, matches: Matches, depth: Array, K: Array, known: "TrainedObject") -> Array:
    """Aligns the points to where the depth puts their pixels, and then fits the model's surface to that depth."""
    u, v = matches.pixels.round().astype(int).T
    inside = (u >= 0) & (v >= 0) & (u < depth.shape[1]) & (v < len(depth))
    z = np.where(inside, depth[v * inside, u * inside], 0)
    if (valid := z > 0).sum() < _MIN_CELLS:
        return T_cam_obj
    seen, points, errors = back_project(u[valid], v[valid], z[valid], K), matches.points[valid], matches.errors[valid]
    radius, trust = known.mesh.radius, matches.chances[valid] / errors
    # The object's own pixels agree on one shift of the colour's pose. Those of occluders and the floor do not.
    shifts = seen - transform(T_cam_obj, points)
    tried = shifts[:: 1 + len(shifts) // 64]
    support = (np.linalg.norm(shifts - tried[:, None], axis=2) < 0.25 * radius) @ trust
    T_cam_obj = pose(t=tried[support.argmax()]) @ T_cam_obj
    for _ in range(5):
        miss = np.linalg.norm(seen - transform(T_cam_obj, points), axis=1)
        weight = trust * (miss < 0.5 * radius) / (1 + (miss / errors) ** 2) + 1e-12
        a, b = np.average(points, 0, weight), np.average(seen, 0, weight)
        R = nearest_rotation(((seen - b) * weight[:, None]).T @ (points - a))
        T_cam_obj = pose(R, b - R @ a)
    own = miss < np.minimum(3 * errors + 0.05 * radius, 0.4 * radius)
    if own.sum() < 3 * _MIN_CELLS:
        return T_cam_obj
    thinned = seen[own][:: 1 + own.sum() // 300]
    aligned, numbers = icp.align(known.mesh, T_cam_obj, thinned, rounds=8, enough=radius / 500, share=0.9)
    return aligned if np.abs(numbers).max() < radius / 2 else T_cam_obj
