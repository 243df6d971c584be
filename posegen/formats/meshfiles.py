"""Reads OBJ, PLY, STL and glTF files as one mesh each, in the file's own unit, origin and axes."""

import io
import logging
import re
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import trimesh
from PIL import Image

from posegen.errors import InputError
from posegen.formats.atlas import merge_parts
from posegen.geometry import Array
from posegen.limits import MAX_FACES
from posegen.mesh import Mesh

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tga", ".tif", ".tiff", ".webp")

logging.getLogger("trimesh").setLevel(logging.CRITICAL)  # It logs tracebacks for what is reported here in words.


@dataclass
class MeshFile:
    mesh: Mesh
    sources: list[Path] = field(default_factory=list)  # Every other file that was looked for.
    warnings: list[str] = field(default_factory=list)


class _Sidecars(trimesh.resolvers.FilePathResolver):  # type: ignore[misc]
    """Finds materials and textures, and remembers what trimesh would drop in silence."""

    def __init__(self, path: Path, confined: bool) -> None:
        super().__init__(str(path), allow_anywhere=not confined)
        self.sources: list[Path] = []
        self.warnings: list[str] = []

    def get(self, name: str) -> bytes:
        written = re.sub(r"^(-\w+( +(on|off|[-\d.]+))+ +)+", "", name.strip()).strip('"').replace("\\", "/")
        for candidate in dict.fromkeys((written, unquote(written), Path(written).name)):
            path = (Path(self.parent) / candidate).resolve()
            if self.allow_anywhere or path.is_relative_to(Path(self.parent).resolve()):
                self.sources.append(path)
                if path.is_file():
                    return self._checked(path)
        self.warnings.append(f'it needs "{written}", which is missing. Put that file beside the mesh')
        raise FileNotFoundError(f'"{written}" is missing')

    def _checked(self, path: Path) -> bytes:
        data = path.read_bytes()
        if path.suffix.lower() in _IMAGE_SUFFIXES:
            try:
                Image.open(io.BytesIO(data)).load()
            except (OSError, Image.DecompressionBombError):
                self.warnings.append(f'its texture "{path.name}" is damaged. Replace that file')
                raise
        return data.removeprefix(b"\xef\xbb\xbf")


def read_mesh(path: Path, confined: bool = False) -> MeshFile:
    """With `confined`, as for a dataset's models, nothing outside the mesh's folder is read."""
    suffix = path.suffix.lower()
    try:
        data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        _refuse_truncated(data, suffix)
        _refuse_too_many(path, _stated_faces(data, suffix))
        sidecars = _Sidecars(path, confined)
        with np.errstate(all="ignore"):
            scene = trimesh.load_scene(io.BytesIO(data), suffix[1:], sidecars, process=False)
        placed = [(scene.geometry[name], T) for T, name in map(scene.graph.get, sorted(scene.graph.nodes_geometry))]
        placed = [(part, T) for part, T in placed if isinstance(part, trimesh.Trimesh) and len(part.faces)]
        if not placed:
            raise ValueError("it holds no triangles")
        _refuse_too_many(path, sum(len(part.faces) for part, _ in placed))
        mesh = merge_parts([_part(geometry).transformed(T) for geometry, T in placed])
        if not np.isfinite(mesh.vertices).all() or mesh.faces.min() < 0 or mesh.faces.max() >= len(mesh.vertices):
            raise ValueError("a vertex is missing or not a finite number")
        if not mesh.area_vectors().any():
            raise ValueError("its triangles have no area")
        if suffix == ".obj":
            _refuse_truncated_obj(data, mesh)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}.") from None
    except Exception as error:  # trimesh's parsers fail with whatever numpy raises.
        raise InputError(f"cannot read {path} as a mesh: {error}. Export or copy it again.") from None
    used, faces = np.unique(mesh.faces, return_inverse=True)
    return MeshFile(mesh.select(used, faces.reshape(-1, 3)), sidecars.sources, list(dict.fromkeys(sidecars.warnings)))


def _part(geometry: Any) -> Mesh:
    mesh, visual = Mesh(geometry.vertices, geometry.faces), geometry.visual
    if visual.kind == "face":
        corners = mesh.vertices[mesh.faces].reshape(-1, 3)
        return Mesh(corners, np.arange(len(corners)).reshape(-1, 3), np.repeat(visual.face_colors[:, :3], 3, axis=0))
    if visual.kind == "vertex":
        colours = np.array(visual.vertex_colors[:, :3])
        linear = geometry.metadata.get("from_gltf_primitive") is not None
        return Mesh(mesh.vertices, mesh.faces, _to_srgb(colours / 255) if linear else colours)
    material = getattr(visual, "material", None)
    if isinstance(material, trimesh.visual.material.PBRMaterial):
        image = material.baseColorTexture
        factor = None if material.baseColorFactor is None else material.baseColorFactor[:3] / 255
        if image is None and (colours := visual.vertex_attributes.get("color")) is not None:
            top = np.iinfo(colours.dtype).max if colours.dtype.kind == "u" else 1
            return Mesh(mesh.vertices, mesh.faces, _to_srgb(colours[:, :3] / top * (1 if factor is None else factor)))
        tint = None if factor is None else _to_srgb(factor) / 255
    elif material is not None:
        # trimesh invents a 2x2 image for a missing one, and a diffuse factor that the file does not hold.
        image = material.image if getattr(material.image, "format", None) else None
        tint = np.broadcast_to(material.kwargs["kd"], 3) if image is None and "kd" in material.kwargs else None
    else:
        return mesh
    if image is None or visual.uv is None:
        # White without a texture is what exporters write for "no colour", and what a lost texture leaves.
        return mesh if tint is None or (visual.uv is not None and tint.min() >= 1) else mesh.painted(tint)
    texture = (np.asarray(image.convert("RGB")) * (1 if tint is None else tint)).astype(np.uint8)
    return Mesh(mesh.vertices, mesh.faces, None, np.nan_to_num(np.array(visual.uv[:, :2], float)), texture)


def _to_srgb(linear: Array) -> Array:
    linear = np.clip(linear, 0, 1)
    encoded = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.asarray(np.round(encoded * 255), np.uint8)


def _stated_faces(data: bytes, suffix: str) -> int:
    """At least so many, as can be told without parsing."""
    if suffix == ".ply":
        return int(found[1]) if (found := re.search(rb"element\s+face\s+(\d+)", data[:65536])) else 0
    if suffix == ".stl":
        return data.count(b"endfacet") + data.count(b"ENDFACET") or len(data) // 50 - 1
    return data.count(b"\nf ") if suffix == ".obj" else 0


def _refuse_too_many(path: Path, faces: int) -> None:
    if faces > MAX_FACES:
        raise InputError(f"{path} has more than {MAX_FACES:,} faces, the limit. Decimate it.")


def _refuse_truncated(data: bytes, suffix: str) -> None:
    """trimesh loads these without complaint, with faces missing."""
    if suffix == ".stl":
        binary = len(data) >= 84 and len(data) == 84 + 50 * struct.unpack_from("<I", data, 80)[0]
        if not binary and b"endsolid" not in data[-1000:].lower():
            raise ValueError("it is truncated: neither a whole binary STL nor a text one that ends in endsolid")
    elif suffix == ".glb" and (len(data) < 12 or len(data) < struct.unpack_from("<I", data, 8)[0]):
        raise ValueError("it is truncated: shorter than its header says")
    elif suffix == ".ply":
        header, end, body = data.partition(b"end_header")
        promised = [int(count) for count in re.findall(rb"element\s+\w+\s+(\d+)", header)]
        rows = body.strip().count(b"\n") + 1 if b"ascii" in header[:60] else len(body) // 12
        last = body.rstrip().rpartition(b"\n")[2].split() if b"ascii" in header[:60] and len(promised) == 2 else []
        if not end or rows < sum(promised[:2]) or (last and promised[1] and len(last) <= int(last[0])):
            raise ValueError("it is truncated: it holds less than its header promises")


def _refuse_truncated_obj(data: bytes, mesh: Mesh) -> None:
    """OBJ states no counts. A cut shows as a broken last line, or as an open mesh that leaves vertices unused."""
    last = data.rpartition(b"\n")[2].split()
    broken = last[:1] == [b"f"] and (len(last) < 4 or last[-1].count(b"/") != last[1].count(b"/"))
    faces = mesh.welded_faces()
    edges = np.sort(np.stack([faces, np.roll(faces, 1, axis=1)], axis=-1).reshape(-1, 2)).view(np.int64)
    is_open = (np.unique(edges, return_counts=True)[1] == 1).any()
    listed = len(set(re.findall(rb"^v\s+(\S+\s+\S+\s+\S+)", data, re.MULTILINE)))
    unused = listed - len(np.unique(faces))
    if broken or (is_open and unused > listed * (0.001 if last else 0.02) and not re.search(rb"\n[lp] ", data)):
        raise ValueError("it looks truncated: its list of faces stops early")
