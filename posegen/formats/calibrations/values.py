"""What all tools' calibrations share: numbers, matrices, and the names of keys and lens models."""

import math
import re
from contextlib import suppress
from typing import Any

import numpy as np

from posegen.geometry.arrays import Pose
from posegen.geometry.transforms import nearest_rotation, pose

Table = dict[str, Any]

_ROUNDING = 1e-3

# By each model of `geometry.lens`, what tools call it, as `spelling` gives it. A pinhole is "none".
_MODELS = {
    "none": "none pinhole pinholeplane linear",
    "opencv": "opencv plumbbob rationalpolynomial rational radtan radialtangential brownconrady",
    "fisheye": "fisheye opencvfisheye equidistant equi kannalabrandt kannalabrandt4",
    "realsense": "realsense modifiedbrownconrady inversebrownconrady",
    "fov": "fov ftheta",
}


def spelling(name: Any) -> str:
    """A name in lower case and without punctuation, so that cameraMatrix is camera_matrix."""
    return re.sub(r"[^a-z0-9]", "", str(name).lower())


def find_key(table: Table, names: str) -> str | None:
    """The table's key for the first of these names that it has, in any spelling."""
    keys = {spelling(key): key for key, value in table.items() if value is not None}
    return next((keys[spelling(name)] for name in names.split() if spelling(name) in keys), None)


def required_key(table: Table, names: str) -> str:
    """As `find_key`, for a key that must be there."""
    key = find_key(table, names)
    if key is None:
        raise ValueError(f"it has no {names.split()[0]}")
    return key


def number(key: str, value: Any) -> float:
    """A finite number, which may be written as text."""
    with suppress(ValueError, TypeError, OverflowError):
        if math.isfinite(float(value)):
            return float(value)
    shown = "" if isinstance(value, list | dict) else f" ({str(value)[:40]})"
    raise ValueError(f"a value of {key} is not a number{shown}")


def whole(key: str, value: Any) -> int:
    """A whole number."""
    if number(key, value) % 1:
        raise ValueError(f"{key} is not a whole number")
    return int(number(key, value))


def numbers(key: str, matrix: Any, count: int | None = None) -> list[float]:
    """The values of a flat list, of a list of rows, or of a table that has either as its `data`."""
    if isinstance(matrix, dict):
        if "dt" in matrix and re.match(r"\W*(\$base64\$|MW[QY]g)", str(matrix.get("data"))):
            raise ValueError(f"{key} is in base64. Write the file without cv2.FILE_STORAGE_BASE64")
        matrix = matrix.get("data")
    if not isinstance(matrix, list):
        matrix = [matrix]
    values = []
    for row in matrix:
        values += row if isinstance(row, list) else [row]
    if count is not None and len(values) != count:
        hint = " (is a comma used as the decimal point?)" if len(values) > count else ""
        raise ValueError(f"{key} holds {len(values)} numbers, not {count}{hint}")
    return [number(key, value) for value in values]


def pinhole(key: str, K: list[float]) -> Table:
    """The fields of a K whose nine numbers are given row by row."""
    fx, skew, cx, zero, fy, cy, *last = K
    if [zero, *last] != [0, 0, 0, 1] or min(fx, fy) <= 0:
        raise ValueError(f"{key} is not of the form [fx, 0, cx, 0, fy, cy, 0, 0, 1], row by row")
    return {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "skew": skew}


def lens(name: Any, coefficients: list[float]) -> Table:
    """The fields of a lens, from a tool's name for its model."""
    plain = spelling(name).removeprefix("rs2").removeprefix("distortion")
    model = next((model for model, names in _MODELS.items() if plain in names.split()), None)
    if model is None:
        raise unknown_model(name)
    if model != "none":
        return {"model": model, "distortion": coefficients}
    if any(coefficients):
        raise ValueError(f'its model "{name}" has no distortion, but its coefficients are not zero. Name their model')
    return {}


def unknown_model(name: Any) -> ValueError:
    """The refusal of a lens model."""
    return ValueError(
        f'its lens model "{str(name)[:40]}" is not one that posegen has. Calibrate with the radial-tangential, '
        "rational or equidistant (fisheye) model"
    )


def rigid(key: str, matrix: Any) -> Pose:
    """A 4x4 pose, whose rotation is made orthonormal if it was rounded."""
    T = np.reshape(numbers(key, matrix, 16), (4, 4))
    if np.abs(T[3] - [0, 0, 0, 1]).max() > 1e-9:
        raise ValueError(f"the last row of {key} is not [0, 0, 0, 1]. Write the matrix row by row")
    R = nearest_rotation(T[:3, :3])
    error = np.abs(R - T[:3, :3]).max()
    if error > _ROUNDING:
        raise ValueError(
            f"{key} is not rigid: it scales, shears or mirrors. Give a rotation with at least four decimals"
        )
    return pose(R if error > 1e-12 else T[:3, :3], T[:3, 3])
