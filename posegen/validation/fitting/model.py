"""What fitting needs of an object, computed once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posegen.geometry.arrays import Array, Points
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import colours_at, sample_surface
from posegen.geometry.symmetries import Symmetries

_COLOUR_SAMPLES = 24_000
_PROBES = 200
_PLAIN = 2.0  # grey levels. Colours that vary less are a CAD program's, and say nothing of the part.


@dataclass(frozen=True, eq=False)
class FitModel:
    """A mesh, which may have colours, and its symmetries."""

    mesh: Mesh
    symmetries: Symmetries

    @cached_property
    def probes(self) -> Points:
        """Points spread over the surface, at which two poses are compared."""
        return sample_surface(self.mesh, _PROBES)[0]

    @cached_property
    def coloured_points(self) -> tuple[Points, Array] | None:
        """Many points of the surface and their colours, unless the model has none of its own."""
        if self.mesh.colours is None and self.mesh.texture is None:
            return None
        points, faces, weights = sample_surface(self.mesh, _COLOUR_SAMPLES)
        colours = colours_at(self.mesh, faces, weights)
        if colours is None or colours.std(axis=0).max() < _PLAIN:
            return None
        return points.astype(np.float32), colours.astype(np.float32)
