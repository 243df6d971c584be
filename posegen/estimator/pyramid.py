"""Runs the detector over an image at every scale. It knows objects of one range of sizes, whatever their distance."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from posegen.geometry.arrays import Array, Image
from posegen.geometry.camera import Camera

STRIDE = 8  # pixels to a cell of the detector's output
SMALLEST, LARGEST = 28, 96  # pixels of a box's longer side, at which objects are learnt
_SIDES = (554, 1400)  # the least and most of the first level, as the root of its area. The least is 640x480's.
_FAINTEST = 0.2  # of a cell's scores
_SAME_BOX = 0.55  # IoU
_VOTES = 3  # A box's score is the mean of so many cells'.
_MOST_CELLS = 6000

Cells = tuple[Array, Array]  # (rows, columns, ...): each object's score, and the pixels to the box's four sides


class Candidate(NamedTuple):
    """A box that may hold an object."""

    slot: int
    box: Array  # x0, y0, x1, y1 of the whole object, with the ends excluded
    score: float


def candidates(rgb: Image, camera: Camera, smallest: float, detector: Callable[[Image], Cells]) -> list[Candidate]:
    """Find boxes, the likeliest first. `smallest` is the size of the smallest objects, over the root of the area."""
    found = []
    for level in _levels(rgb, camera, smallest):
        scores, reaches = detector(level)
        rows, columns, slots = np.nonzero(scores > _FAINTEST)
        centres = (np.column_stack([columns, rows, columns, rows]) + 0.5) * STRIDE
        to_image = np.tile(np.divide(rgb.shape[1::-1], level.shape[1::-1]), 2)
        boxes = (centres + reaches[rows, columns] * [-1, -1, 1, 1]) * to_image
        found.append((slots, boxes.clip(0, np.tile(rgb.shape[1::-1], 2)), scores[rows, columns, slots]))
    slots, boxes, scores = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.argsort(-scores, kind="stable")[:_MOST_CELLS]
    return sorted(_vote(slots[order], boxes[order], scores[order]), key=lambda candidate: -candidate.score)


def _levels(rgb: Image, camera: Camera, smallest: float) -> Iterator[Image]:
    """The image with square pixels, at sizes that halve until one box could fill it."""
    shape = np.array([camera.width, camera.height * camera.pixel_aspect])
    shape *= np.clip(SMALLEST / smallest, *_SIDES) / math.sqrt(shape.prod())
    while True:
        size = np.maximum(np.round(shape / (2 * STRIDE)).astype(int), 1) * 2 * STRIDE
        rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if size[0] < rgb.shape[1] else cv2.INTER_LINEAR)
        yield rgb
        if shape.min() <= LARGEST:
            return
        shape /= 2


def _vote(slots: Array, boxes: Array, scores: Array) -> Iterator[Candidate]:
    """Merge the cells, which are in order of score, that give about the same box for one object."""
    while len(slots):
        same = (slots == slots[0]) & (box_iou(boxes[0], boxes) > _SAME_BOX)
        same[0] = True
        box = np.average(boxes[same], axis=0, weights=scores[same] ** 4)
        yield Candidate(int(slots[0]), box, float(scores[same][:_VOTES].sum() / _VOTES))
        slots, boxes, scores = slots[~same], boxes[~same], scores[~same]


def box_iou(box: Array, others: Array) -> Array:
    shared = (np.minimum(box[2:], others[..., 2:]) - np.maximum(box[:2], others[..., :2])).clip(0).prod(axis=-1)
    areas = (box[2:] - box[:2]).prod() + (others[..., 2:] - others[..., :2]).prod(axis=-1)
    return np.asarray(shared / np.maximum(areas - shared, 1e-9))
