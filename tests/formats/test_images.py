"""Seeded properties of the codecs."""

import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from posegen.formats import images


@pytest.mark.parametrize("shape", [(1, 1), (17, 5), (48, 64)])
def test_png_agrees_with_opencv_both_ways(shape):
    depth = np.random.default_rng(0).integers(0, 65536, shape).astype(np.uint16)
    ours = images.encode_png(depth)
    assert (cv2.imdecode(np.frombuffer(ours, np.uint8), cv2.IMREAD_UNCHANGED) == depth).all()
    assert (images.decode_image(ours) == depth).all()
    assert (images.decode_image(cv2.imencode(".png", depth)[1].tobytes()) == depth).all()


@pytest.mark.parametrize("seed", range(20))
def test_mask_files_of_any_writer(seed):
    rng = np.random.default_rng(seed)
    top, bottom = np.sort(rng.choice([0, 4, 11, 29, 30], 2))
    left, right = np.sort(rng.integers(0, 21, 2))
    pixels = np.zeros((30, 20), np.uint8)
    pixels[top:bottom, left:right] = 255
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "png")
    for data in (buffer.getvalue(), cv2.imencode(".png", pixels)[1].tobytes(), images.encode_png(pixels)):
        assert np.array_equal(images.decode_mask(data).as_array(), pixels > 0)


def test_a_mask_with_fewer_rows_than_it_claims_is_refused_quietly(capfd):
    data = images.encode_mask(np.ones((20, 30), bool))
    header = b"IHDR" + struct.pack(">II", 30, 40) + data[24:29]
    with pytest.raises(ValueError):
        images.decode_mask(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    assert not capfd.readouterr().err


@pytest.mark.parametrize("shape", [(1, 1), (17, 5), (40, 33)])
def test_png_colour_agrees_with_opencv_both_ways(shape):
    rgb = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    ours = images.encode_png(rgb)
    assert np.array_equal(cv2.imdecode(np.frombuffer(ours, np.uint8), cv2.IMREAD_COLOR)[..., ::-1], rgb)
    for data in (ours, cv2.imencode(".png", rgb[..., ::-1])[1].tobytes()):
        assert np.array_equal(images.decode_image(data), rgb)
