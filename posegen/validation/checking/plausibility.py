"""Whether lengths can be the millimetres that BOP's files hold. A scaled world looks the same from its camera."""

from dataclasses import dataclass

from posegen.geometry.arrays import MM

_SMALLEST = 1 * MM
_LARGEST = 60.0
_NEAREST = 25 * MM
# Between a wrong depth_scale and a wrong unit of both poses and models, only the distance decides: one must be that
# of a bench or a cell, and the other well outside it.
_USUAL_DISTANCE = (0.15, 2.5)
_POSSIBLE_DISTANCE = (0.12, 3.0)


@dataclass(frozen=True)
class WorldScale:
    """The size of a dataset's largest model and the distance of its labels, in metres."""

    size: float
    distance: float

    @property
    def is_microscopic(self) -> bool:
        """Whether the world is as small as it seems when every length is in metres."""
        return 0 < self.size < _SMALLEST and self.distance < _NEAREST

    @property
    def is_plausible(self) -> bool:
        """Whether an object could be of this size."""
        return _SMALLEST <= self.size <= _LARGEST

    def is_much_likelier_than(self, other: "WorldScale") -> bool:
        """Whether this distance is that of a bench or a cell, and the other's is well outside it."""
        usual = _USUAL_DISTANCE[0] <= self.distance <= _USUAL_DISTANCE[1]
        return usual and not _POSSIBLE_DISTANCE[0] <= other.distance <= _POSSIBLE_DISTANCE[1]

    def __str__(self) -> str:
        return f"objects of up to {_length(self.size)}, about {_length(self.distance)} from the camera"


def _length(metres: float) -> str:
    if metres >= 1:
        return f"{metres:.3g} m"
    return f"{metres / MM:.3g} mm"
