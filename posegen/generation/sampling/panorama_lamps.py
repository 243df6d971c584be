"""Meters a photographed panorama, and finds the lamps that stand for it in the rasteriser."""

import math

import numpy as np

from posegen.generation.scene import Light
from posegen.geometry import panoramas
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import unit

_ROWS = 64  # at which lamps are looked for
_MAX_LAMPS = 3
_CONE = math.cos(math.radians(30))  # Light this near to a lamp's direction belongs to it.
_MIN_SHARE = 0.03  # of the floor's light, for a lamp to count
_MIN_HEIGHT = math.sin(math.radians(10))  # Longer shadows would not fit the shadow maps.
_MAX_CONTRAST = 2.0  # between a surface that faces the light and the exposure's white
_MAX_BALANCE = 2.5  # the factor by which white balance may change a channel
_BRIGHTEST = 1e8


def exposed(radiance: Array) -> Array:
    """A panorama under automatic exposure and white balance. Raises `ValueError` if it gives no light.

    The floor is shown at its albedo, or darker where light from the side would burn the objects out.
    """
    rays, flux = _sky(radiance)
    floor = rays[:, 2] @ flux
    if not floor.mean() > 0:
        raise ValueError("it is black above the horizon")
    balance = floor.mean() / np.clip(floor, floor.mean() / _MAX_BALANCE, floor.mean() * _MAX_BALANCE)
    normals = panoramas.directions(8)[:4].reshape(-1, 3)
    facing = np.maximum(normals @ rays.T, 0) @ flux * balance
    level = max((floor * balance).mean(), facing.mean(axis=1).max() / _MAX_CONTRAST)
    return np.asarray(np.minimum(radiance * (balance / level), _BRIGHTEST), np.float32)


def find_lamps(radiance: Array) -> list[Light]:
    """The brightest parts of a panorama's upper half, strongest first. Each gives the floor what its part does."""
    rays, flux = _sky(radiance)
    angles = panoramas.solid_angles(_ROWS)[: _ROWS // 2].repeat(2 * _ROWS)
    brightness = flux.mean(axis=1) / angles
    flux *= (1 - np.median(brightness) / np.maximum(brightness, 1e-30)).clip(0)[:, None]  # The rest is environment.
    candidates = panoramas.directions(_ROWS // 4)[: _ROWS // 8].reshape(-1, 3)
    nearness = np.maximum(candidates @ rays.T - _CONE, 0)
    lamps = []
    for _ in range(_MAX_LAMPS):
        power = flux.mean(axis=1)
        within = nearness[np.argmax(nearness @ (power * (rays[:, 2] + 0.2)))] > 0
        on_floor = rays[within, 2] @ flux[within]
        if on_floor.mean() < _MIN_SHARE:
            break
        mean = power[within] @ rays[within] / power[within].sum()
        spread = math.sqrt(max(1 - mean @ mean, 0))  # radians
        direction = unit(mean)
        if direction[2] < _MIN_HEIGHT:
            direction = np.append(unit(mean[:2]) * math.sqrt(1 - _MIN_HEIGHT**2), _MIN_HEIGHT)
        lamps.append(Light(direction, on_floor / direction[2], min(spread / 0.22, 1)))
        flux[within] = 0
    return lamps


def _sky(radiance: Array) -> tuple[Array, Array]:
    """The direction of each cell above the horizon, and the colour that it gives a white surface that faces it."""
    step = len(radiance) // _ROWS
    cells = radiance.reshape(_ROWS, step, 2 * _ROWS, step, 3).mean(axis=1).mean(axis=2, dtype=float)
    flux = cells * panoramas.solid_angles(_ROWS)[..., None] / math.pi
    return panoramas.directions(_ROWS)[: _ROWS // 2].reshape(-1, 3), flux[: _ROWS // 2].reshape(-1, 3)
