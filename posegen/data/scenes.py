"""Writes BOP's scenewise layout: a folder a scene, with a JSON file or an image folder for each kind of data."""

from collections.abc import Mapping
from pathlib import Path

RECORDS = ("camera", "gt", "gt_info")
IMAGES = ("rgb", "gray", "depth", "mask", "mask_visib")
EXACT_DEPTH = "exact_depth"  # the folder beside an export's depth/, where that holds a stereo camera's


def image_file(member: str, image_id: int, sensor: str) -> Path:
    """Where in its scene's folder a frame's image lies."""
    kind, _, rest = member.replace("/", ".").partition(".")
    separator = "_" if "/" in member else "."
    return Path(f"{kind}{sensor}", f"{image_id:06d}{separator}{rest}")


def write_table(path: Path, rows: Mapping[int, bytes]) -> None:
    """Write a file such as scene_gt.json from each image's JSON, one image to a line."""
    lines = [b'"%d":%s' % row for row in rows.items()]
    path.write_bytes(b"{\n%s\n}\n" % b",\n".join(lines))


class SceneWriter:
    """Writes one scene folder. The JSON files are written on `close`."""

    def __init__(self, path: Path, sensor: str = "") -> None:
        """`sensor` is the suffix of one sensor's files in a multi-sensor scene, such as "_left"."""
        self.path = path
        self.sensor = sensor
        self._tables: dict[str, dict[int, bytes]] = {}

    def add(self, image_id: int, members: Mapping[str, bytes]) -> None:
        for name, data in members.items():
            kind = name.replace("/", ".").partition(".")[0]
            if kind in RECORDS:
                self._tables.setdefault(kind, {})[image_id] = data
            elif kind in (*IMAGES, EXACT_DEPTH):
                path = self.path / image_file(name, image_id, self.sensor)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)

    def close(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        for kind, rows in self._tables.items():
            write_table(self.path / f"scene_{kind}{self.sensor}.json", rows)
