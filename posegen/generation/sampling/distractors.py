"""Unlabelled clutter: a few solids, stretched to many proportions."""

from functools import cache

import numpy as np

from posegen.generation.objects.drawable import Drawable, solid_drawable
from posegen.generation.objects.prepare import PreparedObject
from posegen.generation.sampling.layout import UnplacedBody
from posegen.generation.sampling.solids import SOLIDS
from posegen.generation.sampling.streams import Random
from posegen.generation.sampling.twins import is_twin
from posegen.geometry.arrays import Array

_TRIES = 30  # If all of them are twins, the scene has one distractor fewer.


def draw_distractors(rng: Random, count: int, size: float, models: list[PreparedObject]) -> list[UnplacedBody]:
    """None resembles one of the `models`. A twin's replacement comes from a stream of its own, so the others stay."""
    distractors = []
    for _ in range(count):
        source = rng
        for _ in range(_TRIES):
            name, item = _draw(source, size)
            if not is_twin(name, 2 * item.drawable.half * item.scale, models):
                distractors.append(item)
                break
            (source,) = rng.spawn(1)
    return distractors


def _draw(rng: Random, size: float) -> tuple[str, UnplacedBody]:
    name = list(SOLIDS)[rng.integers(len(SOLIDS))]
    drawable, outline = _solid(name)
    primitive = SOLIDS[name].primitive
    half = size * rng.uniform(0.22, 0.42) * np.exp(rng.uniform(-0.45, 0.45, 3))
    if primitive == "cylinder":
        half[1] = half[0]
    elif primitive == "ellipsoid":  # On its shortest axis, it is at rest.
        half = -np.sort(-half)
    geom = half[[0, 2, 2]] if primitive == "cylinder" else half
    diameter = 2 * float(np.linalg.norm(half))
    return name, UnplacedBody(drawable, outline * half, diameter, scale=half, primitive=(primitive, geom))


@cache
def _solid(name: str) -> tuple[Drawable, Array]:
    drawable = solid_drawable(SOLIDS[name].make())
    return drawable, drawable.proxy_vertices + drawable.centre
