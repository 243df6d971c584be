"""Outlines, axes and boxes, in the coordinates of the page's SVG."""

import cv2
import numpy as np

from posegen.data.catalogue import BOX_EDGES
from posegen.data.instance import Instance
from posegen.geometry.arrays import Pixels
from posegen.geometry.masks import Mask

Line = list[float]  # u and v of one end, and then of the other

_AXIS_LENGTH = 0.8  # of the distance from the box's centre to a corner
_FARTHEST_PIXEL = 1e5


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
    keypoints = instance.model.keypoints  # the box's 8 corners and its centre
    origin_and_tips = np.eye(4, 3, -1) * np.linalg.norm(keypoints[0] - keypoints[8]) * _AXIS_LENGTH
    box = instance.keypoints(keypoints, canonical=False)[np.array(BOX_EDGES)]
    axes = instance.keypoints(origin_and_tips, canonical=False)[np.array([(0, 1), (0, 2), (0, 3)])]
    return _as_lines(box), _as_lines(axes)


def top_pixel(mask: Mask) -> tuple[int, int]:
    """The middle one of the mask's topmost pixels, where its name goes."""
    columns = np.flatnonzero(mask.crop[0])
    return mask.x0 + int(columns[len(columns) // 2]), mask.y0


def _as_lines(ends: Pixels) -> list[Line]:
    if not (np.abs(ends) < _FARTHEST_PIXEL).all():
        return []
    return list(ends.reshape(-1, 4).round(1).tolist())
