"""Approximate convex decomposition: covers a concave mesh with overlapping convex hulls.

Balls are laid against the surface wherever they can get to from outside. A hull grows from a seed on the surface
until tangent planes part it from every ball. The mesh need not be closed or wound one way, and holes too narrow for a
ball, such as a screw's, are filled at no cost.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from posegen.generation.objects.collision import hull_vertices, reduced_hull
from posegen.geometry.arrays import Array, Points
from posegen.geometry.clipping import clipped_corners
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import Surface, sample_surface
from posegen.geometry.transforms import unit
from posegen.runtime.jit import kernel

_MAX_PARTS = 16
_MAX_FIXTURE_PARTS = 500
_PART_TOLERANCE = 0.03  # of the radius: a dent this shallow is filled
_PART_SLACK = 0.01  # of the radius: a bump this low may stand out of the hulls
_PART_BALL = 0.45  # of the radius
_FLAT = 0.02  # of the tolerance: points this near a plane lie in it
_BACKING = 0.05  # of the radius: the thickness that a fixture's walls are given where there is room
# Slightly askew, so that no ray runs along a face of a CAD model.
_STEPS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])
_AROUND = unit(_STEPS + np.array([0.011, 0.007, 0.003]))
_ABOVE = unit(_AROUND[_AROUND[:, 2] > 0.5] * [1, 1, 2])


@dataclass(frozen=True)
class _Balls:
    """Balls of free space, each of which touches the mesh."""

    touches: Points
    normals: Array  # from there to the centre
    radii: Array


@dataclass(frozen=True)
class _Region:
    """A convex region, and the point that it grew from."""

    planes: Array  # as in `geometry.clipping`
    seed: int


def convex_parts(mesh: Mesh) -> list[Points]:
    """At most 16 hulls that together follow a part."""
    centred = Mesh(mesh.vertices - mesh.centre, mesh.faces)
    balls = _balls(centred, 6000, _PART_BALL * mesh.radius, _AROUND)
    vertices = centred.vertices[:: len(centred.vertices) // 6000 + 1]
    points = np.concatenate([sample_surface(centred, 6000)[0], vertices])
    regions = _cover(points, balls, _PART_TOLERANCE * mesh.radius, _PART_SLACK * mesh.radius, _MAX_PARTS, tries=24)
    if len(regions) == 1:
        return [reduced_hull(mesh.vertices)]
    triangles = centred.vertices[centred.faces]
    return [reduced_hull(clipped_corners(triangles, region.planes)) + mesh.centre for region in regions]


def fixture_parts(mesh: Mesh, tolerance: float, matters: Callable[[Points], Array] | None = None) -> list[Points]:
    """Hulls that follow what falling parts can touch of an upright mesh, within `tolerance` if 500 are enough.

    `matters` tells the points that parts can get to, if not all.
    """
    centred = Mesh(mesh.vertices - mesh.centre, mesh.faces)
    tolerance = max(tolerance, 3e-4 * mesh.radius)
    balls = _balls(centred, 40_000, max(4 * tolerance, 0.01 * mesh.radius), _ABOVE)
    if matters is not None:
        kept = matters(balls.touches + mesh.centre)
        balls = _Balls(balls.touches[kept], balls.normals[kept], balls.radii[kept])
    regions = _cover(balls.touches, balls, tolerance, 0.0, _MAX_FIXTURE_PARTS, tries=4)
    triangles = centred.vertices[centred.faces]
    hulls = []
    for region in regions:
        corners = hull_vertices(clipped_corners(triangles, region.planes))
        # A sheet has no thickness, and parts would be pressed through a thin one.
        back = -balls.normals[region.seed]
        backed = corners + _BACKING * mesh.radius * back
        if _heights(backed, region.planes).max() > tolerance:
            backed = corners + _FLAT * tolerance * back
        hulls.append(reduced_hull(np.concatenate([corners, backed])) + mesh.centre)
    return hulls or [reduced_hull(mesh.vertices)]


def _balls(mesh: Mesh, count: int, radius: float, directions: Array) -> _Balls:
    """The balls on either side of `count` samples that have room, and can be seen from one of the directions."""
    surface = Surface(mesh)
    points, faces, _ = sample_surface(mesh, count)
    centres = np.concatenate([points + side * radius * surface.normals[faces] for side in (1, -1)])
    hidden = np.ones(len(centres), bool)
    for direction in directions:
        hidden[hidden] = surface.blocks(centres[hidden], direction)
    centres = centres[~hidden]
    # The way to the nearest point is a steadier normal than that of a scan's rough face.
    touches = surface.nearest(centres)[0]
    radii = np.linalg.norm(centres - touches, axis=1)
    roomy = radii > 0.9 * radius
    return _Balls(touches[roomy], unit((centres - touches)[roomy]), radii[roomy])


def _cover(points: Points, balls: _Balls, tolerance: float, slack: float, most: int, tries: int) -> list[_Region]:
    """Regions that hold all the points, each the best of a few tries. The tolerance grows until `most` are enough."""
    rng = np.random.default_rng(0)
    while True:
        regions: list[_Region] = []
        left = np.arange(len(points))
        while len(left) and len(regions) < most:
            open_points = points[left]
            seeds = rng.choice(left, min(tries, len(left)), replace=False)
            grown = [_grow(points[seed], balls.touches, balls.normals, balls.radii, tolerance) for seed in seeds]
            best = int(np.argmax([_behind(open_points, planes, tolerance).sum() for planes in grown]))
            planes = grown[best]
            # A flat face bounds the region exactly. At a curved one it overlaps its neighbours, which leaves no crack.
            flat = _are_faces(planes, points, points[seeds[best]], tolerance)
            planes[:, 3] += np.where(flat, _FLAT, 0.8) * tolerance
            left = left[~_behind(open_points, planes, slack) & (left != seeds[best])]
            planes[~flat, 3] += 0.2 * tolerance
            regions.append(_Region(planes, int(seeds[best])))
        if not len(left):
            return regions
        tolerance *= 1.5


def _are_faces(planes: Array, points: Points, seed: Array, tolerance: float) -> Array:
    """Whether more of a region's points lie in each plane than just beyond it."""
    heights = _heights(points[_behind(points, planes, tolerance)], planes) / tolerance
    mostly_in = (np.abs(heights) <= _FLAT).sum(axis=0) > 2 * (heights > _FLAT).sum(axis=0)
    return np.asarray(mostly_in & (_heights(seed, planes) < _FLAT * tolerance))


def _heights(points: Points, planes: Array) -> Array:
    return np.asarray(points @ planes[:, :3].T - planes[:, 3])


@kernel
def _behind(points: Points, planes: Array, margin: float) -> Array:
    """Whether each point lies no more than `margin` beyond any plane."""
    behind = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        behind[i] = True
        for k in range(len(planes)):
            if _height(points, i, planes, k) > margin:
                behind[i] = False
                break
    return behind


@kernel
def _grow(seed: Array, touches: Points, normals: Array, radii: Array, tolerance: float) -> Array:
    """Planes that part a seed from the balls, but for `tolerance`. The nearest ball left gives the next one."""
    count = len(touches)
    planes = np.empty((count, 4))
    probes = np.empty((count, 3))  # just inside each ball
    distances = np.zeros(count)
    left = np.empty(count, np.int64)
    nearest = 0
    for i in range(count):
        left[i] = i
        for axis in range(3):
            probes[i, axis] = touches[i, axis] + 1.5 * tolerance * normals[i, axis]
            distances[i] += (probes[i, axis] - seed[axis]) ** 2
        if distances[i] < distances[nearest]:
            nearest = i
    made = 0
    while count:
        _part(seed, touches[nearest], normals[nearest], radii[nearest], tolerance, planes[made])
        used = nearest
        kept = 0
        for slot in range(count):
            i = left[slot]
            if i != used and _height(probes, i, planes, made) <= tolerance:
                if not kept or distances[i] < distances[nearest]:
                    nearest = i
                left[kept] = i
                kept += 1
        count = kept
        made += 1
    return planes[:made].copy()


@kernel
def _part(seed: Array, touch: Array, normal: Array, radius: float, tolerance: float, plane: Array) -> None:
    """Write the plane that parts a seed from a ball: the mesh's tangent if that will do, or else the ball's."""
    height = 0.0
    length = 0.0
    for axis in range(3):
        height += (seed[axis] - touch[axis]) * normal[axis]
        plane[axis] = touch[axis] + radius * normal[axis] - seed[axis]
        length += plane[axis] ** 2
    plane[3] = -radius
    for axis in range(3):
        plane[axis] = normal[axis] if height < 0.8 * tolerance else plane[axis] / length**0.5
        plane[3] += plane[axis] * (touch[axis] + radius * normal[axis])


@kernel
def _height(points: Points, i: int, planes: Array, k: int) -> float:
    return float(points[i, 0] * planes[k, 0] + points[i, 1] * planes[k, 1] + points[i, 2] * planes[k, 2] - planes[k, 3])
