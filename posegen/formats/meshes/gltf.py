"""Reads a glTF or GLB file's default scene as it stands before any animation."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
from trimesh import transformations
from trimesh.scene.transforms import SceneGraph
from trimesh.util import triangle_fans_to_faces, triangle_strips_to_faces, unique_name

from posegen.formats.meshes.gltf_data import Document, Table, extension
from posegen.formats.meshes.gltf_finishes import read_finish, with_one_finish
from posegen.formats.meshes.gltf_materials import GltfMaterial, vertex_colours
from posegen.formats.meshes.reading import Sidecars, require_few_faces
from posegen.formats.meshes.textures import to_bytes, to_srgb
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh

_TRIANGLES = 4
_STRIP = 5
_FAN = 6


class _Scene:
    """The nodes' transforms, and the primitives that they show. Frames are named, and ordered, as trimesh does it."""

    def __init__(self, document: Document) -> None:
        self.graph = SceneGraph()
        self.shown: dict[str, tuple[int, int]] = {}  # by frame: the node, and the primitive of its mesh
        self._document = document
        self._counts: dict[str, int] = {}
        self._taken: set[str] = set()
        nodes = document.tree.get("nodes", [])
        self.frames = [self._new_frame(node.get("name", str(index))) for index, node in enumerate(nodes)]
        if self.graph.base_frame in self._taken:
            self.frames[self.frames.index(self.graph.base_frame)] = self._new_frame(self.graph.base_frame)
        self._taken.add(self.graph.base_frame)

        children = {child for node in nodes for child in node.get("children", [])}
        roots = [index for index in range(len(nodes)) if index not in children]
        if document.tree.get("scenes"):
            roots = document.entry("scenes", document.tree.get("scene", 0)).get("nodes", [])
        pending = [(self.graph.base_frame, root, True) for root in dict.fromkeys(roots)]
        visited = set()
        while pending:
            parent, index, visible = pending.pop()
            node = document.entry("nodes", index)
            if index in visited:
                raise ValueError(f"its node {index} has several parents")
            visited.add(index)
            visible &= extension(node, "KHR_node_visibility").get("visible", True)
            pending += [(self.frames[index], child, visible) for child in dict.fromkeys(node.get("children", []))]
            self.graph.update(self.frames[index], parent, matrix=_local_transform(node))
            if visible and "mesh" in node:
                self._show(index, len(document.entry("meshes", node["mesh"])["primitives"]))

    def _show(self, node: int, primitives: int) -> None:
        for primitive in range(primitives):
            frame = self.frames[node]
            if primitives > 1:
                frame = self._new_frame(frame)
                self.graph.update(frame, self.frames[node], matrix=np.eye(4))
            self.shown[frame] = (node, primitive)

    def _new_frame(self, name: str) -> str:
        frame: str = unique_name(name, self._taken, self._counts)
        self._taken.add(frame)
        return frame


def read(data: bytes, sidecars: Sidecars) -> list[Mesh]:
    """Read a part for each instance of each primitive that the scene shows."""
    document = Document(data, sidecars)
    scene = _Scene(document)
    material = cache(partial(GltfMaterial, document))
    finish = cache(partial(read_finish, document))
    load = cache(partial(_load_primitive, document))
    coloured: dict[Mesh, Mesh] = {}  # Many nodes may show one primitive.
    parts = []
    faces = 0
    for frame, (node_index, primitive_index) in sorted(scene.shown.items()):
        node = document.entry("nodes", node_index)
        entry = document.entry("meshes", node["mesh"])
        loaded = load(node["mesh"], primitive_index, tuple(node.get("weights") or entry.get("weights", [])))
        if loaded is None:
            continue
        mesh, attributes = loaded
        T = scene.graph.get(frame)[0]
        if "skin" in node and "JOINTS_0" in attributes:
            mesh, T = _skinned(mesh, T, attributes, _joint_transforms(document, scene, node["skin"]))
        copies = _instance_transforms(document, node, T)
        faces += len(copies) * len(mesh.faces)
        require_few_faces(faces)
        if mesh not in coloured:
            primitive = entry["primitives"][primitive_index]
            painted = _with_colours(mesh, primitive, attributes, material)
            if "material" in primitive and (own := finish(primitive["material"])):
                painted = own.apply(document, painted, mesh.faces, attributes)
            # A skin that has moved the vertices has left their normals behind.
            normals = attributes.get("NORMAL") if mesh is loaded[0] else None
            coloured[mesh] = painted.with_normals(normals, mesh.faces)
        parts += [coloured[mesh].transformed(copy) for copy in copies]
    return with_one_finish(parts, sidecars.warnings)


def _load_primitive(
    document: Document, mesh_index: int, primitive_index: int, weights: tuple[float, ...]
) -> tuple[Mesh, dict[str, Array]] | None:
    """The primitive's mesh and attributes, with its morph targets applied. Points and lines give `None`."""
    primitive = document.entry("meshes", mesh_index)["primitives"][primitive_index]
    if primitive.get("mode", _TRIANGLES) < _TRIANGLES or "POSITION" not in primitive["attributes"]:
        return None
    attributes, indices = document.geometry(primitive)
    for weight, target in zip(weights, primitive.get("targets", []), strict=False):
        if not weight:
            continue
        for name in target.keys() & attributes.keys():
            attributes[name] = attributes[name] + weight * document.accessor(target[name]).astype(float)
    if len(indices) < 3:
        return None
    return Mesh(attributes["POSITION"], _faces(primitive, indices)), attributes


def _with_colours(
    mesh: Mesh, primitive: Table, attributes: dict[str, Array], material: Callable[[int], GltfMaterial]
) -> Mesh:
    if "material" in primitive:
        return material(primitive["material"]).apply(mesh, attributes)
    colours = vertex_colours(attributes)
    if colours is None:
        return mesh
    return replace(mesh, colours=to_srgb(to_bytes(colours) / 255))


def _faces(primitive: Table, indices: Array) -> Array:
    mode = primitive.get("mode", _TRIANGLES)
    if mode == _TRIANGLES or extension(primitive, "KHR_draco_mesh_compression"):
        return indices.reshape(-1, 3)
    if mode == _STRIP:
        return np.asarray(triangle_strips_to_faces([indices]))
    if mode == _FAN:
        return np.asarray(triangle_fans_to_faces([indices]))
    raise ValueError(f"a primitive has the unknown mode {mode}")


def _local_transform(node: Table) -> Array:
    T = np.array(node.get("matrix", np.eye(4)), float).reshape(4, 4).T
    if "translation" in node:
        T = T @ transformations.translation_matrix(node["translation"])
    if "rotation" in node:
        T = T @ transformations.quaternion_matrix(np.roll(node["rotation"], 1))
    if "scale" in node:
        T = T @ np.diag([*node["scale"], 1.0])
    return T


def _instance_transforms(document: Document, node: Table, T: Array) -> list[Array]:
    accessors = extension(node, "EXT_mesh_gpu_instancing").get("attributes", {})
    columns = {name.lower(): document.accessor(index) for name, index in accessors.items()}
    if not columns:
        return [T]
    return [T @ _local_transform(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]


def _joint_transforms(document: Document, scene: _Scene, index: int) -> Array:
    skin = document.entry("skins", index)
    joints = np.array([scene.graph.get(scene.frames[joint])[0] for joint in skin["joints"]])
    if "inverseBindMatrices" in skin:
        joints = joints @ document.accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4)[: len(joints)].mT
    return joints


def _skinned(mesh: Mesh, T: Array, attributes: dict[str, Array], joints: Array) -> tuple[Mesh, Array]:
    """The mesh and its transform. The joints alone place a skinned mesh, but mostly leave it where its node does."""
    points = np.column_stack([mesh.vertices, np.ones(len(mesh.vertices))])
    posed = np.zeros_like(points)
    for name in sorted(name for name in attributes if name.startswith("JOINTS")):
        for joint, weight in zip(attributes[name].T, attributes[name.replace("JOINTS", "WEIGHTS")].T, strict=True):
            posed += weight[:, None] * np.einsum("vij,vj->vi", joints[joint.astype(int)], points)
    vertices = posed[:, :3] / posed[:, 3:]  # The last column is the sum of the weights.
    if np.abs(vertices - points @ T[:3].T).max() < 1e-5 * np.ptp(vertices, axis=0).max():
        return mesh, T
    return replace(mesh, vertices=vertices), np.eye(4)
