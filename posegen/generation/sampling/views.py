"""Where cameras stand and what they look at."""

import math
from dataclasses import replace

import numpy as np

from posegen.generation.sampling.layout import BadLayout
from posegen.generation.sampling.ranges import distance_range, half_view
from posegen.generation.sampling.rig import Rig
from posegen.generation.sampling.streams import Random
from posegen.generation.scene import Body, Scene, View, flip_camera_axes
from posegen.geometry.arrays import Array, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.transforms import pose, rotation, transform
from posegen.recipe.schema import CameraPose, Views

_CLEARANCE_TRIES = 50


def draw_view(
    rng: Random, views: Views, camera: Camera, rig: Rig, scene: Scene, size: float, focus: tuple[Array, float] | None
) -> View:
    """Draw a camera outside every body, aimed near the focus or else one of the labelled bodies."""
    bodies = scene.bodies
    subjects = [focus] if focus else [(body.centre, body.obj.diameter) for body in bodies if body.obj]
    middle = sum(centre for centre, _ in subjects) / len(subjects)
    obstacles = [body for body in bodies if body.obj or max(body.half) < 10 * size]
    for _ in range(_CLEARANCE_TRIES):
        centre, diameter = subjects[rng.integers(len(subjects))]
        if not focus and size / 2 < diameter < 2 * size:
            diameter = math.sqrt(diameter * size)
        distance = draw_distance(rng, views, camera, diameter)
        azimuth, elevation, roll = draw_angles(rng, views)
        # Leaning towards the middle of the group brings more of it into the picture.
        lean = (middle - centre) * rng.uniform(0.3, 1)
        most = distance * half_view(camera) / 2
        target = centre + lean * (most / max(math.hypot(*lean), most))
        T_world_cam = orbit(target, distance, azimuth, elevation, roll)
        T_world_cam[:3, :3] = T_world_cam[:3, :3] @ _draw_aim(rng, camera, views.aim)
        eyes = rig.eyes(T_world_cam)
        above_floor = all(eye[2] > scene.room.low[2] + size / 100 for eye in eyes[1:])
        if above_floor and not any(_contains(body, eye) for body in obstacles for eye in eyes):
            sampled = {"distance": distance, "azimuth": azimuth, "elevation": elevation, "roll": roll}
            return View(camera, T_world_cam, sampled=sampled)
    raise BadLayout("a camera keeps landing inside a body or beneath the floor; raise views.distance")


def circled(view: View, degrees: float) -> View:
    """Carry a drawn view round the vertical through the point that it looks at."""
    pivot = transform(view.T_world_cam, np.array([0, 0, view.sampled["distance"]]))
    R = rotation([0, 0, 1], np.radians(degrees))
    sampled = view.sampled | {"azimuth": view.sampled["azimuth"] + degrees}
    return replace(view, T_world_cam=pose(R, pivot - R @ pivot) @ view.T_world_cam, sampled=sampled)


def fixed_view(camera: Camera, given: CameraPose) -> View:
    """The view from one of a recipe's `views.poses`."""
    target = np.array(given.look_at)
    x, y, z = np.array(given.position) - target
    azimuth = math.degrees(math.atan2(y, x)) if x or y else -90.0
    elevation = math.degrees(math.atan2(z, math.hypot(x, y)))
    return View(camera, orbit(target, math.hypot(x, y, z), azimuth, elevation, given.roll))


def jittered(rng: Random, camera: Camera, share: float) -> Camera:
    """Move the focal length by up to this share of itself, and the principal point by up to this share of the image."""
    if not share:
        return camera
    K = camera.K.copy()
    K[:2, :2] *= 1 + rng.uniform(-share, share)
    K[:2, 2] += rng.uniform(-share, share, 2) * (camera.width, camera.height)
    return camera.with_K(K)


def draw_angles(rng: Random, views: Views) -> tuple[float, float, float]:
    """Draw azimuth, elevation and roll in degrees. Directions are spread evenly over their part of the sphere."""
    low, high = (math.sin(math.radians(end)) for end in views.elevation)
    elevation = math.degrees(math.asin(rng.uniform(low, high)))
    return rng.uniform(*views.azimuth), elevation, rng.uniform(*views.roll)


def draw_distance(rng: Random, views: Views, camera: Camera, size: float) -> float:
    """Draw a camera's distance from something of this diameter."""
    return rng.uniform(*distance_range(views, camera, size))


def orbit(target: Array, distance: float, azimuth: float, elevation: float, roll: float) -> Pose:
    """T_world_cam of a camera that looks at `target` from a direction given in degrees."""
    turn, tilt, spin = map(math.radians, (azimuth + 90, 90 - elevation, roll))
    # The third column points from the target to the camera, as MuJoCo's camera axes do.
    R = rotation([0, 0, 1], turn) @ rotation([1, 0, 0], tilt) @ rotation([0, 0, 1], spin)
    return flip_camera_axes(pose(R, target + distance * R[:, 2]))


def _draw_aim(rng: Random, camera: Camera, aim: float) -> Array:
    """Draw a turn in place, which moves what the camera looks at from the principal point to a drawn pixel."""
    u, v = ((side * (1 + aim * rng.uniform(-1, 1)) - 1) / 2 for side in (camera.width, camera.height))
    x, y = camera.rays(u, v)
    return rotation([y, -x, 0], math.atan(math.hypot(x, y)))


def _contains(body: Body, point: Array) -> bool:
    """Whether a point lies in a body's bounding box, enlarged a little."""
    if math.dist(point.tolist(), body.centre.tolist()) > 1.05 * math.hypot(*body.half.tolist()):
        return False
    return bool((np.abs((point - body.centre) @ body.T_world_obj[:3, :3]) < body.half * 1.05).all())
