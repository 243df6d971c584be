"""Turns paths into a picture: how many each pixel gets, where in it they start, and their mean."""

import itertools
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np

from posegen.generation.scene import View
from posegen.generation.tracing import paths
from posegen.generation.tracing.lights import Lights
from posegen.generation.tracing.quality import Quality
from posegen.generation.tracing.surfaces import cast, surface_at
from posegen.generation.tracing.tables import Tables, opaque_vector
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera
from posegen.runtime.jit import kernel

_WAVE = 1 << 18  # paths at a time
_PLASTIC = 1.324717957244746  # Its inverse powers spread any number of points evenly over a square.


@dataclass(frozen=True)
class Layers:
    """(H, W, 3) float32 images."""

    radiance: Array
    albedo: Array
    normal: Array


class Film:
    """One view of a scene."""

    def __init__(self, tables: Tables, lights: Lights, view: View) -> None:
        self._tables = tables
        self._lights = lights
        self._shape = view.camera.height, view.camera.width
        self._rays, self.in_field = _ray_table(view.camera)
        self._columns = dr.opaque(mi.UInt32, view.camera.width)
        self._eye = opaque_vector(view.eye - tables.origin)
        self._axes = [opaque_vector(axis) for axis in view.T_world_cam[:3, :3].T]

    def survey(self, quality: Quality) -> tuple[Array, Array, Array]:
        """Look through each pixel's centre. Returns its albedo, its normal, and the paths that it should get."""
        pixels = self._shape[0] * self._shape[1]
        waves = []
        for start in range(0, pixels, 2 * _WAVE):
            pixel = dr.arange(mi.UInt32, min(2 * _WAVE, pixels - start)) + dr.opaque(mi.UInt32, start)
            direction, spread = self._ray(pixel, mi.Vector2f(0))
            hit = cast(self._tables, self._eye, direction, coherent=True)
            surface = surface_at(self._tables, hit, self._eye, direction, spread * hit.distance)
            shine = dr.select(surface.metallic > 0.3, 1.0, 0.0)
            kind = dr.select(surface.transmission > 0, 2.0, shine)
            values = [*surface.colour, *surface.true_normal, *surface.normal, hit.distance, mi.Float(hit.body), kind]
            waves.append(_as_rows(values))
        found = np.concatenate(waves).reshape(*self._shape, -1)
        counts = _counts(found, np.array([quality.matt, quality.metal, quality.clear]), quality.edge)
        return found[..., :3], found[..., 6:9], counts * self.in_field

    def expose(self, counts: Array, quality: Quality, seed: int) -> Layers:
        """The mean of so many paths in each pixel."""
        counts = counts.ravel().astype(np.uint32)
        ends = np.cumsum(counts, dtype=np.int64)
        means = np.zeros((3, len(counts), 3), np.float32)
        waves = -(-int(ends[-1]) // _WAVE)
        bounds = np.searchsorted(ends, np.arange(waves + 1) * (ends[-1] / max(waves, 1)), "right").tolist()
        for start, stop in itertools.pairwise(bounds):
            pixel, number, count = (mi.UInt32(column) for column in _samples(counts, start, stop))
            if not dr.width(pixel):
                continue
            # Points come in opposite pairs, so that edges do not shift. A lone one is the centre.
            pair = mi.Float(number >> 1) + 1
            offset = 0.5 + mi.Vector2f(1 / _PLASTIC, 1 / _PLASTIC**2) * pair
            offset = (offset - dr.floor(offset) - 0.5) * dr.select((number & 1) == 0, 1.0, -1.0)
            offset = dr.select(number == (count & 0xFFFFFFFE), 0, offset)
            direction, spread = self._ray(pixel, offset)
            spread *= dr.select(count > 1, 0.7, 1.0)
            seeds = paths.mixed(paths.mixed(pixel + dr.opaque(mi.UInt32, seed)) + number)
            started = paths.camera_paths(seeds, self._eye, direction, spread)
            bounces = quality.bounces * (2 if self._tables.clear else 1)
            traced = paths.trace(self._tables, self._lights, started, bounces, quality.brightest)
            _average(_as_rows([*traced.radiance, *traced.albedo, *traced.normal]), counts, start, stop, means)
        return Layers(*means.reshape(3, *self._shape, 3))

    def _ray(self, pixel: Any, offset: Any) -> tuple[Any, Any]:
        """The direction of a point in a pixel, between the rays of it and its neighbours; and the pixel's angle."""
        stride = self._columns + 2
        row = mi.UInt32((mi.Float64(pixel) + 0.5) / mi.Float64(self._columns))
        index = pixel + 2 * row + stride + 1
        beside = dr.select(offset.x < 0, index - 1, index + 1), dr.select(offset.y < 0, index - stride, index + stride)
        centre, across, down = (dr.gather(mi.Vector3f, self._rays, place) for place in (index, *beside))
        across, down = (dr.select(dr.squared_norm(other) > 0, other - centre, 0) for other in (across, down))
        x, y, z = dr.normalize(centre + across * dr.abs(offset.x) + down * dr.abs(offset.y) + 1e-12)
        angle = dr.sqrt((dr.squared_norm(across) + dr.squared_norm(down)) / 2)
        return self._axes[0] * x + self._axes[1] * y + self._axes[2] * z, angle


@lru_cache(8)
def _ray_table(camera: Camera) -> tuple[Any, Array]:
    """The unit rays of the image and of a rim of one pixel, or zero beyond the field; and the pixels that have one."""
    rays = camera.directions(np.arange(-1, camera.width + 1), np.arange(-1, camera.height + 1)[:, None])
    return mi.Float(np.nan_to_num(rays).astype(np.float32).ravel()), np.isfinite(rays[1:-1, 1:-1, 2])


def _as_rows(columns: list[Any]) -> Array:
    """(N, C) on the host."""
    return np.asarray(dr.ravel(mi.ArrayXf(*columns))).reshape(-1, len(columns))


@kernel
def _counts(found: Array, by_kind: Array, on_edge: int) -> Array:
    """A pixel gets the paths that its material needs, and more at an outline, a crease or a step in colour."""
    height, width = found.shape[:2]
    counts = np.empty((height, width), np.int32)
    for y in range(height):
        for x in range(width):
            counts[y, x] = by_kind[np.uint32(found[y, x, 11])]
    for y in range(height):
        for x in range(width):
            for v, u in ((y, max(x - 1, 0)), (max(y - 1, 0), x)):
                here, there = found[y, x], found[v, u]
                if here[10] <= 1 and there[10] == here[10] and here[5] == there[5] and here[3] == there[3]:
                    continue
                cosine = here[6] * there[6] + here[7] * there[7] + here[8] * there[8]
                step = abs(here[0] - there[0]) + abs(here[1] - there[1]) + abs(here[2] - there[2])
                if here[10] != there[10] or cosine < 0.9 or abs(here[9] - there[9]) > 0.01 * here[9] or step > 0.3:
                    most = max(on_edge, by_kind[np.uint32(max(here[11], there[11]))])
                    counts[y, x] = max(counts[y, x], most)
                    counts[v, u] = max(counts[v, u], most)
    return counts


@kernel
def _samples(counts: Array, start: int, stop: int) -> Array:
    """For each path of these pixels: its pixel, its number there, and how many that has."""
    samples = np.empty((3, counts[start:stop].sum()), np.uint32)
    path = 0
    for pixel in range(start, stop):
        for number in range(counts[pixel]):
            samples[0, path], samples[1, path], samples[2, path] = pixel, number, counts[pixel]
            path += 1
    return samples


@kernel
def _average(values: Array, counts: Array, start: int, stop: int, means: Array) -> None:
    path = 0
    for pixel in range(start, stop):
        for _ in range(counts[pixel]):
            share = np.float32(1) / np.float32(counts[pixel])
            for layer in range(3):
                for channel in range(3):
                    means[layer, pixel, channel] += share * values[path, 3 * layer + channel]
            path += 1
