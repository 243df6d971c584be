"""The tracker that corrects the believed camera from the floor and the robot's own arm."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posegen.generation.objects.arm import arm_mesh
from posegen.geometry import icp
from posegen.geometry.arrays import Array, Points, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import Surface
from posegen.geometry.transforms import invert, pose, rotation, rotation_between, transform, unit
from posegen.pushing.tracking.fit import Fit
from posegen.pushing.tracking.tracker import Reading

_INTERVAL = 20  # frames between corrections
_MAX_ERROR = math.radians(40)  # of the believed direction. A plane that is further from level is a wall.
_POINTS = 250  # of the floor, and of the arm
_MIN_POINTS = 30
_FLAT = 0.01  # of its depth, between a point and a plane that holds it
_ARM_HEIGHT = 0.03  # Lower points may be the floor's.
_REACH = 1.3  # Points further from the base are not the arm's.
_UP = np.array([0, 0, 1.0])
_FLOOR = Surface(Mesh(np.array([[-1e3, -1e3, 0], [1e3, -1e3, 0], [0, 1e3, 0]]), np.array([[0, 1, 2]])))


class _Calibration(NamedTuple):
    """Intrinsics and extrinsics."""

    camera: Camera
    T_cam_world: Pose


class _Plane(NamedTuple):
    """The floor, in the camera's frame."""

    normal: Array
    camera_height: float
    inliers: Array  # whether each point lies on it


class Calibrated(Fit):
    """`Fit` with a corrected camera. The arm tells pose and focal length; the floor alone, tilt and roll."""

    def __init__(self, mesh: Mesh, T_world_obj: Pose) -> None:
        super().__init__(mesh, T_world_obj)
        self._believed: tuple[Camera, bytes] | None = None
        self._correction: _Calibration | None = None
        self._age = 0  # frames since the believed calibration changed

    def locate(self, reading: Reading) -> Pose | None:
        believed = reading.camera, reading.T_cam_world.tobytes()
        if believed != self._believed:
            self._believed = believed
            self._correction = None
            self._age = 0
        if self._correction is None or self._age % _INTERVAL == 0:
            self._correction = _calibrate(self._corrected(reading)) or self._correction
        self._age += 1
        return super().locate(self._corrected(reading))

    def _corrected(self, reading: Reading) -> Reading:
        if self._correction is None:
            return reading
        return replace(reading, camera=self._correction.camera, T_cam_world=self._correction.T_cam_world)


def _calibrate(reading: Reading) -> _Calibration | None:
    """Estimate the calibration from all pixels but the object's. It needs the floor in view."""
    background = replace(reading, mask=~reading.mask)
    pixels = np.array(background.pixels(16 * _POINTS))  # rows of u, v and depth
    points_cam = reading.camera.back_project(*pixels)
    T_world_cam = invert(reading.T_cam_world)
    floor = _find_floor(points_cam, T_world_cam[2, :3])
    if floor is None:
        return None
    normal_world = T_world_cam[:3, :3] @ floor.normal
    T_world_cam[:3, :3] = rotation_between(normal_world, _UP) @ T_world_cam[:3, :3]
    if reading.joint_angles is not None:
        levelled = pose(T_world_cam[:3, :3], [*T_world_cam[:2, 3], floor.camera_height])
        x, y, z = transform(levelled, points_cam).T
        on_arm = ~floor.inliers & (z > _ARM_HEIGHT) & (np.hypot(x, y) < _REACH)
        if on_arm.sum() >= _MIN_POINTS:
            arm = Surface(arm_mesh(reading.joint_angles))
            return _fit_to_arm(reading.camera, levelled, _thinned(pixels, floor.inliers), _thinned(pixels, on_arm), arm)
    return _Calibration(reading.camera, invert(T_world_cam))


def _thinned(pixels: Array, chosen: Array) -> Array:
    stride = 1 + chosen.sum() // _POINTS
    return np.asarray(pixels[:, chosen][:, ::stride])


def _find_floor(points: Points, up: Array) -> _Plane | None:
    """Find the largest plane that is roughly level by RANSAC, and refine it by least squares."""
    if len(points) < _MIN_POINTS:
        return None
    a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, 64))]
    normals = unit(np.cross(b - a, c - a))
    normals *= -np.sign((normals * a).sum(axis=1, keepdims=True))
    offsets = (normals * a).sum(axis=1, keepdims=True)
    near = np.abs(normals @ points.T - offsets) < _FLAT * points[:, 2]
    near[normals @ up < math.cos(_MAX_ERROR)] = False
    consensus = near[near.sum(axis=1).argmax()]
    if consensus.sum() < max(_MIN_POINTS, len(points) / 10):
        return None
    inliers = consensus
    for _ in range(4):  # On a plane, 1 / z is linear in the ray, and a sensor's noise in it is even.
        plane = np.linalg.lstsq(points[inliers] / points[inliers, 2:], 1 / points[inliers, 2])[0]
        residuals = np.abs(points @ plane - 1) / points[:, 2]
        inliers = residuals <= 4 * np.median(residuals[inliers]) + 1e-9
    return _Plane(-unit(plane), 1 / float(np.linalg.norm(plane)), consensus | inliers)


def _fit_to_arm(
    camera: Camera, T_world_cam: Pose, floor_pixels: Array, arm_pixels: Array, arm: Surface
) -> _Calibration:
    """Fit the camera's pose and focal length by ICP, so that the pixels come to lie on the floor and the arm."""
    start = _search_pan(T_world_cam, camera.back_project(*arm_pixels[:, ::4]), arm)
    pivot = arm.mesh.centre

    def varied(parameters: Array) -> tuple[Camera, Pose]:
        zoom = math.exp(np.clip(parameters[6], -1, 1))
        return camera.with_K(camera.K @ np.diag([zoom, zoom, 1])), icp.motion(parameters[:6], pivot, 1.0) @ start

    def place(parameters: Array) -> list[Points]:
        zoomed, moved = varied(parameters)
        return [transform(moved, zoomed.back_project(*pixels)) for pixels in (floor_pixels, arm_pixels)]

    parameters, _ = icp.fit(place, [_FLOOR, arm], np.zeros(7), enough=1e-5)
    zoomed, moved = varied(parameters)
    return _Calibration(zoomed, invert(moved))


def _search_pan(T_world_cam: Pose, points_cam: Points, arm: Surface) -> Pose:
    """Turn the camera about the vertical, in coarse steps, to where the points lie nearest to the arm."""
    eye = T_world_cam[:3, 3]
    points = transform(T_world_cam, points_cam)
    best = np.eye(3)
    if np.median(arm.distance(points)) > 0.01:
        turns = [rotation(_UP, angle) for angle in np.linspace(-_MAX_ERROR, _MAX_ERROR, 41)]
        best = min(turns, key=lambda R: float(np.median(arm.distance((points - eye) @ R.T + eye))))
    return pose(best @ T_world_cam[:3, :3], eye)
