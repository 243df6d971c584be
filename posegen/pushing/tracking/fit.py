"""The tracker that knows the object's shape."""

from typing import NamedTuple

import numpy as np

from posegen.geometry import icp, raster
from posegen.geometry.arrays import Points, Pose
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import surface_of
from posegen.geometry.transforms import invert, transform
from posegen.pushing.tracking.tracker import Reading, Tracker

_MIN_POINTS = 12
_MAX_POINTS = 300
# The share of points that ICP heeds. Fewer ignore a mask's outliers, but also a narrow face that alone fixes the pose.
_MOST = 0.8
_NEARLY_ALL = 0.99
_EXACT = 1e-3  # of the model's radius. A fit this close is not tried again.


class _Alignment(NamedTuple):
    """The result of one run of ICP."""

    T_world_obj: Pose
    residual: float  # the points' mean distance from the model, with outliers capped


class Fit(Tracker):
    """Aligns the model to the visible points by ICP, in all six degrees of freedom."""

    def __init__(self, mesh: Mesh, T_world_obj: Pose) -> None:
        super().__init__(mesh, T_world_obj)
        self._first_guess = T_world_obj
        self._residual = 0.0

    def locate(self, reading: Reading) -> Pose | None:
        points = reading.points(_MAX_POINTS)
        if len(points) < _MIN_POINTS:
            return None
        best = self._align(self.T_world_obj, points, _MOST)
        may_be_lost = best.residual > max(1.5 * self._residual, _EXACT * self.mesh.radius)
        if may_be_lost:
            best = min(best, *self._restarts(points, reading), key=lambda alignment: alignment.residual)
        self._residual = best.residual
        return best.T_world_obj

    def _restarts(self, points: Points, reading: Reading) -> list[_Alignment]:
        """Run ICP from other starting poses, until one fits exactly."""
        starts = [self.T_world_obj]
        if self.T_world_obj is not self._first_guess:
            starts.append(self._first_guess)
        starts += [self._behind(start, points, reading) for start in starts]
        alignments = []
        for start in starts:
            coarse = self._align(start, points, _NEARLY_ALL)
            fine = self._align(coarse.T_world_obj, points, _MOST)
            alignments += [coarse, fine]
            if fine.residual < _EXACT * self.mesh.radius:
                break
        return alignments

    def _align(self, start: Pose, points: Points, share: float) -> _Alignment:
        mesh = self.mesh
        T_world_obj, _ = icp.align(mesh, start, points, enough=_EXACT * mesh.radius / 2, share=share)
        distances = surface_of(mesh).distance(transform(invert(T_world_obj), points))
        return _Alignment(T_world_obj, float(np.minimum(distances, mesh.radius / 4).mean()))

    def _behind(self, T_world_obj: Pose, points: Points, reading: Reading) -> Pose:
        """The pose, shifted so that the side which it would show lies about the points."""
        observed = np.median(points, axis=0)
        T_world_obj = self.centred(T_world_obj, observed)
        drawing = raster.draw(self.mesh, reading.T_cam_world @ T_world_obj, reading.camera)
        if not drawing.count:
            return T_world_obj
        v, u = np.nonzero(drawing.inverse_depth)
        points_cam = reading.camera.back_project(u + drawing.x0, v + drawing.y0, 1 / drawing.inverse_depth[v, u])
        rendered = np.median(transform(invert(reading.T_cam_world), points_cam), axis=0)
        return self.centred(T_world_obj, 2 * observed - rendered)
