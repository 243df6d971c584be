"""What the axes do to a scene and a view that have been drawn and accepted."""

import math
from dataclasses import replace

import numpy as np

from posegen.conditions import Condition
from posegen.generation.sampling import occluders
from posegen.generation.sampling.streams import Random
from posegen.generation.scene import Body, Scene, View
from posegen.geometry.camera import Camera
from posegen.geometry.transforms import pose, rotation

_TURNS = {"tilt": (1, 0, 0), "pan": (0, -1, 0), "roll": (0, 0, -1)}  # about the GL camera's own axes
_FINISHES = {"matt": (1.0, 0.0), "gloss": (0.12, 0.0), "metal": (0.2, 1.0)}  # roughness and metallic
_ELEVATIONS = (1, 90)


def varied(scene: Scene, view: View, condition: Condition, rng: Random) -> tuple[Scene, View]:
    """What is rendered. Each is the same object as before if the condition leaves it alone."""
    view = _moved(scene, real_view(view, condition), condition)
    if condition["colour"] or condition["material"] in _FINISHES:
        scene = replace(scene, bodies=[_repainted(body, condition) if body.model else body for body in scene.bodies])
    if condition["occlusion"]:
        scene = occluders.with_distractors(scene, view, condition["occlusion"], rng)
    if condition["arm"]:
        scene = occluders.with_arm(scene, view, condition["arm"], rng)
    room, eye = scene.room, view.T_world_glcam[:3, 3]
    if ((eye <= room.low) | (eye >= room.high)).any():
        margin = np.linalg.norm(room.high - room.low) / 100
        scene = replace(
            scene, room=replace(room, low=np.minimum(room.low, eye - margin), high=np.maximum(room.high, eye + margin))
        )
    return scene, view


def real_view(view: View, condition: Condition) -> View:
    """Under the sensing axes."""
    if condition["lighting"]:
        return replace(view, gain=view.gain * 2 ** condition["lighting"])
    for name in ("blur", "noise"):
        if condition[name]:
            return replace(view, **{name: math.hypot(getattr(view, name), condition[name])})  # type: ignore[arg-type]
    return _altered(view, condition, "camera-")


def believed_view(view: View, condition: Condition) -> View:
    """What the calibration says of a real view."""
    return _altered(view, condition, "")


def _altered(view: View, condition: Condition, prefix: str) -> View:
    for name, axis in _TURNS.items():
        if degrees := condition[prefix + name]:
            return replace(view, T_world_glcam=view.T_world_glcam @ pose(rotation(axis, math.radians(degrees))))
    if percent := condition[prefix + "focal"]:
        K = view.camera.K.copy()
        K[:2, :2] *= 1 + percent / 100
        return replace(view, camera=Camera(K, view.camera.width, view.camera.height))
    return view


def _moved(scene: Scene, view: View, condition: Condition) -> View:
    """Under the spatial axes, which move the camera with respect to the middle of the objects before it."""
    if (condition["distance"], condition["elevation"], condition["position"]) == (1, 0, 0):
        return view
    T, camera = view.T_world_glcam, view.camera
    centres = np.array([body.centre for body in scene.labelled])
    ahead = (T[:3, 3] - centres) @ T[:3, 2]
    middle = centres[ahead > 0].mean(axis=0)
    x, y, z = offset = T[:3, 3] - middle
    before = math.degrees(math.atan2(z, math.hypot(x, y)))
    after = np.clip(before + condition["elevation"], min(_ELEVATIONS[0], before), _ELEVATIONS[1])
    R = rotation([y, -x, 0] if x or y else -T[:3, 0], math.radians(after - before))
    sideways = -T[:3, 0] * condition["position"] * (offset @ T[:3, 2]) * camera.width / camera.K[0, 0]
    eye = middle + R @ offset * condition["distance"] + sideways
    eye[2] = max(eye[2], min(T[2, 3], scene.room.low[2] + 0.02 * math.hypot(*offset)))  # above the floor
    return replace(view, T_world_glcam=pose(R @ T[:3, :3], eye))


def _repainted(body: Body, condition: Condition) -> Body:
    material = replace(body.material, hue=math.radians(condition["colour"]))
    if finish := _FINISHES.get(condition["material"]):
        material = replace(material, roughness=finish[0], metallic=finish[1])
    return replace(body, material=material)
