"""The depth and its residual, as pictures with their scales."""

import io
import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from PIL import Image as Pillow

from posegen import pages
from posegen.data.silhouette import Silhouette
from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import MM, Array
from posegen.geometry.masks import Mask, box_slices, window
from posegen.validation.checking.profiles import Profile

VIRIDIS = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS).reshape(256, 3)[:, ::-1]
RESIDUAL_RAMP = np.array([(30, 80, 220), (245, 245, 245), (220, 40, 30)])  # blue, white and red
OCCLUDED_COLOUR = (135, 135, 135)
_STEPS = 33  # of the residual's colours. The palette's next two entries are for occluders and for nothing.
_OCCLUDED = _STEPS
_BLANK = _STEPS + 1


@dataclass(frozen=True)
class DrawnLabel:
    """A model at its label and at its fitted pose, with the dataset's visible mask."""

    labelled: Silhouette
    fitted: Silhouette | None
    visible: Mask | None


def depth_layer(depth_mm: Array, side: int, like: Array | None = None) -> dict[str, Any] | None:
    """The depth's picture with its scale, which is that of `like` if that is given."""
    like = depth_mm if like is None else like
    if not like.any():
        return None
    near, far = _ends(like)
    return {"picture": pages.data_uri(depth_picture(depth_mm, like), side, quality=80), "low": near, "high": far}


def depth_picture(depth: Array, like: Array) -> Array:
    """Near is bright, on the scale that suits the depth `like`. Pixels without depth are black."""
    near, far = _ends(like)
    shades = np.clip((far - depth) * (255 / (far - near)), 0, 255).astype(np.uint8)
    return np.asarray(np.take(VIRIDIS, shades, axis=0) * (depth > 0)[..., None])


def _ends(depth: Array) -> tuple[float, float]:
    values = depth[depth > 0] if depth.any() else np.ones(1)
    near, far = np.quantile(values[:: 1 + len(values) // 20_000], [0.002, 0.95]).tolist()
    return near, max(far, near * 1.01)


def depth_residual(frame: StoredFrame, labels: list[DrawnLabel], profile: Profile) -> tuple[Array, Array]:
    """The stored depth less the nearest model's in millimetres, NaN where there is none, and the occluded pixels.

    A pixel is occluded if its depth is nearer than the model's and is not the object's own. The visible mask tells
    which are its own, or else the fitted pose.
    """
    assert frame.stored_depth is not None
    residual = np.full(frame.shape, np.nan, np.float32)
    occluded = np.zeros(frame.shape, bool)
    nearest = np.zeros(frame.shape, np.float32)
    for label in labels:
        box = label.labelled.box
        rows_and_columns = box_slices(box)
        inverse = label.labelled.inverse_depth
        stored = frame.stored_depth[rows_and_columns] * (frame.depth_scale * MM)
        error = stored - 1 / inverse
        tolerance = profile.depth_tolerance(frame.depth_scale, 0) + profile.depth_share * stored
        own = np.zeros(inverse.shape, bool)
        if label.visible is not None:
            own = label.visible.window(box)
        elif label.fitted is not None:
            fitted = window(label.fitted.inverse_depth, *label.fitted.box[:2], box)
            own = np.abs(stored - 1 / fitted) <= tolerance
        shown = (inverse > nearest[rows_and_columns]) & (stored > 0)
        hidden = (error < -tolerance) & ~own
        nearest[rows_and_columns][shown] = inverse[shown]
        residual[rows_and_columns][shown & ~hidden] = error[shown & ~hidden] / MM
        occluded[rows_and_columns] |= shown & hidden
    return residual, occluded & np.isnan(residual)


def residual_layer(frame: StoredFrame, labels: list[DrawnLabel], profile: Profile, side: int) -> dict[str, Any] | None:
    """A transparent picture. Its scale spans twice the tolerance at least, so that noise stays pale."""
    residual, occluded = depth_residual(frame, labels, profile)
    known = np.isfinite(residual)
    if not (known.any() or occluded.any()):
        return None
    values = residual[known]
    limit = max(2 * profile.depth_tolerance(frame.depth_scale, 1) / MM, 1)
    if len(values):
        limit = max(limit, 1.5 * float(np.median(np.abs(values))))
    limit = float(f"{limit:.2g}")
    entries = np.where(occluded, _OCCLUDED, _BLANK).astype(np.uint8)
    entries[known] = np.rint((np.clip(values / limit, -1, 1) + 1) / 2 * (_STEPS - 1))

    stride = math.ceil(max(entries.shape) / side)
    picture = Pillow.fromarray(np.ascontiguousarray(entries[::stride, ::stride]))
    ramp = np.stack([np.interp(np.linspace(0, 2, _STEPS), range(3), channel) for channel in RESIDUAL_RAMP.T], axis=1)
    picture.putpalette(np.vstack([ramp, OCCLUDED_COLOUR, (0, 0, 0)]).astype(np.uint8).tobytes())
    encoded = io.BytesIO()
    picture.save(encoded, "PNG", transparency=_BLANK, compress_level=3)
    return {"picture": pages.inline("image/png", encoded.getvalue()), "low": -limit, "high": limit}
