"""Heaps parts on the floor."""

import numpy as np

from posegen.generation.sampling.layout import Layout, Request
from posegen.generation.sampling.pile import bulk, pour
from posegen.generation.sampling.pouring import Site
from posegen.recipe.placements import heap_diameter

_SLENDERNESS = 1.2  # the height of the column that is poured, over its radius
_LOOSENESS = 2.5  # its volume, over that of the parts' hulls


def place(request: Request) -> Layout:
    """Pour the bodies through an unseen tube, a few at a time, and let them slump."""
    bodies = request.bodies
    radius = (_LOOSENESS * sum(map(bulk, bodies)) / (np.pi * _SLENDERNESS)) ** (1 / 3)
    radius = max(radius, 0.7 * max(body.size for body in bodies))
    pile = pour(request, bodies, Site.from_sides(np.full(2, radius), 8, walled=False))
    centres = pile.centres
    middle = np.median(centres, axis=0)
    across = 2 * float(np.quantile(np.linalg.norm(centres - middle, axis=1), 0.8)) + request.size
    # The depth scale allows for no more, however far parts roll.
    across = min(across, heap_diameter(max(body.size for body in request.labelled), len(request.labelled)))
    return Layout(pile.bodies, pile.poses[None], focus=(middle, across), sampled=pile.sampled)
