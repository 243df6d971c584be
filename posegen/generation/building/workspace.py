"""A build's claim on a folder, and its scratch space in it. The kernel lifts the claim however the process ends."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from posegen.errors import InputError
from posegen.generation.building.share import ArrayPart
from posegen.runtime.store import store_of

WORK = ".work"


@contextmanager
def workspace(folder: Path, share: ArrayPart | None) -> Iterator[Path]:
    """An empty folder. A whole build is alone in the dataset's; parts exclude only their twins and whole builds."""
    work, existed = folder / WORK, folder.exists()
    scratch = work / (f"part-{share.index}-of-{share.count}" if share else "all")
    store = store_of(folder)
    with ExitStack() as locks:
        try:
            locks.enter_context(store.lock(work / "lock", shared=share is not None, wait=False))
            locks.enter_context(store.lock(scratch.with_suffix(".lock"), wait=False))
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
    with store_of(folder).lock(folder / WORK / "turn.lock"):
        yield
