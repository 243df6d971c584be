"""Piles parts in an open box."""

import math

import numpy as np

from posegen.generation.objects import shapes
from posegen.generation.sampling.layout import BadLayout, Layout, Request, UnplacedBody
from posegen.generation.sampling.pile import pour
from posegen.generation.sampling.placements import containers
from posegen.generation.sampling.pouring import Site
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import join

_LAYERS = 1.2  # of bounding boxes, in a bin whose size is not given


def place(request: Request) -> Layout:
    """Pour the bodies into the recipe's container, or else into a box."""
    if request.recipe.placement.container:
        return containers.place(request)
    bin_size = request.recipe.placement.bin_size
    half = np.array(bin_size[:2]) / 2 if bin_size else _floor_for(request.bodies, request)
    site = Site.from_sides(half, 4, walled=True)
    pile = pour(request, request.bodies, site)
    if bin_size:
        height = bin_size[2]
    else:
        height = max(pile.highest_contact + 0.1 * request.size, request.size * request.rng.uniform(0.7, 1.3))
    if pile.highest_contact > height or site.towers(height, pile.bodies, pile.centres).any():
        raise BadLayout("the bin overflowed; raise placement.bin_size")

    thickness = 0.02 * float(half.mean()) + 0.02 * request.size
    middle = np.array([0, 0, pile.centres[:, 2].mean()])
    return Layout(
        [*pile.bodies, _hollow_box(half, height, thickness)],
        np.array([[*pile.poses, np.eye(4)]]),
        floor=-thickness,
        focus=(middle, 2 * float(np.linalg.norm(half))),
        sampled={"bin_size": [*(2 * half).tolist(), height], **pile.sampled},
    )


def _floor_for(bodies: list[UnplacedBody], request: Request) -> Array:
    """Half the sides of a floor that the parts would cover a few times, lying flat."""
    area = sum(float(np.prod(np.sort(np.ptp(body.outline, axis=0))[1:])) for body in bodies) / _LAYERS
    aspect = request.rng.uniform(1.1, 1.25)
    shortest = 1.8 * max(body.size for body in bodies)
    return np.array([max(math.sqrt(area) * stretch, shortest) / 2 for stretch in (aspect, 1 / aspect)])


def _hollow_box(half: Array, height: float, thickness: float) -> UnplacedBody:
    x, y = half
    t = thickness / 2
    h = height / 2
    walls = [shapes.box([t, y + 2 * t, h], [sign * (x + t), 0, h]) for sign in (1, -1)]
    walls += [shapes.box([x, t, h], [0, sign * (y + t), h]) for sign in (1, -1)]
    mesh = join([shapes.box([x + 2 * t, y + 2 * t, t], [0, 0, -t]), *walls])
    return UnplacedBody(mesh, mesh.vertices, 2 * mesh.radius, solid=True, is_container=True)
