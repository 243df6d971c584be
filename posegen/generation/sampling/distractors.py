"""Unlabelled clutter: a few solids, stretched to many proportions, or the user's meshes."""

from functools import cache

import numpy as np

from posegen.generation.objects.coarse import outline_of
from posegen.generation.objects.prepared import PreparedObject
from posegen.generation.sampling.layout import UnplacedBody
from posegen.generation.sampling.solids import SOLIDS
from posegen.generation.sampling.streams import Random
from posegen.generation.sampling.twins import is_twin
from posegen.generation.scene import half_sides
from posegen.geometry.arrays import Points
from posegen.geometry.mesh import Mesh

_TRIES = 30  # If all of them are twins, the scene has one distractor fewer.


def draw_distractors(rng: Random, count: int, size: float, objects: list[PreparedObject]) -> list[UnplacedBody]:
    """Draw distractors that resemble none of the objects.

    A twin's replacement comes from a stream of its own, so that the other distractors stay as they are.
    """
    distractors = []
    for _ in range(count):
        source = rng
        for _ in range(_TRIES):
            name, body = _draw(source, size)
            if not is_twin(name, 2 * half_sides(body.mesh) * body.scale, objects):
                distractors.append(body)
                break
            (source,) = rng.spawn(1)
    return distractors


def draw_own_distractors(rng: Random, count: int, models: list[PreparedObject]) -> list[UnplacedBody]:
    """Draw some of the user's meshes, at their true size. None comes twice until all have come once."""
    chosen = np.resize(rng.permutation(len(models)), count).tolist()
    return [UnplacedBody.from_unlabelled(models[index], is_distractor=True) for index in chosen]


def _draw(rng: Random, size: float) -> tuple[str, UnplacedBody]:
    name = list(SOLIDS)[rng.integers(len(SOLIDS))]
    mesh, outline = _solid(name)
    primitive = SOLIDS[name].primitive
    half = size * rng.uniform(0.22, 0.42) * np.exp(rng.uniform(-0.45, 0.45, 3))
    if primitive == "cylinder":
        half[1] = half[0]
    elif primitive == "ellipsoid":  # On its shortest axis, it is at rest.
        half = -np.sort(-half)
    geom_size = half[[0, 2, 2]] if primitive == "cylinder" else half
    diameter = 2 * float(np.linalg.norm(half))
    return name, UnplacedBody(
        mesh, outline * half, diameter, scale=half, primitive=(primitive, geom_size), solid=True, is_distractor=True
    )


@cache
def _solid(name: str) -> tuple[Mesh, Points]:
    mesh = SOLIDS[name].make()
    return mesh, outline_of(mesh)
