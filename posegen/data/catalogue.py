"""The objects of a dataset: meshes, sizes, symmetries and keypoints."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from posegen.data.models import Models, stated_diameter_mm
from posegen.errors import InputError
from posegen.geometry.arrays import MM, Array, Points, Pose
from posegen.geometry.extent import measure
from posegen.geometry.mesh import Mesh
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import pose, rotation, unit

# The corners of the model's box, in DOPE's order, and its centre.
_SIGNS = np.array(
    [(1, -1, 1), (-1, -1, 1), (-1, 1, 1), (1, 1, 1), (1, -1, -1), (-1, -1, -1), (-1, 1, -1), (1, 1, -1), (0, 0, 0)]
)
BOX_EDGES = ((0, 1), (1, 2), (2, 3), (3, 0), (4, 5), (5, 6), (6, 7), (7, 4), (0, 4), (1, 5), (2, 6), (3, 7))
_UPRIGHT = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])  # The model's z up in the image, its x to the right.


@dataclass(frozen=True, eq=False)
class ObjectModel:
    """An object of a dataset: its mesh, size, symmetries and keypoints, in the frame that its poses refer to."""

    obj_id: int
    info: dict[str, Any]  # its entry in models_info.json, in millimetres
    _load: Callable[[], Mesh]

    @property
    def name(self) -> str:
        """As models_info.json gives it, without the characters that only JSON and file names can hold."""
        return re.sub("[\0\ud800-\udfff]", "\ufffd", str(self.info.get("name", f"obj_{self.obj_id:06d}")))

    @property
    def mesh(self) -> Mesh:
        """`vertices` in metres, and `faces`."""
        try:
            return self._load()
        except KeyError:
            raise InputError(f"object {self.obj_id} has no model. Give the models folder with --models DIR.") from None

    @cached_property
    def diameter(self) -> float:
        """The largest distance between two of its points, in metres."""
        return float(stated_diameter_mm(self.info) or measure(self.mesh)["diameter"]) * MM

    @cached_property
    def symmetries(self) -> Symmetries:
        """`discrete` holds 4x4 matrices, and `continuous` pairs of an axis and a point on it."""
        try:
            return Symmetries.from_bop(self.info)
        except (ValueError, TypeError, KeyError):
            raise InputError(f"models_info.json has malformed symmetries for {self.name}. Correct them.") from None

    @cached_property
    def keypoints(self) -> Points:
        """(9, 3): the corners of the model's box, and its centre."""
        return np.asarray(self.mesh.centre + _SIGNS * np.ptp(self.mesh.bounds, axis=0) / 2)

    def canonical(self, T_cam_obj: Pose) -> Pose:
        """Of all the poses that look the same, the one nearest to standing upright in the image."""
        spins = self.symmetries.continuous
        if len(spins) > 1:  # A ball.
            R = T_cam_obj[:3, :3].T @ _UPRIGHT
            centre = spins[0][1]
            return np.asarray(T_cam_obj @ pose(R, centre - R @ centre))
        poses = [T_cam_obj @ S for S in (np.eye(4), *self.symmetries.discrete)]
        for axis, point in spins:
            poses = [T @ _best_spin(_UPRIGHT.T @ T[:3, :3], unit(axis), point) for T in poses]
        return np.asarray(max(poses, key=lambda T: float(np.vdot(_UPRIGHT, T[:3, :3]))))


class Catalogue:
    """The `ObjectModel` of each id, made when it is first asked for."""

    def __init__(self, models: Models) -> None:
        self.models = models
        self._known: dict[int, ObjectModel] = {}

    def __getitem__(self, obj_id: int) -> ObjectModel:
        if obj_id not in self._known:
            self._known[obj_id] = ObjectModel(
                obj_id, self.models.info.get(obj_id, {}), partial(self.models.__getitem__, obj_id)
            )
        return self._known[obj_id]

    def __contains__(self, obj_id: int) -> bool:
        return obj_id in self.models

    def all(self) -> list[ObjectModel]:
        return [self[obj_id] for obj_id in self.models.ids()]


def _best_spin(R: Array, axis: Array, point: Array) -> Array:
    """The turn about the axis that brings R nearest to the identity."""
    skew = np.array([R[1, 2] - R[2, 1], R[2, 0] - R[0, 2], R[0, 1] - R[1, 0]])
    spin = rotation(axis, math.atan2(skew @ axis, np.trace(R) - axis @ R @ axis))
    return pose(spin, point - spin @ point)
