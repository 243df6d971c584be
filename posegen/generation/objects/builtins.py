"""The objects that need no file, each with its symmetries."""

import math
from collections.abc import Callable

import numpy as np

from posegen.conditions import PUCK_COLOUR
from posegen.generation.objects import shapes
from posegen.geometry.mesh import Mesh
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import cube_rotations, pose, rotation

_X = np.array([1.0, 0, 0])
_Z = np.array([0, 0, 1.0])
_ABOUT_Z = [(_Z, np.zeros(3))]


def _puck() -> tuple[Mesh, Symmetries]:
    mesh = shapes.cylinder(0.035, 0.02, 64).painted(PUCK_COLOUR)
    return mesh, Symmetries([pose(np.diag([1.0, -1, -1]))], _ABOUT_Z)


def _block() -> tuple[Mesh, Symmetries]:
    discrete = [pose(R) for R in cube_rotations()[1:]]
    return shapes.box([0.02] * 3).painted((0.10, 0.40, 0.90)), Symmetries(discrete)


def _bracket() -> tuple[Mesh, Symmetries]:
    """An L with unequal arms. Its origin is its outer corner, 30 mm from its centre of mass."""
    outline = np.array([(0, 0), (70, 0), (70, 12), (16, 12), (16, 45), (0, 45)]) / 1000
    return shapes.prism(outline, 0, 0.025).painted((0.20, 0.65, 0.35)), Symmetries()


def _nut() -> tuple[Mesh, Symmetries]:
    ring = [(0.012, -0.008), (0.025, -0.008), (0.025, 0.008), (0.012, 0.008), (0.012, -0.008)]
    turns = [rotation(_Z, step * math.pi / 3) @ rotation(_X, flip * math.pi) for flip in (0, 1) for step in range(6)]
    return shapes.lathe(ring, 6), Symmetries([pose(R) for R in turns[1:]])


def _cone() -> tuple[Mesh, Symmetries]:
    mesh = shapes.lathe([(0, 0), (0.025, 0), (0, 0.06)], 64).painted((0.90, 0.75, 0.15))
    return mesh, Symmetries(continuous=_ABOUT_Z)


BUILT_IN: dict[str, Callable[[], tuple[Mesh, Symmetries]]] = {
    "puck": _puck,
    "block": _block,
    "bracket": _bracket,
    "nut": _nut,
    "cone": _cone,
}
