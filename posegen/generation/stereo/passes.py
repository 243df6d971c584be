"""The GL passes of the projector's light: its shadows, and what each layer of a scene returns to an imager."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import moderngl
import numpy as np

from posegen.generation.rendering.context import Program, gl_context
from posegen.generation.rendering.culling import showing
from posegen.generation.rendering.programs import infrared_passes
from posegen.generation.rendering.projection import in_view, projection_of
from posegen.generation.rendering.resources import GLMesh, GLResources
from posegen.generation.scene import DIRT_COLOUR, Body, Material, Room, View, half_sides
from posegen.generation.stereo.device import StereoCamera
from posegen.generation.stereo.dots import dot_pattern
from posegen.geometry.arrays import Array, Depth, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import pose

_SQUARE = Mesh(np.array([[-1.0, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]), np.array([[0, 1, 2], [0, 2, 3]]))
_FLIP = np.array([1, -1, -1])  # from OpenCV's camera axes to GL's
_NEAR = 0.02  # of the least depth that is measured: GL's near plane
_FROSTED = 0.4  # the roughness at which most of the light through a clear body is scattered
_DEPTH, _OPAQUE, _CLEAR = range(3)  # the programs
_OUTPUTS = (1, 1, 4, 1)  # the channels of infrared.frag's


@dataclass(frozen=True)
class Layer:
    """The surface at each pixel of an imager. All values are 0 where there is none."""

    depth: Depth
    dots: Array  # the light that it returns: on average 1 for white that faces the projector at 1 m


@dataclass(frozen=True)
class ClearLayer(Layer):
    """A surface of clear bodies."""

    optics: Array  # (H, W, 4): the normal that faces the imager, and the refractive index
    clarity: Array  # the share of light that passes unscattered


def sides_of(room: Room) -> list[Body]:
    """The room as six bodies, whose textures lie as the room's do."""
    middle = (room.low + room.high) / 2
    half = (room.high - room.low) / 2
    sides = []
    for axis in range(3):
        along = [other for other in range(3) if other != axis]
        for end in (room.low, room.high):
            material = room.floor if axis == 2 and end is room.low else room.walls
            if material.texture is not None:
                mapping = material.texture.mapping @ pose(t=[*middle[along], 0])
                material = replace(material, texture=replace(material.texture, mapping=mapping))
            centre = middle.copy()
            centre[axis] = end[axis]
            T_world_side = pose(np.eye(3)[:, [*along, axis]], centre)
            sides.append(Body(_SQUARE, T_world_side, material, scale=np.array([*half[along], 1])))
    return sides


class DotPasses:
    """The programs and buffers for one stereo camera. The GL context must be current while they are used."""

    def __init__(self, device: StereoCamera) -> None:
        context = gl_context()
        self._device = device
        self._size = device.imager.width, device.imager.height
        self._outputs = [self._texture(channels) for channels in _OUTPUTS]
        self._projector_depths = self._texture(1)
        self._nearer_depths = self._texture(1)
        self._z_buffer = context.depth_renderbuffer(self._size)
        attached = [self._projector_depths], self._outputs[:2], self._outputs
        self._targets = [context.framebuffer(textures, self._z_buffer) for textures in attached]
        pattern = np.zeros((1, 1), np.float32)
        if device.dots:
            pattern = dot_pattern(device.dots, device.imager.width / device.imager.height)
        self._dots = context.texture(pattern.shape[::-1], 1, pattern, dtype="f4")

    def release(self) -> None:
        """Free the GL objects."""
        textures = *self._outputs, self._projector_depths, self._nearer_depths, self._dots
        for resource in (*self._targets, *textures, self._z_buffer):
            resource.release()

    def cast_shadows(self, opaque: list[Body], T_world_projector: Pose) -> None:
        """Find what the dots reach, for the layers that are drawn next."""
        _shared()[1].collect()
        self._T_world_projector = T_world_projector
        self._draw(_DEPTH, opaque, View(self._device.projector, T_world_projector))

    def opaque_layer(self, opaque: list[Body], view: View) -> Layer:
        """The nearest surface of these bodies."""
        self._draw(_OPAQUE, opaque, view)
        return Layer(*map(self._read, self._outputs[:2]))

    def clear_layer(self, clear: list[Body], view: View, behind: Depth) -> ClearLayer:
        """The nearest surface of these bodies that lies behind a depth."""
        self._nearer_depths.write(behind)
        self._draw(_CLEAR, clear, view)
        return ClearLayer(*map(self._read, self._outputs))

    def _draw(self, variant: int, bodies: list[Body], view: View) -> None:
        context = gl_context()
        programs, resources = _shared()
        program = programs[variant]
        projector = self._device.projector
        T_cam_world = view.T_cam_world
        program.set(to_clip=_to_clip(view.camera), to_projector=_to_clip(projector), texel_angle=1 / projector.K[0, 0])
        program.set(near=_NEAR * self._device.least_depth, projector=(T_cam_world @ self._T_world_projector)[:3, 3])
        self._targets[variant].use()
        self._targets[variant].clear(depth=1.0)
        context.enable_only(moderngl.DEPTH_TEST)
        context.depth_func = "<"
        shared = {"dots": self._dots, "projector_depths": self._projector_depths, "nearer_depths": self._nearer_depths}
        for body in bodies:
            mesh = resources.mesh(body)
            to_camera = (T_cam_world @ pose(body.T_world_obj[:3, :3] * body.scale, body.centre))[:3]
            faces = _choose_faces(body, mesh, to_camera, view.camera)
            if not faces:
                continue
            material = body.material
            pattern = mesh.texture if material.base_colour is None else None
            if material.texture is not None:
                pattern = resources.pattern(material.texture.pattern)
            relief = self._dots if material.relief is None else resources.pattern(material.relief.pattern)
            program.set(to_camera=to_camera, scale=body.scale, textured=pattern is not None)
            program.set(**_uniforms(material, body.mesh))
            program.bind(pattern=pattern or self._dots, relief=relief, **shared)
            mesh.vertex_array(program).render(vertices=3 * faces)

    def _texture(self, channels: int) -> Any:
        texture = gl_context().texture(self._size, channels, dtype="f4")
        texture.filter = moderngl.NEAREST, moderngl.NEAREST
        return texture

    def _read(self, texture: Any) -> Array:
        values = np.empty((*self._size[::-1], texture.components), np.float32)
        texture.read_into(values)
        return values[..., 0] if texture.components == 1 else values


@cache
def _shared() -> tuple[list[Program], GLResources]:
    """The programs, and the meshes as they take them."""
    programs = infrared_passes()
    return programs, GLResources(programs[_DEPTH])


def _to_clip(camera: Camera) -> Array:
    """From OpenCV's camera frame to clip coordinates."""
    return np.asarray(projection_of(camera).to_clip * _FLIP)


def _choose_faces(body: Body, mesh: GLMesh, to_camera: Array, camera: Camera) -> int:
    """How many faces to draw. A software driver gets only those that cover a pixel's centre."""
    size = camera.width, camera.height
    shown, _, in_front = in_view((_to_clip(camera) @ to_camera)[None], half_sides(body.mesh)[None], *size)
    if not len(shown):
        return 0
    faces = mesh.faces
    if mesh.positions is not None:
        if in_front[0]:
            faces, _ = showing(mesh.positions, faces, 0, projection_of(camera).to_window * _FLIP @ to_camera, *size)
        mesh.indices.write(faces)
    return len(faces)


def _uniforms(material: Material, mesh: Mesh) -> dict[str, Any]:
    """A material as infrared.frag takes it."""
    clarity = material.transmission * math.exp(-((material.roughness / _FROSTED) ** 4))
    detail = [0.0] * 4
    roughness, metallic = material.roughness, material.metallic
    relief = material.relief
    if relief and relief.size is None and mesh.finish_uv is not None:  # The maps of a mesh's file count by their mean.
        metallic *= float(relief.pattern.texels[::8, ::8, 3].mean()) / 255
    elif relief:
        roughness *= relief.roughening
        detail = [1, 1 / relief.size if relief.size else 0, relief.dirt, max(DIRT_COLOUR)]
    return {
        "palette": material.palette(),
        "mapping": np.zeros((2, 4)) if material.texture is None else material.texture.mapping,
        "own_colours": material.base_colour is None,
        "surface": [roughness, metallic, clarity, material.ior],
        "detail": detail,
    }
