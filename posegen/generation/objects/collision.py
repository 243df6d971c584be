"""The convex shapes that stand for a mesh in the physics."""

import numpy as np

from posegen.geometry.arrays import Array, Points

_HULL_POINTS = 64
_MANY_POINTS = 50_000
_MIN_TILT = 0.1  # radians that a pose must withstand to count as stable
_MIN_THICKNESS = 0.004  # of the largest extent: MuJoCo cannot compile a flat mesh


def hull_vertices(points: Points) -> Points:
    """The corners of the convex hull. Of very many points, only those outermost along a fine set of axes count."""
    from scipy.spatial import ConvexHull

    if len(points) > _MANY_POINTS:
        directions = np.random.default_rng(0).normal(size=(16, 64, 3))
        points = points[np.unique([(batch @ points.T).argmax(axis=1) for batch in directions])]
    if len(points) < 5:
        return points
    # Joggling lets qhull take flat sets too; the points returned are the given ones.
    return np.asarray(points[ConvexHull(points - points[0], qhull_options="QJ").vertices])


def reduced_hull(points: Points) -> Points:
    """The corners of a hull of at most 64 of the points. Each is the one farthest outside the hull of those before."""
    from scipy.spatial import ConvexHull

    points = hull_vertices(points)
    axes = np.linalg.eigh(np.cov(points.T))[1].T
    extents = np.ptp(points @ axes.T, axis=0)
    for axis in axes[extents < _MIN_THICKNESS * extents.max()]:
        pad = axis * _MIN_THICKNESS * extents.max() / 2
        points = np.concatenate([points - pad, points + pad])
    centred = points - points.mean(axis=0)
    along_axes = centred @ axes.T
    chosen = list({*along_axes.argmin(axis=0), *along_axes.argmax(axis=0)})
    if len(chosen) < 4:
        others = [index for index in range(len(points)) if index not in chosen]
        chosen += others[: 4 - len(chosen)]
    while len(chosen) < _HULL_POINTS:
        planes = ConvexHull(centred[chosen], qhull_options="QJ").equations
        outside = (centred @ planes[:, :3].T + planes[:, 3]).max(axis=1)
        if outside.max() < 1e-6 * extents.max():
            break
        chosen.append(outside.argmax())
    return np.asarray(points[sorted(chosen)])


def resting_directions(hull: Points) -> Array:
    """The directions of the model that can point down at rest, each with its share of the draws.

    Faces at one height, such as those around a cylinder, count as one pose, and rolling between them as no fall.
    """
    from scipy.spatial import ConvexHull

    centred = hull - hull.mean(axis=0)
    solid = ConvexHull(centred)
    corners = centred[solid.simplices]
    volumes = np.abs(np.linalg.det(corners))
    mass_centre = volumes @ corners.sum(axis=1) / 4 / volumes.sum()
    _, distinct = np.unique(solid.equations[:, :3].round(3) + 0.0, axis=0, return_index=True)
    planes = solid.equations[distinct]
    normals = planes[:, :3]
    heights = -(normals @ mass_centre + planes[:, 3])
    # How far the point under the centre of mass can move within each face before another face cuts it off.
    cosines = normals @ normals.T
    room = (heights - heights[:, None] * cosines) / np.sqrt(np.maximum(1 - cosines**2, 1e-12))
    room[np.abs(cosines) > 1 - 1e-5] = np.inf
    lower = heights < 0.99 * heights[:, None]
    tilts = np.where(room.min(axis=1) > 0, np.arctan(np.where(lower, room, np.inf).min(axis=1) / heights), 0)
    stable = np.flatnonzero(tilts >= min(_MIN_TILT, tilts.max()))
    shares = 1 / (np.abs(heights[stable] / heights[stable, None] - 1) < 0.02).sum(axis=1)
    return np.column_stack([normals[stable], shares / shares.sum()])
