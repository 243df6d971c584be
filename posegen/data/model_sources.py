"""Finds mesh files under the names that datasets give them, and reads each in the right unit."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from posegen.data.records import Unsupported
from posegen.errors import CorruptData, InputError
from posegen.formats.meshes import READERS
from posegen.formats.meshes.reading import NoTriangles
from posegen.formats.model_ply import model_name
from posegen.geometry.arrays import MM, UNITS
from posegen.geometry.mesh import Mesh

_UNITLESS = (".ply", ".obj", ".stl")
_SUFFIXES = tuple(dict.fromkeys((*_UNITLESS, *READERS)))  # in order of preference
_USUAL_STEMS = ("textured_simple", "textured", "nontextured", "model")  # in an object's own folder, as YCB's and GSO's
_MESH_FOLDERS = ("", "google_16k", "meshes", "mesh")

# The diagonal of a mesh's box, in the file's numbers. Between these two, it is an object in any of the units.
_METRES_BELOW = 3
_MILLIMETRES_ABOVE = 40
_LARGEST_OBJECT = 10.0  # metres
_INCH_TOLERANCE = 1.35  # An inch lies too near to a centimetre to be taken on a rougher likeness.


@dataclass(frozen=True)
class ModelSource:
    """An object's mesh file, and what is known of its unit. Lengths are metres."""

    path: Path | None  # None for an object that labels name, and that has no mesh
    name: str | None = None
    unit: float | None = None  # where it is certain
    size: float | None = None  # roughly, where labels or models_info give it
    usual_unit: float | None = None  # of the dataset's layout

    def read(self) -> Mesh:
        """The mesh in metres, with its colours, in the file's own origin and axes."""
        from posegen.formats.meshes.files import read_mesh

        if self.path is None:
            raise KeyError(self.name)
        try:
            mesh = read_mesh(self.path, confined=True).mesh
            unit = self.unit or _stated_unit(self.path) or self._likely_unit(mesh)
        except NoTriangles:
            raise Unsupported(
                f"{self.path} has no faces, and a surface is needed. Give meshes with --models DIR"
            ) from None
        except InputError as error:
            raise CorruptData(str(error).rstrip(".")) from None
        return replace(mesh, vertices=mesh.vertices * unit)

    def _likely_unit(self, mesh: Mesh) -> float:
        diagonal = float(np.linalg.norm(np.ptp(mesh.bounds, axis=0)))
        if self.size:
            misfit = {unit: abs(math.log(diagonal * unit / self.size)) for unit in UNITS.values()}
            if misfit[UNITS["in"]] > math.log(_INCH_TOLERANCE):
                del misfit[UNITS["in"]]
            return min(misfit, key=misfit.__getitem__)
        if diagonal < _METRES_BELOW:
            return 1.0
        if diagonal > _MILLIMETRES_ABOVE:
            return MM
        if self.usual_unit and diagonal * self.usual_unit < _LARGEST_OBJECT:
            return self.usual_unit
        raise UnknownUnit(
            f"{self.path} does not say its unit, and its size of {diagonal:.3g} could be in several. Scale it to "
            "metres, or give its diameter in millimetres in a models_info.json beside the models"
        )


class UnknownUnit(Unsupported):
    """A mesh whose size does not tell its unit."""


def named_meshes(folder: Path) -> dict[str, Path]:
    """The meshes in a models folder, by name: that of the file, or of the object's own folder."""
    found = _meshes_in(folder)
    for below in _visible(folder):
        if below.is_dir() and (path := only_mesh(below)):
            found.setdefault(below.name, path)
    return dict(sorted(found.items()))


def only_mesh(folder: Path) -> Path | None:
    """The mesh in one object's folder. It is `None` if there is none, or several with nothing to choose between."""
    for name in _MESH_FOLDERS:
        meshes = _meshes_in(folder / name)
        for stem in _USUAL_STEMS:
            if stem in meshes:
                return meshes[stem]
        if len(meshes) == 1:
            return meshes.popitem()[1]
    return None


def number_in(name: str) -> int | None:
    """The object id in a name such as obj_000001 or obj_01."""
    match = re.fullmatch(r"obj_([0-9]{1,6})", name, re.IGNORECASE)
    return int(match[1]) if match else None


def numbered_sources(meshes: Mapping[str, Path], is_bop: bool) -> dict[int, ModelSource]:
    """The meshes whose names give their ids. In a BOP dataset, one that has BOP's own name is in millimetres."""
    sources: dict[int, ModelSource] = {}
    for name, path in meshes.items():
        obj_id = number_in(name)
        if obj_id is None or obj_id in sources:
            continue
        has_bop_name = path.stem == model_name(obj_id, "") and path.suffix.lower() in _UNITLESS
        sources[obj_id] = ModelSource(path, unit=MM if is_bop and has_bop_name else None, usual_unit=MM)
    return sources


def best_match(name: str, candidates: Iterable[str]) -> str | None:
    """The one candidate that has this name, or else its words, or else all of them and others.

    So "Cracker" and "003_cracker_box_16k" both find "003_cracker_box", but "004_box" does not.
    """
    candidates = list(candidates)
    if name in candidates:
        return name
    words = _words(name)
    same = [other for other in candidates if _words(other) == words]
    wider = [other for other in candidates if set(words) <= set(_words(other))]
    for matches in (same, wider):
        if words and len(matches) == 1:
            return matches[0]
    return None


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower().removesuffix("_16k"))


def _meshes_in(folder: Path) -> dict[str, Path]:
    """By stem. A PLY wins over other formats."""
    paths = [path for path in _visible(folder) if path.suffix.lower() in _SUFFIXES and path.is_file()]
    found: dict[str, Path] = {}
    for path in sorted(paths, key=lambda path: _SUFFIXES.index(path.suffix.lower())):
        found.setdefault(path.stem, path)
    return found


def _visible(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))


def _stated_unit(path: Path) -> float | None:
    suffix = path.suffix.lower()
    if suffix == ".dae":
        from posegen.formats.meshes.collada_asset import read_asset

        return read_asset(path).metres
    return None if suffix in _UNITLESS else 1.0
