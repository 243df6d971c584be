"""Uses a user's MJCF as the scene: its bodies are shuffled a little, and other objects are dropped into it."""

import math
from dataclasses import replace
from functools import lru_cache

import mujoco
import numpy as np

from posegen.generation.objects.drawable import make_drawable
from posegen.generation.objects.mjcf import MjcfScene, load_mjcf_scene
from posegen.generation.objects.sidedness import orient
from posegen.generation.sampling import tabletop
from posegen.generation.sampling.layout import BadLayout, Layout, Request, UnplacedBody
from posegen.generation.sampling.physics import PhysicsWorld
from posegen.generation.scene import Material, View
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import pose, transform

_MAX_PENETRATION = 0.03  # of the typical size; a setting brings its own, often soft, contacts
_JITTER_TRIES = 8


def place(request: Request) -> Layout:
    recipe, sequence = request.recipe, request.recipe.sequence
    assert recipe.placement.mjcf is not None
    setting = load_mjcf_scene(recipe.placement.mjcf)
    own = {
        setting.bodies[item.model.source.body]: item
        for item in request.objects
        if item.model and item.model.source.body
    }
    guests = [item for item in request.objects if not (item.model and item.model.source.body)]
    dropped = guests + request.distractors
    world = PhysicsWorld(dropped, _drop_poses(request, setting, own, guests), request.size, setting)
    world.start()
    model, data = world.model, world.data
    movable = [body for body in own if setting.free_joint(body) is not None] + list(
        range(world.first_body, model.nbody)
    )
    for body in movable[: len(movable) - len(dropped)]:
        _jitter(world, body, own[body], request)
    _refuse_penetration(world, movable, request.size)

    geoms = [geom for geom in setting.shown_geoms() if setting.owner(geom, own) is None and not setting.is_floor(geom)]
    items = [*own.values(), *dropped, *(_fixture(setting, geom) for geom in geoms)]
    cameras = [setting.cameras.index(name) for name in recipe.views.cameras or []]

    def snapshot() -> tuple[Array, list[View]]:
        dropped_poses = world.poses()
        mujoco.mj_comPos(model, data)
        mujoco.mj_camlight(model, data)
        poses = [_frame(data.xmat, data.xpos, body) for body in own] + list(dropped_poses)
        poses += [_frame(data.geom_xmat, data.geom_xpos, geom) for geom in geoms]
        size = request.camera.width, request.camera.height
        views = [
            View(
                request.camera if recipe.camera else setting.camera(name, size, size),
                _frame(data.cam_xmat, data.cam_xpos, camera),
                sampled={"camera": name},
            )
            for name, camera in zip(recipe.views.cameras or [], cameras, strict=True)
        ]
        return np.array(poses), views

    if sequence is None or sequence.motion != "fall":
        heights = data.xpos[movable, 2].copy()
        world.settle()
        _refuse_penetration(world, movable, request.size)
        if (data.xpos[movable, 2] < heights - 3 * request.size).any():
            raise BadLayout(
                "a body fell off what it stood on; lower placement.jitter or placement.spread, or move placement.centre"
            )
    if sequence is not None and sequence.motion == "slide":
        world.push(sequence, tabletop.directions(request.rng, len(world.free_dofs)))
    instants = [snapshot() for _ in (world.instants(sequence) if sequence and sequence.motion != "still" else [None])]
    bottoms = [float(transform(T, item.outline)[:, 2].min()) for item, T in zip(items, instants[-1][0], strict=True)]
    floors = [float(model.geom_pos[geom, 2]) for geom in range(setting.model.ngeom) if setting.is_floor(geom)]
    ground = min(bottom for bottom, item in zip(bottoms, items, strict=True) if item.model)
    poses, views = np.array([poses for poses, _ in instants]), [views for _, views in instants]
    return Layout(items, poses, views if cameras else [], min(floors or bottoms), ground)


def _frame(rotations: Array, positions: Array, index: int) -> Array:
    return pose(rotations[index].reshape(3, 3), positions[index])


@lru_cache(4096)
def _fixture(setting: MjcfScene, geom: int) -> UnplacedBody:
    model, mesh = setting.model, setting.geom_mesh(geom)
    index = model.geom_matid[geom]
    roughness, metallic = (model.mat_roughness[index], model.mat_metallic[index]) if index >= 0 else (-1, -1)
    material = Material(None, float(roughness) if roughness >= 0 else 0.6, max(float(metallic), 0))
    drawable = make_drawable(mesh, *orient(mesh))
    return UnplacedBody(drawable, drawable.proxy_vertices + drawable.centre, 2 * mesh.radius, material=material)


def _drop_poses(
    request: Request, setting: MjcfScene, own: dict[int, UnplacedBody], guests: list[UnplacedBody]
) -> list[Array]:
    """On the surface at placement.centre: by default beside the labelled bodies, or where the first camera looks."""
    if not guests and not request.distractors:
        return []
    model, data = setting.model, setting.start(setting.model)
    centres = [transform(_frame(data.xmat, data.xpos, body), item.centre) for body, item in own.items()]

    def hit(origin: Array, direction: Array, skip: int = -1) -> Array | None:
        distance = mujoco.mj_ray(model, data, origin, direction, None, True, skip, None)
        return origin + distance * direction if distance >= 0 else None

    down, given = np.array([0, 0, -1.0]), request.recipe.placement.centre
    if given is not None:
        spot = hit(np.array(given) - 0.1 * request.size * down, down)
    elif own:
        spot = hit(centres[0], down, next(iter(own)))
    elif model.ncam:
        spot = hit(data.cam_xpos[0], -data.cam_xmat[0].reshape(3, 3)[:, 2], int(model.cam_bodyid[0]) or -1)
    else:
        spot = hit(np.array([0, 0, model.stat.center[2] + model.stat.extent]), down)
    if spot is None:
        raise BadLayout("there is no surface to put objects on; set placement.centre to a point above one")
    taken = [np.append((centre - spot)[:2], item.size / 2) for centre, item in zip(centres, own.values(), strict=True)]
    poses = tabletop.scatter(replace(request, objects=guests), taken)
    return [pose(t=spot - 0.01 * request.size * down) @ T for T in poses]


def _jitter(world: PhysicsWorld, body: int, item: UnplacedBody, request: Request) -> None:
    """Shift a free body and turn it about the vertical through its middle, if there is room."""
    amount, rng = request.recipe.placement.jitter * item.size, request.rng
    qpos = world.data.qpos[world.model.jnt_qposadr[world.model.body_jntadr[body]] :][:7]
    start, centre = qpos.copy(), transform(_frame(world.data.xmat, world.data.xpos, body), item.centre)
    for _ in range(_JITTER_TRIES if amount else 0):
        half_turn = rng.uniform(0, math.pi)
        turn = np.array([math.cos(half_turn), 0, 0, math.sin(half_turn)])
        mujoco.mju_mulQuat(qpos[3:], turn, start[3:])
        mujoco.mju_rotVecQuat(qpos[:3], start[:3] - centre, turn)
        qpos[:3] += centre + np.append(rng.uniform(-amount, amount, 2), 0)
        pairs, depths = world.contacts()
        if depths[(pairs == body).any(axis=1)].max(initial=0) < _MAX_PENETRATION * request.size / 2:
            return
    qpos[:] = start


def _refuse_penetration(world: PhysicsWorld, bodies: list[int], size: float) -> None:
    pairs, depths = world.contacts()
    if depths[np.isin(pairs, bodies).any(axis=1)].max(initial=0) > max(_MAX_PENETRATION * size, 0.001):
        raise BadLayout("a body interpenetrated the setting; check its start pose, or move placement.centre")
