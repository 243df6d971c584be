"""Reads and writes JSON."""

import json
from contextlib import suppress
from itertools import chain
from typing import Any

from posegen.runtime.limits import MAX_JSON_DEPTH


def to_json(value: Any, indent: int | None = None) -> bytes:
    """Encode a value, with no spaces unless it is indented."""
    return json.dumps(value, indent=indent, separators=(",", ": " if indent else ":")).encode()


def from_json(data: bytes, **options: Any) -> Any:
    """Parse with the standard library, which reads the NaN that Python emits, so that it can be named as a bad pose."""
    with suppress(RecursionError):
        value = json.loads(data, **options)
        containers = data.count(b"[") + data.count(b"{")
        if containers <= MAX_JSON_DEPTH or _is_shallow(value):
            return value
    raise ValueError(f"it is nested more than {MAX_JSON_DEPTH} levels deep, the limit")


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        nested = [node.values() if type(node) is dict else node for node in level if type(node) in (list, dict)]
        if not nested:
            return True
        level = list(chain.from_iterable(nested))
    return False


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a table and refuse a repeated key, which parsers would otherwise let win in silence."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"{key} appears twice")
        table[key] = value
    return table
