"""Reads small numeric arrays from MATLAB files.

SciPy trusts the sizes and type codes in a file, and crashes on wrong ones. So it is given only the variables that are
wanted, once those are checked.
"""

import io
import math
import struct
import zlib
from collections.abc import Collection, Iterator

from posegen.geometry.arrays import Array

MAX_VARIABLE_BYTES = 1 << 20

_HEADER_BYTES = 128
_VERSION_5 = b"\x00\x01IM"  # also of MATLAB's -v6 and -v7, little-endian
_MATRIX = 14
_COMPRESSED = 15
_NUMERIC_CLASSES = range(6, 16)
_COMPLEX = 0x800
_ITEM_BYTES = {1: 1, 2: 1, 3: 2, 4: 2, 5: 4, 6: 4, 7: 4, 9: 8, 12: 8, 13: 8}  # by type code
_NAME_WITHIN = 512  # bytes from a variable's start
_MAX_VARIABLES = 1000


def read_arrays(data: bytes, names: Collection[str]) -> dict[str, Array]:
    """Those of the named variables that the file has, as float64. Raises `ValueError`."""
    from scipy.io import loadmat

    if data[_HEADER_BYTES - 4 : _HEADER_BYTES] != _VERSION_5:
        raise ValueError("it is not a MATLAB file of version 5 to 7. Save it with scipy.io.savemat, or with -v7")
    try:
        variables = dict(_variables(data, names))
        checked = b"".join([b"MATLAB".ljust(_HEADER_BYTES - 4), _VERSION_5, *variables.values()])
        arrays = loadmat(io.BytesIO(checked))
    except (struct.error, zlib.error, TypeError, OSError):
        raise ValueError("the MATLAB file is truncated or damaged") from None
    return {name: arrays[name].astype(float) for name in variables}


def _variables(data: bytes, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
    """The name and the uncompressed element of each wanted variable."""
    at = _HEADER_BYTES
    for _ in range(_MAX_VARIABLES):
        if at >= len(data):
            return
        kind, size = struct.unpack_from("<II", data, at)
        element = data[at : at + 8 + size]
        at += 8 + size
        start = element
        if kind == _COMPRESSED:
            start = zlib.decompressobj().decompress(element[8:], _NAME_WITHIN)
        name = _fields(start[:_NAME_WITHIN], 3)[2][1].decode("latin-1")
        if name not in names:
            continue
        if kind == _COMPRESSED:
            element = zlib.decompressobj().decompress(element[8:], MAX_VARIABLE_BYTES + 1)
        _check(name, element)
        yield name, element
    raise ValueError(f"it has more than {_MAX_VARIABLES} variables, the limit")


def _fields(element: bytes, count: int) -> list[tuple[int, bytes]]:
    """The type code and bytes of a matrix's first fields, which are its flags, shape, name and values."""
    fields = []
    at = 8
    for _ in range(count):
        kind, size = struct.unpack_from("<II", element, at)
        start = at + 8
        at = start + size + -size % 8
        if kind >> 16:  # Up to four bytes lie within the tag, whose first half then holds their number too.
            size, kind = divmod(kind, 1 << 16)
            at = start
            start -= 4
        if start + size > min(at, len(element)):
            raise ValueError("the MATLAB file is truncated or damaged")
        fields.append((kind, element[start : start + size]))
    return fields


def _check(name: str, element: bytes) -> None:
    if len(element) > MAX_VARIABLE_BYTES:
        raise ValueError(f"{name} is larger than {MAX_VARIABLE_BYTES:,} bytes, the limit")
    (_, flags), (_, sides), _, (kind, values) = _fields(element, 4)
    flag, _ = struct.unpack("<II", flags)
    if flag & 0xFF not in _NUMERIC_CLASSES or flag & _COMPLEX or kind not in _ITEM_BYTES:
        raise ValueError(f"{name} is not an array of real numbers")
    shape = struct.unpack(f"<{len(sides) // 4}I", sides)
    is_whole = struct.unpack_from("<II", element) == (_MATRIX, len(element) - 8)
    if not is_whole or math.prod(shape) * _ITEM_BYTES[kind] != len(values):
        raise ValueError(f"{name} is truncated or damaged")
