"""Motion blur from one picture, that of the exposure's middle.

Depth, ids and velocities give each pixel a straight streak. The picture is then warped to several instants along
those, the nearest surface winning each pixel, and the warps are averaged.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from posegen.generation.scene import Motion, Scene, View
from posegen.geometry import raster
from posegen.geometry.arrays import Array, Depth
from posegen.geometry.camera import Camera
from posegen.runtime.jit import kernel

_TILE = 16  # pixels a side. Each tile takes as many instants as its longest streak needs.
_MIN_STREAK = 0.3  # pixels
_LONGEST = 0.25  # of the image's longer side
_SPACING = 1.5  # pixels between a streak's instants
_MAX_INSTANTS = 32
_ALIKE = 1.0  # pixels: streaks that differ by less cannot cover each other
_SAME_DEPTH = 1e-3


@dataclass(frozen=True)
class Streaks:
    """How far each pixel's surface moves in the image while the shutter is open."""

    vectors: Array  # (H, W, 2) float32, in pixels
    depth: Depth


def find_streaks(scene: Scene, view: View, motion: Motion, depth: Depth, ids: Array) -> Streaks | None:
    """The streaks of a view, or `None` if nothing moves."""
    relative = np.array([np.zeros((4, 4)), *motion.bodies]) - motion.camera  # The room's comes first.
    if not relative.any():
        return None
    twists = (view.shutter * view.T_cam_world @ relative @ view.T_world_cam)[:, :3].astype(np.float32)
    owners = _owners(scene, view, motion, depth, ids)
    return Streaks(_vectors(_rays(view.camera), depth, owners, twists, _LONGEST * max(depth.shape)), depth)


def smeared(light: Array, streaks: Streaks) -> Array:
    """Average linear RGB over the exposure."""
    bounds = _reaching(_tile_bounds(streaks.vectors))
    return _smeared(np.ascontiguousarray(light), streaks.vectors, streaks.depth, bounds)


def _owners(scene: Scene, view: View, motion: Motion, depth: Depth, ids: Array) -> Array:
    """For each pixel, 1 plus the index of its body. The room, and unlabelled bodies that stand still, have 0."""
    labelled = [number for number, body in enumerate(scene.bodies, 1) if body.obj is not None]
    owners = np.array([0, *labelled], np.int32).take(ids)
    for number, (body, twist) in enumerate(zip(scene.bodies, motion.bodies, strict=True), 1):
        if body.obj is None and twist.any():  # It has no id, so it is known by its depth.
            drawing = raster.draw(body.mesh, view.T_cam_world @ body.T_world_obj * [*body.scale, 1], view.camera)
            _claim(owners, number, depth, drawing.inverse_depth, drawing.x0, drawing.y0)
    return np.asarray(owners)


@kernel
def _claim(owners: Array, number: int, depth: Depth, inverse_depth: Array, x0: int, y0: int) -> None:
    for y in range(max(y0, 0), min(y0 + inverse_depth.shape[0], depth.shape[0])):
        for x in range(max(x0, 0), min(x0 + inverse_depth.shape[1], depth.shape[1])):
            if abs(inverse_depth[y - y0, x - x0] * depth[y, x] - 1) < _SAME_DEPTH:
                owners[y, x] = number


@lru_cache(4)
def _rays(camera: Camera) -> Array:
    """(H, W, 3, 3): each pixel's unit ray, then how its u and its v change as that ray does. Zero beyond the field."""
    rays = camera.directions(np.arange(-1, camera.width + 1), np.arange(-1, camera.height + 1)[:, None])
    return _with_derivatives(rays)


@kernel
def _with_derivatives(rays: Array) -> Array:
    table = np.zeros((rays.shape[0] - 2, rays.shape[1] - 2, 3, 3), np.float32)
    along_u, along_v = np.empty(3), np.empty(3)
    for y in range(table.shape[0]):
        for x in range(table.shape[1]):
            uu = uv = vv = 0.0
            for k in range(3):
                along_u[k] = (rays[y + 1, x + 2, k] - rays[y + 1, x, k]) / 2
                along_v[k] = (rays[y + 2, x + 1, k] - rays[y, x + 1, k]) / 2
                uu += along_u[k] ** 2
                uv += along_u[k] * along_v[k]
                vv += along_v[k] ** 2
            determinant = uu * vv - uv * uv
            if determinant > 0:
                for k in range(3):
                    table[y, x, 0, k] = rays[y + 1, x + 1, k]
                    table[y, x, 1, k] = (vv * along_u[k] - uv * along_v[k]) / determinant
                    table[y, x, 2, k] = (uu * along_v[k] - uv * along_u[k]) / determinant
    return table


@kernel
def _vectors(rays: Array, depth: Depth, owners: Array, twists: Array, longest: float) -> Array:
    vectors = np.empty((*depth.shape, 2), np.float32)
    zero = np.float32(0)
    for y in range(depth.shape[0]):
        for x in range(depth.shape[1]):
            a, b, c = rays[y, x, 0, 0], rays[y, x, 0, 1], rays[y, x, 0, 2]
            nearness = c / depth[y, x] if depth[y, x] > 0 else zero  # What has no depth counts as far away.
            i = owners[y, x]
            du = dv = zero
            for k in range(3):
                change = twists[i, k, 0] * a + twists[i, k, 1] * b + twists[i, k, 2] * c + twists[i, k, 3] * nearness
                du += rays[y, x, 1, k] * change
                dv += rays[y, x, 2, k] * change
            scale = 1.0
            if du * du + dv * dv > longest * longest:
                scale = longest / math.hypot(du, dv)
            vectors[y, x, 0], vectors[y, x, 1] = du * scale, dv * scale
    return vectors


@kernel
def _tile_bounds(vectors: Array) -> Array:
    """For each tile, the least and the greatest streak along u and v."""
    height, width = vectors.shape[:2]
    bounds = np.empty((-(-height // _TILE), -(-width // _TILE), 2, 2), np.float32)
    for row, column in np.ndindex(bounds.shape[:2]):
        for axis in range(2):
            low = high = vectors[row * _TILE, column * _TILE, axis]
            for y in range(row * _TILE, min((row + 1) * _TILE, height)):
                for x in range(column * _TILE, min((column + 1) * _TILE, width)):
                    low, high = min(low, vectors[y, x, axis]), max(high, vectors[y, x, axis])
            bounds[row, column, 0, axis], bounds[row, column, 1, axis] = low, high
    return bounds


@kernel
def _reaching(own: Array) -> Array:
    """Widen each tile's bounds by those of the tiles whose streaks may reach it."""
    bounds = own.copy()
    rows, columns = own.shape[:2]
    for row, column in np.ndindex(rows, columns):
        tile = own[row, column]
        across = math.ceil((max(-tile[0, 0], tile[1, 0]) - _MIN_STREAK) / (2 * _TILE))
        down = math.ceil((max(-tile[0, 1], tile[1, 1]) - _MIN_STREAK) / (2 * _TILE))
        for y in range(max(row - down, 0), min(row + down + 1, rows)):
            for x in range(max(column - across, 0), min(column + across + 1, columns)):
                for axis in range(2):
                    bounds[y, x, 0, axis] = min(bounds[y, x, 0, axis], tile[0, axis])
                    bounds[y, x, 1, axis] = max(bounds[y, x, 1, axis], tile[1, axis])
    return bounds


@kernel
def _smeared(light: Array, vectors: Array, depth: Depth, bounds: Array) -> Array:
    height, width = depth.shape
    mean = light.copy()
    winners = np.empty((_TILE, _TILE, 3), np.float32)
    for row, column in np.ndindex(bounds.shape[:2]):
        tile = bounds[row, column]
        length = math.hypot(max(-tile[0, 0], tile[1, 0]), max(-tile[0, 1], tile[1, 1]))
        if length < _MIN_STREAK:
            continue
        box = column * _TILE, row * _TILE, min((column + 1) * _TILE, width), min((row + 1) * _TILE, height)
        mean[box[1] : box[3], box[0] : box[2]] = 0
        instants = min(max(math.ceil(length / _SPACING), 2), _MAX_INSTANTS)
        alike = max(tile[1, 0] - tile[0, 0], tile[1, 1] - tile[0, 1]) < _ALIKE
        for instant in range(instants):
            time = np.float32((instant + 0.5) / instants - 0.5)
            if instant == 0:
                winners[:, :, 2] = np.inf
            if not alike:
                _find_winners(winners, vectors, depth, box, tile, time)
            _add_warp(mean, np.float32(1 / instants), light, vectors, depth, winners, box, time)
    return mean


@kernel
def _find_winners(
    winners: Array, vectors: Array, depth: Depth, box: tuple[int, int, int, int], bounds: Array, time: np.float32
) -> None:
    """The streak and depth of the nearest surface that lands on each pixel of a tile. The depth is inf if none does."""
    x0, y0, x1, y1 = box
    winners[:, :, 2] = np.inf
    most = 1 if time > 0 else 0
    left = max(math.floor(x0 - time * bounds[most, 0]), 0)
    top = max(math.floor(y0 - time * bounds[most, 1]), 0)
    right = min(math.ceil(x1 - time * bounds[1 - most, 0]), depth.shape[1])
    bottom = min(math.ceil(y1 - time * bounds[1 - most, 1]), depth.shape[0])
    for y in range(top, bottom):
        for x in range(left, right):
            u = x - x0 + 0.5 + time * vectors[y, x, 0]
            v = y - y0 + 0.5 + time * vectors[y, x, 1]
            if 0 <= u < _TILE and 0 <= v < _TILE and depth[y, x] < winners[int(v), int(u), 2]:
                winners[int(v), int(u), 0] = vectors[y, x, 0]
                winners[int(v), int(u), 1] = vectors[y, x, 1]
                winners[int(v), int(u), 2] = depth[y, x]


@kernel
def _add_warp(
    mean: Array,
    weight: np.float32,
    light: Array,
    vectors: Array,
    depth: Depth,
    winners: Array,
    box: tuple[int, int, int, int],
    time: np.float32,
) -> None:
    """Add one instant of a tile.

    Where no surface lands, something hidden has come into view. Following the pixel's own streak back finds what lies
    beside a body that has left. Where that ends on a nearer body which moves otherwise, the pixel stays as it is.
    """
    x0, y0, x1, y1 = box
    height, width = depth.shape
    values = light.ravel()
    zero, one = np.float32(0), np.float32(1)
    last_u, last_v = np.float32(width - 1), np.float32(height - 1)
    for y in range(y0, y1):
        for x in range(x0, x1):
            du, dv = vectors[y, x, 0], vectors[y, x, 1]
            uncovered = winners[y - y0, x - x0, 2] == np.inf
            if not uncovered:
                du, dv = winners[y - y0, x - x0, 0], winners[y - y0, x - x0, 1]
            u = min(max(np.float32(x) - time * du, zero), last_u)
            v = min(max(np.float32(y) - time * dv, zero), last_v)
            if uncovered:
                row, column = np.uint32(v + 0.5), np.uint32(u + 0.5)
                differs = abs(vectors[row, column, 0] - du) + abs(vectors[row, column, 1] - dv) > 2 * _ALIKE
                if differs and depth[row, column] < depth[y, x]:
                    u, v = np.float32(x), np.float32(y)
            left, top = min(int(u), width - 2), min(int(v), height - 2)
            right_share, lower_share = u - np.float32(left), v - np.float32(top)
            for k in range(3):
                i = 3 * (top * width + left) + k
                upper = values[np.uint64(i)] * (one - right_share) + values[np.uint64(i + 3)] * right_share
                i += 3 * width
                lower = values[np.uint64(i)] * (one - right_share) + values[np.uint64(i + 3)] * right_share
                mean[y, x, k] += weight * (upper + lower_share * (lower - upper))
