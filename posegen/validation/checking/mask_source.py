"""Tells masks that were drawn by hand from those that a program drew from the models."""

import itertools
from collections.abc import Iterable

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.errors import CorruptData
from posegen.geometry.arrays import Array
from posegen.geometry.masks import Mask
from posegen.validation.checking import pixels
from posegen.validation.checking.comparison import Comparison, MeshLookup, outline_masks
from posegen.validation.checking.offsets import usable_comparisons
from posegen.validation.checking.profiles import Profile

_ENOUGH_INSTANCES = 24
_MIN_OUTLINE = 60  # pixels
_REACH = 2  # pixels by which a label may be shifted against a mask of its exact shape


def are_hand_drawn(frames: Iterable[StoredFrame], models: MeshLookup, loose: Profile, tight: Profile) -> bool:
    """Whether most masks lie on their models within the `loose` tolerance, and few have their shape within `tight`."""
    near = []
    exact = []
    for frame in frames:
        try:
            masks = outline_masks(frame)
            for index, comparison in usable_comparisons(frame, models, loose):
                outline = comparison.stats[pixels.OUTLINE]
                if outline < _MIN_OUTLINE or not masks[index].count:
                    continue
                mask = masks[index].window(comparison.box)
                drawn = comparison.inverse_depth > 0
                near.append(np.count_nonzero(mask & ~drawn) <= loose.outline_share * outline)
                # Nobody draws what is hidden, so amodal masks that are a pixel too large or small are a program's.
                difference = min(
                    _least_difference(placed, drawn, any_size=bool(frame.amodal_masks))
                    for placed in (mask, _centred_on(masks[index], comparison))
                )
                exact.append(difference <= tight.outline_share * outline)
        except (CorruptData, IndexError, ValueError):  # The checks report what is wrong with this frame.
            continue
        if len(near) >= _ENOUGH_INSTANCES:
            break
    return 2 * sum(near) > len(near) and 4 * sum(exact) < len(exact)


def _centred_on(mask: Mask, comparison: Comparison) -> Array:
    """The comparison's window of the mask, once that is moved onto the drawing, wherever its label is."""
    drawn = comparison.amodal_mask()
    shift = np.subtract(mask.box, drawn.box).reshape(2, 2).sum(axis=0) // 2
    x0, y0, x1, y1 = (comparison.box + np.tile(shift, 2)).tolist()
    return mask.window((x0, y0, x1, y1))


def _least_difference(mask: Array, drawn: Array, any_size: bool) -> int:
    """The pixels in which the two differ at the best small shift, or after eroding or dilating the drawing."""
    import cv2

    mask = np.pad(mask, _REACH)
    drawn = np.pad(drawn, _REACH).view(np.uint8)
    shifts = itertools.product(range(-_REACH, _REACH + 1), repeat=2)
    candidates = [np.roll(drawn, shift, axis=(0, 1)) for shift in shifts]
    if any_size:
        squares = [np.ones((2 * radius + 1,) * 2, np.uint8) for radius in range(1, _REACH + 1)]
        candidates += [change(drawn, square) for change in (cv2.erode, cv2.dilate) for square in squares]
    return min(int(np.count_nonzero(mask != candidate)) for candidate in candidates)
