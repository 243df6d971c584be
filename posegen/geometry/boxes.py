"""How far boxes overlap."""

import numpy as np

from posegen.geometry.arrays import Array


def box_ious(boxes_xywh: Array, others_xywh: Array) -> Array:
    """Intersection over union, with a row for each box and a column for each of the others."""
    boxes = boxes_xywh[:, None]
    starts = np.maximum(boxes[..., :2], others_xywh[:, :2])
    ends = np.minimum(boxes[..., :2] + boxes[..., 2:], others_xywh[:, :2] + others_xywh[:, 2:])
    shared = np.maximum(ends - starts, 0).prod(axis=2)
    union = boxes[..., 2:].prod(axis=2) + others_xywh[:, 2:].prod(axis=1) - shared
    return np.asarray(np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0))


def as_xywh(boxes_xyxy: Array) -> Array:
    """(N, 4) corners as the first corner, the width and the height."""
    return np.hstack([boxes_xyxy[:, :2], boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]])
