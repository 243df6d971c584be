"""OpenEXR images of one channel, as renderers write depth and ids. None of the image libraries handles them."""

import struct
import zlib

import numpy as np
from isal import isal_zlib

from posegen.geometry.arrays import Array
from posegen.runtime.limits import MAX_IMAGE_SIDE

_MAGIC = b"v/1\x01"
_NOT_SCAN_LINES = 0x1A00  # the flags of tiled, deep and multi-part files
_PIXEL_TYPES = {0: "<u4", 1: "<f2", 2: "<f4"}
_ZIP = 3
_ROWS_PER_BLOCK = {0: 1, 2: 1, _ZIP: 16}  # by compression: none, ZIPS and ZIP
_MAX_CHANNELS = 16
_MAX_ATTRIBUTES = 1000
_PREFERRED_CHANNELS = (b"Z", b"R", b"Y")


def encode_exr(image: Array) -> bytes:
    """Encode (H, W) numbers as the channel R, in float32."""
    height, width = image.shape
    window = struct.pack("<4i", 0, 0, width - 1, height - 1)
    attributes = (
        (b"channels", b"chlist", b"R\0" + struct.pack("<4i", 2, 0, 1, 1) + b"\0"),
        (b"compression", b"compression", bytes([_ZIP])),
        (b"dataWindow", b"box2i", window),
        (b"displayWindow", b"box2i", window),
        (b"lineOrder", b"lineOrder", b"\0"),
        (b"pixelAspectRatio", b"float", struct.pack("<f", 1)),
        (b"screenWindowCenter", b"v2f", bytes(8)),
        (b"screenWindowWidth", b"float", struct.pack("<f", 1)),
    )
    header = _MAGIC + struct.pack("<I", 2)
    for name, kind, value in attributes:
        header += b"\0".join((name, kind, struct.pack("<I", len(value)) + value))
    header += b"\0"
    blocks = []
    for top in range(0, height, _ROWS_PER_BLOCK[_ZIP]):
        block = image[top : top + _ROWS_PER_BLOCK[_ZIP]].astype("<f4").tobytes()
        block = min(block, _deflate(block), key=len)
        blocks.append(struct.pack("<iI", top, len(block)) + block)
    offsets = np.cumsum([len(header) + 8 * len(blocks), *map(len, blocks[:-1])])
    return b"".join([header, offsets.astype("<u8").tobytes(), *blocks])


def decode_exr(data: bytes) -> Array:
    """The Z, R or Y channel, or else the first, as (H, W) float32. Raises `ValueError`."""
    if not data.startswith(_MAGIC):
        raise ValueError("it is not an EXR image")
    try:
        return _decode(data)
    except (struct.error, zlib.error, LookupError):
        raise ValueError("the EXR image is truncated or damaged") from None


def _decode(data: bytes) -> Array:
    attributes, table_start = _header(data)
    block_rows = _ROWS_PER_BLOCK.get(attributes[b"compression"][0])
    if block_rows is None or int.from_bytes(data[4:8], "little") & _NOT_SCAN_LINES:
        raise ValueError("only EXR scan lines with ZIP or no compression are read. Save it again with ZIP")
    x0, y0, x1, y1 = struct.unpack("<4i", attributes[b"dataWindow"])
    width = x1 - x0 + 1
    height = y1 - y0 + 1
    if not (0 < width <= MAX_IMAGE_SIDE and 0 < height <= MAX_IMAGE_SIDE):
        raise ValueError(f"it claims {width}x{height} pixels, and the limit is {MAX_IMAGE_SIDE} a side")
    channels = _channels(attributes[b"channels"])
    wanted = next((name for name in (*_PREFERRED_CHANNELS, *channels) if name in channels), None)
    if wanted is None:
        raise ValueError("the EXR image has no channels")
    row = np.dtype([(name.hex(), kind, (width,)) for name, kind in channels.items()])

    image = np.empty((height, width), np.float32)
    tops = range(0, height, block_rows)
    for top, offset in zip(tops, struct.unpack_from(f"<{len(tops)}Q", data, table_start), strict=True):
        y, size = struct.unpack("<iI", data[offset : offset + 8])
        rows = image[top : top + block_rows]
        expected = len(rows) * row.itemsize
        if y != y0 + top or size > expected:
            raise ValueError("a block of the EXR image is damaged")
        block = data[offset + 8 : offset + 8 + size]
        if size < expected:  # A block that would not shrink is stored as it is.
            block = _inflate(block, expected)
        rows[:] = np.frombuffer(block, row, len(rows))[wanted.hex()]
    return image


def _header(data: bytes) -> tuple[dict[bytes, bytes], int]:
    """The attributes by name, and where they end."""
    attributes: dict[bytes, bytes] = {}
    at = 8
    for _ in range(_MAX_ATTRIBUTES):
        if not data[at]:
            return attributes, at + 1
        name_end = data.index(0, at)
        value_start = data.index(0, name_end + 1) + 5
        (size,) = struct.unpack_from("<I", data, value_start - 4)
        attributes[data[at:name_end]] = data[value_start : value_start + size]
        at = value_start + size
    raise ValueError(f"it has more than {_MAX_ATTRIBUTES} attributes, the limit")


def _channels(listing: bytes) -> dict[bytes, str]:
    """The type of each channel, in the order in which a row holds them."""
    channels: dict[bytes, str] = {}
    at = 0
    while listing[at]:
        name_end = listing.index(0, at)
        kind, _, *sampling = struct.unpack_from("<4i", listing, name_end + 1)
        if sampling != [1, 1] or len(channels) == _MAX_CHANNELS:
            raise ValueError(f"only EXR images of up to {_MAX_CHANNELS} channels at full resolution are read")
        channels[listing[at:name_end]] = _PIXEL_TYPES[kind]
        at = name_end + 17
    return channels


def _deflate(block: bytes) -> bytes:
    halves = np.frombuffer(block, np.uint8).reshape(-1, 2).T.ravel()
    return bytes(isal_zlib.compress(np.diff(halves, prepend=np.uint8(128)) + np.uint8(128), 1))


def _inflate(block: bytes, size: int) -> bytes:
    """ZIP holds the differences between bytes, with the even bytes in its first half and the odd ones in its second."""
    stream = zlib.decompressobj()
    differences = np.frombuffer(stream.decompress(block, size + 1), np.uint8) + np.uint8(128)
    if len(differences) != size or not stream.eof:
        raise ValueError("a block of the EXR image is damaged")
    halves = np.cumsum(differences, dtype=np.uint8) + np.uint8(128)
    return halves.reshape(2, -1).T.tobytes()
