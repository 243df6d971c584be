"""Reads photographs and depth images as cameras save them. Each function raises `ValueError` or `OSError`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from posegen.formats import float_images, images, npyfiles
from posegen.formats.exr import decode_exr
from posegen.geometry.arrays import Array, Image
from posegen.runtime.limits import MAX_IMAGE_SIDE

_UNREAD_SUFFIXES = (".heic", ".heif", ".avif")  # Photographs too, so they are named and not passed over.
PHOTOGRAPH_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".pgm", ".ppm", *_UNREAD_SUFFIXES)
DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".exr", ".npy")
# The clockwise quarter turns of each EXIF orientation. Some then mirror the picture, which would mirror the objects.
_TURNS = {3: 2, 4: 2, 5: 1, 6: 1, 7: 3, 8: 3}
_MAX_CHANNELS = 5
_HEIF_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf", b"ftypavi")
_CONVERT = (
    "HEIF and AVIF files are not read, and must be converted to JPEG, as by libheif's `heif-convert IN.heic OUT.jpg`. "
    "An iPhone saves JPEG with Settings > Camera > Formats > Most Compatible"
)


@dataclass(frozen=True)
class Layout:
    """The size of a picture's stored pixels, and the clockwise quarter turns after which they stand upright."""

    width: int
    height: int
    turns: int


def read_layout(path: Path) -> Layout:
    """Read a photograph's header alone."""
    with _opened(path) as file:
        spec = file.spec()
        return Layout(spec.width, spec.height, _TURNS.get(spec.get_int_attribute("Orientation"), 0))


def read_photograph(path: Path) -> Image:
    """The stored pixels as 8-bit RGB, without any alpha and not turned."""
    return images.as_rgb(_pixels(path))


def read_depth(path: Path) -> Array:
    """(H, W) numbers in the file's own unit."""
    if path.suffix.lower() == ".exr":
        return decode_exr(path.read_bytes())
    values = _array(path) if path.suffix.lower() == ".npy" else _pixels(path)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if values.ndim != 2 or values.dtype.kind not in "uif" or values.itemsize == 1:
        raise ValueError("depth has one channel, of 16 bits or of floats, and is no picture of it in colours")
    return values


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with path.open("rb") as handle:
        if os.pread(handle.fileno(), 7, 4) in _HEIF_BRANDS:  # Uploads give such files the suffix .jpg too.
            raise ValueError(_CONVERT)
        if not str(path).isprintable():  # OpenImageIO takes only names that are UTF-8.
            path = Path(f"/dev/fd/{handle.fileno()}")
        with float_images.opened(path, MAX_IMAGE_SIDE) as file:
            yield file


def _pixels(path: Path) -> Array:
    with _opened(path) as file:
        pixels = file.read_image(0, 0, 0, min(file.spec().nchannels, _MAX_CHANNELS), "unknown")
        # libjpeg fills up a file that ends early. Its other complaints, of stray bytes, do no harm.
        complaints = file.geterror()
        if pixels is None or "Premature end" in complaints:
            raise ValueError("it is truncated or damaged")
        return np.asarray(pixels)


def _array(path: Path) -> Array:
    with path.open("rb"), npyfiles.parsing("it is not a whole NumPy array of numbers"):  # An unreadable file says why.
        values = np.lib.format.open_memmap(path, mode="r")
    if npyfiles.extent(values) > MAX_IMAGE_SIDE**2:
        raise ValueError(f"it is larger than the limit of {MAX_IMAGE_SIDE} pixels a side")
    return np.array(values)
