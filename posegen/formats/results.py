"""BOP's files about a test: pose results, detections and targets."""

import csv
import hashlib
import io
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from charset_normalizer import from_bytes

from posegen.errors import InputError
from posegen.formats.outputs import Kind, check_outputs, is_stream, own_json, write_output
from posegen.geometry.arrays import MM, Pose
from posegen.geometry.transforms import pose
from posegen.runtime.limits import MAX_MEMBER_BYTES
from posegen.runtime.staging import write_atomically
from posegen.runtime.store import refuse_url
from posegen.runtime.text import count_of

T = TypeVar("T")
ImageId = tuple[int, int]  # a scene's id and an image's
HEADER = ["scene_id", "im_id", "obj_id", "score", "R", "t", "time"]
_SPELLINGS = {name.lower(): name for name in HEADER}
_ROTATION_TOLERANCE = 0.02  # Two decimals are still a rotation.
# Every tool's results have the same header. Ours are known by their checksum in the file beside them.
_RESULTS = Kind("a results file that `posegen predict` wrote", lambda path: bool(read_about(path)))
_SIDECAR = Kind("a note that `posegen predict` wrote", lambda path: own_json(path).keys() >= {"true_boxes", "sha256"})


@dataclass(frozen=True, slots=True)
class Result:
    """One estimated pose: a line of a results file."""

    image: ImageId
    obj_id: int
    score: float
    T_cam_obj: Pose
    seconds: float = -1  # for the whole image


class Detection(msgspec.Struct):
    """A detector's box for one object in one image, as x, y, width and height."""

    scene_id: int
    image_id: int
    category_id: int
    bbox: Annotated[list[Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]], msgspec.Meta(min_length=4, max_length=4)]
    score: float = 1.0
    time: float = 0.0


class _Target(msgspec.Struct):
    """An entry of a targets file: an image, and perhaps an object that counts in it."""

    scene_id: int
    im_id: int
    obj_id: int | None = None
    inst_count: Annotated[int, msgspec.Meta(ge=0)] = 1


def check_results_path(path: Path) -> None:
    """Refuse a path where `write_results` would replace anything but its own earlier files."""
    check_outputs(*results_outputs(path))


def results_outputs(path: Path) -> list[tuple[Path, Kind]]:
    """The files that `write_results` writes, for `check_outputs`."""
    if is_stream(path):
        return [(path, _RESULTS)]
    # A note that matches the results is ours. One that is left over from deleted results is judged by its keys.
    if path.is_file() and read_about(path):
        return [(path, _RESULTS), (_sidecar(path), replace(_SIDECAR, recognises=Path.is_file))]
    return [(path, _RESULTS), (_sidecar(path), _SIDECAR)]


def write_results(path: Path, results: Iterable[Result], about: dict[str, Any]) -> None:
    """Write a results file. The format has no room for `about`, which goes into a file beside it."""
    lines = [",".join(HEADER), *map(_line, results)]
    data = "\n".join(lines).encode() + b"\n"
    check_results_path(path)
    write_output(path, _RESULTS, data)
    if not is_stream(path):
        about = about | {"sha256": hashlib.sha256(data).hexdigest()}
        write_atomically(_sidecar(path), [json.dumps(about, indent=1).encode(), b"\n"])


def read_about(path: Path) -> dict[str, Any]:
    """What `write_results` was told of exactly this file, or nothing."""
    try:
        about = dict(json.loads(_sidecar(path).read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}
    return about if about.get("sha256") == hashlib.sha256(path.read_bytes()).hexdigest() else {}


def read_results(path: Path) -> dict[ImageId, list[Result]]:
    """Read a results file, by image. A header may name the columns in any order, and others beside them."""
    text = _text(path)
    if not text.strip():
        raise InputError(f"{path} is empty. Write the results again.")
    first_line = text.lstrip()[:1000].splitlines()[0]
    delimiter = max(",;\t", key=first_line.count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    results = defaultdict(list)
    names = HEADER
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            spelt = [_SPELLINGS.get(cell.lower().replace(" ", "_"), cell) for cell in cells]
            if set(HEADER) <= set(spelt):
                names = spelt
            elif any(cells):
                if len(cells) < len(names) or any(cells[len(names) :]):
                    raise ValueError(f"it has {count_of(len(cells), 'field')}, not {len(names)}")
                result = _result([cells[names.index(name)] for name in HEADER])
                results[result.image].append(result)
    except (ValueError, OverflowError, csv.Error) as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. Each line is {','.join(HEADER)}, with spaces within "
            "R and t, and decimal points."
        ) from None
    return dict(results)


def read_detections(path: Path) -> dict[ImageId, list[Detection]]:
    """Read a detector's boxes in BOP's JSON format, by image."""
    found = defaultdict(list)
    for detection in _records(path, list[Detection], "scene_id, image_id, category_id, bbox and score"):
        if not np.isfinite([detection.score, detection.time]).all():
            raise InputError(f"{path}: a score or time in image {detection.image_id} is not finite. Correct it.")
        found[detection.scene_id, detection.image_id].append(detection)
    return dict(found)


def read_targets(path: Path) -> dict[ImageId, dict[int, int]]:
    """For each image, how many instances of each object count. It is empty where the file lists only images."""
    found: dict[ImageId, dict[int, int]] = defaultdict(dict)
    for target in _records(path, list[_Target], "scene_id, im_id, obj_id and inst_count"):
        counts = found[target.scene_id, target.im_id]
        if target.obj_id is not None:
            counts[target.obj_id] = target.inst_count
    return dict(found)


def _line(result: Result) -> str:
    scene_id, image_id = result.image
    R = " ".join(f"{value:.9g}" for value in result.T_cam_obj[:3, :3].flat)
    t_mm = " ".join(f"{value:.9g}" for value in result.T_cam_obj[:3, 3] / MM)
    return f"{scene_id},{image_id},{result.obj_id},{result.score:.6g},{R},{t_mm},{result.seconds:.4f}"


def _result(cells: list[str]) -> Result:
    """Parse a line's cells, which come in the order of `HEADER`."""
    ids = np.array(cells[:3], float)
    R = np.array(cells[4].split(), float)
    t = np.array(cells[5].split(), float)
    score = float(cells[3])
    seconds = float(cells[6])
    if (R.size, t.size) != (9, 3):
        raise ValueError(f"R has {R.size} numbers and t {t.size}, not 9 and 3")
    if not np.all(np.abs([*ids, *R, *t]) < 1e15) or not np.isfinite(score) or (ids % 1).any():
        raise ValueError("a number is not finite, or an id is not whole")
    R = R.reshape(3, 3)
    if np.abs(R @ R.T - np.eye(3)).max() > _ROTATION_TOLERANCE or np.linalg.det(R) < 0:
        raise ValueError("R is not a rotation")
    scene_id, image_id, obj_id = map(int, ids)
    return Result((scene_id, image_id), obj_id, score, pose(R, t * MM), seconds)


def _records(path: Path, kind: type[T], keys: str) -> T:
    try:
        return msgspec.json.decode(_text(path), type=kind, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        if "true_boxes" in own_json(path):
            raise InputError(
                f"{path} is `predict`'s own JSON, and none of BOP's files. Give what `predict` writes with "
                "--out FILE.csv (poses) or --save-detections FILE (boxes)."
            ) from None
        raise InputError(f"{path}: {error}. It must be a JSON list of tables with {keys}.") from None


def _text(path: Path) -> str:
    refuse_url(path)
    if not path.is_file() or path.stat().st_size > MAX_MEMBER_BYTES:
        raise InputError(f"{path} is not a file of at most {MAX_MEMBER_BYTES:,} bytes. Check the path, or split it.")
    text = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None:
        raise InputError(f"{path} is not text. Save it with the encoding UTF-8.")
    return str(text)


def _sidecar(path: Path) -> Path:
    return Path(f"{path.resolve()}.json")
