"""Prepares the place for an output, and writes a file or folder whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from posegen.errors import InputError


def make_room(out: Path) -> None:
    """Makes the folder for a file, or fails before any work is done."""
    out.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.parent, os.W_OK):
        raise InputError(f"cannot write into {out.parent}. Give another --out.")


def write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as out:
            out.writelines(chunks)
            out.flush()
            os.fsync(out.fileno())
        rename_durably(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def rename_durably(draft: Path, path: Path) -> None:
    """Give a file that is already on the disk a name that outlasts a power cut."""
    draft.replace(path)
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def staged(out: Path, *inputs: Path) -> Iterator[Path]:
    """A hidden folder beside `out` that takes its name only if the block succeeds."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already holds data, which is never overwritten. Give a new folder.")
    if any(out.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise InputError(f"{out} lies inside the input. Give a folder outside it.")
    out.parent.mkdir(parents=True, exist_ok=True)
    holder = Path(tempfile.mkdtemp(prefix=f".{out.resolve().name}.", dir=out.resolve().parent))
    try:
        (draft := holder / "draft").mkdir()
        yield draft
        draft.replace(out.resolve())
    finally:
        shutil.rmtree(holder, ignore_errors=True)
