"""The exact rasteriser's way through a lens: each pixel's true ray is cast at the faces that have a piece near it."""

from typing import Any

import numpy as np

from posegen.geometry.arrays import Array, Box, Points
from posegen.geometry.camera import LEAST_RAY_Z, Camera
from posegen.geometry.pieces import pieces_of
from posegen.geometry.ray_table import ray_table
from posegen.runtime.jit import kernel

Vector = tuple[float, float, float]
# The planes through the camera and each edge, the corners' z, and a volume whose sign tells the side that is seen.
Face = tuple[Vector, Vector, Vector, Vector, float]

NO_DEPTH = 1e9  # 1 / z on a pixel that shows the mesh, but looks too far sideways to have a depth
_BEND = 0.5  # pixels
_NARROW = 6  # pixels: a piece that is no wider is searched over its whole box


def cast(points_cam: Points, faces: Array, camera: Camera, box: Box, ranges: bool = False) -> tuple[int, int, Array]:
    """The first column and row of a window of `box` that holds the mesh, and 1 / z in it, with 0 off the mesh.

    With `ranges`, the distance along each ray takes the place of z, and every pixel of the mesh has one.
    """
    specks, pieces = pieces_of(points_cam, faces, camera, box, _BEND)
    x0, y0, x1, y1 = _extent(pieces.pixels, pieces.margins.max(initial=_BEND), np.array(box))
    if not (len(specks) or len(pieces.faces)):
        return 0, 0, np.zeros((0, 0), np.float32)
    inverse_depth = np.zeros((y1 - y0, x1 - x0), np.float32)
    _cast(points_cam, faces, specks, *pieces, ray_table(camera).window((x0, y0, x1, y1)), x0, y0, ranges, inverse_depth)
    return x0, y0, inverse_depth


@kernel
def _extent(pixels: Array, margin: float, box: Array) -> tuple[int, int, int, int]:
    u0 = v0 = np.inf
    u1 = v1 = -np.inf
    for i in range(len(pixels)):
        u0, u1 = min(u0, pixels[i, 0]), max(u1, pixels[i, 0])
        v0, v1 = min(v0, pixels[i, 1]), max(v1, pixels[i, 1])
    x0, x1 = _within(u0 - margin, u1 + margin, box[0], box[2])
    y0, y1 = _within(v0 - margin, v1 + margin, box[1], box[3])
    return x0, y0, x1, y1


@kernel
def _within(low: float, high: float, start: int, stop: int) -> tuple[int, int]:
    """The range of whole numbers from `low` to `high`, within another."""
    return int(min(max(np.ceil(low), start), stop)), int(max(min(np.floor(high) + 1, stop), start))


@kernel
def _cast(
    points: Points,
    faces: Array,
    specks: Array,
    pixels: Array,
    corners: Array,
    owners: Array,
    margins: Array,
    rays: Array,
    x0: int,
    y0: int,
    ranges: bool,
    out: Array,
) -> None:
    """Draw both sides of every face. Neighbours share the planes through their edges to the bit, so leave no gap."""
    height, width = out.shape
    for i in range(len(specks)):
        u, v = np.uint32(specks[i, 1] - x0), np.uint32(specks[i, 2] - y0)
        ray = float(rays[v, u, 0]), float(rays[v, u, 1]), float(rays[v, u, 2])
        out[v, u] = max(out[v, u], _hit(_face(points, faces, specks[i, 0]), ray, ranges))
    for i in range(len(owners)):
        face = _face(points, faces, owners[i])
        p, q, r = np.uint32(corners[i, 0]), np.uint32(corners[i, 1]), np.uint32(corners[i, 2])
        us = pixels[p, 0] - x0, pixels[q, 0] - x0, pixels[r, 0] - x0
        vs = pixels[p, 1] - y0, pixels[q, 1] - y0, pixels[r, 1] - y0
        margin = margins[i]
        top, bottom = _within(min(vs) - margin, max(vs) + margin, 0, height)
        left, right = _within(min(us) - margin, max(us) + margin, 0, width)
        wide = right - left > _NARROW
        for y in range(np.uint32(top), np.uint32(bottom)):
            if wide:
                low, high = _span(us, vs, y - margin, y + margin)
                left, right = _within(low - margin, high + margin, 0, width)
            for x in range(np.uint32(left), np.uint32(right)):
                ray = float(rays[y, x, 0]), float(rays[y, x, 1]), float(rays[y, x, 2])
                out[y, x] = max(out[y, x], _hit(face, ray, ranges))


@kernel
def _face(points: Points, faces: Array, face: int) -> Face:
    a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
    first, second, third = _cross(points, b, c), _cross(points, c, a), _cross(points, a, b)
    volume = first[0] * points[a, 0] + first[1] * points[a, 1] + first[2] * points[a, 2]
    return first, second, third, (points[a, 2], points[b, 2], points[c, 2]), volume


@kernel
def _hit(face: Face, ray: Vector, ranges: bool) -> Any:
    """1 / z, as float32, where a ray meets a face; or 0."""
    first, second, third, zs, volume = face
    wa = volume * (first[0] * ray[0] + first[1] * ray[1] + first[2] * ray[2])
    wb = volume * (second[0] * ray[0] + second[1] * ray[1] + second[2] * ray[2])
    wc = volume * (third[0] * ray[0] + third[1] * ray[1] + third[2] * ray[2])
    inverse = (wa + wb + wc) / (wa * zs[0] + wb * zs[1] + wc * zs[2])
    inverse = inverse if ray[2] >= LEAST_RAY_Z else NO_DEPTH
    inverse = (wa + wb + wc) / (volume * volume) if ranges else inverse
    meets = (wa >= 0) & (wb >= 0) & (wc >= 0) & (wa + wb + wc > 0)
    return np.float32(inverse if meets else 0.0)


@kernel
def _cross(points: Points, p: Any, q: Any) -> Vector:
    return (
        points[p, 1] * points[q, 2] - points[p, 2] * points[q, 1],
        points[p, 2] * points[q, 0] - points[p, 0] * points[q, 2],
        points[p, 0] * points[q, 1] - points[p, 1] * points[q, 0],
    )


@kernel
def _span(us: tuple[float, ...], vs: tuple[float, ...], top: float, bottom: float) -> tuple[float, float]:
    """The least and greatest column of a triangle between two rows."""
    left, right = 1e9, -1e9
    for u0, v0, u1, v1 in ((us[0], vs[0], us[1], vs[1]), (us[1], vs[1], us[2], vs[2]), (us[2], vs[2], us[0], vs[0])):
        if v0 != v1 and min(v0, v1) <= bottom and max(v0, v1) >= top:
            for v in (top, bottom):
                u = u0 + min(max((v - v0) / (v1 - v0), 0.0), 1.0) * (u1 - u0)
                left, right = min(left, u), max(right, u)
        elif top <= v0 <= bottom:
            left, right = min(left, u0), max(right, u0)
    return left, right
