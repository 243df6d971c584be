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
from posegen.geometry.masks import box_slices, window
from posegen.geometry.mesh import Mesh
from posegen.validation.checking import pixels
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
        """Wide enough for any pixel centre that the profile allows, for use before they can be estimated."""
        if not self.profile.max_offset_px:
            return self
        return CalibratedProfile(replace(self.profile, ray_slack_px=self.profile.ray_slack_px + 1, outline_share=2.0))


@dataclass(frozen=True)
class Comparison(Silhouette):
    """One instance's drawing against the frame, within its box."""

    for_depth: Array  # 1 / z at the depth's pixel centres, where `inverse_depth` is at the masks'
    flags: Array
    stats: Array
    edge_pixels: int


def shifted(camera: Camera, offset: Offset) -> Camera:
    """The camera whose integer pixel centres are this one's at `offset`."""
    if offset == (0, 0):
        return camera
    return Camera(intrinsics(1, 1, -offset[0], -offset[1]) @ camera.K, camera.width, camera.height)


def held_pixels(frame: StoredFrame) -> Array:
    """Where any visible mask is set."""
    held = np.zeros(frame.shape, bool)
    for mask in frame.visible_masks or []:
        held[mask.slices] |= mask.crop
    return held


def compare_instance(
    frame: StoredFrame, index: int, mesh: Mesh, standard: CalibratedProfile, held: Array, patient: bool = False
) -> Comparison:
    profile, camera, depth = standard.profile, frame.camera, frame.stored_depth
    masks = [masks and masks[index] for masks in (frame.visible_masks, frame.amodal_masks)]
    mask_offset = standard.mask_offset if any(masks) else standard.depth_offset
    drawn = Silhouette.at(mesh, frame.poses[index], shifted(camera, mask_offset), *(mask.box for mask in masks if mask))
    drawing, box = drawn.drawing, drawn.box
    silhouette = inverse_depth = drawn.inverse_depth
    # A model that swallows the camera is slow to draw, and wrong wherever its pixels are sampled.
    if depth is not None and standard.depth_offset != mask_offset and 0 < drawing.count < 4 * depth.size:
        for_depth = raster.draw(mesh, frame.poses[index], shifted(camera, standard.depth_offset))
        inverse_depth = window(for_depth.inverse_depth, for_depth.x0, for_depth.y0, box)

    step = 0.0 if depth is None else frame.depth_scale * MM
    rounding = step / 2 if profile.exact else step
    limits = np.array(
        [
            step,
            rounding + profile.depth_mm * MM,
            profile.depth_share,
            profile.ray_slack_px,
            profile.visibility_mm * MM,
            profile.exact,
        ]
    )
    visible, amodal = (mask.window(box) if mask else _NO_MASK for mask in masks)
    data = _NO_DEPTH if depth is None else depth[box_slices(box)].copy(), visible, held[box_slices(box)].copy(), amodal
    flags, stats = pixels.compare(silhouette, inverse_depth, *data, limits)
    doubted = int(np.count_nonzero(flags)) if profile.exact else 0
    # Only pixels on edges can be cleared, so far more than the edges could hold fail without a search.
    if doubted > 8 * sum(flags.shape) + flags.size // 8 and not patient:
        doubted = 0
    elif doubted:
        pixels.reconsider(flags, box[0], box[1], drawing.points, drawing.faces, *data, limits)
        doubted -= int(np.count_nonzero(flags))
    return Comparison(drawing, drawn.T_cam_obj, drawn.camera, box, silhouette, inverse_depth, flags, stats, doubted)
