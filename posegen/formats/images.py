"""Encodes and decodes images. Decoding checks the stated size before it allocates anything."""

import struct
import zlib

import imagecodecs
import numpy as np
import simplejpeg
from isal import isal_zlib

from posegen.geometry.arrays import Array
from posegen.geometry.masks import Mask
from posegen.runtime.limits import MAX_IMAGE_SIDE

_PNG = b"\x89PNG\r\n\x1a\n"
_JPEG = b"\xff\xd8"
_TIFF = (b"II*\0", b"MM\0*")

# glibc maps and zeroes every image-sized array anew, until it has seen a larger block freed. This is that block.
np.empty(30 << 20, np.uint8)


def encode_jpeg(image: Array, quality: int = 95) -> bytes:
    """From RGB, with or without a fourth channel that is ignored."""
    layout = "RGBX" if image.shape[2] == 4 else "RGB"
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(image), quality, layout, "420"))


def encode_png(image: Array) -> bytes:
    """From 8 or 16 bits of grey or RGB. ISA-L deflates a depth image five times as fast as libpng does."""
    height, width = image.shape[:2]
    rows = np.ascontiguousarray(image, image.dtype.newbyteorder(">")).view(np.uint8).reshape(height, -1)
    filtered = np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0] = 2  # PNG's "Up" filter: each byte less the one above it
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    return _png(width, height, 8 * image.itemsize, 2 if image.ndim == 3 else 0, isal_zlib.compress(filtered, 1))


def encode_tiff(image: Array) -> bytes:
    return bytes(imagecodecs.tiff_encode(np.ascontiguousarray(image), compression="deflate"))


def encode_mask(mask: Array) -> bytes:
    """From booleans, as 0 and 255."""
    return encode_png(mask.view(np.uint8) * np.uint8(255))


def _png(width: int, height: int, bits: int, colour_type: int, deflated: bytes) -> bytes:
    chunks = (b"IHDR" + struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, 0), b"IDAT" + deflated, b"IEND")
    return _PNG + b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", isal_zlib.crc32(c)) for c in chunks)


def image_size(data: bytes) -> tuple[int, int]:
    """Width and height, from the header alone."""
    if data.startswith(_PNG) and len(data) >= 24:
        width, height = struct.unpack(">II", data[16:24])
    elif data.startswith(_JPEG):
        height, width = simplejpeg.decode_jpeg_header(data)[:2]
    elif data.startswith(_TIFF):
        from io import BytesIO

        from PIL import TiffImagePlugin

        width, height = TiffImagePlugin.TiffImageFile(BytesIO(data)).size
    else:
        raise ValueError("it is not a PNG, JPEG or TIFF image")
    if not (0 < width <= MAX_IMAGE_SIDE and 0 < height <= MAX_IMAGE_SIDE):
        raise ValueError(f"it claims {width}x{height} pixels, and the limit is {MAX_IMAGE_SIDE} a side")
    return int(width), int(height)


def decode_image(data: bytes) -> Array:
    """With the channels and bit depth that the file has."""
    image_size(data)
    if data.startswith(_JPEG):
        return np.asarray(simplejpeg.decode_jpeg(data))
    if (depth := _decode_own_depth(data)) is not None:
        return depth
    return np.asarray(imagecodecs.png_decode(data) if data.startswith(_PNG) else imagecodecs.tiff_decode(data))


def _filtered_rows(data: bytes, bits: int) -> Array | None:
    """The inflated rows, each led by its filter's number, of a whole grey PNG with one data chunk. Otherwise `None`."""
    plain = data[24:29] == bytes([bits, 0, 0, 0, 0]) and data[37:41] == b"IDAT"
    if not plain or len(data) != 57 + int.from_bytes(data[33:37]):
        return None
    if isal_zlib.crc32(memoryview(data)[37:-16]) != int.from_bytes(data[-16:-12]):
        return None
    width, height = image_size(data)
    row = 1 + width * bits // 8
    inflated = imagecodecs.deflate_decode(memoryview(data)[41:-16], out=height * row)
    return np.frombuffer(inflated, np.uint8).reshape(height, row)


def _decode_own_depth(data: bytes) -> Array | None:
    """A 16-bit PNG laid out as `encode_png` does it, in a third of libpng's time. Any other gives `None`."""
    if (filtered := _filtered_rows(data, 16)) is None or (filtered[:, 0] != 2).any():
        return None
    width, height = image_size(data)
    # A running sum down the rows, in blocks, because numpy's own goes one byte at a time.
    rows = np.zeros((-(-height // 16), 16, 2 * width), np.uint8)
    rows.reshape(-1, 2 * width)[:height] = filtered[:, 1:]
    for row in range(1, 16):
        rows[:, row] += rows[:, row - 1]
    for block in range(1, len(rows)):
        rows[block] += rows[block - 1, -1]
    return rows.reshape(-1, 2 * width)[:height].view(">u2").astype(np.uint16)


def decode_mask(data: bytes) -> Mask:
    """The pixels whose first channel is not zero."""
    top, rows = _decode_mask_rows(data)
    return Mask.from_array(np.atleast_3d(rows)[..., 0] > 0, 0, top, image_size(data)[::-1])


def _decode_mask_rows(data: bytes) -> tuple[int, Array]:
    """The first row that may hold a set pixel, and the image from there to the last such row.

    Most of a mask is empty, and libpng spends its time on undoing row filters, so it is given only the rest.
    """
    if (rows := _filtered_rows(data, 8)) is None:
        return 0, decode_image(data)
    width = rows.shape[1] - 1
    used = np.flatnonzero(rows[:, 1:].max(axis=1))
    if not len(used):
        return 0, np.zeros((0, width), np.uint8)
    # Zeros stay zeros below zeros. Below anything else, they do so only under a filter that ignores the row above.
    stop = used[-1] + 1 + int(np.argmax(np.append(rows[used[-1] + 1 :, 0], 0) < 2))
    band = rows[used[0] : stop]
    return int(used[0]), imagecodecs.png_decode(_png(width, len(band), 8, 0, zlib.compress(band.data, 0)))


def decode_rgb(data: bytes) -> Array:
    image = np.atleast_3d(decode_image(data))
    if image.dtype != np.uint8:
        image = (image * (255 / max(float(image.max()), 1))).astype(np.uint8)
    return np.ascontiguousarray(image[..., :3]) if image.shape[2] >= 3 else np.repeat(image[..., :1], 3, axis=2)


def decode_half_grey(data: bytes) -> Array:
    """Brightness at half the size, rounded up: the cheapest picture that still reads all of a JPEG's bytes."""
    width, height = image_size(data)
    if data.startswith(_JPEG) and min(width, height) > 16:
        half = {"min_width": (width + 1) // 2, "min_height": (height + 1) // 2}
        return np.asarray(simplejpeg.decode_jpeg(data, "GRAY", **half)[..., 0])
    return half_grey(decode_rgb(data))


def half_grey(rgb: Array) -> Array:
    return np.asarray(rgb[::2, ::2, :3] @ np.array([0.299, 0.587, 0.114], np.float32)).astype(np.uint8)
