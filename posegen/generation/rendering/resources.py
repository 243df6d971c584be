"""Meshes and patterns on the GL side. Each lives as long as the object that it was uploaded from."""

import weakref
from dataclasses import dataclass, field
from typing import Any

import cv2
import moderngl
import numpy as np

from posegen.generation.rendering.context import Program, driver, gl_context
from posegen.generation.rendering.drawable import VERTEX, drawable_of, welded
from posegen.generation.rendering.lens_faces import Surface
from posegen.generation.scene import Body, Pattern
from posegen.geometry.arrays import Array, Image
from posegen.geometry.mesh import Mesh

_FORMATS = {"uv": "2f", "colour": "4f1"}  # of the attributes that are not three floats


@dataclass(frozen=True)
class GLMesh:
    """The GL objects of one mesh, and what culling needs of its layout."""

    buffer: Any  # of the vertices
    shadow_caster: Any
    caster_error: float  # how far that may lie from the mesh
    texture: Any
    indices: Any
    faces: Array
    one_sided: int  # This many faces come first, and may be culled.
    positions: Array | None  # (3, V), on a software driver, whose indices are written anew for each view
    vertices: Array  # of type VERTEX
    finish_uv: Array  # as in `Drawable`
    owned: list[Any]  # what is released with the mesh
    _arrays: dict[Program, Any] = field(default_factory=dict)
    _surfaces: dict[str, Surface] = field(default_factory=dict)

    def vertex_array(self, program: Program) -> Any:
        """What a geometry program draws. It gets the attributes that it uses, and skips the bytes of the others."""
        if program not in self._arrays:
            names = VERTEX.names or ()
            used = [name for name in names if name in program.gl]
            formats = [_FORMATS.get(name, "3f") if name in used else f"{VERTEX[name].itemsize}x" for name in names]
            content = [(self.buffer, " ".join(formats), *used)]
            if "finish_uv" in program.gl:
                self.owned.append(gl_context().buffer(self.finish_uv.tobytes()))
                content.append((self.owned[-1], "2f", "finish_uv"))
            self._arrays[program] = gl_context().vertex_array(program.gl, content, self.indices)
            self.owned.append(self._arrays[program])
        return self._arrays[program]

    def surface(self, paint: str) -> Surface:
        """The mesh as it is drawn through a lens, painted by its "colour", "uv" or "position"."""
        if paint not in self._surfaces:
            corners = self.vertices[self.faces]
            paints = np.zeros((len(corners), 3, 3), np.float32)
            values = corners[paint][..., :3]
            paints[..., : values.shape[2]] = values / 255 if paint == "colour" else values
            positions, faces = welded(self.vertices, self.faces)
            normals = corners["normal"].reshape(-1, 9)
            paints = np.hstack([paints.reshape(-1, 9), self.finish_uv[self.faces].reshape(len(faces), -1)])
            self._surfaces[paint] = Surface(positions.astype(float), faces, normals, paints)
        return self._surfaces[paint]


class GLResources:
    """Uploads each mesh and pattern when it is first drawn."""

    def __init__(self, heights: Program) -> None:
        self._heights = heights
        self._meshes: weakref.WeakKeyDictionary[Mesh, GLMesh] = weakref.WeakKeyDictionary()
        self._patterns: weakref.WeakKeyDictionary[Pattern, Any] = weakref.WeakKeyDictionary()
        self._orphans: list[Any] = []

    def mesh(self, body: Body) -> GLMesh:
        """The GL objects of a body's mesh."""
        uploaded = self._meshes.get(body.mesh)
        if uploaded is None:
            uploaded = self._upload(body)
            self._meshes[body.mesh] = uploaded
        return uploaded

    def pattern(self, pattern: Pattern) -> Any:
        """The GL texture of a pattern."""
        if pattern not in self._patterns:
            texture = _upload_texture(pattern.texels, moderngl.LINEAR_MIPMAP_NEAREST)
            self._patterns[pattern] = texture
            weakref.finalize(pattern, self._orphans.append, texture)
        return self._patterns[pattern]

    def collect(self) -> None:
        """Free what has lost its source. GL objects can be released only while their context is current."""
        while self._orphans:
            self._orphans.pop().release()

    def _upload(self, body: Body) -> GLMesh:
        context = gl_context()
        drawable = drawable_of(body)
        coarse = drawable.shadow_caster
        data = drawable.vertices, drawable.faces, coarse.vertices, coarse.faces
        buffers = [context.buffer(array.tobytes()) for array in data]
        vertices, indices, coarse_vertices, coarse_indices = buffers
        caster = context.vertex_array(self._heights.gl, [(coarse_vertices, "3f", "position")], coarse_indices)
        owned = [*buffers, caster]
        texture = None
        if body.mesh.texture is not None:
            texture = _upload_texture(body.mesh.texture[::-1], moderngl.LINEAR_MIPMAP_LINEAR)
            owned.append(texture)
        weakref.finalize(body.mesh, self._orphans.extend, owned)
        positions = drawable.vertices["position"].T.copy() if driver().culls_on_cpu else None
        return GLMesh(
            vertices,
            caster,
            coarse.error,
            texture,
            indices,
            drawable.faces,
            drawable.one_sided,
            positions,
            drawable.vertices,
            drawable.finish_uv,
            owned,
        )


def _upload_texture(texels: Image, minify: int) -> Any:
    largest = gl_context().info["GL_MAX_TEXTURE_SIZE"]
    height, width, channels = texels.shape
    if max(width, height) > largest:
        width, height = min(width, largest), min(height, largest)
        texels = cv2.resize(texels, (width, height), interpolation=cv2.INTER_AREA)
    texture = gl_context().texture((width, height), channels, np.ascontiguousarray(texels))
    texture.build_mipmaps()
    texture.filter = minify, moderngl.LINEAR
    return texture
