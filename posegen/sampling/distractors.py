"""Unlabelled clutter: a few solids, stretched to many proportions."""

from collections.abc import Callable
from functools import cache

import numpy as np

from posegen.geometry import Array
from posegen.mesh import Mesh
from posegen.objects import shapes
from posegen.objects.drawable import Drawable, solid_drawable
from posegen.sampling.layout import Item
from posegen.sampling.streams import Random

_SEGMENTS = 24
# Each fills the cube from -1 to 1, and is simulated as the named primitive.
_SOLIDS: dict[str, tuple[Callable[[], Mesh], str]] = {
    "box": (lambda: shapes.box([1, 1, 1]), "box"),
    "ball": (lambda: shapes.capsule(1, 0, _SEGMENTS), "ellipsoid"),
    "can": (lambda: shapes.cylinder(1, 1, _SEGMENTS), "cylinder"),
    "wedge": (lambda: shapes.prism([(-1, -1), (1, -1), (-0.3, 1), (-1, 1)], -1, 1), "box"),
    "ring": (lambda: shapes.lathe([(0.6, -1), (1, -1), (1, 1), (0.6, 1), (0.6, -1)], _SEGMENTS), "cylinder"),
    "cup": (
        lambda: shapes.lathe([(0, -1), (0.75, -1), (1, 1), (0.9, 1), (0.68, -0.85), (0, -0.85)], _SEGMENTS),
        "cylinder",
    ),
    "bottle": (
        lambda: shapes.lathe([(0, -1), (1, -1), (1, 0.2), (0.8, 0.45), (0.35, 0.65), (0.35, 1), (0, 1)], _SEGMENTS),
        "cylinder",
    ),
    "pyramid": (lambda: shapes.lathe([(0, -1), (1, -1), (0.15, 1), (0, 1)], 5), "cylinder"),
}


def draw_distractor(rng: Random, size: float) -> Item:
    name = list(_SOLIDS)[rng.integers(len(_SOLIDS))]
    drawable, outline = _solid(name)
    primitive = _SOLIDS[name][1]
    half = size * rng.uniform(0.22, 0.42) * np.exp(rng.uniform(-0.45, 0.45, 3))
    if primitive == "cylinder":
        half[1] = half[0]
    elif primitive == "ellipsoid":  # On its shortest axis, it is at rest.
        half = -np.sort(-half)
    geom = half[[0, 2, 2]] if primitive == "cylinder" else half
    return Item(drawable, outline * half, 2 * float(np.linalg.norm(half)), scale=half, primitive=(primitive, geom))


@cache
def _solid(name: str) -> tuple[Drawable, Array]:
    mesh = _SOLIDS[name][0]()
    drawable = solid_drawable(mesh)
    return drawable, drawable.proxy_vertices + drawable.centre
