"""Where cameras stand and what they look at."""

import math

import numpy as np

from posegen.generation.sampling.layout import BadLayout
from posegen.generation.sampling.ranges import distance_range, half_view
from posegen.generation.sampling.streams import Random
from posegen.generation.scene import Body, View
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera, ray
from posegen.geometry.transforms import pose, rotation
from posegen.recipe.schema import CameraPose, Views

_CLEARANCE_TRIES = 50


def draw_view(
    rng: Random, views: Views, camera: Camera, bodies: list[Body], size: float, focus: tuple[Array, float] | None
) -> View:
    """A camera outside every body, aimed near the focus or else one of the labelled bodies."""
    labelled = [focus] if focus else [(body.centre, body.model.diameter) for body in bodies if body.model]
    middle = sum(centre for centre, _ in labelled) / len(labelled)
    for _ in range(_CLEARANCE_TRIES):
        centre, diameter = labelled[rng.integers(len(labelled))]
        distance = draw_distance(
            rng, views, camera, diameter if focus or not size / 2 < diameter < 2 * size else math.sqrt(diameter * size)
        )
        azimuth, elevation, roll = draw_angles(rng, views)
        # Leaning towards the middle of the group brings more of it into the picture.
        lean, most = (middle - centre) * rng.uniform(0.3, 1), distance * half_view(camera) / 2
        target = centre + lean * (most / max(math.hypot(*lean), most))
        T = orbit(target, distance, azimuth, elevation, roll)
        # Turning in place moves the target from the principal point to a drawn spot of the image.
        u, v = ((side * (1 + views.aim * rng.uniform(-1, 1)) - 1) / 2 for side in (camera.width, camera.height))
        x, y = ray(u, v, camera.K)
        T[:3, :3] = T[:3, :3] @ rotation([y, x, 0], math.atan(math.hypot(x, y)))
        if not any(_contains(body, T[:3, 3]) for body in bodies if body.model or max(body.half) < 10 * size):
            angles = {"azimuth": azimuth, "elevation": elevation, "roll": roll}
            return View(camera, T, sampled={"distance": distance, **angles})
    raise BadLayout("the camera keeps landing inside a body; raise views.distance")


def fixed_view(camera: Camera, given: CameraPose) -> View:
    target = np.array(given.look_at)
    x, y, z = np.array(given.position) - target
    angles = math.degrees(math.atan2(y, x) if x or y else -math.pi / 2), math.degrees(math.atan2(z, math.hypot(x, y)))
    return View(camera, orbit(target, math.hypot(x, y, z), *angles, given.roll))


def jittered(rng: Random, camera: Camera, share: float) -> Camera:
    """With the focal length and the principal point moved by up to this share of themselves and of the image."""
    if not share:
        return camera
    K = camera.K.copy()
    K[:2, :2] *= 1 + rng.uniform(-share, share)
    K[:2, 2] += rng.uniform(-share, share, 2) * (camera.width, camera.height)
    return Camera(K, camera.width, camera.height)


def draw_angles(rng: Random, views: Views) -> tuple[float, float, float]:
    """Azimuth, elevation and roll in degrees. Directions are spread evenly over their part of the sphere."""
    low, high = (math.sin(math.radians(end)) for end in views.elevation)
    elevation = math.degrees(math.asin(rng.uniform(low, high)))
    return rng.uniform(*views.azimuth), elevation, rng.uniform(*views.roll)


def draw_distance(rng: Random, views: Views, camera: Camera, size: float) -> float:
    return rng.uniform(*distance_range(views, camera, size))


def orbit(target: Array, distance: float, azimuth: float, elevation: float, roll: float) -> Array:
    """T_world_glcam of a camera that looks at `target` from a direction given in degrees."""
    turn, tilt, spin = map(math.radians, (azimuth + 90, 90 - elevation, roll))
    R = rotation([0, 0, 1], turn) @ rotation([1, 0, 0], tilt) @ rotation([0, 0, 1], spin)
    return pose(R, target + distance * R[:, 2])


def _contains(body: Body, point: Array) -> bool:
    if math.dist(point.tolist(), body.centre.tolist()) > 1.05 * math.hypot(*body.half.tolist()):
        return False
    return bool((np.abs((point - body.centre) @ body.T_world_obj[:3, :3]) < body.half * 1.05).all())
