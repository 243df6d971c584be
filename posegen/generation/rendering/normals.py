"""The normals that shade a mesh: its file's, or else smooth ones that stop at creases and at a CAD part's facets."""

import math

import numpy as np

from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import unit
from posegen.runtime.jit import kernel

_CREASE = 0.75  # Faces that meet at more than 41 degrees keep a sharp edge.
_CAD_CREASE = math.cos(math.radians(25))
_TANGENT = math.cos(math.radians(8))  # A fillet's first facet meets its plane at less than this.
_COPLANAR = math.cos(math.radians(0.05))
_CAD_SHARE = 0.5  # of the area, in planes of several triangles. A scan has next to none.
_DOMINANT = 4.0  # A plane this many times as large as its neighbour is a true face, and no strip of a curved one.


def shading_normals(mesh: Mesh, faces: Array, generated: bool) -> Array:
    """A unit normal for each corner of `faces`, which are the mesh's in any order and winding.

    A `generated` mesh is one of posegen's own solids, whose facets all stand for curves unless they meet at a crease.
    """
    oriented = Mesh(mesh.vertices - mesh.centre, faces)
    areas = oriented.area_vectors()
    true = unit(areas)
    sizes = np.linalg.norm(areas, axis=1)
    planes = np.zeros(len(faces))
    crease = _CREASE
    if not generated:
        found = _plane_areas(oriented, true, sizes)
        if sizes[found > 0].sum() > _CAD_SHARE * sizes.sum():
            planes = found
            crease = _CAD_CREASE
    welded = oriented.welded_faces().ravel()
    around = np.argsort(welded, kind="stable")
    normals = unit(_smooth(around, welded[around], areas, true, planes, np.maximum(planes, sizes), crease))
    if mesh.corner_normals is None:
        return normals

    given = unit(reordered(mesh.corner_normals, mesh.faces, faces).astype(float))
    cosines = np.einsum("fcj,fj->fc", given, true).ravel()
    given = given.reshape(-1, 3) * np.sign(cosines)[:, None]
    # Many exporters average normals across sharp edges. No normal of such a vertex is of use.
    averaged = (np.abs(cosines) < _CREASE) & given.any(axis=1) & (sizes.repeat(3) > 0)
    followed = given.any(axis=1) & ~np.isin(welded, welded[averaged])
    normals[followed] = given[followed]
    return normals


def reordered(values: Array, old: Array, new: Array) -> Array:
    """Values at the corners of the `old` faces, for the same faces in a `new` order and winding."""
    old_rows, new_rows = (np.lexsort(np.sort(faces).T)[:, None] for faces in (old, new))
    out = np.empty_like(values)
    out[new_rows, np.argsort(new)[new_rows[:, 0]]] = values[old_rows, np.argsort(old)[old_rows[:, 0]]]
    return out


def _plane_areas(mesh: Mesh, normals: Array, sizes: Array) -> Array:
    """For each face, the area of the flat patch that it is in, or 0 if no neighbour lies in its plane."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = mesh.welded_edges().view(np.int64).ravel()
    order = np.argsort(edges, kind="stable")
    shared = np.flatnonzero(np.diff(edges[order]) == 0)
    pairs = np.stack([order[shared], order[shared + 1]]) // 3
    pairs = pairs[:, np.abs(np.einsum("ij,ij->i", normals[pairs[0]], normals[pairs[1]])) > _COPLANAR]
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(sizes), len(sizes)))
    patch = connected_components(graph, directed=False)[1]
    return np.asarray((np.bincount(patch, sizes) * (np.bincount(patch) > 1))[patch])


@kernel
def _smooth(
    corners: Array, vertex: Array, areas: Array, normals: Array, planes: Array, extents: Array, crease: float
) -> Array:
    """Per corner, the summed area vectors of like-facing faces at its vertex. `corners` come grouped by `vertex`.

    `extents` are the areas of the faces' `planes`, or their own where they are in none.
    """
    out = np.zeros((len(corners), 3))
    start = 0
    while start < len(corners):
        stop = start
        while stop < len(corners) and vertex[stop] == vertex[start]:
            stop += 1
        for i in range(start, stop):
            a = corners[i] // 3
            # A fan of thousands of faces would cost its square; the nearest in the list are neighbours in space.
            for j in range(max(start, i - 128), min(stop, i + 128)):
                b = corners[j] // 3
                if planes[a] > _DOMINANT * extents[b]:
                    continue
                least = _TANGENT if planes[b] > _DOMINANT * extents[a] else crease
                cosine = normals[a, 0] * normals[b, 0] + normals[a, 1] * normals[b, 1] + normals[a, 2] * normals[b, 2]
                if abs(cosine) > least:
                    for axis in range(3):
                        out[corners[i], axis] += areas[b, axis] * np.sign(cosine)
        start = stop
    return out
