"""Seeded properties of the codecs and the rasteriser."""

import io

import cv2
import numpy as np
import pytest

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
    from PIL import Image

    from posegen.data.stored import StoredFrame

    rng, pixels = np.random.default_rng(seed), np.zeros((30, 20), np.uint8)
    top, bottom, left, right = *np.sort(rng.choice([0, 4, 11, 29, 30], 2)), *np.sort(rng.integers(0, 21, 2))
    pixels[top:bottom, left:right] = 255
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "png")
    for data in (buffer.getvalue(), cv2.imencode(".png", pixels)[1].tobytes(), images.encode_png(pixels)):
        assert (
            StoredFrame.from_members("k", {"mask/000000.png": data}).amodal_masks[0].as_array() == (pixels > 0)
        ).all()
