"""Reads a COLLADA file's scene with pycollada, in the file's own unit and axes."""

import io
import warnings
from typing import Any
from xml.etree import ElementTree

import collada
import numpy as np
from collada.common import DaeError, DaeUnsupportedError

from posegen.formats.meshes.collada_asset import parse_asset
from posegen.formats.meshes.polygons import triangulate
from posegen.formats.meshes.reading import Sidecars, require_few_faces, unsupported
from posegen.formats.meshes.textures import Wrap, to_bytes, with_flat_colour, with_texture
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import unit
from posegen.runtime.limits import MAX_FACES

# pycollada would skip or misread these.
_UNSUPPORTED = {
    "ph": "COLLADA polygons with holes (<ph>)",
    "instance_controller": "a COLLADA skin or morph (<instance_controller>)",
    "skew": "a COLLADA <skew> transform",
    "lookat": "a COLLADA <lookat> transform",
    "instance_image": "COLLADA 1.5 textures (<instance_image>)",
}
# These bear on neither shape nor base colour, so a flaw in them must not stop the reading.
_IRRELEVANT = {
    *("library_animations", "library_cameras", "library_controllers", "library_lights", "instance_camera"),
    *("instance_light", "lines", "linestrips", "ambient", "specular", "reflective", "transparent", "extra"),
}
# Exporters' own texture transforms, with the values that change nothing.
_PLACEMENT = {"repeatU": 1, "repeatV": 1, "offsetU": 0, "offsetV": 0, "rotateUV": 0}
_WRAPS: dict[str, Wrap] = {"CLAMP": "clamp", "MIRROR": "mirror", "BORDER": "clamp"}


def read(data: bytes, sidecars: Sidecars) -> list[Mesh]:
    """Read a part for each primitive that the scene shows."""
    root = ElementTree.fromstring(data)
    _refuse_placed_textures(root)
    _prune(root)
    _refuse_unsupported(root)
    _join_index_lists(root)
    for rotate in root.iterfind(".//{*}rotate"):  # pycollada takes the axis to have unit length.
        numbers = np.fromstring(rotate.text or "", sep=" ")
        rotate.text = " ".join(map(str, [*unit(numbers[:3]), *numbers[3:]]))
    try:
        with warnings.catch_warnings(action="ignore"):
            document = collada.Collada(io.BytesIO(ElementTree.tostring(root)))
    except DaeUnsupportedError as error:
        raise unsupported(f"a COLLADA feature ({error.msg})") from None
    except DaeError as error:
        raise ValueError(error.msg) from None

    scene = document.scene or next(iter(document.scenes), None)
    parts = []
    faces = 0
    for node, T in _placed_geometries(getattr(scene, "nodes", [])):
        bindings = {binding.symbol: binding for binding in node.materials}
        for primitive in node.geometry.primitives:
            mesh = _part(primitive, bindings.get(primitive.material), sidecars)
            if mesh is not None:
                faces += len(mesh.faces)
                require_few_faces(faces)
                parts.append(mesh.transformed(T))
    return parts


def _name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _prune(root: ElementTree.Element) -> None:
    """Remove what is irrelevant, and the nodes that then show nothing."""
    for parent in reversed(list(root.iter())):
        parent[:] = [child for child in parent if _name(child) not in _IRRELEVANT]
        if _name(parent) == "node" and not any(_name(inner).startswith("instance_") for inner in parent.iter()):
            parent[:] = []


def _refuse_placed_textures(root: ElementTree.Element) -> None:
    for setting in root.iterfind(".//{*}diffuse/{*}texture/{*}extra//*"):
        if _name(setting) in _PLACEMENT and float(setting.text or "") != _PLACEMENT[_name(setting)]:
            raise unsupported(f"a COLLADA texture transform (<{_name(setting)}>)", "Export it again as glTF")


def _refuse_unsupported(root: ElementTree.Element) -> None:
    if found := sorted({_name(element) for element in root.iter()} & _UNSUPPORTED.keys()):
        raise unsupported(_UNSUPPORTED[found[0]], "Export it again as glTF")
    for element in root.iter():
        url = element.get("url", "")
        if _name(element).startswith("instance_") and url.partition("#")[0]:
            raise unsupported(f'a COLLADA reference to another file ("{url}")', "Export it again as one file")
    for effect in root.iterfind(".//{*}effect"):
        profiles = [_name(child) for child in effect if _name(child).startswith("profile_")]
        if profiles and "profile_COMMON" not in profiles:
            raise unsupported(f"a COLLADA effect that has only a shader (<{profiles[0]}>)", "Export it again as glTF")
    assets = root.findall(".//{*}asset")
    if len({parse_asset(asset).metres for asset in assets if asset.find("{*}unit") is not None}) > 1:
        raise unsupported("several COLLADA units (<unit>)")
    for accessor in root.iterfind(".//{*}mesh//{*}accessor"):
        if int(accessor.get("offset", 0)) or int(accessor.get("stride", len(accessor))) != len(accessor):
            raise unsupported("a COLLADA <accessor> with an offset or gaps", "Export it again as glTF")


def _join_index_lists(root: ElementTree.Element) -> None:
    """pycollada reads only the first <p> of these primitives."""
    for primitive in [*root.iterfind(".//{*}triangles"), *root.iterfind(".//{*}polylist")]:
        lists = primitive.findall("{*}p")
        if len(lists) > 1:
            lists[0].text = " ".join(indices.text or "" for indices in lists)
            primitive[:] = [child for child in primitive if _name(child) != "p" or child is lists[0]]


def _placed_geometries(nodes: list[Any]) -> list[tuple[Any, Array]]:
    placed: list[tuple[Any, Array]] = []
    pending = [(node, np.eye(4)) for node in reversed(nodes)]
    for _ in range(MAX_FACES // 10):
        if not pending:
            return placed
        node, T = pending.pop()
        if isinstance(node, collada.scene.GeometryNode):
            placed.append((node, T))
        else:
            pending += [(child, T @ node.matrix) for child in reversed(node.children)]
    raise unsupported(f"more than {MAX_FACES // 10:,} instances of nodes", "Join them")


def _part(primitive: Any, binding: Any, sidecars: Sidecars) -> Mesh | None:
    if primitive.vertex is None:
        return None
    corners = primitive.index.reshape(-1, primitive.nindices)
    counts = getattr(primitive, "vcounts", np.full(len(corners) // 3, 3))
    triangles = triangulate(primitive.vertex, primitive.vertex_index.ravel(), counts)
    if not len(triangles):
        return None
    diffuse = None
    if binding is not None:
        diffuse = binding.target.effect.diffuse or binding.target.effect.emission

    # An input is its column of `corners`, its semantic, its source's id, its set and its source.
    inputs = {"VERTEX": primitive.sources["VERTEX"][0]}
    if primitive.sources.get("COLOR"):
        inputs["COLOR"] = primitive.sources["COLOR"][0]
    if primitive.sources.get("TEXCOORD"):
        inputs["TEXCOORD"] = _texture_input(primitive.sources["TEXCOORD"], binding, diffuse)
    distinct, which = np.unique(corners[:, [entry[0] for entry in inputs.values()]], axis=0, return_inverse=True)
    values = {name: entry[4].data[rows] for (name, entry), rows in zip(inputs.items(), distinct.T, strict=True)}
    mesh = Mesh(values["VERTEX"], which.ravel()[triangles])
    mesh = _coloured(mesh, values, diffuse, sidecars)
    if primitive.normal is None:
        return mesh
    return mesh.with_normals(primitive.normal, primitive.normal_index.ravel()[triangles])


def _coloured(mesh: Mesh, values: dict[str, Array], diffuse: Any, sidecars: Sidecars) -> Mesh:
    """The mesh with its texture, or else its vertex colours, or else its material's colour."""
    if isinstance(diffuse, collada.material.Map):
        texture = sidecars.texture(diffuse.sampler.surface.image.path or "")
        if texture is not None and "TEXCOORD" in values:
            sampler = diffuse.sampler.xmlnode
            u, v = (_WRAPS.get(sampler.findtext(f".//{{*}}wrap_{axis}", "").strip(), "repeat") for axis in "st")
            return with_texture(mesh, values["TEXCOORD"], texture, (u, v))
        if texture is not None:
            sidecars.warn_of_missing_uv()
        diffuse = None
    if "COLOR" in values and (diffuse is None or values["COLOR"].min() < 1):
        return Mesh(mesh.vertices, mesh.faces, to_bytes(values["COLOR"][:, :3]))
    if diffuse is None:
        return mesh
    return with_flat_colour(mesh, np.array(diffuse[:3]), "TEXCOORD" in values)


def _texture_input(candidates: list[Any], binding: Any, diffuse: Any) -> Any:
    """The set of texture coordinates that the material is bound to, or else the first."""
    if isinstance(diffuse, collada.material.Map):
        sets = [chosen for semantic, _, chosen in binding.inputs if semantic == diffuse.texcoord]
        candidates = [candidate for candidate in candidates if candidate[3] in sets] or candidates
    return candidates[0]
