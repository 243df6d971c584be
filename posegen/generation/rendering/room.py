"""The first pass: the room, of which no side hides another from inside. It fills most pixels, and so costs the most."""

from typing import Any

import cv2
import moderngl
import numpy as np

from posegen.generation.rendering.context import Program, gl_context
from posegen.generation.rendering.projection import Projection
from posegen.generation.rendering.resources import GLResources
from posegen.generation.rendering.shadows import GAMMA, HEADROOM, ShadowFrame
from posegen.generation.scene import Material, Room
from posegen.geometry.arrays import Array, Pose

# Its parts, and their quads. Only the floor about the shadows reads the light map.
_QUADS = {"WALLS": 5, "OPEN": 4, "SHADED": 1}
_INSET = 1e-4  # of the room, so that the shaded part's corners never lie on a wall's edge


class RoomPass:
    """Draws the walls, the open floor and the floor about the shadows: their depth and, if `lit`, their colour."""

    def __init__(self, lit: bool) -> None:
        numbers = {name: number for number, name in enumerate(_QUADS)}
        self._programs = [Program("room", PART=part, LIT=int(lit), **numbers) for part in numbers.values()]
        self._arrays = [gl_context().vertex_array(program.gl, []) for program in self._programs]
        self._textures: list[dict[str, Any]] = [{}] * len(_QUADS)
        self._shaded: Array | None = None

    def paint(
        self, room: Room, frame: ShadowFrame, light_map: Any, texels: Array, wall_light: Array, resources: GLResources
    ) -> None:
        """Set what all views of a scene share. `texels` are the light map's, and `wall_light` is linear."""
        packed = texels.view(np.uint32)[..., 0]
        x, y, width, height = cv2.boundingRect((packed != packed[0, 0]).view(np.uint8))
        shaded = np.array([[x - 1, y - 1], [x + width + 1, y + height + 1]]) / len(texels)
        self._shaded = _inside(room, frame.low[:2] + shaded * frame.size[:2])
        lights = wall_light ** (1 / GAMMA), texels[0, 0, :3] * (HEADROOM / 255), np.full(3, HEADROOM)
        extent = [frame.low[0], frame.low[1], 1 / frame.size[0], 1 / frame.size[1]]
        for part, material in enumerate((room.walls, room.floor, room.floor)):
            mapping, mixture = _shader_terms(material)
            self._programs[part].set(mapping=mapping, extent=extent, mixture=mixture * lights[part], pool=room.pool)
            # The shader always reads a pattern. A plain material gives it no weight, so any texture will do.
            pattern = light_map if material.texture is None else resources.pattern(material.texture.pattern)
            self._textures[part] = {"pattern": pattern, "light_map": light_map}

    def draw(self, room: Room, T_world_glcam: Pose, projection: Projection, gain: Array) -> None:
        """Draw the room into the framebuffer that is in use."""
        R = T_world_glcam[:3, :3]
        eye = T_world_glcam[:3, 3]
        ends = np.array([room.low, room.high])
        shaded = _inside(room, ends[:, :2]) if self._shaded is None else self._shaded
        values = {
            "ends": ends - eye,
            "shaded": shaded - eye[:2],
            "eye": eye,
            "gain": gain,
            "to_clip": projection.to_clip @ R.T,
            "rays": R @ projection.to_ray,
        }
        gl_context().enable_only(moderngl.NOTHING)
        for part, quads in enumerate(_QUADS.values()):
            self._programs[part].set(**values)
            self._programs[part].bind(**self._textures[part])
            self._arrays[part].render(moderngl.TRIANGLES, vertices=6 * quads)


def _shader_terms(material: Material) -> tuple[Array, Array]:
    """The map from a side's plane to texture coordinates, and the colours of the three channels and of the base."""
    texture = material.texture
    if texture is None:
        return np.zeros((2, 3)), np.array([*np.zeros((3, 3)), material.base_colour])
    return texture.mapping[:, [0, 1, 3]], np.array([*texture.palette.T, material.base_colour])


def _inside(room: Room, points: Array) -> Array:
    inset = _INSET * (room.high - room.low)
    return np.asarray(np.clip(points, (room.low + inset)[:2], (room.high - inset)[:2]))
