"""Corrects the believed camera from the floor and the robot's own arm, and then fits the object."""

import math
from dataclasses import replace

import numpy as np

from posegen.generation.objects.arm import arm_mesh
from posegen.geometry import icp
from posegen.geometry.arrays import Array
from posegen.geometry.camera import back_project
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


class Calibrated(Fit):
    """With the arm in view it corrects pose and focal length. The floor alone tells tilt and roll."""

    def __init__(self, mesh: Mesh, T_world_obj: Array) -> None:
        super().__init__(mesh, T_world_obj)
        self._believed, self._age = b"", 0
        self._camera: dict[str, Array] = {}

    def locate(self, reading: Reading) -> Array | None:
        believed = reading.K.tobytes() + reading.T_cam_world.tobytes()
        if believed != self._believed:
            self._believed, self._camera, self._age = believed, {}, 0
        if not (self._camera and self._age % _INTERVAL) and (found := _correct(replace(reading, **self._camera))):
            self._camera = {"K": found.K, "T_cam_world": found.T_cam_world}
        self._age += 1
        return super().locate(replace(reading, **self._camera))


def _correct(reading: Reading) -> Reading | None:
    rest = replace(reading, mask=~reading.mask)
    pixels = np.array(rest.pixels(16 * _POINTS))
    T_world_cam = invert(reading.T_cam_world)
    if (floor := _floor(_points(pixels, reading.K), T_world_cam[2, :3])) is None:
        return None
    normal, height, on_floor = floor
    slant = T_world_cam[:3, :3] @ normal
    T_world_cam[:3, :3] = rotation_between(slant, _UP) @ T_world_cam[:3, :3]
    if reading.joint_angles is not None:
        level = pose(T_world_cam[:3, :3], [*T_world_cam[:2, 3], height])
        points = transform(level, _points(pixels, reading.K))
        raised = ~on_floor & (points[:, 2] > _ARM_HEIGHT) & (np.hypot(*points[:, :2].T) < _REACH)
        if raised.sum() >= _MIN_POINTS:
            groups = [pixels[:, chosen][:, :: 1 + chosen.sum() // _POINTS] for chosen in (on_floor, raised)]
            return _fit_to_arm(reading, level, groups, Surface(arm_mesh(reading.joint_angles)))
    return replace(reading, T_cam_world=invert(T_world_cam))


def _floor(points: Array, up: Array) -> tuple[Array, float, Array] | None:
    """The largest plane that is roughly level: its normal, the camera's height above it, and which points it holds."""
    if len(points) < _MIN_POINTS:
        return None
    a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, 64))]
    normals = unit(np.cross(b - a, c - a))
    normals *= -np.sign((normals * a).sum(axis=1, keepdims=True))
    near = np.abs(normals @ points.T - (normals * a).sum(axis=1, keepdims=True)) < _FLAT * points[:, 2]
    near[normals @ up < math.cos(_MAX_ERROR)] = False
    held = near[near.sum(axis=1).argmax()]
    if held.sum() < max(_MIN_POINTS, len(points) / 10):
        return None
    inliers = held
    for _ in range(4):  # On a plane, 1 / z is linear in the ray, and a sensor's noise in it is even.
        plane = np.linalg.lstsq(points[inliers] / points[inliers, 2:], 1 / points[inliers, 2])[0]
        miss = np.abs(points @ plane - 1) / points[:, 2]
        inliers = miss <= 4 * np.median(miss[inliers]) + 1e-9
    return -unit(plane), 1 / float(np.linalg.norm(plane)), held | inliers


def _fit_to_arm(reading: Reading, T_world_cam: Array, pixels: list[Array], arm: Surface) -> Reading:
    """`pixels` are the floor's and the arm's. A coarse search about the vertical comes first."""
    eye, points = T_world_cam[:3, 3], transform(T_world_cam, _points(pixels[1][:, ::4], reading.K))
    turns = [rotation(_UP, angle) for angle in np.linspace(-_MAX_ERROR, _MAX_ERROR, 41)]
    turns = turns if np.median(arm.distance(points)) > 0.01 else [np.eye(3)]
    best = min(turns, key=lambda R: float(np.median(arm.distance((points - eye) @ R.T + eye))))
    start, middle = pose(best @ T_world_cam[:3, :3], eye), arm.mesh.centre

    def camera(numbers: Array) -> tuple[Array, Array]:
        zoom = math.exp(np.clip(numbers[6], -1, 1))
        return icp.motion(numbers[:6], middle, 1.0) @ start, reading.K @ np.diag([zoom, zoom, 1])

    def place(numbers: Array) -> list[Array]:
        T, K = camera(numbers)
        return [transform(T, _points(group, K)) for group in pixels]

    T_world_cam, K = camera(icp.fit(place, [_FLOOR, arm], np.zeros(7), enough=1e-5)[0])
    return replace(reading, K=K, T_cam_world=invert(T_world_cam))


def _points(pixels: Array, K: Array) -> Array:
    return back_project(pixels[0], pixels[1], pixels[2], K)
