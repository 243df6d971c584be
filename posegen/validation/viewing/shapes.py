"""Outlines, axes and boxes, in the coordinates of the page's SVG."""

import cv2
import numpy as np

from posegen.data.catalogue import BOX_EDGES
from posegen.data.instance import Instance
from posegen.geometry.arrays import Points, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.masks import Mask
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import transform

Line = list[float]  # u and v of its points in turn: its ends, and more where a lens bends it

_AXIS_LENGTH = 0.8  # of the distance from the box's centre to a corner
_FARTHEST_PIXEL = 1e5
_BENT_POINTS = 9


def svg_path(mask: Mask) -> str:
    """The mask's border, in half pixels. A contour at the mask's own size would lie half a pixel inside it."""
    if not mask.count:
        return ""
    doubled = mask.crop.astype(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(2 * mask.x0, 2 * mask.y0))
    polygons = (cv2.approxPolyDP(contour, 0.9, True).ravel().tolist() for contour in contours)
    return "".join(f"M{' '.join(map(str, polygon))}Z" for polygon in polygons)


def box_and_axes(instance: Instance) -> tuple[list[Line], list[Line]]:
    """The edges of the model's box, and its x, y and z axes. Each list is empty unless all of it can be projected."""
    camera = instance.frame.camera
    box = _as_lines(instance.model.keypoints[np.array(BOX_EDGES)], instance.T_cam_obj, camera)
    return box, axes_of(instance.model.mesh, instance.T_cam_obj, camera)


def axes_of(mesh: Mesh, T_cam_obj: Pose, camera: Camera) -> list[Line]:
    """A posed model's x, y and z axes, or none unless all can be projected."""
    origin_and_tips = np.eye(4, 3, -1) * np.linalg.norm(np.ptp(mesh.bounds, axis=0) / 2) * _AXIS_LENGTH
    return _as_lines(origin_and_tips[np.array([(0, 1), (0, 2), (0, 3)])], T_cam_obj, camera)


def top_pixel(mask: Mask) -> tuple[int, int]:
    """The middle one of the mask's topmost pixels, where its name goes."""
    columns = np.flatnonzero(mask.crop[0])
    return mask.x0 + int(columns[len(columns) // 2]), mask.y0


def _as_lines(ends: Points, T_cam_obj: Pose, camera: Camera) -> list[Line]:
    """The images of the model's lines, which are given as (N, 2, 3)."""
    count = 2 if camera.lens is None else _BENT_POINTS
    points = np.linspace(ends[:, 0], ends[:, 1], count, axis=1)
    points_cam = transform(T_cam_obj, points.reshape(-1, 3))
    if not camera.in_field(points_cam).all():
        return []
    pixels = camera.project(points_cam)
    if not (np.abs(pixels) < _FARTHEST_PIXEL).all():
        return []
    return list(pixels.reshape(len(ends), -1).round(1).tolist())
