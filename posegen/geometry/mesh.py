"""A triangle mesh with optional colours: the one form that every object takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posegen.geometry.arrays import Array, Image, Points
from posegen.geometry.finish import Finish
from posegen.geometry.transforms import transform, unit


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles with vertex colours, a texture or neither."""

    vertices: Points  # (V, 3) float64, metres
    faces: Array  # (F, 3) int32
    colours: Array | None = None  # (V, 3) uint8, sRGB
    uv: Array | None = None  # (V, 2); v = 0 is the texture's bottom row
    texture: Image | None = None  # (H, W, 3) uint8, sRGB; drawn in place of `colours`
    corner_normals: Array | None = None  # (F, 3, 3) float32, of any length; zero where its file gives none
    finish: Finish | None = None  # if its file states one
    finish_uv: Array | None = None  # (F, 3, 2) float32, where that has maps

    def __post_init__(self) -> None:
        # One memory layout, so that each kernel is compiled once.
        object.__setattr__(self, "vertices", np.require(self.vertices, np.float64, ["C", "W"]))
        object.__setattr__(self, "faces", np.require(self.faces, np.int32, ["C", "W"]))

    @cached_property
    def bounds(self) -> Array:
        """The lowest and highest corner of the axis-aligned box."""
        return np.array([self.vertices.min(axis=0), self.vertices.max(axis=0)])

    @cached_property
    def centre(self) -> Array:
        """The centre of the axis-aligned box."""
        return np.asarray(self.bounds.mean(axis=0))

    @cached_property
    def radius(self) -> float:
        """The radius of the bounding sphere about `centre`."""
        return float(np.linalg.norm(self.vertices - self.centre, axis=1).max())

    def area_vectors(self) -> Array:
        """Per face, its normal times its area."""
        a, b, c = (self.vertices[self.faces[:, corner]] for corner in range(3))
        return np.cross(b - a, c - a) / 2

    def vertex_normals(self) -> Array:
        """Per vertex, the unit mean of its faces' normals, weighted by area."""
        normals = np.zeros_like(self.vertices)
        np.add.at(normals, self.faces, self.area_vectors()[:, None])
        normals[~normals.any(axis=1), 2] = 1
        return unit(normals)

    def welded_faces(self) -> Array:
        """The faces with every vertex replaced by the first one at exactly its position."""
        rows = (self.vertices + 0.0).view("V24").ravel()  # Adding zero turns -0.0 into 0.0.
        _, first, same = np.unique(rows, return_index=True, return_inverse=True)
        return np.asarray(first[same][self.faces], np.int32)

    def welded_edges(self) -> Array:
        """The (3 F, 2) ends of each face's edges in turn, as `welded_faces` numbers them, the lower first."""
        faces = self.welded_faces()
        return np.sort(np.stack([faces, np.roll(faces, 1, axis=1)], axis=-1).reshape(-1, 2))

    def with_normals(self, normals: Array | None, corners: Array) -> "Mesh":
        """The mesh with a file's normals, if it has any. `corners` are (F, 3) indices into them."""
        if normals is None or normals.shape[1:] != (3,) or corners.max(initial=0) >= len(normals):
            return self
        normals = np.nan_to_num(unit(normals.astype(float)), posinf=0, neginf=0)
        return replace(self, corner_normals=normals.astype(np.float32)[corners])

    def transformed(self, T: Array) -> "Mesh":
        """The mesh under any affine map. Mirroring rewinds the faces, so that they still point outwards."""
        winding = -1 if np.linalg.det(T[:3, :3]) < 0 else 1
        normals = self.corner_normals
        if normals is not None:
            cofactors = np.cross(T[[1, 2, 0], :3], T[[2, 0, 1], :3])
            normals = unit(normals[:, ::winding] @ cofactors.T * winding).astype(np.float32)
        finish_uv = None if self.finish_uv is None else self.finish_uv[:, ::winding]
        moved = replace(self, vertices=transform(T, self.vertices), faces=self.faces[:, ::winding])
        return replace(moved, corner_normals=normals, finish_uv=finish_uv)

    def shaded_as(self, other: "Mesh") -> "Mesh":
        """The mesh with the normals and finish of another, whose faces are the same and in the same order."""
        return replace(self, corner_normals=other.corner_normals, finish=other.finish, finish_uv=other.finish_uv)

    def painted(self, rgb: Sequence[float] | Array) -> "Mesh":
        """The mesh in one colour, given as sRGB from 0 to 1."""
        colour = np.round(np.clip(rgb, 0, 1) * 255).astype(np.uint8)
        return Mesh(self.vertices, self.faces, np.tile(colour, (len(self.vertices), 1))).shaded_as(self)

    def select(self, index: Array, faces: Array) -> "Mesh":
        """The mesh of the vertices at `index`, joined by new faces."""
        colours = None if self.colours is None else self.colours[index]
        uv = None if self.uv is None else self.uv[index]
        return Mesh(self.vertices[index], faces, colours, uv, self.texture)

    def unshared(self) -> "Mesh":
        """The mesh with three vertices of its own for each face."""
        soup = self.select(self.faces.ravel(), np.arange(self.faces.size).reshape(-1, 3))
        return soup.shaded_as(self)

    def texels(self, uv: Array) -> Array:
        """The texture's colours at these coordinates. It repeats outside 0 to 1."""
        assert self.texture is not None
        return texels_of(self.texture, uv)


def texels_of(texture: Image, uv: Array) -> Array:
    """The values of a texture that repeats, at these coordinates."""
    height, width = texture.shape[:2]
    u, v = np.where((uv >= 0) & (uv <= 1), np.minimum(uv, 1 - 1e-6), uv % 1).T
    rows = height - 1 - (v * height).astype(int) % height
    columns = (u * width).astype(int) % width
    return np.asarray(texture[rows, columns])


def join(parts: Sequence[Mesh]) -> Mesh:
    """The parts as one mesh. It has colours, texture coordinates or a finish if all of them have."""
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])

    def gather(values: list[Array | None]) -> Array | None:
        present = [value for value in values if value is not None]
        return np.concatenate(present) if len(present) == len(values) else None

    normals = None
    if any(part.corner_normals is not None for part in parts):
        normals = np.concatenate([_normals_or_zeros(part) for part in parts])
    return Mesh(
        np.concatenate([part.vertices for part in parts]),
        np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=False)]),
        gather([part.colours for part in parts]),
        gather([part.uv for part in parts]),
        corner_normals=normals,
        finish=parts[0].finish if len({part.finish for part in parts}) == 1 else None,
        finish_uv=gather([part.finish_uv for part in parts]),
    )


def _normals_or_zeros(mesh: Mesh) -> Array:
    if mesh.corner_normals is None:
        return np.zeros((len(mesh.faces), 3, 3), np.float32)
    return mesh.corner_normals


def morton_order(points: Points) -> Array:
    """An order of the points in which neighbours in the list are neighbours in space."""
    low = points.min(axis=0)
    extent = max(float(np.ptp(points, axis=0).max()), 1e-300)
    cells = ((points - low) / extent * 1023).astype(np.int64)
    for shift, mask in ((16, 0x030000FF), (8, 0x0300F00F), (4, 0x030C30C3), (2, 0x09249249)):
        cells = (cells | cells << shift) & mask
    return np.argsort(cells[:, 0] | cells[:, 1] << 1 | cells[:, 2] << 2, kind="stable")
