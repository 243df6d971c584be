"""manifest.json and key_to_shard.json, the two indexes beside a dataset's shards."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec

from posegen.errors import CorruptData
from posegen.formats.jsonfiles import from_json, to_json
from posegen.runtime.staging import write_atomically

MANIFEST = "manifest.json"
KEY_INDEX = "key_to_shard.json"


class ShardEntry(msgspec.Struct):
    """A shard, as the manifest lists it."""

    name: str
    sha256: str
    frames: Annotated[int, msgspec.Meta(ge=0, le=1 << 31)]
    residuals: dict[str, int | float] = {}
    redrawn_frames: Annotated[int, msgspec.Meta(ge=0)] = 0  # drawn again, because the driver left a crack


class About(msgspec.Struct):
    """What fixes a dataset's frames, as the manifest and each shard's first member hold it."""

    format_version: int
    recipe: dict[str, Any] = {}
    objects: dict[str, dict[str, str]] = {}  # by id, the name and the digest of the shipped model
    inputs: dict[str, str] = {}  # digests of the other files, where the dataset records them
    depth_scale: float | None = None
    versions: dict[str, str] = {}
    renderer: str = ""


class Manifest(About, kw_only=True):
    """The content of manifest.json."""

    shards: list[ShardEntry]
    complete: bool = True


def write_manifest(folder: Path, about: Mapping[str, Any], shards: Sequence[ShardEntry], complete: bool) -> None:
    content = {**about, "complete": complete, "frames": sum(shard.frames for shard in shards)}
    content["redrawn_frames"] = sum(shard.redrawn_frames for shard in shards)
    write_atomically(folder / MANIFEST, [to_json(content | {"shards": msgspec.to_builtins(shards)}, 1), b"\n"])


def write_key_index(folder: Path, keys: Iterable[tuple[str, int]]) -> None:
    """Write each key's shard number. The file is streamed, since it has a line for every frame."""

    def chunks() -> Iterable[bytes]:
        yield b"{"
        for index, (key, number) in enumerate(keys):
            yield b"%s\n%s:%d" % (b"," if index else b"", to_json(key), number)
        yield b"\n}\n"

    write_atomically(folder / KEY_INDEX, chunks())


def read_manifest(folder: Path) -> Manifest | None:
    """`None` where the folder has no manifest, or another tool's."""
    path = folder / MANIFEST
    data = path.read_bytes() if path.is_file() else b""
    if b'"format_version"' not in data:
        return None
    try:
        return msgspec.convert(from_json(data), Manifest)
    except (ValueError, msgspec.MsgspecError) as error:
        raise CorruptData(f"{path} cannot be read ({error})") from None


def warn_of_unfinished(paths: Iterable[Path]) -> None:
    for folder in paths:
        with suppress(CorruptData):
            if (manifest := read_manifest(folder)) and not manifest.complete:
                logging.getLogger("posegen").warning(f"{folder} is unfinished. Run its build again to complete it.")


def read_key_index(folder: Path) -> dict[str, int]:
    """Empty where there is none."""
    path = folder / KEY_INDEX
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, int]) if path.is_file() else {}
    except (ValueError, msgspec.MsgspecError) as error:
        raise CorruptData(f"{path} cannot be read ({error}). Delete it: the shards alone are enough.") from None
