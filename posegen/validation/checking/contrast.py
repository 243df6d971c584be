"""Measures the contrast across a frame's mask outlines, as evidence for the colour check."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import Array
from posegen.geometry.masks import Mask
from posegen.runtime.jit import kernel
from posegen.validation.checking.colour import FLIPS, NEIGHBOURS, ColourEvidence

_MIN_PAIRS = 30  # of pixels across outlines, for a frame to have a say
_DARK = 40  # grey levels
_THIN = 5  # pixels of width


@dataclass(frozen=True)
class _Measured:
    """What is kept of a frame, to compare it with the next."""

    grey: Array
    pairs: Array
    evidence: ColourEvidence


class ContrastMeter:
    """Collects the evidence of frames that it is given in order."""

    def __init__(self) -> None:
        self.evidence: list[ColourEvidence] = []
        self._previous: _Measured | None = None

    def add(self, frame: StoredFrame, drawn: Sequence[Mask] = ()) -> None:
        """Measure the next frame. `drawn` stands in for the masks of a frame that has none."""
        grey = frame.half_grey()
        previous = self._previous
        self._previous = None
        masks = [mask for mask in frame.visible_masks or frame.amodal_masks or drawn if mask.count]
        if grey is None or not masks:
            return
        pairs = np.concatenate([_across(mask.crop, mask.x0, mask.y0, *frame.shape) for mask in masks])
        if len(pairs) < _MIN_PAIRS:
            return
        own, *flipped = _contrast(grey, pairs).tolist()
        sparse = grey[::4, ::4]
        brightest = int(sparse.max())
        flat = own == 0 and brightest - int(sparse.min()) < 2
        # Each pair stands for two pixels of outline. A blur can wipe out what is only a few pixels wide.
        thin = sum(mask.count for mask in masks) < _THIN * len(pairs)
        faint = brightest < _DARK or thin or bool(drawn)
        evidence = ColourEvidence(own, flat, faint, dict(zip(FLIPS, flipped, strict=True)))
        if previous is not None and previous.grey.shape == grey.shape:
            earlier, later = NEIGHBOURS
            evidence.rivals[earlier] = float(_contrast(previous.grey, pairs)[0])
            previous.evidence.rivals[later] = float(_contrast(grey, previous.pairs)[0])
        self.evidence.append(evidence)
        self._previous = _Measured(grey, pairs, evidence)


@kernel
def _across(mask: Array, x0: int, y0: int, height: int, width: int) -> Array:
    """Pairs of half-size pixels (y, x, y, x) that lie on both sides of the outline, on every other row and column."""
    rows, columns = mask.shape
    pairs = np.empty((mask.size + rows + columns + 2, 4), np.int32)
    count = 0
    for y in range(0, rows + 1, 2):
        for x in range(columns + 1):
            inside = y < rows and x < columns and mask[y, x]
            if inside != (y < rows and x > 0 and mask[y, x - 1]) and 2 <= x + x0 < width - 1:
                pairs[count, 0] = pairs[count, 2] = (y + y0) // 2
                pairs[count, 1], pairs[count, 3] = (x + x0 - 2) // 2, (x + x0 + 1) // 2
                count += 1
    for y in range(rows + 1):
        for x in range(0, columns, 2):
            if (y < rows and mask[y, x]) != (y > 0 and mask[y - 1, x]) and 2 <= y + y0 < height - 1:
                pairs[count, 0], pairs[count, 2] = (y + y0 - 2) // 2, (y + y0 + 1) // 2
                pairs[count, 1] = pairs[count, 3] = (x + x0) // 2
                count += 1
    return pairs[:count]


@kernel
def _contrast(grey: Array, pairs: Array) -> Array:
    """The mean difference within the pairs: in the image as it is, then under each of FLIPS."""
    total = np.zeros(4)
    for flip in range(4):
        for i in range(len(pairs)):
            ya, xa, yb, xb = pairs[i, 0], pairs[i, 1], pairs[i, 2], pairs[i, 3]
            if flip & 1:
                ya, yb = -1 - ya, -1 - yb
            if flip & 2:
                xa, xb = -1 - xa, -1 - xb
            total[flip] += abs(float(grey[ya, xa]) - float(grey[yb, xb]))
    return total / len(pairs)
