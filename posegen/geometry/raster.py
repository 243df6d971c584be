"""An exact software rasteriser: the depth of a posed mesh along the ray through each pixel's centre."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from posegen.geometry import lens_raster
from posegen.geometry.arrays import Array, Box, Points, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import transform
from posegen.runtime.jit import kernel

NEAR = 1e-4  # Whatever is nearer to the camera's plane than this, in metres, is cut away.
_REMEMBERED_BYTES = 64 << 20
_SMALL = 4  # A face whose box holds at most this many pixel centres a side is tested at each of them.
_BATCH = 10_000  # faces that are sorted by size together
_LANES = 200  # faces that are tested together
_ON_EDGE = 1e-6  # square pixels: a centre that spans less with an edge may lie on either side of it


@dataclass(frozen=True)
class Drawing:
    """A mesh drawn alone, on BOP's canvas: the image with one more image's width and height on every side."""

    points: Array  # (V, 3): u, v and 1 / z. Through a lens, the vertices in the camera's frame.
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


def projected(vertices: Points, faces: Array, P: Array) -> tuple[Array, Array, Array]:
    """A mesh under a 3x4 pinhole projection, cut at the near plane: its points, faces and extent (see `_project`)."""
    points, extent = _project(vertices, P)
    least_z = extent[4]
    if least_z < NEAR:
        vertices, faces = _clip(vertices @ P[:, :3].T + P[:, 3], faces)
        points, extent = _project(vertices, np.eye(3, 4))
    return points, faces, extent


def _draw(mesh: Mesh, T_cam_obj: Pose, camera: Camera) -> Drawing:
    if camera.lens is not None:
        return _draw_through_lens(mesh, T_cam_obj, camera)
    points, faces, extent = projected(mesh.vertices, mesh.faces, camera.K @ T_cam_obj[:3])
    u0, v0, u1, v1, _ = extent.tolist()
    x0, x1 = (_on_canvas(u, camera.width) for u in (u0, u1))
    y0, y1 = (_on_canvas(v, camera.height) for v in (v0, v1))
    if x1 <= x0 or y1 <= y0:
        return Drawing(points, faces, 0, 0, np.zeros((0, 0), np.float32), 0, (0, 0, 0, 0))
    inverse_depth = np.zeros((y1 - y0, x1 - x0), np.float32)
    count, left, top, right, bottom = _fill(points, faces, x0, y0, inverse_depth)
    return Drawing(points, faces, x0, y0, inverse_depth, count, (left, top, right, bottom))


def _draw_through_lens(mesh: Mesh, T_cam_obj: Pose, camera: Camera) -> Drawing:
    points_cam = transform(T_cam_obj, mesh.vertices)
    canvas = -camera.width, -camera.height, 2 * camera.width, 2 * camera.height
    x0, y0, inverse_depth = lens_raster.cast(points_cam, mesh.faces, camera, canvas)
    count, left, top, right, bottom = _coverage(inverse_depth, x0, y0)
    return Drawing(points_cam, mesh.faces, x0, y0, inverse_depth, count, (left, top, right, bottom))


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
def _fill(points: Array, faces: Array, x0: int, y0: int, out: Array) -> tuple[int, int, int, int, int]:
    """Draw both sides of every face. Returns the number of covered pixels, and their box.

    Most faces of a scan cover a pixel or none. Those of one size are drawn together, so that no branch is mispredicted.
    """
    height, width = out.shape
    cells = _cells(points, x0, y0, width, height)
    side = _SMALL + 2
    by_size = np.empty((side * side, min(len(faces), _BATCH)), np.uint32)
    counts = np.empty(side * side, np.uint32)
    for start in range(0, len(faces), _BATCH):
        counts[:] = 0
        for face in range(np.uint32(start), np.uint32(min(start + _BATCH, len(faces)))):
            a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
            columns = max(cells[a, 0], cells[b, 0], cells[c, 0]) - min(cells[a, 0], cells[b, 0], cells[c, 0])
            rows = max(cells[a, 1], cells[b, 1], cells[c, 1]) - min(cells[a, 1], cells[b, 1], cells[c, 1])
            size = np.uint32(min(rows, side - 1) * side + min(columns, side - 1))
            by_size[size, counts[size]] = face
            counts[size] += 1
        for rows in range(1, side):
            for columns in range(1, side):
                chosen = by_size[rows * side + columns, : counts[rows * side + columns]]
                if not len(chosen):
                    continue
                if max(rows, columns) <= _SMALL:
                    chosen = _test_centres(points, cells, faces, chosen, rows, columns, x0, y0, out)
                _scan_convert(points, faces, chosen, x0, y0, out)
    return _coverage(out, x0, y0)


@kernel
def _cells(points: Array, x0: int, y0: int, width: int, height: int) -> Array:
    """For each point, the window's first column and row at or after it."""
    cells = np.empty((len(points), 2), np.int32)
    for i in range(len(points)):
        u = np.ceil(points[i, 0]) - x0
        v = np.ceil(points[i, 1]) - y0
        cells[i, 0] = min(u, width) if u > 0 else 0
        cells[i, 1] = min(v, height) if v > 0 else 0
    return cells


@kernel
def _test_centres(
    points: Array, cells: Array, faces: Array, chosen: Array, rows: int, columns: int, x0: int, y0: int, out: Array
) -> Array:
    """Draw faces whose boxes have this size. Returns those that have a pixel centre on an edge, reusing `chosen`."""
    width = out.shape[1]
    pixels = out.reshape(-1)
    corners = np.empty((9, _LANES))  # u, v and 1 / z of each corner, about the first pixel of the face's box
    firsts = np.empty(_LANES, np.uint32)
    values = np.empty(_LANES, np.float32)
    on_edge = np.empty(_LANES, np.int32)
    undecided = 0
    for start in range(0, len(chosen), _LANES):
        lanes = chosen[start : start + _LANES]
        for i in range(len(lanes)):
            face = lanes[i]
            a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
            left = min(cells[a, 0], cells[b, 0], cells[c, 0])
            top = min(cells[a, 1], cells[b, 1], cells[c, 1])
            firsts[i] = top * width + left
            on_edge[i] = 0
            u, v = float(left + x0), float(top + y0)
            corners[0, i], corners[1, i], corners[2, i] = points[a, 0] - u, points[a, 1] - v, points[a, 2]
            corners[3, i], corners[4, i], corners[5, i] = points[b, 0] - u, points[b, 1] - v, points[b, 2]
            corners[6, i], corners[7, i], corners[8, i] = points[c, 0] - u, points[c, 1] - v, points[c, 2]
        for y in range(rows):
            for x in range(columns):
                _depths_at(corners, len(lanes), float(x), float(y), values, on_edge)
                offset = np.uint32(y * width + x)
                for i in range(len(lanes)):
                    pixels[firsts[i] + offset] = max(pixels[firsts[i] + offset], values[i])
        for i in range(len(lanes)):
            chosen[undecided] = lanes[i]
            undecided += on_edge[i]
    return chosen[:undecided]


@kernel
def _depths_at(corners: Array, count: int, x: float, y: float, values: Array, on_edge: Array) -> None:
    """Each face's 1 / z at one pixel of its box, or 0 off it. The compiler takes several faces in one instruction."""
    for i in range(count):
        ua, ub, uc = corners[0, i] - x, corners[3, i] - x, corners[6, i] - x
        va, vb, vc = corners[1, i] - y, corners[4, i] - y, corners[7, i] - y
        # Twice the signed area between the centre and the edge that faces each corner.
        sa, sb, sc = ub * vc - vb * uc, uc * va - vc * ua, ua * vb - va * ub
        least, most = min(sa, sb, sc), max(sa, sb, sc)
        inside = (least > _ON_EDGE) | (most < -_ON_EDGE)
        beside = (least < -_ON_EDGE) & (most > _ON_EDGE)
        on_edge[i] |= not (inside | beside)
        w = (sa * corners[2, i] + sb * corners[5, i] + sc * corners[8, i]) / (sa + sb + sc)
        values[i] = w if inside else 0.0


@kernel
def _scan_convert(points: Array, faces: Array, chosen: Array, x0: int, y0: int, out: Array) -> None:
    """Draw faces row by row. An edge is always walked downwards, so neighbours leave no gap."""
    height, width = out.shape
    x1, y1 = x0 + width, y0 + height
    for face in chosen:
        a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        va, vb, vc = points[a, 1], points[b, 1], points[c, 1]
        first = max(np.ceil(min(va, vb, vc)), y0)
        last = min(np.ceil(max(va, vb, vc)), y1)
        if not first < last:
            continue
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


@kernel
def _coverage(out: Array, x0: int, y0: int) -> tuple[int, int, int, int, int]:
    height, width = out.shape
    in_row = np.zeros(height, np.int32)
    in_column = np.zeros(width, np.int32)
    for y in range(height):
        covered = 0
        for x in range(width):
            covered += out[y, x] > 0
            in_column[x] += out[y, x] > 0
        in_row[y] = covered
    rows = np.flatnonzero(in_row)
    columns = np.flatnonzero(in_column)
    if not len(rows):
        return 0, 0, 0, 0, 0
    return in_row.sum(), x0 + columns[0], y0 + rows[0], x0 + columns[-1] + 1, y0 + rows[-1] + 1
