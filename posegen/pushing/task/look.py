"""How the push task looks: the bodies of a simulation, in a plain room, under one lamp."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from posegen.conditions import PUCK_COLOUR
from posegen.generation.objects import arm, shapes
from posegen.generation.objects.cache import cache_folder
from posegen.generation.objects.drawable import Drawable, solid_drawable
from posegen.generation.objects.prepare import PreparedObject, cached, prepare
from posegen.generation.objects.sources import find_sources
from posegen.generation.scene import Body, Light, Material, Pattern, Room, Scene, View
from posegen.geometry.camera import Camera
from posegen.geometry.transforms import pose, unit
from posegen.pushing.task.simulation import Simulation
from posegen.recipe.schema import ObjectSpec, Recipe

SHADOWED = np.array([0.35, 0.0, 0.0]), 0.8  # the centre and half the side of a cube that holds arm and puck
_LAMP = Light(unit(np.array([0, -0.5, 1.0])), np.full(3, 0.6), 0.3)
_ENVIRONMENT = np.full(3, 0.45)
_PLASTIC, _MATT = Material(roughness=0.5), Material(roughness=0.9)


def scene(simulation: Simulation) -> Scene:
    drawables, marker, room = _fixed()
    pushed = simulation.pushed
    bodies = [Body(pushed.assets.drawable, simulation.T_world_puck, _MATT, pushed)]
    bodies += [Body(part, T, _PLASTIC) for part, T in zip(drawables, arm.link_poses(simulation.data), strict=True)]
    bodies.append(Body(marker, pose(t=[*simulation.goal, 0]), _MATT, casts_shadow=False))
    return Scene(bodies, [_LAMP], _ENVIRONMENT, room, shadowed=SHADOWED)


def overview(camera: Camera | None = None) -> View:
    """The task's own camera, or another at its pose."""
    setting = arm.setting()
    data = setting.start(setting.model)
    T_world_glcam = pose(data.cam_xmat[0].reshape(3, 3), data.cam_xpos[0])
    return View(camera or setting.camera("overview", None, (0, 0)), T_world_glcam, sampled={"camera": "overview"})


@cache
def pushed_model(shape: str) -> PreparedObject:
    """A built-in object in the puck's colour."""
    (source,) = find_sources(Recipe([ObjectSpec(shape, colour=PUCK_COLOUR)]))
    folder = cache_folder(Path(_spare_folder().name))
    return cached(source, folder) or prepare(source, folder)


_spare_folder = cache(tempfile.TemporaryDirectory)


@cache
def _fixed() -> tuple[list[Drawable], Drawable, Room]:
    marker = solid_drawable(shapes.cylinder(0.04, 2e-4, 32).painted((0.3, 0.72, 0.38)))
    squares = np.kron(np.eye(2, dtype=np.uint8) * 255, np.ones((64, 64), np.uint8))
    checker = Pattern(np.dstack([squares] * 4))
    floor = Material(np.array([0.66, 0.71, 0.68]), 0.8, 0.0, checker, np.eye(3) * 0.08, np.eye(2, 4) / 0.4)
    room = Room(np.array([-2, -2, 0.0]), np.full(3, 2.0), floor, Material(np.full(3, 0.85)), np.array([0.5, -0.3, 4]))
    return [solid_drawable(mesh) for mesh in arm.links().values()], marker, room
