"""Looks for positive evidence of a label. A label that is moved out of sight contradicts nothing, but has none."""

import math

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import MM, Array
from posegen.geometry.lens_raster import NO_DEPTH
from posegen.geometry.mesh import Mesh
from posegen.runtime.jit import kernel
from posegen.validation.checking import pixels
from posegen.validation.checking.comparison import Comparison
from posegen.validation.checking.profiles import FEW_PIXELS, Profile

_MIN_SURFACE_SHARE = 0.1  # of the model's pixels, whose depth must lie on it
_MIN_OUTLINE_SHARE = 0.08  # of its outline, which the data must show as an edge
_MIN_OUTLINE_PIXELS = 8
_MIN_SHOWN_SHARE = 0.05  # of the model's pixels, which a visible mask must hold where nothing else bounds the model


def inlier_share(frame: StoredFrame, index: int, mesh: Mesh, comparison: Comparison, profile: Profile) -> float:
    """The share of the model's pixels that the data shows to lie on it, or 0 where that could be chance."""
    if not comparison.drawing.count:
        return 0.0
    few = 0 if profile.exact else FEW_PIXELS
    if frame.visible_masks:
        shown = frame.visible_masks[index].count
        bounded = frame.amodal_masks or frame.stored_depth is not None
        if shown <= few or not (bounded or _shares_outline(frame, index, comparison)):
            return 0.0
        return min(shown / comparison.drawing.count, 1.0)
    if frame.amodal_masks and frame.amodal_masks[index].count > few:
        return min(frame.amodal_masks[index].count / comparison.drawing.count, 1.0)
    return _depth_inlier_share(frame, mesh, comparison, profile)


def _shares_outline(frame: StoredFrame, index: int, comparison: Comparison) -> bool:
    """A visible mask alone lies within any model that is large or near enough, so their outlines must meet."""
    assert frame.visible_masks is not None
    if frame.visible_masks[index].count < _MIN_SHOWN_SHARE * comparison.drawing.count:
        return False
    drawn = np.pad(comparison.inverse_depth > 0, 2)
    x0, y0, x1, y1 = comparison.box
    inner = drawn[4:, 2:-2] & drawn[:-4, 2:-2] & drawn[2:-2, 4:] & drawn[2:-2, :-4]
    rim = drawn[2:-2, 2:-2] & ~inner
    rows, columns = np.ogrid[y0:y1, x0:x1]
    rim &= (rows >= 2) & (rows < frame.shape[0] - 2) & (columns >= 2) & (columns < frame.shape[1] - 2)
    shared = np.count_nonzero(rim & frame.visible_masks[index].window(comparison.box))
    return bool(shared >= max(_MIN_OUTLINE_PIXELS, _MIN_OUTLINE_SHARE * np.count_nonzero(rim)))


def _depth_inlier_share(frame: StoredFrame, mesh: Mesh, comparison: Comparison, profile: Profile) -> float:
    """A model that is sunk into a table meets much of its depth too. Only an object has a step along its outline."""
    fitting = comparison.stats[pixels.FITTING]
    compared = comparison.stats[pixels.COMPARED]
    if frame.stored_depth is None or fitting <= max(FEW_PIXELS, _MIN_SURFACE_SHARE * compared):
        return 0.0
    share = float(fitting / comparison.drawing.count)
    step = frame.depth_scale * MM
    inverse_depth = float(comparison.for_depth.max(where=comparison.for_depth < NO_DEPTH, initial=1e-9))
    tolerance = step + profile.depth_mm * MM + profile.depth_share / inverse_depth
    if profile.noisy:
        # Its slopes and its share of stray pixels let a label pass that is plainly beside the depth.
        beside = comparison.stats[pixels.RESIDUAL] / fitting > 0.85 * tolerance
        if beside or np.count_nonzero(comparison.flags) > 0.2 * fitting:
            return 0.0
    extents = np.ptp(mesh.bounds, axis=0)
    if extents.min() < tolerance:  # So thin a part leaves no step that could be measured.
        is_lost_in_noise = extents.max() < 3 * tolerance  # It would fit any surface.
        return share if fitting > compared / 2 and not is_lost_in_noise else 0.0
    margin = math.floor(profile.ray_slack_px) + 1
    x0, y0 = comparison.box[:2]
    tested, stepped, level = _outline(comparison.for_depth, frame.stored_depth, x0, y0, margin, step, tolerance)
    if level > stepped / 2 and not profile.noisy:  # The object goes on where the model ends.
        return 0.0
    if stepped < max(_MIN_OUTLINE_PIXELS, _MIN_OUTLINE_SHARE * tested):
        return 0.0
    return share


@kernel
def _outline(
    inverse_depth: Array, depth: Array, x0: int, y0: int, margin: int, step: float, tolerance: float
) -> tuple[int, int, int]:
    """Count the places on the outline, those where the depth falls away from the model, and those where it runs on.

    The last two count only where the depth lies on the model, `margin` pixels inside the outline.
    """
    rows, columns = inverse_depth.shape
    tested = stepped = level = 0
    for y in range(rows):
        for x in range(columns):
            if inverse_depth[y, x] == 0:
                continue
            for dy, dx in ((0, 1), (0, -1), (1, 0), (-1, 0)):
                if _drawn(inverse_depth, y + dy, x + dx) > 0:
                    continue
                far_y = y0 + y + (3 * margin + 2) * dy
                far_x = x0 + x + (3 * margin + 2) * dx
                if not (0 <= far_y < depth.shape[0] and 0 <= far_x < depth.shape[1]):
                    continue
                tested += 1
                inward = margin
                while _drawn(inverse_depth, y - inward * dy, x - inward * dx) == 0:
                    inward -= 1
                inner_y = y - inward * dy
                inner_x = x - inward * dx
                z = 1 / inverse_depth[inner_y, inner_x]
                inside = depth[y0 + inner_y, x0 + inner_x] * step
                slope = (1 / inverse_depth[y, x] - z) / max(inward, 1)
                if inside == 0 or abs(inside - z) > tolerance + abs(slope) / 2:
                    continue
                outside = depth[y0 + y + (margin + 1) * dy, x0 + x + (margin + 1) * dx] * step
                ground_slope = max(depth[far_y, far_x] * step - outside, 0.0)
                runs_on = inward > 0 and abs(outside - inside - slope * (inward + margin + 1)) < tolerance
                stepped += outside == 0 or outside - inside > tolerance + 1.5 * ground_slope
                level += runs_on
    return tested, stepped, level


@kernel
def _drawn(inverse_depth: Array, y: int, x: int) -> float:
    if 0 <= y < inverse_depth.shape[0] and 0 <= x < inverse_depth.shape[1]:
        return float(inverse_depth[y, x])
    return 0.0
