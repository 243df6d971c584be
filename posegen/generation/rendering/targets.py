"""The textures that a view is drawn into."""

from typing import Any

import moderngl
import numpy as np

from posegen.generation.rendering.context import driver_error, gl_context
from posegen.geometry.arrays import Array, Depth, Image


class RenderTargets:
    """The textures for one size of image, and a framebuffer over them for each pass."""

    def __init__(self, size: tuple[int, int]) -> None:
        context = gl_context()
        limits = context.info
        largest = min(
            limits["GL_MAX_TEXTURE_SIZE"], limits["GL_MAX_RENDERBUFFER_SIZE"], *limits["GL_MAX_VIEWPORT_DIMS"]
        )
        if max(size) > largest:
            raise driver_error(f"it draws at most {largest:,} pixels a side, and the image is {size[0]}x{size[1]}")
        self.size = size
        self._owned: list[Any] = []
        self.colour = self._texture(4, "f1")
        self.depth = self._texture(1, "f4")
        self.ids = self._texture(1, "u2")
        self.albedo = self._texture(4, "f1")
        self.normal = self._texture(4, "nu2")
        z_buffer = context.depth_renderbuffer(size)
        self._owned.append(z_buffer)
        self.room = self._framebuffer([self.depth])
        self.geometry = self._framebuffer([self.depth, self.ids, self.albedo, self.normal], z_buffer)
        self.unlit_geometry = self._framebuffer([self.depth, self.ids], z_buffer)
        self.light = self._framebuffer([self.colour], z_buffer)
        # OpenGL 3.3 takes a framebuffer without colour for incomplete, unless its read buffer is switched off.
        self._z_only = self._framebuffer([self.colour], z_buffer)
        self._z_only.color_mask = (False,) * 4
        self._no_ids = np.zeros(size[::-1], np.uint16)

    def clear(self, lit: bool) -> None:
        """Clear the ids, the z-buffer and, if `lit`, the colour. The room's pass covers every pixel of the depth."""
        self.ids.write(self._no_ids)  # GL leaves the clearing of integers undefined, and llvmpipe copies faster.
        (self.light if lit else self._z_only).clear(depth=1.0)

    def read_colour(self) -> Image:
        """Read the colour back, as RGBX."""
        return self._read(self.colour, np.uint8, 4)

    def read_depth_and_ids(self) -> tuple[Depth, Array]:
        """Read the depth and the instance ids back."""
        return self._read(self.depth, np.float32), self._read(self.ids, np.uint16)

    def release(self) -> None:
        """Free the GL objects, the framebuffers before what they are attached to."""
        for resource in reversed(self._owned):
            resource.release()

    def _texture(self, components: int, dtype: str) -> Any:
        texture = gl_context().texture(self.size, components, dtype=dtype)
        texture.filter = moderngl.NEAREST, moderngl.NEAREST
        self._owned.append(texture)
        return texture

    def _framebuffer(self, textures: list[Any], z_buffer: Any = None) -> Any:
        framebuffer = gl_context().framebuffer(textures, z_buffer)
        self._owned.append(framebuffer)
        return framebuffer

    def _read(self, texture: Any, dtype: type, *channels: int) -> Array:
        width, height = self.size
        pixels: Array = np.empty((height, width, *channels), dtype)
        texture.read_into(pixels)
        return pixels
