"""A coarse copy of a mesh, for what needs only its rough shape: shadows, outlines and resemblance."""

from dataclasses import dataclass

import numpy as np

from posegen.geometry.arrays import Array, Points
from posegen.geometry.mesh import Mesh

_CELLS = 22  # across the bounding sphere
_MAX_FACES = 2000  # A mesh with no more is kept as it is.


@dataclass(frozen=True)
class CoarseMesh:
    """Its vertices are float32, and relative to the centre of the mesh that it stands for."""

    centre: Array
    vertices: Points
    faces: Array
    error: float  # how far the surface may have moved


def coarse_mesh(mesh: Mesh) -> CoarseMesh:
    """Weld the vertices and, in a mesh of many faces, merge those in each cell of a grid."""
    centred = Mesh(mesh.vertices - mesh.centre, mesh.faces)
    used, faces = np.unique(centred.welded_faces(), return_inverse=True)
    vertices = centred.vertices[used]
    faces = faces.reshape(-1, 3)
    cell = 0.0
    if len(faces) > _MAX_FACES:
        cell = 2 * centred.radius / _CELLS
        cells = np.floor(vertices / cell).astype(np.int64) @ [1, 1 << 10, 1 << 20]
        _, group, members = np.unique(cells, return_inverse=True, return_counts=True)
        vertices = np.stack([np.bincount(group, axis) for axis in vertices.T], axis=1) / members[:, None]
        faces = np.sort(group[faces], axis=1)
        has_area = (faces[:, 0] != faces[:, 1]) & (faces[:, 1] != faces[:, 2])
        faces = np.unique(faces[has_area], axis=0)
    return CoarseMesh(mesh.centre, vertices.astype(np.float32), faces.astype(np.int32), cell / 2)


def outline_of(mesh: Mesh) -> Points:
    """A few points whose convex hull is nearly the mesh's."""
    return np.asarray(coarse_mesh(mesh).vertices + mesh.centre)
