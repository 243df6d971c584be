"""Reads a camera from OpenCV's or ROS's YAML, or from BOP's camera.json."""

import json
import math
import re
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
    """The fields of a recipe's `camera` table: those of the undistorted image. `size` serves if the file has none."""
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
        return {name: _number(table, name) for name in _FIELDS}
    # ROS's camera_matrix describes the raw image, and its projection_matrix the rectified one.
    name, columns = ("projection_matrix", 4) if "projection_matrix" in table else ("camera_matrix", 3)
    if name not in table:
        raise ValueError("it has no camera_matrix, projection_matrix or fx")
    data = table[name].get("data") if isinstance(table[name], dict) else table[name]
    values = (
        [value for row in data for value in (row if isinstance(row, list) else [row])] if isinstance(data, list) else []
    )
    if len(values) != 3 * columns:
        raise ValueError(
            f"{name} holds {len(values)} numbers, not {3 * columns} (is a comma used as the decimal point?)"
        )
    numbers = [_number({name: value}, name) for value in values]
    (fx, skew, cx), (zero, fy, cy), last = (numbers[row * columns :][:3] for row in range(3))
    if [zero, *last] != [0, 0, 0, 1] or min(fx, fy) <= 0:
        raise ValueError(f"{name} is not of the form [fx, 0, cx, 0, fy, cy, 0, 0, 1], row by row")
    return {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "skew": skew}


def _size(table: dict[str, Any], size: tuple[int, int] | None) -> dict[str, float]:
    found = {}
    for index, name in enumerate(("width", "height")):
        key = next((key for key in (f"image_{name}", name) if key in table), None)
        if key is None and size is None:
            raise ValueError(f"it has no image_{name}; add that, or give the calibrated size with --size")
        found[name] = size[index] if key is None and size else _number(table, key or name)
        if found[name] % 1:
            raise ValueError(f"{key} is not a whole number")
    return {name: int(value) for name, value in found.items()}


def _number(table: dict[str, Any], key: str) -> float:
    if key not in table:
        raise ValueError(f"it has no {key}")
    try:
        value = float(table[key])
    except (ValueError, TypeError, OverflowError):
        value = math.nan
    if not math.isfinite(value):
        shown = "" if isinstance(table[key], list | dict) else f" ({str(table[key])[:40]})"
        raise ValueError(f"a value of {key} is not a number{shown}")
    return value
