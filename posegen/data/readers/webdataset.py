"""Reads BOP-WebDataset tar files, posegen's own among them."""

import io
import tarfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from isal import isal_zlib

from posegen.data.manifest import MANIFEST
from posegen.data.models import find_models
from posegen.data.readers.base import Integrity, Part, Reader
from posegen.data.shards import (
    ABOUT,
    END_MARKER,
    FORMAT_VERSIONS,
    HEADER,
    SUMS,
    Member,
    Sums,
    listed_members,
    padding,
    scan_members,
)
from posegen.data.stored import StoredFrame, shifted_key
from posegen.errors import CorruptData, InputError
from posegen.formats.jsonfiles import from_json
from posegen.runtime.limits import MAX_MEMBER_BYTES
from posegen.runtime.store import LOCAL, LazyFiles, read_chunks, sha256_of, store_of

Ranges = dict[str, tuple[int, int]]  # the offset and size of each member

_MAX_HEADER_BYTES = 1 << 20
_ROW = np.dtype([("name", "u4"), ("offset", "i8"), ("size", "u4")])
_ZIP_ENTRY_BYTES = 30  # in front of each file's name


class Shard(Reader):
    """The index of a tar file."""

    title = "BOP-WebDataset"
    signs = "*.tar shards, such as posegen builds"
    is_folder = False

    def __init__(self, path: Path, camera: str = "") -> None:
        """With `camera`, the frames of a rig's other cameras are left out."""
        self.path = path
        self.damage = []
        self._extras: Ranges = {}
        self._is_listed = False  # whether the index is the last member's, and the headers were not read
        frames: dict[str, Ranges] = {}
        try:
            self._file = store_of(path).file(path)
            listed = [] if store_of(path) is LOCAL else listed_members(self._file)
            self._is_listed = bool(listed)
            self._index(listed or self._scan(), frames)
        except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
            self.damage.append(f"it is truncated or not a plain tar file ({error})")
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}.") from None
        if camera:
            frames = {key: ranges for key, ranges in frames.items() if self._camera_of(ranges) in (camera, None)}
        self.keys = list(frames)

        # The index is kept in arrays, so that thousands of shards can stay open.
        numbers: dict[str, int] = {}
        rows = []
        for ranges in frames.values():
            for name, (offset, size) in ranges.items():
                rows.append((numbers.setdefault(name, len(numbers)), offset, size))
        self._names = list(numbers)
        self._rows = np.array(rows, _ROW)
        self._starts = np.cumsum([0, *map(len, frames.values())], dtype=np.uint32)

        self.kinds = {name.partition(".")[0] for name in self._names}
        self.is_posegen = HEADER in self._extras or SUMS in self._extras
        if self.is_posegen and not self.damage:
            self.damage += [f"{name} is missing" for name in (HEADER, SUMS) if name not in self._extras]

    @classmethod
    def find(cls, folder: Path, depth: int, models: Path | None) -> list[Part]:
        if depth > 1:
            return []
        shards = [path for path in store_of(folder).list(folder, "*.tar") if not path.name.startswith(".")]
        if shards and models is None:
            models = find_models(folder, levels=0 if (folder / MANIFEST).exists() else 1)
        return [Part(cls, path, models) for path in shards]

    @classmethod
    def named(cls, path: Path, models: Path | None) -> Part:
        """The part of a shard that the user has named itself."""
        # A models folder further up may be another dataset's, unless this shard was set aside by a build.
        rejected = path.resolve().parent.name == "rejected"
        return Part(cls, path, models or find_models(path.parent, levels=int(rejected)))

    @classmethod
    def open(cls, part: Part) -> Self:
        shard = cls(part.path, part.sensor.removeprefix("_"))
        shard.keys = [shifted_key(key, part.scene_offset) for key in shard.keys]
        return shard

    @classmethod
    def rig_cameras(cls, part: Part) -> list[str]:
        shard = cls(part.path)
        with suppress(CorruptData):
            if shard.keys and (rig := shard.frame(0).rig):
                return rig.cameras
        return []

    @classmethod
    def weight(cls, part: Part) -> int:
        return store_of(part.path).size(part.path)

    def frame(self, index: int) -> StoredFrame:
        return StoredFrame.from_members(self.keys[index], self._files(self._ranges(index), together=True))

    def prefetch(self, indices: Sequence[int]) -> None:
        self._file.prefetch([_span(self._ranges(index)) for index in indices if index < len(self.keys)])

    @property
    def extras(self) -> Mapping[str, bytes]:
        """The members that belong to no frame."""
        return self._files(self._extras)

    @cached_property
    def embedded(self) -> Mapping[str, bytes]:
        """The files in the first member. They are stored uncompressed, so each is a range of the shard."""
        if HEADER not in self._extras:
            return {}
        try:
            files = self._files(self._embedded_ranges())
            version = from_json(files[ABOUT])["format_version"]
        except (zipfile.BadZipFile, ValueError, LookupError, TypeError, RuntimeError, EOFError, OSError) as error:
            raise CorruptData(f"{HEADER} cannot be read ({error})") from None
        if version not in FORMAT_VERSIONS:
            latest = FORMAT_VERSIONS[-1]
            raise InputError(f"{self.path} has format {version}; this posegen reads up to {latest}. Upgrade posegen.")
        return files

    @property
    def about(self) -> dict[str, Any]:
        """The dataset's description. Empty in other people's shards."""
        return dict(from_json(self.embedded.get(ABOUT, b"{}")))

    @cached_property
    def sums(self) -> Sums | None:
        if SUMS not in self._extras:
            return None
        try:
            return msgspec.json.decode(self.extras[SUMS], type=Sums)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            raise CorruptData(f"{SUMS} cannot be read ({error})") from None

    def check_integrity(self) -> Integrity:
        integrity = Integrity(sha256=sha256_of(self.path))
        if self._has_wrong_headers():
            integrity.damage.append(f"its tar headers differ from what {SUMS} lists")
        try:
            integrity.mismatches = self.mismatches()
        except CorruptData as error:
            integrity.damage.append(str(error))
        return integrity

    def mismatches(self) -> dict[str, str]:
        """The members that differ from the recorded checksums, each with how."""
        if self.sums is None:
            return {}
        found: dict[str, int] = {}
        for chunk in read_chunks(self.path, *self._extras.get(HEADER, (0, 0))):
            found[HEADER] = isal_zlib.crc32(chunk, found.get(HEADER, 0))
        for frame in map(self.frame, range(len(self.keys))):
            found |= {f"{frame.key}.{name}": isal_zlib.crc32(data) for name, data in frame.members.items()}
        recorded = self.sums.crc32
        mismatches = {}
        for name in recorded | found:
            if name not in found:
                mismatches[name] = "is missing"
            elif name not in recorded:
                mismatches[name] = "has no checksum"
            elif recorded[name] != found[name]:
                mismatches[name] = "fails its checksum"
        return mismatches

    def has_stray_bytes(self) -> bool:
        """Whether the filling between and after the members, which no checksum covers, is other than it was written."""
        ends = [offset + size for offset, size in self._extras.values()]
        ends += (self._rows["offset"] + self._rows["size"]).tolist()
        if any(any(self._file.read(end, padding(end))) for end in ends):
            return True
        if self._has_wrong_headers():
            return True
        return self._file.size != max(ends) + padding(max(ends)) + len(END_MARKER)

    def _has_wrong_headers(self) -> bool:
        if not self._is_listed:
            return False
        with self.path.open("rb") as file:
            return scan_members(file) != listed_members(self._file)

    def _ranges(self, index: int) -> Ranges:
        index = range(len(self.keys))[index]
        rows = self._rows[self._starts[index] : self._starts[index + 1]].tolist()
        return {self._names[number]: (offset, size) for number, offset, size in rows}

    def _files(self, ranges: Ranges, together: bool = False) -> LazyFiles:
        around = _span(ranges) if together else None
        return LazyFiles({name: partial(self._file.read, *place, around) for name, place in ranges.items()})

    def _camera_of(self, ranges: Ranges) -> str | None:
        """A frame's camera in its rig. One whose meta.json is damaged has none, and is reported when it is read."""
        with suppress(CorruptData):
            if rig := StoredFrame.from_members("", self._files(ranges)).rig:
                return rig.camera
        return None

    def _embedded_ranges(self) -> Ranges:
        start, size = self._extras[HEADER]
        member = tarfile.TarInfo(HEADER)
        member.offset_data = start
        member.size = size
        with self.path.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as tar:
            entries = zipfile.ZipFile(tar.extractfile(member)).infolist()  # type: ignore[arg-type]
        ranges = {}
        for entry in entries:
            offset = entry.header_offset + _ZIP_ENTRY_BYTES + len(entry.filename)
            fits = 0 < offset <= size - entry.file_size and entry.file_size <= MAX_MEMBER_BYTES
            if entry.compress_type or not fits:
                raise ValueError(f"{entry.filename} is compressed or does not fit in it")
            ranges[entry.filename] = start + offset, entry.file_size
        return ranges

    def _index(self, members: Iterable[Member], frames: dict[str, Ranges]) -> None:
        length = self._file.size
        previous = None
        for path, offset, size in members:
            if not 0 <= size <= length - offset:
                raise ValueError(f"{path} does not fit in it")
            if size > MAX_MEMBER_BYTES and path != HEADER:
                raise ValueError(f"{path} is larger than {MAX_MEMBER_BYTES:,} bytes, the limit")
            key, _, name = path.rpartition("/")[2].partition(".")
            if not key:
                continue
            if name:
                if key != previous and key in frames:
                    self.damage.append(f"frame {key} is split or appears twice")
                ranges = frames.setdefault(key, {})
                previous = key
            else:
                ranges = self._extras
                name = key
            if name in ranges:
                self.damage.append(f"{path} appears twice")
            ranges[name] = offset, size

    def _scan(self) -> Iterator[Member]:
        """Read the headers: posegen's own directly, and from the first other one on through tarfile, which is slow."""
        with _BoundedReader(self.path.open("rb")) as file:
            own = scan_members(file)
            yield from own
            file.seek(own[-1].end if own else 0)
            with tarfile.open(fileobj=file, mode="r:") as archive:
                for entry in archive:
                    if entry.size < 0 or entry.issparse():
                        raise ValueError(f"{entry.name} does not fit in it")
                    if entry.isfile():
                        yield Member(entry.name, entry.offset_data, entry.size)
                # tarfile stops in silence at a cut between members, or at a damaged header.
                file.seek(archive.offset)
            if file.read(len(END_MARKER)) != END_MARKER:
                raise ValueError("its end marker is missing")


def _span(ranges: Ranges) -> tuple[int, int]:
    """From the header of a frame's first member to the one after its last."""
    end = max(offset + size for offset, size in ranges.values())
    return min(ranges.values())[0] - tarfile.BLOCKSIZE, end + padding(end)


def read_about(path: Path) -> Any:
    """The description in a shard's first member, or `None`, without the cost of indexing the shard."""
    with _BoundedReader(store_of(path).open(path)) as file, tarfile.open(fileobj=file, mode="r:") as tar:
        first = tar.next()
        if first is None or first.name != HEADER or not first.isfile():
            return None
        archive = zipfile.ZipFile(tar.extractfile(first))  # type: ignore[arg-type]
        entry = archive.getinfo(ABOUT)
        return None if entry.compress_type or entry.flag_bits else from_json(archive.read(entry))


class _BoundedReader(io.BufferedReader):
    """Refuses long reads, since tarfile reads an extended header whole, whatever size it claims."""

    def read(self, size: int | None = -1) -> bytes:
        if not 0 <= (size or 0) <= _MAX_HEADER_BYTES:
            raise ValueError(f"a member's header is larger than {_MAX_HEADER_BYTES:,} bytes")
        return super().read(size)
