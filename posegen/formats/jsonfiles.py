"""Reads and writes JSON."""

import json
from contextlib import suppress
from itertools import chain
from typing import Any

from posegen.runtime.limits import MAX_JSON_DEPTH


def to_json(value: Any, indent: int | None = None) -> bytes:
    return json.dumps(value, indent=indent, separators=(",", ": " if indent else ":")).encode()


def from_json(data: bytes, **options: Any) -> Any:
    """The standard parser, which reads the NaN that Python writers emit, so that it can be named as a bad pose."""
    with suppress(RecursionError):
        level = [value := json.loads(data, **options)]
        if data.count(b"[") + data.count(b"{") <= MAX_JSON_DEPTH:
            return value
        for _ in range(MAX_JSON_DEPTH + 1):
            nested = [node.values() if type(node) is dict else node for node in level if type(node) in (list, dict)]
            if not nested:
                return value
            level = list(chain.from_iterable(nested))
    raise ValueError(f"it is nested more than {MAX_JSON_DEPTH} levels deep, the limit")


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A table, for parsers that would otherwise let a repeated key win in silence."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"{key} appears twice")
        table[key] = value
    return table
