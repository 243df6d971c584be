"""The points of each instance that the depth shows, for fitting to its model."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from posegen.geometry.arrays import Array, Points, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.surface import Surface, surface_of
from posegen.validation.diagnosing.cases import Case
from posegen.validation.diagnosing.locate import locate_nearby
from posegen.validation.diagnosing.point_cloud import MIN_POINTS, cloud_of


@dataclass(frozen=True)
class Observation:
    """Pixels of one instance, with their depth."""

    surface: Surface
    T_cam_obj: Pose
    camera: Camera
    u: Array
    v: Array
    depth: Array

    def points(self, camera: Camera | None = None) -> Points:
        """The points in the camera's frame, by the stored intrinsics or by another camera's."""
        return (camera or self.camera).back_project(self.u, self.v, self.depth)

    def in_model(self, points_cam: Points) -> Points:
        """Move points from the camera's frame to the model's, by the label."""
        return np.asarray((points_cam - self.T_cam_obj[:3, 3]) @ self.T_cam_obj[:3, :3])


def observe(
    cases: list[Case], max_instances: int, max_points: int = 250, objects: Collection[int] | None = None
) -> list[Observation]:
    """Collect the first instances, of these objects or of all, that show enough points in the depth."""
    found = []
    for case in cases:
        frame = case.frame
        if frame.stored_depth is None:
            continue
        for index in case.drawable:
            if objects is not None and frame.obj_ids[index] not in objects:
                continue
            u, v, depth = _pixels(case, index, max_points)
            if len(u) >= MIN_POINTS:
                found.append(Observation(surface_of(case.mesh(index)), frame.poses[index], frame.camera, u, v, depth))
            if len(found) == max_instances:
                return found
    return found


def _pixels(case: Case, index: int, count: int) -> tuple[Array, Array, Array]:
    """The columns, rows and depths of its mask or, without masks, around the pose that fits the depth best."""
    mesh = case.mesh(index)
    cloud = cloud_of(case, index, 1.5 * mesh.radius)
    if cloud.masked:
        chosen = np.random.default_rng(0).permutation(len(cloud.u))[:count]
    else:
        T_cam_obj = locate_nearby(case, index)
        chosen = np.zeros(0, int)
        if T_cam_obj is not None:
            chosen = cloud.near(mesh, T_cam_obj, max(0.08 * mesh.radius, cloud.tolerance), count)
    return cloud.u[chosen].astype(float), cloud.v[chosen].astype(float), cloud.points[chosen, 2]
