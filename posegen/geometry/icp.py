"""Fits a few numbers so that measured points come to lie on known surfaces."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import Surface, surface_of
from posegen.geometry.transforms import invert, pose, rotation, transform


def fit(
    place: Callable[[Array], list[Array]],
    surfaces: Sequence[Surface],
    start: Array,
    rounds: int = 25,
    enough: float = 0.0,
    share: float = 0.8,
) -> tuple[Array, float]:
    """Robust point-to-plane ICP. `place` puts each surface's points in its frame, given the numbers.

    Returns the numbers and the points' typical distance from the surfaces. Directions that the points cannot
    tell, such as a cylinder's spin, stay as they started. The typical distance is that which holds `share` of the
    points, and it stops early once that is under `enough`.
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
        typical = float(np.quantile(distance, share))
        if round_ == rounds or not enough <= typical < 0.98 * history[-3]:  # It has stopped getting better.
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


def align(mesh: Mesh, T_obj: Array, points: Array, **options: Any) -> tuple[Array, Array]:
    """The pose near `T_obj` at which the mesh holds the points, and the `motion` to it. Options are `fit`'s."""
    local = transform(invert(T_obj), points)

    def place(numbers: Array) -> list[Array]:
        return [transform(motion(numbers, mesh.centre, mesh.radius), local)]

    numbers = fit(place, [surface_of(mesh)], np.zeros(6), **options)[0]
    return T_obj @ invert(motion(numbers, mesh.centre, mesh.radius)), numbers


def motion(numbers: Array, centre: Array, size: float) -> Array:
    """The similarity about `centre` of a shift, a turn and an optional stretch, each as metres moved at `size`."""
    turn = numbers[3:6] / size
    linear = rotation(turn, float(np.linalg.norm(turn))) * (
        np.exp(np.clip(numbers[6] / size, -9, 9)) if len(numbers) > 6 else 1
    )
    return pose(linear, centre + numbers[:3] - linear @ centre)
