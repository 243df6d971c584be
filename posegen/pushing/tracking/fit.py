"""Fits the known shape to the visible points, in all six degrees of freedom."""

import numpy as np

from posegen.geometry import icp, raster
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera, back_project
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import surface_of
from posegen.geometry.transforms import invert, transform
from posegen.pushing.tracking.tracker import Reading, Tracker

_MIN_POINTS, _MAX_POINTS = 12, 300
# The share of points that a fit heeds. Fewer ignore a mask's strays, but also a narrow face that alone fixes the pose.
_MOST, _NEARLY_ALL = 0.8, 0.99
_EXACT = 1e-3  # of the model's radius. A fit this close is not tried again.


class Fit(Tracker):
    def __init__(self, mesh: Mesh, T_world_obj: Array) -> None:
        super().__init__(mesh, T_world_obj)
        self._first, self._residual = T_world_obj, 0.0

    def locate(self, reading: Reading) -> Array | None:
        points = reading.points(_MAX_POINTS)
        if len(points) < _MIN_POINTS:
            return None
        fits = [self._refined(self.T_world_obj, points, _MOST)]
        if fits[0][0] > max(1.5 * self._residual, _EXACT * self.mesh.radius):  # It may have lost its grip.
            starts = [self.T_world_obj] if self.T_world_obj is self._first else [self.T_world_obj, self._first]
            for start in (*starts, *(self._behind(start, points, reading) for start in starts)):
                fits.append(self._refined(start, points, _NEARLY_ALL))
                fits.append(self._refined(fits[-1][1], points, _MOST))
                if fits[-1][0] < _EXACT * self.mesh.radius:
                    break
        self._residual, found = min(fits, key=lambda fit: fit[0])
        return found

    def _refined(self, T_world_obj: Array, points: Array, share: float) -> tuple[float, Array]:
        """The points' mean distance, with strays capped, and the pose."""
        mesh = self.mesh
        found = icp.align(mesh, T_world_obj, points, enough=_EXACT * mesh.radius / 2, share=share)[0]
        distances = surface_of(mesh).distance(transform(invert(found), points))
        return float(np.minimum(distances, mesh.radius / 4).mean()), found

    def _behind(self, T_world_obj: Array, points: Array, reading: Reading) -> Array:
        """The pose, shifted so that the side which it would show lies about the points."""
        seen = np.median(points, axis=0)
        T_world_obj, camera = self.centred(T_world_obj, seen), Camera(reading.K, *reading.depth.shape[::-1])
        drawing = raster.draw(self.mesh, reading.T_cam_world @ T_world_obj, camera)
        if not drawing.count:
            return T_world_obj
        v, u = np.nonzero(drawing.inverse_depth)
        shown = back_project(u + drawing.x0, v + drawing.y0, 1 / drawing.inverse_depth[v, u], reading.K)
        return self.centred(T_world_obj, 2 * seen - np.median(transform(invert(reading.T_cam_world), shown), axis=0))
