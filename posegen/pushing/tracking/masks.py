"""Where a tracker's mask comes from, and segmentation by colour."""

import cv2
import numpy as np

from posegen.errors import InputError
from posegen.geometry.arrays import Array, Image
from posegen.geometry.mesh import Mesh

MASKS = {"segmentation": "the simulator's segmentation, which no real camera has", "colour": "the object's colour"}
_HUE_RANGE = 14  # of 256
_MIN_SATURATION = 64
_MIN_VALUE = 24


def mesh_colour(mesh: Mesh, name: str) -> Array:
    """The median colour of the vertices: hue, saturation and value, each from 0 to 255."""
    rgb = np.zeros(3) if mesh.colours is None else np.median(mesh.colours, axis=0)
    hsv = cv2.cvtColor(rgb.astype(np.uint8).reshape(1, 1, 3), cv2.COLOR_RGB2HSV_FULL)[0, 0]
    if hsv[1] < _MIN_SATURATION:
        raise InputError(f"{name} has no strong colour of its own to find it by. Use --mask segmentation.")
    return np.asarray(hsv, int)


def colour_mask(rgb: Image, colour: Array) -> Array:
    """The largest connected component of about this hue and saturation."""
    hue, saturation, _ = colour
    hsv = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL)
    near_hues = np.abs((np.arange(256) - hue + 128) % 256 - 128) <= _HUE_RANGE
    alike = cv2.inRange(hsv, (0, 0.6 * saturation, _MIN_VALUE), (255, 255, 255))
    alike &= cv2.LUT(cv2.extractChannel(hsv, 0), near_hues.astype(np.uint8))
    count, components = cv2.connectedComponents(alike)
    if count == 1:  # The background counts as one.
        return np.zeros(components.shape, bool)
    return np.asarray(components == np.bincount(components[alike > 0]).argmax())
