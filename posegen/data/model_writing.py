"""Writes meshes as the files of a BOP models folder."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from posegen.data.model_sources import number_in
from posegen.data.models import Models, ply_files
from posegen.geometry.extent import measure
from posegen.geometry.mesh import Mesh
from posegen.runtime.store import copy_file


def write_model(mesh: Mesh, obj_id: int, folder: Path) -> dict[str, Any]:
    """Write a mesh, and return its entry for models_info.json."""
    for name, data in ply_files(obj_id, mesh).items():
        (folder / name).write_bytes(data)
    return dict(measure(mesh))


def copy_model(models: Models, obj_id: int, folder: Path) -> dict[str, Any]:
    """Write a dataset's model, and return its entry for models_info.json."""
    for name, data in models.as_ply(obj_id).items():
        (folder / name).write_bytes(data)
    known = models.info.get(obj_id, {})
    return known if "diameter" in known else measure(models[obj_id]) | known


def copy_textures(source: Path, folder: Path, obj_ids: Collection[int]) -> None:
    """Textures may have any name, so every image is copied but those named after an object that is left out."""
    for file in source.glob("*"):
        if file.suffix.lower() not in (".png", ".jpg", ".jpeg") or not file.is_file() or (folder / file.name).exists():
            continue
        owner = number_in(file.stem)
        if owner is None or owner in obj_ids:
            copy_file(file, folder / file.name)
