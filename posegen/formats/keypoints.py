"""keypoints.json of a `yolo-pose` export: where each class's keypoints lie on its model."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from posegen.errors import InputError
from posegen.formats.jsonfiles import from_json, to_json
from posegen.geometry.arrays import Array

KEYPOINTS_FILE = "keypoints.json"
CAMERA_FILE = "camera.json"
COUNT = 9  # Ultralytics takes 1 / COUNT for each OKS sigma, so fewer would flatter a model's score.
MARKERS = 2  # the first keypoints, which are the same in all of a class's layouts

_Metres = Annotated[float, Meta(ge=-1e6, le=1e6)]
_Layout = Annotated[list[tuple[_Metres, _Metres, _Metres]], Meta(min_length=COUNT, max_length=COUNT)]


class KeypointClass(Struct):
    """One class. Its keypoints have one layout, unless they are folded."""

    name: str
    obj_id: int
    layouts: Annotated[list[_Layout], Meta(min_length=1)]


class _File(Struct):
    """The whole file."""

    kind: str
    units: Literal["m"]
    classes: Annotated[list[KeypointClass], Meta(min_length=1)]


def write_layouts(folder: Path, kind: str, classes: list[KeypointClass]) -> None:
    """Write the file into an export's folder."""
    (folder / KEYPOINTS_FILE).write_bytes(to_json(msgspec.to_builtins(_File(kind, "m", classes)), 1))


def read_layouts(folder: Path) -> list[Array]:
    """For each class, its (layouts, 9, 3) points in metres."""
    path = folder / KEYPOINTS_FILE
    try:
        return [np.array(entry.layouts) for entry in msgspec.convert(from_json(path.read_bytes()), _File).classes]
    except (OSError, ValueError, msgspec.ValidationError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"cannot read {path}: {cause}. Give a folder from `posegen export yolo-pose`.") from None
