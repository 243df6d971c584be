"""Reads PLY files from any program: polygons, colours of vertices or faces, and one or several textures."""

import numpy as np

from posegen.formats.meshes.ply_tables import Element, read_tables
from posegen.formats.meshes.polygons import triangulate
from posegen.formats.meshes.reading import Sidecars, unsupported
from posegen.formats.meshes.textures import to_bytes, with_texture
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh

_COLOURS = ("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")
_UV = ("texture_u texture_v", "u v", "s t")


def read(data: bytes, sidecars: Sidecars) -> list[Mesh]:
    """Read a part for each texture, or one for the whole mesh."""
    elements, comments = read_tables(data)
    if elements.get("tristrips", Element(0)).rows:
        raise unsupported("PLY triangle strips (tristrips)", "Export it again with faces")
    vertex = elements.get("vertex", Element(0))
    face = elements.get("face", Element(0))
    points = vertex.columns("x y z")
    if points is None or not face.lengths:
        return []
    name = _corner_list(face)
    corners = face.values[name].astype(np.int64)
    counts = face.lengths[name]
    triangles = triangulate(points, corners, counts)
    polygons = np.repeat(np.arange(len(counts)), counts)[triangles[:, 0]]
    mesh = Mesh(points, corners[triangles])
    normals = vertex.columns("nx ny nz")

    files = [comment[len("TextureFile") :] for comment in comments if comment.lower().startswith("texturefile")]
    textures = [sidecars.texture(file) for file in files]
    vertex_colours = _colours(vertex)
    face_colours = _colours(face)
    uv = _corner_uv(vertex, face, corners, counts)
    material = elements.get("material", Element(0))
    if material.rows and vertex_colours is None and face_colours is None and not (textures and uv is not None):
        vertex_colours = _material_colours(vertex, material)
        face_colours = _material_colours(face, material)
        if vertex_colours is None and face_colours is None:
            sidecars.warn("its materials give its faces no diffuse colour. Export it again with vertex colours")
    if uv is not None and (textures or (vertex_colours is None and face_colours is None)):
        numbers = np.zeros(len(polygons), int)
        if len(textures) > 1:
            numbers = face.values.get("texnumber", np.full(len(counts), len(textures) - 1))[polygons]
        parts = []
        for number in np.unique(numbers):
            chosen = numbers == number
            texture = dict(enumerate(textures)).get(number)
            part = _mapped(points, mesh.faces[chosen], uv[triangles[chosen]], texture)
            parts.append(part.with_normals(normals, mesh.faces[chosen]))
        return parts
    if textures:
        sidecars.warn_of_missing_uv()
    coloured = Mesh(mesh.vertices, mesh.faces, vertex_colours)
    if vertex_colours is None and face_colours is not None:
        soup = mesh.unshared()
        coloured = Mesh(soup.vertices, soup.faces, face_colours[polygons].repeat(3, axis=0))
    return [coloured.with_normals(normals, mesh.faces)]


def _corner_list(face: Element) -> str:
    """The name of the list that holds the faces' vertices: one of the usual ones, or else the first."""
    usual = [name for name in face.lengths if name in ("vertex_indices", "vertex_index")]
    return (usual or list(face.lengths))[0]


def _colours(element: Element) -> Array | None:
    colours = element.columns(*_COLOURS)
    if colours is None:
        return None
    if colours.max() > 2 and colours.max() <= 255:  # Whatever their type, these are bytes.
        return np.asarray(np.round(np.maximum(colours, 0)), np.uint8)
    return to_bytes(colours)


def _material_colours(element: Element, material: Element) -> Array | None:
    """The colour of each row's material. A lone material needs no index."""
    colours = _colours(material)
    indices = element.columns("material_index")
    if indices is None and material.rows == 1:
        indices = np.zeros(element.rows, int)
    if colours is None or indices is None or indices.min() < 0 or indices.max() >= material.rows:
        return None
    return np.asarray(colours[indices.ravel().astype(np.int64)])


def _corner_uv(vertex: Element, face: Element, corners: Array, counts: Array) -> Array | None:
    if "texcoord" in face.lengths:
        mapped = face.lengths["texcoord"] == 2 * counts
        if (~mapped & (face.lengths["texcoord"] > 0)).any():
            raise ValueError("a face has not two texture coordinates for each corner")
        uv = np.zeros((len(corners), 2), face.values["texcoord"].dtype)
        uv[np.repeat(mapped, counts)] = face.values["texcoord"].reshape(-1, 2)
        return uv
    per_vertex = vertex.columns(*_UV)
    if per_vertex is None:
        return None
    return np.asarray(per_vertex[corners])


def _mapped(points: Array, faces: Array, uv: Array, texture: Array | None) -> Mesh:
    """With a vertex for each pair of a position and texture coordinates. `uv` is (F, 3, 2)."""
    from trimesh.grouping import unique_rows
    from trimesh.visual.texture import unmerge_faces

    uv = uv.reshape(-1, 2)
    distinct, which = unique_rows(uv)
    faces, point_index, uv_index = unmerge_faces(faces.astype(np.int64), which.reshape(-1, 3))
    mesh = Mesh(points[point_index], faces)
    if texture is None:
        return mesh
    return with_texture(mesh, uv[distinct][uv_index], texture)
