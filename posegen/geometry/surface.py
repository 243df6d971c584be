"""Exact nearest points on a mesh, and the rays that it stops, through a tree of boxes over its faces."""

import math
from functools import lru_cache

import numpy as np

from posegen.geometry.arrays import Array, Points
from posegen.geometry.mesh import Mesh, morton_order
from posegen.geometry.transforms import unit
from posegen.runtime.jit import kernel

_LEAF = 4  # faces


class Surface:
    """A mesh, indexed for finding its nearest points."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self.normals = unit(mesh.area_vectors())
        triangles = mesh.vertices[mesh.faces]
        order = morton_order(triangles.mean(axis=1))
        # A complete binary tree in heap order. The last face is repeated to fill the leaves in use.
        used = math.ceil(len(order) / _LEAF)
        self._order = np.pad(order, (0, used * _LEAF - len(order)), "edge")
        self._triangles = triangles[self._order]
        leaves = 1 << (used - 1).bit_length()
        self._boxes = np.full((2 * leaves, 2, 3), np.inf)
        self._boxes[:, 1] = -np.inf
        corners = self._triangles.reshape(used, -1, 3)
        self._boxes[leaves : leaves + used] = np.stack([corners.min(axis=1), corners.max(axis=1)], axis=1)
        while leaves > 1:
            children = self._boxes[leaves : 2 * leaves].reshape(-1, 2, 2, 3)
            self._boxes[leaves // 2 : leaves, 0] = children[:, :, 0].min(axis=1)
            self._boxes[leaves // 2 : leaves, 1] = children[:, :, 1].max(axis=1)
            leaves //= 2

    def nearest(self, points: Points, enough: float = 0.0) -> tuple[Array, Array]:
        """For each point, the nearest point of the mesh and the face that it lies on, or any nearer than `enough`."""
        found, slots = _nearest(np.array(points, np.float64, order="C"), self._triangles, self._boxes, enough**2)
        return found, self._order[slots]

    def distance(self, points: Points) -> Array:
        """Each point's distance from the mesh."""
        return np.asarray(np.linalg.norm(self.nearest(points)[0] - points, axis=1))

    def blocks(self, origins: Points, direction: Array) -> Array:
        """Whether the mesh stops each of these parallel rays."""
        x, y, z = map(float, direction)
        return _blocked(np.array(origins, np.float64, order="C"), (x, y, z), self._triangles, self._boxes)


def sample_surface(mesh: Mesh, count: int) -> tuple[Array, Array, Array]:
    """Points spread by area, the same at every call, each with its face and the weights of that face's corners."""
    areas = np.linalg.norm(mesh.area_vectors(), axis=1)
    rng = np.random.default_rng(0)
    faces = rng.choice(len(areas), count, p=areas / areas.sum())
    weights = rng.dirichlet([1, 1, 1], count)
    return np.einsum("sc,sci->si", weights, mesh.vertices[mesh.faces[faces]]), faces, weights


def corner_weights(mesh: Mesh, faces: Array, points: Points) -> Array:
    """The barycentric coordinates of points on these faces."""
    a, b, c = mesh.vertices[mesh.faces[faces]].transpose(1, 0, 2) - points
    areas = np.linalg.norm([np.cross(b, c), np.cross(c, a), np.cross(a, b)], axis=2).T + 1e-300
    return np.asarray(areas / areas.sum(axis=1, keepdims=True))


def colours_at(mesh: Mesh, faces: Array, weights: Array) -> Array | None:
    """The mesh's colours, from 0 to 255, at points given by their faces and barycentric coordinates."""
    corners = mesh.faces[faces]
    if mesh.texture is not None and mesh.uv is not None:
        return mesh.texels(np.einsum("sc,sci->si", weights, mesh.uv[corners])).astype(float)
    if mesh.colours is None:
        return None
    return np.asarray(np.einsum("sc,sci->si", weights, mesh.colours[corners]))


surface_of = lru_cache(32)(Surface)
Point = tuple[float, float, float]


@kernel
def _nearest(points: Points, triangles: Array, boxes: Array, enough: float) -> tuple[Array, Array]:
    """A point is likely to lie near the last one, whose face is tried first if a fit may be `enough` (squared)."""
    found = np.zeros(points.shape)
    slots = np.zeros(len(points), np.int64)
    stack = np.empty(64, np.int64)
    leaves = len(boxes) // 2
    for i in range(len(points)):
        point = (points[i, 0], points[i, 1], points[i, 2])
        best = np.inf
        stack[0] = 1
        size = 1
        if enough > 0 and i > 0:
            offset = _to_triangle(triangles, slots[i - 1], point)
            best = _dot(offset, offset)
            slots[i] = slots[i - 1]
            found[i, 0], found[i, 1], found[i, 2] = _step(point, offset, 1.0)
        while size and best >= enough:
            size -= 1
            node = stack[size]
            if not _box_distance(boxes, node, point) < best:
                continue
            if node < leaves:
                nearer = _box_distance(boxes, 2 * node + 1, point) < _box_distance(boxes, 2 * node, point)
                stack[size] = 2 * node + 1 - nearer
                stack[size + 1] = 2 * node + nearer
                size += 2
                continue
            for slot in range((node - leaves) * _LEAF, (node - leaves + 1) * _LEAF):
                offset = _to_triangle(triangles, slot, point)
                if _dot(offset, offset) < best:
                    best = _dot(offset, offset)
                    slots[i] = slot
                    found[i, 0], found[i, 1], found[i, 2] = _step(point, offset, 1.0)
    return found, slots


@kernel
def _blocked(origins: Points, direction: Point, triangles: Array, boxes: Array) -> Array:
    blocked = np.zeros(len(origins), np.bool_)
    stack = np.empty(64, np.int64)
    leaves = len(boxes) // 2
    for i in range(len(origins)):
        origin = (origins[i, 0], origins[i, 1], origins[i, 2])
        stack[0] = 1
        size = 1
        while size and not blocked[i]:
            size -= 1
            node = stack[size]
            if not _meets_box(boxes, node, origin, direction):
                continue
            if node < leaves:
                stack[size] = 2 * node
                stack[size + 1] = 2 * node + 1
                size += 2
                continue
            for slot in range((node - leaves) * _LEAF, (node - leaves + 1) * _LEAF):
                blocked[i] |= _meets_triangle(triangles, slot, origin, direction)
    return blocked


@kernel
def _meets_box(boxes: Array, node: int, origin: Point, direction: Point) -> bool:
    enter = 0.0
    leave = np.inf
    for axis in range(3):
        far = int(direction[axis] >= 0)
        step = direction[axis] if direction[axis] else 1e-300
        enter = max(enter, (boxes[node, 1 - far, axis] - origin[axis]) / step)
        leave = min(leave, (boxes[node, far, axis] - origin[axis]) / step)
    return enter <= leave


@kernel
def _meets_triangle(triangles: Array, slot: int, origin: Point, direction: Point) -> bool:
    """A ray meets a triangle if its direction is a sum of the vectors to the corners, with no negative weight."""
    a = _step((triangles[slot, 0, 0], triangles[slot, 0, 1], triangles[slot, 0, 2]), origin, -1.0)
    b = _step((triangles[slot, 1, 0], triangles[slot, 1, 1], triangles[slot, 1, 2]), origin, -1.0)
    c = _step((triangles[slot, 2, 0], triangles[slot, 2, 1], triangles[slot, 2, 2]), origin, -1.0)
    volume = _triple(a, b, c)
    u, v, w = _triple(direction, b, c), _triple(a, direction, c), _triple(a, b, direction)
    return volume != 0 and min(u * volume, v * volume, w * volume) >= 0


@kernel
def _triple(a: Point, b: Point, c: Point) -> float:
    return _dot(a, (b[1] * c[2] - b[2] * c[1], b[2] * c[0] - b[0] * c[2], b[0] * c[1] - b[1] * c[0]))


@kernel
def _box_distance(boxes: Array, node: int, point: Point) -> float:
    """The squared distance from the point to a node's box."""
    total = 0.0
    for axis in range(3):
        total += max(boxes[node, 0, axis] - point[axis], point[axis] - boxes[node, 1, axis], 0.0) ** 2
    return total


@kernel
def _to_triangle(triangles: Array, slot: int, point: Point) -> Point:
    """The shortest vector from the point to the triangle."""
    a = _step((triangles[slot, 0, 0], triangles[slot, 0, 1], triangles[slot, 0, 2]), point, -1.0)
    b = _step((triangles[slot, 1, 0], triangles[slot, 1, 1], triangles[slot, 1, 2]), point, -1.0)
    c = _step((triangles[slot, 2, 0], triangles[slot, 2, 1], triangles[slot, 2, 2]), point, -1.0)
    ab, ac = _step(b, a, -1.0), _step(c, a, -1.0)
    bb, bc, cc = _dot(ab, ab), _dot(ab, ac), _dot(ac, ac)
    determinant = bb * cc - bc * bc
    u = (bc * _dot(a, ac) - cc * _dot(a, ab)) / determinant
    v = (bc * _dot(a, ab) - bb * _dot(a, ac)) / determinant
    if u >= 0 and v >= 0 and u + v <= 1:
        return _step(_step(a, ab, u), ac, v)
    best = a
    for start, edge in ((a, ab), (a, ac), (b, _step(c, b, -1.0))):
        along = -_dot(start, edge) / (_dot(edge, edge) + 1e-300)
        offset = _step(start, edge, min(max(along, 0.0), 1.0))
        best = offset if _dot(offset, offset) < _dot(best, best) else best
    return best


@kernel
def _step(start: Point, direction: Point, times: float) -> Point:
    return start[0] + times * direction[0], start[1] + times * direction[1], start[2] + times * direction[2]


@kernel
def _dot(a: Point, b: Point) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
