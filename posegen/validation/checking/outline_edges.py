"""Looks in a picture for edges along the outlines of masks. A pair is two pixels on both sides of an outline."""

import numpy as np

from posegen.geometry.arrays import Array
from posegen.runtime.jit import kernel

_ROOM = 6  # pixels on both sides of an outline, in which a clear pair has no other outline of its mask
_BESIDE = 2  # pixels from a pair to the two that it is compared with


@kernel
def pairs_across(mask: Array, x0: int, y0: int, height: int, width: int, shrink: int) -> Array:
    """The pairs of every other row and column, as y, x, y, x and whether the pair is clear.

    They lie in a picture that is `shrink` times smaller than the mask's, and leave out a pixel that the outline cuts.
    """
    rows, columns = mask.shape
    pairs = np.empty((mask.size + rows + columns + 2, 5), np.int32)
    count = 0
    for y in range(0, rows, 2):
        before = False
        for x in range(columns + 1):
            inside = x < columns and mask[y, x]
            if inside != before and 2 <= x + x0 < width - 1:
                pairs[count, 0] = pairs[count, 2] = (y + y0) // shrink
                pairs[count, 1], pairs[count, 3] = (x + x0) // shrink - 1, (x + x0 + shrink - 1) // shrink
                pairs[count, 4] = _is_clear(mask, y, x, 0, 1, inside)
                count += 1
            before = inside
    for y in range(rows + 1):
        for x in range(0, columns, 2):
            inside = y < rows and mask[y, x]
            if inside != (y > 0 and mask[y - 1, x]) and 2 <= y + y0 < height - 1:
                pairs[count, 0], pairs[count, 2] = (y + y0) // shrink - 1, (y + y0 + shrink - 1) // shrink
                pairs[count, 1] = pairs[count, 3] = (x + x0) // shrink
                pairs[count, 4] = _is_clear(mask, y, x, 1, 0, inside)
                count += 1
    return pairs[:count].copy()


@kernel
def _is_clear(mask: Array, y: int, x: int, dy: int, dx: int, inside: bool) -> bool:
    for step in range(-_ROOM, _ROOM):
        row, column = y + step * dy, x + step * dx
        there = 0 <= row < mask.shape[0] and 0 <= column < mask.shape[1] and mask[row, column]
        if there != (inside == (step >= 0)):
            return False
    return True


@kernel
def contrast(grey: Array, pairs: Array) -> Array:
    """The mean difference within the pairs: in the image as it is, upside down, mirrored, and both."""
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


@kernel
def edge_shares(image: Array, pairs: Array, moves: Array) -> Array:
    """For each move, the share of the moved pairs that differ clearly more than those just beside them.

    `image` is (H, W, channels). A move is a shift along x and y, and a zoom about the image's centre.
    """
    height, width = image.shape[:2]
    shares = np.zeros(len(moves))
    for move in range(len(moves)):
        dx, dy, zoom = moves[move, 0], moves[move, 1], moves[move, 2]
        tested = edges = 0
        for i in range(len(pairs)):
            span_y, span_x = pairs[i, 2] - pairs[i, 0], pairs[i, 3] - pairs[i, 1]
            y = round(pairs[i, 0] + dy + (zoom - 1) * (pairs[i, 0] + (span_y + 1 - height) / 2))
            x = round(pairs[i, 1] + dx + (zoom - 1) * (pairs[i, 1] + (span_x + 1 - width) / 2))
            step_y, step_x = _BESIDE * (span_y > 0), _BESIDE * (span_x > 0)
            if not (step_y <= y < height - span_y - step_y and step_x <= x < width - span_x - step_x):
                continue
            own = _difference(image, y, x, span_y, span_x)
            before = _difference(image, y - step_y, x - step_x, span_y, span_x)
            after = _difference(image, y + step_y, x + step_x, span_y, span_x)
            tested += 1
            edges += own > 1.3 * max(before, after) + 0.5
        shares[move] = edges / max(tested, 0.7 * len(pairs))
    return shares


@kernel
def _difference(image: Array, y: int, x: int, dy: int, dx: int) -> int:
    total = np.int32(0)
    for channel in range(image.shape[2]):
        total += abs(np.int32(image[y, x, channel]) - np.int32(image[y + dy, x + dx, channel]))
    return int(total)
