"""manifest.json and key_to_shard.json, the two indexes beside a dataset's shards."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from posegen.errors import CorruptData
from posegen.formats.records import to_json

MANIFEST = "manifest.json"


class ShardEntry(msgspec.Struct):
    name: str
    sha256: str
    frames: int
    residuals: dict[str, float] = {}


class Manifest(msgspec.Struct):
    format_version: int
    shards: list[ShardEntry]
    complete: bool = True
    recipe: dict[str, Any] = {}
    objects: dict[str, dict[str, str]] = {}  # by id, the name and the digest of the shipped model


def write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("wb") as out:
        out.writelines(chunks)
        out.flush()
        os.fsync(out.fileno())
    draft.replace(path)


def write_manifest(folder: Path, about: Mapping[str, Any], shards: Sequence[ShardEntry], complete: bool) -> None:
    content = {**about, "complete": complete, "frames": sum(shard.frames for shard in shards)}
    write_atomically(folder / MANIFEST, [to_json(content | {"shards": msgspec.to_builtins(shards)}, 1), b"\n"])


def write_key_index(folder: Path, keys: Iterable[tuple[str, int]]) -> None:
    """Streamed, since it has a line for every frame."""

    def chunks() -> Iterable[bytes]:
        yield b"{"
        for index, (key, number) in enumerate(keys):
            yield b"%s\n%s:%d" % (b"," if index else b"", to_json(key), number)
        yield b"\n}\n"

    write_atomically(folder / "key_to_shard.json", chunks())


def read_manifest(folder: Path) -> Manifest | None:
    """`None` where the folder has no manifest, or another tool's."""
    path = folder / MANIFEST
    if not path.is_file() or b'"format_version"' not in (data := path.read_bytes()):
        return None
    try:
        return msgspec.convert(json.loads(data), Manifest)
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise CorruptData(f"{path} cannot be read ({error})") from None
