"""Keeps many arrays end to end in one of Dr.Jit's, so that one compiled kernel serves every scene."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, TypeVar

import numpy as np

from posegen.geometry.arrays import Array

Key = TypeVar("Key", bound=Hashable)

_KEPT_BYTES = 24 << 20  # With more, what the present scene does not use is dropped.


class Pool(Generic[Key]):
    """The flat arrays that `make` gives for some keys, each made once for as long as it is kept."""

    def __init__(self, upload: Callable[[Array], Any], make: Callable[[Key], Array]) -> None:
        self._upload = upload
        self._make = make
        self._spans: dict[Key, slice] = {}
        self.values = upload(np.zeros(1))

    def starts(self, keys: Iterable[Key]) -> dict[Key, int]:
        """Where in `values` the array of each key begins. Earlier answers no longer hold."""
        wanted = dict.fromkeys(keys)
        if not wanted.keys() <= self._spans.keys():
            old = np.asarray(self.values)
            kept = self._spans if old.nbytes <= _KEPT_BYTES else wanted.keys() & self._spans.keys()
            arrays = {key: old[self._spans[key]] for key in kept}
            arrays |= {key: self._make(key).ravel() for key in wanted if key not in arrays}
            ends = np.cumsum([0, *map(len, arrays.values())]).tolist()
            self._spans = {key: slice(ends[place], ends[place + 1]) for place, key in enumerate(arrays)}
            self.values = self._upload(np.concatenate(list(arrays.values())))
        return {key: self._spans[key].start for key in wanted}
