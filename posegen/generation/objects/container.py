"""Reads a user's bin, tote, tray or bowl, and stands it upright about the origin."""

import hashlib
import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from posegen.errors import InputError
from posegen.generation.objects.cache import UNREADABLE, entry_name, save_arrays
from posegen.generation.objects.cavity import Cavity
from posegen.generation.objects.collision import reduced_hull, resting_directions
from posegen.generation.objects.decomposition import fixture_parts
from posegen.generation.objects.prepare import finish_digest, read_source
from posegen.generation.objects.sources import file_source
from posegen.geometry.arrays import Array, Points
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import pose, rotation_between
from posegen.recipe.schema import ObjectSpec, Recipe, Units

_Z = np.array([0.0, 0.0, 1.0])
_AXES = {sign + name: np.eye(3)["xyz".index(name)] * int(f"{sign}1") for sign in ("", "-") for name in "zyx"}
_MIN_DEPTH = 0.15  # of the height: a shallower hollow is a lid's recess
_MIN_OPENING = 0.05  # of the footprint
_TOLERANCE = 0.012  # of the smallest part's diameter, at most, between a fixture and its hulls
_TILTS_TRIED = 8


@dataclass(frozen=True, eq=False)
class Container:
    """A mesh that stands on z = 0 with the middle of its opening on the z axis, and its cavity."""

    mesh: Mesh
    cavity: Cavity
    warnings: list[str]


def load_container(recipe: Recipe) -> Container:
    """Read `placement.container`, unless it is the last one that was read and has not changed."""
    path = Path(recipe.placement.container or "")
    if not path.is_file():
        raise InputError(f"the container {path} is not a file. Give the path of a mesh.")
    return _load(path, path.stat().st_mtime_ns, recipe.units, recipe.placement.container_up)


@lru_cache(64)
def fixture_hulls(mesh: Mesh, part_size: float, folder: Path, container: Container | None = None) -> list[Points]:
    """Hulls of an upright mesh that are close enough for parts of this size. They are cached in `folder`.

    Of a container, only the inside and the rim count.
    """
    tolerance = 2.0 ** math.floor(math.log2(_TOLERANCE * part_size))
    entry = folder / entry_name(mesh_digest(mesh), tolerance, container is None)
    try:
        with np.load(entry) as arrays:
            return [arrays[name] for name in sorted(arrays)]
    except UNREADABLE:
        matters = None if container is None else lambda points: container.cavity.covers(points, margin=4)
        hulls = fixture_parts(mesh, tolerance, matters)
        save_arrays(entry, {f"part{index:03d}": hull for index, hull in enumerate(hulls)})
        return hulls


def mesh_digest(mesh: Mesh) -> str:
    """The SHA-256 of a mesh's shape and colours."""
    digest = hashlib.sha256()
    for array in (mesh.vertices, mesh.faces, mesh.colours, mesh.uv, mesh.texture):
        if array is not None:
            digest.update(array.tobytes())
    if mesh.finish is not None:
        digest.update(finish_digest(mesh).encode())
    return digest.hexdigest()


@lru_cache(1)
def _load(path: Path, modified: int, units: Units | None, given_up: str | None) -> Container:
    source = file_source(ObjectSpec(str(path)), path, Recipe(units=units))
    original = read_source(source)
    up = _AXES[given_up] if given_up else _find_up(original.mesh, _AXES[source.spec.up or "z"])
    mesh = _stood(original.mesh, up)
    if not _capacity(mesh):
        way = f"with {given_up} up. Correct placement.container_up, or give" if given_up else "any way up. Give"
        raise InputError(
            f"the container {path} is closed or flat: it has no hollow that is open above, {way} a mesh of an open "
            "bin, without its lid. For parts on a flat surface, use --scene heap."
        )
    mesh = mesh.transformed(pose(t=[*-_cavity(mesh).bounds.mean(axis=0)[:2], -mesh.bounds[0, 2]]))
    return Container(mesh, _cavity(mesh), [f"{path}: {warning}" for warning in original.warnings])


def _find_up(mesh: Mesh, usual: Array) -> Array:
    """The way up in which a mesh holds the most. The format's usual axis is preferred, and then the other axes."""
    held = {name: _capacity(_stood(mesh, axis)) for name, axis in _AXES.items()}
    most = max(held.values())
    best = next(_AXES[name] for name in held if held[name] >= 0.95 * most)
    if _capacity(_stood(mesh, usual)) >= 0.5 * most:
        best = usual
    # A scan may lie at any angle. It then holds more when it stands on one of its faces.
    resting = resting_directions(reduced_hull(mesh.vertices))
    for up in -resting[np.argsort(-resting[:, 3], kind="stable")[:_TILTS_TRIED], :3]:
        if np.abs(up).max() < math.cos(math.radians(1)):
            capacity = _capacity(_stood(mesh, up))
            if capacity > 1.05 * most:
                best = up
                most = capacity
    return np.asarray(best)


def _stood(mesh: Mesh, up: Array) -> Mesh:
    return mesh.transformed(pose(rotation_between(up, _Z)))


def _cavity(mesh: Mesh) -> Cavity:
    low, high = mesh.bounds
    return Cavity.of(mesh.vertices[mesh.faces], low, high + mesh.radius * 1e-6)


def _capacity(mesh: Mesh) -> float:
    """The volume of an upright mesh's cavity, or 0 if it is no more than a dent."""
    cavity = _cavity(mesh)
    length, width, height = np.ptp(mesh.bounds, axis=0)
    if cavity.area <= _MIN_OPENING * length * width or cavity.depths.max() < _MIN_DEPTH * height:
        return 0.0
    return cavity.volume
