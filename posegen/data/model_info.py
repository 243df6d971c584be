"""Checks an object's entry in models_info.json against its mesh. Scores are only as true as that entry."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from posegen.geometry.arrays import MM, Array
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import sample_surface, surface_of
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import pose, rotation, transform

_DIAMETER_TOLERANCE = 0.05  # A resampled mesh differs by less.
# BOP declares symmetries that small features break, such as a screw hole, so a tenth of the surface may stray farther.
_SYMMETRY_TOLERANCE = 0.05  # of the diameter
_SYMMETRY_SHARE = 0.9
_SAMPLES = 400
_SPINS = (0.9, 2.3)  # radians about a continuous axis


def info_problems(mesh: Mesh, info: Mapping[str, Any]) -> list[str]:
    """What is false in the entry, in words."""
    return diameter_problems(mesh, info) + symmetry_problems(mesh, info)


def diameter_problems(mesh: Mesh, info: Mapping[str, Any]) -> list[str]:
    if "diameter" not in info:
        return []
    stated = info["diameter"]
    if type(stated) in (int, float):
        # The exact diameter takes longer, and lies a few percent above this at most.
        least_mm = _widest_extent(mesh.vertices) / MM
        if least_mm * (1 - _DIAMETER_TOLERANCE) <= stated <= least_mm * (1 + _DIAMETER_TOLERANCE):
            return []
    from posegen.geometry.extent import measure

    true_mm = measure(mesh)["diameter"]
    if (
        type(stated) in (int, float)
        and 1 - _DIAMETER_TOLERANCE <= min(stated, 1e300) / true_mm <= 1 + _DIAMETER_TOLERANCE
    ):
        return []
    return [f"its diameter is {repr(stated)[:40]}, but the mesh measures {true_mm:.6g} mm"]


def symmetry_problems(mesh: Mesh, info: Mapping[str, Any]) -> list[str]:
    try:
        symmetries = Symmetries.from_bop(info)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        return [f"its symmetries are malformed ({error})"]
    claims = [(f"discrete symmetry {number}", S) for number, S in enumerate(symmetries.discrete)]
    for number, (axis, point) in enumerate(symmetries.continuous):
        turns = [rotation(axis, angle) for angle in _SPINS]
        claims += [(f"continuous symmetry {number}", pose(R, point - R @ point)) for R in turns]
    if not claims:
        return []
    points = sample_surface(mesh, _SAMPLES)[0]
    tolerance = _SYMMETRY_TOLERANCE * _widest_extent(mesh.vertices)
    for name, S in claims:
        R = S[:3, :3]
        if np.abs(R @ R.T - np.eye(3)).max() > 0.02 or np.linalg.det(R) < 0:
            return [f"its {name} is not a rotation"]
        moved = transform(S, points)
        distances = np.linalg.norm(surface_of(mesh).nearest(moved, tolerance)[0] - moved, axis=1)
        if np.mean(distances <= tolerance) < _SYMMETRY_SHARE:
            return [f"its {name} is false: it moves the surface up to {distances.max() / MM:.3g} mm off itself"]
    return []


def _widest_extent(vertices: Array) -> float:
    """The distance between two vertices that are each other's farthest, from a few starts."""
    widest = 0.0
    for end in vertices[vertices.argmax(axis=0)]:
        for _ in range(2):
            distances = np.linalg.norm(vertices - end, axis=1)
            end = vertices[distances.argmax()]
        widest = max(widest, float(distances.max()))
    return widest
