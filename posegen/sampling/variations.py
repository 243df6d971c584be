"""What the sensing axes do to a view that has been drawn and accepted."""

import math
from dataclasses import replace

from posegen.conditions import Condition
from posegen.geometry import Camera, pose, rotation
from posegen.scene import View

_TURNS = {"tilt": (1, 0, 0), "pan": (0, -1, 0), "roll": (0, 0, -1)}  # about the GL camera's own axes


def real_view(view: View, condition: Condition) -> View:
    """The one that is rendered. It is the same object if the condition leaves it alone."""
    if condition["lighting"]:
        return replace(view, gain=view.gain * 2 ** condition["lighting"])
    return _altered(view, condition, "camera-")


def believed_view(view: View, condition: Condition) -> View:
    """What the calibration says of a real view."""
    return _altered(view, condition, "")


def _altered(view: View, condition: Condition, prefix: str) -> View:
    for name, axis in _TURNS.items():
        if degrees := condition[prefix + name]:
            return replace(view, T_world_glcam=view.T_world_glcam @ pose(rotation(axis, math.radians(degrees))))
    if percent := condition[prefix + "focal"]:
        K = view.camera.K.copy()
        K[:2, :2] *= 1 + percent / 100
        return replace(view, camera=Camera(K, view.camera.width, view.camera.height))
    return view
