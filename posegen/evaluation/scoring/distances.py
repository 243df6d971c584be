"""The errors that compare a model's vertices at two poses: MSSD, MSPD, ADD and ADD-S."""

import math
from functools import cached_property

import numpy as np

from posegen.data.catalogue import ObjectModel
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import morton_order
from posegen.runtime.jit import kernel

_SPINS = math.ceil(math.pi / 0.01)  # BOP's steps about a continuous axis
_LEAF = 32  # vertices


class Distances:
    """Those of one object, in metres and pixels. Each takes the estimated pose and then the true one."""

    def __init__(self, model: ObjectModel) -> None:
        vertices = model.mesh.vertices
        self.mesh, self.diameter = model.mesh, model.diameter
        self.symmetries = model.symmetries.sampled(_SPINS)
        self._vertices = vertices[morton_order(vertices)]

    def mssd(self, estimate: Array, truth: Array) -> float:
        return _least_greatest(self._vertices, estimate[:3].copy(), truth[:3] @ self.symmetries, False)

    def mspd(self, estimate: Array, truth: Array, camera: Camera) -> float:
        K = camera.K
        return _least_greatest(self._vertices, K @ estimate[:3], K @ truth[:3] @ self.symmetries, True)

    def add(self, estimate: Array, truth: Array) -> float:
        return _mean_length(self._vertices, (estimate - truth)[:3])

    def adds(self, estimate: Array, truth: Array) -> float:
        """Neighbours are found in the model's frame, and measured in the camera's, where R may be slightly off."""
        to_model = np.linalg.solve(estimate, truth)[:3]
        return _mean_nearest(self._vertices, to_model, estimate[:3, :3].copy(), *self._tree)

    @cached_property
    def _tree(self) -> tuple[Array, Array]:
        """Leaves of a balanced k-d tree as (leaf, axis, vertex), and the boxes of all its nodes in heap order."""
        points = np.unique(self._vertices, axis=0)
        depth = max(math.ceil(math.log2(len(points) / _LEAF)), 0)
        groups = points[np.linspace(0, len(points) - 1, -(-len(points) >> depth) << depth).round().astype(int)][None]
        boxes = [np.zeros((1, 2, 3))]
        for level in range(depth + 1):
            boxes.append(np.stack([groups.min(axis=1), groups.max(axis=1)], axis=1))
            if level < depth:
                along = groups[np.arange(len(groups)), :, np.ptp(boxes[-1], axis=1).argmax(axis=1)]
                groups = np.take_along_axis(groups, along.argsort(axis=1)[..., None], 1).reshape(2 << level, -1, 3)
        return np.ascontiguousarray(groups.transpose(0, 2, 1)), np.concatenate(boxes)


@kernel
def _apply(P: Array, vertices: Array, i: int) -> tuple[float, float, float]:
    x, y, z = vertices[i, 0], vertices[i, 1], vertices[i, 2]
    return (
        P[0, 0] * x + P[0, 1] * y + P[0, 2] * z + P[0, 3],
        P[1, 0] * x + P[1, 1] * y + P[1, 2] * z + P[1, 3],
        P[2, 0] * x + P[2, 1] * y + P[2, 2] * z + P[2, 3],
    )


@kernel
def _gap(vertices: Array, i: int, A: Array, B: Array, projected: bool) -> float:
    """Squared."""
    a, b = _apply(A, vertices, i), _apply(B, vertices, i)
    if projected:
        gap = (a[0] / a[2] - b[0] / b[2]) ** 2 + (a[1] / a[2] - b[1] / b[2]) ** 2
        return gap if gap >= 0 else np.inf  # A vertex in the camera's plane gives no number.
    return (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2


@kernel
def _least_greatest(vertices: Array, estimate: Array, truths: Array, projected: bool) -> float:
    """A few vertices give each symmetry a lower bound. Only the lowest is ever measured in full."""
    bounds, exact = np.zeros(len(truths)), np.zeros(len(truths), np.bool_)
    best = 0
    while not exact[best]:
        truth, greatest, worst = truths[best], 0.0, 0
        for i in range(len(vertices)):
            gap = _gap(vertices, i, estimate, truth, projected)
            if gap > greatest:
                greatest, worst = gap, i
        exact[best] = True
        for other in range(len(truths)):
            bounds[other] = max(bounds[other], _gap(vertices, worst, estimate, truths[other], projected))
        best = int(np.argmin(bounds))
    return math.sqrt(bounds[best])


@kernel
def _mean_length(vertices: Array, P: Array) -> float:
    total = 0.0
    for i in range(len(vertices)):
        x, y, z = _apply(P, vertices, i)
        total += math.sqrt(x * x + y * y + z * z)
    return total / len(vertices)


@kernel
def _mean_nearest(vertices: Array, to_model: Array, R: Array, leaves: Array, boxes: Array) -> float:
    """Each search starts at the leaf that won the last, and looks at its ancestors' other children."""
    stack, total, leaf, slot = np.empty(128, np.int64), 0.0, 0, 0
    for i in range(len(vertices)):
        x, y, z = _apply(to_model, vertices, i)
        best, node, size = np.inf, leaf + len(leaves), 0
        while node > 1:
            stack[size], node, size = node ^ 1, node >> 1, size + 1
        for low in range(size // 2):
            stack[low], stack[size - 1 - low] = stack[size - 1 - low], stack[low]
        stack[size], size = leaf + len(leaves), size + 1
        while size:
            size -= 1
            node = stack[size]
            dx = max(boxes[node, 0, 0] - x, x - boxes[node, 1, 0], 0.0)
            dy = max(boxes[node, 0, 1] - y, y - boxes[node, 1, 1], 0.0)
            dz = max(boxes[node, 0, 2] - z, z - boxes[node, 1, 2], 0.0)
            if dx * dx + dy * dy + dz * dz >= best:
                continue
            if node < len(leaves):
                stack[size], stack[size + 1], size = 2 * node, 2 * node + 1, size + 2
                continue
            here = np.uint32(node - len(leaves))
            for j in range(leaves.shape[2]):
                gap = (leaves[here, 0, j] - x) ** 2 + (leaves[here, 1, j] - y) ** 2 + (leaves[here, 2, j] - z) ** 2
                if gap < best:
                    best, leaf, slot = gap, node - len(leaves), j
        x, y, z, length = leaves[leaf, 0, slot] - x, leaves[leaf, 1, slot] - y, leaves[leaf, 2, slot] - z, 0.0
        for row in range(3):
            length += (R[row, 0] * x + R[row, 1] * y + R[row, 2] * z) ** 2
        total += math.sqrt(length)
    return total / len(vertices)
