"""Finds the faces whose back can never be seen, which the renderer may then cull.

Winding is not trusted: scans have flipped and self-intersecting faces. A face of a closed shell has the shell's
inside on exactly one side, unless another face cuts through it, and counting crossings along a ray says which.
"""

import numpy as np

from posegen.formats.meshes.polygons import positions_in_runs
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh, morton_order
from posegen.geometry.transforms import rotation
from posegen.runtime.jit import kernel

_OBLIQUE = rotation([0.318, 0.771, 0.552], 1.093)  # No ray then runs along a CAD part's edges.
_MAX_NEIGHBOURS = 8000  # Mean candidates per face past which the search costs more than culling saves.
_GRAZE = 1e-7


def outward_faces(mesh: Mesh, solid: bool = False) -> tuple[Array, int]:
    """The mesh's faces, and how many at their start are certain to be wound outwards.

    Within each of the two groups, neighbours in the list are neighbours in space. A `solid` mesh is taken on trust.
    """
    if solid:
        faces = mesh.faces
        certain = np.ones(len(faces), bool)
    else:
        faces, certain = _orient(mesh)
    order = morton_order(mesh.vertices[faces].mean(axis=1))
    order = order[np.argsort(~certain[order], kind="stable")]
    return faces[order], int(certain.sum())


def _shells(welded: Array, vertex_count: int) -> tuple[Array, Array]:
    """The connected shell that each face belongs to, and the indices of the faces whose shell is closed."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = np.sort(np.stack([welded, np.roll(welded, 1, axis=1)], axis=-1).reshape(-1, 2))
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(vertex_count, vertex_count))
    shell_of_vertex = connected_components(graph, directed=False)[1]
    _, first, uses = np.unique(edges.view(np.int64), return_index=True, return_counts=True)
    rims = edges[first[uses != 2]]
    open_shells = shell_of_vertex[rims[rims[:, 0] != rims[:, 1], 0]]
    shell = shell_of_vertex[welded[:, 0]].astype(np.int64)
    return shell, np.flatnonzero(~np.isin(shell, open_shells))


def _orient(mesh: Mesh) -> tuple[Array, Array]:
    """The faces, wound outwards where that is certain, and for which of them it is."""
    welded = mesh.welded_faces()
    shell, closed = _shells(welded, len(mesh.vertices))
    triangles = ((mesh.vertices - mesh.centre) / mesh.radius @ _OBLIQUE)[welded]
    order = closed[np.argsort(triangles[closed, :, 0].min(axis=1), kind="stable")]
    low = triangles[order].min(axis=1).T.copy()
    high = triangles[order].max(axis=1).T.copy()
    ends = np.searchsorted(low[0], high[0], "right")
    faces = mesh.faces.copy()
    certain = np.zeros(len(welded), bool)
    if len(order) and (ends - np.arange(len(order))).mean() <= _MAX_NEIGHBOURS:
        bands = _bands(low[1], high[1], ends)
        inside_above, doubtful = _sweep(triangles[order], welded[order], shell[order], low, high, *bands)
        upward = (mesh.area_vectors() @ _OBLIQUE)[order, 2] > 0
        certain[order] = ~doubtful
        flipped = order[~doubtful & (upward == inside_above)]
        faces[flipped] = faces[flipped, ::-1]
    return faces, certain


def _bands(low_y: Array, high_y: Array, ends: Array) -> tuple[Array, Array, Array]:
    """List the faces in bands of y a few faces high, so that each meets only its neighbours.

    For each entry: its face, the end of the later entries of its band that overlap it in x, and whether the face
    starts in that band.
    """
    height = max(2 * (high_y - low_y).mean(), 1e-6)
    first, last = (((y - low_y.min()) / height).astype(np.int64) for y in (low_y, high_y))
    members = np.repeat(np.arange(len(first)), last - first + 1)
    bands = first[members] + positions_in_runs(last - first + 1)
    keys = np.sort(bands * len(first) + members)
    bands, members = np.divmod(keys, len(first))
    return members, np.searchsorted(keys, bands * len(first) + ends[members]), bands == first[members]


@kernel
def _sweep(
    triangles: Array, faces: Array, shell: Array, low: Array, high: Array, members: Array, ends: Array, starts: Array
) -> tuple[Array, Array]:
    """Visit the pairs of one shell that overlap in x and y, each in the first band that it shares."""
    inside_above, doubtful = np.zeros(len(faces), np.bool_), np.zeros(len(faces), np.bool_)
    centres = (triangles[:, 0] + triangles[:, 1] + triangles[:, 2]) / 3
    for entry, i in enumerate(members):
        for other in range(entry + 1, ends[entry]):
            j = members[other]
            if not (starts[entry] | starts[other]):
                continue
            if (low[1, j] > high[1, i]) | (high[1, j] < low[1, i]) or shell[i] != shell[j]:
                continue
            touching = low[2, j] <= high[2, i] and high[2, j] >= low[2, i]
            for a, b in ((i, j), (j, i)):
                start = _point(centres[a])
                margin, along = _hit(start, (0.0, 0.0, 1.0), triangles[b])
                if margin > _GRAZE and along > _GRAZE:
                    inside_above[a] = not inside_above[a]
                elif margin > -_GRAZE and along > -_GRAZE:
                    doubtful[a] = True
                for corner in range(3 if touching else 0):
                    p, q = faces[a, corner], faces[a, corner - 1]
                    x, y, z = faces[b, 0], faces[b, 1], faces[b, 2]
                    if (p != x) & (p != y) & (p != z) & (q != x) & (q != y) & (q != z):
                        start = _point(triangles[a, corner])
                        margin, along = _hit(start, _minus(_point(triangles[a, corner - 1]), start), triangles[b])
                        if margin > -_GRAZE and -_GRAZE < along < 1 + _GRAZE:
                            doubtful[a] = doubtful[b] = True
    return inside_above, doubtful


Point = tuple[float, float, float]


@kernel
def _hit(start: Point, direction: Point, triangle: Array) -> tuple[float, float]:
    """Where a line meets a triangle's plane: the least barycentric coordinate, and the multiple of `direction`."""
    a = _point(triangle[0])
    ab, ac, offset = _minus(_point(triangle[1]), a), _minus(_point(triangle[2]), a), _minus(start, a)
    volume = _triple(direction, ac, ab)
    u, v = _triple(direction, ac, offset) / volume, _triple(offset, ab, direction) / volume
    return (min(u, v, 1 - u - v), _triple(offset, ab, ac) / volume) if volume else (-1.0, 0.0)


@kernel
def _point(row: Array) -> Point:
    return row[0], row[1], row[2]


@kernel
def _minus(a: Point, b: Point) -> Point:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def _triple(a: Point, b: Point, c: Point) -> float:
    return (a[1] * b[2] - a[2] * b[1]) * c[0] + (a[2] * b[0] - a[0] * b[2]) * c[1] + (a[0] * b[1] - a[1] * b[0]) * c[2]
