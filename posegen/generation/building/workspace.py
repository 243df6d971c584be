"""A build's claim on a folder, and its scratch space in it. The kernel lifts the claim however the process ends."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from posegen.errors import InputError
from posegen.generation.building.parts import ArrayPart
from posegen.runtime.store import store_of

WORK = ".work"


@contextmanager
def workspace(folder: Path, part: ArrayPart | None) -> Iterator[Path]:
    """Claim a dataset's folder, and yield an empty one to work in.

    A whole build excludes every other. A part excludes whole builds, and other runs of the same part.
    """
    work = folder / WORK
    existed = folder.exists()
    scratch = work / (f"part-{part.index}-of-{part.count}" if part else "all")
    store = store_of(folder)
    with ExitStack() as locks:
        try:
            locks.enter_context(store.lock(work / "lock", shared=part is not None, wait=False))
            locks.enter_context(store.lock(scratch.with_suffix(".lock"), wait=False))
        except BlockingIOError:
            raise InputError(f"another build is writing to {folder}. Wait for it, or give another --out.") from None
        try:
            stale = [scratch] if part else list(work.iterdir())
            for path in stale:
                shutil.rmtree(path, ignore_errors=True)
            scratch.mkdir(exist_ok=True)
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            if not part:
                with suppress(OSError):
                    # Once the main lock has no name, the next build can start.
                    for path in sorted(work.iterdir(), key=lambda path: path.name == "lock"):
                        path.unlink()
                    locks.close()  # NFS keeps a hidden name for an open file.
                    work.rmdir()
                    if not existed:
                        folder.rmdir()


@contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """Let parts change their common files one at a time."""
    with store_of(folder).lock(folder / WORK / "turn.lock"):
        yield
