"""What BOP's datasets derive from their labels: COCO's annotations and maps of object coordinates."""

from typing import Any

import numpy as np

from posegen.formats.images import encode_png
from posegen.geometry.arrays import Array
from posegen.geometry.masks import Mask

MIN_TARGET_VISIBILITY = 0.1


def coco_annotation(obj_id: int, instance_id: int, image_id: int, visible: Mask, boxed: Mask) -> dict[str, Any]:
    """With the visible mask, and the box of `boxed`."""
    x0, y0, x1, y1 = boxed.box
    return {
        "image_id": image_id,
        "category_id": obj_id,
        "instance_id": instance_id,
        "iscrowd": 0,
        "area": visible.count,
        "bbox": [x0, y0, x1 - x0, y1 - y0],
        "segmentation": visible.as_rle(),
    }


def encode_xyz(pixels: tuple[Array, Array], points: Array, bounds: Array, shape: tuple[int, int]) -> bytes:
    """A 16-bit RGB PNG in which 1 to 65535 span the model's box on each axis, and 0 is off the model."""
    low, high = bounds
    image = np.zeros((*shape, 3), ">u2")
    image[pixels] = 1.5 + np.clip((points - low) / np.maximum(high - low, 1e-12), 0, 1) * 65534
    return encode_png(image)
