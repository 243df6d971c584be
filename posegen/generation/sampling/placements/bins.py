"""Piles parts in an open box."""

import math

import mujoco
import numpy as np

from posegen.generation.objects import shapes
from posegen.generation.sampling.layout import BadLayout, Layout, Request, UnplacedBody, uniform_rotation
from posegen.generation.sampling.physics import MAX_SECONDS, NOMINAL_SIZE, REST_SPEED, STEPS_PER_LOOK, PhysicsWorld
from posegen.geometry.arrays import Array, Pose
from posegen.geometry.mesh import join
from posegen.geometry.surface import surface_of
from posegen.geometry.transforms import invert, pose, transform

_SPOTS = 20  # A part starts at the lowest of so many random spots above the pile.
_MAX_SPEED = 0.4  # Faster parts sink into each other, or through.
_SETTLED_SHARE = 0.95  # A pile never stops trembling altogether.
_MAX_PENETRATION = 0.001  # at the nominal size or above; it shrinks with smaller parts
_MAX_GAP = 0.02  # of its diameter, between a part's visible mesh and what it rests on
_FREE_SECONDS = 1.5  # After this, growing drag ends the rocking.
_LAYERS = 1.2  # of bounding boxes, in a bin whose size is not given


def place(request: Request) -> Layout:
    """Drop the bodies into a bin, and accept the pile if it rests as real parts would."""
    bodies = request.bodies
    bin_size = request.recipe.placement.bin_size
    half = np.array(bin_size[:2]) / 2 if bin_size else _floor_for(bodies, request)
    world = _walled_world(bodies, half, request)
    _settle(world)

    poses = world.poses()
    pairs, depths = world.contacts()
    points = world.data.contact.pos / world.zoom
    penetration = float(depths.max(initial=0))
    if penetration > _MAX_PENETRATION * min(1 / world.zoom, max(1, 0.2 / world.zoom)):
        raise BadLayout("parts interpenetrated")
    centres = np.array([transform(T, body.centre) for body, T in zip(bodies, poses, strict=True)])
    if (np.abs(centres[:, :2]) > half).any() or (centres[:, 2] < 0).any():
        raise BadLayout("a part escaped from the bin")
    gap = _largest_gap(bodies, poses, pairs - world.first_body, points, world.data.contact.frame[:, 2])
    if gap > _MAX_GAP:
        raise BadLayout("a part seemed to hover, where its convex hulls stand off its mesh")
    highest_wall_contact = float(points[(pairs == 0).any(axis=1), 2].max(initial=0))
    if bin_size:
        height = bin_size[2]
    else:
        height = max(highest_wall_contact + 0.1 * request.size, request.size * request.rng.uniform(0.7, 1.3))
    if highest_wall_contact > height:
        raise BadLayout("the bin overflowed; raise placement.bin_size")

    thickness = 0.02 * float(half.mean()) + 0.02 * request.size
    middle = np.array([0, 0, centres[:, 2].mean()])
    return Layout(
        [*bodies, _hollow_box(half, height, thickness)],
        np.array([[*poses, np.eye(4)]]),
        floor=-thickness,
        focus=(middle, 2 * float(np.linalg.norm(half))),
        sampled={"bin_size": [*(2 * half).tolist(), height], "penetration_mm": penetration * 1000, "largest_gap": gap},
    )


def _walled_world(bodies: list[UnplacedBody], half: Array, request: Request) -> PhysicsWorld:
    """The bodies stacked between four walls, which are planes: nothing tunnels through them or bounces out."""
    world = PhysicsWorld(bodies, _stack(bodies, half, request), request.size, concave=True)
    for axis, sign in ((0, 1), (0, -1), (1, 1), (1, -1)):
        normal = np.eye(3)[axis] * sign
        wall = world.spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], zaxis=-normal)
        wall.pos = normal * half[axis] * world.zoom
    world.spec.option.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
    world.spec.memory = (16 << 20) + (len(bodies) << 20)
    world.start()
    return world


def _floor_for(bodies: list[UnplacedBody], request: Request) -> Array:
    """Half the sides of a floor that the parts would cover a few times, lying flat."""
    area = sum(float(np.prod(np.sort(np.ptp(body.outline, axis=0))[1:])) for body in bodies) / _LAYERS
    aspect = request.rng.uniform(1.1, 1.25)
    shortest = 1.8 * max(body.size for body in bodies)
    return np.array([max(math.sqrt(area) * stretch, shortest) / 2 for stretch in (aspect, 1 / aspect)])


def _stack(bodies: list[UnplacedBody], half: Array, request: Request) -> list[Pose]:
    """Start poses whose bounding boxes do not overlap, each as low as a few tries find."""
    rng = request.rng
    poses = [np.eye(4)] * len(bodies)
    lows, highs = np.zeros((2, len(bodies), 3))
    for count, index in enumerate(rng.permutation(len(bodies))):
        body = bodies[index]
        for _ in range(200):
            R = uniform_rotation(rng)
            points = body.outline @ R.T
            extent = np.ptp(points, axis=0) + 0.01 * body.size
            if (extent[:2] < 2 * half).all():
                break
        else:
            raise BadLayout("a part does not fit in the bin; raise placement.bin_size")
        spots = rng.uniform(-half, half - extent[:2], (_SPOTS, 2))
        under = ((spots[:, None] < highs[:count, :2]) & (spots[:, None] + extent[:2] > lows[:count, :2])).all(axis=2)
        levels = (under * highs[:count, 2]).max(axis=1, initial=0)
        lows[count] = *spots[levels.argmin()], levels.min()
        highs[count] = lows[count] + extent
        poses[index] = pose(R, lows[count] + 0.005 * body.size - points.min(axis=0))
    return poses


def _settle(world: PhysicsWorld) -> None:
    """Run until the pile rests. That is judged by how far parts get, since thin ones chatter on the spot for ever."""
    velocities = world.data.qvel.reshape(-1, 2, 3)
    positions = world.data.qpos.reshape(-1, 7)
    limits = np.array([[_MAX_SPEED], [4 * _MAX_SPEED / NOMINAL_SIZE]])
    while world.data.time < 2 * MAX_SECONDS:
        before = positions.copy()
        start = world.data.time
        for _ in range(2 * STEPS_PER_LOOK):
            world.step(2)
            drag = 1.01 + 0.05 * max(start - _FREE_SECONDS, 0)
            velocities /= np.maximum(np.linalg.norm(velocities, axis=2, keepdims=True) / limits, drag)
        change = positions - before
        moved = np.linalg.norm(change[:, :3], axis=1) + NOMINAL_SIZE * np.linalg.norm(change[:, 3:], axis=1)
        speeds = moved / (world.data.time - start)
        if np.mean(speeds < REST_SPEED) >= _SETTLED_SHARE and speeds.max() < 4 * REST_SPEED:
            return
    raise BadLayout("the pile did not come to rest")


def _largest_gap(bodies: list[UnplacedBody], poses: Array, pairs: Array, points: Array, normals_z: Array) -> float:
    """Over the parts, the distance from the visible mesh to the nearest one that carries it, per diameter.

    A contact's normal points from its first body to its second. Negative indices stand for the bin.
    """
    ends = [points.copy(), points.copy()]
    for side in (0, 1) * 3:  # Hopping from mesh to mesh finds where the two come closest.
        for index, body in enumerate(bodies):
            own = pairs[:, side] == index
            if body.obj is not None and own.any():
                local = transform(invert(poses[index]), ends[1 - side][own])
                ends[side][own] = transform(poses[index], surface_of(body.mesh).nearest(local)[0])
    gaps = np.linalg.norm(ends[0] - ends[1], axis=1)
    nearest = np.full(len(bodies) + 1, np.inf)
    upper = np.where(normals_z > 0, pairs[:, 1], pairs[:, 0])
    carrying = np.abs(normals_z) > 0.05
    np.minimum.at(nearest, upper[carrying], gaps[carrying])
    return max(float(gap) / body.size for gap, body in zip(nearest, bodies, strict=False) if body.obj)


def _hollow_box(half: Array, height: float, thickness: float) -> UnplacedBody:
    x, y = half
    t = thickness / 2
    h = height / 2
    walls = [shapes.box([t, y + 2 * t, h], [sign * (x + t), 0, h]) for sign in (1, -1)]
    walls += [shapes.box([x, t, h], [0, sign * (y + t), h]) for sign in (1, -1)]
    mesh = join([shapes.box([x + 2 * t, y + 2 * t, t], [0, 0, -t]), *walls])
    return UnplacedBody(mesh, mesh.vertices, 2 * mesh.radius, solid=True)
