"""What the axes do to a scene and a view that have been drawn and accepted."""

import math
from dataclasses import replace

import numpy as np

from posegen.conditions import Condition
from posegen.generation.sampling import occluders
from posegen.generation.sampling.streams import Random
from posegen.generation.scene import Body, Scene, View
from posegen.geometry.transforms import pose, rotation

_TURNS = {"tilt": (1, 0, 0), "pan": (0, 1, 0), "roll": (0, 0, 1)}  # about the camera's own axes
_FINISHES = {"matt": (1.0, 0.0), "gloss": (0.12, 0.0), "metal": (0.2, 1.0)}  # roughness and metallic
_MIN_ELEVATION = 1
_MAX_ELEVATION = 90


def varied(scene: Scene, view: View, condition: Condition, rng: Random) -> tuple[Scene, View]:
    """The scene and view to render under a condition. Each is the same object if the condition leaves it alone."""
    view = _moved(scene, real_view(view, condition), condition)
    if condition["colour"] or condition["material"] in _FINISHES:
        scene = replace(scene, bodies=[_repainted(body, condition) if body.obj else body for body in scene.bodies])
    if condition["occlusion"]:
        scene = occluders.with_distractors(scene, view, condition["occlusion"], rng)
    if condition["arm"]:
        scene = occluders.with_arm(scene, view, condition["arm"], rng)
    return _with_room_around(scene, view), view


def real_view(view: View, condition: Condition) -> View:
    """The view under the sensing axes."""
    if condition["lighting"]:
        return replace(view, gain=view.gain * 2 ** condition["lighting"])
    if condition["blur"]:
        return replace(view, blur=math.hypot(view.blur, condition["blur"]))
    if condition["noise"]:
        return replace(view, noise=math.hypot(view.noise, condition["noise"]))
    return _turned_or_zoomed(view, condition, "camera-")


def believed_view(view: View, condition: Condition) -> View:
    """What the calibration says of a real view."""
    return _turned_or_zoomed(view, condition, "")


def _turned_or_zoomed(view: View, condition: Condition, prefix: str) -> View:
    for name, axis in _TURNS.items():
        if degrees := condition[prefix + name]:
            return replace(view, T_world_cam=view.T_world_cam @ pose(rotation(axis, math.radians(degrees))))
    if percent := condition[prefix + "focal"]:
        K = view.camera.K.copy()
        K[:2, :2] *= 1 + percent / 100
        return replace(view, camera=view.camera.with_K(K))
    return view


def _moved(scene: Scene, view: View, condition: Condition) -> View:
    """The view under the spatial axes, which move the camera with respect to the middle of the objects before it."""
    if (condition["distance"], condition["elevation"], condition["position"]) == (1, 0, 0):
        return view
    centres = np.array([body.centre for body in scene.labelled])
    depths = (centres - view.eye) @ view.forward
    middle = centres[depths > 0].mean(axis=0)
    offset = view.eye - middle
    x, y, z = offset
    right = view.T_world_cam[:3, 0]

    before = math.degrees(math.atan2(z, math.hypot(x, y)))
    after = np.clip(before + condition["elevation"], min(_MIN_ELEVATION, before), _MAX_ELEVATION)
    hinge = [y, -x, 0] if x or y else -right
    R = rotation(hinge, math.radians(after - before))
    sideways = right * condition["position"] * (offset @ view.forward) * view.camera.width / view.camera.K[0, 0]
    eye = middle + R @ offset * condition["distance"] + sideways
    above_floor = scene.room.low[2] + 0.02 * math.hypot(*offset)
    eye[2] = max(eye[2], min(view.eye[2], above_floor))
    return replace(view, T_world_cam=pose(R @ view.T_world_cam[:3, :3], eye))


def _with_room_around(scene: Scene, view: View) -> Scene:
    """Enlarge the room if the camera has left it."""
    room = scene.room
    if not ((view.eye <= room.low) | (view.eye >= room.high)).any():
        return scene
    margin = np.linalg.norm(room.high - room.low) / 100
    low = np.minimum(room.low, view.eye - margin)
    high = np.maximum(room.high, view.eye + margin)
    return replace(scene, room=replace(room, low=low, high=high))


def _repainted(body: Body, condition: Condition) -> Body:
    material = replace(body.material, hue_shift=math.radians(condition["colour"]))
    if condition["material"] in _FINISHES:
        roughness, metallic = _FINISHES[condition["material"]]
        material = replace(material, roughness=roughness, metallic=metallic, transmission=0.0, relief=None, name=None)
    return replace(body, material=material)
