"""A worker that is a child process. Each has its own pipe, so one that dies mid-message cannot stall the others."""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

import cloudpickle
import psutil

from posegen.runtime.garbage import collect_rarely
from posegen.runtime.workers.worker import ENVIRONMENT, WORKER_NUMBER, R, T, WorkerLost

_PR_SET_PDEATHSIG = 1
_EXIT_SECONDS = 10


class ProcessWorker:
    """A child process, which lives no longer than the thread that made it."""

    def __init__(self, number: int, environment: Mapping[str, str]) -> None:
        # Ctrl-C reaches the whole process group, and is the parent's to handle. The child inherits this thread's mask.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        own = {WORKER_NUMBER: str(number), "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-Pc", f"from {__name__} import serve; serve({theirs.fileno()}, {os.getpid()})"],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **ENVIRONMENT, **environment, **own},
            )

    def run(self, function: Callable[[T], R], task: T) -> R:
        message = cloudpickle.dumps((function, task))
        try:
            self._pipe.send_bytes(message)
            reply = self._pipe.recv_bytes()
        except (EOFError, OSError):
            self._process.kill()
            status = self._process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"status {status}"
            raise WorkerLost(f"died ({cause})") from None
        result: R
        result, error = pickle.loads(reply)
        if error is not None:
            raise error
        return result

    def abandon(self) -> None:
        self._process.kill()

    def cpu_seconds(self) -> float | None:
        with suppress(psutil.Error):
            times = psutil.Process(self._process.pid).cpu_times()
            return float(times.user + times.system)
        return None

    def dismiss(self) -> None:
        with suppress(OSError):
            self._pipe.send_bytes(b"")

    def close(self) -> None:
        with self._pipe, suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._process.kill()
        self._process.wait()


def serve(descriptor: int, parent: int) -> None:
    """Answer tasks, in the child, until an empty message comes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.set_inheritable(descriptor, False)
    collect_rarely()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    with Connection(descriptor) as pipe, suppress(EOFError, ConnectionError):
        while os.getppid() == parent:
            message = pipe.recv_bytes()
            if not message:
                break
            pipe.send_bytes(_answer(message))


def _answer(message: bytes) -> bytes:
    try:
        function, task = pickle.loads(message)
        return bytes(cloudpickle.dumps((function(task), None)))
    except Exception as error:
        trace = traceback.format_exc()
        error.add_note(f"In a worker:\n{trace}")
        try:
            reply = bytes(cloudpickle.dumps((None, error)))
            pickle.loads(reply)
        except Exception:  # Not every exception survives pickling.
            return pickle.dumps((None, RuntimeError(trace)))
        return reply
