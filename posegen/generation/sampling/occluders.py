"""Puts something between the camera and the labelled bodies, to hide a given share of them."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from posegen.generation.labels import camera_pose
from posegen.generation.objects import shapes
from posegen.generation.objects.arm import arm_mesh
from posegen.generation.objects.drawable import Drawable, solid_drawable
from posegen.generation.sampling.streams import Random
from posegen.generation.scene import Body, Material, Scene, View
from posegen.geometry import raster
from posegen.geometry.masks import window
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import invert, pose, rotation, rotation_between, transform, unit

_BISECTIONS = 7
_HAND = 0.1  # metres. The arm is scaled as if for an object this wide.


def with_distractors(scene: Scene, view: View, share: float, rng: Random) -> Scene:
    """A box before each labelled body, which reaches in from a random side."""
    added = []
    for body in scene.labelled:
        material = Material(rng.uniform(0.1, 0.9, 3), rng.uniform(0.2, 0.9))
        added += _covering(body, view, _box(), material, rng.uniform(0, math.tau), share, 0.55)
    return replace(scene, bodies=scene.bodies + added)


def with_arm(scene: Scene, view: View, share: float, rng: Random) -> Scene:
    """The push task's arm reaches down to the body that is nearest to the middle of the image."""
    T = view.T_world_glcam
    body = min(scene.labelled, key=lambda body: float(unit(body.centre - T[:3, 3]) @ T[:3, 2]))
    return replace(
        scene, bodies=scene.bodies + _covering(body, view, _arm(), Material(), rng.uniform(-1, 1), share, 2.5)
    )


def _covering(
    body: Body, view: View, shape: tuple[Mesh, Drawable], material: Material, turn: float, share: float, reach: float
) -> list[Body]:
    """The shape is made for a body of diameter 1. It ends at its origin, and comes from the image's top, turned.

    Its end goes at most `reach` past the body's middle.
    """
    assert body.model is not None
    T_cam_world, size = camera_pose(view), body.model.diameter
    target, centre = (
        raster.draw(body.model.assets.mesh, T_cam_world @ body.T_world_obj, view.camera),
        transform(T_cam_world, body.centre),
    )
    distance = float(np.linalg.norm(centre))
    if not target.count or centre[2] < size:
        return []
    nearer, ray = 1 - min(1.1 * size / distance, 0.5), centre / distance
    facing = rotation_between(np.array([0, 0, 1.0]), ray) @ rotation([0, 0, 1], turn)
    covered = window(target.inverse_depth, target.x0, target.y0, target.box) > 0
    scale, low, high = size * nearer, -0.7, reach
    for _ in range(_BISECTIONS):
        T_cam_shape = pose(facing, nearer * centre + facing[:, 1] * scale * (low + high) / 2)
        drawn = raster.draw(shape[0], T_cam_shape @ np.diag([scale, scale, scale, 1]), view.camera)
        hidden = window(drawn.inverse_depth, drawn.x0, drawn.y0, target.box)[covered] > 0
        low, high = ((low + high) / 2, high) if hidden.mean() < share else (low, (low + high) / 2)
    return [Body(shape[1], invert(T_cam_world) @ T_cam_shape, material, scale=np.full(3, scale))]


@cache
def _box() -> tuple[Mesh, Drawable]:
    mesh = shapes.box([0.55, 0.55, 0.15], [0, -0.55, 0])
    return mesh, solid_drawable(mesh)


@cache
def _arm() -> tuple[Mesh, Drawable]:
    """Stretched out, with its hand's broad side to the camera."""
    mesh = arm_mesh(np.zeros(7))
    turned = pose(np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]]) / _HAND, [0, -mesh.bounds[1, 2] / _HAND, 0])
    return (mesh := mesh.transformed(turned)), solid_drawable(mesh)
