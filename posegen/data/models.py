"""Finds the model of each object id, in a BOP models folder or inside a shard."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from posegen.data.records import Unsupported
from posegen.errors import CorruptData, InputError
from posegen.formats.images import encode_png
from posegen.formats.jsonfiles import from_json
from posegen.formats.meshes.reading import NoTriangles
from posegen.formats.model_ply import model_name, read_ply, write_ply
from posegen.geometry.arrays import MM
from posegen.geometry.mesh import Mesh

MODELS_INFO = "models_info.json"
_SUFFIXES = (".ply", ".obj", ".stl")  # These state no unit, so BOP's millimetres hold.
_KEPT = 48  # meshes held in memory by a process


@dataclass
class Models:
    """The mesh of each object id. A folder's file wins over a shard's own copy, since consumers read the former."""

    folder: Path | None = None
    embedded: Mapping[str, bytes] = field(default_factory=dict)
    _embedded_is_current: dict[int, bool] = field(default_factory=dict)

    def __contains__(self, obj_id: int) -> bool:
        return model_name(obj_id) in self.embedded or self.file(obj_id) is not None

    def __getitem__(self, obj_id: int) -> Mesh:
        return self._meshes(obj_id)

    @cached_property
    def _meshes(self) -> Callable[[int], Mesh]:
        return lru_cache(_KEPT)(self._read)

    def _read(self, obj_id: int) -> Mesh:
        if self._uses_embedded(obj_id):
            try:
                return read_ply(self.embedded[model_name(obj_id)])
            except ValueError as error:
                raise CorruptData(f"the shard's {model_name(obj_id)} cannot be read: {error}") from None
        if (path := self.file(obj_id)) is None:
            raise KeyError(obj_id)
        return _load(path, path.stat().st_mtime_ns)

    def with_colours(self, obj_id: int) -> Mesh:
        """The mesh with its colours or texture. It is read anew at each call."""
        path = self.file(obj_id)
        return read_model(path) if path else self[obj_id]

    def as_ply(self, obj_id: int) -> dict[str, bytes]:
        """The model's PLY file by name, with its texture if it had to be converted."""
        name = model_name(obj_id)
        path = self.file(obj_id)
        if path is None:
            return {name: self.embedded[name]}
        if path.name == name:
            return {name: path.read_bytes()}
        return ply_files(obj_id, read_model(path))

    def __getstate__(self) -> dict[str, Any]:
        """Another process starts with empty caches."""
        return {"folder": self.folder, "embedded": self.embedded, "_embedded_is_current": {}}

    def may_lack(self, obj_id: int) -> bool:
        """Whether an id without a model could still be right, because nothing lists the valid ones."""
        return not self.info or obj_id in self.info

    @cached_property
    def info(self) -> dict[int, dict[str, Any]]:
        own = _parse_info(self.embedded.get(MODELS_INFO, b"{}"), f"the shard's {MODELS_INFO}")
        return own | (read_models_info(self.folder) if self.folder else {})

    def file(self, obj_id: int) -> Path | None:
        return self._files.get(obj_id)

    @cached_property
    def _files(self) -> dict[int, Path]:
        return model_files(self.folder) if self.folder else {}

    def ids(self) -> list[int]:
        return sorted({*self._embedded_ids(), *self._files})

    def edited(self) -> list[str]:
        """The shard's models that the folder lacks, or holds another version of."""
        if self.folder is None:
            return []
        ids = self._embedded_ids()
        return [model_name(obj_id) for obj_id in ids if not (self._uses_embedded(obj_id) and self.file(obj_id))]

    def _embedded_ids(self) -> list[int]:
        return [obj_id for obj_id in map(model_id, self.embedded) if obj_id is not None]

    def _uses_embedded(self, obj_id: int) -> bool:
        if obj_id not in self._embedded_is_current:
            data = self.embedded.get(model_name(obj_id))
            path = self.file(obj_id)
            self._embedded_is_current[obj_id] = data is not None and (path is None or path.read_bytes() == data)
        return self._embedded_is_current[obj_id]


def model_id(name: str) -> int | None:
    """The object id in a BOP model's file name."""
    digits = name.removeprefix("obj_").removesuffix(".ply")
    return int(digits) if digits.isdecimal() and name == model_name(int(digits)) else None


def model_files(folder: Path) -> dict[int, Path]:
    """The mesh file of each object id. A PLY wins over other formats."""
    found: dict[int, Path] = {}
    for suffix in _SUFFIXES:
        for path in folder.glob(f"obj_*{suffix}"):
            obj_id = model_id(f"{path.stem}.ply")
            if obj_id is not None and path.is_file():
                found.setdefault(obj_id, path)
    return found


def holds_models(folder: Path) -> bool:
    return bool(model_files(folder))


def find_models(folder: Path, levels: int) -> Path | None:
    """`models`, else `models_<type>`, else a resampled `models_eval`, in this folder or so many levels above."""
    for root in (folder, *folder.resolve().parents[:levels]):
        for path in sorted(root.glob("models*"), key=lambda path: (path.name.endswith("_eval"), path.name)):
            if holds_models(path):
                return path
    return None


def read_model(path: Path) -> Mesh:
    """A BOP model in metres, with its colours."""
    from posegen.formats.meshes.files import read_mesh

    try:
        mesh = read_mesh(path, confined=True).mesh
    except NoTriangles:
        raise Unsupported(f"{path} has no faces, and a surface is needed. Give meshes with --models DIR") from None
    except InputError as error:
        raise CorruptData(str(error).rstrip(".")) from None
    return replace(mesh, vertices=mesh.vertices * MM)


def ply_files(obj_id: int, mesh: Mesh) -> dict[str, bytes]:
    """A mesh as a BOP model's files."""
    files = {model_name(obj_id): write_ply(mesh, model_name(obj_id, ".png"))}
    if mesh.texture is not None:
        files[model_name(obj_id, ".png")] = encode_png(mesh.texture)
    return files


def read_models_info(folder: Path) -> dict[int, dict[str, Any]]:
    path = folder / MODELS_INFO
    return _parse_info(path.read_bytes(), path) if path.is_file() else {}


def _parse_info(data: bytes, origin: object) -> dict[int, dict[str, Any]]:
    try:
        return {int(key): dict(value) for key, value in from_json(data).items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{origin} cannot be read ({error}). It must map object ids to tables.") from None


@lru_cache(_KEPT)
def _load(path: Path, modified: int) -> Mesh:
    mesh = read_model(path)
    return Mesh(mesh.vertices, mesh.faces)
