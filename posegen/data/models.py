"""Finds the model of each object id, in a models folder or inside a shard."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from posegen.data.model_sources import ModelSource, named_meshes, numbered_sources
from posegen.errors import CorruptData, InputError
from posegen.formats.images import encode_png
from posegen.formats.jsonfiles import from_json
from posegen.formats.model_ply import model_name, read_ply, write_ply
from posegen.geometry.arrays import MM
from posegen.geometry.mesh import Mesh

MODELS_INFO = "models_info.json"
_LINEMOD_INFO = "models_info.yml"
_KEPT = 48  # meshes held in memory by a process


@dataclass
class Models:
    """The mesh of each object id. A folder's file wins over a shard's own copy, since consumers read the former."""

    folder: Path | None = None
    embedded: Mapping[str, bytes] = field(default_factory=dict)
    objects: Mapping[int, ModelSource] | None = None  # where a layout has numbered them, and not their files' names
    _embedded_is_current: dict[int, bool] = field(default_factory=dict)

    def __contains__(self, obj_id: int) -> bool:
        return model_name(obj_id) in self.embedded or obj_id in self._paths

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
        return self._from_file(obj_id).shape

    def _from_file(self, obj_id: int) -> "_Loaded":
        return _load(self.source(obj_id), self._paths[obj_id].stat().st_mtime_ns)

    def with_colours(self, obj_id: int) -> Mesh:
        """The mesh with its colours or texture. A texture is too large to keep, and is read at each call."""
        source = self.source(obj_id)
        if source is None:
            return self[obj_id]
        return self._from_file(obj_id).untextured or source.read()

    def as_ply(self, obj_id: int) -> dict[str, bytes]:
        """The model's PLY file by name, with its texture if it had to be converted."""
        name = model_name(obj_id)
        if obj_id not in self._paths:
            return {name: self.embedded[name]}
        path = self.file(obj_id)
        if path is not None and path.name == name:
            return {name: path.read_bytes()}
        return ply_files(obj_id, self.with_colours(obj_id))

    def __getstate__(self) -> dict[str, Any]:
        """Another process starts with empty caches."""
        return {"folder": self.folder, "embedded": self.embedded, "objects": self.objects, "_embedded_is_current": {}}

    def may_lack(self, obj_id: int) -> bool:
        """Whether an id without a model could still be right, because nothing lists the valid ones."""
        return not self._stated_info or obj_id in self.info

    @cached_property
    def info(self) -> dict[int, dict[str, Any]]:
        """The entries of models_info.json, with the names that the layout gives."""
        named = {obj_id: {"name": source.name} for obj_id, source in self._sources.items() if source.name is not None}
        return named | {obj_id: named.get(obj_id, {}) | entry for obj_id, entry in self._stated_info.items()}

    @cached_property
    def _stated_info(self) -> dict[int, dict[str, Any]]:
        own = _parse_info(self.embedded.get(MODELS_INFO, b"{}"), f"the shard's {MODELS_INFO}")
        return own | (read_models_info(self.folder) if self.folder else {})

    def source(self, obj_id: int) -> ModelSource | None:
        """The object's mesh file, with all that is known of its unit."""
        if obj_id not in self._paths:
            return None
        source = self._sources[obj_id]
        if source.unit:
            return source
        with suppress(InputError):  # Whatever needs the entries reports that they cannot be read.
            diameter_mm = stated_diameter_mm(self.info.get(obj_id, {}))
            if diameter_mm is not None:
                return replace(source, size=diameter_mm * MM)
        return source

    def file(self, obj_id: int) -> Path | None:
        """The object's file, if it is one of BOP's own, in millimetres."""
        source = self._sources.get(obj_id)
        return source.path if source and source.unit == MM else None

    @cached_property
    def _sources(self) -> Mapping[int, ModelSource]:
        if self.objects is not None:
            return self.objects
        return numbered_sources(named_meshes(self.folder), is_bop=True) if self.folder else {}

    @cached_property
    def _paths(self) -> dict[int, Path]:
        return {obj_id: source.path for obj_id, source in self._sources.items() if source.path}

    def ids(self) -> list[int]:
        return sorted({*self._embedded_ids(), *self._paths})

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
            path = self._paths.get(obj_id)
            self._embedded_is_current[obj_id] = data is not None and (path is None or path.read_bytes() == data)
        return self._embedded_is_current[obj_id]


def model_id(name: str) -> int | None:
    """The object id in a BOP model's file name."""
    digits = name.removeprefix("obj_").removesuffix(".ply")
    return int(digits) if digits.isdecimal() and name == model_name(int(digits)) else None


def stated_diameter_mm(entry: Mapping[str, Any]) -> float | None:
    """The diameter in an entry of models_info.json, if it is a length at all."""
    diameter = entry.get("diameter")
    return float(diameter) if isinstance(diameter, int | float) and 1e-6 < diameter < 1e9 else None


def holds_models(folder: Path) -> bool:
    """Whether it has meshes whose names give their ids."""
    return bool(numbered_sources(named_meshes(folder), is_bop=True))


def find_models(folder: Path, levels: int) -> Path | None:
    """`models`, else `models_<type>`, else a resampled `models_eval`, in this folder or so many levels above."""
    for root in (folder, *folder.resolve().parents[:levels]):
        for path in sorted(root.glob("models*"), key=lambda path: (path.name.endswith("_eval"), path.name)):
            if holds_models(path):
                return path
    return None


def read_model(path: Path) -> Mesh:
    """A BOP model in metres, with its colours."""
    return ModelSource(path, unit=MM).read()


def ply_files(obj_id: int, mesh: Mesh) -> dict[str, bytes]:
    """A mesh as a BOP model's files."""
    files = {model_name(obj_id): write_ply(mesh, model_name(obj_id, ".png"))}
    if mesh.texture is not None:
        files[model_name(obj_id, ".png")] = encode_png(mesh.texture)
    return files


def read_models_info(folder: Path) -> dict[int, dict[str, Any]]:
    """The folder's models_info.json, or else LINEMOD's models_info.yml."""
    if (path := folder / MODELS_INFO).is_file():
        return _parse_info(path.read_bytes(), path)
    if (path := folder / _LINEMOD_INFO).is_file():
        from posegen.formats.yamlfiles import from_yaml

        return _parse_info(path.read_bytes(), path, from_yaml)
    return {}


def _parse_info(data: bytes, origin: object, parse: Callable[[bytes], Any] = from_json) -> dict[int, dict[str, Any]]:
    try:
        return {int(key): dict(value) for key, value in parse(data).items()}
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{origin} cannot be read ({error}). It must map object ids to tables.") from None


class _Loaded(NamedTuple):
    """A file's mesh without colours, and as it is if it has no texture."""

    shape: Mesh
    untextured: Mesh | None


@lru_cache(_KEPT)
def _load(source: ModelSource, modified: int) -> _Loaded:
    mesh = source.read()
    return _Loaded(Mesh(mesh.vertices, mesh.faces), mesh if mesh.texture is None else None)
