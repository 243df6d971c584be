"""Holds the user's gripper or hand between the camera and one instance, so that a drawn share of it is hidden."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from posegen.data.silhouette import Silhouette
from posegen.generation.objects.prepared import PreparedObject
from posegen.generation.sampling.appearance import draw_material
from posegen.generation.sampling.layout import UnplacedBody, uniform_rotation
from posegen.generation.sampling.streams import Random
from posegen.generation.scene import Body, Scene, View
from posegen.geometry import raster
from posegen.geometry.arrays import Array, Box, Points, Pose
from posegen.geometry.masks import box_slices, window
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import sample_surface
from posegen.geometry.transforms import invert, pose, rotation_between, transform
from posegen.recipe.schema import Recipe

_TRIES = 40
_TRIES_AT_TRUE_SIZE = 24
_BISECTIONS = 14
_TOLERANCE = 0.01  # of the hidden share
_NEAREST = 0.1  # of the instance's distance: no part of the occluder comes nearer to the camera
_POINTS = 400
_Z = np.array([0.0, 0.0, 1.0])


class Occluder(NamedTuple):
    """A placed occluder, and the id of the instance that it hides by the drawn share."""

    body: Body
    instance_id: int


class _Try(NamedTuple):
    """A place for the occluder, and by how much its hidden share misses the goal."""

    error: float
    T_world_obj: Pose
    scale: float


_NO_ROOM = _Try(math.inf, np.eye(4), 1.0)


@dataclass(frozen=True)
class _Target:
    """An instance as the view shows it without the occluder."""

    instance_id: int
    body: Body
    box: Box
    visible: Array  # within the box
    area: int  # of its whole silhouette, which `visib_fract` is a share of

    def hidden(self, cover: Array | None = None) -> float:
        """1 - `visib_fract`, once these pixels of the box are covered too."""
        visible = self.visible if cover is None else self.visible & ~cover
        return 1 - int(np.count_nonzero(visible)) / self.area


def draw_occluder(
    rng: Random, recipe: Recipe, model: PreparedObject, scene: Scene, view: View, ids: Array
) -> Occluder | None:
    """Place the occluder. There is none if every instance is hidden by more than the range already."""
    assert recipe.occlusion is not None
    low, high = recipe.occlusion.hidden
    material = draw_material(rng, recipe, UnplacedBody.from_unlabelled(model))
    share = rng.random()
    best = _NO_ROOM
    with raster.remembering():  # These drawings would crowd out those that the validator can use.
        target = _choose_target(rng, scene, view, ids, low)
        if target is None or target.hidden() > high:
            return None
        low = max(low, target.hidden())
        margin = min(1.5 * _TOLERANCE, (high - low) / 2)
        goal = low + margin + share * (high - low - 2 * margin)
        for attempt in range(_TRIES):
            found = _reach_in(rng, model, target, view, goal, attempt)
            if _collides(transform(found.T_world_obj, found.scale * _surface_points(model.mesh)), scene):
                found = found._replace(error=found.error + _TOLERANCE)
            if found.error < best.error:
                best = found
            if best.error < _TOLERANCE:
                break
    if best is _NO_ROOM:
        return None
    body = Body(model.mesh, best.T_world_obj, material, scale=np.full(3, best.scale), prepared=model)
    return Occluder(body, target.instance_id)


def _choose_target(rng: Random, scene: Scene, view: View, ids: Array, low: float) -> _Target | None:
    """A random instance that is hidden by no more than `low`, or else the least hidden."""
    targets = []
    for index in rng.permutation(len(scene.labelled)).tolist():
        body = scene.labelled[index]
        silhouette = Silhouette.at(body.mesh, view.T_cam_world @ body.T_world_obj, view.camera)
        visible = ids[box_slices(silhouette.box)] == index + 1
        if silhouette.drawing.count and visible.any():
            targets.append(_Target(index + 1, body, silhouette.box, visible, silhouette.drawing.count))
            if targets[-1].hidden() <= low:
                break
    return min(targets, key=_Target.hidden, default=None)


def _reach_in(rng: Random, model: PreparedObject, target: _Target, view: View, goal: float, attempt: int) -> _Try:
    """Slide the occluder in from one side, at a random rotation, until it hides the goal's share.

    Each attempt holds it nearer to the camera, where it covers more. The last ones shrink one that does not fit.
    """
    obj = target.body.obj
    assert obj is not None
    R = uniform_rotation(rng)
    angle = rng.uniform(0, math.tau)
    anchor = _surface_points(model.mesh)[rng.integers(_POINTS)]
    # The frame of the line of sight has its origin in the camera, and the instance on its z axis.
    centre = transform(view.T_cam_world, target.body.centre)
    distance = float(np.linalg.norm(centre))
    T_cam_sight = pose(rotation_between(_Z, centre / distance))
    front = transform(invert(T_cam_sight) @ view.T_cam_world @ target.body.T_world_obj, obj.hull)[:, 2].min()
    nearest = _NEAREST * distance
    room = float(front) - 0.02 * obj.diameter - nearest
    points = (model.hull - anchor) @ R.T
    length = float(np.ptp(points[:, 2]))
    scale = 1.0
    if attempt >= _TRIES_AT_TRUE_SIZE:
        scale = min(0.8 * room / length, 1)
    if room <= 0 or scale * length > room:
        return _NO_ROOM
    points *= scale
    z = nearest - points[:, 2].min() + (room - scale * length) * 0.88**attempt
    side = np.array([math.cos(angle), math.sin(angle), 0])
    inside = 0.0
    outside = obj.diameter - float((points @ side).min())
    best = _NO_ROOM
    for step in range(_BISECTIONS):
        offset = (inside + outside) / 2 if step else inside
        T_cam_obj = T_cam_sight @ pose(R, z * _Z + offset * side - scale * R @ anchor)
        drawn = raster.draw(model.mesh, T_cam_obj @ np.diag([scale, scale, scale, 1]), view.camera)
        excess = target.hidden(window(drawn.inverse_depth, drawn.x0, drawn.y0, target.box) > 0) - goal
        if abs(excess) < best.error:
            best = _Try(abs(excess), view.T_world_cam @ T_cam_obj, scale)
        if abs(excess) < _TOLERANCE / 2 or (excess < 0 and not step):
            break
        if excess > 0:
            inside = offset
        else:
            outside = offset
    return best


def _collides(points: Points, scene: Scene) -> bool:
    """Whether any of these points lies beneath the floor, or in a labelled body's box."""
    if (points[:, 2] < scene.room.low[2]).any():
        return True
    for body in scene.labelled:
        if (np.abs((points - body.centre) @ body.T_world_obj[:3, :3]) < body.half).all(axis=1).any():
            return True
    return False


@lru_cache(1)
def _surface_points(mesh: Mesh) -> Points:
    return sample_surface(Mesh(mesh.vertices, mesh.faces), _POINTS)[0]
