"""Reads ranges of objects in few requests: it keeps what it has fetched, and fetches ahead of a reader in order."""

import io
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from posegen.runtime.buckets import requests
from posegen.runtime.buckets.requests import Address, ObjectInfo, Span

_HELD_BYTES = 96 << 20  # by a process. `verify` reads a shard several times, and a usual one fits.
_HELD_WINDOWS = 512
_LARGEST_WINDOW = 8 << 20
_GROWTH = 4
_STREAM_WINDOW = 16 << 10
_STREAM_GAP = 4 << 20  # A stream that skips less, as from one tar header to the next, is still read in order.
_THREADS = 8


@dataclass(eq=False)
class _Window:
    """A range of an object that has been fetched, or is being fetched."""

    version: tuple[Address, ObjectInfo]
    start: int
    stop: int
    fetched: Future[list[memoryview]]
    place: int = 0  # in `fetched`
    leads_on: bool = False  # whether reading it should start the fetching of the next


class _Cache:
    """The newest windows of a process."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.threads = ThreadPoolExecutor(_THREADS, "posegen-fetch")
        self._windows: deque[_Window] = deque()
        self._bytes = 0
        self._lock = threading.Lock()

    def find(self, version: tuple[Address, ObjectInfo], offset: int) -> _Window | None:
        with self._lock:
            for window in self._windows:
                if window.start <= offset < window.stop and window.version == version:
                    has_failed = window.fetched.done() and window.fetched.exception()
                    return None if has_failed else window
        return None

    def add(self, window: _Window) -> _Window:
        with self._lock:
            self._windows.appendleft(window)
            self._bytes += window.stop - window.start
            while self._bytes > _HELD_BYTES or len(self._windows) > _HELD_WINDOWS:
                oldest = self._windows.pop()
                self._bytes -= oldest.stop - oldest.start
        return window


_cache = _Cache()
os.register_at_fork(after_in_child=_cache.reset)


class BucketFile:
    """One version of an object. It holds nothing open, and can cross to another process."""

    def __init__(self, address: Address, info: ObjectInfo) -> None:
        self.size = info.size
        self._version = address, info
        self._last: Span | None = None  # the window that was read last

    def read(self, offset: int, size: int, around: Span | None = None, gap: int = 0) -> bytes:
        """A range of the object. All of `around` is fetched with it. A read in order may skip `gap` bytes."""
        end = min(offset + size, self.size)
        start, stop = around or (offset, end)
        pieces = []
        while offset < end:
            window = _cache.find(self._version, offset) or self._fetch_missing(start, max(stop, end), gap)
            if window.leads_on:
                window.leads_on = False
                if window.stop < self.size and not _cache.find(self._version, window.stop):
                    self._fetch(
                        window.stop, window.stop + _grown(window.start, window.stop), _cache.threads.submit, True
                    )
            pieces.append(window.fetched.result()[window.place][offset - window.start : end - window.start])
            self._last = window.start, window.stop
            start = offset = window.stop
        return b"".join(pieces)

    def prefetch(self, spans: Sequence[Span]) -> None:
        """Start to fetch ranges that will soon be read."""
        spans = [span for span in spans if not _cache.find(self._version, span[0])]
        if spans:
            address, info = self._version
            fetched = _cache.threads.submit(requests.get_many, address, info.etag, spans)
            for place, span in enumerate(spans):
                _cache.add(_Window(self._version, *span, fetched, place))

    def _fetch_missing(self, start: int, stop: int, gap: int) -> _Window:
        in_order = False
        if self._last and self._last[0] <= start <= self._last[1] + gap:
            in_order = True
            stop = max(stop, start + _grown(*self._last))
        return self._fetch(start, stop, _at_once, in_order and stop - start > _LARGEST_WINDOW // _GROWTH)

    def _fetch(self, start: int, stop: int, submit: Callable[..., Future[Any]], leads_on: bool) -> _Window:
        address, info = self._version
        stop = min(stop, self.size)
        fetched = submit(lambda: [requests.get(address, info.etag, (start, stop))])
        return _cache.add(_Window(self._version, start, stop, fetched, leads_on=leads_on))


def _grown(start: int, stop: int) -> int:
    """The length of the window that follows this one."""
    return min(_GROWTH * (stop - start), _LARGEST_WINDOW)


def _at_once(function: Callable[[], Any]) -> Future[Any]:
    done = Future[Any]()
    done.set_result(function())
    return done


class BucketStream(io.RawIOBase):
    """An object as a stream that can seek."""

    def __init__(self, file: BucketFile) -> None:
        self._file = file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position < 0:
            raise OSError("a seek to before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        start = self._position
        data = self._file.read(start, len(buffer), (start, start + _STREAM_WINDOW), _STREAM_GAP)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
