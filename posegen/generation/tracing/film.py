"""Turns paths into a picture: how many each pixel gets, where in it they start, and their mean."""

import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np

from posegen.generation.rendering.colour import PLASTIC
from posegen.generation.scene import View
from posegen.generation.tracing import guides, paths
from posegen.generation.tracing.lights import Lights
from posegen.generation.tracing.quality import Quality
from posegen.generation.tracing.surfaces import cast, surface_at
from posegen.generation.tracing.tables import Tables
from posegen.generation.tracing.uploads import floats, integers, opaque_vector
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera
from posegen.runtime.jit import kernel

_WAVE = 80_000  # paths at a time
_GLOSSY = 0.25  # the roughness below which highlights are finer than a coarse picture of the light
_ROTATED_GRID = (0.375, 0.125), (-0.125, 0.375)


class Film:
    """One view of a scene."""

    def __init__(self, tables: Tables, lights: Lights, view: View, antialiased: bool = True) -> None:
        """Unless it is `antialiased`, all of a pixel's rays pass through its centre."""
        self._spread_out = dr.opaque(mi.Float, float(antialiased))
        self._tables = tables
        self._lights = lights
        self.shape = view.camera.height, view.camera.width
        self._rays, self.in_field = _ray_table(view.camera)
        self._columns = dr.opaque(mi.UInt32, view.camera.width)
        self._eye = opaque_vector(view.eye - tables.origin)
        self._axes = [opaque_vector(axis) for axis in view.T_world_cam[:3, :3].T]

    def look(self, counts: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the pixels and guides of so many rays in each pixel, a wave at a time."""
        for pixels, _, direction, spread in self._waves(counts):
            hit = cast(self._tables, self._eye, direction, coherent=True)
            surface = surface_at(self._tables, hit, self._eye, direction, spread * hit.distance)
            shiny = (hit.body >= guides.FIRST_BODY) & ((surface.metallic > 0.3) | (surface.roughness < _GLOSSY))
            kind = dr.select(shiny, mi.Float(guides.SHINY), guides.MATT)
            kind = dr.select(surface.transmission > 0, guides.CLEAR, kind)
            albedo = paths.albedo_of(surface, hit, self._lights, direction)
            shading = dr.select(hit.body == guides.WALLS, albedo, self._lights.plain_shading(surface, direction))
            yield pixels, _as_rows([*albedo, *surface.normal, hit.distance, mi.Float(hit.body), kind, *shading])

    def centres(self) -> Array:
        """The guide at each pixel's centre."""
        rows = [found for _, found in self.look(np.ones(self.shape, np.uint32))]
        return np.concatenate(rows).reshape(*self.shape, -1)

    def expose(self, counts: Array, quality: Quality, seed: int, layers: Array) -> None:
        """Write the mean of so many paths in each pixel into (3, H, W, 3) layers of radiance, albedo and normal."""
        for pixels, number, direction, spread in self._waves(counts * self.in_field):
            seeds = paths.mixed(paths.mixed(integers(pixels) + dr.opaque(mi.UInt32, seed)) + number)
            started = paths.camera_paths(seeds, self._eye, direction, spread)
            traced = paths.trace(self._tables, self._lights, started, quality)
            for layer, values in zip(layers, vars(traced).values(), strict=True):
                average(_as_rows(list(values)), pixels, layer.reshape(-1, 3))

    def _waves(self, counts: Array) -> Iterator[tuple[Array, Any, Any, Any]]:
        """Yield each ray's pixel, number in that pixel, direction and cone, for whole pixels at a time."""
        counts = counts.ravel().astype(np.uint32)
        ends = np.cumsum(counts, dtype=np.int64)
        total = int(ends[-1])
        waves = -(-total // _WAVE)
        bounds = np.searchsorted(ends, np.arange(waves + 1) * total // max(waves, 1), "right").tolist()
        for start, stop in itertools.pairwise(bounds):
            samples = _samples(counts, start, stop)
            pixel, number, count = map(integers, samples)
            # Points come in opposite pairs, so that edges do not shift. A lone one is the centre.
            offset = 0.5 + mi.Vector2f(1 / PLASTIC, 1 / PLASTIC**2) * (mi.Float(number >> 1) + 1)
            offset -= dr.floor(offset) + 0.5
            offset = dr.select(count == 2, mi.Vector2f(0.25), offset)
            offset = dr.select(count == 4, dr.select(number < 2, *map(mi.Vector2f, _ROTATED_GRID)), offset)
            offset = dr.select(number == (count & 0xFFFFFFFE), 0, dr.select((number & 1) == 0, offset, -offset))
            direction, spread = self._ray(pixel, offset * self._spread_out)
            yield samples[0], number, direction, spread * dr.select(count > 1, 1 - 0.3 * self._spread_out, 1.0)

    def _ray(self, pixel: Any, offset: Any) -> tuple[Any, Any]:
        """The direction of a point in a pixel, between the rays of it and its neighbours; and the pixel's angle."""
        stride = self._columns + 2
        row = mi.UInt32((mi.Float64(pixel) + 0.5) / mi.Float64(self._columns))
        index = pixel + 2 * row + stride + 1
        beside = dr.select(offset.x < 0, index - 1, index + 1), dr.select(offset.y < 0, index - stride, index + stride)
        centre, across, down = (dr.gather(mi.Vector4f, self._rays, place).xyz for place in (index, *beside))
        across, down = (dr.select(dr.squared_norm(other) > 0, other - centre, 0) for other in (across, down))
        x, y, z = dr.normalize(centre + across * dr.abs(offset.x) + down * dr.abs(offset.y) + 1e-12)
        angle = dr.sqrt((dr.squared_norm(across) + dr.squared_norm(down)) / 2)
        return self._axes[0] * x + self._axes[1] * y + self._axes[2] * z, angle


@lru_cache(8)
def _ray_table(camera: Camera) -> tuple[Any, Array]:
    """The unit rays of the image and of a rim of one pixel, or zero beyond the field; and the pixels that have one."""
    rays = camera.directions(np.arange(-1, camera.width + 1), np.arange(-1, camera.height + 1)[:, None])
    return floats(np.pad(np.nan_to_num(rays), [(0, 0), (0, 0), (0, 1)])), np.isfinite(rays[1:-1, 1:-1, 2])


def _as_rows(columns: list[Any]) -> Array:
    """(N, C) on the host."""
    return np.asarray(dr.ravel(mi.ArrayXf(*columns))).reshape(-1, len(columns))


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
def average(values: Array, pixels: Array, means: Array) -> None:
    """Write the mean of each run of one pixel's values."""
    start = 0
    while start < len(pixels):
        stop = start + 1
        while stop < len(pixels) and pixels[stop] == pixels[start]:
            stop += 1
        for channel in range(3):
            total = 0.0
            for path in range(start, stop):
                total += values[path, channel]
            means[pixels[start], channel] = total / (stop - start)
        start = stop
