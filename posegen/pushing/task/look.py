"""How the push task looks: the bodies of a simulation, in a plain room, under one lamp."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from posegen.conditions import PUCK_COLOUR
from posegen.generation.objects import arm, shapes
from posegen.generation.objects.cache import cache_folder
from posegen.generation.objects.prepare import cached, prepare
from posegen.generation.objects.prepared import PreparedObject
from posegen.generation.objects.sources import find_sources
from posegen.generation.sampling.placements.mjcf import camera_pose
from posegen.generation.scene import Body, Light, Material, Pattern, Room, Scene, Texture, View
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import pose, unit
from posegen.pushing.task.simulation import Simulation
from posegen.recipe.schema import ObjectSpec, Recipe

SHADOWED = np.array([0.35, 0.0, 0.0]), 0.8  # the centre and half the side of a cube that holds arm and puck
_LAMP = Light(unit(np.array([0, -0.5, 1.0])), np.full(3, 0.6), 0.3)
_ENVIRONMENT = np.full(3, 0.45)
_PLASTIC = Material(roughness=0.5)
_MATT = Material(roughness=0.9)


def scene(simulation: Simulation) -> Scene:
    """The simulation's present instant: the pushed object, then the arm's links, then the goal's marker."""
    pushed = simulation.pushed
    bodies = [Body(pushed.mesh, simulation.T_world_puck, _MATT, pushed)]
    for mesh, T_world_link in zip(arm.links().values(), arm.link_poses(simulation.data), strict=True):
        bodies.append(Body(mesh, T_world_link, _PLASTIC, solid=True))
    bodies.append(Body(_goal_marker(), pose(t=[*simulation.goal, 0]), _MATT, casts_shadow=False, solid=True))
    return Scene(bodies, [_LAMP], _ENVIRONMENT, _room(), shadowed=SHADOWED)


def overview(camera: Camera | None = None) -> View:
    """The view of the task's own camera, or of another at its pose."""
    mjcf = arm.push_scene()
    T_world_cam = camera_pose(mjcf.start(mjcf.model), 0)
    return View(camera or mjcf.camera("overview", None, (0, 0)), T_world_cam, sampled={"camera": "overview"})


@cache
def pushed_model(shape: str) -> PreparedObject:
    """A built-in object in the puck's colour."""
    (source,) = find_sources(Recipe([ObjectSpec(shape, colour=[*PUCK_COLOUR])]))
    folder = cache_folder(Path(_spare_folder().name))
    return cached(source, folder) or prepare(source, folder)


_spare_folder = cache(tempfile.TemporaryDirectory)


@cache
def _goal_marker() -> Mesh:
    return shapes.cylinder(0.04, 2e-4, 32).painted((0.3, 0.72, 0.38))


@cache
def _room() -> Room:
    squares = np.kron(np.eye(2, dtype=np.uint8) * 255, np.ones((64, 64), np.uint8))
    checker = Texture(Pattern(np.dstack([squares] * 4)), mapping=np.eye(2, 4) / 0.4, palette=np.eye(3) * 0.08)
    return Room(
        low=np.array([-2, -2, 0.0]),
        high=np.full(3, 2.0),
        floor=Material(np.array([0.66, 0.71, 0.68]), roughness=0.8, texture=checker),
        walls=Material(np.full(3, 0.85)),
        pool=np.array([0.5, -0.3, 4]),
    )
