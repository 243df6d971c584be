"""Fits a few numbers so that the points seen in the depth lie on their models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from posegen.formats.masks import Mask
from posegen.geometry import MM, Array, back_project, pose, rotation
from posegen.surface import Surface
from posegen.validation.faults.hypothesis import Case


@dataclass(frozen=True)
class Sighting:
    """Pixels of one instance, with their depth."""

    obj_id: int
    surface: Surface
    T_cam_obj: Array
    K: Array
    u: Array
    v: Array
    depth: Array

    def points(self, K: Array | None = None) -> Array:
        return back_project(self.u, self.v, self.depth, self.K if K is None else K)

    def in_model(self, points_cam: Array) -> Array:
        return np.asarray((points_cam - self.T_cam_obj[:3, 3]) @ self.T_cam_obj[:3, :3])


def sightings(case: Case, instances: Sequence[int] | None = None, points: int = 250) -> list[Sighting]:
    """With at most so many `points` of each instance."""
    frame, found = case.frame, []
    if frame.stored_depth is None:
        return []
    for index in (index for index in case.drawable if instances is None or index in instances):
        mask: Mask = (
            frame.visible_masks[index] if frame.visible_masks else case.comparisons[index].drawn_mask(frame.shape)
        )
        # Outline pixels may be the background's in data whose masks and depth are sampled apart.
        core = np.zeros_like(mask.crop)
        core[1:-1, 1:-1] = (
            mask.crop[1:-1, 1:-1] & mask.crop[2:, 2:] & mask.crop[:-2, :-2] & mask.crop[2:, :-2] & mask.crop[:-2, 2:]
        )
        v, u = np.nonzero(core & (frame.stored_depth[mask.slices] > 0))
        if len(u) >= 30:
            pick = np.random.default_rng(0).permutation(len(u))[:points]
            u, v = u[pick] + mask.x0, v[pick] + mask.y0
            depth = frame.stored_depth[v, u] * frame.depth_scale * MM
            surface = _surface(case.models[frame.obj_ids[index]])
            found.append(Sighting(frame.obj_ids[index], surface, frame.poses[index], frame.K, u + 0.0, v + 0.0, depth))
    return found


def fit(
    place: Callable[[Array], list[Array]], surfaces: Sequence[Surface], start: Array, rounds: int = 25
) -> tuple[Array, float]:
    """Robust point-to-plane ICP. `place` puts each surface's points in its frame, given the numbers.

    Returns the numbers and the points' typical distance from the surfaces. Directions that the points cannot
    tell, such as a cylinder's spin, stay as they started.
    """
    numbers, history = np.array(start, float), [np.inf] * 3
    for round_ in range(rounds + 1):
        groups = place(numbers)
        nearest = [surface.nearest(points) for surface, points in zip(surfaces, groups, strict=True)]
        points, targets = np.concatenate(groups), np.concatenate([found for found, _ in nearest])
        normals = np.concatenate(
            [surface.normals[faces] for surface, (_, faces) in zip(surfaces, nearest, strict=True)]
        )
        distance = np.linalg.norm(points - targets, axis=1)
        # Beyond an edge, the way back to the surface is not the face's normal.
        normals = np.where(distance[:, None] > 1e-7, (points - targets) / np.maximum(distance, 1e-7)[:, None], normals)
        typical = float(np.quantile(distance, 0.8))
        if round_ == rounds or not typical < 0.98 * history[-3]:  # It has stopped getting better.
            break
        history.append(typical)
        steps = [np.concatenate(place(numbers + 1e-6 * step)) - points for step in np.eye(len(numbers))]
        weight = 1 / np.hypot(1, distance / (2 * typical + 1e-9)) ** 2
        jacobian = np.stack([(step * normals).sum(axis=1) * 1e6 for step in steps], axis=1) * weight[:, None]
        change = np.linalg.lstsq(jacobian, -((points - targets) * normals).sum(axis=1) * weight, rcond=2e-3)[0]
        numbers += change
        if np.abs(jacobian @ change).max() < 1e-3 * typical + 1e-9:
            break
    return numbers, float(np.minimum(distance, 3 * typical).mean()) + 1e-9


def motion(numbers: Array, centre: Array, size: float) -> Array:
    """The similarity about `centre` of a shift, a turn and an optional stretch, each as metres moved at `size`."""
    turn = numbers[3:6] / size
    linear = rotation(turn, float(np.linalg.norm(turn))) * (
        np.exp(np.clip(numbers[6] / size, -9, 9)) if len(numbers) > 6 else 1
    )
    return pose(linear, centre + numbers[:3] - linear @ centre)


_surface = lru_cache(32)(Surface)
