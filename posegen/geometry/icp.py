"""Point-to-plane ICP over a parameter vector."""

from collections.abc import Callable, Sequence

import numpy as np

from posegen.geometry.arrays import Array, Points, Pose
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import Surface, surface_of
from posegen.geometry.transforms import invert, pose, rotation, transform

_ROUNDS = 25
_SHARE = 0.8


def fit(
    place: Callable[[Array], list[Points]],
    surfaces: Sequence[Surface],
    start: Array,
    rounds: int = _ROUNDS,
    enough: float = 0.0,
    share: float = _SHARE,
) -> tuple[Array, float]:
    """Find the parameters that bring measured points onto known surfaces, by robust point-to-plane ICP.

    Directions that the points cannot tell, such as a cylinder's spin, stay as they started.

    Args:
        place: Given the parameters, it puts each surface's points in that surface's frame.
        start: The first parameters.
        rounds: The most steps to take.
        enough: Stop once the typical distance of the points from the surfaces is under this.
        share: The quantile of the distances that counts as typical. Points far beyond it have little weight.

    Returns:
        The parameters, and the points' mean distance with outliers capped.
    """
    parameters = np.array(start, float)
    history = [np.inf] * 3
    for round_ in range(rounds + 1):
        groups = place(parameters)
        points = np.concatenate(groups)
        targets, normals = closest_points(surfaces, groups)
        offsets = points - targets
        distances = np.linalg.norm(offsets, axis=1)
        # Beyond an edge, the way back to the surface is not the face's normal.
        normals = np.where(distances[:, None] > 1e-7, offsets / np.maximum(distances, 1e-7)[:, None], normals)
        typical = float(np.quantile(distances, share))
        improving = typical < 0.98 * history[-3]
        if round_ == rounds or typical < enough or not improving:
            break
        history.append(typical)

        weights = 1 / np.hypot(1, distances / (2 * typical + 1e-9)) ** 2
        moves = [np.concatenate(place(parameters + 1e-6 * axis)) - points for axis in np.eye(len(parameters))]
        jacobian = np.stack([(move * normals).sum(axis=1) * 1e6 for move in moves], axis=1) * weights[:, None]
        step = plane_step(jacobian, -offsets, normals, 2e-3, weights)
        parameters += step
        if np.abs(jacobian @ step).max() < 1e-3 * typical + 1e-9:
            break
    return parameters, float(np.minimum(distances, 3 * typical).mean()) + 1e-9


def align(
    mesh: Mesh, T_obj: Pose, points: Points, *, rounds: int = _ROUNDS, enough: float = 0.0, share: float = _SHARE
) -> tuple[Pose, Array]:
    """Find the pose near `T_obj` at which the points lie on the mesh, and the parameters of the `motion` to it.

    The keywords are those of `fit`.
    """
    points_obj = transform(invert(T_obj), points)

    def place(parameters: Array) -> list[Points]:
        return [transform(motion(parameters, mesh.centre, mesh.radius), points_obj)]

    parameters, _ = fit(place, [surface_of(mesh)], np.zeros(6), rounds, enough, share)
    return T_obj @ invert(motion(parameters, mesh.centre, mesh.radius)), parameters


def motion(parameters: Array, centre: Points, size: float) -> Array:
    """The similarity about `centre` of a translation, a rotation vector and an optional seventh value for scale.

    Each parameter counts the metres by which it moves a point that lies `size` from the centre.
    """
    rotation_vector = parameters[3:6] / size
    linear = rotation(rotation_vector, float(np.linalg.norm(rotation_vector)))
    if len(parameters) > 6:
        linear = linear * np.exp(np.clip(parameters[6] / size, -9, 9))
    return pose(linear, centre + parameters[:3] - linear @ centre)


def plane_step(jacobian: Array, gaps: Points, normals: Points, rcond: float, weights: Array | float = 1.0) -> Array:
    """The least-squares step that closes the gaps along their normals. The Jacobian has the weights applied.

    A direction whose singular value is under `rcond` times the largest is left alone.
    """
    return np.asarray(np.linalg.lstsq(jacobian, (gaps * normals).sum(axis=1) * weights, rcond=rcond)[0])


def closest_points(surfaces: Sequence[Surface], groups: list[Points]) -> tuple[Points, Array]:
    """For all groups together, the closest point of each one's surface and the normal there."""
    targets = []
    normals = []
    for surface, points in zip(surfaces, groups, strict=True):
        closest, faces = surface.nearest(points)
        targets.append(closest)
        normals.append(surface.normals[faces])
    return np.concatenate(targets), np.concatenate(normals)
