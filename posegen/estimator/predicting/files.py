"""Tells photographs and videos from datasets, and pairs pictures with their depth."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from posegen.data.dataset import Dataset
from posegen.data.manifest import MANIFEST
from posegen.data.readers import READERS
from posegen.data.readers.files import listing, natural_order
from posegen.errors import InputError
from posegen.estimator.predicting.overlays import PICTURE
from posegen.formats.photographs import DEPTH_SUFFIXES, PHOTOGRAPH_SUFFIXES
from posegen.formats.videos import VIDEO_SUFFIXES
from posegen.runtime.store import LOCAL, refuse_url, store_of
from posegen.runtime.text import count_of

# Words in which the names of a picture and of its depth may differ.
_ROLES = {"rgb", "color", "colour", "gray", "grey", "image", "img", "photo", "frame", "depth", "aligned"}


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def picture_files(paths: list[Path], has_camera: bool) -> list[Path]:
    """The photographs and videos behind the paths, each once. There are none if the paths are datasets."""
    by_path = {path: _files_of(path, has_camera) for path in paths}
    files = [file for own in by_path.values() for file in own]
    for path, own in by_path.items():
        if not own and (files or has_camera):
            if _is_dataset(path):
                raise InputError(f"{path} is a dataset, which has its own cameras. Give it alone, without --camera.")
            if path.is_file():
                raise InputError(f"{path} is no photograph or video. If it is the calibration, put --camera before it.")
            raise InputError(
                f"{path} holds no photograph ({', '.join(PHOTOGRAPH_SUFFIXES[:6])}). Its folders are not searched, and "
                "videos must be named one by one."
            )
    return list({file.resolve(): file for file in files}.values())


def depth_files(depth: Path, files: list[Path], video_frames: int) -> dict[Path, list[Path]]:
    """For each picture its depth file, and for a video one for each frame. Depth files that lie among them get none."""
    if not depth.exists():
        raise InputError(f"--depth {depth} does not exist. Give a depth image, or a folder of them.")
    if depth.is_dir():
        candidates = _in_folder(depth, DEPTH_SUFFIXES)
        if any(file.parent.samefile(depth) and not is_video(file) for file in files):
            candidates = [path for path in candidates if "depth" in path.name.lower() or not _is_photograph(path)]
    else:
        candidates = [depth]
    taken = {path.resolve() for path in candidates}
    files = [file for file in files if file.resolve() not in taken]
    if not files:
        raise InputError(f"--depth {depth} is the picture itself. Give the colour picture, and its depth with --depth.")
    if any(map(is_video, files)):
        if len(files) > 1:
            raise InputError("--depth goes with photographs or with one video. Give each video on its own.")
        if len(candidates) != video_frames:
            raise InputError(
                f"{files[0]} has {count_of(video_frames, 'frame')}, and {depth} "
                f"{count_of(len(candidates), 'depth image')}. Give a folder with one for each frame."
            )
        return {files[0]: candidates}
    if depth.is_dir():
        return _paired(files, candidates, depth)
    if len(files) > 1:
        raise InputError(f"{depth} is the depth of one picture, and there are {len(files)}. Give a folder of them.")
    return {files[0]: candidates}


def _paired(files: list[Path], candidates: list[Path], folder: Path) -> dict[Path, list[Path]]:
    """Pair by the whole name, or else by its numbers and words other than "rgb", "depth" and the like."""
    by_name: dict[object, list[Path]] = defaultdict(list)
    for path in candidates:
        by_name[path.stem].append(path)
        by_name[_essence(path)].append(path)
    pairs = {}
    owners: dict[Path, Path] = {}
    for file in files:
        matches = by_name[file.stem] or by_name[_essence(file)]
        if not matches:
            raise InputError(f"{folder} has no depth for {file}. Name it like the picture, as {file.stem}_depth.png.")
        if len(matches) > 1:
            raise InputError(f"both {matches[0]} and {matches[1]} may be the depth of {file}. Keep one.")
        other = owners.setdefault(matches[0], file)
        if other != file:
            raise InputError(f"{matches[0]} may be the depth of {other} or of {file}. Give one, or rename them.")
        pairs[file] = matches
    return pairs


def _essence(path: Path) -> tuple[str, ...]:
    words = re.findall(r"[0-9]+|[^\W\d_]+", path.stem.lower())
    return tuple(word.lstrip("0") for word in words if word not in _ROLES)


def _files_of(path: Path, has_camera: bool) -> list[Path]:
    if store_of(path) is not LOCAL and _is_dataset(path):
        return []
    refuse_url(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give photographs, a folder of them, a video or a dataset.")
    if path.suffix.lower() == ".safetensors":
        raise InputError(f"{path} is a checkpoint. Give one checkpoint first, and then the pictures or the dataset.")
    if not path.is_dir():
        is_picture = _is_photograph(path) or is_video(path) or (has_camera and path.suffix != ".tar")
        return [path] if is_picture else []
    photographs = _in_folder(path, PHOTOGRAPH_SUFFIXES)
    if not photographs or _is_scene(path) or (not has_camera and _is_dataset(path)):
        return []
    return [file for file in photographs if not PICTURE.recognises(file)]


def _in_folder(folder: Path, suffixes: Collection[str]) -> list[Path]:
    files = [path for path in listing(folder) if path.suffix.lower() in suffixes and not path.is_dir()]
    return sorted(files, key=lambda path: natural_order(path.name.lower()))


def _is_photograph(path: Path) -> bool:
    return path.suffix.lower() in PHOTOGRAPH_SUFFIXES


def _is_scene(folder: Path) -> bool:
    """Whether the folder's own files are a dataset's."""
    return (folder / MANIFEST).exists() or any(layout.is_folder and layout.find(folder, 0, None) for layout in READERS)


def _is_dataset(path: Path) -> bool:
    try:
        Dataset(path)
    except InputError:
        return False
    return True
