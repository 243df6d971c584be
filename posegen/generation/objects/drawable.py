"""Lays a mesh out for the renderer, once: smooth normals, each face's own plane, and a coarse copy for shadows."""

from dataclasses import dataclass

import numpy as np

from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh, morton_order
from posegen.geometry.transforms import unit
from posegen.runtime.jit import kernel

# The last three describe the face that ends at this vertex, which is where GL takes a face's flat values from.
VERTEX = np.dtype(
    [
        ("position", "f4", 3),
        ("normal", "f4", 3),
        ("uv", "f4", 2),
        ("colour", "u1", 4),
        ("face_normal", "f4", 3),
        ("first", "f4", 3),
        ("second", "f4", 3),
    ]
)
_CREASE_COSINE = 0.75  # Faces that meet at more than 41 degrees keep a sharp edge.
_PROXY_CELLS = 22
_PROXY_FACES = 2000


@dataclass(frozen=True, eq=False)
class Drawable:
    """Positions are relative to `centre`, so that a far origin costs no float32 precision."""

    centre: Array
    half: Array  # of the box about `centre`
    vertices: Array  # of type VERTEX
    faces: Array
    one_sided: int  # This many faces come first, and may be culled.
    proxy_vertices: Array
    proxy_faces: Array
    proxy_error: float
    has_colours: bool
    texture: Array | None = None


def make_drawable(mesh: Mesh, faces: Array, one_sided: Array) -> Drawable:
    """`faces` are the mesh's, wound outwards wherever `one_sided` is set."""
    order = morton_order(mesh.vertices[faces].mean(axis=1))
    order = order[np.argsort(~one_sided[order], kind="stable")]
    oriented = Mesh(mesh.vertices - mesh.centre, faces[order])
    areas, welded = oriented.area_vectors(), oriented.welded_faces().ravel()

    corners = np.zeros(len(welded), VERTEX)
    source = oriented.faces.ravel()
    corners["position"] = oriented.vertices[source]
    around = np.argsort(welded, kind="stable")
    corners["normal"] = unit(_corner_normals(around, welded[around], areas, unit(areas))).round(3) + 0.0
    corners["colour"] = 255
    if mesh.texture is not None and mesh.uv is not None:
        corners["uv"] = mesh.uv[source]
    elif mesh.colours is not None:
        corners["colour"][:, :3] = mesh.colours[source]
    _, first, same = np.unique(corners.view(f"V{VERTEX.itemsize}"), return_index=True, return_inverse=True)
    owned, shared = _own_last_corners(same.reshape(-1, 3), len(first))
    vertices = corners[first[shared]]
    vertices["face_normal"][owned[:, 2]] = unit(areas)
    vertices["first"][owned[:, 2]] = vertices["position"][owned[:, 0]]
    vertices["second"][owned[:, 2]] = vertices["position"][owned[:, 1]]

    return Drawable(
        mesh.centre,
        np.ptp(mesh.bounds, axis=0) / 2,
        vertices,
        owned,
        int(one_sided.sum()),
        *_proxy(Mesh(oriented.vertices, welded.reshape(-1, 3))),
        mesh.colours is not None or mesh.texture is not None,
        mesh.texture,
    )


def solid_drawable(mesh: Mesh) -> Drawable:
    """For a mesh known to be closed and wound outwards."""
    return make_drawable(mesh, mesh.faces, np.ones(len(mesh.faces), bool))


def _proxy(mesh: Mesh) -> tuple[Array, Array, float]:
    """Vertices merged on a grid, and how far the surface may have moved."""
    cell = 2 * mesh.radius / _PROXY_CELLS if len(mesh.faces) > _PROXY_FACES else 0.0
    used, faces = np.unique(mesh.faces, return_inverse=True)
    vertices, faces = mesh.vertices[used], faces.reshape(-1, 3)
    if cell:
        cells = np.floor(vertices / cell).astype(np.int64) @ [1, 1 << 10, 1 << 20]
        _, group, members = np.unique(cells, return_inverse=True, return_counts=True)
        vertices = np.stack([np.bincount(group, axis) for axis in vertices.T], axis=1) / members[:, None]
        faces = np.sort(group[faces], axis=1)
        faces = np.unique(faces[(faces[:, 0] != faces[:, 1]) & (faces[:, 1] != faces[:, 2])], axis=0)
    return vertices.astype(np.float32), faces.astype(np.int32), cell / 2


@kernel
def _corner_normals(corners: Array, vertex: Array, areas: Array, normals: Array) -> Array:
    """Per corner, the summed area vectors of like-facing faces at its vertex. `corners` come grouped by `vertex`."""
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
                cosine = normals[a, 0] * normals[b, 0] + normals[a, 1] * normals[b, 1] + normals[a, 2] * normals[b, 2]
                if abs(cosine) > _CREASE_COSINE:
                    for axis in range(3):
                        out[corners[i], axis] += areas[b, axis] * np.sign(cosine)
        start = stop
    return out


@kernel
def _own_last_corners(faces: Array, count: int) -> tuple[Array, Array]:
    """Rotate each face so that it ends at a vertex where no other does, copying a vertex if none is free.

    Vertices are renumbered in order of use. Returns the faces, and which old vertex each new one is.
    """
    out, origin = np.empty(faces.shape, np.int32), np.empty(count + len(faces), np.int64)
    latest, taken = np.full(count, -1), np.zeros(count, np.bool_)
    total = 0
    for face in range(len(faces)):
        last = 2
        for corner in range(3):
            if not taken[faces[face, corner]]:
                last = corner
        for slot in range(3):
            old = faces[face, (last + 1 + slot) % 3]
            if latest[old] < 0 or (slot == 2 and taken[old]):
                latest[old], origin[total] = total, old
                total += 1
            out[face, slot] = latest[old]
        taken[faces[face, last]] = True
    return out, origin[:total]
