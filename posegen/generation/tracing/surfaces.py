"""Where rays end, and what the surface is like there."""

from dataclasses import dataclass
from typing import Any

import drjit as dr
import mitsuba as mi

from posegen.generation.scene import DIRT_COLOUR
from posegen.generation.tracing.casting import Hit
from posegen.generation.tracing.guides import FLOOR, WALLS
from posegen.generation.tracing.tables import BODY, FACE, Record, Tables


@dataclass
class Surface:
    """A point of a surface. Both normals are on the side that the ray came from."""

    point: Any
    true_normal: Any
    normal: Any
    outside: Any  # whether that is the outside of its body
    colour: Any  # linear
    roughness: Any
    metallic: Any
    transmission: Any
    ior: Any


def cast(tables: Tables, origin: Any, direction: Any, coherent: bool = False) -> Hit:
    """Cast rays from within the room. It never hides a body, not even a sheet that lies flush with the floor."""
    ahead = dr.abs((dr.select(direction > 0, tables.high, tables.low) - origin) / direction)
    distance = dr.min(ahead)
    axis = dr.select(ahead.z == distance, mi.UInt32(2), dr.select(ahead.y == distance, mi.UInt32(1), 0))
    body = dr.select((axis == 2) & (direction.z < 0), mi.UInt32(FLOOR), WALLS)
    hit = Hit(mi.Float(dr.inf), body, axis, mi.Float(0), mi.Float(0))
    for caster in tables.opaque + tables.clear:
        hit = caster.nearest(origin, direction, hit, coherent)
    hit.distance = dr.select(hit.body <= WALLS, distance, hit.distance)
    return hit


def surface_at(tables: Tables, hit: Hit, origin: Any, direction: Any, width: Any) -> Surface:
    """The surface that rays have hit. Textures are filtered over the `width` that their cones have there."""
    point = origin + direction * hit.distance
    body = Record(BODY, tables.bodies, hit.body)
    in_room = hit.body <= WALLS
    face = Record(FACE, tables.faces, dr.select(in_room, 0, hit.face))
    rows = _vectors(body.rotation)
    weights = 1 - hit.u - hit.v, hit.u, hit.v
    unscale = mi.Vector3f(*body.unscale)

    # The rest is worked out in the body's frame.
    side = mi.Vector3f(*(dr.select(hit.face == axis, 1.0, 0.0) for axis in range(3)))
    true_normal = dr.select(in_room, side, dr.normalize(mi.Vector3f(*face.normal) * unscale))
    normal = dr.select(in_room, side, _blend(_vectors(face.normals), weights) * unscale)
    normal *= dr.rsqrt(dr.squared_norm(normal) + 1e-20)
    position = _blend(rows, point - mi.Vector3f(*body.centre))
    cosine = dr.dot(true_normal, _blend(rows, direction))
    width = width * dr.rsqrt(dr.maximum(dr.abs(cosine), 0.02))

    paint = _blend(_vectors(face.paints), weights)
    own = body.own > 0
    mapped = dr.select(in_room, mi.Vector3f(*_within(position, *_plane_axes(side)), 0), position)
    slopes = [mi.Vector3f(*body.mapping[4 * row : 4 * row + 3]) for row in range(2)]
    uv = mi.Vector2f(*(dr.dot(slopes[row], mapped) + body.mapping[4 * row + 3] for row in range(2)))
    uv = dr.select(own, mi.Vector2f(paint.x, paint.y), uv)
    slopes = [dr.select(own, given, slope) for given, slope in zip(_vectors(face.slopes), slopes, strict=True)]
    density = _density(slopes)
    texel = dr.select(body.textured > 0, _rgb(tables.textures.read(body.texture, uv, width * density)), paint)
    encoded = mi.Vector3f(*(_dot(body.palette[4 * row :], texel) + body.palette[4 * row + 3] for row in range(3)))
    encoded = dr.clip(encoded, 0, 1)

    if tables.has_finish_uv:
        apart = body.relief_faces > 0
        second = Record(FACE, tables.faces, dr.select(apart, hit.face + mi.UInt32(body.relief_faces), 0))
        paint = _blend(_vectors(second.paints), weights)
        uv = dr.select(apart, mi.Vector2f(paint.x, paint.y), uv)
        slopes = [dr.select(apart, *pair) for pair in zip(_vectors(second.slopes), slopes, strict=True)]
        density = _density(slopes)
    boxed = body.relief_size > 0
    axes = _plane_axes(true_normal)
    uv = dr.select(boxed, _within(position, *axes) / body.relief_size, uv)
    texel = tables.textures.read(body.relief, uv, width * dr.select(boxed, 1 / body.relief_size, density))
    for axis, slope, value in zip(axes, slopes, (texel.x, texel.y), strict=True):
        along = dr.select(boxed, axis, slope * dr.rsqrt(dr.squared_norm(slope) + 1e-20))
        normal += along * ((2 * value - 1) * body.relief_strength)
    normal *= dr.rsqrt(dr.squared_norm(normal) + 1e-20)
    roughness = dr.minimum(body.roughness * texel.z, 1)
    metallic = body.metallic * texel.w
    encoded = dr.lerp(encoded, mi.Vector3f(*DIRT_COLOUR), body.dirt * (1 - texel.w))

    facing = dr.select(cosine < 0, 1.0, -1.0)
    true_normal, normal = (mi.Vector3f(*(dr.dot(row, n) for row in rows)) * facing for n in (true_normal, normal))
    # A smooth normal may lean away from the ray, and is bent back until the ray is just above its horizon.
    normal = dr.normalize(normal - direction * dr.maximum(dr.dot(normal, direction) + 0.02, 0))
    colour = dr.power(encoded + 1e-6, 2.2)
    transmission = body.transmission * (1 - metallic)
    outside = (cosine < 0) ^ (face.inwards > 0)
    return Surface(point, true_normal, normal, outside, colour, roughness, metallic, transmission, body.ior)


def _density(slopes: list[Any]) -> Any:
    return dr.sqrt((dr.squared_norm(slopes[0]) + dr.squared_norm(slopes[1])) / 2)


def _vectors(values: list[Any]) -> list[Any]:
    return [mi.Vector3f(*values[start : start + 3]) for start in range(0, len(values), 3)]


def _blend(vectors: list[Any], weights: Any) -> Any:
    return vectors[0] * weights[0] + vectors[1] * weights[1] + vectors[2] * weights[2]


def _dot(values: list[Any], vector: Any) -> Any:
    return dr.dot(mi.Vector3f(*values[:3]), vector)


def _rgb(texel: Any) -> Any:
    return mi.Vector3f(texel.x, texel.y, texel.z)


def _plane_axes(normal: Any) -> tuple[Any, Any]:
    """The two axes, in order, other than the one that a normal is nearest to."""
    size = dr.abs(normal)
    across_z = size.z >= dr.maximum(size.x, size.y)
    across_x = ~across_z & (size.x >= size.y)
    x, y, z = mi.Vector3f(1, 0, 0), mi.Vector3f(0, 1, 0), mi.Vector3f(0, 0, 1)
    return dr.select(across_x, y, x), dr.select(across_z, y, z)


def _within(position: Any, first: Any, second: Any) -> Any:
    return mi.Vector2f(dr.dot(position, first), dr.dot(position, second))
