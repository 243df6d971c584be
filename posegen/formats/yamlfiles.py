"""Reads large YAML tables of numbers, such as LINEMOD's gt.yml.

The values are put together from the parser's events. That constructs no object, is several times as fast as PyYAML's
loaders, and reads 1e-05 as a number, which they do not.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from posegen.formats.jsonfiles import unique_keys
from posegen.runtime.limits import MAX_JSON_DEPTH

MAX_YAML_BYTES = 256 << 20

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_VALUES_PER_BYTE = 10  # Aliases of aliases could stand for any number.
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_WORDS_FOR_NUMBERS = {".nan": float("nan"), ".inf": float("inf"), "-.inf": -float("inf")}


def from_yaml(data: bytes) -> Any:
    """The first document, as tables, lists, numbers and text. Raises `ValueError`."""
    if len(data) > MAX_YAML_BYTES:
        raise ValueError(f"it is larger than {MAX_YAML_BYTES:,} bytes, the limit")
    try:
        events = yaml.parse(data, _LOADER)
        for event in events:
            if isinstance(event, yaml.NodeEvent):
                return _Builder(events, _VALUES_PER_BYTE * len(data)).value(event, 0)
    except (yaml.YAMLError, TypeError) as error:
        raise ValueError(" ".join(str(error).replace('in "<byte string>",', "at").split())) from None
    return None


class _Builder:
    """Makes values of events, and counts them."""

    def __init__(self, events: Iterator[Any], limit: int) -> None:
        self._events = events
        self._limit = limit
        self._count = 0
        self._anchors: dict[str, tuple[Any, int]] = {}  # each value, and how many it holds

    def value(self, event: Any, depth: int) -> Any:
        """The value that starts with this event."""
        if isinstance(event, yaml.AliasEvent):
            return self._repeated(event.anchor)
        if event.tag and "python/object" in event.tag:
            line = event.start_mark.line + 1
            raise ValueError(f"line {line} holds a Python object, which is never loaded. Write lists, with .tolist()")
        before = self._count
        self._count += 1
        value = _scalar(event) if isinstance(event, yaml.ScalarEvent) else self._collection(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - before
        return value

    def _collection(self, start: Any, depth: int) -> Any:
        if depth >= MAX_JSON_DEPTH:
            raise ValueError(f"it is nested more than {MAX_JSON_DEPTH} levels deep, the limit")
        items = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            items.append(self.value(event, depth + 1))
        if isinstance(start, yaml.SequenceStartEvent):
            return items
        return unique_keys(list(zip(items[::2], items[1::2], strict=True)))

    def _repeated(self, anchor: str) -> Any:
        if anchor not in self._anchors:
            raise ValueError(f"the alias *{anchor} has no anchor before it")
        value, count = self._anchors[anchor]
        self._count += count
        if self._count > self._limit:
            raise ValueError(f"its aliases stand for more than {self._limit:,} values, the limit")
        return value


def _scalar(event: Any) -> Any:
    text = event.value
    if event.style:  # It is quoted.
        return text
    with suppress(ValueError):
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    return (_WORDS | _WORDS_FOR_NUMBERS).get(text.lower(), text)
