"""Where parts are poured, and the poses that they start from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial import ConvexHull

from posegen.generation.objects.cavity import Cavity
from posegen.generation.sampling.layout import BadLayout, UnplacedBody, uniform_rotation
from posegen.generation.sampling.streams import Random
from posegen.geometry.arrays import Array, Points, Pose
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import cube_rotations, pose, rotation, rotation_between, transform

_SPOTS = 20  # A part starts at the lowest of so many random spots above the pile.
_HEAP_HEIGHT = 0.4  # above the rim, as a share of the width
_TURNS = 200
_CLEARANCE = 0.005  # of its diameter, around a part at the start
_QUARTER_TURNS = np.array(cube_rotations())


@dataclass(frozen=True)
class Site:
    """What a pile lies in. Vertical planes guide the falling parts: nothing tunnels through them or bounces out."""

    sides: Array  # those planes, as (nx, ny, d) with n . p <= d inside
    bounds: Array  # the lowest and highest x and y within them
    walled: bool = False  # whether the planes stay, as walls, once the parts have fallen
    floor: float = 0.0
    hulls: list[Points] = field(default_factory=list)  # that stand still
    mesh: Mesh | None = None  # that the hulls stand for
    cavity: Cavity | None = None  # that parts must stay in
    taken: list[Array] = field(default_factory=list)  # the bounding boxes of what lies there already

    @classmethod
    def from_sides(cls, half: Array, count: int, walled: bool) -> Self:
        """A floor with so many sides, about an ellipse with these half axes."""
        angles = np.arange(count) * 2 * math.pi / count
        normals = np.column_stack([np.cos(angles), np.sin(angles)]).round(12)
        return cls(np.column_stack([normals, np.linalg.norm(normals * half, axis=1)]), np.array([-half, half]), walled)

    @cached_property
    def width(self) -> float:
        """The least distance between opposite sides."""
        return float((self.sides[:, 2] + np.roll(self.sides[:, 2], len(self.sides) // 2)).min())

    def towers(self, rim: float, bodies: list[UnplacedBody], centres: Points) -> Array:
        """Whether each part lies higher above a rim than a heap would carry it."""
        sizes = np.array([body.size for body in bodies])
        return np.asarray(centres[:, 2] > rim + np.maximum(sizes / 2, _HEAP_HEIGHT * self.width))

    def holds(self, bodies: list[UnplacedBody], centres: Points) -> Array:
        """Whether each part is still where it was poured."""
        inside = centres[:, 2] > self.floor
        if self.walled:
            inside &= (centres[:, :2] @ self.sides[:, :2].T < self.sides[:, 2]).all(axis=1)
        if self.cavity is not None:
            inside &= self.cavity.covers(centres) & (centres[:, 2] > self.cavity.bounds[0, 2])
            inside &= ~self.towers(self.cavity.bounds[1, 2], bodies, centres)
        return inside


def stack(site: Site, bodies: list[UnplacedBody], given: list[Pose | None], rng: Random) -> list[Pose]:
    """Give start poses to the bodies that have none. Bounding boxes do not overlap, and each lies as low as it can."""
    boxes = list(site.taken)
    poses = {index: T for index, T in enumerate(given) if T is not None}
    for index, T in poses.items():
        points = transform(T, bodies[index].outline)
        boxes.append(np.array([points.min(axis=0), points.max(axis=0)]))
    for index in rng.permutation([index for index, T in enumerate(given) if T is None]):
        body = bodies[index]
        start = start_rotation(site, body, rng)
        if start is None:
            raise BadLayout("a part does not fit in the bin; raise placement.bin_size, or use a larger container")
        R, spots = start
        points = (body.outline - body.centre) @ R.T
        box = np.array([points.min(axis=0), points.max(axis=0)]) + np.array([[-1], [1]]) * _CLEARANCE * body.size
        levels = _levels(site, spots + box[0, :2], spots + box[1, :2], np.reshape(boxes, (-1, 2, 3)))
        centre = np.append(spots[levels.argmin()], levels.min() - box[0, 2])
        boxes.append(centre + box)
        poses[index] = pose(R, centre - R @ body.centre)
    return [poses[index] for index in range(len(bodies))]


def start_rotation(site: Site, body: UnplacedBody, rng: Random) -> tuple[Array, Array] | None:
    """Draw a rotation in which a body fits between the sides, with some places for its centre. There may be none.

    A long part does not start on end in a low container, where it would topple out. Failing all else, it is
    laid square to the sides.
    """
    outline = body.outline - body.centre
    tallest = np.inf
    if site.cavity is not None and body.size > site.width / 2:
        thickness = np.ptp(outline @ _squaring(outline)[2])
        tallest = 1.5 * max(np.ptp(site.cavity.bounds[:, 2]), thickness)
    for R in _rotations(site, outline, rng):
        points = outline @ R.T
        if np.ptp(points[:, 2]) <= tallest:
            spots = _spots(site, points[:, :2], _CLEARANCE * body.size, rng)
            if len(spots):
                return R, spots
    return None


def _rotations(site: Site, outline: Points, rng: Random) -> Iterator[Array]:
    for _ in range(_TURNS):
        yield uniform_rotation(rng)
    along_side = rotation([0, 0, 1], math.atan2(site.sides[0, 1], site.sides[0, 0]))
    yield from along_side @ rng.permutation(_QUARTER_TURNS) @ _squaring(outline)


def _squaring(outline: Points) -> Array:
    """The rotation that turns the points' narrowest direction to z, and the narrowest at right angles to it to y."""
    normals = ConvexHull(outline, qhull_options="QJ").equations[:, :3]
    flat = rotation_between(normals[np.ptp(outline @ normals.T, axis=0).argmin()], np.array([0, 0, 1.0]))
    footprint = outline @ flat[:2].T
    normals = ConvexHull(footprint, qhull_options="QJ").equations[:, :2]
    x, y = normals[np.ptp(footprint @ normals.T, axis=0).argmin()]
    return np.asarray(rotation([0, 0, 1], math.atan2(x, y)) @ flat)


def _spots(site: Site, footprint: Array, clearance: float, rng: Random) -> Array:
    """Random shifts, and the middle one, that keep a footprint between the sides."""
    low = site.bounds[0] - footprint.min(axis=0) + clearance
    high = site.bounds[1] - footprint.max(axis=0) - clearance
    if (low > high).any():
        return np.empty((0, 2))
    spots = np.vstack([rng.uniform(low, high, (_SPOTS - 1, 2)), (low + high) / 2])
    normals = site.sides[:, :2].T
    spots = spots[(spots @ normals + (footprint @ normals).max(axis=0) <= site.sides[:, 2]).all(axis=1)]
    return np.asarray(spots if site.cavity is None else spots[site.cavity.covers(spots)])


def _levels(site: Site, lows: Array, highs: Array, boxes: Array) -> Array:
    """The greatest height of the site and the boxes within each rectangle."""
    under = ((lows[:, None] < boxes[:, 1, :2]) & (highs[:, None] > boxes[:, 0, :2])).all(axis=2)
    levels = np.where(under, boxes[:, 1, 2], -np.inf).max(axis=1, initial=site.floor)
    if site.cavity is None:
        return np.asarray(levels)
    return np.asarray(np.maximum(levels, site.cavity.tops(lows, highs)))
