"""Turns DOPE's labels into poses of the meshes. Each of its generators has its own unit, axes and origin."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from posegen.data.catalogue import ObjectModel
from posegen.data.readers.dope_records import CameraData, Label, ObjectSetting
from posegen.errors import PosegenError
from posegen.geometry.arrays import UNITS, Array, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import pose, rotation_from_quaternion, transform, unit

CM = UNITS["cm"]

_FARTHEST_IN_METRES = 10  # Objects that are typically farther than this are given in centimetres.
_FLIP = np.diag([1.0, -1.0, -1.0, 1.0])
_BOX_TOLERANCE = 0.03  # of its diagonal
_CORNER_TOLERANCE_PX = 1.0
_CORNER_TOLERANCE = 0.01  # of the object's size
# How NDDS may have turned a mesh: not at all, or from z up to y down with either of its other axes forward.
_USUAL_TURNS = (
    np.eye(3),
    np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]]),
    np.array([[-1.0, 0, 0], [0, 0, -1], [0, -1, 0]]),
)


@dataclass(frozen=True)
class Conventions:
    """What the numbers in a folder's labels mean."""

    unit: float  # in metres
    looks_back: bool  # whether the camera looks along -z, as Blender's does
    is_stated: bool  # whether the generator is known, and with it the unit
    is_export: bool = False  # whether posegen wrote it

    @classmethod
    def of(cls, labels: Iterable[Label], is_ndds: bool) -> Self:
        """From a sample of the labels."""
        located = [label for label in labels if label.location and np.isfinite(label.location).all()]
        if any(label.raw_T_cam_obj for label in located):
            return cls(1.0, looks_back=False, is_stated=True, is_export=True)
        if is_ndds:
            return cls(CM, looks_back=False, is_stated=True)
        z = float(np.median([label.location[2] for label in located if label.location] or [1]))
        if any(label.provenance.endswith("visii") for label in located):
            return cls(1.0, z < 0, is_stated=True)
        return cls(CM if abs(z) > _FARTHEST_IN_METRES else 1.0, z < 0, is_stated=False)

    def pose(self, label: Label, camera: CameraData) -> Pose:
        """What `location` and `quaternion_xyzw` say, in metres and OpenCV's axes."""
        assert label.location is not None and label.quaternion_xyzw is not None
        x, y, z, w = label.quaternion_xyzw
        R = rotation_from_quaternion([w, x, y, z]) if any(label.quaternion_xyzw) else np.zeros((3, 3))
        if label.local_to_world_matrix and camera.camera_view_matrix:
            # NViSII takes the quaternion from this matrix as if it were a rotation, which is wrong for a scaled mesh.
            axes = np.array(label.local_to_world_matrix)[:3, :3]
            if not np.allclose(np.linalg.norm(axes, axis=1), 1, atol=1e-3):
                R = (unit(axes) @ np.array(camera.camera_view_matrix)[:3, :3]).T
        T = pose(R, np.multiply(label.location, self.unit))
        return _FLIP @ T if self.looks_back else T

    def T_cam_world(self, camera: CameraData) -> Pose | None:
        if camera.camera_view_matrix is None:
            return None
        T = np.transpose(camera.camera_view_matrix)
        T[:3, 3] *= self.unit
        return _FLIP @ T if self.looks_back else T

    def apparent_size(self, label: Label, K: Array) -> float | None:
        """The diagonal of the object's box in metres, to within a half, from the cuboid's size in the image."""
        if len(label.corners) < 8 or label.location is None:
            return None
        pixels = np.linalg.norm(label.corners[:, None] - label.corners, axis=2).max()
        size = float(pixels * abs(label.location[2]) * self.unit / abs(K[0, 0]))
        return size if 1e-6 < size < 1e6 else None


def ndds_model_transform(setting: ObjectSetting, mesh: Mesh | None, metres: float) -> tuple[Pose, bool]:
    """The rigid map from a mesh to the frame of its labels, and whether it is the one that the settings state.

    NDDS writes the actor's pose in place of that map where the mesh is the actor's root, and users may hold a mesh that
    is already mapped. So the map counts only if it gives the mesh the stated cuboid, or if no usual turn does.
    `metres` is the unit of the settings.
    """
    stated = np.transpose(setting.fixed_model_transform or np.eye(4))
    fixed = pose(unit(stated[:3, :3].T).T, stated[:3, 3] * metres)  # Its scale is the mesh's unit.
    if mesh is None or setting.cuboid_dimensions is None:
        return fixed, True
    sides = np.multiply(setting.cuboid_dimensions, metres)
    for T in (fixed, *map(pose, _USUAL_TURNS)):
        found = np.ptp(transform(T, mesh.vertices), axis=0)
        if np.abs(found - sides).max() <= _BOX_TOLERANCE * np.linalg.norm(sides):
            return T, T is fixed
    return fixed, True


def exported_pose(label: Label, T_cam_cuboid: Pose, model: ObjectModel) -> Pose:
    """The pose in a posegen export. `raw_T_cam_obj` only adds which of a symmetric object's like poses it is."""
    raw = np.array(label.raw_T_cam_obj)
    with suppress(PosegenError):  # Without the model, the cuboid's centre is not known.
        T_cam_obj = T_cam_cuboid @ pose(t=-model.mesh.centre)
        if not _same_box(model, T_cam_obj, model.canonical(raw), 1e-6):
            return T_cam_obj
    return raw


def contradiction(label: Label, T_cam_cuboid: Pose, model: ObjectModel, K: Array) -> str | None:
    """How the fields of a label in a posegen export disagree, if they do. DOPE trains on `projected_cuboid` alone."""
    T_cam_obj = T_cam_cuboid @ pose(t=-model.mesh.centre)
    if not _same_box(model, T_cam_obj, model.canonical(np.array(label.raw_T_cam_obj)), _CORNER_TOLERANCE):
        return "location and quaternion_xyzw give another pose than raw_T_cam_obj"
    points = transform(T_cam_obj, model.keypoints)
    if len(label.projected_cuboid or []) != len(points):
        return f"projected_cuboid does not have {len(points)} points"
    gaps = np.linalg.norm(Camera(K, 0, 0).project(points) - label.projected_cuboid, axis=1)
    gap = gaps[points[:, 2] > 0].max(initial=0)
    if not gap <= _CORNER_TOLERANCE_PX:
        return f"projected_cuboid lies up to {gap:.3g} pixels from where location and quaternion_xyzw put it"
    return None


def _same_box(model: ObjectModel, A: Pose, B: Pose, tolerance: float) -> bool:
    gaps = transform(A, model.keypoints) - transform(B, model.keypoints)
    return bool(np.abs(gaps).max() <= tolerance * model.diameter)
