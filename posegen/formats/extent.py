"""A model's diameter and box, as models_info.json gives them."""

import numpy as np

from posegen.geometry import MM, Array
from posegen.mesh import Mesh


def measure(mesh: Mesh) -> dict[str, float]:
    """The diameter and box of models_info.json."""
    low, size = mesh.bounds[0] / MM, np.ptp(mesh.bounds, axis=0) / MM
    box = {f"{kind}_{axis}": float(v[i]) for kind, v in (("min", low), ("size", size)) for i, axis in enumerate("xyz")}
    return {"diameter": _diameter(mesh.vertices) / MM, **box}


def _diameter(points: Array) -> float:
    from scipy.spatial.distance import cdist

    # Only pairs of clusters whose bounding spheres could beat the best so far are compared point by point.
    side = np.ptp(points, axis=0).max() / min(len(points) ** 0.25, 16) + 1e-300
    cells = ((points - points.min(axis=0)) / side).astype(int) @ [1, 32, 1024]
    order = np.argsort(cells)
    clusters = np.split(points[order], np.flatnonzero(np.diff(cells[order])) + 1)
    centres = np.array([cluster.mean(axis=0) for cluster in clusters])
    radii = np.array([np.linalg.norm(c - centre, axis=1).max() for c, centre in zip(clusters, centres, strict=True)])
    bounds, best = np.triu(cdist(centres, centres) + radii + radii[:, None]), 0.0
    for a, b in zip(*np.unravel_index(np.argsort(-bounds, axis=None), bounds.shape), strict=True):
        if bounds[a, b] <= best:
            break
        best = max(best, float(cdist(clusters[a], clusters[b]).max()))
    return best
