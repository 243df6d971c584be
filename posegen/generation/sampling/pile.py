"""Pours parts into a site, and accepts the pile if it rests as real parts would."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from posegen.generation.objects.cavity import Cavity
from posegen.generation.sampling.layout import BadLayout, Request, UnplacedBody
from posegen.generation.sampling.physics import MAX_SECONDS, NOMINAL_SIZE, REST_SPEED, PhysicsWorld
from posegen.generation.sampling.pouring import Site, stack
from posegen.geometry.arrays import Array, Points, Pose
from posegen.geometry.surface import surface_of
from posegen.geometry.transforms import invert, transform
from posegen.recipe.schema import Recipe

_MAX_SPEED = 0.4  # Faster parts sink into each other, or through.
_SETTLED_SHARE = 0.95  # A pile never stops trembling altogether.
_LANDED = 12  # times the speed of rest: the guides are then taken away
_MAX_PENETRATION = 0.001  # at the nominal size or above; it shrinks with smaller parts
_MAX_GAP = 0.02  # of its diameter, between a part's visible mesh and what it rests on
_STEP = 0.004
_STURDY = 0.012  # Parts thicker than this fall in steps twice as long.
_PATIENCE = 0.8  # seconds of drag, after which they go on in short ones
_FIRMING_STEPS = 12
_LOOK_SECONDS = 0.128
_DRAG_GROWTH = 0.25  # a second, once the highest part can have landed. It ends the rocking and creeping.
_MAX_DRAG = 1.5  # A part that nothing holds still falls far faster than one at rest.
_LAYER_HULLS = 100
_LAYER_COVER = 0.6  # the share of a container's opening that the squares about one layer's parts would cover
_HEAP_LAYER = 6  # parts
_MAX_LAYERS = 8
_RETRIES = 5  # of dropping again the few parts of a layer that lie badly
_MAX_BAD_SHARE = 0.3
_PACKING = 0.5  # the share of a poured pile that the parts' hulls fill, at best
_SPILLED = "parts spilled out of the container; lower --copies"


@dataclass(frozen=True)
class Pile:
    """Bodies at rest."""

    bodies: list[UnplacedBody]
    poses: Array
    highest_contact: float  # with the site
    sampled: dict[str, Any]  # the measured penetration and gap

    @property
    def centres(self) -> Points:
        return np.array([transform(T, body.centre) for body, T in zip(self.bodies, self.poses, strict=True)])


def pour(request: Request, bodies: list[UnplacedBody], site: Site) -> Pile:
    """Drop the bodies, and then again those that spill, hover or sink in.

    A deep or intricate pile is poured in layers. Those that have come to rest are held, since leaving them free costs
    several times as much. What a container has no room for is left out, as long as each object keeps its fewest copies.
    """
    if site.cavity is not None:
        bodies = _without_excess(request, bodies, site.cavity)
    layers = math.ceil(sum(len(body.model.convex_parts) if body.model else 1 for body in bodies) / _LAYER_HULLS)
    if site.cavity is not None:
        layers = max(round(sum(body.size**2 for body in bodies) / site.cavity.area / _LAYER_COVER), layers)
    elif not site.walled:  # Poured all at once, a heap would be a tower that topples and scatters.
        layers = max(math.ceil(len(bodies) / _HEAP_LAYER), layers)
    bodies = [bodies[index] for index in request.rng.permutation(len(bodies))]
    per_layer = math.ceil(len(bodies) / min(layers, _MAX_LAYERS))
    held = Pile([], np.empty((0, 4, 4)), 0.0, {"penetration_mm": 0.0, "largest_gap": 0.0})
    loose: list[tuple[UnplacedBody, Pose | None]] = []
    waiting = bodies
    retries = 0
    while loose or waiting:
        if not loose:
            loose = [(body, None) for body in waiting[:per_layer]]
            waiting = waiting[per_layer:]
            retries = 0
        present = [*held.bodies, *(body for body, _ in loose)]
        poses = stack(site, present, [*held.poses, *(T for _, T in loose)], request.rng)
        world = _world(site, present, poses, request.size, len(held.bodies))
        _settle(world, site, present[len(held.bodies) :])
        pile, faults = _inspect(world, site, present, held)
        if not faults:
            held = pile
            loose = []
            continue
        spilled = [index for index, fault in faults.items() if fault == _SPILLED]
        if spilled and retries:  # It is full.
            unwanted = _spare(request.recipe, present + waiting, list(range(len(present), len(present + waiting))))
            waiting = [body for index, body in enumerate(waiting, len(present)) if index not in unwanted]
        spare = _spare(request.recipe, present + waiting, spilled)
        retries += 1
        if retries > _RETRIES or len(faults) - len(spare) > max(_MAX_BAD_SHARE * len(present), 2):
            raise BadLayout(Counter(faults.values()).most_common(1)[0][0])
        kept = [index for index in range(len(held.bodies), len(present)) if index not in spare]
        loose = [(present[index], None if index in faults else pile.poses[index]) for index in kept]
    order = sorted(range(len(held.bodies)), key=lambda index: _rank(held.bodies[index]))
    return replace(held, bodies=[held.bodies[index] for index in order], poses=held.poses[order])


def room_in(cavity: Cavity, part_size: float) -> float:
    """The volume of a cavity, and of the most that could be heaped above its rim."""
    return float(cavity.volume + cavity.area * max(part_size / 2, 0.15 * cavity.area**0.5))


def bulk(body: UnplacedBody) -> float:
    """The volume of a body's convex hull."""
    return float(ConvexHull(body.outline, qhull_options="QJ").volume)


def fewest_copies(recipe: Recipe, body: UnplacedBody) -> int:
    """The low end of the range of a body's copies. A distractor can always be left out."""
    return 0 if body.obj is None else max((body.obj.source.spec.copies or recipe.copies)[0], 1)


def _rank(body: UnplacedBody) -> float:
    """Instances are listed by object, and distractors last."""
    return body.obj.obj_id if body.obj else math.inf


def _without_excess(request: Request, bodies: list[UnplacedBody], cavity: Cavity) -> list[UnplacedBody]:
    """Leave out, at random, spare bodies that would only spill."""
    bulks = np.array([bulk(body) for body in bodies])
    excess = bulks.sum() - _PACKING * room_in(cavity, request.size)
    if excess <= 0:
        return bodies
    spare = _spare(request.recipe, bodies, request.rng.permutation(len(bodies)).tolist())
    left_out = spare[: np.searchsorted(np.cumsum(bulks[spare]), excess) + 1]
    return [body for index, body in enumerate(bodies) if index not in left_out]


def _spare(recipe: Recipe, bodies: list[UnplacedBody], candidates: list[int]) -> list[int]:
    """As many of the candidates as the scene can do without."""
    ids = [body.obj and body.obj.obj_id for body in bodies]
    copies = Counter(ids)
    spare = []
    for index in candidates:
        if copies[ids[index]] > fewest_copies(recipe, bodies[index]):
            copies[ids[index]] -= 1
            spare.append(index)
    return spare


def _world(site: Site, bodies: list[UnplacedBody], poses: list[Pose], size: float, held: int) -> PhysicsWorld:
    world = PhysicsWorld(bodies, poses, size, pile=True, fixtures=site.hulls, held=held)
    world.spec.geom("floor").pos = [0, 0, site.floor * world.zoom]
    for index, (x, y, distance) in enumerate(site.sides):
        side = world.spec.worldbody.add_geom(name=f"side {index}", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
        mujoco.mju_quatZ2Vec(side.quat, np.array([-x, -y, 0]))
        side.pos = np.array([x, y, 0]) * distance * world.zoom
    world.spec.option.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
    world.spec.option.iterations = 10
    world.spec.option.tolerance = 1e-3
    world.spec.memory = (16 << 20) + (len(bodies) << 20)
    world.start()
    distinct = {id(body.outline): body for body in bodies}
    if min(_thickness(body) for body in distinct.values()) * world.zoom > _STURDY:
        _set_step(world, 2 * _STEP)
    return world


def _settle(world: PhysicsWorld, site: Site, bodies: list[UnplacedBody]) -> None:
    """Let the free bodies land between the guides, take those away, and run until the pile rests."""
    bottom = site.floor if site.cavity is None else site.cavity.bounds[0, 2]
    fall = (world.data.qpos[2::7].max() - bottom * world.zoom) / _MAX_SPEED
    _run(world, bodies, _LANDED * REST_SPEED, fall)
    if not site.walled:
        for index in range(len(site.sides)):
            side = world.model.geom(f"side {index}")
            side.contype = side.conaffinity = 0
    _run(world, bodies, REST_SPEED, world.data.time - _LOOK_SECONDS)
    if world.model.opt.timestep > _STEP:  # Stiffer contacts press the parts out of each other.
        _set_step(world, _STEP)
        for _ in range(_FIRMING_STEPS):
            world.step(1)
            world.data.qvel *= 0.8


def _thickness(body: UnplacedBody) -> float:
    axes = np.linalg.eigh(np.cov(body.outline.T))[1]
    return float(np.ptp(body.outline @ axes, axis=0).min())


def _set_step(world: PhysicsWorld, seconds: float) -> None:
    """Set the time step, and the stiffest contacts that it allows."""
    world.model.opt.timestep = seconds
    world.model.geom_solref[:, 0] = 2 * seconds


def _run(world: PhysicsWorld, bodies: list[UnplacedBody], rest_speed: float, drag_from: float) -> None:
    """Run until the parts are slow, judged by how far they get, since thin ones chatter on the spot for ever."""
    sizes = np.array([body.size for body in bodies]) * world.zoom
    velocities = world.data.qvel.reshape(-1, 2, 3)
    positions = world.data.qpos.reshape(-1, 7)
    limits = np.stack([np.full_like(sizes, _MAX_SPEED), 4 * _MAX_SPEED / sizes], axis=1)[..., None]
    while world.data.time < drag_from + MAX_SECONDS:
        before = positions.copy()
        start = world.data.time
        drag = min(1.01 + _DRAG_GROWTH * max(start - drag_from, 0), _MAX_DRAG)
        if start > drag_from + _PATIENCE:  # Long steps keep thin walls trembling.
            _set_step(world, _STEP)
        for _ in range(round(_LOOK_SECONDS / 2 / world.model.opt.timestep)):
            world.step(2)
            velocities /= np.maximum(np.linalg.norm(velocities, axis=2, keepdims=True) / limits, drag)
        change = positions - before
        moved = np.linalg.norm(change[:, :3], axis=1) + sizes * np.linalg.norm(change[:, 3:], axis=1)
        speeds = moved / (world.data.time - start) / np.maximum(sizes / NOMINAL_SIZE, 1)
        if np.mean(speeds < rest_speed) >= _SETTLED_SHARE and speeds.max() < 4 * rest_speed:
            return
    raise BadLayout("the pile did not come to rest")


def _inspect(world: PhysicsWorld, site: Site, bodies: list[UnplacedBody], held: Pile) -> tuple[Pile, dict[int, str]]:
    """The pile as it lies, and what is wrong with each free body that lies badly."""
    poses = world.poses()
    pairs, depths = world.contacts()
    pairs = np.maximum(pairs - world.first_body, -1)
    points = world.data.contact.pos / world.zoom
    gaps = _gaps(site, bodies, poses, pairs, points, world.data.contact)
    gaps[: len(held.bodies)] = 0
    measured = {"penetration_mm": depths.max(initial=0) * 1000, "largest_gap": gaps.max()}
    sampled = {name: max(float(value), held.sampled[name]) for name, value in measured.items()}
    pile = Pile(bodies, poses, float(points[(pairs < 0).any(axis=1), 2].max(initial=held.highest_contact)), sampled)

    centres = pile.centres
    hovering = np.flatnonzero(gaps > _MAX_GAP).tolist()
    faults = dict.fromkeys(hovering, "a part seemed to hover, where its convex hulls stand off its mesh")
    for pair in pairs[depths > _MAX_PENETRATION * min(1 / world.zoom, max(1, 0.2 / world.zoom))]:
        upper = max(pair[pair >= len(held.bodies)], key=lambda index: centres[index, 2])
        faults[int(upper)] = "parts interpenetrated"
    escape = "a part escaped from the bin" if site.cavity is None else _SPILLED
    return pile, faults | dict.fromkeys(np.flatnonzero(~site.holds(bodies, centres)).tolist(), escape)


def _gaps(site: Site, bodies: list[UnplacedBody], poses: Array, pairs: Array, points: Array, contacts: Any) -> Array:
    """For each part, the distance from its visible mesh to the nearest one that carries it, per diameter.

    A contact's normal points from its first body to its second. The index -1 stands for the site.
    """
    meshes = {index: (body.mesh, poses[index]) for index, body in enumerate(bodies) if body.obj}
    if site.mesh is not None:
        meshes[-1] = site.mesh, np.eye(4)
    on_floor = (contacts.geom == 0).any(axis=1)  # as through a crate's open bottom
    ends = [points.copy(), points.copy()]
    for side in (0, 1) * 3:  # Hopping from mesh to mesh finds where the two come closest.
        for index in meshes.keys() & set(pairs[:, side].tolist()):
            mesh, T = meshes[index]
            own = (pairs[:, side] == index) & ~(on_floor & (index < 0))
            if own.any():
                local = transform(invert(T), ends[1 - side][own])
                ends[side][own] = transform(T, surface_of(mesh).nearest(local)[0])
    gaps = np.linalg.norm(ends[0] - ends[1], axis=1)
    nearest = np.full(len(bodies) + 1, np.inf)
    normals_z = contacts.frame[:, 2]
    upper = np.where(normals_z > 0, pairs[:, 1], pairs[:, 0])
    carrying = np.abs(normals_z) > 0.05
    np.minimum.at(nearest, upper[carrying], gaps[carrying])
    return np.array([gap / body.size if body.obj else 0 for gap, body in zip(nearest, bodies, strict=False)])
