"""Closed, outward-wound meshes of simple solids. No vertex is shared, so that the shipped normals keep edges sharp."""

import math

import numpy as np
from numpy.typing import ArrayLike

from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import pose


def lathe(profile: ArrayLike, segments: int) -> Mesh:
    """A (radius, z) outline turned about z. It runs outwards and up, and ends on the axis or at its start."""
    radius, z = np.asarray(profile, float).T
    angle = np.arange(segments) * 2 * math.pi / segments
    rings = np.broadcast_arrays(np.outer(radius, np.cos(angle)), np.outer(radius, np.sin(angle)), z[:, None])
    index = np.arange(len(radius) * segments).reshape(-1, segments)
    # The corners of each quad between two rings, anticlockwise.
    a = index[:-1]
    d = index[1:]
    b = np.roll(a, -1, axis=1)
    c = np.roll(d, -1, axis=1)
    faces = np.concatenate([np.stack([a, b, c], -1)[radius[:-1] > 0], np.stack([a, c, d], -1)[radius[1:] > 0]])
    return Mesh(np.stack(rings, axis=-1).reshape(-1, 3), faces.reshape(-1, 3)).unshared()


def prism(outline: ArrayLike, z0: float, z1: float) -> Mesh:
    """An anticlockwise polygon, all of which its first corner can see, extruded along z."""
    xy = np.asarray(outline, float)
    n = len(xy)
    vertices = np.concatenate([np.column_stack([xy, np.full(n, z)]) for z in (z0, z1)])
    faces = []
    for i in range(1, n - 1):
        faces += [(0, i + 1, i), (n, n + i, n + i + 1)]
    for i in range(n):
        j = (i + 1) % n
        faces += [(i, j, n + j), (i, n + j, n + i)]
    return Mesh(vertices, np.array(faces)).unshared()


def box(half: ArrayLike, centre: ArrayLike = 0.0) -> Mesh:
    """A box with these half sides."""
    x, y, z = np.asarray(half, float)
    return prism([(-x, -y), (x, -y), (x, y), (-x, y)], -z, z).transformed(pose(t=centre))


def cylinder(radius: float, half_height: float, segments: int) -> Mesh:
    """A cylinder along z."""
    return lathe([(0, -half_height), (radius, -half_height), (radius, half_height), (0, half_height)], segments)


def capsule(radius: float, half_length: float, segments: int) -> Mesh:
    """A capsule along z, which is a sphere where `half_length` is 0."""
    angle = np.linspace(0, math.pi / 2, segments // 4 + 1)
    lower: Array = np.column_stack([radius * np.sin(angle), -half_length - radius * np.cos(angle)])
    lower[-1, 1] = -half_length
    upper = lower[::-1] * [1, -1]
    if not half_length:
        upper = upper[1:]
    return lathe(np.concatenate([lower, upper]), segments)
