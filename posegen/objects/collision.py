"""The convex shapes that stand for a mesh in the physics."""

import numpy as np

from posegen.formats.models import hull_vertices
from posegen.geometry import Array

_HULL_POINTS = 64
_MIN_THICKNESS = 0.004  # of the largest extent: MuJoCo cannot compile a flat mesh


def reduced_hull(points: Array) -> Array:
    """At most 64 of the points: each is the one farthest outside the hull of those before."""
    from scipy.spatial import ConvexHull

    points = hull_vertices(points)
    axes = np.linalg.eigh(np.cov(points.T))[1].T
    extents = np.ptp(points @ axes.T, axis=0)
    for axis in axes[extents < _MIN_THICKNESS * extents.max()]:
        pad = axis * _MIN_THICKNESS * extents.max() / 2
        points = np.concatenate([points - pad, points + pad])
    centred = points - points.mean(axis=0)
    chosen = list({*(centred @ axes.T).argmin(axis=0), *(centred @ axes.T).argmax(axis=0)})
    chosen += [index for index in range(len(points)) if index not in chosen][: max(4 - len(chosen), 0)]
    while len(chosen) < _HULL_POINTS:
        planes = ConvexHull(centred[chosen], qhull_options="QJ").equations
        outside = (centred @ planes[:, :3].T + planes[:, 3]).max(axis=1)
        if outside.max() < 1e-6 * extents.max():
            break
        chosen.append(outside.argmax())
    return np.asarray(points[sorted(chosen)])
