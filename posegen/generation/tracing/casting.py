"""Casts rays at bodies with Mitsuba. Most are merged into one mesh, for which it builds a tree in each scene."""

import itertools
import weakref
import zlib
from dataclasses import dataclass
from typing import Any, Protocol, cast

import drjit as dr
import mitsuba as mi
import numpy as np

from posegen.generation.rendering.drawable import drawable_of, welded
from posegen.generation.scene import Body
from posegen.generation.tracing.uploads import floats, integers
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh

_HEAVY_FACES = 4000  # A mesh with so many costs more to build into a tree than to keep apart,
_MOST_HEAVY = 24  # as long as a scene has no more such bodies.
_SHELVED_FACES = 600_000  # With more, the shelf drops the meshes that the present scene lacks.
_PLACES = np.array(sorted(itertools.product((-3.75, -1.25, 1.25, 3.75), repeat=3), key=np.linalg.norm))
_UNLABELLED_PLACES = 40  # the last ones. Objects take theirs from the first on.
_SPARE_FACES = 2  # without area, so that no mesh is empty


@dataclass
class Hit:
    """The nearest body along each ray, or else the side of the room."""

    distance: Any
    body: Any
    face: Any  # its record; or for the room, the axis that the side lies across
    u: Any
    v: Any


@dataclass(frozen=True)
class Target:
    """A body, with what a `Hit` says of it."""

    body: Body
    centre: Array  # in the tracer's frame
    number: int
    first_face: int


class Caster(Protocol):
    """Some of a scene's bodies."""

    def nearest(self, origin: Any, direction: Any, hit: Hit, coherent: bool) -> Hit:
        """The hit on these bodies, where that is nearer than the given one."""

    def blocks(self, origin: Any, direction: Any, active: Any) -> Any:
        """Whether each active ray meets one."""


def casters(targets: list[Target], may_shelve: bool) -> list[Caster]:
    """What casts rays at these bodies at the least cost."""
    is_heavy = [may_shelve and len(target.body.mesh.faces) >= _HEAVY_FACES for target in targets]
    if sum(is_heavy) > _MOST_HEAVY:
        return [_Merged(targets)]
    heavy = list(itertools.compress(targets, is_heavy))
    light = [target for target, shelved in zip(targets, is_heavy, strict=True) if not shelved]
    if heavy:  # Every mix of bodies then takes the same kernels, which are slow to compile.
        return [_Merged(light), _Shelved(heavy)]
    return [_Merged(light)] if light else []


class _Merged:
    """Bodies as one mesh."""

    def __init__(self, targets: list[Target]) -> None:
        self._scene = _scene_of([(t.body, t.body.T_world_obj[:3, :3] * t.body.scale, t.centre) for t in targets])
        counts = [len(target.body.mesh.faces) for target in targets]
        faces = [target.first_face + np.arange(count) for target, count in zip(targets, counts, strict=True)]
        bodies = np.repeat([target.number for target in targets], counts)
        self._faces = integers(np.concatenate([*faces, np.zeros(_SPARE_FACES)]))
        self._bodies = integers(np.concatenate([bodies, np.zeros(_SPARE_FACES)]))

    def nearest(self, origin: Any, direction: Any, hit: Hit, coherent: bool) -> Hit:
        found = self._scene.ray_intersect_preliminary(_ray(origin, direction, hit.distance), coherent=coherent)
        valid = found.is_valid()
        body, face = (dr.gather(mi.UInt32, table, found.prim_index, valid) for table in (self._bodies, self._faces))
        return cast(Hit, dr.select(valid, Hit(found.t, body, face, *found.prim_uv), hit))

    def blocks(self, origin: Any, direction: Any, active: Any) -> Any:
        return self._scene.ray_test(_ray(origin, direction, mi.Float(dr.inf)), active)


class _Shelf:
    """Meshes in one tree that lasts from scene to scene. Each fills the unit ball about one of the `_PLACES`."""

    latest: "_Shelf | None" = None

    def __init__(self, bodies: dict[int, Body]) -> None:
        self.bodies = dict(sorted(bodies.items()))  # by place
        counts = [len(body.mesh.faces) for body in self.bodies.values()]
        self.first_faces = dict(zip(self.bodies, np.cumsum([0, *counts]), strict=False))
        self.scene = _scene_of([(body, np.eye(3) / body.mesh.radius, _PLACES[at]) for at, body in self.bodies.items()])

    @classmethod
    def holding(cls, wanted: dict[int, Body]) -> "_Shelf":
        kept = cls.latest.bodies if cls.latest else {}
        if cls.latest is None or any(at not in kept or kept[at].mesh is not body.mesh for at, body in wanted.items()):
            cls.latest = None
            if sum(len(body.mesh.faces) for body in (kept | wanted).values()) > _SHELVED_FACES:
                kept = {}
            cls.latest = cls(kept | wanted)
        return cls.latest


def _places(bodies: list[Body]) -> dict[Mesh, int]:
    """Each mesh's place on the shelf. Rays round differently in each, so it must not depend on earlier scenes."""
    places: dict[Mesh, int] = {}
    for body in bodies:
        if body.mesh not in places:
            place = (
                body.obj.obj_id - 1 if body.obj else -1 - zlib.crc32(body.mesh.bounds.tobytes()) % _UNLABELLED_PLACES
            )
            while place % len(_PLACES) in places.values():
                place += 1
            places[body.mesh] = place % len(_PLACES)
    return places


class _Shelved:
    """Bodies whose meshes are on the shelf. Each ray that passes near one is carried over to its mesh there."""

    def __init__(self, targets: list[Target]) -> None:
        places = _places([target.body for target in targets])
        shelf = _Shelf.holding({places[target.body.mesh]: target.body for target in targets})
        self._scene = shelf.scene
        self._count = dr.opaque(mi.UInt32, len(targets))
        rows = []
        numbers = []
        for target in targets:
            body = target.body
            to_shelf = (body.T_world_obj[:3, :3] / body.scale).T / body.mesh.radius
            rows += [
                [*target.centre, body.mesh.radius * body.scale.max()],
                *np.column_stack([to_shelf, _PLACES[places[body.mesh]]]),
            ]
            numbers += [target.number, (target.first_face - int(shelf.first_faces[places[body.mesh]])) % (1 << 32)]
        self._rows = floats(rows)
        self._numbers = integers(numbers)

    def nearest(self, origin: Any, direction: Any, hit: Hit, coherent: bool) -> Hit:
        def visit(index: Any, hit: Hit) -> tuple[Any, Hit]:
            def probe(hit: Hit) -> Hit:
                ray, skipped = self._carried(index, origin, direction, hit.distance)
                found = self._scene.ray_intersect_preliminary(ray, coherent=coherent)
                body, offset = (dr.gather(mi.UInt32, self._numbers, 2 * index + at) for at in range(2))
                nearer = Hit(found.t + skipped, body, found.prim_index + offset, *found.prim_uv)
                return cast(Hit, dr.select(found.is_valid(), nearer, hit))

            return index + 1, dr.if_stmt((hit,), self._is_near(index, origin, direction), probe, lambda hit: hit)

        index = dr.zeros(mi.UInt32, dr.width(direction))
        return cast(Hit, dr.while_loop((index, hit), lambda index, _: index < self._count, visit)[1])

    def blocks(self, origin: Any, direction: Any, active: Any) -> Any:
        def visit(index: Any, met: Any) -> tuple[Any, Any]:
            def probe(_: Any) -> Any:
                return self._scene.ray_test(self._carried(index, origin, direction, mi.Float(dr.inf))[0])

            return index + 1, dr.if_stmt((met,), self._is_near(index, origin, direction), probe, lambda met: met)

        start = dr.zeros(mi.UInt32, dr.width(direction)), dr.zeros(mi.Bool, dr.width(direction))
        return dr.while_loop(start, lambda index, met: active & ~met & (index < self._count), visit)[1]

    def _is_near(self, index: Any, origin: Any, direction: Any) -> Any:
        """Whether rays reach a body's bounding ball."""
        *centre, radius = dr.gather(mi.Vector4f, self._rows, 4 * index)
        offset = mi.Vector3f(*centre) - origin
        nearest = offset - direction * dr.maximum(dr.dot(offset, direction), 0)
        return dr.squared_norm(nearest) < 1.01 * radius * radius

    def _carried(self, index: Any, origin: Any, direction: Any, length: Any) -> tuple[Any, Any]:
        """The part of each ray within its mesh's ball on the shelf, and the length before that part."""
        ball, *rows = (dr.gather(mi.Vector4f, self._rows, 4 * index + row) for row in range(4))
        offset = origin - mi.Vector3f(ball.x, ball.y, ball.z)
        start, step = (
            mi.Vector3f(*(dr.dot(mi.Vector3f(row.x, row.y, row.z), vector) for row in rows))
            for vector in (offset, direction)
        )
        middle = -dr.dot(start, step) / dr.squared_norm(step)
        half = dr.safe_sqrt((1.1 - dr.squared_norm(start + step * middle)) / dr.squared_norm(step))
        skipped = dr.maximum(middle - half, 0)
        place = mi.Vector3f(*(row.w for row in rows))
        return _ray(start + step * skipped + place, step, dr.minimum(length, middle + half) - skipped), skipped


def _ray(origin: Any, direction: Any, length: Any) -> Any:
    return mi.Ray3f(mi.Ray3f(mi.Point3f(origin), direction), length)


_WELDED: weakref.WeakKeyDictionary[Mesh, tuple[Array, Array]] = weakref.WeakKeyDictionary()


def _scene_of(placed: list[tuple[Body, Array, Array]]) -> Any:
    """One mesh of bodies' centred meshes, each with a matrix and a shift. Faces keep their `Drawable`'s order."""
    points: list[Array] = []
    faces = []
    for body, matrix, shift in placed:
        if body.mesh not in _WELDED:
            drawable = drawable_of(body)
            _WELDED[body.mesh] = welded(drawable.vertices, drawable.faces)
        own_points, own_faces = _WELDED[body.mesh]
        faces.append((own_faces + sum(map(len, points))).astype(np.uint32))
        points.append((own_points @ matrix.T + shift).astype(np.float32))
    faces.append(np.zeros((_SPARE_FACES, 3), np.uint32))
    points.append(np.zeros((3, 3), np.float32))
    mesh = mi.Mesh("merged", face_normals=True)
    mesh.from_fields(
        faces=mi.TensorXu(integers(np.concatenate(faces)), (sum(map(len, faces)), 3)),
        positions=mi.TensorXf(floats(np.concatenate(points)), (sum(map(len, points)), 3)),
    )
    return mi.load_dict({"type": "scene", "mesh": mesh}, parallel=False)  # In parallel, one thread waits for itself.
