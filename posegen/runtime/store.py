"""Where datasets are kept: the few things that reading and building need of a file system or a bucket."""

import fcntl
import hashlib
import io
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

from posegen.errors import InputError

PathArg = str | os.PathLike[str]

_CHUNK_BYTES = 1 << 20


class Store(Protocol):
    """A place that holds datasets."""

    def list(self, folder: Path, pattern: str) -> list[Path]:
        """What matches a glob pattern in the folder, sorted."""

    def size(self, path: Path) -> int:
        """The file's length in bytes."""

    def read(self, path: Path, offset: int, size: int) -> bytes:
        """A range of the file. It is shorter than `size` only where the file ends."""

    def open(self, path: Path) -> io.BufferedReader:
        """The file as a stream that can seek."""

    def publish(self, draft: Path, path: Path) -> None:
        """Move a finished local file to `path`. It appears whole or not at all, and outlasts a power cut."""

    def lock(self, path: Path, *, shared: bool = False, wait: bool = True) -> AbstractContextManager[None]:
        """Hold a lock that ends with the process at the latest. Without `wait`, it may raise `BlockingIOError`."""


class LocalStore:
    """A file system, which may be shared among machines."""

    def list(self, folder: Path, pattern: str) -> list[Path]:
        return sorted(folder.glob(pattern), key=lambda path: path.parts)

    def size(self, path: Path) -> int:
        return path.stat().st_size

    def read(self, path: Path, offset: int, size: int) -> bytes:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.pread(descriptor, size, offset)
        finally:
            os.close(descriptor)

    def open(self, path: Path) -> io.BufferedReader:
        return path.open("rb")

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
STORES: dict[str, Store] = {"": LOCAL}  # by URL scheme


def store_of(path: PathArg) -> Store:
    """The store that holds a path."""
    return STORES.get(_scheme(path), LOCAL)


def refuse_url(path: PathArg) -> None:
    """Refuse an output such as s3://bucket/x, for which there is no store."""
    scheme = _scheme(path)
    if scheme not in STORES:
        raise InputError(
            f"{scheme}:// is a URL, and posegen writes only to the file system. "
            "Give a local path, and upload the result afterwards."
        )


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
    match = re.match(r"([A-Za-z][\w+.:-]+):(/|$)", os.fspath(path))
    return match[1] if match else ""
