"""Silences MuJoCo's warnings while posegen simulates, and at no other time."""

import threading
from typing import Any

import mujoco


class _Quiet:
    """MuJoCo prints warnings and writes MUJOCO_LOG.TXT, where posegen reads `data.warning` instead.

    The handler belongs to the whole process, so the last thread to leave puts the user's own back.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depth = 0
        self._handler: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._depth:
                self._handler = mujoco.get_mju_user_warning()
                mujoco.set_mju_user_warning(_ignore)
            self._depth += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                mujoco.set_mju_user_warning(self._handler)


def _ignore(message: str) -> None:
    pass


quiet = _Quiet()
