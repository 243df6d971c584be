"""BOP-WebDataset tar files, with posegen's first and last members."""

import hashlib
import io
import itertools
import os
import tarfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
from isal import isal_zlib

from posegen.errors import CorruptData, InputError
from posegen.formats.frame import Frame
from posegen.formats.records import from_json, to_json
from posegen.limits import MAX_MEMBER_BYTES

FORMAT_VERSION = 1
HEADER, SUMS = "__posegen__", "__posegen_sums__"
_ABOUT = "dataset.json"
_BLOCK = tarfile.BLOCKSIZE
END_MARKER = bytes(2 * _BLOCK)
_MAX_HEADER_BYTES = 1 << 20
_ROW = np.dtype([("name", "u4"), ("offset", "i8"), ("size", "u4")])
_ZIP_ENTRY_BYTES = 30  # in front of each file's name


class Sums(msgspec.Struct, omit_defaults=True):
    """The last member: a CRC-32 of every other one, and what the validator measured."""

    crc32: dict[str, int]
    residuals: dict[str, int | float] = {}
    redrawn: list[str] = []  # the keys of the frames that were drawn again, because the driver left a crack


def shard_name(number: int) -> str:
    return f"shard-{number:06d}.tar"


def numbered_shards(folder: Path) -> dict[int, Path]:
    """The files that have a name from `shard_name`, in order."""
    paths = {int(path.stem[6:]): path for path in folder.glob("shard-*.tar") if path.stem[6:].isdecimal()}
    return {number: path for number, path in sorted(paths.items()) if path.name == shard_name(number)}


def write_header(path: Path, about: Mapping[str, Any], models: Iterable[tuple[str, bytes]]) -> Path:
    """The first member: a zip file of the dataset's description and the PLYs that the shard uses."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in itertools.chain([(_ABOUT, to_json(about))], models):
            archive.writestr(zipfile.ZipInfo(name), data)  # A bare ZipInfo has a fixed date.
    return path


def write_member(out: BinaryIO, name: str, data: bytes) -> dict[str, int]:
    """Append a tar member with fixed metadata, and return its checksum."""
    entry = tarfile.TarInfo(name)
    entry.size = len(data)
    out.writelines((entry.tobuf(), data, bytes(-len(data) % _BLOCK)))
    return {name: isal_zlib.crc32(data)}


def write_frame(out: BinaryIO, key: str, members: Mapping[str, bytes]) -> dict[str, int]:
    sums: dict[str, int] = {}
    for name in sorted(members):
        sums |= write_member(out, f"{key}.{name}", members[name])
    return sums


def assemble(path: Path, header: Path | None, body: Iterable[bytes], sums: Sums) -> str:
    """Write a shard, flush it to the disk and return its SHA-256. `sums` is read when `body` has ended."""

    def chunks() -> Iterator[bytes]:
        last, crc = io.BytesIO(), 0
        if header is not None:
            entry = tarfile.TarInfo(HEADER)
            entry.size = header.stat().st_size
            yield entry.tobuf()
            for chunk in file_chunks(header):
                crc = isal_zlib.crc32(chunk, crc)
                yield chunk
            yield bytes(-entry.size % _BLOCK)
        yield from body
        if header is not None:
            write_member(
                last, SUMS, msgspec.json.encode(msgspec.structs.replace(sums, crc32={HEADER: crc} | sums.crc32))
            )
        yield last.getvalue() + END_MARKER

    digest = hashlib.sha256()
    with path.open("wb") as out:
        for chunk in chunks():
            out.write(chunk)
            digest.update(chunk)
        out.flush()
        os.fsync(out.fileno())
    return digest.hexdigest()


def file_chunks(path: Path, offset: int = 0, size: int = 1 << 62) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(offset)
        while chunk := file.read(min(size, 1 << 20)):
            size -= len(chunk)
            yield chunk


class _Members(Mapping[str, bytes]):
    """Byte ranges of a file, read when asked for. Holding no open file, it can cross to another process."""

    def __init__(self, path: Path, ranges: Iterable[tuple[str, tuple[int, int]]] = ()) -> None:
        self.path, self.ranges = path, dict(ranges)

    def __getitem__(self, name: str) -> bytes:
        offset, size = self.ranges[name]
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            return os.pread(descriptor, size, offset)
        finally:
            os.close(descriptor)

    def __contains__(self, name: object) -> bool:
        return name in self.ranges

    def __iter__(self) -> Iterator[str]:
        return iter(self.ranges)

    def __len__(self) -> int:
        return len(self.ranges)


class _Headers(io.BufferedReader):
    """tarfile reads an extended header whole, whatever size it claims."""

    def read(self, size: int | None = -1) -> bytes:
        if not 0 <= (size or 0) <= _MAX_HEADER_BYTES:
            raise ValueError(f"a member's header is larger than {_MAX_HEADER_BYTES:,} bytes")
        return super().read(size)


class Shard:
    """An index of a shard. Damage to its structure is listed in `damage`; what can be read stays readable."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: list[str] = []
        self.extras = _Members(path)
        self._header = tarfile.TarInfo()
        frames: dict[str, dict[str, tuple[int, int]]] = {}
        try:
            self._scan(frames)
        except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
            self.damage.append(f"it is truncated or not a plain tar file ({error})")
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}.") from None
        self.keys = list(frames)
        # In arrays, so that thousands of shards can stay open.
        names: dict[str, int] = {}
        rows = [(names.setdefault(n, len(names)), *span) for ranges in frames.values() for n, span in ranges.items()]
        self._names, self._rows = list(names), np.array(rows, _ROW)
        self._starts = np.cumsum([0, *map(len, frames.values())], dtype=np.uint32)
        if self.is_posegen and not self.damage and not {HEADER, SUMS} <= self.extras.keys():
            self.damage.append(f"{SUMS if HEADER in self.extras else HEADER} is missing")

    @property
    def is_posegen(self) -> bool:
        return HEADER in self.extras or SUMS in self.extras

    @property
    def kinds(self) -> set[str]:
        """The kinds of member that any frame has."""
        return {name.partition(".")[0] for name in self._names}

    def frame(self, index: int) -> Frame:
        index = range(len(self.keys))[index]
        rows = self._rows[self._starts[index] : self._starts[index + 1]].tolist()
        return Frame(self.keys[index], _Members(self.path, ((self._names[n], (at, size)) for n, at, size in rows)))

    @cached_property
    def embedded(self) -> Mapping[str, bytes]:
        """The files in the first member. They are stored uncompressed, so each is a range of the shard."""
        files = _Members(self.path)
        if HEADER not in self.extras:
            return files
        start, size = self.extras.ranges[HEADER]
        try:
            with tarfile.open(self.path, "r:") as tar, zipfile.ZipFile(tar.extractfile(self._header)) as archive:  # type: ignore[arg-type]
                for entry in archive.infolist():
                    offset = entry.header_offset + _ZIP_ENTRY_BYTES + len(entry.filename)
                    if (
                        entry.compress_type
                        or not 0 < offset <= size - entry.file_size
                        or entry.file_size > MAX_MEMBER_BYTES
                    ):
                        raise ValueError(f"{entry.filename} is compressed or does not fit in it")
                    files.ranges[entry.filename] = start + offset, entry.file_size
            version = from_json(files[_ABOUT])["format_version"]
        except (zipfile.BadZipFile, ValueError, LookupError, TypeError, RuntimeError, EOFError, OSError) as error:
            raise CorruptData(f"{HEADER} cannot be read ({error})") from None
        if version != FORMAT_VERSION:
            raise InputError(f"{self.path} has format {version}; this posegen reads {FORMAT_VERSION}. Upgrade posegen.")
        return files

    @property
    def about(self) -> dict[str, Any]:
        return dict(from_json(self.embedded.get(_ABOUT, b"{}")))

    @cached_property
    def sums(self) -> Sums | None:
        try:
            return msgspec.json.decode(self.extras[SUMS], type=Sums) if SUMS in self.extras else None
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            raise CorruptData(f"{SUMS} cannot be read ({error})") from None

    def mismatches(self) -> dict[str, str]:
        """The members that differ from the recorded checksums, each with how."""
        if self.sums is None:
            return {}
        found: dict[str, int] = {}
        for chunk in file_chunks(self.path, *self.extras.ranges.get(HEADER, (0, 0))):
            found[HEADER] = isal_zlib.crc32(chunk, found.get(HEADER, 0))
        for frame in map(self.frame, range(len(self.keys))):
            found |= {f"{frame.key}.{name}": isal_zlib.crc32(data) for name, data in frame.members.items()}
        recorded = self.sums.crc32
        return {
            name: "is missing" if name not in found else "fails its checksum" if name in recorded else "has no checksum"
            for name in recorded | found
            if recorded.get(name) != found.get(name)
        }

    def has_stray_bytes(self) -> bool:
        """Whether the filling between and after the members, which no checksum covers, is other than it was written."""
        ends = [*map(sum, self.extras.ranges.values()), *(self._rows["offset"] + self._rows["size"]).tolist()]
        with self.path.open("rb") as file:
            filling = b"".join(os.pread(file.fileno(), -end % _BLOCK, end) for end in ends)
        return any(filling) or self.path.stat().st_size != max(ends) + -max(ends) % _BLOCK + len(END_MARKER)

    def _scan(self, frames: dict[str, dict[str, tuple[int, int]]]) -> None:
        size, previous = self.path.stat().st_size, None
        with _Headers(io.FileIO(self.path)) as file, tarfile.open(fileobj=file, mode="r:") as archive:
            for entry in archive:
                if entry.name == HEADER:
                    self._header = entry
                if not 0 <= entry.size <= size - entry.offset_data or entry.issparse():
                    raise ValueError(f"{entry.name} does not fit in it")
                if entry.size > MAX_MEMBER_BYTES and entry.name != HEADER:
                    raise ValueError(f"{entry.name} is larger than {MAX_MEMBER_BYTES:,} bytes, the limit")
                key, _, name = entry.name.rpartition("/")[2].partition(".")
                if not entry.isfile() or not key:
                    continue
                if not name:
                    ranges, name = self.extras.ranges, key
                else:
                    if key != previous and key in frames:
                        self.damage.append(f"frame {key} is split or appears twice")
                    ranges, previous = frames.setdefault(key, {}), key
                if name in ranges:
                    self.damage.append(f"{entry.name} appears twice")
                ranges[name] = entry.offset_data, entry.size
            # tarfile stops in silence at a cut between members, or at a damaged header.
            file.seek(archive.offset)
            if file.read(2 * _BLOCK) != END_MARKER:
                raise ValueError("its end marker is missing")
