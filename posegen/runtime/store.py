"""Where datasets are kept: the few things that reading and building need of a file system or a bucket."""

import fcntl
import hashlib
import io
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from posegen.errors import InputError

PathArg = str | os.PathLike[str]

_CHUNK_BYTES = 1 << 20
_S3_SCHEMES = ("s3", "s3a", "s3n")  # The last two are Hadoop's and Spark's.


class RangedFile(Protocol):
    """A file of which ranges are read. Holding nothing open, it can cross to another process."""

    @property
    def size(self) -> int:
        """Its length in bytes."""

    def read(self, offset: int, size: int, around: tuple[int, int] | None = None) -> bytes:
        """A range, shorter than `size` only where the file ends. The bytes from and to `around` may be wanted next."""

    def prefetch(self, spans: Sequence[tuple[int, int]]) -> None:
        """Say from where to where the file will soon be read."""


class Store(ABC):
    """A place that holds datasets. Its paths, as `as_path` makes them, can be listed and read like any `Path`."""

    def list(self, folder: Path, pattern: str) -> list[Path]:
        """What matches a glob pattern in the folder, sorted."""
        return sorted(folder.glob(pattern), key=lambda path: path.parts)

    def size(self, path: Path) -> int:
        """The file's length in bytes."""
        return path.stat().st_size

    def read(self, path: Path, offset: int, size: int) -> bytes:
        """A range of the file. It is shorter than `size` only where the file ends."""
        return self.file(path).read(offset, size)

    def open(self, path: Path) -> io.BufferedReader:
        """The file as a stream that can seek."""
        return path.open("rb")

    def require_access(self, path: Path) -> None:  # noqa: B027 (a file system says so by itself)
        """Raise an error if a path seems not to exist only because it may not be seen."""

    def environment(self) -> dict[str, str]:
        """Variables by which another machine finds this store. They hold no secret."""
        return {}

    @abstractmethod
    def file(self, path: Path) -> RangedFile:
        """The file, for reading many ranges."""

    @abstractmethod
    def publish(self, draft: Path, path: Path) -> None:
        """Move a finished local file to `path`. It appears whole or not at all, and outlasts a power cut."""

    @abstractmethod
    def lock(self, path: Path, *, shared: bool = False, wait: bool = True) -> AbstractContextManager[None]:
        """Hold a lock that does not outlast the process for long. Without `wait`, it may raise `BlockingIOError`."""


@dataclass(frozen=True)
class _LocalFile:
    """A file on a file system, whose kernel does the reading ahead."""

    path: Path

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def read(self, offset: int, size: int, around: tuple[int, int] | None = None) -> bytes:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            return os.pread(descriptor, size, offset)
        finally:
            os.close(descriptor)

    def prefetch(self, spans: Sequence[tuple[int, int]]) -> None:
        pass


class LocalStore(Store):
    """A file system, which may be shared among machines."""

    def file(self, path: Path) -> RangedFile:
        return _LocalFile(path)

    def publish(self, draft: Path, path: Path) -> None:
        draft.replace(path)
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    @contextmanager
    def lock(self, path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        if not wait:
            mode |= fcntl.LOCK_NB
        while True:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a+b") as file:
                fcntl.flock(file, mode)
                # Its last holder may have removed it since it was opened here.
                if path.exists() and os.path.samestat(path.stat(), os.fstat(file.fileno())):
                    yield
                    return


LOCAL = LocalStore()


def store_of(path: PathArg) -> Store:
    """The store that holds a path."""
    if _scheme(path) not in _S3_SCHEMES:
        return LOCAL
    from posegen.runtime.buckets.store import BUCKETS

    return BUCKETS


def as_path(given: PathArg) -> Path:
    """A dataset's path or s3:// URL, as a `Path` that reads from there."""
    scheme = _scheme(given)
    if scheme in _S3_SCHEMES:
        from posegen.runtime.buckets.paths import BucketPath

        return BucketPath.parse(os.fspath(given))
    if scheme and not Path(given).exists():
        raise InputError(f"{scheme}:// is a URL of a kind that posegen does not know. Give a path, or an s3:// URL.")
    return Path(given)


def refuse_url(path: PathArg) -> None:
    """Refuse a URL where only a file system will do."""
    if scheme := _scheme(path):
        raise InputError(
            f"{scheme}:// is a URL, which only a dataset that is read and the --out of `build` can be. "
            "Give a local path, and copy the files yourself."
        )


def copy_file(source: Path, target: Path) -> None:
    """Copy a file of any store to the file system."""
    with target.open("wb") as out:
        out.writelines(read_chunks(source))


def read_chunks(path: Path, offset: int = 0, size: int = 1 << 62) -> Iterator[bytes]:
    """A range of a file, by default all of it, in pieces that fit in memory."""
    with store_of(path).open(path) as file:
        file.seek(offset)
        while chunk := file.read(min(size, _CHUNK_BYTES)):
            size -= len(chunk)
            yield chunk


def sha256_of(path: Path) -> str:
    """The file's SHA-256, or an empty string if it is missing."""
    if not path.is_file():
        return ""
    digest = hashlib.sha256()
    for chunk in read_chunks(path):
        digest.update(chunk)
    return digest.hexdigest()


class LazyFiles(Mapping[str, bytes]):
    """Files by name, each read when it is asked for. Holding nothing open, it can cross to another process."""

    def __init__(self, readers: Mapping[str, Callable[[], bytes]]) -> None:
        self._readers = readers

    def __getitem__(self, name: str) -> bytes:
        return self._readers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


def _scheme(path: PathArg) -> str:
    """Also where `Path` has made s3:/bucket/x of s3://bucket/x."""
    match = re.match(r"\s*([A-Za-z][\w+.:-]+):(/|$)", os.fspath(path))
    return match[1].lower() if match else ""
