"""Puts something between the camera and the labelled bodies, to hide a given share of them."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from posegen.generation.objects import shapes
from posegen.generation.objects.arm import JOINTS, arm_mesh
from posegen.generation.sampling.streams import Random
from posegen.generation.scene import Body, Material, Scene, View
from posegen.geometry import raster
from posegen.geometry.masks import window
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import invert, pose, rotation, rotation_between, transform, unit

_BISECTIONS = 7
_HAND = 0.1  # metres. The arm is scaled as if for an object this wide.


def with_distractors(scene: Scene, view: View, share: float, rng: Random) -> Scene:
    """Add a box before each labelled body, which reaches in from a random side."""
    added = []
    for body in scene.labelled:
        material = Material(rng.uniform(0.1, 0.9, 3), rng.uniform(0.2, 0.9))
        added += _covering(body, view, _box(), material, rng.uniform(0, math.tau), share, reach=0.55)
    return replace(scene, bodies=scene.bodies + added)


def with_arm(scene: Scene, view: View, share: float, rng: Random) -> Scene:
    """Add the push task's arm, reaching down to the body that is nearest to the optical axis."""
    body = max(scene.labelled, key=lambda body: float(unit(body.centre - view.eye) @ view.forward))
    added = _covering(body, view, _arm(), Material(), rng.uniform(-1, 1), share, reach=2.5)
    return replace(scene, bodies=scene.bodies + added)


def _covering(
    body: Body, view: View, mesh: Mesh, material: Material, turn: float, share: float, reach: float
) -> list[Body]:
    """An occluder that hides this share of a body, or none if the body is out of view or too near.

    The mesh is made for a body of diameter 1. It ends at its origin, and comes from the image's top, turned. Its end
    goes at most `reach` past the body's middle.
    """
    assert body.obj is not None
    T_cam_world = view.T_cam_world
    size = body.obj.diameter
    target = raster.draw(body.mesh, T_cam_world @ body.T_world_obj, view.camera)
    centre = transform(T_cam_world, body.centre)
    if not target.count or centre[2] < size:
        return []
    distance = float(np.linalg.norm(centre))
    nearer = 1 - min(1.1 * size / distance, 0.5)
    scale = size * nearer
    facing = rotation_between(np.array([0, 0, 1.0]), centre / distance) @ rotation([0, 0, 1], turn)
    silhouette = window(target.inverse_depth, target.x0, target.y0, target.box) > 0
    low = -0.7
    high = reach
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        T_cam_occluder = pose(facing, nearer * centre + facing[:, 1] * scale * middle)
        drawn = raster.draw(mesh, T_cam_occluder @ np.diag([scale, scale, scale, 1]), view.camera)
        hidden = window(drawn.inverse_depth, drawn.x0, drawn.y0, target.box)[silhouette] > 0
        if hidden.mean() < share:
            low = middle
        else:
            high = middle
    return [Body(mesh, invert(T_cam_world) @ T_cam_occluder, material, scale=np.full(3, scale), solid=True)]


@cache
def _box() -> Mesh:
    return shapes.box([0.55, 0.55, 0.15], [0, -0.55, 0])


@cache
def _arm() -> Mesh:
    """The arm stretched out, with its hand's broad side to the camera."""
    mesh = arm_mesh(np.zeros(JOINTS))
    turned = pose(np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]]) / _HAND, [0, -mesh.bounds[1, 2] / _HAND, 0])
    return mesh.transformed(turned)
