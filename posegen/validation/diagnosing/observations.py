"""The points of each instance that the depth shows, for fitting to its model."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from posegen.geometry.arrays import Array
from posegen.geometry.camera import back_project
from posegen.geometry.surface import Surface, surface_of
from posegen.validation.diagnosing.cases import Case
from posegen.validation.diagnosing.locate import cloud_of, locate_nearby


@dataclass(frozen=True)
class Sighting:
    """Pixels of one instance, with their depth."""

    obj_id: int
    surface: Surface
    T_cam_obj: Array
    K: Array
    u: Array
    v: Array
    depth: Array

    def points(self, K: Array | None = None) -> Array:
        return back_project(self.u, self.v, self.depth, self.K if K is None else K)

    def in_model(self, points_cam: Array) -> Array:
        return np.asarray((points_cam - self.T_cam_obj[:3, 3]) @ self.T_cam_obj[:3, :3])


def sightings(
    cases: list[Case], limit: int, points: int = 250, objects: Collection[int] | None = None
) -> list[Sighting]:
    """Of at most `limit` instances, with at most so many `points` of each."""
    found = []
    for case in cases:
        frame = case.frame
        for index in case.drawable if frame.stored_depth is not None else ():
            if objects is None or frame.obj_ids[index] in objects:
                u, v, depth = _pixels(case, index, points)
                if len(u) >= 30:
                    surface = surface_of(case.mesh(index))
                    found.append(Sighting(frame.obj_ids[index], surface, frame.poses[index], frame.K, u, v, depth))
            if len(found) == limit:
                return found
    return found


def _pixels(case: Case, index: int, count: int) -> tuple[Array, Array, Array]:
    """Those of its mask or, without masks, those around the pose that fits the depth best."""
    mesh = case.mesh(index)
    cloud = cloud_of(case, index, 1.5 * mesh.radius)
    if cloud.masked:
        chosen = np.random.default_rng(0).permutation(len(cloud.u))[:count]
    elif (T := locate_nearby(case, index)) is not None:
        chosen = cloud.near(mesh, T, max(0.08 * mesh.radius, cloud.tolerance), count)
    else:
        chosen = np.zeros(0, int)
    return cloud.u[chosen] + 0.0, cloud.v[chosen] + 0.0, cloud.points[chosen, 2]
