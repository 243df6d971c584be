"""Reads OBJ files. trimesh parses them, once what it would misread has been spelled out."""

import io
import re
from typing import Any

import numpy as np
from trimesh.exchange.obj import load_obj
from trimesh.geometry import triangulate_quads
from trimesh.util import decode_text

from posegen.formats.meshes.mtl import MtlMaterial, read_materials
from posegen.formats.meshes.polygons import split
from posegen.formats.meshes.reading import Sidecars, require_few_faces, unsupported
from posegen.formats.meshes.textures import to_bytes
from posegen.geometry.mesh import Mesh, join

_UNMAPPED = "(unmapped)"  # ends the name of a textured material on faces without texture coordinates
_STRAY_VERTICES = 3  # So few unused vertices are no proof of a cut, however small the mesh.


class _MaterialNames:
    """Stands for trimesh's resolver of files. It only names the materials, so that faces come grouped by them."""

    def __init__(self, names: list[str], file_name: str) -> None:
        self._names = names
        self.file_name = file_name

    def __getitem__(self, _: str) -> str:
        return "".join(f"newmtl {name}\n" for name in self._names)


def read(data: bytes, sidecars: Sidecars) -> list[Mesh]:
    """Read a part for each material."""
    require_few_faces(data.count(b"\nf "))
    text = _plain_lines(decode_text(data))
    if re.search(r"\nsurf ", text):
        raise unsupported("free-form surfaces (surf)", "Export it again as polygons")
    materials = _materials(text, sidecars)
    text = _with_default_material(text, materials, sidecars)
    last_line = text.rpartition("\n")[2].split()
    if last_line[:1] == ["f"] and (len(last_line) < 4 or last_line[-1].count("/") != last_line[1].count("/")):
        raise ValueError("it looks truncated: its list of faces stops early")
    positions = re.findall(r"\nv +(\S+ +\S+ +\S+)", text)
    text = _with_absolute_indices(text)
    text = _with_polygons_split(text, positions)
    text = _with_unmapped_faces_apart(text, materials)

    names = _MaterialNames(list(materials), sidecars.mesh_path.name)
    groups = load_obj(io.StringIO("mtllib names" + text), names).get("geometry", {})
    parts = [_part(groups[name], materials, sidecars) for name in sorted(groups)]
    if parts and not re.search(r"\n[lp] ", text):
        tolerated = 0.001 if last_line else 0.02  # A file that ends without a line feed is likelier to be cut.
        _refuse_truncated(join(parts), len(set(positions)), tolerated, sidecars)
    return parts


def _plain_lines(text: str) -> str:
    """Each statement after one line feed, without comments, indentation, tabs or continuation lines."""
    text = "\n" + text.replace("\r\n", "\n").replace("\r", "\n").replace("\t", " ").replace("\\\n", " ")
    text = re.sub(r"\n#.*", "", re.sub(r"\n +", "\n", text))
    if "#" in text:  # A material's name may hold one.
        text = re.sub(r"(\n(?:v[tn]?|f) [^#\n]*)#.*", r"\1", text)
    return re.sub(r"\nusemtl (.*)", lambda found: "\nusemtl " + " ".join(found[1].split()), text)


def _materials(text: str, sidecars: Sidecars) -> dict[str, MtlMaterial]:
    materials: dict[str, MtlMaterial] = {}
    for statement in dict.fromkeys(re.findall(r"\nmtllib (.*)", text)):
        # One statement may list several files, and a file's name may hold spaces.
        for name in re.split(r"(?i)(?<=\.mtl) +", statement.strip()):
            if file := sidecars.find(name):
                materials = read_materials(file) | materials
    return materials


def _with_default_material(text: str, materials: dict[str, MtlMaterial], sidecars: Sidecars) -> str:
    """A file that chooses no material means its only one, if that has a texture."""
    used = set(re.findall(r"\nusemtl (.+)", text))
    undefined = sorted(used - materials.keys())
    if materials and undefined:
        sidecars.warn(f'it uses the material "{undefined[0]}", which its MTL file lacks. Add it there')
    if used or not any(material.colour_map for material in materials.values()):
        return text
    if len(materials) > 1:
        sidecars.warn("it has textures, but no usemtl line that chooses one. Add that line before its faces")
        return text
    return f"\nusemtl {next(iter(materials))}{text}"


def _with_absolute_indices(text: str) -> str:
    """A negative index counts back from its own line. trimesh counts back from the end of the file."""
    relative = re.search(r"\nf [^-\n]*-", text)
    if relative is None or text.find("\nv", relative.start()) < 0:
        return text
    seen = {"v": 0, "vt": 0, "vn": 0}
    lines = text.split("\n")
    for number, line in enumerate(lines):
        keyword, _, corners = line.partition(" ")
        if keyword in seen:
            seen[keyword] += 1
        elif keyword == "f":
            lines[number] = "f " + " ".join(
                "/".join(map(_absolute, corner.split("/"), seen.values())) for corner in corners.split()
            )
    return "\n".join(lines)


def _absolute(index: str, seen: int) -> str:
    if not index.startswith("-"):
        return index
    if -int(index) > seen:
        raise ValueError("a face names a vertex that is missing")
    return str(seen + 1 + int(index))


def _with_polygons_split(text: str, positions: list[str]) -> str:
    """trimesh makes a fan of every polygon. Only the quads for which that is right are left to it."""
    pieces = re.split(r"(\nf +\S++(?: +\S++){3,}+)", text)
    lines = pieces[1::2]
    if not lines:
        return text
    # Indices start at 1, so a 0 can mark the start of each polygon.
    indices = np.fromstring(re.sub(r"/\S*", "", "".join(lines)).replace("f", "0"), np.int64, sep=" ")
    counts = np.diff(np.flatnonzero(indices == 0), append=len(indices)) - 1
    if len(counts) != len(lines):
        raise ValueError("a face names a vertex that is missing")
    indices = indices[indices != 0]
    vertices = np.fromstring(" ".join(positions), sep=" ").reshape(-1, 3)
    triangles, owners = split(vertices, np.where(indices < 0, indices + len(vertices), indices - 1), counts)

    triangles -= (np.cumsum(counts) - counts)[owners, None]
    bounds = np.searchsorted(owners, np.arange(len(lines) + 1))
    is_fan = (triangles[bounds[:-1]] == [0, 1, 2]).all(axis=1) & (np.diff(bounds) == 2)
    for polygon in np.flatnonzero((counts > 4) | ~is_fan):
        corners = lines[polygon].split()[1:]
        own = triangles[bounds[polygon] : bounds[polygon + 1]].tolist()
        pieces[2 * polygon + 1] = "".join(f"\nf {corners[a]} {corners[b]} {corners[c]}" for a, b, c in own)
    return "".join(pieces)


def _with_unmapped_faces_apart(text: str, materials: dict[str, MtlMaterial]) -> str:
    """trimesh drops all texture coordinates of a material if one face has none. Such faces get a twin material."""
    if "\nvt " not in text:
        return text
    unmapped = re.compile(r"\nf +-?\d+(?: |//).*")
    pieces = re.split(r"(\nusemtl .*)", text)
    for index in range(1, len(pieces), 2):
        name = pieces[index].removeprefix("\nusemtl ")
        if name not in materials or not materials[name].colour_map:
            continue
        faces = unmapped.findall(pieces[index + 1])
        if faces:
            materials[name + _UNMAPPED] = materials[name]
            mapped = unmapped.sub("", pieces[index + 1])
            pieces[index + 1] = f"{mapped}\nusemtl {name}{_UNMAPPED}{''.join(faces)}"
    return "".join(pieces)


def _part(group: dict[str, Any], materials: dict[str, MtlMaterial], sidecars: Sidecars) -> Mesh:
    colours = group.get("vertex_colors")
    if colours is not None:
        colours = to_bytes(colours / 255 if colours.max() > 2 else colours)
    mesh = Mesh(group["vertices"], triangulate_quads(group["faces"]).reshape(-1, 3), colours)
    visual = group["visual"]
    coloured = mesh
    if visual is not None and visual.material.name in materials:
        coloured = materials[visual.material.name].apply(mesh, visual.uv, sidecars)
    return coloured.with_normals(group.get("vertex_normals"), mesh.faces)


def _refuse_truncated(mesh: Mesh, listed: int, tolerated: float, sidecars: Sidecars) -> None:
    """OBJ states no counts. A cut shows as an open mesh that leaves more than a share of its vertices unused."""
    faces = mesh.welded_faces()
    unused = listed - np.count_nonzero(np.bincount(faces.ravel()))
    if unused <= listed * tolerated:
        return
    edges = mesh.welded_edges().view(np.int64)
    if not (np.unique(edges, return_counts=True)[1] == 1).any():
        return
    if unused > _STRAY_VERTICES:
        raise ValueError("it looks truncated: its list of faces stops early")
    sidecars.warnings.append(
        f"it is open, and no face uses {unused} of its vertices. If faces are missing, copy it again."
    )
