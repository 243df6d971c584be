"""Writes files and folders atomically. `formats.outputs` holds the rule for which files may be replaced."""

import fcntl
import glob
import os
import shutil
import socket
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from posegen.errors import InputError
from posegen.runtime.store import LOCAL, refuse_url, store_of

_DRAFT_SUFFIX = ".posegen-draft"
_LOCK = "lock"


def check_folder(out: Path) -> None:
    """Refuse an output folder that can be neither made nor written into."""
    refuse_url(out)
    existing = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, which is never overwritten. Give a new folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{out} cannot be written: the folder {existing} is read-only. Choose another.")


def write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    """Write a draft, beside the file if that is local, and publish it once it is on the disk."""
    store = store_of(path)
    with nullcontext(path.parent) if store is LOCAL else scratch_folder() as folder:
        draft = folder / f".{path.name}.draft"
        try:
            with draft.open("wb") as out:
                with suppress(OSError):  # There may be no earlier file, or no modes on this file system.
                    shutil.copymode(path, draft)
                out.writelines(chunks)
                out.flush()
                os.fsync(out.fileno())
            store.publish(draft, path)
        finally:
            draft.unlink(missing_ok=True)


def scratch_folder() -> AbstractContextManager[Path]:
    """A temporary folder. Those that killed processes have left are removed."""
    target = Path(tempfile.gettempdir(), "posegen")
    _remove_abandoned_drafts(target)
    return _locked_holder(target)


@contextmanager
def staged(out: Path, *inputs: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the name `out` only if the block succeeds. Its parent is scratch space."""
    check_folder(out)
    target = out.resolve()
    if target.exists() and any(target.iterdir()):
        raise InputError(f"{out} already holds data, which is never overwritten. Give a new folder.")
    if any(target.is_relative_to(path.resolve()) for path in inputs):
        raise InputError(f"{out} lies inside the input. Give a folder outside it.")
    if target.is_mount():
        raise InputError(f"{out} is a mount point, which a finished folder cannot replace. Give a folder inside it.")
    check_folder(target.parent)
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(target)
    with _locked_holder(target) as holder:
        draft = holder / "draft"
        draft.mkdir()
        yield draft
        draft.replace(target)


@contextmanager
def _locked_holder(target: Path) -> Iterator[Path]:
    """A hidden folder beside `target`, with a lock that the kernel lifts however this process ends."""
    while True:
        holder = Path(tempfile.mkdtemp(_host_suffix(), _prefix(target), target.parent))
        try:
            try:
                lock = (holder / _LOCK).open("ab")
            except FileNotFoundError:
                continue  # Another run took it for abandoned before it was locked.
            with lock:
                with suppress(OSError):  # Where the file system has no locks, no draft counts as abandoned.
                    fcntl.flock(lock, fcntl.LOCK_EX)
                if os.fstat(lock.fileno()).st_nlink:
                    yield holder
                    return
        finally:
            shutil.rmtree(holder, ignore_errors=True)


def _remove_abandoned_drafts(target: Path) -> None:
    """Remove the unlocked drafts of this output, and those that this machine left beside it.

    Other machines' drafts of other outputs stay, because some cluster file systems keep locks only within a machine.
    """
    patterns = (f"{glob.escape(_prefix(target))}*{_DRAFT_SUFFIX}", f".*{glob.escape(_host_suffix())}")
    for holder in {holder for pattern in patterns for holder in target.parent.glob(pattern)}:
        with suppress(OSError):
            with (holder / _LOCK).open("ab") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(holder, ignore_errors=True)
            holder.rmdir()  # NFS keeps a hidden name for an open file.


def _prefix(target: Path) -> str:
    return f".{target.name[:40]}@"


def _host_suffix() -> str:
    return f".{socket.gethostname()}{_DRAFT_SUFFIX}"
