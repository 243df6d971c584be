"""Writes the models folder of `posegen.write`, from what the user gives or from the frames' own datasets."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from posegen.data.catalogue import Catalogue
from posegen.data.dataset import PathArg
from posegen.data.frame import Frame
from posegen.data.from_arrays import MAX_OBJ_ID, numbers
from posegen.data.model_sources import ModelSource, UnknownUnit
from posegen.data.model_writing import copy_model, copy_textures, write_model
from posegen.data.models import MODELS_INFO, Models
from posegen.data.readers.converted import sources_by_number
from posegen.errors import CorruptData, InputError, choose
from posegen.formats.jsonfiles import to_json
from posegen.geometry.arrays import UNITS
from posegen.geometry.mesh import Mesh
from posegen.runtime.limits import MAX_FACES

# A folder, or by object id a file, `(vertices, faces)`, or anything with those two attributes.
GivenModels = PathArg | Mapping[int, Any]


class ModelsWriter:
    """Writes the given models at once, so that a wrong one costs no frames. Others are written as labels name them."""

    def __init__(self, folder: Path, given: GivenModels | None, units: str | None) -> None:
        self._folder = folder
        self._is_given = given is not None
        self._info: dict[int, dict[str, Any]] = {}
        self._written: dict[int, tuple[float, ...]] = {}  # the box of each mesh of a dataset
        self._met = WeakKeyDictionary[Catalogue, set[int]]()
        self._texture_folders: set[Path] = set()
        unit = None if units is None else UNITS[choose("unit", units, UNITS)]
        folder.mkdir()
        try:
            if isinstance(given, Mapping):
                self._write_mapping(given, unit)
            elif given is not None:
                self._write_folder(given, unit)
        except UnknownUnit as error:
            cause = str(error).partition(". Scale")[0]
            raise InputError(f'{cause}. Give units="m", "cm", "mm" or "in".') from None
        except CorruptData as error:
            raise InputError(f"{error}.") from None

    def add(self, frame: Frame, key: str) -> None:
        """See to it that the frame's objects have their models."""
        met = self._met.setdefault(frame.catalogue, set())
        for obj_id in set(frame.stored.obj_ids) - met:
            met.add(obj_id)
            if not self._is_given:
                self._copy(frame.catalogue.models, obj_id)
            elif obj_id not in self._info:
                listed = ", ".join(map(str, sorted(self._info)[:30]))
                raise InputError(f"frame {key} shows object {obj_id}, and models has only the ids {listed}. Add it.")

    def finish(self) -> None:
        for source in self._texture_folders:
            copy_textures(source, self._folder, self._info)
        if any(self._folder.iterdir()):
            (self._folder / MODELS_INFO).write_bytes(to_json(dict(sorted(self._info.items())), 1))
        else:
            self._folder.rmdir()

    def _write_folder(self, given: PathArg, unit: float | None) -> None:
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"models must be a folder, or a mapping from ids to meshes, not {type(given).__name__}.")
        sources = sources_by_number(Path(given))
        if not sources:
            raise InputError(f"{given} holds no obj_000001.ply or the like. Give models as {{id: mesh file}}.")
        if unit is not None:
            sources = {obj_id: replace(source, unit=unit) for obj_id, source in sources.items()}
        models = Models(Path(given), objects=sources)
        for obj_id in sources:
            self._copy(models, obj_id)

    def _write_mapping(self, given: Mapping[int, Any], unit: float | None) -> None:
        for obj_id, value in given.items():
            if not isinstance(obj_id, int | np.integer) or not 0 <= obj_id <= MAX_OBJ_ID:
                raise InputError(f"the keys of models must be whole numbers from 0 to {MAX_OBJ_ID:,}, not {obj_id!r}.")
            if isinstance(value, str | os.PathLike):
                mesh = ModelSource(Path(value), unit=unit).read()
                entry = {"name": Path(value).stem}
            else:
                mesh = _mesh(f"models[{obj_id}]", value)
                entry = {}
            self._info[int(obj_id)] = write_model(mesh, int(obj_id), self._folder) | entry

    def _copy(self, models: Models, obj_id: int) -> None:
        if obj_id not in models:
            self._info.setdefault(obj_id, models.info.get(obj_id, {}))
            return
        box = tuple(models[obj_id].bounds.ravel())
        if obj_id not in self._written:
            self._written[obj_id] = box
            self._info[obj_id] = copy_model(models, obj_id, self._folder)
            if path := models.file(obj_id):
                self._texture_folders.add(path.parent)
        elif not np.allclose(box, self._written[obj_id], atol=1e-6):
            raise InputError(f"object {obj_id} has two shapes in these frames. Write each dataset by itself.")


def _mesh(name: str, value: Any) -> Mesh:
    if isinstance(value, Mesh):
        return value
    if hasattr(value, "vertices") and hasattr(value, "faces"):
        value = value.vertices, value.faces
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise InputError(f"{name} must be a mesh file or (vertices, faces), not {type(value).__name__}.")
    vertices = numbers(f"the vertices of {name}", value[0]).astype(float)
    faces = numbers(f"the faces of {name}", value[1])
    if vertices.shape[1:] != (3,) or not (np.abs(vertices) < 1e9).all():
        raise InputError(f"the vertices of {name} must be finite, and of the shape (V, 3). Theirs is {vertices.shape}.")
    if faces.shape[1:] != (3,) or faces.dtype.kind not in "ui" or not 0 < len(faces) <= MAX_FACES:
        raise InputError(
            f"the faces of {name} must be 1 to {MAX_FACES:,} triangles as (F, 3) integers, "
            f"not {faces.dtype} of the shape {faces.shape}."
        )
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError(f"the faces of {name} must count its {len(vertices)} vertices from 0.")
    mesh = Mesh(vertices, faces)
    if not mesh.area_vectors().any():
        raise InputError(f"the triangles of {name} have no area.")
    return mesh
