"""From the keypoints that a YOLO model predicts to a pose."""

from pathlib import Path
from typing import SupportsInt

import cv2
import numpy as np
from numpy.typing import ArrayLike

from posegen.data.dataset import PathArg
from posegen.errors import InputError
from posegen.estimator.predicting.calibration import Calibration, load_camera
from posegen.estimator.predicting.sources import same_aspect
from posegen.formats.keypoints import CAMERA_FILE, COUNT, MARKERS, read_layouts
from posegen.formats.photographs import Layout
from posegen.geometry.arrays import Array, Points, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.transforms import pose, rotation_between, transform, unit

_FEWEST = 4


class KeypointSolver:
    """Gives poses from the keypoints of a model that was trained on a `yolo-pose` export.

    Args:
        export: The export's folder.
        camera: The camera of the pictures: a `Camera`, K, or any calibration file. By default the export's.
    """

    def __init__(self, export: PathArg, camera: Calibration | None = None) -> None:
        self._layouts = read_layouts(Path(export))
        if camera is None:
            camera = Path(export) / CAMERA_FILE
            if not camera.is_file():
                raise InputError(
                    f"{export} has no {CAMERA_FILE}, since its images have several cameras. Give `camera`: your "
                    "calibration, or an image's file in cameras/."
                )
        self._calibration = camera
        self._cameras: dict[tuple[int, int], Camera] = {}

    def pose(self, class_index: SupportsInt, keypoints: ArrayLike, shape: tuple[int, ...]) -> Pose | None:
        """The 4x4 `T_cam_obj` of one detection in metres, or `None` if fewer than four keypoints are in the image.

        Args:
            class_index: The detection's class.
            keypoints: (9, 3): x, y and confidence, as in `result.keypoints.data`, in pixels from the image's corner.
            shape: The image's height and width, as in `result.orig_shape`. The camera is scaled to it.
        """
        rows = np.asarray(keypoints, float)
        if rows.shape != (COUNT, 3):
            raise InputError(f"give one detection's keypoints, of shape ({COUNT}, 3), not {rows.shape}.")
        if not 0 <= int(class_index) < len(self._layouts):
            raise InputError(f"the export has the classes 0 to {len(self._layouts) - 1}, not {int(class_index)}.")
        layouts = self._layouts[int(class_index)]
        rays = self._camera(shape[1], shape[0]).directions(*(rows[:, :2].T - 0.5))
        used = (rows[:, 2] >= 0.5) & np.isfinite(rays).all(axis=1)
        if used.sum() < _FEWEST:
            return None
        fitted = used.copy()
        if len(layouts) > 1 and used[MARKERS:].sum() >= _FEWEST:
            fitted[:MARKERS] = False  # A model that is unsure of the layout puts them anywhere. They only choose it.
        fits = []
        for points in layouts:
            T_cam_obj = _solve(points[fitted], rays[fitted])
            if T_cam_obj is not None:
                error = np.square(unit(transform(T_cam_obj, points[used])) - rays[used]).sum()
                fits.append((error, T_cam_obj))
        return min(fits, key=lambda fit: fit[0])[1] if fits else None

    def _camera(self, width: int, height: int) -> Camera:
        if (width, height) not in self._cameras:
            camera = load_camera(self._calibration, None, False, Layout(width, height, 0))
            if not same_aspect(camera, width, height):
                raise InputError(
                    f"the camera has {camera.width}x{camera.height} pixels, and the image {width}x{height}. Give its "
                    "shape as height and width, and the calibration of its camera."
                )
            self._cameras[width, height] = camera.resized(width, height)
        return self._cameras[width, height]


def _solve(points: Points, rays: Array) -> Pose | None:
    """PnP in a pinhole that looks along the mean of the unit rays, which serves for any lens."""
    R_cam_view = rotation_between(np.array([0.0, 0, 1]), unit(rays.mean(axis=0)))
    in_view = rays @ R_cam_view
    size = np.ptp(points, axis=0).max()  # SQPnP's thresholds are absolute.
    problem = points / size, in_view[:, :2] / in_view[:, 2:], np.eye(3), None
    try:
        found, rotation_vector, translation = cv2.solvePnP(*problem, flags=cv2.SOLVEPNP_SQPNP)
        if not found:
            return None
        rotation_vector, translation = cv2.solvePnPRefineLM(*problem, rotation_vector, translation)
    except cv2.error:
        return None
    return pose(R_cam_view) @ pose(cv2.Rodrigues(rotation_vector)[0], translation.ravel() * size)
