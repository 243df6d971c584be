"""Writes BOP-WebDataset tar files, with posegen's first and last members."""

import hashlib
import io
import itertools
import os
import re
import tarfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
from isal import isal_zlib

from posegen.formats.jsonfiles import to_json
from posegen.runtime.store import RangedFile, read_chunks, store_of

FORMAT_VERSIONS = (1, 2)  # The second adds lenses and rigs, and is written only for those.
HEADER = "__posegen__"
SUMS = "__posegen_sums__"
ABOUT = "dataset.json"  # in the header
END_MARKER = bytes(2 * tarfile.BLOCKSIZE)
_BLANK = tarfile.TarInfo("").tobuf()  # The name, size and checksum of a header lie at bytes 0, 124 and 148.
_BLANK_SUM = int(_BLANK[148:154], 8)
_OCTAL_SIZE = re.compile(rb"[0-7]{11}")
_TAIL_SHARE = 256  # The last member is seldom more than this part of a shard.
_LONGEST_TAIL = 64 << 20


class Member(NamedTuple):
    """A file in a tar file."""

    name: str
    offset: int
    size: int

    @property
    def end(self) -> int:
        """Where the next header begins."""
        return self.offset + self.size + padding(self.size)


class Sums(msgspec.Struct, omit_defaults=True):
    """The last member: a CRC-32 of every other one, and what the validator measured."""

    crc32: dict[str, int]
    residuals: dict[str, int | float] = {}
    redrawn: list[str] = []  # the keys of the frames that were drawn again, because the driver left a crack
    sizes: list[int] = []  # of the members, in the order of `crc32`, so that a reader can do without their headers


def shard_name(number: int) -> str:
    return f"shard-{number:06d}.tar"


def numbered_shards(folder: Path) -> dict[int, Path]:
    """The files that have a name from `shard_name`, in order."""
    shards = {}
    for path in store_of(folder).list(folder, "shard-*.tar"):
        digits = path.stem.removeprefix("shard-")
        if digits.isdecimal() and path.name == shard_name(int(digits)):
            shards[int(digits)] = path
    return dict(sorted(shards.items()))


def padding(size: int) -> int:
    """The number of zeros that fill the last block of a member."""
    return -size % tarfile.BLOCKSIZE


def write_header(path: Path, about: Mapping[str, Any], models: Iterable[tuple[str, bytes]]) -> Path:
    """Write the first member: a zip file of the dataset's description and the PLYs that the shard uses."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in itertools.chain([(ABOUT, to_json(about))], models):
            archive.writestr(zipfile.ZipInfo(name), data)  # A bare ZipInfo has a fixed date.
    return path


def write_member(out: BinaryIO, name: str, data: bytes) -> dict[str, int]:
    """Append a tar member with fixed metadata, and return its checksum."""
    out.writelines((_tar_header(name, len(data)), data, bytes(padding(len(data)))))
    return {name: isal_zlib.crc32(data)}


def write_frame(out: BinaryIO, key: str, members: Mapping[str, bytes]) -> dict[str, int]:
    """Append a frame's members, and return their checksums."""
    sums: dict[str, int] = {}
    for name in sorted(members):
        sums |= write_member(out, f"{key}.{name}", members[name])
    return sums


def assemble(path: Path, header: Path | None, body: Iterable[bytes], sums: Sums) -> str:
    """Write a shard, flush it to the disk and return its SHA-256. `sums` is read when `body` has ended."""
    digest = hashlib.sha256()
    with path.open("w+b") as out:
        chunks = body if header is None else _between_header_and_sums(header, body, sums, out)
        for chunk in itertools.chain(chunks, [END_MARKER]):
            out.write(chunk)
            digest.update(chunk)
        out.flush()
        os.fsync(out.fileno())
    return digest.hexdigest()


def scan_members(file: BinaryIO) -> list[Member]:
    """The members from a file's start, for as long as their headers are exactly those that posegen writes."""
    members: list[Member] = []
    offset = 0
    while True:
        file.seek(offset)
        block = file.read(tarfile.BLOCKSIZE)
        name = block[: tarfile.LENGTH_NAME].partition(b"\0")[0].decode("ascii", "replace")
        if not (name and _OCTAL_SIZE.fullmatch(block, 124, 135)):
            return members
        size = int(block[124:135], 8)
        if block != _tar_header(name, size):
            return members
        members.append(Member(name, offset + tarfile.BLOCKSIZE, size))
        offset = members[-1].end


def listed_members(file: RangedFile) -> list[Member]:
    """The members as the last one lists them, read from the file's end. Empty unless they fill the file exactly."""
    length = max(file.size // _TAIL_SHARE, 8 * tarfile.BLOCKSIZE)
    while True:
        start = max(file.size - length, 0)
        tail = file.read(start, length)
        found = tail.rfind(SUMS.encode() + b"\0")
        if found >= 0:
            break
        if not start or length > _LONGEST_TAIL or not tail.rstrip(b"\0").endswith(b"]}"):
            return []
        length *= 4
    text = tail[found + tarfile.BLOCKSIZE :].rstrip(b"\0")
    members = []
    offset = 0
    try:
        sums = msgspec.json.decode(text, type=Sums)
        for name, size in [*zip(sums.crc32, sums.sizes, strict=True), (SUMS, len(text))]:
            members.append(Member(name, offset + tarfile.BLOCKSIZE, size))
            offset = members[-1].end
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return []
    return members if offset + len(END_MARKER) == file.size and min(sums.sizes, default=0) >= 0 else []


def _between_header_and_sums(header: Path, body: Iterable[bytes], sums: Sums, written: BinaryIO) -> Iterator[bytes]:
    size = header.stat().st_size
    yield _tar_header(HEADER, size)
    crc = 0
    for chunk in read_chunks(header):
        crc = isal_zlib.crc32(chunk, crc)
        yield chunk
    yield bytes(padding(size))
    yield from body
    crc32 = {HEADER: crc} | sums.crc32
    members = scan_members(written)
    written.seek(0, os.SEEK_END)
    sizes = [member.size for member in members] if [member.name for member in members] == list(crc32) else []
    last = io.BytesIO()
    write_member(last, SUMS, msgspec.json.encode(msgspec.structs.replace(sums, crc32=crc32, sizes=sizes)))
    yield last.getvalue()


def _tar_header(name: str, size: int) -> bytes:
    """What `tarfile` writes. It takes ten times as long, so it is asked only where a member needs more than a block."""
    if not (name.isascii() and len(name) <= tarfile.LENGTH_NAME and size < 8**11):
        entry = tarfile.TarInfo(name)
        entry.size = size
        return entry.tobuf()
    padded_name, octal_size = name.encode().ljust(tarfile.LENGTH_NAME, b"\0"), b"%011o" % size
    checksum = _BLANK_SUM + sum(name.encode()) + sum(octal_size) - sum(_BLANK[124:135])
    return b"%b%b%b%b%06o%b" % (padded_name, _BLANK[100:124], octal_size, _BLANK[135:148], checksum, _BLANK[154:])
