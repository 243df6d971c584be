"""The integrator: follows paths a bounce at a time, and drops those that have ended in between."""

from dataclasses import dataclass
from typing import Any

import drjit as dr
import mitsuba as mi

from posegen.generation.tracing.casting import Hit
from posegen.generation.tracing.guides import WALLS
from posegen.generation.tracing.lights import Lights, balance
from posegen.generation.tracing.quality import Quality
from posegen.generation.tracing.scattering import Opaque
from posegen.generation.tracing.surfaces import Surface, cast, surface_at
from posegen.generation.tracing.tables import Tables

_UNRIVALLED = 1e18  # the density of a direction that no light was drawn for
_THROUGH_GLASS = 0.8  # of a light that reaches a point behind clear bodies, where caustics are not traced
_LEAST_SURVIVAL = 0.08
_FEWEST = 2  # paths: Dr.Jit would compile other kernels for one


@dataclass
class Paths:
    """The last segment of each path."""

    sample: Any  # its place in the results
    seed: Any
    origin: Any
    direction: Any
    throughput: Any
    radiance: Any  # what it has gathered so far
    width: Any  # of its cone, at the origin
    spread: Any  # and the cone's angle
    normal: Any  # at the last opaque surface,
    density: Any  # and the density with which it left that


@dataclass
class Samples:
    """The radiance of each path, and the albedo and normal that guide the denoiser."""

    radiance: Any
    albedo: Any
    normal: Any


def trace(tables: Tables, lights: Lights, paths: Paths, quality: Quality) -> Samples:
    """Follow paths from the camera."""
    count = dr.width(paths.sample)
    total = dr.zeros(mi.Float, 4 * count)
    bounces = quality.bounces * (2 if tables.clear else 1)
    fewest = max(0 if tables.clear else quality.negligible * count, _FEWEST)
    limit = dr.opaque(mi.Float, quality.brightest)
    passing = dr.opaque(mi.Float, 0.0 if quality.caustics else _THROUGH_GLASS)
    guides = None
    for bounce in range(bounces + 1):
        hit = cast(tables, paths.origin, paths.direction, coherent=bounce == 0)
        if bounce:
            escaped = (hit.body == WALLS) & ((paths.density < _UNRIVALLED) | lights.shows_surroundings)
            arriving = lights.arriving(paths.origin, paths.direction, paths.normal, paths.density)
            paths.radiance = _gathered(total, paths, dr.select(escaped, arriving, 0), limit)
            going = ~escaped
            dr.eval(hit, going, paths.radiance, total)
            left = dr.compress(going)
            if bounce == bounces or dr.width(left) < fewest:
                break
            paths, hit = dr.gather(Paths, paths, left), dr.gather(Hit, hit, left)
        width = paths.width + paths.spread * hit.distance
        surface = surface_at(tables, hit, paths.origin, paths.direction, width)
        on_wall = hit.body == WALLS
        shown = surface.colour * lights.on_walls
        if lights.shows_surroundings:
            shown = lights.arriving(paths.origin, paths.direction, paths.normal, paths.density)
        direct, onward, going = _scatter(tables, lights, paths, surface, width, bounce, passing)
        onward.radiance = _gathered(total, paths, dr.select(on_wall, shown, direct), limit)
        going &= ~on_wall
        if guides is None:
            guides = albedo_of(surface, hit, lights, paths.direction), surface.normal
        dr.eval(onward, going, total, guides)
        left = dr.compress(going)
        if dr.width(left) < _FEWEST:
            break
        paths = dr.gather(Paths, onward, left)
    assert guides is not None
    radiance = dr.gather(mi.Vector4f, total, dr.arange(mi.UInt32, count))
    return Samples(mi.Vector3f(radiance.x, radiance.y, radiance.z), *guides)


def albedo_of(surface: Surface, hit: Hit, lights: Lights, direction: Any) -> Any:
    """What the camera would see of a surface under even light, which tells its detail from noise."""
    wall = surface.colour
    if lights.shows_surroundings:
        wall = dr.minimum(lights.arriving(surface.point, direction, direction, mi.Float(_UNRIVALLED)), 1)
    albedo = dr.lerp(Opaque(surface, direction).albedo, 1, surface.transmission)
    return dr.select(hit.body == WALLS, wall, albedo) * 0.995 + 0.005


def _gathered(total: Any, paths: Paths, arriving: Any, limit: Any) -> Any:
    """The paths' radiance with what arrives along their last segments. It is also written into `total`."""
    added = paths.throughput * arriving
    largest = dr.max(added)
    added *= dr.select((paths.spread > 0.1) & (largest > limit), limit / largest, 1)
    radiance = paths.radiance + dr.select(dr.isfinite(dr.sum(added)), added, 0)
    dr.scatter(total, mi.Vector4f(*radiance, 0), paths.sample)
    return radiance


def _scatter(
    tables: Tables, lights: Lights, paths: Paths, surface: Surface, width: Any, bounce: int, passing: Any
) -> tuple[Any, Paths, Any]:
    """The light that a surface reflects straight from a lamp; the paths' next segments; and which of them go on."""
    seed, (light_choice, light_x, light_y, kind, lobe, x, y, survival) = _uniform(paths.seed, 8)
    square = mi.Point2f(x, y)
    material = Opaque(surface, paths.direction)
    clearance = surface.true_normal * (2e-6 * dr.max(dr.abs(surface.point) + dr.abs(paths.origin)) + 1e-7)
    is_clear = kind < surface.transmission

    direct = mi.Vector3f(0)
    if lights.can_be_drawn:
        towards, radiance, density = lights.sample(
            surface.point, surface.normal, light_choice, mi.Point2f(light_x, light_y)
        )
        value, rival = material.evaluate(towards)
        lit = ~is_clear & (rival > 0) & (density > 0) & (dr.dot(towards, surface.true_normal) > 0) & (towards.z > 0)
        share = _unshadowed(tables, surface.point + clearance, towards, lit, passing)
        direct = dr.select(lit, value * radiance * (share * balance(density, rival) / density), 0)

    direction, specular = material.sample(lobe, square)
    value, density = material.evaluate(direction)
    weight = value / density
    normal = surface.normal
    through = mi.Bool(False)
    if tables.clear:
        refracted, through = material.sample_glass(lobe, square)
        through &= is_clear
        direction = dr.select(is_clear, refracted, direction)
        weight = dr.select(is_clear, dr.select(through, dr.sqrt(surface.colour), 1), weight)
        specular |= is_clear
        # Where lights are drawn straight through glass, a path through it is still weighed against the surface before.
        keeps_density = through & ((passing > 0) | (paths.density >= _UNRIVALLED))
        normal = dr.select(is_clear, paths.normal, normal)
        density = dr.select(is_clear, dr.select(keeps_density, paths.density, _UNRIVALLED / 2), density)
    going = (density > 0) & ((dr.dot(direction, surface.true_normal) < 0) == through)

    throughput = paths.throughput * weight
    chance = dr.clip(
        dr.max(throughput) * dr.opaque(mi.Float, 2.0 if bounce else 1 / _LEAST_SURVIVAL**2), _LEAST_SURVIVAL, 1
    )
    spread = paths.spread + dr.select(specular, material.alpha, 0.3)
    origin = surface.point + dr.select(through, -clearance, clearance)
    onward = Paths(paths.sample, seed, origin, direction, throughput / chance, None, width, spread, normal, density)
    return direct, onward, going & (survival < chance)


def _unshadowed(tables: Tables, origin: Any, direction: Any, active: Any, through_glass: Any) -> Any:
    share = mi.Float(1)
    for group, passing in ((tables.opaque, 0.0), (tables.clear, through_glass)):
        for caster in group:
            share = dr.select(caster.blocks(origin, direction, active & (share > 0)), share * passing, share)
    return share


def camera_paths(seed: Any, origin: Any, direction: Any, spread: Any) -> Paths:
    """Paths that start at a camera."""
    sample = dr.arange(mi.UInt32, dr.width(direction))
    return Paths(
        sample,
        seed,
        origin,
        direction,
        mi.Vector3f(1),
        mi.Vector3f(0),
        mi.Float(0),
        spread,
        direction,
        mi.Float(_UNRIVALLED),
    )


def mixed(value: Any) -> Any:
    """A 32-bit hash."""
    value = (value ^ (value >> 16)) * 0x7FEB352D
    value = (value ^ (value >> 15)) * 0x846CA68B
    return value ^ (value >> 16)


def _uniform(seed: Any, count: int) -> tuple[Any, list[Any]]:
    """The next seed, and so many numbers from 0 up to 1."""
    numbers = []
    for _ in range(count):
        seed = seed + 0x9E3779B9
        numbers.append(mi.Float(mi.Int32(mixed(seed) >> 8)) * 2.0**-24)
    return seed, numbers
