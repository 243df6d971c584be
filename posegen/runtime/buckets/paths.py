"""A `Path` for s3://bucket/key, so that the code which reads folders reads buckets too."""

import errno
import fnmatch
import importlib.util
import io
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PosixPath
from typing import Any, Self

from posegen.errors import InputError
from posegen.runtime.buckets import requests
from posegen.runtime.buckets.reading import BucketFile, BucketStream
from posegen.runtime.buckets.requests import AccessDenied, Address, ObjectInfo


class BucketPath(PosixPath):
    """Its parts are "s3:", the bucket and those of the key. A folder exists as long as something lies in it.

    A path that comes from a listing keeps what the listing said of it, as `os.DirEntry` does.
    Many keys are confined to one prefix, and readers look above a dataset for its models. So what a key may neither
    get nor list does not exist, though reading or listing it is an error.
    """

    _listed: ObjectInfo | None = None
    _is_listed = False

    @classmethod
    def parse(cls, url: str) -> Self:
        """Check a user's URL. No message repeats it, since it may hold a key."""
        bucket, _, key = url.rstrip("\r\n").partition(":")[2].lstrip("/").partition("/")
        if not re.fullmatch(r"\w[\w.-]*", bucket, re.ASCII) or re.search(r"\?.*=", key) or not key.isprintable():
            raise InputError(
                "an S3 URL is written s3://bucket/prefix, with no keys, port or query. Give those in "
                "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
            )
        if not all(map(importlib.util.find_spec, ("obstore", "botocore"))):
            raise InputError("s3:// needs the extra `cloud`. In posegen's folder, run `pip install '.[cloud]'`.")
        return cls("s3:", bucket, key.lstrip("/")).resolve()

    def __str__(self) -> str:
        if self.parts[:1] == ("s3:",):
            return "s3://" + "/".join(self.parts[1:])
        return super().__str__()

    @property
    def address(self) -> Address:
        return Address(self.parts[1], "/".join(self.parts[2:]))

    @property
    def parent(self) -> Self:
        return super().parent if len(self.parts) > 2 else self

    @property
    def parents(self) -> tuple[Self, ...]:
        return tuple(type(self)(*self.parts[:length]) for length in range(len(self.parts) - 1, 1, -1))

    def absolute(self) -> Self:
        return self

    def resolve(self, strict: bool = False) -> Self:
        return type(self)(*self.parts[:2], posixpath.normpath("/" + "/".join(self.parts[2:])).lstrip("/"))

    def object_info(self) -> ObjectInfo | None:
        """The object's size and version, or `None` if this is no object."""
        if self._is_listed:
            return self._listed
        with suppress(FileNotFoundError):
            if self.address.key:
                return requests.head(self.address)
        return None

    def is_file(self, **_: Any) -> bool:
        try:
            return self.object_info() is not None
        except AccessDenied:
            if self.parent._visible_children().get(self.name):
                raise
        return False

    def is_dir(self, **_: Any) -> bool:
        if self._is_listed:
            return self._listed is None
        return bool(self._visible_children()) or not self.address.key

    def exists(self, **_: Any) -> bool:
        return self.is_file() or self.is_dir()

    def is_symlink(self) -> bool:
        return False

    def stat(self, **_: Any) -> os.stat_result:
        """Of objects only."""
        size, modified, _etag = self._required_info()
        times = {"st_mtime": modified, "st_mtime_ns": int(modified * 1e9)}
        return os.stat_result((stat.S_IFREG | 0o444, 0, 0, 1, 0, 0, size, 0, int(modified), 0), times)

    def iterdir(self) -> Iterator[Self]:  # type: ignore[override]
        for name, info in requests.children(self.address).items():
            child = self / name
            child._listed = info
            child._is_listed = True
            yield child

    def glob(self, pattern: Any, **_: Any) -> Iterator[Self]:  # type: ignore[override]
        """As `Path.glob`, without `**`."""
        first, slash, rest = pattern.partition("/")
        for child in self.iterdir():
            if fnmatch.fnmatchcase(child.name, first) and (not slash or child.is_dir()):
                yield from child.glob(rest) if rest else [child]

    def file(self) -> BucketFile:
        """The object, for reading ranges of it."""
        return BucketFile(self.address, self._required_info())

    def open(self, mode: str = "r", buffering: int = -1, *arguments: Any, **options: Any) -> Any:
        if mode not in ("r", "rb"):
            raise OSError(errno.EROFS, "only `build` writes to a bucket", str(self))
        stream = io.BufferedReader(BucketStream(self.file()))
        return stream if mode == "rb" else io.TextIOWrapper(stream, *arguments, **options)

    def read_bytes(self) -> bytes:
        file = self.file()
        return file.read(0, file.size)

    def mkdir(self, *arguments: Any, **options: Any) -> None:
        """A bucket has no folders to make."""

    def unlink(self, missing_ok: bool = False) -> None:
        requests.delete(self.address)

    def _visible_children(self) -> dict[str, ObjectInfo | None]:
        with suppress(AccessDenied):
            return requests.children(self.address)
        return {}

    def _required_info(self) -> ObjectInfo:
        info = self.object_info()
        if info is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))
        return info
