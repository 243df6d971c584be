"""What validation asks of a frame's camera: sizes through its lens, and its place in a rig."""

import math
from functools import lru_cache

import numpy as np

from posegen.data.records import LENS_NAMES
from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import Array, Points
from posegen.geometry.camera import Camera
from posegen.geometry.lens import Lens
from posegen.geometry.transforms import rotation_between, unit


def distance_of(point: Points, camera: Camera) -> float:
    """The distance by which a point's surroundings shrink: z for a pinhole, and the ray's length through a lens."""
    if camera.lens is None:
        return float(point[2])
    return math.hypot(*point)


def turn_towards(point: Points) -> Array:
    """The rotation from the camera's frame to one that looks at a point."""
    return rotation_between(unit(point), np.array([0.0, 0.0, 1.0]))


def pixels_per_radian(point: Points, camera: Camera) -> Array:
    """The 2x2 matrix from a small angle along x and y of `turn_towards` a point to a shift in the image."""
    step = 1e-4
    ahead, right, below = camera.project(np.array([[0, 0, 1], [step, 0, 1], [0, step, 1]]) @ turn_towards(point))
    return np.asarray(np.column_stack([right - ahead, below - ahead]) / step)


def focal_length_at(point: Points, camera: Camera) -> float:
    """The focal length that goes with `distance_of` a point."""
    if camera.lens is None:
        return abs(float(camera.K[0, 0]))
    return math.sqrt(abs(np.linalg.det(pixels_per_radian(point, camera))))


def pixel_gap(camera: Camera, other: Camera) -> float:
    """The farthest that another camera puts the ray of one of this camera's pixels from it."""
    pixels = camera.pixel_grid()
    gaps = np.linalg.norm(other.project(camera.directions(*pixels.T)) - pixels, axis=1)
    return float(np.fmax.reduce(gaps, initial=0))


@lru_cache(64)
def is_invertible(camera: Camera) -> bool:
    """Whether every pixel that should have a ray has one."""
    return not len(camera.lost_pixels())


def inside_the_field(image: Array, camera: Camera) -> Array:
    """The image without a fisheye's corners, which may be black: the square within its hemisphere."""
    if camera.lens is None or not camera.lens.is_fisheye:
        return image
    corners = camera.project(np.array([[-1.0, -1.0, 0.0], [1.0, 1.0, 0.0]]))
    (x0, y0), (x1, y1) = np.sort(corners, axis=0).clip(0, 1e6).astype(int).tolist()
    return image[y0:y1, x0:x1]


def describe_lens(lens: Lens | None) -> str:
    """Its model, as cam_model names it, and its coefficients."""
    if lens is None:
        return "a pinhole"
    return f"the model {LENS_NAMES[lens.model]} ({', '.join(f'{value:.4g}' for value in lens.coefficients)})"


def rig_camera(frame: StoredFrame) -> str:
    """The name of the frame's camera in its rig, or nothing."""
    return str((frame.meta.get("rig") or {}).get("camera", ""))


def rig_size(frame: StoredFrame) -> int:
    """How many places on the same camera's next frame lies."""
    return len((frame.meta.get("rig") or {}).get("cameras", [""]))
