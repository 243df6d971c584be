"""Scenes placed by hand, and their frames."""

import os
from pathlib import Path

import numpy as np

from posegen.data.encoding import encode_frame
from posegen.data.stored import StoredFrame
from posegen.generation import labels
from posegen.generation.building.redraws import MeshesById
from posegen.generation.objects import shapes
from posegen.generation.objects.prepare import cached, prepare
from posegen.generation.objects.sources import find_sources
from posegen.generation.rendering.renderer import render
from posegen.generation.sampling.appearance import has_colours
from posegen.generation.scene import Body, Light, Material, Room, Scene, View
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.transforms import pose, unit
from posegen.recipe.loading import load_recipe
from posegen.validation.checking.comparison import CalibratedProfile
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.checking.profiles import load_profile

OFF_CENTRE = Camera(intrinsics(410.0, 395.0, 171.3, 104.8), 320, 240)
STRICT = CalibratedProfile(load_profile("strict"))
GREY = Material(np.full(3, 0.6))


def models_of(objects, **settings):
    folder = Path(os.environ["POSEGEN_CACHE"])
    sources = find_sources(load_recipe(objects=objects, **settings))
    return [cached(source, folder) or prepare(source, folder) for source in sources]


def body(model, T):
    return Body(model.mesh, T, Material() if has_colours(model.mesh) else GREY, model)


def obstacle(half, centre):
    return Body(shapes.box(half), pose(t=centre), GREY, solid=True)


def scene_of(*bodies, low=(-3, -3, 0), high=(3, 3, 3), lights=None):
    if lights is None:
        lights = [Light(unit(np.array([0.6, 0.0, 1.0])), np.full(3, 0.8), 0.0)]
    room = Room(np.array(low, float), np.array(high, float), GREY, GREY, np.array([0, 0, 1e3]))
    return Scene(list(bodies), lights, np.full(3, 0.3), room)


def looking(eye, target, camera=OFF_CENTRE, up=(0, 0, 1)):
    forward = unit(np.subtract(target, eye, dtype=float))
    right = unit(np.cross(forward, up))
    return View(camera, pose(np.column_stack([right, np.cross(forward, right), forward]), eye))


def forget_the_camera_axes(monkeypatch):
    """Make the labels' extrinsics those of MuJoCo's camera, as if nobody had converted them."""
    right = View.T_cam_world.fget
    monkeypatch.setattr(View, "T_cam_world", property(lambda view: np.diag([1.0, -1, -1, 1]) @ right(view)))


def shoot(scene, view, depth_scale=0.1):
    """The images, and the frame as read back from its bytes."""
    images = render(scene, view, 2 * depth_scale / 1000)
    frame = labels.label("000000_000000", scene, view, images.depth, images.ids, depth_scale, {}, False)
    return images, StoredFrame.from_members(frame.key, encode_frame(frame.replace(rgb=images.rgbx)))


def failures(frame, models):
    return check_frame(frame, MeshesById(models), STRICT).failures
