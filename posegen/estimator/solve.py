"""From the network's points to a pose."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from posegen import icp
from posegen.estimator import crops
from posegen.estimator.checkpoint import Known
from posegen.geometry import Array, back_project, invert, nearest_rotation, pose, transform
from posegen.surface import Surface

_MIN_CELLS = 8
_CELL_CENTRES = np.stack(np.meshgrid(*[np.arange(crops.CELLS)] * 2), -1).reshape(-1, 2)


@dataclass(frozen=True)
class Matches:
    """Pixels of the image, and the points of the model that lie at them."""

    pixels: Array
    points: Array
    errors: Array  # that each point is expected to have, in metres
    chances: Array  # that the pixel is on the object

    @classmethod
    def read(cls, output: Array, A: Array, known: Known) -> "Matches":
        chances = 1 / (1 + np.exp(-np.clip(output[:, 3].astype(float), -30, 30)))
        kept = np.flatnonzero(chances >= min(0.5, np.sort(chances)[-_MIN_CELLS]))
        back = np.linalg.inv(crops.to_pixels(A, crops.CELLS))
        errors = np.exp(np.clip(output[kept, 4].astype(float), -6, 2)) * known.mesh.radius
        points = transform(known.to_metres, output[kept, :3])
        return cls(_CELL_CENTRES[kept] @ back[:2, :2].T + back[:2, 2], points, errors, chances[kept])

    def joined(self, other: "Matches") -> "Matches":
        return Matches(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def misses(self, T_cam_obj: Array, K: Array) -> Array:
        """(N, 2): how far each point lies from its pixel's ray, in metres."""
        moved = transform(T_cam_obj, self.points)
        return np.asarray(moved[:, :2] - back_project(*self.pixels.T, moved[:, 2], K)[:, :2])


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


def refine(T_cam_obj: Array, matches: Matches, K: Array) -> Array | None:
    rays, middle = back_project(*matches.pixels.T, 1.0, K)[:, :2], matches.points.mean(axis=0)
    for _ in range(8):
        moved, centre = transform(T_cam_obj, matches.points), transform(T_cam_obj, middle)
        if not moved[:, 2].min() > 0:
            return None
        flat, scale = moved[:, :2] / moved[:, 2:], centre[2] / matches.errors
        miss = (flat - rays) * scale[:, None]
        weight = np.sqrt(matches.chances / (1 + (miss * miss).sum(axis=1)))[:, None]
        along = np.concatenate([np.broadcast_to(np.eye(2), (len(flat), 2, 2)), -flat[..., None]], axis=2)
        along *= (scale / moved[:, 2])[:, None, None] * weight[..., None]
        jacobian = np.concatenate([along, np.cross((moved - centre)[:, None], along)], axis=2).reshape(-1, 6)
        step = np.linalg.lstsq(jacobian.T @ jacobian, -jacobian.T @ (miss * weight).ravel())[0]
        T_cam_obj = icp.motion(step, centre, 1.0) @ T_cam_obj
        if np.abs(step).max() < 1e-3 * centre[2]:
            break
    return T_cam_obj


def with_depth(T_cam_obj: Array, matches: Matches, depth: Array, K: Array, known: Known) -> Array:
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
    local, centre = transform(invert(T_cam_obj), seen[own][:: 1 + own.sum() // 300]), known.mesh.centre
    numbers = icp.fit(
        lambda numbers: [transform(icp.motion(numbers, centre, radius), local)],
        [_surface(known.mesh)],
        np.zeros(6),
        rounds=8,
        enough=radius / 500,
        share=0.9,
    )[0]
    return T_cam_obj @ invert(icp.motion(numbers, centre, radius)) if np.abs(numbers).max() < radius / 2 else T_cam_obj


_surface = lru_cache(64)(Surface)
