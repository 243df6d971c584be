"""The trackers by name, and how a frame's images become what they see."""

import cv2
import numpy as np

from posegen.errors import InputError
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh
from posegen.pushing.tracking.calibrated import Calibrated
from posegen.pushing.tracking.centroid import Centroid
from posegen.pushing.tracking.fit import Fit
from posegen.pushing.tracking.tracker import Tracker

TRACKERS: dict[str, type[Tracker]] = {"centroid": Centroid, "fit": Fit, "calibrated": Calibrated}
MASKS = {"segmentation": "the simulator's segmentation, which no real camera has", "colour": "the object's colour"}
_HUE_RANGE = 14  # of 256
_DARKEST = 24


def mesh_colour(mesh: Mesh, name: str) -> Array:
    """Hue, saturation and value, each from 0 to 255."""
    colour = np.zeros(3) if mesh.colours is None else np.median(mesh.colours, axis=0)
    hsv = cv2.cvtColor(colour.astype(np.uint8).reshape(1, 1, 3), cv2.COLOR_RGB2HSV_FULL)[0, 0]
    if hsv[1] < 64:
        raise InputError(f"{name} has no strong colour of its own to find it by. Use --mask segmentation.")
    return np.asarray(hsv, int)


def colour_mask(rgb: Array, colour: Array) -> Array:
    """The largest patch of about this hue and saturation."""
    hsv = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL)
    hues = np.abs((np.arange(256) - colour[0] + 128) % 256 - 128) <= _HUE_RANGE
    alike = cv2.inRange(hsv, (0, 0.6 * colour[1], _DARKEST), (255, 255, 255))
    alike &= cv2.LUT(cv2.extractChannel(hsv, 0), hues.astype(np.uint8))
    count, patches = cv2.connectedComponents(alike)
    return np.asarray(patches == (np.bincount(patches[alike > 0]).argmax() if count > 1 else -1))
