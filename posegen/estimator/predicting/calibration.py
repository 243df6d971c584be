"""The camera of photographs and videos, from any calibration that `build` takes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from posegen.data.dataset import PathArg
from posegen.errors import InputError, choose
from posegen.estimator.arguments import require_plausible
from posegen.formats.calibrations.documents import read_document
from posegen.formats.calibrations.tools import cameras_in
from posegen.formats.calibrations.values import pinhole
from posegen.formats.photographs import Layout
from posegen.generation.sampling.rig import Rig
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera
from posegen.recipe.cameras import load_cameras
from posegen.recipe.layers import checked_layer
from posegen.recipe.schema import Recipe

Calibration = PathArg | Camera | Array | Mapping[str, Any] | Sequence[Any]

_OFF_CENTRE = 0.15  # of a side. A picture at 1.5 times the calibrated size puts it at 0.17.
NO_CAMERA = (
    "a pose needs the camera's intrinsics. Give --camera FILE: a calibration from OpenCV, ROS, Kalibr, COLMAP, Open3D, "
    'RealSense or BOP, or a YAML file such as "{fx: 600, fy: 600, cx: 319.5, cy: 239.5, width: 640, height: 480}".'
)


def load_camera(given: Calibration, sensor: str | None, rectify: bool, first: Layout) -> Camera:
    """The chosen camera. A calibration that states no size is taken to be of the `first` picture's."""
    name = str(given) if isinstance(given, str | os.PathLike) else "the camera"
    if isinstance(given, Camera):
        require_plausible(given, name)
        return given.pinhole() if rectify else given
    size = first.width, first.height
    if _is_matrix(given):
        try:
            given = pinhole("K", np.ravel(np.array(given, float)).tolist())
        except ValueError as error:
            raise InputError(f"camera: {error}.") from None
        width, height = _size_of(given, first, "K")
        given = given | {"width": width, "height": height}
    elif isinstance(given, str | os.PathLike):
        if not Path(given).expanduser().exists():
            raise InputError(f"{given} does not exist, and {NO_CAMERA}")
        size = _size_for_file(Path(given).expanduser(), first)
    tables = load_cameras(checked_layer({"camera": given}, Path(), "predict")["camera"], size)
    with _naming(name):
        rig = Rig.of(msgspec.convert({"camera": tables, "rectify": rectify}, Recipe))
    cameras = {entry.name: entry for entry in rig.cameras}
    candidates = [name for name, entry in cameras.items() if entry.kind != "depth"] or list(cameras)
    if sensor is None and len(candidates) > 1:
        raise InputError(f"the calibration has the cameras {', '.join(cameras)}. Say which one it was, with --sensor.")
    chosen = cameras[choose("sensor", sensor or candidates[0], list(cameras))]
    require_plausible(chosen.camera, name)
    with _naming(name):
        Rig([chosen]).require_invertible()
    return chosen.camera


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """A rig does not know the file that it came from."""
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot use {name}: {error}") from None


def _is_matrix(given: Any) -> bool:
    with suppress(ValueError, TypeError):
        return np.array(given, float).shape == (3, 3)
    return False


def _size_for_file(path: Path, first: Layout) -> tuple[int, int]:
    """The size that a file takes if it states none, or chooses if it lists several."""
    size = first.width, first.height
    with suppress(ValueError, OSError):  # `load_cameras` reports it.
        table = cameras_in(read_document(path), path, size)[0]
        if "width" not in table:
            return _size_of(table, first, str(path))
    return size


def _size_of(table: Mapping[str, Any], first: Layout, name: str) -> tuple[int, int]:
    """The picture's size as it is stored, or upright if the principal point says so."""
    cx, cy = table["cx"], table["cy"]
    width, height = first.width, first.height
    if first.turns % 2 and (cx < cy) != (width < height):
        width, height = height, width
    if max(abs(cx / width - 0.5), abs(cy / height - 0.5)) > _OFF_CENTRE:
        raise InputError(
            f"{name} states no image size, and its principal point ({cx:g}, {cy:g}) is far from the middle of a "
            f"{width}x{height} picture. Give a calibration with the width and height that it was made at."
        )
    return width, height
