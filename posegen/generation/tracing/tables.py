"""A scene as the kernels read it: merged meshes to cast rays at, a record for each face, and one for each body."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np

from posegen.generation.rendering.drawable import drawable_of
from posegen.generation.scene import Body, Material, Scene
from posegen.generation.tracing.casting import Target, casters
from posegen.generation.tracing.guides import FIRST_BODY
from posegen.generation.tracing.pool import Pool
from posegen.generation.tracing.textures import Source, Textures
from posegen.generation.tracing.uploads import floats, opaque_vector
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import unit

_LIFT = 1e-4  # of a radius
# A face, in its mesh's frame. `paints` are its corners' colours or texture coordinates, and `slopes` the latter's.
FACE = np.dtype(
    [("normal", "f4", 3), ("normals", "f4", 9), ("paints", "f4", 9), ("slopes", "f4", 6), ("inwards", "f4")]
)
BODY = np.dtype(
    [
        ("rotation", "f4", 9),
        ("centre", "f4", 3),
        ("unscale", "f4", 3),
        ("own", "f4"),  # whether its mesh's colours or texture show
        ("palette", "f4", 12),
        ("mapping", "f4", 8),
        ("texture", "f4", 3),
        ("textured", "f4"),
        ("roughness", "f4"),
        ("metallic", "f4"),
        ("transmission", "f4"),
        ("ior", "f4"),
        ("relief", "f4", 3),
        ("relief_size", "f4"),  # 0 where it follows the texture
        ("relief_strength", "f4"),
        ("dirt", "f4"),
        ("relief_faces", "f4"),  # how far behind its faces' records those with `finish_uv` lie
        ("padding", "f4"),
    ]
)


class Record:
    """The fields of a gathered record: a Float, or a list of them."""

    def __init__(self, kind: np.dtype[np.void], table: Any, index: Any) -> None:
        self._kind = kind
        fours = kind.itemsize // 16
        self._values = [value for four in range(fours) for value in dr.gather(mi.Vector4f, table, index * fours + four)]

    def __getattr__(self, name: str) -> Any:
        assert self._kind.fields is not None
        kind, offset = self._kind.fields[name][:2]
        values = self._values[offset // 4 : (offset + kind.itemsize) // 4]
        return values if kind.shape else values[0]


@dataclass(frozen=True)
class _Shape:
    """A body's mesh, centred. Two are equal if they are of one mesh."""

    mesh: Mesh
    body: Body = field(compare=False)


class Tables:
    """Everything that a path needs of a scene but its lights. Lengths are from `origin`, to spare float32."""

    def __init__(self, scene: Scene) -> None:
        bodies = scene.bodies
        room = scene.room
        self.origin = np.median(
            [body.centre for body in scene.labelled or bodies] or [(room.low + room.high) / 2], axis=0
        )
        self.low, self.high = (opaque_vector(corner - self.origin) for corner in (room.low, room.high))
        materials = [room.floor, room.walls, *(body.material for body in bodies)]
        meshes = [None, None, *(body.mesh for body in bodies)]
        sources = [_colour_source(material, mesh) for material, mesh in zip(materials, meshes, strict=True)]
        self.textures = Textures([*sources, *(material.relief.pattern for material in materials if material.relief)])

        records = np.zeros(len(materials), BODY)
        for record, material, source in zip(records, materials, sources, strict=True):
            _describe(record, material, source, self.textures)
        records["rotation"] = [np.eye(3).ravel()] * 2 + [body.T_world_obj[:3, :3].ravel() for body in bodies]
        places = [_lifted(body) - self.origin for body in bodies]
        records["centre"] = np.array([-self.origin, -self.origin, *places])
        records["unscale"] = [np.ones(3)] * 2 + [1 / body.scale for body in bodies]
        records["relief_faces"][2:] = [0 if body.mesh.finish_uv is None else len(body.mesh.faces) for body in bodies]
        self.has_finish_uv = bool(records["relief_faces"].any())
        self.bodies = floats(records.view(np.float32))

        starts = _faces().starts(_Shape(body.mesh, body) for body in bodies)
        self.faces = _faces().values if bodies else floats(np.zeros(1, FACE).view(np.float32))  # The room reads one.
        targets = [
            Target(body, place, number, starts[_Shape(body.mesh, body)] * 4 // FACE.itemsize)
            for number, (body, place) in enumerate(zip(bodies, places, strict=True), FIRST_BODY)
        ]
        self.opaque = casters([target for target in targets if not target.body.material.transmission], True)
        self.clear = casters([target for target in targets if target.body.material.transmission], False)


def _lifted(body: Body) -> Array:
    """A body's centre. A labelled sheet must show on the prop that it lies flush with, as it does in its mask."""
    return np.asarray(body.centre + np.array([0, 0, _LIFT * body.mesh.radius if body.obj else 0]))


def _colour_source(material: Material, mesh: Mesh | None) -> Source:
    if material.texture is not None:
        return material.texture.pattern
    if material.base_colour is None and mesh is not None and mesh.texture is not None:
        return mesh
    return None


def _describe(record: Any, material: Material, source: Source, textures: Textures) -> None:
    record["own"] = material.base_colour is None
    record["palette"] = material.palette().ravel()
    record["texture"] = textures.place(source)
    record["textured"] = source is not None
    if material.texture is not None:
        record["mapping"] = material.texture.mapping.ravel()
    for name in ("roughness", "metallic", "transmission", "ior"):
        record[name] = getattr(material, name)
    relief = material.relief
    record["relief"] = textures.place(relief.pattern if relief else None)
    if relief:
        record["relief_size"] = relief.size or 0
        record["relief_strength"] = relief.strength
        record["dirt"] = relief.dirt
        record["roughness"] *= relief.roughening


def _face_records(shape: _Shape) -> Array:
    drawable = drawable_of(shape.body)
    vertices, faces = drawable.vertices, drawable.faces
    records = np.zeros(len(faces), FACE)
    records["normal"] = vertices["face_normal"][faces[:, 2]]
    records["normals"] = vertices["normal"][faces].reshape(-1, 9)
    if drawable.one_sided < len(faces):  # The others are wound as in their file, which may be inside out.
        mesh = shape.mesh
        volume = np.vdot(mesh.area_vectors(), mesh.vertices[mesh.faces[:, 0]] - mesh.centre)
        records["inwards"][drawable.one_sided :] = volume < 0
    if shape.mesh.uv is None:
        records["paints"] = vertices["colour"][faces, :3].reshape(-1, 9) / np.float32(255)
    else:
        _set_uv(records, vertices["position"][faces].astype(float), vertices["uv"][faces])
    if drawable.finish_uv.size:
        records = np.tile(records, 2)
        _set_uv(records[len(faces) :], vertices["position"][faces].astype(float), drawable.finish_uv[faces])
    return records.view(np.float32)


def _set_uv(records: Array, corners: Array, uv: Array) -> None:
    records["paints"] = np.pad(uv, [(0, 0), (0, 0), (0, 1)]).reshape(-1, 9)
    # A corner's weight grows towards it, at right angles to the opposite edge.
    edges = np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1)
    twice_area = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    growth = np.cross(unit(twice_area)[:, None], edges) / (np.linalg.norm(twice_area, axis=1) + 1e-30)[:, None, None]
    records["slopes"] = np.einsum("fci,fcj->fij", uv, growth).reshape(-1, 6)


@cache
def _faces() -> Pool[_Shape]:
    return Pool(floats, _face_records)
