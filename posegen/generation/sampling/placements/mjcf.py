"""Uses a user's MJCF as the scene: its bodies are shuffled a little, and other objects are dropped into it."""

import math
from dataclasses import replace
from functools import lru_cache

import mujoco
import numpy as np

from posegen.generation.objects.cavity import Cavity
from posegen.generation.objects.coarse import outline_of
from posegen.generation.objects.mjcf import MjcfScene, body_pose, load_mjcf_scene
from posegen.generation.sampling.layout import BadLayout, Layout, Request, UnplacedBody
from posegen.generation.sampling.physics import PhysicsWorld
from posegen.generation.sampling.pile import pour
from posegen.generation.sampling.placements import tabletop
from posegen.generation.sampling.pouring import stack
from posegen.generation.sampling.setting import DOWN, Setting
from posegen.generation.scene import Material, View, flip_camera_axes
from posegen.geometry.arrays import Array, Pose
from posegen.geometry.transforms import pose, transform

_MAX_PENETRATION = 0.03  # of the typical size; an MJCF scene brings its own, often soft, contacts
_JITTER_TRIES = 8


def place(request: Request) -> Layout:
    """Jitter the scene's labelled bodies, drop the others in, and let them all settle, fall or slide."""
    assert request.recipe.placement.mjcf is not None
    mjcf = load_mjcf_scene(request.recipe.placement.mjcf)
    own = {}  # by MuJoCo's body id
    guests = []
    for body in request.labelled:
        if body.obj and body.obj.source.body:
            for name in (body.obj.source.body, *body.obj.source.copies_in_mjcf):
                own[mjcf.bodies[name]] = body
        else:
            guests.append(body)
    folder = next(body.obj.entry.parent for body in request.labelled if body.obj)
    setting = Setting(mjcf, request.size, folder)
    sequence = request.recipe.sequence
    still = sequence is None or sequence.motion == "still"
    dropped = guests + request.distractors
    start_poses, cavity = _drop_poses(request, setting, own, guests)
    poured = cavity is not None and still
    world = PhysicsWorld([] if poured else dropped, [] if poured else start_poses, request.size, mjcf)
    setting.make_concave(world.spec)
    world.start()
    free_ids = [body_id for body_id in own if mjcf.is_free(body_id)]
    for body_id in free_ids:
        _jitter(world, body_id, own[body_id], request)
    _run_up(world, [*free_ids, *range(world.first_body, world.model.nbody)], request)
    pile = None
    if cavity is not None and poured:  # The pile forms on the scene as it has come to rest.
        mujoco.mj_kinematics(world.model, world.data)
        pile = pour(request, dropped, setting.site(cavity, world.data))
        dropped = pile.bodies

    geoms = [geom for geom in mjcf.shown_geoms() if mjcf.owner(geom, own) is None]
    geoms = [geom for geom in geoms if not mjcf.is_floor(geom) and not mjcf.is_marker(geom)]
    bodies = [*own.values(), *dropped, *(_fixture(mjcf, geom) for geom in geoms)]
    poses = []
    views = []

    def record_instant() -> None:
        dropped_poses = world.poses()  # First, since it brings the kinematics up to date.
        if pile is not None:
            dropped_poses = pile.poses
        own_poses = [body_pose(world.data, body_id) for body_id in own]
        poses.append([*own_poses, *dropped_poses, *(mjcf.geom_pose(world.data, geom) for geom in geoms)])
        if request.recipe.views.cameras:
            views.append(_views(world, mjcf, request))

    if sequence is None or still:
        record_instant()
    else:
        for _ in world.instants(sequence):
            record_instant()

    bottoms = [float(transform(T, body.outline)[:, 2].min()) for body, T in zip(bodies, poses[-1], strict=True)]
    ground = min(bottom for bottom, body in zip(bottoms, bodies, strict=True) if body.obj)
    layout = Layout(bodies, np.array(poses), views, min(mjcf.floors() or bottoms), ground)
    if cavity is None:
        return layout
    shadowed = cavity.bounds.mean(axis=0), float(np.linalg.norm(np.ptp(cavity.bounds, axis=0)))
    return replace(layout, shadowed=shadowed, sampled=pile.sampled if pile else {})


def camera_pose(data: mujoco.MjData, camera: int) -> Pose:
    """T_world_cam of one of MuJoCo's cameras, in OpenCV's axes."""
    return flip_camera_axes(pose(data.cam_xmat[camera].reshape(3, 3), data.cam_xpos[camera]))


def _run_up(world: PhysicsWorld, movable: list[int], request: Request) -> None:
    """Bring the world to its first instant: at rest, about to fall, or starting to slide."""
    sequence = request.recipe.sequence
    _refuse_penetration(world, movable, request.size)
    if sequence is not None and sequence.motion == "fall":
        return
    heights = world.data.xpos[movable, 2].copy()
    world.settle()
    _refuse_penetration(world, movable, request.size)
    if (world.data.xpos[movable, 2] < heights - 3 * request.size).any():
        raise BadLayout(
            "a body fell off what it stood on; lower placement.jitter or placement.spread, or move placement.centre"
        )
    if sequence is not None and sequence.motion == "slide":
        world.push(sequence, tabletop.draw_directions(request.rng, len(world.free_dofs)))


def _views(world: PhysicsWorld, mjcf: MjcfScene, request: Request) -> list[View]:
    """The scene's cameras as they stand now. A recipe's calibration replaces their intrinsics."""
    mujoco.mj_comPos(world.model, world.data)
    mujoco.mj_camlight(world.model, world.data)
    size = request.camera.width, request.camera.height
    views = []
    for name in request.recipe.views.cameras or []:
        camera = request.camera if request.recipe.camera else mjcf.camera(name, request.recipe.size, size)
        views.append(View(camera, camera_pose(world.data, mjcf.cameras.index(name)), sampled={"camera": name}))
    return views


@lru_cache(4096)
def _fixture(mjcf: MjcfScene, geom: int) -> UnplacedBody:
    """A geom that belongs to no labelled body."""
    material = Material()
    index = mjcf.model.geom_matid[geom]
    if index >= 0:
        # MuJoCo gives -1 for what a material leaves unset.
        material = Material(metallic=max(float(mjcf.model.mat_metallic[index]), 0))
        roughness = float(mjcf.model.mat_roughness[index])
        if roughness >= 0:
            material = replace(material, roughness=roughness)
    mesh = mjcf.geom_mesh(geom)
    return UnplacedBody(mesh, outline_of(mesh), 2 * mesh.radius, material=material)


def _drop_poses(
    request: Request, setting: Setting, own: dict[int, UnplacedBody], guests: list[UnplacedBody]
) -> tuple[list[Pose], Cavity | None]:
    """The start poses of the guests and distractors, and their cavity if it is too tight to scatter them in.

    They lie just above a surface, and clear of the scene's own bodies.
    """
    dropped = guests + request.distractors
    if not dropped:
        return [], None
    mjcf = setting.mjcf
    placement = request.recipe.placement
    data = mjcf.start(mjcf.model)
    centres = {body_id: transform(body_pose(data, body_id), body.centre) for body_id, body in own.items()}
    spot = _drop_spot(request, mjcf, data, centres)
    request = replace(request, labelled=guests)
    cavity = setting.hollow_at(spot, own) if placement.rest == "drop" else None
    if cavity is not None:
        site = setting.site(cavity, data)
        if request.size / 2 < site.width < 2 * tabletop.scatter_radius(request) * placement.spread[1] + request.size:
            return stack(site, dropped, [None] * len(dropped), request.rng), cavity
    if placement.centre is None and not centres and cavity is None:
        spot = setting.level_spot_near(spot, tabletop.scatter_radius(request) * placement.spread[1])
    taken = [np.append((centres[body_id] - spot)[:2], body.size / 2) for body_id, body in own.items()]
    T_world_spot = pose(t=spot - 0.01 * request.size * DOWN)
    return [T_world_spot @ T for T in tabletop.scatter(request, taken)], None


def _drop_spot(request: Request, mjcf: MjcfScene, data: mujoco.MjData, centres: dict[int, Array]) -> Array:
    """The surface under placement.centre: by default under the first labelled body, or where the first camera looks."""
    model = mjcf.model
    direction = DOWN
    ignored_body = -1
    if request.recipe.placement.centre is not None:
        origin = np.array(request.recipe.placement.centre) - 0.1 * request.size * DOWN
    elif centres:
        ignored_body, origin = next(iter(centres.items()))
    elif model.ncam:
        origin = data.cam_xpos[0]
        direction = camera_pose(data, 0)[:3, 2].copy()
        ignored_body = int(model.cam_bodyid[0]) or -1
    else:
        origin = np.array([0, 0, model.stat.center[2] + model.stat.extent])
    distance = mjcf.cast(data, origin, direction, ignored_body)
    if distance < 0:
        raise BadLayout("there is no surface to put objects on; set placement.centre to a point above one")
    return np.asarray(origin + distance * direction)


def _jitter(world: PhysicsWorld, body_id: int, body: UnplacedBody, request: Request) -> None:
    """Shift a free body and turn it about the vertical through its middle, if there is room."""
    amount = request.recipe.placement.jitter * body.size
    if not amount:
        return
    address = world.model.jnt_qposadr[world.model.body_jntadr[body_id]]
    qpos = world.data.qpos[address : address + 7]
    start = qpos.copy()
    centre = transform(body_pose(world.data, body_id), body.centre)
    for _ in range(_JITTER_TRIES):
        half_turn = request.rng.uniform(0, math.pi)
        turn = np.array([math.cos(half_turn), 0, 0, math.sin(half_turn)])
        mujoco.mju_mulQuat(qpos[3:], turn, start[3:])
        mujoco.mju_rotVecQuat(qpos[:3], start[:3] - centre, turn)
        qpos[:3] += centre + np.append(request.rng.uniform(-amount, amount, 2), 0)
        if _penetration(world, [body_id]) < _MAX_PENETRATION * request.size / 2:
            return
    qpos[:] = start


def _penetration(world: PhysicsWorld, body_ids: list[int]) -> float:
    """The depth of the deepest contact of these bodies."""
    pairs, depths = world.contacts()
    return float(depths[np.isin(pairs, body_ids).any(axis=1)].max(initial=0))


def _refuse_penetration(world: PhysicsWorld, body_ids: list[int], size: float) -> None:
    if _penetration(world, body_ids) > max(_MAX_PENETRATION * size, 0.001):
        raise BadLayout("a body interpenetrated the setting; check its start pose, or move placement.centre")
