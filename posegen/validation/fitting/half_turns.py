"""Finds a label that is half a turn wrong, where the model's shape fits both ways and only its colours can tell."""

import numpy as np

from posegen.geometry.arrays import Array, Image, Pose
from posegen.geometry.transforms import pose, transform
from posegen.validation.fitting.model import FitModel
from posegen.validation.fitting.window import Evidence

_POINTS = 1500
_FEWEST_POINTS = 20
_SAME_SURFACE = 0.08  # of the radius
_GOOD_AGREEMENT = 0.4
_CLEAR_LEAD = 0.12
_HALF_TURNS = [np.diag(signs) for signs in ((1, -1, -1), (-1, 1, -1), (-1, -1, 1))]


def better_half_turn(model: FitModel, T_cam_obj: Pose, seen: Evidence) -> Pose | None:
    """The pose after half a turn about one of the model's axes, if the depth meets it and the colours agree more."""
    if model.coloured_points is None or seen.rgb is None or seen.depth is None:
        return None
    own, shown = _agreement(model, T_cam_obj, seen)
    best = None
    needed = max(own + _CLEAR_LEAD, _GOOD_AGREEMENT)
    if needed >= 0.9:
        return None
    for R in _HALF_TURNS:
        T_turned = T_cam_obj @ pose(R, model.mesh.centre - R @ model.mesh.centre)
        agreement, count = _agreement(model, T_turned, seen)
        if agreement > needed and count > 0.8 * shown:
            best, needed = T_turned, agreement
    return best


def colour_agreement(colours: Array, pixels: Image) -> float:
    """How well some of a model's colours correlate with the picture's at the same places, from -1 to 1."""
    if len(colours) < _FEWEST_POINTS:
        return 0.0
    own = _hues(colours)
    seen = _hues(pixels)
    return float((own * seen).sum() / (np.linalg.norm(own) * np.linalg.norm(seen) + 0.01 * len(colours)))


def _agreement(model: FitModel, T_cam_obj: Pose, seen: Evidence) -> tuple[float, int]:
    """That of the points which the depth meets, and their number."""
    assert model.coloured_points is not None and seen.rgb is not None and seen.depth is not None
    points, colours = (each[:: max(len(each) // _POINTS, 1)] for each in model.coloured_points)
    points = transform(T_cam_obj, points)
    u, v = np.nan_to_num(seen.camera.project(points)).clip(-1, 1e6).round().astype(int).T
    inside = np.flatnonzero((u >= 0) & (u < seen.camera.width) & (v >= 0) & (v < seen.camera.height))
    shown = inside[np.abs(seen.depth[v[inside], u[inside]] - points[inside, 2]) < _SAME_SURFACE * model.mesh.radius]
    return colour_agreement(colours[shown], seen.rgb[v[shown], u[shown]]), len(shown)


def _hues(colours: Array) -> Array:
    """Light scales all three channels of a point alike, and its colour scales each channel of all points alike."""
    logarithms = np.log(colours + 20.0)
    hues = logarithms - 0.8 * logarithms.mean(axis=1, keepdims=True)
    return np.asarray(hues - hues.mean(axis=0))
