"""What lights a traced scene: rectangular lamps, and the surroundings beyond the floor.

Lamps shine through the room's walls, which only the camera sees.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import cv2
import drjit as dr
import mitsuba as mi
import numpy as np

from posegen.generation.scene import Light, Panorama, Scene
from posegen.generation.tracing.scattering import Opaque
from posegen.generation.tracing.surfaces import Surface
from posegen.generation.tracing.uploads import floats, integers, opaque_vector
from posegen.geometry import panoramas
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import unit

_ASPECT = 1.5  # the root of a lamp's length over its width
_LAMPS = 4
_LEAST_AMBIENT = 0.4  # of the floor's light, which plain shading takes to come from all around
_DRAWS = 1 << 20  # entries in the table from which a panorama's texels are drawn
_BILINEAR = np.array([1, 6, 1], np.float32) / 8  # what a texel and its neighbours give to the mean over its area


@dataclass(frozen=True)
class Lamp:
    """A rectangle that faces the objects."""

    centre: Array
    first: Array  # half of one side
    second: Array
    radiance: Array

    @classmethod
    def of(cls, light: Light, distance: float) -> "Lamp":
        """The lamp that gives a light's irradiance at this distance. A softer one is larger."""
        half = _half_side(light)
        x, y, _ = light.direction
        first = unit(np.array([y, -x, 0]) if x or y else np.array([1.0, 0, 0]))
        second = np.cross(light.direction, first)
        a, b = half * _ASPECT, half / _ASPECT
        projected = 2 * sum(p / math.hypot(1, p) * math.atan(q / math.hypot(1, p)) for p, q in ((a, b), (b, a)))
        sides = first * a * distance, second * b * distance
        return cls(light.direction * distance, *sides, light.colour * math.pi / projected)


def _half_side(light: Light) -> float:
    """Half the mean side of a lamp, over its distance."""
    return 0.03 + 0.22 * light.softness


def lamps_of(scene: Scene) -> list[Lamp]:
    """A scene's lamps, about the objects. Those that only stand for a photographed panorama are left out."""
    if scene.surroundings is not None and scene.surroundings.photographed:
        return []
    distance = float(np.linalg.norm(scene.room.high - scene.room.low))
    return [Lamp.of(light, distance) for light in scene.lights]


class Lights:
    """Draws directions towards a scene's light, and tells what comes from any direction."""

    def __init__(self, scene: Scene) -> None:
        lamps = lamps_of(scene)
        if lamps:  # Dark ones fill up, so that the same kernels serve any number.
            lamps += [replace(lamps[0], radiance=np.zeros(3))] * (_LAMPS - len(lamps))
        self._lamps = [_Lamp(lamp) for lamp in lamps]
        surroundings = scene.surroundings
        self.shows_surroundings = surroundings is not None and surroundings.photographed
        self._panorama = None if surroundings is None else _uploaded(surroundings.panorama, self.shows_surroundings)
        self._gain = opaque_vector(scene.environment if surroundings is None else surroundings.gain)
        self._turn = dr.opaque(mi.Float, 0.0 if surroundings is None else surroundings.turn)
        plain = [(light.direction, math.pi * light.colour) for light in scene.lights]
        plain += [(np.array([0.0, 0, 1]), np.zeros(3))] * (_LAMPS - len(plain))
        self._plain = [(opaque_vector(direction), opaque_vector(colour)) for direction, colour in plain]
        self._ambient = opaque_vector(np.maximum(scene.environment, _LEAST_AMBIENT))
        self._blur = dr.opaque(mi.Float, _half_side(scene.lights[0]) / 2 if scene.lights else 0.0)
        # Glass mostly shows the floor. Were it taken as white, coarse light would step at its outline, and leave a rim.
        self._behind_glass = opaque_vector(scene.room.floor.mean_colour() ** 2.2 + 0.02)
        self.on_walls = opaque_vector(scene.wall_light)

    @property
    def can_be_drawn(self) -> bool:
        """Whether `sample` has anything to draw."""
        return bool(self._lamps) or self.shows_surroundings

    def sample(self, point: Any, normal: Any, choice: Any, square: Any) -> tuple[Any, Any, Any]:
        """A direction towards a light, its radiance and its density. Each lamp counts by what it gives the surface."""
        if self._panorama is not None and self.shows_surroundings:
            direction = self._panorama.sample(choice, square, self._turn)
            return direction, *self._surroundings(direction)
        direction, radiance, density = mi.Vector3f(0, 0, 1), mi.Vector3f(0), mi.Float(0)
        below = mi.Float(0)
        for lamp, share in zip(self._lamps, self._shares(normal), strict=True):
            taken = (choice >= below) & (share > 0)
            offset = lamp.centre + lamp.first * (2 * square.x - 1) + lamp.second * (2 * square.y - 1) - point
            direction = dr.select(taken, offset, direction)
            radiance = dr.select(taken, lamp.radiance, radiance)
            density = dr.select(taken, share / (lamp.area * dr.abs(dr.dot(offset, lamp.axis))), density)
            below = below + share
        length = dr.norm(direction)
        return direction / length, radiance, density * length * length * length

    def arriving(self, point: Any, direction: Any, normal: Any, density: Any) -> Any:
        """The radiance along rays that meet no body, weighted against `sample`.

        They were drawn with this density at a surface with this normal.
        """
        radiance, rival = self._surroundings(direction)
        if self.shows_surroundings:
            return radiance * balance(density, rival)
        for lamp, share in zip(self._lamps, self._shares(normal), strict=True):
            cosine = dr.dot(direction, lamp.axis)
            length = dr.dot(lamp.centre - point, lamp.axis) / cosine
            offset = point + direction * length - lamp.centre
            within = (cosine > 0) & (length > 0)
            for side in (lamp.first, lamp.second):
                within &= dr.abs(dr.dot(offset, side)) < dr.squared_norm(side)
            rival = share * length * length / (lamp.area * cosine)
            radiance += dr.select(within, lamp.radiance * balance(density, rival), 0)
        return radiance

    def plain_shading(self, surface: Surface, direction: Any) -> Any:
        """A surface's radiance without shadows or reflections. It has the fine detail that coarse light lacks."""
        material = Opaque(surface, direction, self._blur)
        lit = sum(material.evaluate(towards)[0] * colour for towards, colour in self._plain)
        return dr.lerp(lit + (material.albedo + 0.005) * self._ambient, self._behind_glass, surface.transmission)

    def _surroundings(self, direction: Any) -> tuple[Any, Any]:
        if self._panorama is None:
            return mi.Vector3f(self._gain), mi.Float(0)
        radiance, density = self._panorama.read(direction, self._turn)
        return radiance * self._gain, density

    def _shares(self, normal: Any) -> list[Any]:
        weights = [lamp.power * dr.maximum(dr.dot(normal, lamp.axis), 0.05) for lamp in self._lamps]
        return [weight / (sum(weights) + 1e-30) for weight in weights]


def balance(density: Any, rival: Any) -> Any:
    """The power heuristic's weight for a direction that was drawn with one density, and had a rival's too."""
    return dr.select(density > 0, dr.rcp(1 + dr.square(rival / density)), 0)


class _Lamp:
    """A `Lamp` as the kernels take it."""

    def __init__(self, lamp: Lamp) -> None:
        self.centre, self.first, self.second, self.radiance = map(opaque_vector, vars(lamp).values())
        self.axis = opaque_vector(unit(lamp.centre))
        area = 4 * float(np.linalg.norm(lamp.first) * np.linalg.norm(lamp.second))
        self.area = dr.opaque(mi.Float, area)
        self.power = dr.opaque(mi.Float, area * float(lamp.radiance.mean()))


class _Panorama:
    """A panorama. If it `is_drawn`, a table draws the texels of its upper half by brightness, since a sun is one."""

    def __init__(self, panorama: Panorama, is_drawn: bool) -> None:
        radiance = panorama.radiance
        self._size = [dr.opaque(mi.Float, float(side)) for side in radiance.shape[1::-1]]
        self._texels = floats(np.pad(radiance, [(0, 0), (0, 0), (0, 1)]))
        self._is_drawn = is_drawn
        if is_drawn:
            angles = panoramas.solid_angles(len(radiance))
            counts = _draw_counts(radiance, angles)
            self._draws = integers(np.arange(counts.size, dtype=np.uint32).repeat(counts.ravel()))
            self._densities = floats(counts / _DRAWS / angles)

    def read(self, direction: Any, turn: Any) -> tuple[Any, Any]:
        """The radiance from a direction, and the density with which `sample` takes it."""
        u = (turn - dr.atan2(direction.y, direction.x)) / (2 * math.pi)
        u -= dr.floor(u)
        v = dr.safe_acos(direction.z) / math.pi
        width, height = self._size
        x = u * width + width - 0.5
        y = dr.clip(v * height - 0.5, 0, height - 1.001)
        rows = []
        for row in (dr.floor(y), dr.floor(y) + 1):
            first = mi.UInt32(row) * mi.UInt32(width)
            columns = (column - width * dr.floor((column + 0.5) / width) for column in (dr.floor(x), dr.floor(x) + 1))
            left, right = (dr.gather(mi.Vector4f, self._texels, first + mi.UInt32(column)) for column in columns)
            rows.append(dr.lerp(left, right, x - dr.floor(x)))
        texel = dr.lerp(*rows, y - dr.floor(y))
        density = mi.Float(0)
        if self._is_drawn:
            column, row = (mi.UInt32(dr.minimum(at * side, side - 1)) for at, side in ((u, width), (v, height)))
            density = dr.gather(mi.Float, self._densities, row * mi.UInt32(width) + column)
        return mi.Vector3f(texel.x, texel.y, texel.z), density

    def sample(self, choice: Any, square: Any, turn: Any) -> Any:
        """Draw a direction from uniform numbers."""
        cell = dr.gather(mi.UInt32, self._draws, dr.minimum(mi.UInt32(choice * _DRAWS), _DRAWS - 1))
        width, height = self._size
        row = dr.floor((mi.Float(cell) + 0.5) / width)
        azimuth = turn - (mi.Float(cell) - row * width + square.x) * (2 * math.pi / width)
        top, bottom = (dr.cos((row + edge) * (math.pi / height)) for edge in (0, 1))
        z = dr.lerp(top, bottom, square.y)
        sine, cosine = dr.sincos(azimuth)
        across = dr.safe_sqrt(1 - z * z)
        return mi.Vector3f(across * cosine, across * sine, z)


def _draw_counts(radiance: Array, angles: Array) -> Array:
    """How many of the table's entries each texel has."""
    weights = (cv2.sepFilter2D(radiance @ np.ones(3, np.float32), -1, _BILINEAR, _BILINEAR) + 1e-9) * angles
    weights[len(weights) // 2 :] = 0  # The floor hides most of it.
    ends = np.round(np.cumsum(weights) * (_DRAWS / weights.sum())).astype(int)
    return np.asarray(np.diff(ends, prepend=0).reshape(weights.shape))


_uploaded = lru_cache(1)(_Panorama)
