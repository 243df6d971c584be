"""Reads a table that describes one camera, with the keys of OpenCV, ROS, Open3D, RealSense or BOP."""

import math
import re
from typing import Any

from posegen.formats.calibrations.values import (
    Table,
    find_key,
    lens,
    number,
    numbers,
    pinhole,
    required_key,
    spelling,
    unknown_model,
    whole,
)

_MATRIX = "camera_matrix K cam_K intrinsic_matrix intrinsics intrinsic mtx M camera_mat"
_PROJECTION = "projection_matrix P"
_COEFFICIENTS = (
    "distortion_coefficients D distortion dist_coeffs dist_coeff dist_coefs dist_coef distortion_coeffs dist coeffs "
    "cam_dist distortion_parameters"
)
_MODEL = "distortion_model model distortion_type camera_model"
_FISHEYE_FLAG = "fisheye_model fisheye is_fisheye"
_NAMED_COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4")
_OWN_KEYS = ("kind", "rectified", "T_rig_cam", "T_world_cam")
# The values of librealsense's rs2_distortion.
_REALSENSE = ("none", "modified_brown_conrady", "inverse_brown_conrady", "ftheta", "brown_conrady", "kannala_brandt4")
_MAX_TANGENTIAL = 0.01
_DISTORTION_KEY = re.compile(r"dist(?!ance)|coef|radial|tangential|^(kc|kappa|omega|d\d?)$")
_NOT_ZERO = re.compile(r"(?<![\w.])[0.]*[1-9]")
_OR_FISHEYE = 'k1 to k4 of cv2.fisheye. Add the key distortion_model, as "fisheye" or "opencv"'


def is_camera(table: Table) -> bool:
    """Whether the table itself holds a camera's intrinsics."""
    key = find_key(table, f"fx cam_model {_MATRIX} {_PROJECTION}")
    if key is None:
        return False
    return not isinstance(table[key], dict) or bool(table[key].keys() & {"data", "projection_params"})


def read_camera(table: Table, model: str | None) -> Table:
    """The camera's fields. `model` serves where the table names none."""
    if isinstance(table.get("cam_model"), dict):
        return image_size(table) | _bop_model(table["cam_model"])
    camera = _pinhole(table) | image_size(table)
    camera |= _lens(table, camera, model)
    projection = _projection(table)
    if projection:
        camera["rectified"] = [projection[name] for name in ("fx", "fy", "cx", "cy")]
    _crop_and_bin(camera, table)
    return camera | {key: table[key] for key in _OWN_KEYS if key in table and not isinstance(table[key], bool)}


def model_keys(table: Table) -> Table:
    """The entries that name a lens model, which a file may state once for all its cameras."""
    keys = [find_key(table, name) for name in f"{_MODEL} {_FISHEYE_FLAG}".split()]
    return {key: table[key] for key in keys if key}


def with_lens_beside(table: Table, beside: Table) -> Table:
    """A camera's table, with the distortion that its file keeps beside it if it has none of its own."""
    if not any(_may_be_distortion(key, value) for key, value in beside.items()):
        return table
    if find_key(table, f"k1 {_COEFFICIENTS}"):
        return model_keys(beside) | table
    return beside | table


def image_size(table: Table) -> Table:
    """The width and height, if the table gives them."""
    key = find_key(table, "image_size resolution camera_resolution img_size im_size DIM")
    if key is not None:
        sides = table[key]
        if isinstance(sides, dict) and "width" in sides:
            return image_size(sides)
        width, height = numbers(key, sides, 2)
        return {"width": whole(key, width), "height": whole(key, height)}
    keys = {side: find_key(table, f"image_{side} {side} img_{side} {side[0]}") for side in ("width", "height")}
    if len([key for key in keys.values() if key]) == 1:
        missing = "height" if keys["width"] else "width"
        raise ValueError(f"it has no image_{missing}; add that, or give neither side and use --size")
    return {side: whole(key, table[key]) for side, key in keys.items() if key}


def _pinhole(table: Table) -> Table:
    if find_key(table, "fx"):
        keys = [required_key(table, names) for names in ("fx", "fy", "cx ppx", "cy ppy")]
        fx, fy, cx, cy = (number(key, table[key]) for key in keys)
        return {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "skew": number("skew", table.get("skew", 0))}
    if find_key(table, _PROJECTION) and not find_key(table, _MATRIX):
        return _projection(table)
    key = required_key(table, _MATRIX)
    if key == "intrinsics" and table.get("camera_model") == "pinhole" and len(numbers(key, table[key])) == 4:
        return _pinhole(dict(zip(("fx", "fy", "cx", "cy"), numbers(key, table[key]), strict=True)))  # Kalibr's order
    K = numbers(key, table[key], 9)
    if not any(K):
        raise ValueError(f"{key} is all zeros, as it is for a camera that has not been calibrated")
    if spelling(key) == "intrinsicmatrix" and K[2] == K[5] == 0:  # Open3D's is column by column.
        K = K[0::3] + K[1::3] + K[2::3]
    return pinhole(key, K)


def _projection(table: Table) -> Table:
    """The pinhole of ROS's rectified image, if there is one."""
    key = find_key(table, _PROJECTION)
    if key is None:
        return {}
    P = numbers(key, table[key], 12)
    if not any(P) and find_key(table, _MATRIX):
        return {}
    return pinhole(key, P[0:3] + P[4:7] + P[8:11])


def _lens(table: Table, camera: Table, given_model: str | None) -> Table:
    model = _stated_model(table) or given_model
    if "xi" in table and any(numbers("xi", table["xi"])):
        raise unknown_model("omnidirectional, with xi")
    coefficients = _coefficients(table, model)
    if model is not None:
        return lens(model, coefficients)
    if len(coefficients) == 4 and any(coefficients):
        # A fisheye's last two are radial terms, and it sees farther than a radian from its axis.
        narrow = math.hypot(camera["cx"] / camera["fx"], camera["cy"] / camera["fy"]) < 1
        if not narrow or max(map(abs, coefficients[2:])) > _MAX_TANGENTIAL:
            raise ValueError(f"its four distortion coefficients may be k1, k2, p1 and p2, or {_OR_FISHEYE}")
    return lens("opencv", coefficients)


def _stated_model(table: Table) -> Any:
    key = find_key(table, _MODEL)
    name = None if key is None else table[key]
    if "ppx" in table and re.fullmatch(r"[0-9](\.0)?", str(name)):
        return dict(enumerate(_REALSENSE)).get(whole("model", name), name)
    is_projection = spelling(key) == "cameramodel" and spelling(name) == "pinhole"  # which may still be distorted
    if name and not is_projection:
        return name
    key = find_key(table, _FISHEYE_FLAG)
    if key is None:
        return None
    return "fisheye" if spelling(table[key]) in ("1", "true") else "opencv"


def _coefficients(table: Table, model: Any) -> list[float]:
    """The distortion's coefficients. One that cannot be read is refused, since it must not be dropped in silence."""
    key = find_key(table, _COEFFICIENTS)
    named = table if key is None else table[key]
    if isinstance(named, dict) and find_key(named, "k1"):
        coefficients = _named_coefficients(named, model)
    else:
        coefficients = [] if key is None else numbers(key, named)
    for other, value in table.items():
        is_rest = "tangential" in spelling(other) and not any(coefficients[2:4])
        if other != key and (is_rest or not coefficients) and _may_be_distortion(other, value):
            raise ValueError(
                f"{other} may hold a distortion. Give all coefficients as distortion_coefficients, in OpenCV's order, "
                "or remove it"
            )
    return coefficients


def _named_coefficients(table: Table, model: Any) -> list[float]:
    keys = {name: find_key(table, name) for name in _NAMED_COEFFICIENTS}
    values = {name: number(key, table[key]) for name, key in keys.items() if key}
    names: tuple[str, ...] = _NAMED_COEFFICIENTS
    if model is None and values.get("k4") and "k5" not in values:
        raise ValueError(f"its coefficients may be of OpenCV's rational model, or {_OR_FISHEYE}")
    if lens(model or "opencv", []).get("model") == "fisheye":
        names = ("k1", "k2", "k3", "k4")
    for name, value in values.items():
        if value and name not in names:
            raise ValueError(f'its model "{model}" has no {name}')
    return [values.get(name, 0.0) for name in names]


def _may_be_distortion(key: Any, value: Any) -> bool:
    """Whether an entry, or one inside it, is named like a distortion and holds a number other than zero."""
    name = spelling(key)
    if isinstance(value, dict) and "data" in value:
        value = value["data"]
    if _DISTORTION_KEY.search(name) and not name.endswith(("model", "type", "name", "flag", "distorted")):
        return bool(_NOT_ZERO.search(str(value)))
    if isinstance(value, dict):
        return any(_may_be_distortion(*entry) for entry in value.items())
    return bool(re.fullmatch(r"(camera)?[kp]\d", name)) and isinstance(value, float) and value != 0


def _bop_model(record: Table) -> Table:
    """BOP's cam_model, whose parameters are fx, fy, cx and cy, and then the distortion's."""
    parameters = numbers("projection_params", record[required_key(record, "projection_params")])
    fields = lens(record.get("projection_model_type", "pinhole"), parameters[4:])
    fx, fy, cx, cy = numbers("projection_params", parameters[:4], 4)
    return (
        _pinhole({"fx": fx, "fy": fy, "cx": cx, "cy": cy, "skew": record.get("skew", 0)}) | fields | image_size(record)
    )


def _crop_and_bin(camera: Table, table: Table) -> None:
    """Apply ROS's region of interest and binning, as its image_geometry does."""
    roi = table["roi"] if isinstance(table.get("roi"), dict) else {}
    for index, (axis, side) in enumerate((("x", "width"), ("y", "height"))):
        binning = max(whole(f"binning_{axis}", table.get(f"binning_{axis}", 1)), 1)
        offset = whole("roi", roi.get(f"{axis}_offset", 0))
        camera[f"f{axis}"] /= binning
        camera[f"c{axis}"] = (camera[f"c{axis}"] - offset) / binning
        if axis == "x":
            camera["skew"] /= binning
        if side in camera:
            camera[side] = (whole("roi", roi.get(side, 0)) or camera[side]) // binning
        if "rectified" in camera:
            camera["rectified"][index] /= binning
            camera["rectified"][index + 2] = (camera["rectified"][index + 2] - offset) / binning
