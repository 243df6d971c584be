"""A build's claim on a folder, which ends however the process does, and its scratch space."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from posegen.errors import InputError
from posegen.generation.building.parts import ArrayPart
from posegen.runtime.staging import scratch_folder
from posegen.runtime.store import LOCAL, store_of

WORK = ".work"


@contextmanager
def workspace(folder: Path, part: ArrayPart | None) -> Iterator[Path]:
    """Claim a dataset's folder, and yield an empty one to work in: inside it, or for a bucket a temporary one.

    A whole build excludes every other. A part excludes whole builds, and other runs of the same part.
    """
    work = folder / WORK
    store = store_of(folder)
    is_new = store is LOCAL and not folder.exists()
    scratch = work / (f"part-{part.index}-of-{part.count}" if part else "all")
    with ExitStack() as locks:
        try:
            locks.enter_context(store.lock(work / "lock", shared=part is not None, wait=False))
            if part:
                locks.enter_context(store.lock(scratch.with_suffix(".lock"), wait=False))
        except BlockingIOError:
            raise InputError(f"another build is writing to {folder}. Wait for it, or give another --out.") from None
        if store is not LOCAL:
            for claim in [] if part else work.glob("*.lock@*"):  # Killed parts have left them.
                claim.unlink()
            yield locks.enter_context(scratch_folder())
            return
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
                    if is_new:
                        folder.rmdir()


@contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """Let parts change their common files one at a time."""
    with store_of(folder).lock(folder / WORK / "turn.lock"):
        yield
