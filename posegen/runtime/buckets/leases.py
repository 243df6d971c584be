"""Locks in a bucket. Each holder puts a claim beside the lock's name, and renews it while it lives.

A process holds the lock if a listing made after its own claim shows no rival's. Two that claim at once both withdraw
and try again. No clocks are compared: a claim has lapsed once it has been seen unchanged for long enough.
"""

import hashlib
import logging
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from posegen.errors import StorageError
from posegen.runtime.buckets import requests
from posegen.runtime.buckets.paths import BucketPath

RENEWAL_SECONDS = 4.0
LAPSE_SECONDS = 20.0
_POLL_SECONDS = 0.5

_held: set[BucketPath] = set()  # the claims of this process


@contextmanager
def lease(path: BucketPath, shared: bool, wait: bool) -> Iterator[None]:
    """Hold a lock. Without `wait`, raises `BlockingIOError` as soon as a rival shows a sign of life."""
    kind = "shared" if shared else "sole"
    claim = path.with_name(f"{path.name}@{kind}@{_machine()}@{os.getpid()}@{uuid.uuid4().hex}")
    rivals = _Rivals(claim, wait)
    ended = threading.Event()
    renewing = threading.Thread(target=_renew, args=(claim, ended), daemon=True)
    _held.add(claim)
    try:
        while True:
            if not rivals.remain():
                requests.put(claim.address, b"")
                if not rivals.remain():
                    break
                claim.unlink()
            time.sleep(random.SystemRandom().uniform(0, _POLL_SECONDS))
        renewing.start()
        yield
    finally:
        ended.set()
        _held.discard(claim)
        if renewing.is_alive():
            renewing.join(1)
        with suppress(StorageError, FileNotFoundError):  # It lapses by itself.
            requests.delete(claim.address, requests.BRIEF)


def require_leases(path: BucketPath) -> None:
    """Refuse to write a dataset's file if this process was silent for so long that another took its claim."""
    for claim in list(_held):
        if path.is_relative_to(claim.parent.parent) and not claim.is_file():
            raise StorageError(f"another build has taken {claim.parent.parent} over while this one was held up.")


class _Rivals:
    """Watches the claims that exclude one's own."""

    def __init__(self, claim: BucketPath, wait: bool) -> None:
        self._claim = claim
        self._wait = wait
        self._seen: dict[str, tuple[object, float]] = {}  # each claim's version, and since when

    def remain(self) -> bool:
        """Remove those that have lapsed, and say whether there are others."""
        lock, own_kind, *_ = self._claim.name.split("@")
        found = False
        for other in self._claim.parent.glob(f"{lock}@*@*@*@*"):
            _, kind, machine, pid, *_ = other.name.split("@")
            if other == self._claim or kind == own_kind == "shared":
                continue
            if (machine == _machine() and _has_ended(int(pid), other)) or self._silence(other) > LAPSE_SECONDS:
                other.unlink()
            else:
                found = True
        return found

    def _silence(self, other: BucketPath) -> float:
        if not (self._seen or self._wait):
            logging.getLogger("posegen").warning(
                f"another build has claimed {other.parent.parent}. Waiting {LAPSE_SECONDS:.0f} s for a sign of it."
            )
        version, since = self._seen.setdefault(other.name, (other.object_info(), time.monotonic()))
        if version == other.object_info():
            return time.monotonic() - since
        if not self._wait:
            raise BlockingIOError
        del self._seen[other.name]
        return 0.0


def _renew(claim: BucketPath, ended: threading.Event) -> None:
    while not ended.wait(RENEWAL_SECONDS):
        with suppress(StorageError, FileNotFoundError):  # The build's own next request reports it.
            if claim.is_file() and not ended.is_set():
                requests.put(claim.address, uuid.uuid4().bytes)


def _has_ended(pid: int, claim: BucketPath) -> bool:
    if pid == os.getpid():
        return claim not in _held
    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def _machine() -> str:
    """A name that processes share only if they see each other's ids."""
    signs = [socket.gethostname(), str(os.getuid())]
    with suppress(OSError):
        signs += [Path("/proc/sys/kernel/random/boot_id").read_text(), str(Path("/proc/self/ns/pid").readlink())]
    return hashlib.sha256(repr(signs).encode()).hexdigest()[:16]
