"""An exact software rasteriser: the depth of a posed mesh along the ray through each pixel's centre."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from posegen.geometry.arrays import Array, Box, Points, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import transform
from posegen.runtime.jit import kernel

NEAR = 1e-4  # Whatever is nearer to the camera's plane than this, in metres, is cut away.
_REMEMBERED_BYTES = 64 << 20


@dataclass(frozen=True)
class Drawing:
    """A mesh drawn alone, on BOP's canvas: the image with one more image's width and height on every side."""

    points: Array  # (V, 3): u, v and 1 / z
    faces: Array
    x0: int
    y0: int
    inverse_depth: Array  # 1 / z in the window that starts at (x0, y0); 0 off the mesh
    count: int
    box: Box  # around the covered pixels; empty if there are none

    @property
    def nbytes(self) -> int:
        return self.points.nbytes + self.inverse_depth.nbytes


class _DrawingCache(dict[tuple[object, ...], tuple[Mesh, Drawing]]):
    """Drawings by mesh, pose and camera."""

    bytes_held = 0


_cache = ContextVar[_DrawingCache | None]("cache", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    """Within it, a drawing is kept until the same mesh is drawn again at a pose and camera that agree to the bit.

    The labeller draws each model for its amodal mask. The validator draws it at the label that it decodes, and gets the
    kept drawing only if that is the same.
    """
    token = _cache.set(_DrawingCache())
    try:
        yield
    finally:
        _cache.reset(token)


def draw(mesh: Mesh, T_cam_obj: Pose, camera: Camera) -> Drawing:
    """Rasterise the mesh at a pose."""
    cache = _cache.get()
    if cache is None:
        return _draw(mesh, T_cam_obj, camera)
    key = (id(mesh), T_cam_obj[:3].tobytes(), camera)
    if key in cache:
        _, drawing = cache.pop(key)
        cache.bytes_held -= drawing.nbytes
        return drawing
    drawing = _draw(mesh, T_cam_obj, camera)
    if drawing.count and cache.bytes_held + drawing.nbytes <= _REMEMBERED_BYTES:
        cache[key] = mesh, drawing  # Holding the mesh keeps its id from being used again.
        cache.bytes_held += drawing.nbytes
    return drawing


def _draw(mesh: Mesh, T_cam_obj: Pose, camera: Camera) -> Drawing:
    faces = mesh.faces
    points, extent = _project(mesh.vertices, camera.K @ T_cam_obj[:3])
    least_z = extent[4]
    if least_z < NEAR:
        vertices, faces = _clip(transform(T_cam_obj, mesh.vertices), faces)
        points, extent = _project(vertices, camera.K @ np.eye(3, 4))
    u0, v0, u1, v1, _ = extent.tolist()
    x0, x1 = (_on_canvas(u, camera.width) for u in (u0, u1))
    y0, y1 = (_on_canvas(v, camera.height) for v in (v0, v1))
    if x1 <= x0 or y1 <= y0:
        return Drawing(points, faces, 0, 0, np.zeros((0, 0), np.float32), 0, (0, 0, 0, 0))
    inverse_depth = np.zeros((y1 - y0, x1 - x0), np.float32)
    count, left, top, right, bottom = _fill(points, faces, x0, y0, inverse_depth)
    return Drawing(points, faces, x0, y0, inverse_depth, count, (left, top, right, bottom))


def _on_canvas(coordinate: float, side: int) -> int:
    """The first pixel at or after a coordinate, within the canvas."""
    return math.ceil(min(2 * side, max(-side, coordinate)))


def _clip(vertices: Points, faces: Array) -> tuple[Array, Array]:
    """What lies beyond the near plane, as separate triangles."""
    triangles = vertices[faces]
    front = triangles[..., 2] >= NEAR
    kept = [triangles[front.all(axis=1)]]
    for in_front in (1, 2):
        cut = front.sum(axis=1) == in_front
        # a is the corner that is alone on its side, and ab and ac are where its edges cross the plane.
        lone = np.argmax(front[cut] == (in_front == 1), axis=1)
        a, b, c = (triangles[cut][np.arange(len(lone)), (lone + step) % 3] for step in range(3))
        ab, ac = (a + (end - a) * (NEAR - a[:, 2:]) / (end[:, 2:] - a[:, 2:]) for end in (b, c))
        if in_front == 1:
            kept.append(np.stack([a, ab, ac], axis=1))
        else:
            kept.append(np.stack([ab, b, c], axis=1))
            kept.append(np.stack([ab, c, ac], axis=1))
    corners = np.concatenate(kept).reshape(-1, 3)
    return corners, np.arange(len(corners), dtype=np.int32).reshape(-1, 3)


@kernel
def _project(vertices: Points, P: Array) -> tuple[Array, Array]:
    """The points, and their least u and v, greatest u and v, and least z."""
    points = np.empty_like(vertices)
    u0 = v0 = z0 = np.inf
    u1 = v1 = -np.inf
    for i in range(len(vertices)):
        x, y, z = vertices[i, 0], vertices[i, 1], vertices[i, 2]
        depth = P[2, 0] * x + P[2, 1] * y + P[2, 2] * z + P[2, 3]
        w = 1 / depth
        u = (P[0, 0] * x + P[0, 1] * y + P[0, 2] * z + P[0, 3]) * w
        v = (P[1, 0] * x + P[1, 1] * y + P[1, 2] * z + P[1, 3]) * w
        points[i, 0], points[i, 1], points[i, 2] = u, v, w
        u0, v0 = min(u0, u), min(v0, v)
        u1, v1 = max(u1, u), max(v1, v)
        z0 = min(z0, depth)
    return points, np.array([u0, v0, u1, v1, z0])


@kernel
def _candidates(points: Array, faces: Array, x0: int, y0: int, x1: int, y1: int) -> Array:
    """The faces whose box holds several pixel centres, or one that is not plainly beside them. It does not branch."""
    found = np.empty(len(faces), np.uint32)
    count = 0
    for face in range(len(faces)):
        a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        ua, ub, uc = points[a, 0], points[b, 0], points[c, 0]
        va, vb, vc = points[a, 1], points[b, 1], points[c, 1]
        u = max(np.ceil(min(ua, ub, uc)), x0)
        v = max(np.ceil(min(va, vb, vc)), y0)
        columns = min(np.ceil(max(ua, ub, uc)), x1) - u
        rows = min(np.ceil(max(va, vb, vc)), y1) - v
        ua, ub, uc = ua - u, ub - u, uc - u
        va, vb, vc = va - v, vb - v, vc - v
        sides = ua * vb - va * ub, ub * vc - vb * uc, uc * va - vc * ua
        beside = (min(sides) < -1e-6) & (max(sides) > 1e-6) & (columns * rows == 1)
        found[count] = face
        count += (columns > 0) & (rows > 0) & ~beside
    return found[:count]


@kernel
def _fill(points: Array, faces: Array, x0: int, y0: int, out: Array) -> tuple[int, int, int, int, int]:
    """Scan-convert both sides of every face. An edge is always walked downwards, so neighbours leave no gap."""
    height, width = out.shape
    x1, y1 = x0 + width, y0 + height
    left, top, right, bottom = x1, y1, x0, y0
    for face in _candidates(points, faces, x0, y0, x1, y1):
        a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        va, vb, vc = points[a, 1], points[b, 1], points[c, 1]
        first = max(np.ceil(min(va, vb, vc)), y0)
        last = min(np.ceil(max(va, vb, vc)), y1)
        # Sort the corners from top to bottom.
        a, b = (b, a) if va > vb else (a, b)
        b, c = (c, b) if points[b, 1] > vc else (b, c)
        a, b = (b, a) if points[a, 1] > points[b, 1] else (a, b)
        for y in range(int(first), int(last)):
            p, q = (a, b) if y < points[b, 1] else (b, c)
            s = (y - points[a, 1]) / (points[c, 1] - points[a, 1])
            t = (y - points[p, 1]) / (points[q, 1] - points[p, 1])
            u0 = points[a, 0] + s * (points[c, 0] - points[a, 0])
            u1 = points[p, 0] + t * (points[q, 0] - points[p, 0])
            start = max(np.ceil(min(u0, u1)), x0)
            stop = min(np.ceil(max(u0, u1)), x1)
            if not start < stop or not math.isfinite(u0 + u1):
                continue
            w0 = points[a, 2] + s * (points[c, 2] - points[a, 2])
            w1 = points[p, 2] + t * (points[q, 2] - points[p, 2])
            slope = (w1 - w0) / (u1 - u0)
            w0 += (start - u0) * slope
            row, column = np.uint32(y - y0), np.uint32(start - x0)
            for step in range(np.uint32(stop - start)):
                out[row, column + step] = max(out[row, column + step], np.float32(w0 + step * slope))
            left, top = min(left, int(start)), min(top, y)
            right, bottom = max(right, int(stop)), max(bottom, y + 1)
    count = 0
    for y in range(height):
        for x in range(width):
            count += out[y, x] > 0
    return (count, left, top, right, bottom) if count else (0, 0, 0, 0, 0)
