"""Copies files to the nodes of a Ray cluster that share no disk, through Ray's object store."""

import fcntl
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from posegen.runtime.store import read_chunks

_REMOVAL_SECONDS = 10


def mirrored(path: Path) -> Path:
    """Where a task finds the copy of a file: below its working folder, as the original lies below the root."""
    return Path(os.path.abspath(path)).relative_to("/")  # noqa: PTH100 (links keep their names)


class Mirror:
    """Files that each node fetches once, when it gets its first task."""

    def __init__(self, files: Iterable[Path]) -> None:
        import ray

        self._name = f"posegen-inputs-{uuid.uuid4().hex}"
        originals = {mirrored(file): file for file in files}
        self._listing = ray.put({name: list(map(ray.put, read_chunks(file))) for name, file in originals.items()})

    def fetch(self) -> Path:
        """On a node, the folder of the copies."""
        import ray

        folder = Path(tempfile.gettempdir(), self._name)
        folder.mkdir(0o700, exist_ok=True)
        with (folder / "lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "whole").exists():
                for name, chunks in ray.get(self._listing).items():
                    copy = folder / "draft" / name
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    with copy.open("wb") as out:
                        out.writelines(map(ray.get, chunks))
                (folder / "draft").rename(folder / "whole")
        return folder / "whole"

    def remove(self) -> None:
        """Remove the copies from the nodes that still answer."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        with suppress(ray.exceptions.RayError):
            nodes = [NodeAffinitySchedulingStrategy(node["NodeID"], False) for node in ray.nodes() if node["Alive"]]
            removal = ray.remote(num_cpus=0)(_remove)
            tasks = [removal.options(scheduling_strategy=node).remote(self._name) for node in nodes]
            ray.wait(tasks, num_returns=len(tasks), timeout=_REMOVAL_SECONDS)


def _remove(name: str) -> None:
    shutil.rmtree(Path(tempfile.gettempdir(), name), ignore_errors=True)
