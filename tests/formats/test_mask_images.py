"""Masks decode as libpng reads them, whatever the filters and wherever their pixels lie."""

import imagecodecs
import numpy as np
import pytest

from posegen.formats.images import decode_mask


@pytest.mark.parametrize("png_filter", ["NONE", "SUB", "UP", "AVG", "PAETH", "ALL"])
def test_every_filter_and_border(png_filter):
    rng = np.random.default_rng(0)
    for _ in range(200):
        image = np.zeros((9, 12), np.uint8)
        for _ in range(rng.integers(3)):
            y, x, rows, columns = rng.integers(0, 10, 4)
            image[y : y + rows, x : x + columns] = rng.choice([1, 255])
        data = imagecodecs.png_encode(image, filter=imagecodecs.PNG.FILTER[png_filter])
        assert np.array_equal(decode_mask(data).as_array(), image > 0)
