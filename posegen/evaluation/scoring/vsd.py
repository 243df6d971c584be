"""The visible surface discrepancy."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from posegen.data.silhouette import Silhouette
from posegen.geometry.arrays import MM, Array, Box, Depth, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.masks import box_slices, intersection
from posegen.geometry.mesh import Mesh

_DELTA = 15 * MM  # how far behind the test's depth a surface still shows


@dataclass(frozen=True)
class DistanceMap:
    """A model rendered at one pose, with its visibility in the test image. The arrays cover `box`."""

    box: Box
    distances: Array  # along each pixel's ray; 0 off the model
    visible: Array

    @classmethod
    def render(cls, mesh: Mesh, T_cam_obj: Pose, camera: Camera, depth: Depth) -> Self:
        silhouette = Silhouette.at(mesh, T_cam_obj, camera)
        ray_lengths = camera.ray_lengths(silhouette.box)
        distances = silhouette.distances()
        test_depth = depth[box_slices(silhouette.box)]
        unoccluded = (distances - test_depth * ray_lengths <= _DELTA) | (test_depth == 0)
        return cls(silhouette.box, distances, (distances > 0) & unoccluded)

    def within(self, box: Box) -> tuple[Array, Array]:
        """The distances and the visibility in a part of its own box."""
        x, y = self.box[:2]
        window = box_slices((box[0] - x, box[1] - y, box[2] - x, box[3] - y))
        return self.distances[window], self.visible[window]


def vsd(estimate: DistanceMap, truth: DistanceMap, tolerances: Array) -> Array:
    """The share of visible pixels at which the two disagree, for each tolerance in metres."""
    box = intersection(estimate.box, truth.box)
    if box[2] <= box[0] or box[3] <= box[1]:
        return np.ones(len(tolerances))
    distances, visible = estimate.within(box)
    true_distances, truly_visible = truth.within(box)
    # The estimate also shows wherever it covers the visible truth.
    both = truly_visible & (distances > 0)
    union = truth.visible.sum() + estimate.visible.sum() - (truly_visible & visible).sum()
    gaps = np.sort(np.abs(distances - true_distances)[both])
    return np.asarray(1 - np.searchsorted(gaps, tolerances) / max(union, 1))
