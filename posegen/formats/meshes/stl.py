"""Reads binary and text STL files."""

import io
import struct

import trimesh

from posegen.formats.meshes.reading import Sidecars, require_few_faces
from posegen.geometry.mesh import Mesh


def read(data: bytes, sidecars: Sidecars) -> list[Mesh]:
    """Read a part for each solid."""
    # trimesh would load a truncated file without complaint, with faces missing.
    binary = len(data) >= 84 and len(data) == 84 + 50 * struct.unpack_from("<I", data, 80)[0]
    if not binary and b"endsolid" not in data[-1000:].lower():
        raise ValueError("it is truncated: neither a whole binary STL nor a text one that ends in endsolid")
    require_few_faces(data.count(b"endfacet") + data.count(b"ENDFACET") or len(data) // 50 - 1)
    solids = trimesh.load_scene(io.BytesIO(data), "stl", process=False).geometry
    return [Mesh(solids[name].vertices, solids[name].faces) for name in sorted(solids)]
