"""A model's diameter and box, as models_info.json gives them."""

import numpy as np

from posegen.geometry.arrays import MM, Array, Points
from posegen.geometry.mesh import Mesh

_FEW = 5000  # points, for which any centre will do
_TIE = 1e-12  # of the squared diameter: pairs this close to the best may beat it by rounding


def measure(mesh: Mesh) -> dict[str, float]:
    """The diameter and box of models_info.json."""
    low = mesh.bounds[0] / MM
    size = np.ptp(mesh.bounds, axis=0) / MM
    info = {"diameter": _diameter(mesh.vertices, mesh.centre) / MM}
    for kind, values in (("min", low), ("size", size)):
        info |= {f"{kind}_{axis}": float(value) for axis, value in zip("xyz", values, strict=True)}
    return info


def _diameter(points: Points, centre: Array) -> float:
    """The largest distance between two points, exactly, by a search for nearest neighbours.

    About any centre, |a - b|² = 2|a|² + 2|b|² - |a + b|². Give each b a fourth coordinate of sqrt(2R² - 2|b|²), where R
    is the largest |b|. The point farthest from a is then the one nearest to (-a, 0). This stays quick on a ball, where
    every point is one end of a near-diameter.
    """
    from scipy.spatial import KDTree

    end = points[0]
    for _ in range(3):
        distances = np.linalg.norm(points - end, axis=1)
        end = points[distances.argmax()]
    at_least = float(distances.max())
    if not at_least:
        return 0.0
    points = _outer(points, centre, at_least)
    if len(points) > _FEW:
        centre = centre + at_least * _enclosing_centre((points - centre) / at_least)
        points = _outer(points, centre, at_least)
    points = np.unique(points.view("V24")).view(float).reshape(-1, 3)

    offsets = points - centre
    squares = (offsets**2).sum(axis=1)
    tree = KDTree(np.column_stack([offsets, np.sqrt(2 * (squares.max() - squares))]))
    opposites = np.column_stack([-offsets, np.zeros(len(points))])
    bounds = 2 * squares + 2 * squares.max()  # Less the squared distance in the tree, this is |a - b|².
    best = at_least**2
    tie = _TIE * best
    farthest = np.zeros(len(points))
    for batch in np.array_split(np.argsort(-squares), len(points) // 1024 + 1):
        room = bounds[batch[0]] - best + 2 * tie
        if room > 0:
            farthest[batch] = bounds[batch] - tree.query(opposites[batch], distance_upper_bound=room**0.5)[0] ** 2
            best = max(best, farthest[batch].max())

    ends = np.flatnonzero(farthest >= best - tie)
    partners = tree.query_ball_point(opposites[ends], np.sqrt(np.maximum(bounds[ends] - best + 2 * tie, 0)))
    spans = points[ends].repeat([len(found) for found in partners], axis=0) - points[np.concatenate(partners)]
    return float(np.linalg.norm(spans, axis=1).max())


def _outer(points: Points, centre: Array, at_least: float) -> Array:
    """The points that are far enough from the centre to end a diameter of that length."""
    radii = np.linalg.norm(points - centre, axis=1)
    return np.asarray(points[radii + radii.max() >= at_least * (1 - _TIE)])


def _enclosing_centre(points: Points) -> Array:
    """Nearly the centre of the smallest ball around the points. Only the speed of the search depends on it."""
    from scipy.optimize import minimize

    squares = (points**2).sum(axis=1)
    ball = np.zeros(4)  # its centre c, and R² - |c|²
    support: list[int] = []

    def room(ball: Array) -> Array:
        return np.asarray(ball[3] + 2 * points[support] @ ball[:3] - squares[support])

    for _ in range(32):
        outside = squares - 2 * points @ ball[:3] - ball[3]
        if outside.max() < 1e-8:
            break
        support.append(int(outside.argmax()))
        ball = minimize(lambda x: x[:3] @ x[:3] + x[3], ball, constraints={"type": "ineq", "fun": room}, tol=1e-14).x
    return np.nan_to_num(ball[:3])
