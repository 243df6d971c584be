"""Tells whether a distractor resembles a labelled object. A network would be taught to ignore such a twin.

Colour has no say, since materials are drawn at random and depth shows none. A twin has about the object's sides, and
about its shape once the boxes around the two are stretched to the same cube.
"""

import itertools
import math
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from posegen.generation.objects.prepared import PreparedObject, read_array, read_coarse_mesh
from posegen.generation.sampling.solids import LOOKALIKES, SOLIDS
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import sample_surface
from posegen.geometry.transforms import rotation, rotation_between

_SAME_SIDES = math.log(1.3)  # the most that any side may differ by
_SAME_PROPORTIONS = math.log(1.2)  # the most that the sides' ratios may differ by, in a scaled copy
_SCALED = math.log(2)  # the most that such a copy is larger or smaller
_SAME_SHAPE = 0.11  # between two distance fields, as a root mean square
_TIE = 0.015  # A solid that fits this little worse than the best one counts too.
_CELLS = 7
_POINTS = 800
_SPACING = 0.12  # Nearer than this, the distance to the points says nothing of the surface.
_RESTING_FACES = 6
_Z = np.array([0.0, 0.0, 1.0])
_ORDERS = list(itertools.permutations(range(3)))
_MIRRORS = [axes for count in range(4) for axes in itertools.combinations(range(3), count)]


def is_twin(solid: str, sides: Array, objects: list[PreparedObject]) -> bool:
    """Whether a solid, stretched to these sides, resembles one of the objects."""
    return _has_like_sides(sides, _twin_sides(tuple(obj.entry for obj in objects))[solid])


def resembles(mesh: PreparedObject, obj: PreparedObject) -> bool:
    """Whether a mesh of the user's is a twin of an object."""
    if abs(math.log(mesh.diameter / obj.diameter)) > _SCALED + _SAME_PROPORTIONS:
        return False
    pairs = itertools.product(_boxed_fields(mesh.entry), _boxed_fields(obj.entry), _ORDERS)
    for (field, sides), (other, other_sides), order in pairs:
        if _has_like_sides(sides, other_sides[None, list(order)]):
            mirrored = np.array([np.flip(other.transpose(order), axes) for axes in _MIRRORS])
            if np.sqrt(np.square(mirrored - field).mean(axis=(1, 2, 3))).min() <= _SAME_SHAPE:
                return True
    return False


def _has_like_sides(sides: Array, others: Array) -> bool:
    """Whether a box has about the sides, or the proportions, of any of the others."""
    ratios = np.log(sides / others)
    difference = np.abs(ratios).max(axis=1)
    scaled_copy = (np.ptp(ratios, axis=1) < _SAME_PROPORTIONS) & (difference < _SCALED)
    return bool(((difference < _SAME_SIDES) | scaled_copy).any())


@lru_cache(1)
def _twin_sides(entries: tuple[Path, ...]) -> dict[str, Array]:
    """For each solid, the sides at which it has the shape of one of the objects in these cache entries."""
    found: dict[str, list[Array]] = {solid: [] for solid in SOLIDS}
    for entry in entries:
        fits = list(_fits(entry))
        limit = min(min(error for error, _, _ in fits) + _TIE, _SAME_SHAPE)
        for error, solid, sides in fits:
            if error <= limit:
                found[solid].append(sides)
    return {solid: np.reshape(sides, (-1, 3)) for solid, sides in found.items()}


def _fits(entry: Path) -> Iterator[tuple[float, str, Array]]:
    """For each solid and each way to lay it in a box around the object: how their shapes differ, and its sides."""
    names, fields = _solid_fields()
    for field, sides in _boxed_fields(entry):
        for order in _ORDERS:
            errors = np.sqrt(np.square(fields - field.transpose(order)).mean(axis=(2, 3, 4))).min(axis=1)
            for error, solid in zip(errors.tolist(), names, strict=True):
                yield error, solid, sides[list(order)]


@lru_cache(1024)
def _boxed_fields(entry: Path) -> list[tuple[Array, Array]]:
    """For each box around the object in this cache entry: its distance field, and the box's sides."""
    coarse = read_coarse_mesh(entry)  # The full meshes would be slow to load for a large catalogue.
    hull = read_array(entry, "hull") - coarse.centre
    resting = read_array(entry, "resting")[:_RESTING_FACES, :3]
    points = sample_surface(Mesh(coarse.vertices, coarse.faces), _POINTS)[0]
    return [_distance_field(points @ axes.T, hull @ axes.T) for axes in _box_axes(hull, resting)]


def _box_axes(hull: Array, resting: Array) -> list[Array]:
    """A mesh may lie turned in its file, so boxes also stand on the faces that it can rest on. The axes are rows."""
    found = [np.eye(3)]
    for down in resting:
        turned = _quarter_turn() @ rotation_between(-down, _Z)
        tightest = turned[np.ptp(turned @ hull.T, axis=2).prod(axis=1).argmin()]
        if not any(np.abs(tightest @ known.T).max(axis=1).min() > 0.999 for known in found):
            found.append(tightest)
    return found


def _distance_field(points: Array, outline: Array) -> tuple[Array, Array]:
    """The distances from a grid to the points, with the outline's box stretched to the cube, and that box's sides."""
    sides = np.ptp(outline, axis=0)
    inside = (2 * (points - outline.min(axis=0)) / sides - 1).astype(np.float32)
    grid = (np.indices((_CELLS,) * 3).reshape(3, -1).T * 2 / (_CELLS - 1) - 1).astype(np.float32)
    squares = (np.square(inside).sum(axis=1) - 2 * grid @ inside.T).min(axis=1) + np.square(grid).sum(axis=1)
    return np.sqrt(np.maximum(squares, _SPACING**2)).reshape((_CELLS,) * 3), sides


@cache
def _solid_fields() -> tuple[list[str], Array]:
    """The solids' names, and for each its distance field under every mirroring."""
    solids = [*SOLIDS.items(), *LOOKALIKES]
    fields = []
    for _, solid in solids:
        mesh = solid.make()
        field = _distance_field(sample_surface(mesh, _POINTS)[0], mesh.vertices)[0]
        fields.append([np.flip(field, axes) for axes in _MIRRORS])
    return [name for name, _ in solids], np.array(fields)


@cache
def _quarter_turn() -> Array:
    return np.array([rotation(_Z, math.radians(angle)) for angle in range(90)])
