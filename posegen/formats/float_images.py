"""Reads image files of any depth through OpenImageIO, a band of rows at a time, so that huge ones fit in memory."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from posegen.geometry.arrays import Array
from posegen.runtime.limits import MAX_PANORAMA_SIDE

_BAND_ROWS = 32
_DWAB_ROWS = 256  # that this compression of EXR packs together
_MAX_BAND_VALUES = 1 << 26
_BRIGHTEST = 1e20


@cache
def library() -> Any:
    """OpenImageIO, which starts no threads and prints nothing."""
    import OpenImageIO

    OpenImageIO.attribute("threads", 1)
    OpenImageIO.attribute("exr_threads", -1)
    OpenImageIO.attribute("openexr:core", 1)
    OpenImageIO.attribute("oiio:print_uncaught_errors", 0)
    return OpenImageIO


@contextmanager
def opened(path: Path, max_side: int = MAX_PANORAMA_SIDE) -> Iterator[Any]:
    """An `ImageInput` whose header has been read and checked. Raises `ValueError`."""
    options = library().ImageSpec()
    options.attribute("oiio:UnassociatedAlpha", 1)
    file = library().ImageInput.open(str(path), options)
    if file is None:
        raise ValueError("it is damaged, or is not an image")
    try:
        spec = file.spec()
        if not (0 < spec.width <= max_side and 0 < spec.height <= max_side):
            raise ValueError(f"it claims {spec.width}x{spec.height} pixels, and the limit is {max_side} a side")
        if spec.deep or spec.depth > 1 or spec.width * _band_rows(spec) * spec.nchannels > _MAX_BAND_VALUES:
            raise ValueError("it is a deep image, or has too many channels or too large tiles")
        yield file
    finally:
        file.close()


def bands(file: Any, channels: range, first_row: int = 0) -> Iterator[tuple[int, Array]]:
    """The top of each band from the one that holds `first_row`, and its (rows, W, channels) float32."""
    spec = file.spec()
    step = _band_rows(spec)
    for top in range(first_row // step * step, spec.height, step):
        rows = spec.y + top, spec.y + min(top + step, spec.height)
        if spec.tile_width:
            band = file.read_tiles(
                0, 0, spec.x, spec.x + spec.width, *rows, 0, 1, channels.start, channels.stop, "float"
            )
        else:
            band = file.read_scanlines(0, 0, *rows, 0, channels.start, channels.stop, "float")
        if band is None:
            raise ValueError("it is truncated or damaged")
        yield top, band.reshape(-1, spec.width, len(channels))


def require_end(path: Path, file: Any) -> None:
    """Raise `ValueError` if an open file lacks its end, as after a download that broke off. Most need no decoding."""
    spec = file.spec()
    if file.format_name() != "hdr":
        next(bands(file, range(1), spec.height - 1))
    elif not _ends_with_row(path, spec.width):
        for _ in bands(file, range(1)):
            pass


def _ends_with_row(path: Path, width: int) -> bool:
    """Whether a Radiance file ends with a whole run-length encoded row. Its rows have no index to seek by."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 8 * width - 4, 0))
        tail = file.read()
    _, marker, row = tail.rpartition(b"\2\2" + width.to_bytes(2))
    position = values = 0
    while position < len(row):
        code = row[position]
        values += code - 128 if code > 128 else code
        position += 2 if code > 128 else 1 + code
    return bool(marker) and position == len(row) and values == 4 * width


def read_resized(path: Path, width: int, height: int) -> Array:
    """(height, width, 3) float32, averaged over each pixel's area. Integers run from 0 to 1. Raises `ValueError`.

    NaN and negative values count as 0. An infinite one counts as the largest finite value near it.
    """
    import cv2

    resized = np.zeros((height, width, 3), np.float32)
    with opened(path) as file:
        spec = file.spec()
        scale = height / spec.height
        for top, band in bands(file, range(3 if spec.nchannels >= 3 else 1)):
            narrow = cv2.resize(_finite(band), (width, len(band)), interpolation=cv2.INTER_AREA)
            edges = (top + np.arange(len(band) + 1)) * scale
            rows = np.arange(int(edges[0]), min(math.ceil(edges[-1]), height))
            shares = np.diff(np.clip(edges - rows[:, None], 0, 1)).astype(np.float32)
            resized[rows] += (shares @ narrow.reshape(len(band), -1)).reshape(len(rows), width, -1)
    return resized


def _band_rows(spec: Any) -> int:
    if spec.tile_width:
        return int(spec.tile_height)
    return _DWAB_ROWS if spec.get_string_attribute("compression").startswith("dwab") else _BAND_ROWS


def _finite(band: Array) -> Array:
    if not (band.min() >= 0 and band.max() < _BRIGHTEST):
        overflowed = band >= _BRIGHTEST  # as the sun does in 16-bit floats
        band[overflowed | ~(band > 0)] = 0
        band[overflowed] = band.max()
    return band
