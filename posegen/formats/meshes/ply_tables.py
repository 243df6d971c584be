"""Parses any PLY file into columns. Unlike trimesh's parser, it takes binary lists of unequal lengths."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from posegen.formats.meshes.polygons import positions_in_runs
from posegen.formats.meshes.reading import require_few_faces
from posegen.geometry.arrays import Array

_ALIASES = {"char": "i1", "uchar": "u1", "int": "i4", "uint": "u4", "float": "f4"}  # NumPy knows the other names.
_TRUNCATED = "it is truncated: it holds less than its header promises"


@dataclass(frozen=True)
class _Property:
    """One column of an element. A list has a `length_type` too."""

    name: str
    type: np.dtype[Any]
    length_type: np.dtype[Any] | None


@dataclass
class Element:
    """A table, such as the vertices. A list's values come row after row, with their number in `lengths`."""

    rows: int
    properties: list[_Property] = field(default_factory=list)
    values: dict[str, Array] = field(default_factory=dict)
    lengths: dict[str, Array] = field(default_factory=dict)

    def columns(self, *spellings: str) -> Array | None:
        """The first of these sets of names, such as "x y z", that the element has."""
        for names in map(str.split, spellings):
            if all(name in self.values and name not in self.lengths for name in names):
                return np.column_stack([self.values[name] for name in names])
        return None


class _TextBody:
    """The numbers of a text file, one row to a line. Positions count numbers."""

    def __init__(self, data: bytes) -> None:
        words = np.array([len(line.split()) for line in data.splitlines()], np.int64)
        self._edges = np.append(0, np.cumsum(words[words > 0]))
        self._numbers = np.fromstring(data, sep=" ")

    def width(self, kind: np.dtype[Any]) -> int:
        return 1

    def take(self, positions: Array, kind: np.dtype[Any]) -> Array:
        return np.asarray(self._numbers[positions].astype(kind))

    def next_rows(self, element: Element) -> Array:
        edges = self._edges[: element.rows + 1]
        self._edges = self._edges[element.rows :]
        if len(edges) <= element.rows:
            raise ValueError(_TRUNCATED)
        return np.asarray(edges)


class _BinaryBody:
    """The bytes of a binary file. Positions count bytes."""

    def __init__(self, data: bytes, big_endian: bool) -> None:
        self._data = data
        self._order: Literal["big", "little"] = "big" if big_endian else "little"
        self.position = 0

    def width(self, kind: np.dtype[Any]) -> int:
        return kind.itemsize

    def take(self, positions: Array, kind: np.dtype[Any]) -> Array:
        stored = kind.newbyteorder(self._order)
        at_every_byte: Array = np.ndarray((len(self._data) - kind.itemsize + 1,), stored, self._data, strides=(1,))
        return np.asarray(at_every_byte[positions].astype(kind))

    def next_rows(self, element: Element) -> Array:
        """Where each row starts, and the last one ends. Most files have rows of one length, which is tried first."""
        if element.rows > len(self._data):
            raise ValueError(_TRUNCATED)
        edges = self.position + np.diff(self._walk(element, 1))[0] * np.arange(element.rows + 1)
        if edges[-1] > len(self._data) or not self._are_alike(element, edges[:-1]):
            edges = self._walk(element, element.rows)
        self.position = int(edges[-1])
        return np.asarray(edges)

    def _are_alike(self, element: Element, positions: Array) -> bool:
        for column in element.properties:
            length = 1
            if column.length_type is not None:
                lengths = self.take(positions, column.length_type)
                if np.ptp(lengths):
                    return False
                length = int(lengths[0])
                positions = positions + column.length_type.itemsize
            positions = positions + length * column.type.itemsize
        return True

    def _walk(self, element: Element, rows: int) -> Array:
        sizes = [(getattr(column.length_type, "itemsize", 0), column.type.itemsize) for column in element.properties]
        position = self.position
        edges = [position]
        for _ in range(rows):
            for prefix, size in sizes:
                if prefix:
                    size = prefix + size * int.from_bytes(self._data[position : position + prefix], self._order)
                position += size
            if position > len(self._data):
                raise ValueError(_TRUNCATED)
            edges.append(position)
        return np.array(edges)


def read_tables(data: bytes) -> tuple[dict[str, Element], list[str]]:
    """The elements by name, and the header's comments."""
    end = re.search(rb"^end_header[ \t\r]*\n", data, re.MULTILINE)
    if data.lstrip()[:3].lower() != b"ply" or end is None:
        raise ValueError("it is truncated, or has no PLY header")
    header = data[: end.start()].decode(errors="replace").splitlines()
    elements = _parse_header(header)
    require_few_faces(elements.get("face", Element(0)).rows)
    encoding = " ".join(line for line in header if line.startswith("format")).lower()
    rest = data[end.end() :]
    body = _TextBody(rest) if "ascii" in encoding else _BinaryBody(rest, big_endian="big" in encoding)
    for element in elements.values():
        if element.rows and element.properties:
            _fill(element, body)
    if isinstance(body, _BinaryBody) and rest[body.position :].strip():
        raise ValueError("it holds more than its header promises")
    return elements, [line.removeprefix("comment").strip() for line in header if line.startswith("comment")]


def _parse_header(lines: list[str]) -> dict[str, Element]:
    elements: dict[str, Element] = {}
    for line in lines:
        match line.split():
            case ["element", name, rows] if rows.isdecimal():
                element = elements[name] = Element(int(rows))
            case ["property", "list", length_type, kind, name] if elements:
                element.properties.append(_Property(name, _type(kind), _type(length_type)))
            case ["property", kind, name] if elements:
                element.properties.append(_Property(name, _type(kind), None))
            case ["element" | "property", *_]:
                raise ValueError(f'its header has a malformed line, "{line}"')
    return elements


def _type(name: str) -> np.dtype[Any]:
    if not re.fullmatch(r"u?(char|short|int\d*)|float\d*|double", name):
        raise ValueError(f'its header has an unknown type, "{name}"')
    return np.dtype(_ALIASES.get(name, name))


def _fill(element: Element, body: _TextBody | _BinaryBody) -> None:
    edges = body.next_rows(element)
    positions = edges[:-1]
    for column in element.properties:
        width = body.width(column.type)
        if (positions >= edges[1:]).any():
            raise ValueError(_TRUNCATED)
        if column.length_type is None:
            element.values[column.name] = body.take(positions, column.type)
            positions = positions + width
            continue
        lengths = body.take(positions, column.length_type).astype(np.int64)
        starts = positions + body.width(column.length_type)
        positions = starts + lengths * width
        if (positions > edges[1:]).any() or (lengths < 0).any():
            raise ValueError(_TRUNCATED)
        value_positions = np.repeat(starts, lengths) + positions_in_runs(lengths) * width
        element.values[column.name] = body.take(value_positions, column.type)
        element.lengths[column.name] = lengths
