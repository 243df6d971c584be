"""A build's claim on a folder, and its scratch space in it. The kernel lifts the claim however the process ends."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from posegen.building.share import Share
from posegen.errors import InputError

WORK = ".work"


@contextmanager
def workspace(folder: Path, share: Share | None) -> Iterator[Path]:
    """An empty folder. A whole build is alone in the dataset's; parts exclude only their twins and whole builds."""
    work, existed = folder / WORK, folder.exists()
    scratch = work / (f"part-{share.index}-of-{share.count}" if share else "all")
    with ExitStack() as locks:
        try:
            locks.enter_context(_locked(work / "lock", (fcntl.LOCK_SH if share else fcntl.LOCK_EX) | fcntl.LOCK_NB))
            locks.enter_context(_locked(scratch.with_suffix(".lock"), fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            raise InputError(f"another build is writing to {folder}. Wait for it, or give another --out.") from None
        try:
            for stale in [scratch] if share else work.iterdir():
                shutil.rmtree(stale, ignore_errors=True)
            scratch.mkdir(exist_ok=True)
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            if not share:
                with suppress(OSError):
                    # Once the main lock has no name, the next build can start.
                    for path in sorted(work.iterdir(), key=lambda path: path.name == "lock"):
                        path.unlink()
                    locks.close()  # NFS keeps a hidden name for an open file.
                    for empty in (work,) if existed else (work, folder):
                        empty.rmdir()


@contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """Parts change the files that they share one at a time."""
    with _locked(folder / WORK / "turn.lock", fcntl.LOCK_EX):
        yield


@contextmanager
def _locked(path: Path, how: int) -> Iterator[None]:
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            fcntl.flock(file, how)
            # Its last holder may have removed it since it was opened here.
            if path.exists() and os.path.samestat(path.stat(), os.fstat(file.fileno())):
                yield
                return
