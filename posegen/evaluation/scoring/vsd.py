"""The visible surface discrepancy."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from posegen.data.silhouette import Silhouette
from posegen.geometry.arrays import MM, Array
from posegen.geometry.camera import Camera, ray
from posegen.geometry.masks import box_slices, intersection
from posegen.geometry.mesh import Mesh

_DELTA = 15 * MM  # how far behind the test's depth a surface still shows


@dataclass(frozen=True)
class Seen:
    """A model at one pose, against the test image. The arrays cover the drawing's box."""

    drawn: Silhouette
    lengths: Array  # along each pixel's ray; 0 off the model
    visible: Array

    @classmethod
    def at(cls, mesh: Mesh, T_cam_obj: Array, camera: Camera, depth: Array) -> Self:
        drawn = Silhouette.at(mesh, T_cam_obj, camera)
        x0, y0, x1, y1 = drawn.box
        x, y = ray(np.arange(x0, x1), np.arange(y0, y1)[:, None], camera.K)
        rays, covered, test = np.sqrt(1 + x * x + y * y), drawn.inverse_depth > 0, depth[y0:y1, x0:x1]
        lengths = np.divide(rays, drawn.inverse_depth, out=np.zeros_like(rays), where=covered)
        return cls(drawn, lengths, covered & ((lengths - test * rays <= _DELTA) | (test == 0)))


def vsd(estimate: Seen, truth: Seen, tolerances: Array) -> Array:
    """For each tolerance, in metres."""
    box = intersection(estimate.drawn.box, truth.drawn.box)
    if box[2] <= box[0] or box[3] <= box[1]:
        return np.ones(len(tolerances))
    own, true = (box_slices(tuple(np.subtract(box, seen.drawn.box[:2] * 2))) for seen in (estimate, truth))
    # The estimate also shows wherever it covers the visible truth.
    both = truth.visible[true] & (estimate.lengths[own] > 0)
    union = truth.visible.sum() + estimate.visible.sum() - (truth.visible[true] & estimate.visible[own]).sum()
    gaps = np.sort(np.abs(estimate.lengths[own] - truth.lengths[true])[both])
    return np.asarray(1 - np.searchsorted(gaps, tolerances) / max(union, 1))
