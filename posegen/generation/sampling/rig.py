"""A recipe's calibrated cameras. Views are drawn for the first, and carry the others along."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from posegen.errors import InputError
from posegen.geometry.arrays import Array, Pose
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.lens import lens_of
from posegen.geometry.transforms import invert
from posegen.recipe.schema import Intrinsics, Recipe, calibrations
from posegen.runtime.limits import MAX_IMAGE_SIDE


@dataclass(frozen=True)
class RigCamera:
    """One camera of a rig."""

    name: str
    camera: Camera
    kind: str
    T_first_cam: Pose


@dataclass(frozen=True)
class Rig:
    """Cameras that keep their poses to each other. It has none where the recipe has no calibration."""

    cameras: list[RigCamera]
    T_world_first: Pose | None = None  # if they are fixed in the cell

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        """The rig of a loaded recipe. Its `size` is the first camera's, and scales the others alike."""
        given = calibrations(recipe)
        if not given:
            return cls([])
        first = given[0]
        width, height = recipe.size or (first.width, first.height)
        poses = [np.array(entry.T_world_cam or entry.T_rig_cam or np.eye(4), float) for entry in given]
        cameras = []
        for index, (entry, T) in enumerate(zip(given, poses, strict=True)):
            name = entry.name or f"cam{index}"
            camera = _camera(entry, name, recipe.rectify)
            if recipe.size:
                sides = entry.width * width / first.width, entry.height * height / first.height
                camera = camera.resized(*(min(max(round(side), 16), MAX_IMAGE_SIDE) for side in sides))
            cameras.append(RigCamera(name, camera, entry.kind, invert(poses[0]) @ T))
        return cls(cameras, poses[0] if first.T_world_cam else None)

    @property
    def radius(self) -> float:
        """How far the others stand from the first camera, at most."""
        return max((math.hypot(*entry.T_first_cam[:3, 3]) for entry in self.cameras[1:]), default=0.0)

    @property
    def depth_camera(self) -> RigCamera | None:
        """The camera of the kind "depth", if there is one."""
        return next((entry for entry in self.cameras if entry.kind == "depth"), None)

    def eyes(self, T_world_first: Pose) -> list[Array]:
        """Where each camera stands, when the first has this pose."""
        return [T_world_first[:3, 3], *((T_world_first @ entry.T_first_cam)[:3, 3] for entry in self.cameras[1:])]

    def require_invertible(self) -> None:
        """Refuse a lens that leaves a pixel without a ray."""
        for entry in self.cameras:
            camera = entry.camera
            lost = camera.lost_pixels()
            lens = camera.lens
            if lens is not None and len(lost):
                which = f'camera "{entry.name}"' if len(self.cameras) > 1 else "camera"
                nearest = np.linalg.norm(lost - camera.K[:2, 2], axis=1).min()
                raise InputError(
                    f"{which}: the distortion {list(lens.coefficients)} cannot be inverted over the {camera.width}x"
                    f'{camera.height} image. The model "{lens.model}" ends {math.degrees(lens.field):.0f} degrees '
                    f"from the axis, so pixels from about {nearest:.0f} off the principal point have no ray. Check the "
                    "model and the order of its coefficients, calibrate again with boards in the corners, or give "
                    "--rectify for the pinhole."
                )


def _camera(given: Intrinsics, name: str, rectify: bool) -> Camera:
    K = intrinsics(given.fx, given.fy, given.cx, given.cy)
    K[0, 1] = given.skew
    if rectify:
        return Camera(intrinsics(*given.rectified) if given.rectified else K, given.width, given.height)
    try:
        return Camera(K, given.width, given.height, lens_of(given.model, given.distortion))
    except ValueError as error:
        raise InputError(f'camera "{name}": {error}. Check its model and distortion, or give --rectify.') from None
