"""Masks kept as the crop around their pixels, and COCO's run-length code for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from posegen.geometry.arrays import Array, Box


@dataclass(frozen=True, eq=False)
class Mask:
    """A set of pixels. `crop` is tight around them, and starts at (x0, y0) of an image of `shape` (height, width)."""

    shape: tuple[int, int]
    x0: int
    y0: int
    crop: Array

    @classmethod
    def from_array(cls, pixels: Array, x0: int = 0, y0: int = 0, shape: tuple[int, int] | None = None) -> Self:
        """From a whole boolean image, or from the window of one that starts at (x0, y0)."""
        shape = shape or (pixels.shape[0], pixels.shape[1])
        rows = np.flatnonzero(pixels.any(axis=1))
        if not len(rows):
            return cls(shape, 0, 0, np.zeros((0, 0), bool))
        band = pixels[rows[0] : rows[-1] + 1]
        columns = np.flatnonzero(band.any(axis=0))
        return cls(shape, x0 + int(columns[0]), y0 + int(rows[0]), band[:, columns[0] : columns[-1] + 1].copy())

    @classmethod
    def from_rle(cls, counts: list[int] | str, shape: tuple[int, int]) -> Self:
        """From runs that go down the columns, background first, as a list or as COCO's compressed string."""
        height, width = shape
        runs = np.array(_unpack(counts) if isinstance(counts, str) else counts, np.int64)
        if not len(runs) or runs.min() < 0 or runs.max() > height * width or runs.sum() != height * width:
            raise ValueError(f"its runs do not add up to {width}x{height} pixels")
        runs = runs[: len(runs) // 2 * 2]
        if not len(runs):
            return cls.from_array(np.zeros((0, 0), bool), shape=shape)
        # Only the columns that hold runs are spelt out.
        x0 = int(runs[0]) // height
        runs[0] -= x0 * height
        runs = np.append(runs, -runs.sum() % height)
        columns = np.repeat((np.arange(len(runs)) & 1).astype(bool), runs).reshape(-1, height)
        return cls.from_array(columns.T, x0, 0, shape)

    def as_rle(self) -> dict[str, Any]:
        """COCO's uncompressed run-length code."""
        height, width = self.shape
        rows, columns = self.crop.shape
        padded = np.zeros(columns * (rows + 1) + 1, bool)  # The columns in a row, with a gap before and after each.
        padded[1:].reshape(columns, rows + 1)[:, :rows] = self.crop.T
        (edges,) = (padded[1:] != padded[:-1]).nonzero()
        edges += edges // (rows + 1) * (height - rows - 1) + (self.x0 * height + self.y0)
        if rows == height:  # A run that ends a column may go on at the top of the next.
            edges, times = np.unique(edges, return_counts=True)
            edges = edges[times == 1]
        if not len(edges):
            return {"size": [height, width], "counts": [height * width]}
        counts = [int(edges[0]), *(edges[1:] - edges[:-1]).tolist(), height * width - int(edges[-1])]
        if not counts[-1]:
            counts.pop()
        return {"size": [height, width], "counts": counts}

    def as_array(self) -> Array:
        """The whole image, as booleans."""
        return self.window((0, 0, self.shape[1], self.shape[0]))

    def window(self, box: Box) -> Array:
        """A copy of a box of the image, as booleans."""
        return window(self.crop, self.x0, self.y0, box)

    @property
    def box(self) -> Box:
        return self.x0, self.y0, self.x0 + self.crop.shape[1], self.y0 + self.crop.shape[0]

    @property
    def slices(self) -> tuple[slice, slice]:
        return box_slices(self.box)

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.crop))


def window(crop: Array, x0: int, y0: int, box: Box) -> Array:
    """A copy of `box` from an image that is zero but for `crop` at (x0, y0)."""
    out = np.zeros((box[3] - box[1], box[2] - box[0]), crop.dtype)
    left, top, right, bottom = intersection((x0, y0, x0 + crop.shape[1], y0 + crop.shape[0]), box)
    if right > left:
        shared = crop[top - y0 : bottom - y0, left - x0 : right - x0]
        out[top - box[1] : bottom - box[1], left - box[0] : right - box[0]] = shared
    return out


def box_slices(box: Box) -> tuple[slice, slice]:
    """The rows and columns of a box, for indexing an image."""
    return slice(box[1], box[3]), slice(box[0], box[2])


def intersection(a: Box, b: Box) -> Box:
    """The box that two boxes share, or all zeros."""
    box = max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
    return box if box[2] > box[0] and box[3] > box[1] else (0, 0, 0, 0)


def union(*boxes: Box) -> Box:
    """The smallest box around those that are not empty, or all zeros."""
    filled = [box for box in boxes if box[2] > box[0]]
    if not filled:
        return 0, 0, 0, 0
    x0, y0, x1, y1 = zip(*filled, strict=True)
    return min(x0), min(y0), max(x1), max(y1)


def _unpack(text: str) -> list[int]:
    """COCO's string: 5 bits a character, signed, and from the fourth run on relative to the run before last."""
    counts: list[int] = []
    value = shift = 0
    for character in text:
        code = ord(character) - 48
        if not 0 <= code < 64:
            raise ValueError(f"{character!a} is not a character of COCO's run-length code")
        value |= (code & 31) << shift
        shift += 5
        if shift > 40:
            raise ValueError("a run is longer than any image")
        if not code & 32:
            if code & 16:
                value -= 1 << shift
            if len(counts) > 2:
                value += counts[-2]
            counts.append(value)
            value = shift = 0
    if shift:
        raise ValueError("its last run is cut short")
    return counts
