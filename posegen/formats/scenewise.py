"""BOP's scenewise layout: a folder for each scene, with a JSON file and an image folder for each kind of data."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from posegen.formats.frame import Frame, mask_file
from posegen.formats.records import from_json, to_json, unique_keys
from posegen.limits import MAX_MEMBER_BYTES

RECORDS = ("camera", "gt", "gt_info")
_IMAGES = ("rgb", "gray", "depth", "mask", "mask_visib")
_IMAGE_NAME = re.compile(r"(\d+)(?:_(\d+))?\.(png|jpg|jpeg|tif|tiff)", re.IGNORECASE)


def sensors(folder: Path) -> list[str]:
    """The suffix of each set of files in a scene folder: "" or "_<sensor>". Empty if it is no scene."""
    names = [path.stem for path in sorted(folder.glob("scene_*.json"))]
    labelled = [name[8:] for name in names if re.fullmatch(r"scene_gt(?!_info|_coco)(_.+)?", name)]
    return labelled or [name[12:] for name in names if re.fullmatch(r"scene_camera(_.+)?", name)]


def image_file(member: str, image_id: int, sensor: str) -> Path:
    """Where in its scene's folder a frame's image lies."""
    kind, _, rest = member.replace("/", ".").partition(".")
    return Path(f"{kind}{sensor}", f"{image_id:06d}{'_' if '/' in member else '.'}{rest}")


def _read_file(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > MAX_MEMBER_BYTES:
        raise ValueError(f"it is not a file of at most {MAX_MEMBER_BYTES:,} bytes, the limit")
    return path.read_bytes()


class _Members(Mapping[str, bytes]):
    def __init__(self, sources: dict[str, bytes | Path]) -> None:
        self.sources = sources

    def __getitem__(self, name: str) -> bytes:
        source = self.sources[name]
        return source if isinstance(source, bytes) else _read_file(source)

    def __contains__(self, name: object) -> bool:
        return name in self.sources

    def __iter__(self) -> Iterator[str]:
        return iter(self.sources)

    def __len__(self) -> int:
        return len(self.sources)


class SceneFolder:
    """Offers a scene's images as frames with BOP-WebDataset's member names."""

    is_posegen = False

    def __init__(self, path: Path, sensor: str = "", unlabelled: bool = False) -> None:
        """A scene without labels has no frames, unless `unlabelled` is set."""
        self.path, self.sensor = path, sensor
        self.damage: list[str] = []
        self.records = {kind: self._read(f"scene_{kind}{sensor}.json") for kind in RECORDS}
        self.files: dict[int, dict[str, Path]] = {}
        for kind in _IMAGES:
            for file in sorted((path / f"{kind}{sensor}").glob("*")):
                if (match := _IMAGE_NAME.fullmatch(file.name)) and (match[2] is None) != kind.startswith("mask"):
                    name = f"{kind}.{match[3].lower()}" if match[2] is None else mask_file(kind, int(match[2]))
                    self.files.setdefault(int(match[1]), {})[name] = file
        labelled = self.records["gt"]
        # A split may be published with a minority of its images. If only a few have no files, they are lost.
        excerpt = 0 < len(self.files) < len(labelled) / 2
        listed = self.files.keys() | (set() if excerpt else labelled.keys())
        self.image_ids = sorted(listed) if labelled or unlabelled else []
        self.absent = len(labelled.keys() - set(self.image_ids))
        self._scene = int(path.resolve().name) if path.resolve().name.isdecimal() else 0
        self.keys = [f"{self._scene:06d}_{image_id:06d}" for image_id in self.image_ids]
        self.kinds = {kind for kind in RECORDS if self.records[kind]}
        self.kinds |= {re.split("[./]", name)[0] for files in self.files.values() for name in files}
        self.nominal = read_nominal_camera(nominal_camera_file(path, sensor))  # for images that lack their own

    def frame(self, index: int) -> Frame:
        return self.image(self.image_ids[index])

    def image(self, image_id: int) -> Frame:
        """The frame of any image that has a record or a file."""
        records = {kind: table[image_id] for kind, table in self.records.items() if image_id in table}
        has_cameras = bool(self.records["camera"] or self.damage)
        camera = records.get("camera", {} if self.nominal and not has_cameras else None)
        if isinstance(camera, dict):
            records["camera"] = self.nominal | camera
            if "cam_model" in camera and "cam_K" not in camera:
                records["camera"].pop("cam_K", None)
        members = {f"{kind}.json": to_json(value) for kind, value in records.items()} | self.files.get(image_id, {})
        frame = Frame(f"{self._scene:06d}_{image_id:06d}", _Members(members))
        frame.camera_expected = has_cameras
        return frame

    def _read(self, name: str) -> dict[int, Any]:
        path = self.path / name
        try:
            pairs = from_json(_read_file(path), object_pairs_hook=unique_keys) if path.is_file() else {}
            return {int(key): value for key, value in pairs.items()}
        except (ValueError, AttributeError) as error:
            self.damage.append(f"{name} is not a JSON table of image ids ({error})")
            return {}


class SceneWriter:
    """The inverse of `SceneFolder`. The JSON files are written on `close`."""

    def __init__(self, path: Path, sensor: str = "") -> None:
        self.path, self.sensor = path, sensor
        self._records: dict[str, list[bytes]] = {}

    def add(self, image_id: int, members: Mapping[str, bytes]) -> None:
        for name, data in members.items():
            kind = name.replace("/", ".").partition(".")[0]
            if kind in RECORDS:
                self._records.setdefault(kind, []).append(b'"%d":%s' % (image_id, data))
            elif kind in _IMAGES:
                path = self.path / image_file(name, image_id, self.sensor)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)

    def close(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        for kind, rows in self._records.items():
            (self.path / f"scene_{kind}{self.sensor}.json").write_bytes(b"{\n%s\n}\n" % b",\n".join(rows))


def nominal_camera_file(scene: Path, sensor: str) -> Path | None:
    """The dataset's file that describes this scene's camera: its sensor's, its split type's, or the only one."""
    split = scene.resolve().parent
    names = [f"camera{sensor}.json"] if sensor else [f"camera_{split.name.partition('_')[2]}.json", "camera.json"]
    return next((split.parent / name for name in names if (split.parent / name).is_file()), None)


def read_nominal_camera(path: Path | None) -> dict[str, Any]:
    """What such a file gives, with the keys of scene_camera.json. It is empty if the file is of no use."""
    try:
        camera = from_json(_read_file(path)) if path else {}
        K = [camera["fx"], 0, camera["cx"], 0, camera["fy"], camera["cy"], 0, 0, 1]
    except (OSError, ValueError, LookupError, TypeError):
        return {}
    return {"cam_K": K} | ({"depth_scale": camera["depth_scale"]} if "depth_scale" in camera else {})
