"""Encodes and decodes images. Decoding checks the stated size before it allocates anything.

imagecodecs reads PNG and TIFF. OpenCV and Pillow print to standard error when such a file is damaged, and Pillow cuts
16-bit colour to 8 bits.
"""

import io
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import imagecodecs
import numpy as np
import simplejpeg
from isal import isal_zlib

from posegen.geometry.arrays import Array, Image
from posegen.geometry.masks import Mask
from posegen.runtime.limits import MAX_IMAGE_SIDE

_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_JPEG = b"\xff\xd8"
_TIFF = (b"II*\0", b"MM\0*")
_PNG_GREY = 0
_PNG_RGB = 2
_GREY_8, _GREY_16, _RGB_8 = b"\x08\0\0\0\0", b"\x10\0\0\0\0", b"\x08\2\0\0\0"  # a header's end, if not interlaced
_PIXEL_BYTES = {_GREY_8: 1, _GREY_16: 2, _RGB_8: 3}
_UP_FILTER = 2  # A row of a PNG holds each byte less the one above it.
_LAST_FILTER = 4
_BLOCK_ROWS = 16
_SMALL_MASK_BYTES = 3000  # Such a file inflates to 3 MB at most.

# glibc maps and zeroes every image-sized array anew, until it has seen a larger block freed. This is that block.
np.empty(30 << 20, np.uint8)


def encode_jpeg(image: Image, quality: int = 95) -> bytes:
    """Encode grey or RGB. A fourth channel is ignored."""
    if image.ndim == 2:
        return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(image)[..., None], quality, "GRAY"))
    layout = "RGBX" if image.shape[2] == 4 else "RGB"
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(image), quality, layout, "420"))


def encode_png(image: Array) -> bytes:
    """Encode 8 or 16 bits of grey or RGB. ISA-L deflates a depth image five times as fast as libpng does."""
    height, width = image.shape[:2]
    rows = np.ascontiguousarray(image, image.dtype.newbyteorder(">")).view(np.uint8).reshape(height, -1)
    filtered = np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0] = _UP_FILTER
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    colour_type = _PNG_RGB if image.ndim == 3 else _PNG_GREY
    header = struct.pack(">IIBBBBB", width, height, 8 * image.itemsize, colour_type, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + isal_zlib.compress(filtered, 1), b"IEND")
    return b"".join([_PNG, *map(_png_chunk, chunks)])


def _png_chunk(typed: bytes) -> bytes:
    """A chunk's four-letter type and its data, between their length and checksum."""
    return struct.pack(">I", len(typed) - 4) + typed + struct.pack(">I", isal_zlib.crc32(typed))


def encode_tiff(image: Array) -> bytes:
    """Encode any type of pixel without loss."""
    return bytes(imagecodecs.tiff_encode(np.ascontiguousarray(image), compression="deflate"))


def encode_mask(mask: Array) -> bytes:
    """Encode booleans as a PNG of 0 and 255."""
    return encode_png(mask.view(np.uint8) * np.uint8(255))


def image_size(data: bytes) -> tuple[int, int]:
    """Width and height, from the header alone."""
    if data.startswith(_PNG) and len(data) >= 24:
        width, height = struct.unpack(">II", data[16:24])
    elif data.startswith(_JPEG):
        height, width = simplejpeg.decode_jpeg_header(data)[:2]
    elif data.startswith(_TIFF):
        from PIL import TiffImagePlugin

        width, height = TiffImagePlugin.TiffImageFile(io.BytesIO(data)).size
    else:
        raise ValueError("it is not a PNG, JPEG or TIFF image")
    if not (0 < width <= MAX_IMAGE_SIDE and 0 < height <= MAX_IMAGE_SIDE):
        raise ValueError(f"it claims {width}x{height} pixels, and the limit is {MAX_IMAGE_SIDE} a side")
    return int(width), int(height)


def decode_image(data: bytes) -> Array:
    """Decode a PNG, JPEG or TIFF, with the channels and bit depth that the file has."""
    image_size(data)
    if data.startswith(_JPEG):
        return np.asarray(simplejpeg.decode_jpeg(data))
    if data.startswith(_TIFF):
        return np.asarray(imagecodecs.tiff_decode(data))
    image = _decode_simple_png(data)
    if image is not None:
        return image
    return np.asarray(imagecodecs.png_decode(data))


def _deflated(data: bytes, *kinds: bytes) -> bytes | None:
    """The data chunks of a whole PNG of one of these kinds that has no others, joined. Any other file gives `None`."""
    if data[8:16] != b"\0\0\0\rIHDR" or data[24:29] not in kinds or not data.startswith(_PNG):
        return None
    view = memoryview(data)
    chunks = []
    start = len(_PNG)
    while start == len(_PNG) or data[start + 4 : start + 8] == b"IDAT":
        end = start + 8 + int.from_bytes(view[start : start + 4])
        if isal_zlib.crc32(view[start + 4 : end]).to_bytes(4) != view[end : end + 4]:
            return None
        chunks.append(view[start + 8 : end])
        start = end + 4
    return b"".join(chunks[1:]) if view[start:] == _PNG_END else None


def _filtered_rows(data: bytes, deflated: bytes, inflate: Callable[..., Any]) -> Array:
    """The rows of a PNG, each led by its filter's number."""
    width, height = image_size(data)
    row_bytes = 1 + width * _PIXEL_BYTES[data[24:29]]
    return np.frombuffer(inflate(deflated, out=height * row_bytes), np.uint8).reshape(height, row_bytes)


def _decode_simple_png(data: bytes) -> Array | None:
    """Decode depth or colour that is filtered as `encode_png` does it, or not at all. Any other PNG gives `None`.

    libpng takes more than twice as long.
    """
    deflated = _deflated(data, _GREY_16, _RGB_8)
    if not deflated or _first_byte(deflated) not in (b"\0", bytes([_UP_FILTER])):
        return None
    filtered = _filtered_rows(data, deflated, imagecodecs.deflate_decode)
    if not filtered[:, 0].any():
        rows = filtered[:, 1:].copy()
    elif (filtered[:, 0] == _UP_FILTER).all():
        rows = _summed_down(filtered[:, 1:])
    else:
        return None
    if data[24:29] == _RGB_8:
        return rows.reshape(len(rows), -1, 3)
    return rows.view(">u2").astype(np.uint16)


def _summed_down(differences: Array) -> Array:
    """A running sum down the rows, in blocks, because numpy's own goes one byte at a time."""
    rows = np.empty(differences.shape, np.uint8)
    rows[::_BLOCK_ROWS] = differences[::_BLOCK_ROWS]
    for row in range(1, _BLOCK_ROWS):
        own = differences[row::_BLOCK_ROWS]
        np.add(own, rows[row - 1 :: _BLOCK_ROWS][: len(own)], out=rows[row::_BLOCK_ROWS])
    for start in range(_BLOCK_ROWS, len(rows), _BLOCK_ROWS):
        rows[start : start + _BLOCK_ROWS] += rows[start - 1].copy()
    return rows


def _first_byte(deflated: bytes) -> bytes:
    try:
        return bytes(isal_zlib.decompressobj().decompress(deflated[:300], 1))
    except isal_zlib.error:
        return b""


def decode_mask(data: bytes) -> Mask:
    """Decode the pixels whose first channel is not zero."""
    if len(data) <= _SMALL_MASK_BYTES:
        return _decode_small_mask(data)
    return _decode_mask(data)


def _decode_mask(data: bytes) -> Mask:
    """Most of a mask's image is empty, and empty pixels are zeros under every filter. Only the rest is unfiltered."""
    deflated = _deflated(data, _GREY_8)
    filtered = _filtered_rows(data, deflated, imagecodecs.zlibng_decode) if deflated else None  # fastest at long runs
    if filtered is None or filtered[:, 0].max() > _LAST_FILTER:
        return Mask.from_array(np.atleast_3d(decode_image(data))[..., 0] > 0)
    height, width = shape = filtered[:, 1:].shape
    rows = np.flatnonzero(filtered[:, 1:].max(axis=1))
    if not len(rows):
        return Mask.from_array(np.zeros((0, 0), bool), shape=shape)
    top, bottom = int(rows[0]), int(rows[-1]) + 2
    columns = np.flatnonzero(filtered[top:bottom, 1:].max(axis=0))
    left, right = int(columns[0]), int(columns[-1]) + 2
    pixels = _unfiltered(filtered[top:bottom], left, right)
    # A filter can carry pixels on to the image's border. They then show in the spare row or column.
    if (bottom < height and pixels[-1].any()) or (right < width and pixels[:, -1].any()):
        pixels = _unfiltered(filtered[top:], left, width)
    return Mask.from_array(pixels > 0, left, top, shape)


# Where nothing hides an instance its two masks are the same file, and so are all empty ones.
_decode_small_mask = lru_cache(64)(_decode_mask)


def _unfiltered(filtered: Array, left: int, right: int) -> Array:
    """These columns of an 8-bit grey PNG's rows, of which all pixels above and to the left are zero."""
    from PIL import Image as PillowImage

    window = filtered[:, left : 1 + right].copy()
    window[:, 0] = filtered[:, 0]
    height, width = window[:, 1:].shape
    image = PillowImage.frombytes("L", (width, height), imagecodecs.zlibng_encode(window, 0), "zip", "L")
    return np.frombuffer(image.tobytes(), np.uint8).reshape(height, width)


def decode_rgb(data: bytes) -> Image:
    """Decode any image as 8-bit RGB."""
    return as_rgb(decode_image(data))


def as_rgb(image: Array) -> Image:
    """Grey or colour, less any alpha, as 8-bit RGB. Deeper images are scaled so that their brightest value is 255."""
    image = np.atleast_3d(image)
    if image.dtype != np.uint8:
        image = np.nan_to_num(image[..., : 3 if image.shape[2] >= 3 else 1], posinf=0).clip(0)
        image = (image * (255 / max(float(image.max()), 1))).astype(np.uint8)
    if image.shape[2] < 3:
        return np.repeat(image[..., :1], 3, axis=2)
    if image.shape[2] > 3:  # Channel by channel is seven times as fast as copying a slice.
        return np.dstack([image[..., channel] for channel in range(3)])
    return np.ascontiguousarray(image)


def decode_half_grey(data: bytes) -> Array:
    """Brightness at half the size, rounded up: the cheapest picture that still reads all of a JPEG's bytes."""
    width, height = image_size(data)
    if data.startswith(_JPEG) and min(width, height) > 16:
        half = {"min_width": (width + 1) // 2, "min_height": (height + 1) // 2}
        return np.asarray(simplejpeg.decode_jpeg(data, "GRAY", **half)[..., 0])
    return half_grey(decode_rgb(data))


def half_grey(rgb: Image) -> Array:
    """The brightness of every other pixel of every other row."""
    red, green, blue = (rgb[::2, ::2, channel].astype(np.uint16) for channel in range(3))
    return np.asarray((77 * red + 150 * green + 29 * blue) >> 8, np.uint8)
