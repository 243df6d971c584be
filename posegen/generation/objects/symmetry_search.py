"""Finds the rotations that map a mesh onto itself, colours included."""

import math

import numpy as np

from posegen.generation.objects.collision import hull_vertices
from posegen.geometry import icp
from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import Surface, colours_at, corner_weights, sample_surface
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import pose, rotation, unit

# How far a turned surface may lie from itself, as shares of the diameter. Round shapes are stored as polygons, so a
# spin gets more: a polygon of 22 sides or more counts as a circle.
_DISCRETE = 0.0025
_CONTINUOUS = 0.0055
_COLOUR_STEP = 40  # grey levels that count as another colour
_COLOUR_SHARE = 0.004  # of the surface, which may differ: seams and the edges of patterns
_SAMPLES = 4000
_MAX_ORDER = 120
_MAX_TESTS = 80
_SAME_TRACE = 1 + 2 * math.cos(math.radians(1.0))  # Rotations within a degree of each other are the same.


class _Shape:
    """A mesh about its surface's centroid, which every symmetry keeps in place, scaled to a diameter of 1."""

    def __init__(self, mesh: Mesh, diameter: float) -> None:
        areas = np.linalg.norm(mesh.area_vectors(), axis=1)
        weights = areas / areas.sum()
        triangles = mesh.vertices[mesh.faces]
        self.centre = weights @ triangles.mean(axis=1)
        triangles = (triangles - self.centre) / diameter
        sums = triangles.sum(axis=1)
        moments = np.einsum("f,fci,fcj->ij", weights, triangles, triangles) + (sums.T * weights) @ sums
        self.spreads, axes = np.linalg.eigh(moments)
        self.axes = axes.T
        self.mesh = Mesh((mesh.vertices - self.centre) / diameter, mesh.faces, mesh.colours, mesh.uv, mesh.texture)
        self.surface = Surface(self.mesh)

        self.samples, faces, corners = sample_surface(self.mesh, _SAMPLES)
        self.colours = colours_at(self.mesh, faces, corners)
        # Small features have little area but many vertices.
        vertices = _shuffler().permutation(np.unique(self.mesh.vertices, axis=0))
        self.points = np.concatenate([self.samples, vertices[:_SAMPLES]])

    def misfits(self, R: Array, tolerance: float) -> Array | None:
        """`None` if R is a symmetry. Otherwise points that show it is not; none where only the colours differ."""
        for points in (self.points[::100], self.points):
            distance = self.surface.distance(points @ R.T)
            if distance.max() > tolerance:
                return np.asarray(points[np.argsort(distance)[-3:]])
        if self.colours is None:
            return None
        nearest, faces = self.surface.nearest(self.samples @ R.T)
        turned_colours = colours_at(self.mesh, faces, corner_weights(self.mesh, faces, nearest))
        differs = np.abs(self.colours - turned_colours).max(axis=1) > _COLOUR_STEP
        return np.zeros((0, 3)) if differs.mean() > _COLOUR_SHARE else None

    def spins_about(self, axis: Array) -> bool:
        """Whether a turn by any angle about this axis is a symmetry."""
        return all(self.misfits(rotation(axis, angle), _CONTINUOUS) is None for angle in (1.0, 2.71, 0.37))

    def polished(self, R: Array) -> Array:
        """The nearby rotation that fits best."""
        for _ in range(6):
            points = self.points[::8] @ R.T
            targets, normals = icp.closest_points([self.surface], [points])
            turn = icp.plane_step(np.cross(points, normals), targets - points, normals, rcond=0.02)
            if np.linalg.norm(turn) < 1e-7:
                break
            R = rotation(turn, float(np.linalg.norm(turn))) @ R
        return R


def _shuffler() -> np.random.Generator:
    """The generator that picks vertices. It skips `sample_surface`'s draws, so that no number serves both."""
    rng = np.random.default_rng(0)
    rng.random(_SAMPLES)
    rng.dirichlet([1, 1, 1], _SAMPLES)
    return rng


def find_symmetries(mesh: Mesh, diameter: float) -> Symmetries:
    """Search for the discrete and continuous rotational symmetries of a mesh."""
    shape = _Shape(mesh, diameter)
    # An axis of order 3 or more makes two of the three spreads equal, and is the direction of the third.
    alike = np.diff(shape.spreads) < 0.04 * shape.spreads[1:]
    axes = list(shape.axes)
    if alike.all():
        weighted = shape.mesh.vertices * np.linalg.norm(shape.mesh.vertices, axis=1, keepdims=True) ** 2
        axes += list(np.linalg.eigh(weighted.T @ weighted)[1].T)
    spins = [axis for axis in axes if alike.any() and shape.spins_about(axis)]
    if not spins:
        turns = _group(shape, _candidates(shape, axes, alike))
        return Symmetries(_about(shape.centre, turns), [])
    axis = spins[0]
    if np.abs(np.array(spins) @ axis).min() < 0.9:  # Only a sphere spins about two axes.
        return Symmetries([], [(direction, shape.centre) for direction in np.eye(3)])
    flips = [R for R in _half_turns(axis, 1) if shape.misfits(R, _CONTINUOUS) is None]
    positive_axis = axis * np.sign(axis[np.abs(axis).argmax()])
    return Symmetries(_about(shape.centre, flips), [(positive_axis, shape.centre)])


def _about(centre: Array, rotations: list[Array]) -> list[Array]:
    return [pose(R, centre - R @ centre) for R in rotations]


def _candidates(shape: _Shape, axes: list[Array], alike: Array) -> Array:
    """The rotations worth testing. `alike` says which neighbours among the three spreads are equal."""
    candidates = [rotation(axis, math.pi) for axis in axes]
    if alike.all():
        for axis in axes:
            candidates += _whole_fractions(axis) + _half_turns(axis, 90)
        candidates += _vertex_matches(shape)
    elif alike.any():
        axis = axes[2] if alike[0] else axes[0]
        candidates += _whole_fractions(axis) + _half_turns(axis, 360)
    return np.array(candidates)


def _whole_fractions(axis: Array) -> list[Array]:
    """Turns about the axis by a third of a circle, a quarter, and so on."""
    return [rotation(axis, 2 * math.pi / order) for order in range(3, _MAX_ORDER + 1)]


def _half_turns(axis: Array, count: int) -> list[Array]:
    """Half turns about so many directions at right angles to the axis."""
    first = unit(np.cross(axis, np.eye(3)[np.abs(axis).argmin()]))
    return [rotation(rotation(axis, math.pi * step / count) @ first, math.pi) for step in range(count)]


def _vertex_matches(shape: _Shape) -> list[Array]:
    """For a shape with no special axis, such as a cube: the turns that take two outer vertices to a like pair."""
    hull = hull_vertices(shape.mesh.vertices)
    radii = np.linalg.norm(hull, axis=1)
    first = radii.argmax()
    second = np.linalg.norm(np.cross(hull, hull[first]), axis=1).argmax()

    def frame(a: Array, b: Array) -> Array:
        normal = unit(np.cross(a, b))
        return np.array([unit(a), normal, np.cross(unit(a), normal)])

    firsts, seconds = (hull[np.argsort(np.abs(radii - radii[index]))[:200]] for index in (first, second))
    mismatch = np.abs(np.linalg.norm(firsts[:, None] - seconds, axis=2) - np.linalg.norm(hull[first] - hull[second]))
    mismatch += np.abs(np.linalg.norm(firsts, axis=1) - radii[first])[:, None]
    mismatch += np.abs(np.linalg.norm(seconds, axis=1) - radii[second])
    best = zip(*np.unravel_index(np.argsort(mismatch, axis=None)[:400], mismatch.shape), strict=True)
    own = frame(hull[first], hull[second])
    return [frame(firsts[i], seconds[j]).T @ own for i, j in best if mismatch[i, j] < 4 * _DISCRETE]


def _group(shape: _Shape, candidates: Array) -> list[Array]:
    """Test the most promising candidates in full. The points that show a failure then screen the others."""
    group = [np.eye(3)]
    errors = np.zeros(len(candidates))
    generators: list[Array] = []
    probes: Array | None = shape.points[:: len(shape.points) // 24]
    for _ in range(_MAX_TESTS):
        live = np.flatnonzero(errors < 4 * _DISCRETE)
        if probes is not None and len(probes) and len(live):
            moved = (probes @ candidates[live].transpose(0, 2, 1)).reshape(-1, 3)
            errors[live] = np.maximum(errors[live], shape.surface.distance(moved).reshape(len(live), -1).max(axis=1))
        traces = np.einsum("cij,gij->cg", candidates, np.array(group))
        errors[traces.max(axis=1) > _SAME_TRACE] = np.inf
        if errors.min() >= 4 * _DISCRETE:
            break
        best = errors.argmin()
        R = candidates[best] if errors[best] < 1e-6 else shape.polished(candidates[best])
        errors[best] = np.inf
        if _among(R, group):
            probes = None
            continue
        probes = shape.misfits(R, _DISCRETE)
        if probes is None:
            larger = _closure(shape, group, [*generators, R])
            if larger:
                group = larger
                generators.append(R)
    return group[1:]


def _among(R: Array, group: list[Array]) -> bool:
    return bool(np.einsum("gij,ij->g", np.array(group), R).max() > _SAME_TRACE)


def _closure(shape: _Shape, group: list[Array], generators: list[Array]) -> list[Array] | None:
    """All products of the generators, unless one of them is no symmetry."""
    members = list(group)
    for member in members:  # It grows while it is walked.
        for generator in generators:
            product = member @ generator
            if not _among(product, members):
                misfit = shape.surface.distance(shape.points[::20] @ product.T).max()
                if len(members) >= 2 * _MAX_ORDER or misfit > 2 * _DISCRETE:
                    return None
                members.append(product)
    return members
