"""Maps a material's texture onto a geom as `mujoco.Renderer` does.

MuJoCo maps primitives as unit shapes and scales them afterwards. Its coordinates s and t start at the image's top left.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import mujoco
import numpy as np

from posegen.formats.meshes.atlas import merge_parts
from posegen.formats.meshes.baking import bake
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import unit

_Type = mujoco.mjtGeom
# For OpenGL's cube sides +x, -x, +y, -y, +z and -z: the directions of s and t.
_CUBE_SIDES = np.array(
    [
        [(0, 0, -1), (0, -1, 0)],
        [(0, 0, 1), (0, -1, 0)],
        [(1, 0, 0), (0, 0, 1)],
        [(1, 0, 0), (0, 0, -1)],
        [(1, 0, 0), (0, -1, 0)],
        [(-1, 0, 0), (0, -1, 0)],
    ]
)


@dataclass(frozen=True)
class _Geom:
    """A geom's shape, and how its material lays a texture on it."""

    kind: mujoco.mjtGeom
    size: Array  # along x, y and z; 0 for a plane's endless side
    repeat: Array
    uniform: bool

    @classmethod
    def from_model(cls, model: mujoco.MjModel, geom: int) -> Self:
        kind = _Type(model.geom_type[geom])
        size = model.geom_size[geom]
        if kind == _Type.mjGEOM_SPHERE:
            size = size[[0, 0, 0]]
        elif kind in (_Type.mjGEOM_CYLINDER, _Type.mjGEOM_CAPSULE):
            size = size[[0, 0, 1]]
        material = model.geom_matid[geom]
        return cls(kind, size, model.mat_texrepeat[material], bool(model.mat_texuniform[material]))

    def on_unit_shape(self, points: Array) -> Array:
        """Where points of the geom lie before MuJoCo scales it."""
        if self.kind in (_Type.mjGEOM_MESH, _Type.mjGEOM_SDF, _Type.mjGEOM_PLANE):
            return points
        scaled: Array = points / self.size
        if self.kind == _Type.mjGEOM_CAPSULE:  # The domes keep their shape.
            shaft = np.clip(points[..., 2], -self.size[2], self.size[2])
            scaled[..., 2] = shaft / self.size[2] + (points[..., 2] - shaft) / self.size[0]
        return scaled


def textured(mesh: Mesh, model: mujoco.MjModel, geom: int, tint: Array) -> Mesh:
    """The geom's mesh, whose faces share no vertex, in its colour times its texture."""
    material = model.geom_matid[geom]
    if material < 0:
        return mesh.painted(tint)
    texture = model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB]
    if texture < 0:
        return mesh.painted(tint)
    shape = model.tex_height[texture], model.tex_width[texture], model.tex_nchannel[texture]
    image = model.tex_data[model.tex_adr[texture] :][: math.prod(shape)].reshape(shape)[..., :3] * tint
    if model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D:
        return replace(mesh, uv=_uv(mesh, _Geom.from_model(model, geom)), texture=image.astype(np.uint8))
    if not np.ptp(image, axis=(0, 1)).any():
        return mesh.painted(image.mean(axis=(0, 1)) / 255)
    if mesh.uv is not None:  # MuJoCo draws no cube texture on a mesh with texture coordinates.
        return mesh.painted(tint)
    return _with_cube_texture(mesh, _Geom.from_model(model, geom), image.astype(np.uint8))


def _uv(mesh: Mesh, geom: _Geom) -> Array:
    endless = geom.size[:2] == 0
    size = np.where(endless, 1, geom.size[:2])
    scale = geom.repeat * size if geom.uniform else geom.repeat
    if mesh.uv is not None:
        st = (mesh.uv - [0, 1]) * [1, -1] * scale
    elif geom.kind in (_Type.mjGEOM_MESH, _Type.mjGEOM_SDF):  # It is projected along z, about the centre.
        span = 2 if geom.uniform else 2 * size
        return np.asarray(mesh.vertices[:, :2] / span * geom.repeat + 0.5)
    elif geom.kind == _Type.mjGEOM_PLANE:
        st = (mesh.vertices[:, :2] * [1, -1] + geom.size[:2]) / (2 * size) * scale + 0.5 * endless.any()
    else:
        st = _primitive_st(geom.on_unit_shape(mesh.vertices[mesh.faces]), geom.kind).reshape(-1, 2) * scale
    return np.asarray(st * [1, -1] + [0, 1])


def _primitive_st(corners: Array, kind: mujoco.mjtGeom) -> Array:
    """The texture coordinates of a unit shape's (F, 3, 3) corners. Each side, cap and dome shows the whole image."""
    x, y, z = np.moveaxis(corners, -1, 0)
    centres = corners.mean(axis=1, keepdims=True)
    if kind == _Type.mjGEOM_BOX:
        across = np.array([(1, 2), (0, 2), (0, 1)])[np.abs(centres).argmax(axis=2)]
        return np.asarray((np.take_along_axis(corners, across, axis=2) * [1, -1] + 1) / 2)
    # Measured from the face's centre, so that a face at the seam or at a pole stays in one piece.
    middle = np.arctan2(centres[..., 1], centres[..., 0]) / math.tau % 1
    from_middle = (np.arctan2(y, x) / math.tau - middle + 0.5) % 1 - 0.5
    s = middle + np.where(np.hypot(x, y) > 1e-9, from_middle, 0)
    t = (1 - z) / 2
    height = centres[..., 2]
    if kind == _Type.mjGEOM_CYLINDER:
        cap = np.abs(height) > 1 - 1e-9
        return np.stack([np.where(cap, (x + 1) / 2, s), np.where(cap, (y + 1) / 2, t)], axis=-1)
    if kind == _Type.mjGEOM_CAPSULE:
        elevation = np.arcsin(np.clip(np.abs(z) - 1, 0, 1)) / (math.pi / 2)
        return np.stack([s, np.select([height > 1, height < -1], [1 - elevation, elevation], t)], axis=-1)
    return np.stack([s, np.arccos(np.clip(z, -1, 1)) / math.pi], axis=-1)


def _with_cube_texture(mesh: Mesh, geom: _Geom, image: Array) -> Mesh:
    """Each point takes the colour that lies in its direction from the geom's centre."""
    width = image.shape[1]
    pictures = np.broadcast_to(image.reshape(-1, width, width, 3), (6, width, width, 3))
    directions = geom.on_unit_shape(mesh.vertices[mesh.faces])
    if geom.uniform:
        directions = directions * np.where(geom.size > 0, geom.size, 1)
    if geom.kind == _Type.mjGEOM_BOX and not np.ptp(np.abs(directions)):  # Each side shows one picture, whole.
        sides = _cube_side(directions.mean(axis=1)).repeat(3)
        st = _cube_st(directions.reshape(-1, 3), sides)
        mesh = replace(mesh, uv=st * [1, -1] + [0, 1])
        quads = [mesh.select(np.flatnonzero(sides == side), np.arange(6).reshape(2, 3)) for side in range(6)]
        return merge_parts([replace(quad, texture=picture) for quad, picture in zip(quads, pictures, strict=True)])

    def colours(rays: Array) -> Array:
        sides = _cube_side(rays)
        column, row = np.clip((_cube_st(rays, sides) * width).astype(int), 0, width - 1).T
        return np.asarray(pictures[sides, row, column])

    detail = np.ptp(unit(directions), axis=1).max(axis=1) * max(width, 128)
    return bake(mesh, directions, colours, detail, texels=1024**2)


def _cube_side(rays: Array) -> Array:
    axis = np.abs(rays).argmax(axis=1)
    return np.asarray(2 * axis + (rays[np.arange(len(rays)), axis] < 0))


def _cube_st(rays: Array, sides: Array) -> Array:
    depth = np.maximum(np.abs(rays).max(axis=1, keepdims=True), 1e-300)
    return np.asarray((np.einsum("nij,nj->ni", _CUBE_SIDES[sides], rays) / depth + 1) / 2)
