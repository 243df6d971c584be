"""Reads a camera from OpenCV's or ROS's YAML, or from BOP's camera.json."""

import json
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from posegen.errors import InputError, invisible_cause
from posegen.formats.jsonfiles import unique_keys

_MAX_BYTES = 4 << 20
_FIELDS = ("fx", "fy", "cx", "cy")


class _Loader(yaml.BaseLoader):  # type: ignore[misc]
    """Keeps every value as text and ignores tags, so OpenCV's `!!opencv-matrix` and ROS's `1e-5` both read."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[str, Any]:
        return unique_keys(
            [(self.construct_object(key, True), self.construct_object(value, True)) for key, value in node.value]
        )


def read_calibration(path: Path, size: tuple[int, int] | None) -> dict[str, float]:
    """Read the undistorted image's intrinsics as a recipe's `camera` table. `size` serves if the file has none."""
    text = ""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError("it is larger than 4 MB, the limit")
        text = path.read_text(encoding="utf-8-sig")
        if not text.strip():
            raise ValueError("it is empty")
        if path.suffix.lower() == ".json":
            table = json.loads(text, object_pairs_hook=unique_keys)
        else:  # OpenCV's first line is not valid YAML.
            table = yaml.load(re.sub(r"\A\s*%YAML:.*", "", text), _Loader)
        if not isinstance(table, dict):
            raise ValueError("it is not a table of keys and values")
        return _intrinsics(table) | _size(table, size)
    except OSError as error:
        raise InputError(f"cannot read the camera file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except (ValueError, TypeError, yaml.YAMLError, RecursionError) as error:
        raise InputError(
            f"cannot read a camera from {path}: {' '.join(str(error).split())}.{invisible_cause(text)} "
            "Give the YAML file of an OpenCV or ROS calibration, or BOP's camera.json."
        ) from None


def _intrinsics(table: dict[str, Any]) -> dict[str, float]:
    if "fx" in table:
        return {name: _field(table, name) for name in _FIELDS}
    # ROS's camera_matrix describes the raw image, and its projection_matrix the rectified one.
    if "projection_matrix" in table:
        return _from_matrix(table, "projection_matrix", columns=4)
    if "camera_matrix" in table:
        return _from_matrix(table, "camera_matrix", columns=3)
    raise ValueError("it has no camera_matrix, projection_matrix or fx")


def _from_matrix(table: dict[str, Any], name: str, columns: int) -> dict[str, float]:
    values = _matrix_values(table[name])
    if len(values) != 3 * columns:
        raise ValueError(
            f"{name} holds {len(values)} numbers, not {3 * columns} (is a comma used as the decimal point?)"
        )
    numbers = [_number(name, value) for value in values]
    (fx, skew, cx), (zero, fy, cy), last = (numbers[row * columns :][:3] for row in range(3))
    if [zero, *last] != [0, 0, 0, 1] or min(fx, fy) <= 0:
        raise ValueError(f"{name} is not of the form [fx, 0, cx, 0, fy, cy, 0, 0, 1], row by row")
    return {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "skew": skew}


def _matrix_values(matrix: Any) -> list[Any]:
    """The values of a flat list, of a list of rows, or of a table that has either as its `data`."""
    if isinstance(matrix, dict):
        matrix = matrix.get("data")
    if not isinstance(matrix, list):
        return []
    values = []
    for row in matrix:
        values += row if isinstance(row, list) else [row]
    return values


def _size(table: dict[str, Any], size: tuple[int, int] | None) -> dict[str, float]:
    found: dict[str, float] = {}
    for index, name in enumerate(("width", "height")):
        key = f"image_{name}" if f"image_{name}" in table else name
        if key in table:
            pixels = _number(key, table[key])
            if pixels % 1:
                raise ValueError(f"{key} is not a whole number")
            found[name] = int(pixels)
        elif size:
            found[name] = int(size[index])
        else:
            raise ValueError(f"it has no image_{name}; add that, or give the calibrated size with --size")
    return found


def _field(table: dict[str, Any], key: str) -> float:
    if key not in table:
        raise ValueError(f"it has no {key}")
    return _number(key, table[key])


def _number(key: str, value: Any) -> float:
    with suppress(ValueError, TypeError, OverflowError):
        if math.isfinite(float(value)):
            return float(value)
    shown = "" if isinstance(value, list | dict) else f" ({str(value)[:40]})"
    raise ValueError(f"a value of {key} is not a number{shown}")
