"""OpenEXR images of one channel, as renderers write depth and ids. OpenImageIO takes only files, not bytes."""

import tempfile
from pathlib import Path

import numpy as np

from posegen.formats.float_images import bands, library, opened
from posegen.geometry.arrays import Array
from posegen.runtime.limits import MAX_IMAGE_SIDE

_MAGIC = b"v/1\x01"
_PREFERRED_CHANNELS = ("Z", "R", "Y")


def encode_exr(image: Array) -> bytes:
    """Encode (H, W) numbers as the channel R, in float32."""
    pixels = np.ascontiguousarray(image, np.float32)[..., None]  # OpenImageIO misreads arrays without channels.
    spec = library().ImageSpec(image.shape[1], image.shape[0], 1, "float")
    spec.channelnames = ("R",)
    spec.attribute("compression", "zip:1")
    spec.attribute("DateTime", "1970:01:01 00:00:00")  # The same image gives the same bytes.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image.exr")
        file = library().ImageOutput.create(str(path))
        if not (file.open(str(path), spec) and file.write_image(pixels) and file.close()):
            raise OSError(file.geterror())
        return path.read_bytes()


def decode_exr(data: bytes) -> Array:
    """The Z, R or Y channel, or else the first, as (H, W) float32. Raises `ValueError`."""
    if not data.startswith(_MAGIC):
        raise ValueError("it is not an EXR image")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image.exr")
        path.write_bytes(data)
        with opened(path, MAX_IMAGE_SIDE) as file:
            spec = file.spec()
            channel = next((index for index in map(spec.channelindex, _PREFERRED_CHANNELS) if index >= 0), 0)
            return np.concatenate([band[..., 0] for _, band in bands(file, range(channel, channel + 1))])
