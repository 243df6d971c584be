"""Lets work be saved after Ctrl-C, however often that is pressed."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interrupted_once() -> Iterator[None]:
    """The block's first interruption raises `KeyboardInterrupt` as usual. Later ones are dropped until it ends."""
    numbers = []
    if threading.current_thread() is threading.main_thread():
        numbers = [each for each in signal.valid_signals() if signal.getsignal(each) is signal.default_int_handler]
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        if not interrupted:
            interrupted = True
            raise KeyboardInterrupt

    try:
        for number in numbers:
            signal.signal(number, interrupt)
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)
