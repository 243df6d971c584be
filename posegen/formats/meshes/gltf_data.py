"""The container of a glTF or GLB file: its JSON, and the arrays and images that this points to."""

import base64
import json
import struct
from typing import Any

import numpy as np
from trimesh.util import decode_text

from posegen.formats.meshes.reading import Sidecars, require_few_faces, unsupported
from posegen.geometry.arrays import Array

Table = dict[str, Any]

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
# The extensions that are read, and those that change neither shape nor base colour.
_EXTENSIONS = (
    "EXT_lights_",
    "EXT_mesh_gpu_instancing",
    "EXT_texture_avif",
    "EXT_texture_webp",
    "KHR_animation_pointer",
    "KHR_draco_mesh_compression",
    "KHR_lights_",
    "KHR_materials_",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_basisu",  # Its images are named in a warning.
    "KHR_texture_transform",
    "KHR_xmp",
)


def extension(table: Table, name: str) -> Table:
    """The extension's settings on this node, primitive, material or texture; empty if it is not used there."""
    return dict(table.get("extensions", {}).get(name, {}))


class Document:
    """A parsed glTF file. Buffers and images are read when they are first needed."""

    def __init__(self, data: bytes, sidecars: Sidecars) -> None:
        self.sidecars = sidecars
        self._binary_chunk = memoryview(b"")
        if sidecars.mesh_path.suffix.lower() == ".glb" or data.startswith(b"glTF"):
            data, self._binary_chunk = _split_glb(data)
        self.tree: Table = json.loads(decode_text(data))
        version = str(self.tree.get("asset", {}).get("version", "2.0"))
        if version.partition(".")[0] != "2":
            raise unsupported(f"glTF {version}", "Export it again as glTF 2")
        if unknown := [name for name in self.tree.get("extensionsRequired", []) if not name.startswith(_EXTENSIONS)]:
            raise unsupported(f"the glTF extension {' and '.join(unknown)}")
        self._buffers: dict[int, memoryview] = {}
        self._images: dict[int, Array | None] = {}

    def entry(self, kind: str, index: int) -> Table:
        """One entry of a top-level list, such as "nodes"."""
        entries = self.tree.get(kind, [])
        if not 0 <= index < len(entries):
            raise ValueError(f"it refers to {kind}[{index}], which it lacks")
        return dict(entries[index])

    def accessor(self, index: int) -> Array:
        """A row for each element. Normalised integers become floats."""
        accessor = self.entry("accessors", index)
        require_few_faces(accessor["count"] // 3)
        kind = _COMPONENTS[accessor["componentType"]]
        shape = (accessor["count"], _WIDTHS[accessor["type"]])
        values = np.zeros(shape, kind)
        if "bufferView" in accessor:
            values = self._rows(accessor, kind, shape)
        if sparse := accessor.get("sparse"):
            rows = self._rows(sparse["indices"], _COMPONENTS[sparse["indices"]["componentType"]], (sparse["count"], 1))
            values[rows.ravel()] = self._rows(sparse["values"], kind, (sparse["count"], shape[1]))
        return _normalised(values, accessor)

    def geometry(self, primitive: Table) -> tuple[dict[str, Array], Array]:
        """The primitive's attributes that bear on shape, shading and colour, and its indices."""
        wanted = {
            name: index
            for name, index in primitive["attributes"].items()
            if name.startswith(("POSITION", "NORMAL", "TEXCOORD", "COLOR_0", "JOINTS", "WEIGHTS"))
        }
        attributes = {name: self.accessor(index) for name, index in wanted.items()}
        if draco := extension(primitive, "KHR_draco_mesh_compression"):
            import DracoPy

            decoded = DracoPy.decode(bytes(self._view(draco["bufferView"])))
            by_id = {attribute["unique_id"]: attribute["data"] for attribute in decoded.attributes}
            for name in wanted.keys() & draco["attributes"].keys():
                attributes[name] = _normalised(by_id[draco["attributes"][name]], self.entry("accessors", wanted[name]))
            indices = np.ravel(decoded.faces)
        elif "indices" in primitive:
            indices = self.accessor(primitive["indices"]).ravel()
        else:
            indices = np.arange(len(attributes["POSITION"]))
        if len(indices) and indices.max() >= min(map(len, attributes.values())):
            raise ValueError("a face names a vertex that is missing")
        return attributes, indices.astype(np.int64)

    def image(self, index: int) -> Array | None:
        """An image as RGB, or `None`, with a warning, if it cannot be read."""
        if index not in self._images:
            self._images[index] = self._decode_image(index)
        return self._images[index]

    def _decode_image(self, index: int) -> Array | None:
        image = self.entry("images", index)
        name = image.get("name", f"image {index}")
        if "bufferView" in image:
            return self.sidecars.decode(bytes(self._view(image["bufferView"])), name)
        if image["uri"].startswith("data:"):
            return self.sidecars.decode(_embedded(image["uri"]), name)
        return self.sidecars.texture(image["uri"])

    def _rows(self, reference: Table, kind: str, shape: tuple[int, int]) -> Array:
        size = np.dtype(kind).itemsize
        stride = self.entry("bufferViews", reference["bufferView"]).get("byteStride") or size * shape[1]
        view = self._view(reference["bufferView"])
        start = reference.get("byteOffset", 0)
        if start < 0 or stride < 0 or start + (shape[0] - 1) * stride + size * shape[1] > len(view):
            raise ValueError("an accessor reaches outside its buffer")
        return np.ndarray(shape, kind, view, start, (stride, size)).copy()

    def _view(self, index: int) -> memoryview:
        view = self.entry("bufferViews", index)
        if view["buffer"] not in self._buffers:
            self._buffers[view["buffer"]] = self._load_buffer(self.entry("buffers", view["buffer"]).get("uri"))
        data = self._buffers[view["buffer"]][view.get("byteOffset", 0) :][: view["byteLength"]]
        if len(data) < view["byteLength"]:
            raise ValueError("it is truncated: a buffer is shorter than it says")
        return data

    def _load_buffer(self, uri: str | None) -> memoryview:
        if uri is None:
            return self._binary_chunk
        if uri.startswith("data:"):
            return memoryview(_embedded(uri))
        path = self.sidecars.find(uri)
        if path is None:
            raise ValueError(f'its buffer "{uri}" is missing')
        return memoryview(path.read_bytes())


def _split_glb(data: bytes) -> tuple[bytes, memoryview]:
    if len(data) < 20 or len(data) < struct.unpack_from("<I", data, 8)[0]:
        raise ValueError("it is truncated: shorter than its header says")
    magic, version, _, json_length = struct.unpack_from("<4sIII", data)
    if magic != b"glTF":
        raise ValueError("it does not start as a GLB file does")
    if version != 2:
        raise unsupported(f"glTF {version}", "Export it again as glTF 2")
    return data[20 : 20 + json_length], memoryview(data)[28 + json_length :]


def _embedded(uri: str) -> bytes:
    return base64.b64decode(uri.partition(",")[2])


def _normalised(values: Array, accessor: Table) -> Array:
    if accessor.get("normalized") and values.dtype.kind in "iu":
        return np.asarray(np.maximum(values / np.iinfo(_COMPONENTS[accessor["componentType"]]).max, -1))
    return values
