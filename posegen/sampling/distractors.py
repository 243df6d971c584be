"""Unlabelled clutter: a few solids, stretched to many proportions."""

from functools import cache

import numpy as np

from posegen.geometry import Array
from posegen.objects.drawable import Drawable, solid_drawable
from posegen.objects.prepare import Model
from posegen.sampling.layout import Item
from posegen.sampling.solids import SOLIDS
from posegen.sampling.streams import Random
from posegen.sampling.twins import is_twin

_TRIES = 30  # If all of them are twins, the scene has one distractor fewer.


def draw_distractors(rng: Random, count: int, size: float, models: list[Model]) -> list[Item]:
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


def _draw(rng: Random, size: float) -> tuple[str, Item]:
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
    return name, Item(drawable, outline * half, diameter, scale=half, primitive=(primitive, geom))


@cache
def _solid(name: str) -> tuple[Drawable, Array]:
    drawable = solid_drawable(SOLIDS[name].make())
    return drawable, drawable.proxy_vertices + drawable.centre
