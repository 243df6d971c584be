"""An object's symmetries, and their form in models_info.json."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from posegen.geometry.arrays import MM, Array
from posegen.geometry.transforms import pose, rotation, transform, unit
from posegen.runtime.limits import MAX_SYMMETRIES


@dataclass(frozen=True)
class Symmetries:
    discrete: list[Array] = field(default_factory=list)  # 4x4, without the identity
    continuous: list[tuple[Array, Array]] = field(default_factory=list)  # an axis and a point on it

    @classmethod
    def from_bop(cls, info: Mapping[str, Any]) -> Self:
        """Raises `ValueError`, `TypeError` or `KeyError` if they are malformed."""
        if sum(len(info.get(f"symmetries_{kind}", [])) for kind in ("discrete", "continuous")) > MAX_SYMMETRIES:
            raise ValueError(f"there are more than {MAX_SYMMETRIES:,}, the limit")
        matrices = [np.array(values, float).reshape(4, 4) for values in info.get("symmetries_discrete", [])]
        found = cls(
            [pose(T[:3, :3], T[:3, 3] * MM) for T in matrices],
            [
                (np.array(entry["axis"], float).reshape(3), np.array(entry["offset"], float).reshape(3) * MM)
                for entry in info.get("symmetries_continuous", [])
            ],
        )
        bounded = all((np.abs(values) < 1e9).all() for values in (*matrices, *map(np.array, found.continuous)))
        if not (bounded and all(np.linalg.norm(axis) > 1e-9 for axis, _ in found.continuous)):
            raise ValueError("a number is not finite, or an axis has no length")
        return found

    def as_bop(self) -> dict[str, Any]:
        def numbers(values: Array) -> list[float]:
            return list((values.round(10) + 0.0).ravel().tolist())

        info = {
            "symmetries_discrete": [numbers(pose(T[:3, :3], T[:3, 3] / MM)) for T in self.discrete],
            "symmetries_continuous": [{"axis": numbers(a), "offset": numbers(p / MM)} for a, p in self.continuous],
        }
        return {key: entries for key, entries in info.items() if entries}

    def sampled(self, spins: int) -> Array:
        """(N, 4, 4): BOP's set, with the identity, and with so many steps about each continuous axis."""
        turns = [(rotation(a, math.tau * step / spins), p) for a, p in self.continuous for step in range(spins)]
        spun = np.array([pose(R, point - R @ point) for R, point in turns] or [np.eye(4)])
        return np.concatenate([spun @ S for S in (np.eye(4), *self.discrete)])

    def transformed(self, T: Array) -> "Symmetries":
        """Those of the mesh after the similarity `T`."""
        return Symmetries(
            [T @ S @ np.linalg.inv(T) for S in self.discrete],
            [(unit(T[:3, :3] @ axis), transform(T, point)) for axis, point in self.continuous],
        )
