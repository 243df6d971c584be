"""Changes to a frame that checking, injecting and repairing share."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import cast

import numpy as np

from posegen.data.stored import Fields, StoredFrame
from posegen.geometry.arrays import Array
from posegen.geometry.masks import Mask

# Groups of the fields of a `StoredFrame`.
LABEL_FIELDS = ("obj_ids", "poses")
MASK_FIELDS = ("visible_masks", "amodal_masks")
DEPTH_FIELDS = ("stored_depth", "float_depth")


def fields_of(frame: StoredFrame, names: Iterable[str]) -> Fields:
    """The frame's values of these fields, as keywords for `StoredFrame.replace`."""
    return cast(Fields, {name: getattr(frame, name) for name in names})


def with_masks(frame: StoredFrame, change: Callable[[list[Mask]], list[Mask]]) -> StoredFrame:
    """Apply a change to each list of masks that the frame has."""
    if frame.visible_masks is not None:
        frame = frame.replace(visible_masks=change(frame.visible_masks))
    if frame.amodal_masks is not None:
        frame = frame.replace(amodal_masks=change(frame.amodal_masks))
    return frame


def with_labels_in_order(frame: StoredFrame, order: Sequence[int] | Array) -> StoredFrame:
    """Reorder the ids and poses, and leave the masks and gt_info as they are."""
    return frame.replace(obj_ids=[frame.obj_ids[index] for index in order], poses=frame.poses[order])


def flipped(frame: StoredFrame, fields: Collection[str], axes: tuple[int, ...]) -> StoredFrame:
    """Flip the images and masks in these fields. Axis 0 turns them upside down, and axis 1 mirrors them."""
    changes: dict[str, Array | list[Mask]] = {}
    for name in fields:
        value = getattr(frame, name)
        if value is None:
            continue
        if name in MASK_FIELDS:
            changes[name] = [_flipped_mask(mask, axes) for mask in value]
        else:
            changes[name] = np.flip(value, axes).copy()
    return frame.replace(**cast(Fields, changes))


def _flipped_mask(mask: Mask, axes: tuple[int, ...]) -> Mask:
    x0, y0, x1, y1 = mask.box
    height, width = mask.shape
    if 0 in axes:
        y0 = height - y1
    if 1 in axes:
        x0 = width - x1
    return Mask.from_array(np.flip(mask.crop, axes), x0, y0, mask.shape)


def with_colour_of(frame: StoredFrame, other: StoredFrame) -> StoredFrame | None:
    """Give the frame the other's colour file, with no loss from encoding it again. `None` if their formats differ."""
    name = frame.colour_member
    if name is None or name != other.colour_member:
        return None
    return StoredFrame.from_members(frame.key, {**frame.members, name: other.members[name]}, **frame.changes)


def subsampled(frame: StoredFrame, step: int) -> StoredFrame:
    """Keep each `step`th row and column of the depth and masks, and drop gt_info."""
    height, width = (math.ceil(size / step) for size in frame.shape)
    camera = frame.camera.warped(np.diag([1 / step, 1 / step, 1]), width, height)
    depth = frame.stored_depth
    if depth is not None:
        depth = depth[::step, ::step]

    def subsample(mask: Mask) -> Mask:
        kept = mask.crop[-mask.y0 % step :: step, -mask.x0 % step :: step]
        return Mask.from_array(kept, math.ceil(mask.x0 / step), math.ceil(mask.y0 / step), (height, width))

    frame = with_masks(frame, lambda masks: [subsample(mask) for mask in masks])
    return frame.replace(K=camera.K, shape=(height, width), stored_depth=depth, info=None)
