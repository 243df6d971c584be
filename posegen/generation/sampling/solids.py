"""The solids that distractors are made of. Each fills the cube from -1 to 1."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from posegen.generation.objects import shapes
from posegen.geometry.mesh import Mesh

_SEGMENTS = 24


@dataclass(frozen=True)
class Solid:
    """A mesh, and the MuJoCo primitive that stands for it in the physics."""

    make: Callable[[], Mesh]
    primitive: str


def _ring(bore: float) -> Mesh:
    return shapes.lathe([(bore, -1), (1, -1), (1, 1), (bore, 1), (bore, -1)], _SEGMENTS)


def _turned(*profile: tuple[float, float], segments: int = _SEGMENTS) -> Solid:
    return Solid(partial(shapes.lathe, profile, segments), "cylinder")


SOLIDS = {
    "box": Solid(partial(shapes.box, [1, 1, 1]), "box"),
    "ball": Solid(partial(shapes.capsule, 1, 0, _SEGMENTS), "ellipsoid"),
    "can": Solid(partial(shapes.cylinder, 1, 1, _SEGMENTS), "cylinder"),
    "wedge": Solid(partial(shapes.prism, [(-1, -1), (1, -1), (-0.3, 1), (-1, 1)], -1, 1), "box"),
    "ring": Solid(partial(_ring, 0.6), "cylinder"),
    "cup": _turned((0, -1), (0.75, -1), (1, 1), (0.9, 1), (0.68, -0.85), (0, -0.85)),
    "bottle": _turned((0, -1), (1, -1), (1, 0.2), (0.8, 0.45), (0.35, 0.65), (0.35, 1), (0, 1)),
    "pyramid": _turned((0, -1), (1, -1), (0.15, 1), (0, 1), segments=5),
}
# Shapes that pass for one of the solids, although they do not fit it closely: a tube of any bore looks like the ring.
LOOKALIKES = [("ring", Solid(partial(_ring, bore), "cylinder")) for bore in (0.3, 0.45, 0.78, 0.95)]
