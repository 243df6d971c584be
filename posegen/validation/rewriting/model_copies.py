"""Writes the models folders of a dataset's copy, with some meshes moved and their entries in models_info.json true."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from posegen.data.model_info import symmetry_problems
from posegen.data.models import MODELS_INFO, Models, model_id, ply_files, read_model, read_models_info
from posegen.formats.jsonfiles import to_json
from posegen.formats.model_ply import read_ply, write_ply
from posegen.geometry.arrays import MM, Array
from posegen.geometry.extent import measure
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import sample_surface, surface_of
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import pose, transform, unit
from posegen.runtime.store import copy_file


@dataclass(frozen=True)
class ModelEdit:
    """How a copy's models differ from the original's."""

    maps: Mapping[int, Array] = field(default_factory=dict)  # to apply to the meshes
    remeasured: Collection[int] = ()  # the objects whose diameter is wrong

    def embedded(self, name: str, old: bytes, changed: Mapping[str, bytes]) -> bytes:
        """The file that a shard of the copy carries in place of its old one, given the folder's changed files."""
        obj_id = model_id(name)
        if name in changed:
            return changed[name]
        if not old or obj_id is None or obj_id not in self.maps:
            return old
        return write_ply(read_ply(old).transformed(self.maps[obj_id]), "")


def copy_models(folder: Path, target: Path, edit: ModelEdit, main: Path | None = None) -> dict[str, bytes]:
    """Copy a folder's own files, and return those that were changed.

    A folder beside the `main` one, such as models_eval, has a mesh moved only if that agrees with the main folder's.
    """
    models = Models(folder)
    info = read_models_info(folder)
    changed: dict[str, bytes] = {}
    old_info = to_json(info)
    for obj_id, T in edit.maps.items():
        path = models.file(obj_id)
        if path is None or (main and not _has_the_same_fault(models[obj_id], Models(main), obj_id, T)):
            continue
        changed |= _moved_files(obj_id, path, T)
        if obj_id in info:
            info[obj_id] = _moved_entry(info[obj_id], models[obj_id], T)
    for obj_id in edit.remeasured:
        if obj_id in info and obj_id in models:
            info[obj_id]["diameter"] = measure(models[obj_id])["diameter"]
    if to_json(info) != old_info:
        changed[MODELS_INFO] = to_json(info, 1)
    target.mkdir(parents=True)
    for file in folder.iterdir():
        if not file.is_file() or file.name in changed:
            continue
        if file.is_symlink():
            (target / file.name).symlink_to(file.resolve())
        else:
            copy_file(file, target / file.name)
    for name, data in changed.items():
        (target / name).write_bytes(data)
    return changed


def _has_the_same_fault(mesh: Mesh, main: Models, obj_id: int, T: Array) -> bool:
    """Whether a mesh lies nearer to the main folder's faulty one than it would if it were already right."""
    if obj_id not in main:
        return True
    points = sample_surface(mesh, 300)[0]
    surface = surface_of(main[obj_id])
    as_it_is = surface.distance(points).mean() / surface.mesh.radius
    if_right = surface.distance(transform(np.linalg.inv(T), points)).mean() / surface.mesh.radius
    return bool(as_it_is <= if_right + 1e-6)


def _moved_files(obj_id: int, path: Path, T: Array) -> dict[str, bytes]:
    """The files of the moved model, in its own format."""
    T_mm = pose(T[:3, :3], T[:3, 3] / MM)
    if path.suffix == ".obj":

        def moved(line: re.Match[bytes]) -> bytes:
            vector = np.array(line[2].split(), float)
            vector = unit(T[:3, :3] @ vector) if line[1] == b"vn" else transform(T_mm, vector)
            return line[1] + "".join(f" {value:.9g}" for value in vector).encode()

        return {path.name: re.sub(rb"(?m)^[ \t]*(vn?)((?:[ \t]+\S+){3})", moved, path.read_bytes())}
    mesh = read_model(path).transformed(T)
    if path.suffix == ".stl":
        import trimesh

        return {path.name: trimesh.Trimesh(mesh.vertices / MM, mesh.faces, process=False).export(file_type="stl")}
    return ply_files(obj_id, mesh)


def _moved_entry(entry: dict[str, Any], mesh: Mesh, T: Array) -> dict[str, Any]:
    """An entry moves with its mesh only if it described it: a mesh that was swapped for another leaves it right."""
    moved = mesh.transformed(T)
    was = measure(mesh)
    now = measure(moved)
    stated = {key: value for key, value in entry.items() if key in was and type(value) in (int, float)}
    described = all(abs(value - was[key]) < 0.01 * was["diameter"] for key, value in stated.items())
    if not described or (symmetry_problems(mesh, entry) and not symmetry_problems(moved, entry)):
        return entry
    entry = entry | {key: now[key] for key in stated}
    with suppress(ValueError, TypeError, KeyError):  # Verifying the copy reports a malformed entry.
        entry |= Symmetries.from_bop(entry).transformed(T).as_bop()
    return entry
