"""The detector's training images. Each is tiled with parts of several frames, so that it is full of objects."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from posegen.estimator import crops
from posegen.estimator.augment import degrade, jitter_colour
from posegen.estimator.clutter import Clutter
from posegen.estimator.pictures import Picture
from posegen.estimator.pyramid import LARGEST, SMALLEST, STRIDE
from posegen.geometry.arrays import Array, Image

BACKGROUND, IGNORED = -1, -2  # in place of an object's id
_CELLS = 32  # along a side
_SIDE = _CELLS * STRIDE
_ANYWHERE = 0.25  # the share of tiles that are about no instance
_CLUTTERED = 0.45  # the share of tiles whose background is replaced
_WITH_DECOY = {True: 0.8, False: 0.3}  # of tiles about no instance, and of the others
_OCCLUDED = 0.35
_MOST_ZOOM = 2.5
_LEAST_BULK = 22  # the root of an instance's area in its tile
_FOUND_SIZES = (0.7 * SMALLEST, 1.25 * LARGEST)  # Smaller and larger objects are another level's.
_LEAST_SHOWN = 0.35  # of an instance, in its tile
_LEAST_COVER = 0.18  # of a cell
_SAMPLES = 4  # along a side of a cell


@dataclass(frozen=True)
class Mosaic:
    """An image, and the targets for each cell of the detector's output."""

    rgb: Image
    obj_ids: Array
    reaches: Array  # pixels from the cell's centre to the left, top, right and bottom of the object's whole box
    weights: Array  # Instances of few cells count for more than their share.


def draw_mosaic(pictures: Sequence[Picture], clutter: Clutter, rng: np.random.Generator) -> Mosaic:
    """Tile an image with parts of random pictures."""
    rgb = np.empty((_SIDE, _SIDE, 3), np.uint8)
    obj_ids = np.empty((_CELLS, _CELLS), np.int64)
    reaches = np.empty((_CELLS, _CELLS, 4), np.float32)
    weights = np.empty((_CELLS, _CELLS), np.float32)
    count = int(rng.integers(2, 4))
    places = [(*rows, *columns) for rows in _spans(count, rng) for columns in _spans(count, rng)]
    for top, bottom, left, right in places:
        picture = pictures[int(rng.integers(len(pictures)))]
        tile = _draw_tile(picture, bottom - top, right - left, clutter, rng)
        rgb[top * STRIDE : bottom * STRIDE, left * STRIDE : right * STRIDE] = tile.rgb
        for whole, part in ((obj_ids, tile.obj_ids), (reaches, tile.reaches), (weights, tile.weights)):
            whole[top:bottom, left:right] = part
    return Mosaic(degrade(rgb, rng), obj_ids, reaches, weights)


def _spans(count: int, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
    """Where each of so many tiles in a row starts and ends."""
    cuts = np.round((np.arange(1, count) + rng.uniform(-0.2, 0.2, count - 1)) * _CELLS / count).astype(int)
    return pairwise([0, *cuts.tolist(), _CELLS])


def _draw_tile(picture: Picture, rows: int, columns: int, clutter: Clutter, rng: np.random.Generator) -> Mosaic:
    size = (columns * STRIDE, rows * STRIDE)
    anywhere = rng.random() < _ANYWHERE
    A = _framing(picture, np.array(size), anywhere, rng)
    rgb = crops.warp_colour(picture.rgb, A, size)
    owners = cv2.warpAffine(picture.owners, A[:2], size, flags=cv2.INTER_NEAREST)
    if rng.random() < _CLUTTERED:
        rgb = clutter.behind(rgb, owners > 0, rng)
    if rng.random() < _WITH_DECOY[anywhere]:
        centre = rng.uniform(0.35, 0.65, 2) if anywhere else rng.random(2)
        rgb = clutter.decoy(rgb, centre * size, rng.uniform(0.5, 1.2) * min(size), rng, kept=owners > 0)[0]
    if rng.random() < _OCCLUDED:
        rgb, covered = clutter.before(rgb, rng)
        owners[covered] = 0
    return Mosaic(jitter_colour(rgb, rng), *_targets(picture, A, owners))


def _framing(picture: Picture, size: Array, anywhere: bool, rng: np.random.Generator) -> Array:
    """The similarity from the picture's pixels to a tile's: about one instance, or anywhere at any scale."""
    A = crops.rotation_2d(rng.uniform(-crops.MAX_TURN, crops.MAX_TURN))
    usable = [shown for shown in picture.shown if shown.usable]
    if usable and not anywhere:
        shown = usable[rng.integers(len(usable))]
        box = crops.bounds(shown.outline, A)
        extent = box[2:] - box[:2] + 1
        largest = min(LARGEST, (size / extent).min() * extent.max())
        # A thin object cannot be made out unless it is long.
        least = min(_LEAST_BULK * extent.max() / math.sqrt(shown.area), 0.8 * largest)
        scale = min(rng.uniform(max(least, 0.45 * largest), largest) / extent.max(), _MOST_ZOOM)
        centre = (box[:2] + box[2:]) / 2
        place = size / 2 + rng.uniform(-0.5, 0.5, 2) * (size - 0.8 * scale * extent)
    else:
        scale = math.exp(rng.uniform(math.log(0.3), math.log(_MOST_ZOOM)))
        centre = A[:2, :2] @ (rng.uniform(0.15, 0.85, 2) * picture.owners.shape[::-1])
        place = size / 2
    A[:2] *= scale
    A[:2, 2] = place - scale * centre
    return A


def _targets(picture: Picture, A: Array, owners: Array) -> tuple[Array, Array, Array]:
    """A cell is the instance's that covers most of it."""
    step = STRIDE // _SAMPLES
    samples = owners[step // 2 :: step, step // 2 :: step]
    rows, columns = np.array(samples.shape) // _SAMPLES
    centres = (np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1) + 0.5) * STRIDE - 0.5
    obj_ids = np.full((rows, columns), BACKGROUND)
    reaches = np.zeros((rows, columns, 4))
    weights = np.zeros((rows, columns))
    most_cover = np.zeros((rows, columns))
    for number in np.flatnonzero(np.bincount(samples.ravel())[1:]):
        shown = picture.shown[number]
        box = crops.bounds(shown.outline, A) + np.array([-0.5, -0.5, 0.5, 0.5])
        if not _FOUND_SIZES[0] < (box[2:] - box[:2]).max() < _FOUND_SIZES[1]:
            continue
        cover = cv2.resize((samples == number + 1).astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA)
        touched = cover > most_cover
        most_cover[touched] = cover[touched]
        obj_ids[touched] = IGNORED
        own = touched & (cover >= _LEAST_COVER)
        if cover.sum() * STRIDE**2 >= _LEAST_SHOWN * shown.area * np.linalg.det(A) and own.any():
            obj_ids[own] = shown.obj_id
            reaches[own] = np.hstack([centres[own] - box[:2], box[2:] - centres[own]])
            weights[own] = math.sqrt(20 / own.sum())
    return obj_ids, reaches, weights
