"""Runs the detector over an image at every scale. It knows objects of one range of sizes, whatever their distance."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, NamedTuple

import cv2
import msgspec
import numpy as np

from posegen.geometry.arrays import Array, Image
from posegen.geometry.boxes import as_xywh, box_ious
from posegen.geometry.camera import Camera

STRIDE = 8  # pixels to a cell of the detector's output
SMALLEST, LARGEST = 28, 120  # pixels of a box's longer side, at which objects are learnt
_SIDES = (554, 1400)  # the least and most of the first level, as the root of its area. The least is 640x480's.
_CHEAP_SIDE = 400  # Smaller levels cost little, and lie closer together.
_FAINTEST = 0.2  # of a cell's scores
_SAME_BOX = 0.55  # IoU
_VOTES = 3  # A box's score is the mean of so many cells'.
_MOST_CELLS = 6000

Cells = tuple[Array, Array]  # (rows, columns, ...): each object's score, and the pixels to the box's four sides


class BoxSizes(msgspec.Struct, array_like=True):
    """The longer sides of an object's boxes, over the root of an image's area. Format 2 has a second value."""

    smallest: Annotated[float, msgspec.Meta(gt=0)]


class Candidate(NamedTuple):
    """A box that may hold an object."""

    obj_id: int
    box: Array  # x0, y0, x1, y1 of the whole object, with the ends excluded
    score: float


def candidates(
    rgb: Image, camera: Camera, known: Sequence[int], smallest: float, detector: Callable[[Image], Cells]
) -> list[Candidate]:
    """Find boxes, the likeliest first.

    The detector scores the `known` ids. `smallest` is the least box to expect, over the root of the image's area.
    """
    found = []
    for level in _levels(rgb, camera, smallest):
        scores, reaches = detector(level)
        rows, columns, slots = np.nonzero(scores > _FAINTEST)
        centres = (np.column_stack([columns, rows, columns, rows]) + 0.5) * STRIDE
        boxes = centres + reaches[rows, columns] * [-1, -1, 1, 1]
        boxes *= np.tile(np.divide(rgb.shape[1::-1], level.shape[1::-1]), 2)
        found.append((np.take(known, slots), boxes.clip(0, np.tile(rgb.shape[1::-1], 2)), scores[rows, columns, slots]))
    obj_ids, boxes, scores = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.argsort(-scores, kind="stable")[:_MOST_CELLS]
    return sorted(_vote(obj_ids[order], boxes[order], scores[order]), key=lambda candidate: -candidate.score)


def _levels(rgb: Image, camera: Camera, smallest: float) -> Iterator[Image]:
    """The image with square pixels, at sizes that shrink until one box could fill it."""
    shape = np.array([camera.width, camera.height * camera.pixel_aspect])
    shape *= np.clip(SMALLEST / smallest, *_SIDES) / math.sqrt(shape.prod())
    while True:
        size = np.maximum(np.round(shape / (2 * STRIDE)).astype(int), 1) * 2 * STRIDE
        yield cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if size[0] < rgb.shape[1] else cv2.INTER_LINEAR)
        if shape.max() <= 1.25 * LARGEST:
            return
        shape /= 2 if math.sqrt(shape.prod()) > _CHEAP_SIDE else 1.5


def _vote(obj_ids: Array, boxes: Array, scores: Array) -> Iterator[Candidate]:
    """Merge the cells, which are in order of score, that give about the same box for one object."""
    while len(obj_ids):
        boxes_xywh = as_xywh(boxes)
        same = (obj_ids == obj_ids[0]) & (box_ious(boxes_xywh[:1], boxes_xywh)[0] > _SAME_BOX)
        same[0] = True
        box = np.average(boxes[same], axis=0, weights=scores[same] ** 4)
        yield Candidate(int(obj_ids[0]), box, float(scores[same][:_VOTES].sum() / _VOTES))
        obj_ids, boxes, scores = obj_ids[~same], boxes[~same], scores[~same]
