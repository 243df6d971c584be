"""Lays faces out for the shaders that draw through a lens: footprints to cover, and the true faces to cast rays at."""

import math
import weakref
from functools import cached_property
from typing import Any, NamedTuple

import moderngl
import numpy as np

from posegen.generation.rendering.context import Program, gl_context, per_context
from posegen.generation.rendering.footprints import footprints
from posegen.geometry.arrays import Array, Box, Depth, Points
from posegen.geometry.camera import LEAST_RAY_Z, Camera
from posegen.geometry.pieces import pieces_of, widest_angle
from posegen.geometry.ray_table import ray_table
from posegen.runtime.jit import kernel

# The floats of a vertex, as lens_geometry.vert names them.
_ATTRIBUTES = {"pixel": 2, "edges": 9, "plane": 3, "reach": 2, "normals": 9, "paints": 9}
_PIXEL, _EDGES, _PLANE, _REACH, _NORMALS, _PAINTS, _FLOATS = np.cumsum([0, *_ATTRIBUTES.values()]).tolist()
_BEND = 1.0  # pixels: more makes fewer footprints, which overlap more


class Surface(NamedTuple):
    """A mesh, with what the shaders get of each face's corners."""

    positions: Points
    faces: Array
    normals: Array  # (F, 9) float32
    paints: Array  # (F, 9) float32, or (F, 15) with the corners' `finish_uv` behind


class Vertices(NamedTuple):
    """A point for each speck of a surface, and a triangle for each footprint."""

    points: Array
    triangles: Array
    box: Array  # around them all, in clip coordinates


class LensImage:
    """A camera with a lens, and its rays on the GL side."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self.box: Box = (0, 0, camera.width, camera.height)
        self.to_clip = 2 / camera.width, 2 / camera.height
        self.rays = np.nan_to_num(ray_table(camera).image).transpose(2, 0, 1).copy()  # (3, H, W), as in `texture`
        self._ray_z = np.where(self.rays[2] >= LEAST_RAY_Z, self.rays[2], np.float32(0))

    @cached_property
    def texture(self) -> Any:
        """Each pixel's unit ray, or zero beyond the lens's field."""
        # GL shades squares of four pixels, which reach beyond an odd side. What it would read there is undefined.
        padded = np.pad(
            self.rays.transpose(1, 2, 0), [(0, self.camera.height % 2), (0, self.camera.width % 2), (0, 1)], "edge"
        )
        texture = gl_context().texture(padded.shape[1::-1], 4, padded, dtype="f4")
        texture.filter = moderngl.NEAREST, moderngl.NEAREST
        weakref.finalize(self, _orphans().append, texture)
        return texture

    def depth(self, ray_lengths: Depth) -> Depth:
        """Turn distances along the rays into z, in place."""
        ray_lengths *= self._ray_z
        return ray_lengths

    def may_show(self, centres_cam: Points, radii: Array) -> Array:
        """Which of these balls may reach into the image."""
        distances = np.linalg.norm(centres_cam, axis=1)
        angles = np.arctan2(np.hypot(*centres_cam[:, :2].T), centres_cam[:, 2])
        spans = np.arcsin(radii / np.maximum(distances, radii))
        return np.asarray((distances <= radii) | (angles - spans < widest_angle(self.camera, self.box)))

    def vertices(self, surface: Surface, to_camera: Array, one_sided: int) -> Vertices:
        """What GL draws of a surface.

        Args:
            to_camera: The 3x4 matrix that places the surface.
            one_sided: So many faces at the start are left out where they face away.
        """
        points, faces, kept = _placed(surface.positions, to_camera, surface.faces, one_sided)
        specks, pieces = pieces_of(points, faces, self.camera, self.box, _BEND)
        box = np.array([np.inf, np.inf, -np.inf, -np.inf])
        mesh = points, faces, kept, surface.normals, surface.paints
        dots = _vertices(specks[:, None, 1:].astype(float), specks[:, 0].astype(np.int32), *mesh, box)
        triangles = _vertices(footprints(pieces), pieces.faces, *mesh, box)
        return Vertices(dots, triangles, np.clip((box + np.array([0, 0, 1, 1])) * (self.to_clip * 2) - 1, -1, 1))


lens_image = per_context(LensImage, 12)


@per_context
def _orphans() -> list[Any]:
    """Textures to release, once their context is current."""
    return []


class LensProgram:
    """A program that draws what `LensImage.vertices` returns."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._buffer = gl_context().buffer(reserve=4 * _FLOATS, dynamic=True)
        self._arrays: dict[int, Any] = {}  # by the floats of a vertex

    def draw(self, image: LensImage, vertices: Vertices, **textures: Any) -> None:
        """Draw into the framebuffer that is in use."""
        orphans = _orphans()
        while orphans:
            orphans.pop().release()
        self.program.set(to_clip=image.to_clip)
        self.program.bind(lens_rays=image.texture, **textures)
        for mode, data in ((moderngl.POINTS, vertices.points), (moderngl.TRIANGLES, vertices.triangles)):
            if len(data):
                self._buffer.orphan(data.nbytes)
                self._buffer.write(data)
                self._array(data.shape[1]).render(mode, vertices=len(data))

    def _array(self, floats: int) -> Any:
        if floats not in self._arrays:
            attributes = _ATTRIBUTES if floats == _FLOATS else _ATTRIBUTES | {"finish_uvs": floats - _FLOATS}
            used = [name for name in attributes if name in self.program.gl]
            layout = " ".join(f"{count}f" if name in used else f"{4 * count}x" for name, count in attributes.items())
            self._arrays[floats] = gl_context().vertex_array(self.program.gl, [(self._buffer, layout, *used)])
        return self._arrays[floats]


@kernel
def _placed(positions: Array, to_camera: Array, faces: Array, one_sided: int) -> tuple[Points, Array, Array]:
    """A mesh's vertices in the camera's frame, and the faces that may show, with their indices."""
    points = np.empty((len(positions), 3))
    for i in range(len(points)):
        x, y, z = positions[i, 0], positions[i, 1], positions[i, 2]
        for row in range(3):
            points[i, row] = to_camera[row, 0] * x + to_camera[row, 1] * y + to_camera[row, 2] * z + to_camera[row, 3]
    kept = np.empty((len(faces) + 1, 3), np.int32)
    indices = np.empty(len(faces) + 1, np.uint32)
    count = 0
    for face in range(len(faces)):
        a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        x, y, z = _cross(points, b, c)
        kept[count, 0], kept[count, 1], kept[count, 2] = a, b, c
        indices[count] = face
        count += (face >= one_sided) | (x * points[a, 0] + y * points[a, 1] + z * points[a, 2] < 0)
    return points, kept[:count], indices[:count]


@kernel
def _vertices(
    corners: Array,
    owners: Array,
    points: Points,
    faces: Array,
    indices: Array,
    normals: Array,
    paints: Array,
    box: Array,
) -> Array:
    """A vertex for each corner, of which a primitive's last describes its face. `box` grows to hold them.

    Neighbours get the same plane through a shared edge, to the bit, so that no ray passes between them.
    """
    count = corners.shape[1]
    out = np.zeros((count * len(owners), _PAINTS + paints.shape[1]), np.float32)
    for i in range(len(owners)):
        face = np.uint32(owners[i])
        index = indices[face]
        last = count * (i + 1) - 1
        for corner in range(count):
            for axis in range(2):
                out[count * i + corner, _PIXEL + axis] = corners[i, corner, axis]
                box[axis] = min(box[axis], corners[i, corner, axis])
                box[2 + axis] = max(box[2 + axis], corners[i, corner, axis])
        a = np.uint32(faces[face, 0])
        x, y, z = _cross(points, np.uint32(faces[face, 1]), np.uint32(faces[face, 2]))
        volume = x * points[a, 0] + y * points[a, 1] + z * points[a, 2]
        if volume == 0:
            continue
        side = math.copysign(1.0, volume)
        for value in range(paints.shape[1]):
            out[last, _PAINTS + value] = paints[index, value]
        nx = ny = nz = 0.0
        nearest, farthest, longest = np.inf, 0.0, 0.0
        for corner in range(3):
            own, p, q = (
                np.uint32(faces[face, corner]),
                np.uint32(faces[face, corner - 2]),
                np.uint32(faces[face, corner - 1]),
            )
            x, y, z = _cross(points, p, q)
            nx, ny, nz = nx + x, ny + y, nz + z
            start = _EDGES + 3 * corner
            out[last, start], out[last, start + 1], out[last, start + 2] = side * x, side * y, side * z
            squared = edge = 0.0
            for axis in range(3):
                out[last, _NORMALS + 3 * corner + axis] = -side * normals[index, 3 * corner + axis]
                squared += points[own, axis] ** 2
                edge += (points[p, axis] - points[q, axis]) ** 2
            nearest, farthest, longest = min(nearest, squared), max(farthest, squared), max(longest, edge)
        out[last, _PLANE], out[last, _PLANE + 1], out[last, _PLANE + 2] = nx / volume, ny / volume, nz / volume
        # No point of a face is nearer than this. It bounds the error on a face that is seen edge-on.
        out[last, _REACH] = math.sqrt(max(nearest - longest / 3, 1e-10))
        out[last, _REACH + 1] = math.sqrt(farthest)
    return out


@kernel
def _cross(points: Points, p: Any, q: Any) -> tuple[float, float, float]:
    return (
        points[p, 1] * points[q, 2] - points[p, 2] * points[q, 1],
        points[p, 2] * points[q, 0] - points[p, 0] * points[q, 2],
        points[p, 0] * points[q, 1] - points[p, 1] * points[q, 0],
    )
