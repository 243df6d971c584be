"""Turns a picture's camera by right angles, as a phone turns the picture. Turns are clockwise, and may be negative."""

from collections.abc import Sequence

import numpy as np

from posegen.geometry.arrays import Array, Pose
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.lens import COEFFICIENTS, Lens

_QUARTER_TURN = np.array([[0.0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
# The places of the coefficients that are the x and y of a vector in the image: p2 and p1, s1 and s3, s2 and s4.
_VECTORS = ((3, 2), (8, 10), (9, 11))


def turned_image(image: Array, turns: int) -> Array:
    return np.ascontiguousarray(np.rot90(image, -turns))


def turned_pose(T_cam_obj: Pose, turns: int) -> Pose:
    """The same pose in the frame of the turned camera."""
    return np.asarray(np.linalg.matrix_power(_QUARTER_TURN, turns % 4) @ T_cam_obj)


def turned_camera(camera: Camera, turns: int) -> Camera:
    """The camera of the turned picture. It must have no skew, which no upper triangular K could hold afterwards."""
    for _ in range(turns % 4):
        (fx, _, cx), (_, fy, cy), _ = camera.K
        K = intrinsics(fy, fx, camera.height - 1 - cy, cx)
        camera = Camera(K, camera.height, camera.width, _turned_lens(camera.lens))
    return camera


def turned_box(box: Sequence[float], camera: Camera, turns: int) -> tuple[float, float, float, float]:
    """Where x0, y0, x1 and y1 of this camera's picture lie in the turned picture."""
    x0, y0, x1, y1 = box
    width, height = camera.width, camera.height
    for _ in range(turns % 4):
        x0, y0, x1, y1 = height - y1, x0, height - y0, x1
        width, height = height, width
    return x0, y0, x1, y1


def _turned_lens(lens: Lens | None) -> Lens | None:
    if lens is None or lens.is_fisheye:
        return lens
    values = [*lens.coefficients, *[0.0] * (COEFFICIENTS[lens.model] - len(lens.coefficients))]
    for x, y in _VECTORS:
        if x < len(values):
            values[x], values[y] = -values[y], values[x]
    return Lens(lens.model, tuple(values))
