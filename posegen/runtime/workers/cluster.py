"""Workers that are tasks on a Ray cluster, whose nodes share this machine's files or get copies of them."""

import logging
import os
import re
import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import posegen
from posegen.errors import InputError, PosegenError
from posegen.runtime.workers.mirror import Mirror
from posegen.runtime.workers.worker import ENVIRONMENT, WORKER_NUMBER, R, T, WorkerLost

_CONNECT_SECONDS = 20
# Older Rays blank CUDA_VISIBLE_DEVICES for a task that asks for no GPU, which hides the node's GPUs from EGL too.
_KEEP_GPUS = {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}


class Cluster:
    """A connection to Ray. One that the caller has already made with `ray.init` is used, and left open."""

    def __init__(self, address: str, environment: Mapping[str, str]) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray
        except ImportError:
            raise InputError("--ray needs Ray. In posegen's folder, run `pip install '.[ray]'`.") from None
        self._own = not ray.is_initialized()
        try:
            if self._own:
                if found := re.fullmatch(r"([^:/]+):(\d{1,5})", address):  # Ray itself would try for many minutes.
                    socket.create_connection((found[1], int(found[2])), _CONNECT_SECONDS).close()
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False)
        except (OSError, ValueError, OverflowError, RuntimeError) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise InputError(f'cannot reach Ray at "{address}": {cause}. Start it with `ray start --head`.') from None
        self.cores = max(int(ray.cluster_resources().get("CPU", 0)), 1)
        self.remote = ray.remote(runtime_env={"env_vars": {**ENVIRONMENT, **_KEEP_GPUS, **environment}})(_call)
        self.mirror: Mirror | None = None  # Tasks run in it, or else in this process's working folder.

    def close(self) -> None:
        """Disconnect, unless the caller made the connection."""
        import ray

        if self.mirror:
            self.mirror.remove()
        if self._own:
            ray.shutdown()


class RayWorker:
    """A worker whose tasks run on Ray, which chooses the node for each and repeats those of a node that dies."""

    def __init__(self, number: int, cluster: Cluster) -> None:
        self._number = number
        self._cluster = cluster
        self._abandoned = False

    def run(self, function: Callable[[T], R], task: T) -> R:
        import ray

        folder = self._cluster.mirror or Path.cwd()
        outcome = self._cluster.remote.remote(function, task, folder, self._number, posegen.__version__)
        while not ray.wait([outcome], timeout=0.5)[0]:
            if self._abandoned:
                ray.cancel(outcome, force=True)
                raise WorkerLost("was stopped")
        try:
            result: R = ray.get(outcome)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, PosegenError):
                raise error.cause from None
            raise error.cause from error
        except ray.exceptions.RayError as error:
            raise WorkerLost(f"was lost by Ray ({type(error).__name__})") from None
        return result

    def abandon(self) -> None:
        self._abandoned = True

    def cpu_seconds(self) -> None:
        return None

    def dismiss(self) -> None:
        """Ray owns the processes."""

    close = dismiss


def _call(function: Callable[[Any], Any], task: Any, folder: Path | Mirror, number: int, version: str) -> Any:
    own = posegen.__version__
    if own != version:
        raise InputError(f"the Ray node {os.uname().nodename} has posegen {own}. Install {version} there.")
    os.environ.setdefault(WORKER_NUMBER, str(number))
    try:
        if isinstance(folder, Mirror):
            os.chdir(folder.fetch())
        else:
            os.chdir(folder if os.access(folder, os.X_OK) else "/")  # A dataset in a bucket needs none.
        return function(task)
    except FileNotFoundError as error:
        raise InputError(
            f"the Ray node {os.uname().nodename} cannot see {error.filename}. The working folder, the inputs and the "
            "output must lie on storage that every node mounts at the same path, unless the output is an s3:// URL."
        ) from None
