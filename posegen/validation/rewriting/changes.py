"""Counts how the frames of a copy differ from the original's, and says so in words."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.errors import CorruptData
from posegen.geometry.arrays import MM
from posegen.geometry.masks import Mask
from posegen.geometry.transforms import rotation_angle
from posegen.runtime.text import count_of
from posegen.validation.edits import MASK_FIELDS
from posegen.validation.optics import describe_lens

_NAMES = {
    "poses": "object poses",
    "obj_ids": "object ids",
    "T_cam_world": "camera poses",
    "K": "intrinsics",
    "lens": "the distortion",
    "depth_scale": "depth_scale",
    "stored_depth": "depth images",
    "sensor_depth": "sensor depth images",
    "rgb": "colour images",
    "visible_masks": "visible masks",
    "amodal_masks": "amodal masks",
    "info": "gt_info",
}


@dataclass
class Changes:
    """For each field of a frame, how many frames have another value in it, and the first example."""

    frames: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    files: Counter[str] = field(default_factory=Counter)  # other files, by name or kind
    notes: list[str] = field(default_factory=list)

    def add(self, old: StoredFrame, new: StoredFrame) -> set[str]:
        """Count one frame, and return the fields that differ."""
        names = {
            name for name in new.changes if name in _NAMES and not _same(name, _value(old, name), new.changes[name])
        }
        # A colour file can be swapped whole, with no field changed.
        colour = old.colour_member
        if colour and new.members.get(colour) != old.members[colour]:
            names.add("rgb")
        self.frames.update(names)
        for name in names - self.examples.keys():
            self.examples[name] = _example(name, old, new)
        return names

    def extend(self, later: "Changes") -> None:
        """Add the changes of the frames that follow these."""
        self.frames += later.frames
        self.files += later.files
        self.notes = list(dict.fromkeys(self.notes + later.notes))
        self.examples = later.examples | self.examples

    def lines(self) -> list[str]:
        """Describe the changes, with one sentence for each field."""
        lines = [
            f"changed {words} in {count_of(self.frames[name], 'frame')}{self.examples[name]}."
            for name, words in _NAMES.items()
            if self.frames[name]
        ]
        if self.files:
            files = [name if count == 1 else f"{name} ({count:,})" for name, count in self.files.items()]
            lines.append(f"changed the files {', '.join(files)}.")
        return lines + self.notes


def _value(frame: StoredFrame, name: str) -> Any:
    try:
        return getattr(frame, name)
    except CorruptData:
        return None


def _same(name: str, old: Any, new: Any) -> bool:
    """Whether two values of the field of this name are equal."""
    if name in MASK_FIELDS and old and new:
        return len(old) == len(new) and all(map(_same_mask, old, new))
    if isinstance(new, np.ndarray):
        return np.array_equal(old, new)
    return bool(old == new)


def _same_mask(a: Mask, b: Mask) -> bool:
    return a.box == b.box and np.array_equal(a.crop, b.crop)


def _example(name: str, old: StoredFrame, new: StoredFrame) -> str:
    """A clause that shows how a field changed in one frame, or nothing."""
    if name == "lens":
        return f": in {old.key}, from {describe_lens(_value(old, name))} to {describe_lens(new.lens)}"
    if _value(old, name) is None:
        return ""
    if name == "K":
        values = [", ".join(f"{value:.6g}" for value in frame.K[[0, 1, 0, 1], [0, 1, 2, 2]]) for frame in (old, new)]
        return f": in {old.key}, fx, fy, cx, cy from {values[0]} to {values[1]}"
    if name == "depth_scale":
        return f": in {old.key}, from {old.stated_depth_scale:g} to {new.stated_depth_scale:g}"
    if name == "obj_ids":
        return f": in {old.key}, from {old.obj_ids[:8]} to {new.obj_ids[:8]}"
    if name == "poses" and len(old.poses) == len(new.poses):
        shift_mm = np.linalg.norm(new.poses[:, :3, 3] - old.poses[:, :3, 3], axis=1).max() / MM
        turn = max(rotation_angle(a[:3, :3].T @ b[:3, :3]) for a, b in zip(old.poses, new.poses, strict=True))
        return f": in {old.key}, by up to {shift_mm:,.1f} mm and {np.degrees(turn):.1f} degrees"
    return ""
