"""Equirectangular panoramas, seen from inside. The first row is straight up, and columns run clockwise from +x."""

import numpy as np

from posegen.geometry.arrays import Array


def directions(rows: int) -> Array:
    """(rows, 2 rows, 3): the unit vector through the middle of each texel."""
    angles = (np.arange(2 * rows, dtype=np.float32) + 0.5) * np.float32(np.pi / rows)
    polar = angles[:rows, None]
    parts = np.sin(polar) * np.cos(angles), -np.sin(polar) * np.sin(angles), np.cos(polar)
    return np.stack(np.broadcast_arrays(*parts), axis=2)


def solid_angles(rows: int) -> Array:
    """(rows, 1): that of one texel in each row."""
    return np.asarray(-np.diff(np.cos(np.linspace(0, np.pi, rows + 1)))[:, None] * np.pi / rows)


def irradiance(radiance: Array) -> Array:
    """The colour of a white floor under a panorama."""
    heights = np.maximum(np.cos(np.linspace(0, np.pi, len(radiance) + 1)), 0)
    return np.asarray(-np.diff(heights**2) @ radiance.mean(axis=1, dtype=float))
