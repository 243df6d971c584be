"""Lays a mesh out for GL: smooth normals, each face's own plane, and a coarse copy for shadows."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from posegen.generation.objects.cache import UNREADABLE, save_arrays
from posegen.generation.objects.coarse import CoarseMesh, coarse_mesh
from posegen.generation.objects.prepared import PreparedObject, read_coarse_mesh
from posegen.generation.objects.sidedness import outward_faces
from posegen.generation.rendering.normals import reordered, shading_normals
from posegen.generation.scene import Body
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh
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


@dataclass(frozen=True)
class Drawable:
    """A mesh as the shaders take it. Positions are relative to its centre, so a far origin costs no precision."""

    vertices: Array  # of type VERTEX
    faces: Array
    one_sided: int  # This many faces come first, and may be culled.
    shadow_caster: CoarseMesh
    finish_uv: Array  # (V, 2) float32, or empty if the mesh has none


def drawable_of(body: Body) -> Drawable:
    """Lay a body's mesh out. That of a prepared object is read from the disk cache."""
    if model := body.obj or body.prepared:
        return cached_drawable(model)
    faces, one_sided = outward_faces(body.mesh, body.solid)
    vertices, faces, finish_uv = _lay_out(body.mesh, faces, generated=body.solid)
    return Drawable(vertices, faces, one_sided, coarse_mesh(body.mesh), finish_uv)


def cached_drawable(obj: PreparedObject) -> Drawable:
    """Read an object's layout from beside its entry in the cache. If it is not there, make it and keep it."""
    path = obj.entry.with_suffix(".gl.npz")
    try:
        arrays = _read_layout(path)
    except UNREADABLE:
        with np.load(obj.entry) as entry:
            mesh = replace(obj.mesh, corner_normals=entry.get("corner_normals"))
            vertices, faces, finish_uv = _lay_out(mesh, entry["outward_faces"], generated=obj.source.path is None)
            arrays = {"vertices": vertices, "faces": faces, "one_sided": entry["one_sided"], "finish_uv": finish_uv}
        save_arrays(path, arrays)
    coarse = read_coarse_mesh(obj.entry)
    return Drawable(arrays["vertices"], arrays["faces"], int(arrays["one_sided"]), coarse, arrays["finish_uv"])


def _read_layout(path: Path) -> dict[str, Array]:
    with np.load(path) as arrays:
        return dict(arrays)


def _lay_out(mesh: Mesh, faces: Array, generated: bool) -> tuple[Array, Array, Array]:
    """A `Drawable`'s vertices, faces and `finish_uv`. `faces` are the mesh's, in the order and winding to keep."""
    oriented = Mesh(mesh.vertices - mesh.centre, faces)
    areas = oriented.area_vectors()

    corners = np.zeros(faces.size, VERTEX)
    source = oriented.faces.ravel()
    corners["position"] = oriented.vertices[source]
    corners["normal"] = shading_normals(mesh, faces, generated).round(3) + 0.0
    corners["colour"] = 255
    if mesh.texture is not None and mesh.uv is not None:
        corners["uv"] = mesh.uv[source]
    elif mesh.colours is not None:
        corners["colour"][:, :3] = mesh.colours[source]
    keys = corners.view(np.uint8).reshape(len(corners), -1)
    finish_uv = np.zeros((len(corners), 0), np.float32)
    if mesh.finish_uv is not None:
        finish_uv = reordered(mesh.finish_uv, mesh.faces, faces).astype(np.float32).reshape(-1, 2)
        keys = np.hstack([keys, finish_uv.view(np.uint8)])
    _, first, same = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True)
    owned, shared = _own_last_corners(same.reshape(-1, 3), len(first))
    vertices = corners[first[shared]]
    vertices["face_normal"][owned[:, 2]] = unit(areas)
    vertices["first"][owned[:, 2]] = vertices["position"][owned[:, 0]]
    vertices["second"][owned[:, 2]] = vertices["position"][owned[:, 1]]
    return vertices, owned, finish_uv[first[shared]]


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


def welded(vertices: Array, faces: Array) -> tuple[Array, Array]:
    """The distinct positions of a `Drawable`'s vertices, and its faces over those."""
    rows = np.ascontiguousarray(vertices["position"] + np.float32(0)).view("V12").ravel()
    _, first, same = np.unique(rows, return_index=True, return_inverse=True)
    order = np.argsort(first)  # Neighbours stay near each other in memory.
    return vertices["position"][first[order]], np.argsort(order)[same][faces].astype(np.int32)
