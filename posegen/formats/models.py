"""Finds the model of each object id, in a BOP models folder or inside a shard."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from posegen.errors import CorruptData, InputError
from posegen.formats.ply import model_name, read_ply
from posegen.formats.records import from_json
from posegen.geometry import MM
from posegen.mesh import Mesh

MODELS_INFO = "models_info.json"
_KEPT = 48  # meshes held in memory by a process


@dataclass
class Models:
    """A folder's file wins over a shard's own copy, since it is the one that consumers read."""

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
        try:
            return _load(path, path.stat().st_mtime_ns)
        except InputError as error:
            raise CorruptData(str(error).rstrip(".")) from None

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
        path = self.folder and self.folder / model_name(obj_id)
        return path if path and path.is_file() else None

    def ids(self) -> list[int]:
        names = [*self.embedded, *(path.name for path in self.folder.glob("*.ply"))] if self.folder else self.embedded
        return sorted({obj_id for name in names if (obj_id := model_id(name)) is not None})

    def edited(self) -> list[str]:
        """The shard's models that the folder lacks, or holds another version of."""
        ids = [obj_id for name in self.embedded if self.folder and (obj_id := model_id(name)) is not None]
        return [model_name(obj_id) for obj_id in ids if not (self._uses_embedded(obj_id) and self.file(obj_id))]

    def _uses_embedded(self, obj_id: int) -> bool:
        if obj_id not in self._embedded_is_current:
            data, path = self.embedded.get(model_name(obj_id)), self.file(obj_id)
            self._embedded_is_current[obj_id] = data is not None and (path is None or path.read_bytes() == data)
        return self._embedded_is_current[obj_id]


def model_id(name: str) -> int | None:
    """The object id in a BOP model's file name."""
    digits = name.removeprefix("obj_").removesuffix(".ply")
    return int(digits) if digits.isdecimal() and name == model_name(int(digits)) else None


def holds_models(folder: Path) -> bool:
    return any(folder.glob("obj_*.ply"))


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
    from posegen.formats.meshfiles import read_mesh

    mesh = read_mesh(path, confined=True).mesh
    return Mesh(mesh.vertices * MM, mesh.faces)
