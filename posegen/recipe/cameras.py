"""Turns a recipe's `camera`, which may name files, into checked tables of intrinsics."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from posegen.errors import InputError
from posegen.formats.calibrations.documents import read_document
from posegen.formats.calibrations.tools import cameras_in
from posegen.formats.calibrations.values import numbers, rigid
from posegen.recipe.layers import GivenCamera, Settings, checked_table
from posegen.recipe.schema import MAX_CAMERAS, Intrinsics
from posegen.runtime.store import refuse_url

Size = tuple[int, int]

# A translation of more metres than this is taken to be in millimetres.
_FARTHEST = {"T_rig_cam": 5.0, "T_world_cam": 50.0}
_OFF_CENTRE = 0.12  # of a side. A principal point is rarely farther from the middle, unless the image was cropped.
_USUAL_SIZES = """
    160x120 320x180 320x240 424x240 480x270 512x424 512x512 640x360 640x400 640x480 640x512 640x576 720x540 752x480
    800x600 848x480 848x800 960x540 1024x768 1024x1024 1280x720 1280x800 1280x960 1280x1024 1440x1080 1600x1200
    1920x1080 1920x1200 1920x1440 2048x1536 2208x1242 2448x2048 2560x1440 2592x1944 3840x2160 4096x3072
"""


def load_cameras(given: GivenCamera, size: Size | None) -> Settings | list[Settings]:
    """One camera's table, or a list for a rig. `size` serves for a lone file that has no image size."""
    with _blaming(f"{given.origin}: camera"):
        if isinstance(given.value, list):
            cameras = _rig(given.value, given.folder, in_rig_file=False)
        else:
            cameras = _entry(given.value, given.folder, size, in_rig_file=False)
    return cameras[0] if len(cameras) == 1 else cameras


@contextmanager
def _blaming(origin: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read the camera file {error.filename}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{origin}: {' '.join(str(error).split()).rstrip('.')}.") from None


def _rig(entries: Any, folder: Path, in_rig_file: bool) -> list[Settings]:
    if isinstance(entries, dict) and all(isinstance(entry, dict) for entry in entries.values()):
        entries = [{"name": name} | entry for name, entry in entries.items()]
    if not isinstance(entries, list) or not 1 <= len(entries) <= MAX_CAMERAS:
        raise ValueError(f"a rig is a list of 1 to {MAX_CAMERAS} cameras")
    cameras = []
    for index, entry in enumerate(entries):
        try:
            cameras += _entry(entry, folder, None, in_rig_file)
        except ValueError as error:
            raise ValueError(f"entry {index + 1}: {error}") from None
    if len(cameras) > MAX_CAMERAS:
        raise ValueError(f"a rig has at most {MAX_CAMERAS} cameras")
    names = [camera.get("name", f"cam{index}") for index, camera in enumerate(cameras)]
    name, count = Counter(name.lower() for name in names).most_common(1)[0]  # Names become folders.
    if count > 1:
        raise ValueError(f'{count} cameras are named "{name}". Give each its own name')
    fixed = ["T_world_cam" in camera for camera in cameras]
    if any(fixed) and not all(fixed):
        raise ValueError(
            f'"{names[fixed.index(True)]}" is fixed in the cell, and "{names[fixed.index(False)]}" moves. Give every '
            "camera a T_world_cam, or none"
        )
    return cameras


def _entry(entry: Any, folder: Path, size: Size | None, in_rig_file: bool) -> list[Settings]:
    """The cameras of a file's name, of a table of intrinsics, or of a table that adds to a `calibration` file."""
    if isinstance(entry, str):
        entry = {"calibration": entry}
    if not isinstance(entry, dict):
        raise ValueError("give the path of a calibration file, or a table of intrinsics")
    own = {key: value for key, value in entry.items() if value is not None}
    if type(own.get("name")) is int:  # a serial number
        own["name"] = str(own["name"])
    file = own.pop("calibration", None)
    if file is None:
        camera = _checked(own)
        _warn_of_wrong_size(camera, "the camera")
        return [camera]
    if not isinstance(file, str):
        raise ValueError("calibration is not the path of a file")
    refuse_url(file)
    cameras = _read_file(folder / Path(file).expanduser(), own, size, in_rig_file)
    if len(cameras) == 1:
        return [_checked(_without_pose(cameras[0], own) | own)]
    return [_checked(_mounted(camera, index, own)) for index, camera in enumerate(cameras)]


def _read_file(path: Path, own: Settings, size: Size | None, in_rig_file: bool) -> list[Settings]:
    with _blaming(f"cannot read a camera from {path}"):
        document = read_document(path)
        if isinstance(document, dict) and "cameras" in document:
            if in_rig_file:
                raise ValueError("it is a rig file that a rig file names. List all cameras in one")
            if others := document.keys() - {"cameras"}:
                raise ValueError(f'a rig file has only the key "cameras", not "{others.pop()}"')
            return _rig(document["cameras"], path.parent, in_rig_file=True)
        if "width" in own and "height" in own:
            size = own["width"], own["height"]
        cameras = cameras_in(document, path, size, own.get("model"))
        if "width" not in cameras[0]:
            width, height = size or _evident_size(cameras[0], path)
            cameras = [{"width": width, "height": height} | camera for camera in cameras]
        cameras = [_checked(camera) for camera in cameras]
        for camera in cameras:
            if any(own.get(side, camera[side]) != camera[side] for side in ("width", "height")):
                raise ValueError(f"it is of {camera['width']}x{camera['height']} pixels. Rescale it with --size")
            _warn_of_wrong_size(camera, str(path))
        return cameras


def _without_pose(camera: Settings, own: Settings) -> Settings:
    """A pose beside a file's name replaces the file's."""
    if own.keys() & _FARTHEST.keys():
        return {key: value for key, value in camera.items() if key not in _FARTHEST}
    return camera


def _mounted(camera: Settings, index: int, own: Settings) -> Settings:
    """One of a file's several cameras. A name beside the file goes before theirs, and a pose places them all."""
    mounted = _without_pose(camera, own) | own
    if "name" in own:
        mounted["name"] = f"{own['name']}_{camera.get('name', f'cam{index}')}"
    for key in own.keys() & _FARTHEST.keys():
        in_file = camera.get("T_rig_cam") or camera.get("T_world_cam") or np.eye(4)
        mounted[key] = (rigid(key, own[key]) @ in_file).tolist()
    return mounted


def _checked(camera: Settings) -> Settings:
    camera = dict(camera)
    if camera.keys() >= _FARTHEST.keys():
        raise ValueError("T_rig_cam moves a camera with its rig, and T_world_cam fixes it. Keep one")
    for key in camera.keys() & _FARTHEST.keys():
        T = rigid(key, camera[key])
        distance = math.hypot(*T[:3, 3])
        if distance > _FARTHEST[key]:
            raise ValueError(
                f"a translation of {distance:.4g} m ({key}) is past the limit of {_FARTHEST[key]:g} m, and is "
                "probably in millimetres. Give it in metres"
            )
        camera[key] = T.tolist()
    if isinstance(camera.get("distortion"), list):  # OpenCV returns a matrix of one row or column.
        camera["distortion"] = numbers("distortion", camera["distortion"])
    return checked_table(camera, Intrinsics)


def _evident_size(camera: Settings, path: Path) -> Size:
    """The usual size whose middle is nearest to the principal point, or else the one that has it in the middle."""
    centred = np.array([2 * camera["cx"] + 1, 2 * camera["cy"] + 1])
    if centred.min() < 16:
        raise ValueError("it has no image size, and its principal point suggests none. Give the size with --size")
    usual = np.array([text.split("x") for text in _USUAL_SIZES.split()], int)
    errors = np.abs(centred / usual - 1)
    nearest = np.linalg.norm(errors, axis=1).argmin()
    width, height = map(round, usual[nearest] if errors[nearest].max() < _OFF_CENTRE else centred)
    logging.getLogger("posegen").warning(
        f"{path} has no image size. Its principal point suggests {width}x{height}, which is taken. If that is wrong, "
        "give --size, or a width and height in a rig."
    )
    return width, height


def _warn_of_wrong_size(camera: Settings, origin: str) -> None:
    cx, cy, width, height = (camera[key] for key in ("cx", "cy", "width", "height"))
    if max(abs(cx / width - 0.5), abs(cy / height - 0.5)) > _OFF_CENTRE:
        logging.getLogger("posegen").warning(
            f"{origin} has its principal point at ({cx:g}, {cy:g}), far from the middle of {width}x{height} pixels. "
            "Unless the image is a crop, K was calibrated at another size: give that as its width and height."
        )
