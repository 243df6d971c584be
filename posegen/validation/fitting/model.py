"""What fitting needs of an object, computed once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posegen.geometry.arrays import Array, Points, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import colours_at, sample_surface
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import rotation_angle, transform

_COLOUR_SAMPLES = 24_000
_PROBES = 200
_SPINS = 720
_PLAIN = 2.0  # grey levels. Colours that vary less are a CAD program's, and say nothing of the part.

ColouredPoints = tuple[Points, Array]


@dataclass(frozen=True, eq=False)
class FitModel:
    """A mesh, its symmetries and its colours."""

    mesh: Mesh
    symmetries: Symmetries
    coloured_points: ColouredPoints | None

    @cached_property
    def probes(self) -> Points:
        """Points spread over the surface, at which two poses are compared."""
        return sample_surface(self.mesh, _PROBES)[0]

    def offsets(self, T_label: Pose, T_fitted: Pose, camera: Camera) -> tuple[float, float, float]:
        """How far the surface moves between two poses, on average: in pixels, in metres, and as an angle.

        A turn that the symmetries make invisible does not count.
        """
        equivalents = T_fitted @ self._symmetric_poses
        turns = np.einsum("ij,sij->s", T_label[:3, :3], equivalents[:, :3, :3])
        T_nearest = equivalents[turns.argmax()]
        before = transform(T_label, self.probes)
        after = transform(T_nearest, self.probes)
        ahead = camera.in_field(before) & camera.in_field(after)
        pixels = np.linalg.norm(camera.project(after[ahead]) - camera.project(before[ahead]), axis=1).mean()
        metres = np.linalg.norm(after - before, axis=1).mean()
        return float(pixels), float(metres), rotation_angle(T_nearest[:3, :3] @ np.linalg.inv(T_label[:3, :3]))

    @cached_property
    def _symmetric_poses(self) -> Array:
        return self.symmetries.sampled(_SPINS // (1 + len(self.symmetries.discrete) // 8))


def coloured_points(mesh: Mesh) -> ColouredPoints | None:
    """Many points of the surface and their colours, unless the mesh has none of its own."""
    if mesh.colours is None and mesh.texture is None:
        return None
    points, faces, weights = sample_surface(mesh, _COLOUR_SAMPLES)
    colours = colours_at(mesh, faces, weights)
    if colours is None or colours.std(axis=0).max() < _PLAIN:
        return None
    return points.astype(np.float32), colours.astype(np.float32)
