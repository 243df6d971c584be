"""The first pass: the room, of which no side hides another from inside. It fills most pixels, and so costs the most."""

from functools import cache, partial
from typing import Any

import cv2
import moderngl
import numpy as np

from posegen.generation.rendering.context import Program, gl_context
from posegen.generation.rendering.lens_faces import LensImage, LensProgram, Surface
from posegen.generation.rendering.projection import Projection
from posegen.generation.rendering.resources import GLResources
from posegen.generation.rendering.shadows import GAMMA, HEADROOM, ShadowFrame
from posegen.generation.scene import Material, Room
from posegen.geometry.arrays import Array, Pose
from posegen.geometry.transforms import pose

# Its parts, and their sides. The floor is the room's box pressed flat, with its top shrunk to the part that shadows
# reach. Only that reads the light map.
_SIDES = {"WALLS": (0, 1, 3, 4, 5), "OPEN": (0, 1, 3, 4), "SHADED": (5,)}
_PARTS = {name: number for number, name in enumerate(_SIDES)}
_QUAD = np.array([[0, 0], [1, 0], [0, 1], [0, 1], [1, 0], [1, 1]])
_INSET = 1e-4  # of the room, so that the shaded part's corners never lie on a wall's edge


class _Part:
    """The program that draws one part of the room, and its triangles."""

    def __init__(self, number: int, lit: bool, lens: bool, backdrop: bool) -> None:
        self.corners = _corners(list(_SIDES.values())[number])
        defines = {"PART": number, "LIT": int(lit), "BACKDROP": int(backdrop), **_PARTS}
        if lens:
            self.through_lens = LensProgram("room", **defines)
            self.program = self.through_lens.program
        else:
            context = gl_context()
            self.program = Program("room", **defines)
            self.array = context.vertex_array(self.program.gl, [(context.buffer(self.corners), "4f", "corner")])


class RoomPass:
    """Draws the walls, the open floor and the floor about the shadows: their depth and, if `lit`, their colour."""

    def __init__(self, lit: bool, lens: bool) -> None:
        self._walls = cache(partial(_Part, _PARTS["WALLS"], lit, lens))  # by whether a backdrop takes their place
        self._parts = [self._walls(False), *(_Part(_PARTS[name], lit, lens, False) for name in ("OPEN", "SHADED"))]
        self._textures: list[dict[str, Any]] = [{}] * len(_SIDES)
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
        walls = room.walls
        if room.backdrop is not None:  # It shines by itself.
            walls = Material(np.zeros(3), texture=room.backdrop)
            lights = np.ones(3), *lights[1:]
        self._parts[0] = self._walls(room.backdrop is not None)
        for part, material in enumerate((walls, room.floor, room.floor)):
            mapping, mixture = _shader_terms(material)
            self._parts[part].program.set(
                mapping=mapping, extent=extent, mixture=mixture * lights[part], pool=room.pool
            )
            # The shader always reads a pattern. A plain material gives it no weight, so any texture will do.
            pattern = light_map if material.texture is None else resources.pattern(material.texture.pattern)
            self._textures[part] = {"pattern": pattern, "light_map": light_map}

    def draw(self, room: Room, T_world_glcam: Pose, projection: Projection, gain: Array) -> None:
        """Draw the room into the framebuffer that is in use."""
        R = T_world_glcam[:3, :3]
        values = self._from_eye(room, T_world_glcam[:3, 3])
        values |= {"gain": gain, "to_clip": projection.to_clip @ R.T, "rays": R @ projection.to_ray}
        gl_context().enable_only(moderngl.NOTHING)
        for part, textures in zip(self._parts, self._textures, strict=True):
            part.program.set(**values)
            part.program.bind(**textures)
            part.array.render(moderngl.TRIANGLES)

    def draw_through(self, room: Room, T_world_cam: Pose, image: LensImage, gain: Array) -> None:
        """Draw the room through a lens."""
        values = self._from_eye(room, T_world_cam[:3, 3])
        to_camera = pose(T_world_cam[:3, :3].T)[:3]
        gl_context().enable_only(moderngl.NOTHING)
        for number, part in enumerate(self._parts):
            corners = part.corners
            high = corners[:, :3] > 0
            offsets = np.where(high, values["ends"][1], values["ends"][0])
            if number != _PARTS["WALLS"]:
                offsets[high[:, 2], :2] = np.where(high[high[:, 2], :2], values["shaded"][1], values["shaded"][0])
                offsets[:, 2] = values["ends"][0, 2]
            faces = np.arange(len(offsets), dtype=np.int32).reshape(-1, 3)
            sides = corners[:, [3, 3, 3]].reshape(-1, 9)
            surface = Surface(offsets, faces, sides, offsets.astype(np.float32).reshape(-1, 9))
            vertices = image.vertices(surface, to_camera, merged=True)
            part.program.set(gain=gain, **values)
            part.through_lens.draw(image, vertices, **self._textures[number])

    def _from_eye(self, room: Room, eye: Array) -> dict[str, Array]:
        ends = np.array([room.low, room.high])
        shaded = _inside(room, ends[:, :2]) if self._shaded is None else self._shaded
        return {"ends": ends - eye, "shaded": shaded - eye[:2], "eye": eye}


def _corners(sides: tuple[int, ...]) -> Array:
    """Two triangles for each of a box's sides, as room.vert's `corner`."""
    quads = [np.column_stack([np.insert(_QUAD, side % 3, side // 3, axis=1), [side] * 6]) for side in sides]
    return np.concatenate(quads).astype(np.float32)


def _shader_terms(material: Material) -> tuple[Array, Array]:
    """The map from a side's plane to texture coordinates, and the colours of the three channels and of the base."""
    texture = material.texture
    if texture is None:
        return np.zeros((2, 3)), np.array([*np.zeros((3, 3)), material.base_colour])
    return texture.mapping[:, [0, 1, 3]], np.array([*texture.palette.T, material.base_colour])


def _inside(room: Room, points: Array) -> Array:
    inset = _INSET * (room.high - room.low)
    return np.asarray(np.clip(points, (room.low + inset)[:2], (room.high - inset)[:2]))
