"""Meshes and textures on the GL side. Each lives as long as the object that it was uploaded from."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import moderngl
import numpy as np

from posegen.generation.objects.drawable import VERTEX, Drawable
from posegen.generation.rendering.context import Program, driver, gl_context
from posegen.generation.rendering.devices import is_software
from posegen.generation.scene import Pattern
from posegen.geometry.arrays import Array

_FORMATS = {"position": "3f", "normal": "3f", "uv": "2f", "colour": "4f1"}


@dataclass(frozen=True)
class GLMesh:
    arrays: list[Any]  # one for each geometry program
    proxy: Any
    texture: Any
    indices: Any
    positions: Array | None  # (3, V), on a software driver, whose indices are written anew for each view


class GLResources:
    def __init__(self, geometry: list[Program], heights: Program) -> None:
        self._geometry, self._heights = geometry, heights
        self._uploaded: weakref.WeakKeyDictionary[Drawable | Pattern, Any] = weakref.WeakKeyDictionary()
        self._orphans: list[Any] = []

    def mesh(self, drawable: Drawable) -> GLMesh:
        mesh: GLMesh = self._get(drawable, lambda owned: self._upload(drawable, owned))
        return mesh

    def pattern(self, pattern: Pattern) -> Any:
        return self._get(pattern, lambda owned: _texture(pattern.texels, owned, moderngl.LINEAR_MIPMAP_NEAREST))

    def collect(self) -> None:
        """Free what has lost its source. GL objects can be released only while their context is current."""
        while self._orphans:
            self._orphans.pop().release()

    def _get(self, source: Drawable | Pattern, upload: Callable[[list[Any]], Any]) -> Any:
        if source not in self._uploaded:
            owned: list[Any] = []
            self._uploaded[source] = upload(owned)
            weakref.finalize(source, self._orphans.extend, owned)
        return self._uploaded[source]

    def _upload(self, drawable: Drawable, owned: list[Any]) -> GLMesh:
        context = gl_context()
        data = (drawable.vertices, drawable.faces, drawable.proxy_vertices, drawable.proxy_faces)
        vertices, faces, proxy_vertices, proxy_faces = buffers = [context.buffer(array.tobytes()) for array in data]
        arrays = []
        for program in self._geometry:
            used = [name for name in VERTEX.names or () if name in program.gl]
            layout = [_FORMATS.get(n, "3f") if n in used else f"{VERTEX[n].itemsize}x" for n in VERTEX.names or ()]
            arrays.append(context.vertex_array(program.gl, [(vertices, " ".join(layout), *used)], faces))
        proxy = context.vertex_array(self._heights.gl, [(proxy_vertices, "3f", "position")], proxy_faces)
        owned += [*buffers, *arrays, proxy]
        image = drawable.texture
        texture = None if image is None else _texture(image[::-1], owned, moderngl.LINEAR_MIPMAP_LINEAR)
        positions = drawable.vertices["position"].T.copy() if is_software(driver().name) else None
        return GLMesh(arrays, proxy, texture, faces, positions)


def _texture(texels: Array, owned: list[Any], minify: int) -> Any:
    texture = gl_context().texture(texels.shape[1::-1], texels.shape[2], np.ascontiguousarray(texels))
    texture.build_mipmaps()
    texture.filter = minify, moderngl.LINEAR
    owned.append(texture)
    return texture
