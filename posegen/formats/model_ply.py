"""The shipped model: a binary PLY in millimetres, in the one layout that bop_toolkit reads whole."""

import re

import numpy as np

from posegen.geometry.arrays import MM, Array
from posegen.geometry.mesh import Mesh
from posegen.runtime.limits import MAX_FACES

_TYPES = {"float": "<f4", "double": "<f8", "uchar": "u1"}
_FACE = np.dtype([("corners", "u1"), ("index", "<i4", 3)])
_HEADER = re.compile(
    rb"ply\nformat binary_little_endian 1.0\n(?:comment .*\n)*element vertex (\d+)\n"
    rb"((?:property (?:float|double|uchar) \w+\n)+)"
    rb"element face (\d+)\nproperty list uchar int vertex_indices\nend_header\n"
)
# Past this many millimetres from the origin, float32 would round by more than a micrometre.
_FLOAT_RANGE = 32_768


def model_name(obj_id: int, suffix: str = ".ply") -> str:
    """The name of a model's file in BOP's layout."""
    return f"obj_{obj_id:06d}{suffix}"


def write_ply(mesh: Mesh, texture_file: str) -> bytes:
    """Encode a mesh. A textured one names `texture_file`, and gets vertex colours for readers that ignore that."""
    vertices_mm = mesh.vertices / MM
    precision = "float" if np.abs(vertices_mm).max() < _FLOAT_RANGE else "double"
    columns = [("x y z", precision, vertices_mm), ("nx ny nz", "float", mesh.vertex_normals())]
    header = ["ply", "format binary_little_endian 1.0"]
    if mesh.texture is not None and mesh.uv is not None:
        header.append(f"comment TextureFile {texture_file}")
        columns += [("red green blue", "uchar", mesh.texels(mesh.uv)), ("texture_u texture_v", "float", mesh.uv)]
    elif mesh.colours is not None:
        columns.append(("red green blue", "uchar", mesh.colours))
    fields = [(name, kind, values[:, i]) for names, kind, values in columns for i, name in enumerate(names.split())]
    table = np.rec.fromarrays([values for *_, values in fields], [(name, _TYPES[kind]) for name, kind, _ in fields])
    faces = np.empty(len(mesh.faces), _FACE)
    faces["corners"] = 3
    faces["index"] = mesh.faces
    header += [f"element vertex {len(table)}", *(f"property {kind} {name}" for name, kind, _ in fields)]
    header += [f"element face {len(faces)}", "property list uchar int vertex_indices", "end_header\n"]
    return "\n".join(header).encode() + table.tobytes() + faces.tobytes()


def read_ply(data: bytes) -> Mesh:
    """Decode what `write_ply` wrote, less the texture image. Other PLY files go through `meshes.files.read_mesh`."""
    header = _HEADER.match(data)
    if not header:
        raise ValueError("it is not a PLY file that posegen wrote")
    vertex_count, properties, face_count = header.groups()
    if int(face_count) > MAX_FACES:
        raise ValueError(f"it has more than {MAX_FACES:,} faces, the limit")
    layout = np.dtype([(name, _TYPES[kind]) for _, kind, name in map(str.split, properties.decode().splitlines())])
    table = np.frombuffer(data, layout, int(vertex_count), header.end())
    faces = np.frombuffer(data, _FACE, int(face_count), header.end() + table.nbytes)["index"]
    vertices_mm = _columns(table, "x", "y", "z")
    if vertices_mm is None or not np.isfinite(vertices_mm).all():
        raise ValueError("its vertices are missing or not finite")
    if not len(faces) or faces.min() < 0 or faces.max() >= len(table):
        raise ValueError("its faces are missing or name vertices that it lacks")
    colours = _columns(table, "red", "green", "blue")
    uv = _columns(table, "texture_u", "texture_v")
    return Mesh(vertices_mm.astype(np.float64) * MM, faces, colours, uv)


def _columns(table: Array, *names: str) -> Array | None:
    if not set(names) <= set(table.dtype.names or ()):
        return None
    return np.stack([table[name] for name in names], axis=1)
