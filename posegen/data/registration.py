"""Registers one camera's depth into another, as a depth camera's own software does."""

import numpy as np

from posegen.geometry import raster
from posegen.geometry.arrays import Array, Depth, Points, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.lens_raster import NO_DEPTH
from posegen.geometry.masks import window
from posegen.geometry.mesh import Mesh

_STEEPEST = 8  # Neighbours whose ranges differ by more times their spacing, at 83 degrees, lie on different surfaces.


def register(depth: Depth, source: Camera, camera: Camera, T_cam_source: Pose) -> Depth:
    """z in `camera` of the surfaces that the depth shows, and 0 wherever `source` could not see."""
    u, v = np.arange(source.width), np.arange(source.height)[:, None]
    points = source.back_project(u, v, depth).reshape(-1, 3)
    faces = _surface(points, source.directions(u, v).reshape(-1, 3), depth.shape)
    registered = np.zeros((camera.height, camera.width), np.float32)
    if len(faces):
        used, faces = np.unique(faces, return_inverse=True)
        drawing = raster.draw(Mesh(points[used], faces.reshape(-1, 3)), T_cam_source, camera)
        inverse = window(drawing.inverse_depth, drawing.x0, drawing.y0, (0, 0, camera.width, camera.height))
        np.divide(1, inverse, out=registered, where=(inverse > 0) & (inverse < NO_DEPTH))
    return registered


def _surface(points: Points, rays: Points, shape: tuple[int, ...]) -> Array:
    """The triangles between neighbouring pixels that have depth, and no jump in it."""
    grid = np.arange(len(points), dtype=np.int32).reshape(shape)
    a, b, c, d = (corner.ravel() for corner in (grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]))
    ranges = np.linalg.norm(points, axis=1)

    def joined(p: Array, q: Array) -> Array:
        spacing = np.minimum(ranges[p], ranges[q]) * np.linalg.norm(rays[p] - rays[q], axis=1)
        return np.asarray(np.abs(ranges[p] - ranges[q]) < _STEEPEST * spacing)

    diagonal = joined(b, c)
    upper = np.column_stack([a, b, c])[diagonal & joined(a, b) & joined(a, c)]
    lower = np.column_stack([d, c, b])[diagonal & joined(d, b) & joined(d, c)]
    return np.concatenate([upper, lower])
