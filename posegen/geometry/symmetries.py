"""An object's symmetries, and their form in models_info.json."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from posegen.geometry.arrays import MM, Array, Pose
from posegen.geometry.transforms import pose, rotation, transform, unit
from posegen.runtime.limits import MAX_SYMMETRIES


@dataclass(frozen=True)
class Symmetries:
    """The rigid transforms that map a model onto itself."""

    discrete: list[Pose] = field(default_factory=list)  # without the identity
    continuous: list[tuple[Array, Array]] = field(default_factory=list)  # an axis and a point on it

    @classmethod
    def from_bop(cls, info: Mapping[str, Any]) -> Self:
        """Read them from a model's entry. Raises `ValueError`, `TypeError` or `KeyError` if they are malformed."""
        discrete = info.get("symmetries_discrete", [])
        continuous = info.get("symmetries_continuous", [])
        if len(discrete) + len(continuous) > MAX_SYMMETRIES:
            raise ValueError(f"there are more than {MAX_SYMMETRIES:,}, the limit")
        matrices_mm = [np.array(values, float).reshape(4, 4) for values in discrete]
        axes = [(_vector(entry["axis"]), _vector(entry["offset"]) * MM) for entry in continuous]
        bounded = all((np.abs(values) < 1e9).all() for values in (*matrices_mm, *map(np.array, axes)))
        if not (bounded and all(np.linalg.norm(axis) > 1e-9 for axis, _ in axes)):
            raise ValueError("a number is not finite, or an axis has no length")
        return cls([pose(T[:3, :3], T[:3, 3] * MM) for T in matrices_mm], axes)

    def as_bop(self) -> dict[str, Any]:
        """Their keys in a model's entry, in millimetres."""

        def numbers(values: Array) -> list[float]:
            return list((values.round(10) + 0.0).ravel().tolist())

        info = {
            "symmetries_discrete": [numbers(pose(T[:3, :3], T[:3, 3] / MM)) for T in self.discrete],
            "symmetries_continuous": [{"axis": numbers(a), "offset": numbers(p / MM)} for a, p in self.continuous],
        }
        return {key: entries for key, entries in info.items() if entries}

    def sampled(self, spins: int) -> Array:
        """(N, 4, 4): BOP's set, with the identity, and with so many steps about each continuous axis."""
        turns = []
        for axis, point in self.continuous:
            for step in range(spins):
                R = rotation(axis, math.tau * step / spins)
                turns.append(pose(R, point - R @ point))
        spun = np.array(turns or [np.eye(4)])
        return np.concatenate([spun @ S for S in (np.eye(4), *self.discrete)])

    def transformed(self, T: Array) -> "Symmetries":
        """The symmetries of the mesh after the similarity `T`."""
        return Symmetries(
            [T @ S @ np.linalg.inv(T) for S in self.discrete],
            [(unit(T[:3, :3] @ axis), transform(T, point)) for axis, point in self.continuous],
        )


def _vector(values: Any) -> Array:
    return np.array(values, float).reshape(3)
