"""The two infrared pictures: the room's light and the projector's dots, exposed together and read out with noise."""

from dataclasses import replace

import cv2
import numpy as np

from posegen.generation.rendering.context import gl_context
from posegen.generation.rendering.renderer import render
from posegen.generation.rendering.shadows import GAMMA
from posegen.generation.scene import Scene, View
from posegen.generation.stereo.device import StereoCamera
from posegen.generation.stereo.passes import DotPasses, sides_of
from posegen.generation.stereo.refraction import through_clear_bodies
from posegen.geometry.arrays import Array, Pose
from posegen.geometry.transforms import pose

_AMBIENT_GAIN = 0.5  # It keeps the rasteriser's picture below the shoulder of its tone curve.
_LINEAR = ((np.arange(256) / 255) ** GAMMA / _AMBIENT_GAIN).astype(np.float32)
_PROJECTOR_POWER = 1.0  # the mean light of the dots at 1 m, over that of the room
_SPECKLE = 0.2  # the contrast of a laser's speckle, which each imager sees differently
_BLUR = 0.6  # pixels
_MEAN_LEVEL = 0.4  # of full scale, which automatic exposure holds
_MEAN_LEVEL_WITH_DOTS = 0.12  # It leaves room for their peaks.
_FULL_WELL = 4000  # electrons
_READ_NOISE = 8  # electrons

_passes: dict[StereoCamera, DotPasses] = {}  # of the latest device


def infrared_pair(scene: Scene, device: StereoCamera, T_world_left: Pose, rng: np.random.Generator) -> list[Array]:
    """The left and the right picture, as float32 grey levels from 0 to 255."""
    lights = []
    for light in _light_at_imagers(scene, device, T_world_left):
        ambient, dots = cv2.split(light)
        if device.dots:
            ambient += _PROJECTOR_POWER * dots * np.maximum(1 + _SPECKLE * _normal(rng, dots), 0)
        lights.append(cv2.GaussianBlur(ambient, (5, 5), _BLUR))
    exposure = _exposure(lights[0][::4, ::4], _MEAN_LEVEL_WITH_DOTS if device.dots else _MEAN_LEVEL)
    return [_read_out(light * exposure, rng) for light in lights]


def _light_at_imagers(scene: Scene, device: StereoCamera, T_world_left: Pose) -> list[Array]:
    """For each imager, (H, W, 2): the room's light and the projector's."""
    gain = np.full(3, _AMBIENT_GAIN)
    views = [View(device.imager, T_world_left @ pose(t=[x, 0, 0]), gain) for x in (0, device.baseline)]
    clear = [body for body in scene.bodies if body.material.transmission]
    scene = _with_room_for(scene, views)
    bare = _without_clear_bodies(scene) if clear else scene
    ambient = [_ambient(bare, view) for view in views]
    opaque = [*bare.bodies, *sides_of(scene.room)]
    with gl_context():
        passes = _passes_of(device)
        passes.cast_shadows(opaque, T_world_left @ pose(t=[device.baseline / 2, 0, 0]))
        layers = [passes.opaque_layer(opaque, view) for view in views]
    lights = [cv2.merge([room, layer.dots]) for room, layer in zip(ambient, layers, strict=True)]
    if not clear:
        return lights
    for eye, (view, layer) in enumerate(zip(views, layers, strict=True)):
        with gl_context():
            entry = passes.clear_layer(clear, view, np.zeros_like(layer.depth))
            leaving = passes.clear_layer(clear, view, entry.depth)
        lights[eye] = through_clear_bodies(view.camera, lights[eye], layer.depth, entry, leaving)
    return lights


def _with_room_for(scene: Scene, views: list[View]) -> Scene:
    """The scene with its walls moved out, if an imager would stand behind one."""
    room = scene.room
    eyes = np.array([view.eye for view in views])
    if ((eyes > room.low) & (eyes < room.high)).all():
        return scene
    margin = np.linalg.norm(eyes[1] - eyes[0])
    low = np.append(np.minimum(room.low, eyes.min(axis=0) - margin)[:2], room.low[2])
    return replace(scene, room=replace(room, low=low, high=np.maximum(room.high, eyes.max(axis=0) + margin)))


def _without_clear_bodies(scene: Scene) -> Scene:
    """Shadows are drawn about the labelled bodies, so if none is left, they need a place."""
    bare = replace(scene, bodies=[body for body in scene.bodies if not body.material.transmission])
    if bare.labelled or bare.shadowed:
        return bare
    centres = np.array([body.centre for body in scene.labelled])
    span = np.ptp(centres, axis=0).max() + 6 * max(body.half.max() for body in scene.labelled)
    return replace(bare, shadowed=(centres.mean(axis=0), float(span)))


def _passes_of(device: StereoCamera) -> DotPasses:
    if device not in _passes:
        while _passes:
            _passes.popitem()[1].release()
        _passes[device] = DotPasses(device)
    return _passes[device]


def _ambient(scene: Scene, view: View) -> Array:
    """The rasteriser's picture, as linear grey."""
    return np.asarray(cv2.LUT(cv2.cvtColor(render(scene, view).rgbx, cv2.COLOR_RGBA2GRAY), _LINEAR))


def _exposure(light: Array, level: float) -> float:
    """The factor that brings a picture to a mean level. A glint counts only as far as it is recorded."""
    exposure = level / (float(light.mean()) + 1e-6)
    for _ in range(3):
        exposure *= level / (float(np.minimum(light * exposure, 1).mean()) + 1e-3)
    return exposure


def _read_out(exposed: Array, rng: np.random.Generator) -> Array:
    """Add shot and read noise, and clip."""
    sigma = np.sqrt(np.maximum(exposed, 0) / _FULL_WELL + (_READ_NOISE / _FULL_WELL) ** 2)
    return np.asarray(np.rint(255 * np.clip(exposed + sigma * _normal(rng, exposed), 0, 1)))


def _normal(rng: np.random.Generator, like: Array) -> Array:
    return rng.standard_normal(like.shape, np.float32)
