"""Finds the cameras in a parsed file, as tables with the fields of a recipe's `Intrinsics`."""

import logging
import re
from pathlib import Path

import numpy as np

from posegen.formats.calibrations.documents import read_document
from posegen.formats.calibrations.single import image_size, is_camera, model_keys, read_camera, with_lens_beside
from posegen.formats.calibrations.values import (
    Table,
    find_key,
    lens,
    numbers,
    pinhole,
    required_key,
    rigid,
    spelling,
    unknown_model,
    whole,
)
from posegen.geometry.arrays import Pose
from posegen.geometry.transforms import invert, pose

# Each model's number of focal lengths, its lens, and its number of coefficients.
_COLMAP = {
    "SIMPLE_PINHOLE": (1, "none", 0),
    "PINHOLE": (2, "none", 0),
    "SIMPLE_RADIAL": (1, "opencv", 1),
    "RADIAL": (1, "opencv", 2),
    "OPENCV": (2, "opencv", 4),
    "FULL_OPENCV": (2, "opencv", 8),
    "SIMPLE_FISHEYE": (1, "fisheye", 0),
    "FISHEYE": (2, "fisheye", 0),
    "SIMPLE_RADIAL_FISHEYE": (1, "fisheye", 1),
    "RADIAL_FISHEYE": (1, "fisheye", 2),
    "OPENCV_FISHEYE": (2, "fisheye", 4),
    "FOV": (2, "fov", 1),
}
_STEREO_MATRIX = "M{0} K{0} camera_matrix{0} camera_matrix_{1} {1}_camera_matrix K_{1} mtx_{1}"
_STEREO_COEFFICIENTS = "D{0} dist_coeffs{0} dist_coeffs_{1} distortion_coefficients_{1} D_{1} dist_{1} dist{0}"


def cameras_in(
    document: Table | list[list[str]], path: Path, size: tuple[int, int] | None = None, model: str | None = None
) -> list[Table]:
    """The cameras of the file at `path`. They may lack a width and height. Raises `ValueError`.

    `size` chooses among a file's resolutions, and `model` serves where it names no lens model.
    """
    if isinstance(document, list):
        return [_from_rows(document)]
    if is_camera(document):
        return [read_camera(document, model)]
    if isinstance(document.get("cam0"), dict) and "intrinsics" in document["cam0"]:
        return _kalibr_chain(document)
    left = find_key(document, _STEREO_MATRIX.format(1, "left"))
    if left and isinstance(document[left], list | dict):  # A number is the coefficient k1.
        return _stereo_pair(document, path, model)
    if "rectified.0.fx" in document:
        return [_realsense_table(document, path, size)]
    return [_nested_camera(document, model)]


def _from_rows(rows: list[list[str]]) -> Table:
    if len(rows[0]) < 2 or not re.fullmatch(r"[A-Z][A-Z_]+", rows[0][1]):
        return pinhole("its matrix", numbers("its matrix", rows, 9))
    if any(row[1:] != rows[0][1:] for row in rows):
        raise ValueError(f"it lists {len(rows)} cameras, and no poses that would make them a rig. Keep the line of one")
    return _colmap_camera(rows[0][1], rows[0][2:])


def _colmap_camera(name: str, words: list[str]) -> Table:
    if name not in _COLMAP:
        raise unknown_model(name)
    focals, model, count = _COLMAP[name]
    width, height, *parameters = numbers(name, words, 4 + focals + count)
    cx, cy, *coefficients = parameters[focals:]
    # COLMAP has the first pixel's centre at (0.5, 0.5).
    camera = {"fx": parameters[0], "fy": parameters[focals - 1], "cx": cx - 0.5, "cy": cy - 0.5}
    return camera | {"width": whole("width", width), "height": whole("height", height)} | lens(model, coefficients)


def _kalibr_chain(document: Table) -> list[Table]:
    """Each camera has the transform from the one before it, or else from an IMU. The rig's frame is cam0's."""
    cameras: list[Table] = []
    T_rig_cam = np.eye(4)
    for index in range(sum(bool(re.fullmatch(r"cam\d+", str(key))) for key in document)):
        name = f"cam{index}"
        entry = document[required_key(document, name)]
        if not isinstance(entry, dict):
            raise ValueError(f"{name} is not a table of keys and values")
        if spelling(entry.get("camera_model", "pinhole")) != "pinhole":
            raise unknown_model(entry["camera_model"])
        fx, fy, cx, cy = numbers(f"{name}.intrinsics", entry.get("intrinsics", []), 4)
        camera = read_camera(entry | {"fx": fx, "fy": fy, "cx": cx, "cy": cy}, None)
        if index and "T_cn_cnm1" in entry:
            T_rig_cam = T_rig_cam @ invert(rigid(f"{name}.T_cn_cnm1", entry["T_cn_cnm1"]))
        elif index:
            T_rig_cam = invert(_pose_on_imu("cam0", document["cam0"], name)) @ _pose_on_imu(name, entry, name)
        cameras.append(camera | {"name": name, "T_rig_cam": T_rig_cam.tolist()})
    return cameras


def _pose_on_imu(name: str, entry: Table, unchained: str) -> Pose:
    """A camera's T_imu_cam. Kalibr writes its inverse, and OpenVINS either."""
    if "T_cam_imu" in entry:
        return invert(rigid(f"{name}.T_cam_imu", entry["T_cam_imu"]))
    if "T_imu_cam" in entry:
        return rigid(f"{name}.T_imu_cam", entry["T_imu_cam"])
    raise ValueError(f"{unchained} has no T_cn_cnm1, and {name} no T_cam_imu. Add the cameras' extrinsics")


def _stereo_pair(document: Table, path: Path, model: str | None) -> list[Table]:
    """R and T take the first camera's points to the second's. OpenCV's sample keeps them in a file of their own."""
    beside = path.with_name(path.name.replace("intrinsics", "extrinsics"))
    if not find_key(document, "R") and beside != path and beside.is_file():
        extrinsics = read_document(beside)
        if isinstance(extrinsics, dict):
            document = extrinsics | document
    R_key, T_key = find_key(document, "R"), find_key(document, "T")
    if R_key is None or T_key is None:
        raise ValueError("it has two cameras, but not the R and T between them. Add them from cv2.stereoCalibrate")
    T = pose(np.reshape(numbers("R", document[R_key], 9), (3, 3)), numbers("T", document[T_key], 3))
    cameras = []
    for index, side in ((1, "left"), (2, "right")):
        table = {
            "camera_matrix": document[required_key(document, _STEREO_MATRIX.format(index, side))],
            "D": document[required_key(document, _STEREO_COEFFICIENTS.format(index, side))],
            "P": document.get(f"P{index}"),
        }
        cameras.append(read_camera(table | model_keys(document) | image_size(document), model))
    cameras[1]["T_rig_cam"] = invert(rigid("R", T.tolist())).tolist()
    return cameras


def _realsense_table(document: Table, path: Path, size: tuple[int, int] | None) -> Table:
    """The RealSense Viewer's calibration data, which lists the depth stream's pinhole at each resolution."""
    modes: dict[str, Table] = {}
    for key, value in document.items():
        if match := re.fullmatch(r"rectified\.(\d+)\.(\w+)", str(key)):
            modes.setdefault(match[1], {})[match[2]] = value
    cameras = [read_camera(mode, None) for mode in modes.values()]
    for camera in cameras:
        if (camera.get("width"), camera.get("height")) == size:
            return camera
    logging.getLogger("posegen").warning(
        f"{path} lists several resolutions, and the first is taken. Choose your stream's with --size."
    )
    return cameras[0]


def _nested_camera(document: Table, model: str | None) -> Table:
    """The camera under a key, as in Open3D's camera parameters, or under each, as in BOP's scene_camera.json."""
    tables = {key: value for key, value in document.items() if isinstance(value, dict) and is_camera(value)}
    beside = {key: value for key, value in document.items() if key not in tables}
    cameras = [image_size(document) | read_camera(with_lens_beside(table, beside), model) for table in tables.values()]
    if not cameras:
        raise ValueError("it has no camera_matrix, K, cam_K or fx")
    for key, camera in zip(tables, cameras, strict=True):
        if camera != cameras[0]:
            raise ValueError(f'its cameras "{next(iter(tables))}" and "{key}" differ. Keep one, or write a rig file')
    return cameras[0]
