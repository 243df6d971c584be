"""The errors that compare a model's vertices at two poses: MSSD, MSPD, ADD and ADD-S."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from posegen.data.catalogue import ObjectModel
from posegen.geometry.arrays import Array, Points, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import morton_order
from posegen.runtime.jit import kernel

_SPINS = math.ceil(math.pi / 0.01)  # BOP's steps about a continuous axis
_LEAF_SIZE = 32  # With uncompacted nodes, this answered fastest on the meshes of LM-O.


class Distances:
    """The pose errors of one object, in metres and pixels."""

    def __init__(self, model: ObjectModel) -> None:
        self.symmetries = model.symmetries.sampled(_SPINS)
        vertices = model.mesh.vertices
        self._vertices = vertices[morton_order(vertices)]  # Neighbours in turn search the same part of the tree.

    def mssd(self, estimate: Pose, truth: Pose) -> float:
        """The maximum symmetry-aware surface distance."""
        return _min_max_distance(self._vertices, estimate[:3].copy(), truth[:3] @ self.symmetries, False)

    def mspd(self, estimate: Pose, truth: Pose, camera: Camera) -> float:
        """The maximum symmetry-aware projection distance, in the pixels of the camera and its lens."""
        if camera.lens is not None:
            return self._mspd_through_lens(estimate, truth @ self.symmetries, camera)
        K = camera.K
        return _min_max_distance(self._vertices, K @ estimate[:3], K @ truth[:3] @ self.symmetries, True)

    def mspd_bounds(self, estimates: Array, truth: Pose, camera: Camera) -> Array:
        """A lower bound of each estimate's MSPD, from one vertex."""
        vertex = np.append(self._vertices[0], 1)
        places = camera.project(self.symmetries @ vertex @ truth[:3].T)
        gaps = camera.project(estimates[:, :3] @ vertex)[:, None] - places
        return np.asarray(np.nan_to_num(np.linalg.norm(gaps, axis=2)).min(axis=1))

    def add(self, estimate: Pose, truth: Pose) -> float:
        """The mean distance between each vertex's two places."""
        return _mean_norm(self._vertices, (estimate - truth)[:3])

    def adds(self, estimate: Pose, truth: Pose) -> float:
        """The mean distance from each vertex at the true pose to the nearest at the estimated one."""
        # Neighbours are found in the model's frame, and measured in the camera's, since R may be slightly off.
        points = _transformed(self._vertices, np.linalg.solve(estimate, truth)[:3])
        _, nearest = self._tree.query(points)
        rotation_only = estimate[:3] * [1, 1, 1, 0]
        return _mean_norm(self._tree.data[nearest] - points, rotation_only)

    def _mspd_through_lens(self, estimate: Pose, truths: Array, camera: Camera) -> float:
        """The search of `_min_max_distance`, where a projection is no matrix."""
        pixels = camera.project(_transformed(self._vertices, estimate[:3].copy()))
        if not np.isfinite(pixels).all():
            return math.inf
        bounds = np.zeros(len(truths))
        measured = set()
        while (best := int(bounds.argmin())) not in measured:
            measured.add(best)
            true_pixels = camera.project(_transformed(self._vertices, truths[best, :3].copy()))
            worst = np.linalg.norm(true_pixels - pixels, axis=1).argmax()
            places = camera.project(truths[:, :3] @ np.append(self._vertices[worst], 1))
            bounds = np.maximum(bounds, np.linalg.norm(places - pixels[worst], axis=1))
        return float(bounds[best])

    @cached_property
    def _tree(self) -> Any:
        return KDTree(np.unique(self._vertices, axis=0), _LEAF_SIZE, compact_nodes=False)


@kernel
def _apply(P: Array, vertices: Points, i: int) -> tuple[float, float, float]:
    """One vertex, times a 3x4 matrix."""
    x, y, z = vertices[i, 0], vertices[i, 1], vertices[i, 2]
    return (
        P[0, 0] * x + P[0, 1] * y + P[0, 2] * z + P[0, 3],
        P[1, 0] * x + P[1, 1] * y + P[1, 2] * z + P[1, 3],
        P[2, 0] * x + P[2, 1] * y + P[2, 2] * z + P[2, 3],
    )


@kernel
def _transformed(vertices: Points, P: Array) -> Points:
    points = np.empty((len(vertices), 3))
    for i in range(len(vertices)):
        points[i, 0], points[i, 1], points[i, 2] = _apply(P, vertices, i)
    return points


@kernel
def _squared_distance(vertices: Points, i: int, A: Array, B: Array, projected: bool) -> float:
    a = _apply(A, vertices, i)
    b = _apply(B, vertices, i)
    if projected:
        squared = (a[0] / a[2] - b[0] / b[2]) ** 2 + (a[1] / a[2] - b[1] / b[2]) ** 2
        return squared if squared >= 0 else np.inf  # A vertex in the camera's plane gives no number.
    return (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2


@kernel
def _min_max_distance(vertices: Points, estimate: Array, truths: Array, projected: bool) -> float:
    """The least, over the symmetric truths, of the greatest distance of a vertex.

    A few vertices give each truth a lower bound, and only the one with the lowest is measured in full.
    """
    bounds = np.zeros(len(truths))
    exact = np.zeros(len(truths), np.bool_)
    best = 0
    while not exact[best]:
        truth = truths[best]
        greatest = 0.0
        worst = 0
        for i in range(len(vertices)):
            squared = _squared_distance(vertices, i, estimate, truth, projected)
            if squared > greatest:
                greatest = squared
                worst = i
        exact[best] = True
        for other in range(len(truths)):
            bounds[other] = max(bounds[other], _squared_distance(vertices, worst, estimate, truths[other], projected))
        best = int(np.argmin(bounds))
    return math.sqrt(bounds[best])


@kernel
def _mean_norm(vertices: Points, P: Array) -> float:
    total = 0.0
    for i in range(len(vertices)):
        x, y, z = _apply(P, vertices, i)
        total += math.sqrt(x * x + y * y + z * z)
    return total / len(vertices)
