"""Draws a model at its label, and compares the drawing with the frame's masks and depth."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from posegen.data.silhouette import Silhouette
from posegen.data.stored import StoredFrame
from posegen.geometry import raster
from posegen.geometry.arrays import MM, Array
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.masks import Mask, box_slices, window
from posegen.geometry.mesh import Mesh
from posegen.validation.checking import lens_pixels, pixels
from posegen.validation.checking.profiles import Profile

Offset = tuple[float, float]

_NO_MASK = np.zeros((0, 0), bool)
_NO_DEPTH = np.zeros((0, 0), np.uint16)


class MeshLookup(Protocol):
    """The mesh of each object id."""

    def __contains__(self, obj_id: int, /) -> bool: ...
    def __getitem__(self, obj_id: int, /) -> Mesh: ...
    def may_lack(self, obj_id: int, /) -> bool: ...


@dataclass(frozen=True)
class CalibratedProfile:
    """A profile, and where in a pixel the data was sampled: column i shows u = i + offset."""

    profile: Profile
    mask_offset: Offset = (0.0, 0.0)
    depth_offset: Offset = (0.0, 0.0)

    def lenient(self) -> "CalibratedProfile":
        """Widen the tolerances to any pixel centre that the profile allows, for use before those are estimated."""
        if not self.profile.max_offset_px:
            return self
        return CalibratedProfile(replace(self.profile, ray_slack_px=self.profile.ray_slack_px + 1, outline_share=2.0))


@dataclass(frozen=True)
class Comparison(Silhouette):
    """One instance's drawing against the frame, within its box."""

    for_depth: Array  # 1 / z at the depth's pixel centres, where `inverse_depth` is at the masks'
    flags: Array  # what is wrong with each pixel, as the bits in `pixels`
    stats: Array  # indexed by `pixels.OUTLINE` and the names after it
    edge_pixels: int  # pixels that only a ray beside their centre explains


def shifted(camera: Camera, offset: Offset) -> Camera:
    """The camera whose integer pixel centres are this one's at `offset`."""
    if offset == (0, 0):
        return camera
    return camera.warped(intrinsics(1, 1, -offset[0], -offset[1]), camera.width, camera.height)


def visible_union(frame: StoredFrame) -> Array:
    """Where any visible mask is set."""
    held = np.zeros(frame.shape, bool)
    for mask in frame.visible_masks or []:
        held[mask.slices] |= mask.crop
    return held


def compare_instance(
    frame: StoredFrame, index: int, mesh: Mesh, calibrated: CalibratedProfile, held: Array, exhaustive: bool = False
) -> Comparison:
    """Draw the mesh at a label, and flag the pixels at which the frame contradicts it.

    Args:
        any_visible: The frame's `visible_union`.
        exhaustive: Test the rays beside every flagged pixel, even where so many are flagged that the label must fail.
    """
    profile = calibrated.profile
    camera = frame.camera
    depth = frame.stored_depth
    T_cam_obj = frame.poses[index]
    visible = frame.visible_masks[index] if frame.visible_masks else None
    amodal = frame.amodal_masks[index] if frame.amodal_masks else None
    mask_boxes = [mask.box for mask in (visible, amodal) if mask]
    mask_offset = calibrated.mask_offset if mask_boxes else calibrated.depth_offset
    drawn = Silhouette.at(mesh, T_cam_obj, shifted(camera, mask_offset), *mask_boxes)
    drawing = drawn.drawing
    box = drawn.box
    for_depth = drawn.inverse_depth
    # A model that swallows the camera is slow to draw, and wrong wherever its pixels are sampled.
    if depth is not None and calibrated.depth_offset != mask_offset and 0 < drawing.count < 4 * depth.size:
        redrawn = raster.draw(mesh, T_cam_obj, shifted(camera, calibrated.depth_offset))
        for_depth = window(redrawn.inverse_depth, redrawn.x0, redrawn.y0, box)

    limits = _limits(frame, profile)
    windows = (
        _NO_DEPTH if depth is None else depth[box_slices(box)].copy(),
        visible.window(box) if visible else _NO_MASK,
        held[box_slices(box)].copy(),
        amodal.window(box) if amodal else _NO_MASK,
    )
    flags, stats = pixels.compare(drawn.inverse_depth, for_depth, *windows, limits)
    flagged = int(np.count_nonzero(flags)) if profile.exact else 0
    # Only pixels on edges can be cleared, so far more than the edges could hold fail without a search.
    most_on_edges = 8 * sum(flags.shape) + flags.size // 8
    cleared = 0
    if flagged and (exhaustive or flagged <= most_on_edges):
        if camera.lens is None:
            pixels.reconsider(flags, box[0], box[1], drawing.points, drawing.faces, *windows, limits)
        else:
            lens_pixels.reconsider(flags, drawn, windows, limits)
        cleared = flagged - int(np.count_nonzero(flags))
    return Comparison(
        drawing, drawn.T_cam_obj, drawn.camera, box, drawn.inverse_depth, for_depth, flags, stats, cleared
    )


def _limits(frame: StoredFrame, profile: Profile) -> Array:
    """The tolerances in metres, in the order of `pixels.STEP` and the names after it."""
    step = 0.0 if frame.stored_depth is None else frame.depth_scale * MM
    rounding = step / 2 if profile.exact else step
    absolute = rounding + profile.depth_mm * MM
    return np.array(
        [step, absolute, profile.depth_share, profile.ray_slack_px, profile.visibility_mm * MM, profile.exact]
    )


def outline_masks(frame: StoredFrame) -> list[Mask]:
    """The masks that best show each instance's whole outline: amodal, or else visible, or else none."""
    return frame.amodal_masks or frame.visible_masks or []


def has_masks(frame: StoredFrame) -> bool:
    """Whether the frame has a mask of either kind."""
    return bool(frame.visible_masks or frame.amodal_masks)
