"""Lists and reads the files of a dataset's folder."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from posegen.errors import CorruptData
from posegen.runtime.limits import MAX_MEMBER_BYTES
from posegen.runtime.store import store_of

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")


def read_file(path: Path, limit: int = MAX_MEMBER_BYTES) -> bytes:
    store = store_of(path)
    if not path.is_file() or (size := store.size(path)) > limit:
        raise ValueError(f"it is not a file of at most {limit:,} bytes, the limit")
    return store.read(path, 0, size)


@contextmanager
def decoding(path: Path, limit: int = MAX_MEMBER_BYTES) -> Iterator[bytes]:
    """Yield a file's bytes. An error in reading or decoding them becomes `CorruptData` that names the file."""
    if not path.exists():
        raise CorruptData(f"{path}: it is missing")
    try:
        yield read_file(path, limit)
    except (ValueError, RuntimeError, OverflowError, OSError, SyntaxError, msgspec.MsgspecError) as error:
        raise CorruptData(f"{path}: {error}") from None


def listing(folder: Path) -> list[Path]:
    """What the folder holds, less hidden files such as those that macOS adds. Empty if there is no such folder."""
    return store_of(folder).list(folder, "[!.]*")


def by_stem(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> dict[str, Path]:
    """The folder's files that have one of these suffixes, in either case."""
    return {path.stem: path for path in listing(folder) if path.suffix.lower() in suffixes}


def natural_order(name: str) -> list[tuple[int, str]]:
    """A key by which 9.png sorts before 10.png."""
    return [(int(digits or -1), text) for digits, text in re.findall(r"([0-9]+)|([^0-9]+)", name)]
