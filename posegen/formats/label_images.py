"""Decodes images that say which object each pixel shows."""

import io

import numpy as np

from posegen.formats.exr import decode_exr
from posegen.formats.images import decode_image
from posegen.geometry.arrays import Array

_PALETTE = b"\x03"  # as a PNG's colour type


def decode_labels(data: bytes, suffix: str) -> Array:
    """(H, W): the number at each pixel. In a PNG with a palette it is the index, and not the colour."""
    if suffix == ".exr":
        return decode_exr(data)
    pixels = np.atleast_3d(decode_image(data))
    if suffix == ".png" and data[25:26] == _PALETTE:
        from PIL import PngImagePlugin

        return np.asarray(PngImagePlugin.PngImageFile(io.BytesIO(data)))
    if pixels.shape[2] > 2 and (pixels[..., 1:3] != pixels[..., :1]).any():
        raise ValueError("it has colours, where each pixel should hold its object's number")
    return pixels[..., 0]


def decode_foreground(data: bytes, suffix: str) -> Array:
    """(H, W) bool: the pixels of a mask that are not black."""
    pixels = np.atleast_3d(decode_image(data))
    brightness = pixels[..., :3].max(axis=2) if pixels.shape[2] > 2 else pixels[..., 0]
    black = 127 if suffix in (".jpg", ".jpeg") else 0  # JPEG leaves ripples around an outline.
    return np.asarray(brightness > black)
