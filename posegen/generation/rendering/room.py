"""The first pass: the room, of which no side hides another from inside. It fills most pixels, and so costs the most."""

from typing import Any

import cv2
import moderngl
import numpy as np

from posegen.generation.rendering.assets import GLResources
from posegen.generation.rendering.context import Program, gl_context
from posegen.generation.rendering.lens import Lens
from posegen.generation.rendering.shadows import GAMMA, HEADROOM, ShadowFrame
from posegen.generation.scene import Room, View
from posegen.geometry.arrays import Array

# Its parts, and their quads. Only the floor about the shadows reads the light map.
_QUADS = {"WALLS": 5, "OPEN": 4, "SHADED": 1}
_INSET = 1e-4  # of the room, so that the shaded part's corners never lie on a wall's edge


class RoomPass:
    def __init__(self, lit: bool) -> None:
        numbers = {name: number for number, name in enumerate(_QUADS)}
        self._programs = [Program("room", PART=part, LIT=int(lit), **numbers) for part in numbers.values()]
        self._arrays = [gl_context().vertex_array(program.gl, []) for program in self._programs]
        self._textures: list[dict[str, Any]] = [{}] * len(_QUADS)
        self._shaded: Array | None = None

    def paint(
        self, room: Room, frame: ShadowFrame, light_map: Any, texels: Array, wall_light: Array, assets: GLResources
    ) -> None:
        """What all views of a scene share. `texels` are the light map's, and `wall_light` is linear."""
        packed = texels.view(np.uint32)[..., 0]
        x, y, width, height = cv2.boundingRect((packed != packed[0, 0]).view(np.uint8))
        shaded = np.array([[x - 1, y - 1], [x + width + 1, y + height + 1]]) / len(texels)
        self._shaded = _inside(room, frame.low[:2] + shaded * frame.size[:2])
        lights = wall_light ** (1 / GAMMA), texels[0, 0, :3] * (HEADROOM / 255), np.full(3, HEADROOM)
        for part, material in enumerate((room.walls, room.floor, room.floor)):
            self._programs[part].set(
                mapping=material.mapping[:, [0, 1, 3]],
                extent=[frame.low[0], frame.low[1], 1 / frame.size[0], 1 / frame.size[1]],
                mixture=np.array([*material.palette.T, material.colour]) * lights[part],
                pool=room.pool,
            )
            pattern = light_map if material.pattern is None else assets.pattern(material.pattern)
            self._textures[part] = {"pattern": pattern, "light_map": light_map}

    def draw(self, room: Room, view: View, lens: Lens) -> None:
        R, eye, ends = view.T_world_glcam[:3, :3], view.T_world_glcam[:3, 3], np.array([room.low, room.high])
        shaded = _inside(room, ends[:, :2]) if self._shaded is None else self._shaded
        values = {"ends": ends - eye, "shaded": shaded - eye[:2], "eye": eye, "gain": view.gain}
        values |= {"to_clip": lens.to_clip @ R.T, "rays": R @ lens.to_ray}
        gl_context().enable_only(moderngl.NOTHING)
        for part, quads in enumerate(_QUADS.values()):
            self._programs[part].set(**values)
            self._programs[part].bind(**self._textures[part])
            self._arrays[part].render(moderngl.TRIANGLES, vertices=6 * quads)


def _inside(room: Room, points: Array) -> Array:
    inset = _INSET * (room.high - room.low)
    return np.asarray(np.clip(points, (room.low + inset)[:2], (room.high - inset)[:2]))
