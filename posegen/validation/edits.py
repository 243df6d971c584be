"""Changes to a frame that checking, injecting and repairing share."""

from collections.abc import Collection
from typing import Any

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import Array
from posegen.geometry.camera import ray
from posegen.geometry.masks import Mask

LABELS = ("obj_ids", "poses")


def ray_factors(frame: StoredFrame) -> Array:
    """Each pixel's ray length over its z."""
    height, width = frame.shape
    x, y = ray(np.arange(width), np.arange(height)[:, None], frame.K)
    return np.asarray(np.sqrt(x * x + y * y + 1))


def flipped(frame: StoredFrame, fields: Collection[str], axes: tuple[int, ...]) -> StoredFrame:
    changes: dict[str, Any] = {}
    for name in fields:
        if isinstance(value := getattr(frame, name), list):
            changes[name] = [_flipped_mask(mask, axes) for mask in value]
        elif value is not None:
            changes[name] = np.flip(value, axes).copy()
    return frame.replace(**changes)


def _flipped_mask(mask: Mask, axes: tuple[int, ...]) -> Mask:
    x0, y0, x1, y1 = mask.box
    x0, y0 = mask.shape[1] - x1 if 1 in axes else x0, mask.shape[0] - y1 if 0 in axes else y0
    return Mask.from_array(np.flip(mask.crop, axes), x0, y0, mask.shape)


def with_colour_of(frame: StoredFrame, other: StoredFrame) -> StoredFrame | None:
    """The other frame's colour file, with no loss from encoding it again."""
    name = frame.colour_member
    if name is None or name != other.colour_member:
        return None
    return StoredFrame.from_members(frame.key, {**frame.members, name: other.members[name]}, **frame.changes)


def thinned(frame: StoredFrame, step: int) -> StoredFrame:
    """With only each `step`th row and column of its depth and masks, and no counts."""
    shape, depth = (-(-frame.shape[0] // step), -(-frame.shape[1] // step)), frame.stored_depth

    def thin(mask: Mask) -> Mask:
        kept = mask.crop[-mask.y0 % step :: step, -mask.x0 % step :: step]
        return Mask.from_array(kept, -(-mask.x0 // step), -(-mask.y0 // step), shape)

    return frame.replace(
        K=np.diag([1 / step, 1 / step, 1]) @ frame.K,
        shape=shape,
        stored_depth=None if depth is None else depth[::step, ::step],
        visible_masks=frame.visible_masks and list(map(thin, frame.visible_masks)),
        amodal_masks=frame.amodal_masks and list(map(thin, frame.amodal_masks)),
        info=None,
    )
