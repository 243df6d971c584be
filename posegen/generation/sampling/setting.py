"""What objects meet in an MJCF scene: its concave meshes, its hollows and its level surfaces."""

import itertools
import math
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

import mujoco
import numpy as np

from posegen.generation.objects.cavity import Cavity
from posegen.generation.objects.collision import reduced_hull
from posegen.generation.objects.container import fixture_hulls
from posegen.generation.objects.decomposition import convex_parts
from posegen.generation.objects.mjcf import MjcfScene
from posegen.generation.sampling.physics import add_hull
from posegen.generation.sampling.pouring import Site
from posegen.geometry.arrays import Array, Points
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import invert, transform

DOWN = np.array([0, 0, -1.0])
_HOLDS_PARTS = 1.5  # times the objects' size: a smaller mesh stays its convex hull
_MIN_DEPTH = 0.2  # of the objects' size, for a hollow to count
_WINDOWS = (3, 6, 12, 24, 48)  # times the objects' size: how far from a spot a hollow's rim is looked for
_CONTACT = ("contype", "conaffinity", "condim", "priority", "friction", "solref", "solimp", "margin", "gap")
_SEARCH_RINGS = 12


class Setting:
    """An MJCF scene's collision shapes, for objects of one size. Hulls are cached in `folder`."""

    def __init__(self, mjcf: MjcfScene, size: float, folder: Path) -> None:
        self.mjcf = mjcf
        self.size = size
        self._folder = folder
        self._start = mjcf.start(mjcf.model)
        self._solid = [geom for geom in range(mjcf.model.ngeom) if mjcf.is_solid(geom)]

    def make_concave(self, spec: mujoco.MjSpec) -> None:
        """In a copy of the scene's spec, let several hulls collide in place of each concave mesh's one."""
        model = self.mjcf.model
        geoms = spec.geoms
        for geom in filter(self._may_hold_parts, self._solid):
            hulls = self._hulls(geom)
            if len(hulls) == 1:
                continue
            original = geoms[self.mjcf.spec_index(geom)]
            contact = {name: getattr(model, f"geom_{name}")[geom] for name in _CONTACT}
            for index, hull in enumerate(hulls):
                name = f"posegen setting {geom} {index}"
                add_hull(spec, name, transform(self.mjcf.T_body_geom(geom), hull))
                piece = original.parent.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, mass=0, **contact)
                piece.pos, piece.quat = [0, 0, 0], [1, 0, 0, 0]  # whatever the file's defaults say
            original.contype = original.conaffinity = 0

    def hollow_at(self, spot: Array, labelled: Collection[int]) -> Cavity | None:
        """The cavity that a point lies in or on the wall of, if any. Labelled free bodies move, and form none."""
        mjcf = self.mjcf
        moving = [body for body in labelled if mjcf.is_free(body)]
        meshes = [_standing(mjcf, geom) for geom in self._solid if mjcf.owner(geom, moving) is None]
        if not meshes:
            return None
        triangles = np.concatenate([mesh.vertices[mesh.faces] for mesh in meshes])
        bottom = max(mjcf.floors(), default=triangles[..., 2].min())
        for reach in np.multiply(_WINDOWS, self.size):
            cavity = Cavity.of(triangles, np.append(spot[:2] - reach, bottom), spot + reach).around(spot)
            if cavity.depths.max() < _MIN_DEPTH * self.size or spot[2] > cavity.bounds[1, 2] + self.size:
                continue
            if cavity.covers(spot[None], math.ceil(self.size / 2 / cavity.cell))[0]:
                return cavity
        return None

    def site(self, cavity: Cavity, data: mujoco.MjData) -> Site:
        """A cavity with all that stands in and about it, as `data` has it."""
        model = self.mjcf.model
        hulls = []
        taken = []
        low, high = cavity.bounds
        for geom in self._solid:
            for hull in self._hulls(geom):
                points = transform(self.mjcf.geom_pose(data, geom), hull)
                box = np.array([points.min(axis=0), points.max(axis=0)])
                if (box[0] < high + self.size).all() and (box[1] > low - self.size).all():
                    hulls.append(points)
                    if self.mjcf.is_free(model.body_weldid[model.geom_bodyid[geom]]):
                        taken.append(box)
        floor = max(self.mjcf.floors(), default=low[2] - self.size)
        return Site(cavity.sides, cavity.bounds[:, :2], floor=floor, hulls=hulls, cavity=cavity, taken=taken)

    def level_spot_near(self, spot: Array, radius: float) -> Array:
        """The spot, if the surface is level for `radius` about it. Otherwise the nearest such spot, if there is one."""
        angles = np.arange(12) * math.pi / 6
        ring = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(12)])
        patch = radius * np.concatenate([np.zeros((1, 3)), ring / 2, ring])
        lift = self.size * DOWN
        for step, direction in [(0, ring[0]), *itertools.product(range(1, _SEARCH_RINGS), ring)]:
            middle = spot + step * radius / 2 * direction
            drops = [self.mjcf.cast(self._start, middle + offset - lift, DOWN) for offset in patch]
            if min(drops) >= 0 and np.ptp(drops) < 0.1 * self.size:
                return spot if step == 0 else np.asarray(middle - lift + drops[0] * DOWN)
        return spot

    def _may_hold_parts(self, geom: int) -> bool:
        """Whether a geom is a large mesh. The links of a robot keep the hulls that they were modelled with."""
        model = self.mjcf.model
        carrier = model.body_weldid[model.geom_bodyid[geom]]
        if (
            model.geom_type[geom] != mujoco.mjtGeom.mjGEOM_MESH
            or 2 * model.geom_rbound[geom] < _HOLDS_PARTS * self.size
        ):
            return False
        return not model.body_jntnum[carrier] or self.mjcf.is_free(carrier)

    def _hulls(self, geom: int) -> list[Points]:
        """A geom's convex pieces, in its own frame."""
        mjcf = self.mjcf
        concave = self._may_hold_parts(geom)
        if not concave or mjcf.is_free(mjcf.model.body_weldid[mjcf.model.geom_bodyid[geom]]):
            return _own_hulls(mjcf, geom, concave)
        T_geom_world = invert(mjcf.geom_pose(self._start, geom))
        return [transform(T_geom_world, hull) for hull in fixture_hulls(_standing(mjcf, geom), self.size, self._folder)]


@lru_cache(4096)
def _standing(mjcf: MjcfScene, geom: int) -> Mesh:
    """A geom's shape where it stands at the start."""
    return mjcf.shape(geom).transformed(mjcf.geom_pose(mjcf.start(mjcf.model), geom))


@lru_cache(4096)
def _own_hulls(mjcf: MjcfScene, geom: int, concave: bool) -> list[Points]:
    mesh = mjcf.shape(geom)
    return convex_parts(mesh) if concave else [reduced_hull(mesh.vertices)]
