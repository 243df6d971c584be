"""A model's colours at points of its surface: whether two poses look alike, and whether one agrees with the picture."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from posegen.geometry.arrays import MM, Array, Points, Pose
from posegen.geometry.masks import window
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import colours_at, corner_weights, sample_surface, surface_of
from posegen.geometry.transforms import transform
from posegen.validation.diagnosing.cases import Case
from posegen.validation.fitting.half_turns import colour_agreement

_SAMPLES = 1500
_SAME_PLACE = 0.02  # of the radius: a polygon that stands for a circle strays less when it is spun
_OTHER_COLOUR = 40  # grey levels


@dataclass(frozen=True)
class Paint:
    """A mesh with coloured points spread over it."""

    mesh: Mesh
    points: Points
    colours: Array | None

    @classmethod
    def of(cls, mesh: Mesh) -> Self:
        """Sample the mesh's surface. The colours are `None` if it has none."""
        points, faces, weights = sample_surface(mesh, _SAMPLES)
        return cls(mesh, points, colours_at(mesh, faces, weights))

    def agreement(self, case: Case, index: int) -> float:
        """How well the colours of the points in sight correlate with the picture's, from -1 to 1, or else 0."""
        frame = case.frame
        comparison = case.comparisons[index]
        if self.colours is None or frame.rgb is None:
            return 0.0
        points = transform(frame.poses[index], self.points)
        u, v = np.nan_to_num(frame.camera.project(points)).clip(-1, 1e6).round().astype(int).T
        height, width = frame.shape
        inside = np.flatnonzero((u >= 0) & (u < width) & (v >= 0) & (v < height))
        if frame.stored_depth is not None:
            z = frame.stored_depth[v[inside], u[inside]] * frame.depth_scale * MM
        else:
            drawn = window(comparison.inverse_depth, *comparison.box[:2], (0, 0, width, height))
            z = 1 / np.maximum(drawn[v[inside], u[inside]], 1e-9)
        shown = inside[np.abs(z - points[inside, 2]) < 0.08 * self.mesh.radius]
        return colour_agreement(self.colours[shown], frame.rgb[v[shown], u[shown]])


def look_alike(a: Paint, b: Paint, T_a: Pose, T_b: Pose) -> bool:
    """Whether two posed models fill the same place with the same colours."""
    points = transform(np.linalg.solve(T_b, T_a), a.points)
    nearest, faces = surface_of(b.mesh).nearest(points)
    if np.linalg.norm(nearest - points, axis=1).max() > _SAME_PLACE * b.mesh.radius:
        return False
    colours = colours_at(b.mesh, faces, corner_weights(b.mesh, faces, nearest))
    if a.colours is None or colours is None:
        return True
    return bool(np.mean(np.abs(colours - a.colours).max(axis=1) > _OTHER_COLOUR) < 0.02)
