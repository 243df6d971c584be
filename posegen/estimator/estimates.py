"""From the correspondences of one box to a pose that is refined against the image, and how well that is borne out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from posegen.estimator.query import Query
from posegen.estimator.solve import BoxEdges, Correspondences, information, refine, refine_with_depth, solve_pnp
from posegen.geometry.arrays import Pose
from posegen.geometry.transforms import invert
from posegen.validation.fitting.fit import polish_pose
from posegen.validation.fitting.window import Evidence

_SAME_POSE = 0.2  # radii
_AGREEING = 0.1  # radii from a point to its ray


class Trust(NamedTuple):
    """How far a kind of box is believed."""

    edge_error: float  # that is expected of each side, in radii
    weight: float  # of the box and the network's points, against the image's edges


EXACT_BOXES = Trust(0.04, 300)
GIVEN_BOXES = Trust(0.1, 30)
OWN_BOXES = Trust(0.4, 40)


@dataclass(frozen=True)
class Estimate:
    """A pose, and the evidence for it."""

    T_cam_obj: Pose
    error: float  # that the network expects of its points, in radii
    agreement: float  # the share of those points that the pose puts on their pixels
    contrast: float  # of the image along the model's outline


def estimate_pose(crops: list[Correspondences], query: Query, trust: Trust) -> Estimate | None:
    """Solve for the pose from several crops of one box, and fit it to the image as the audit fits a label."""
    mesh = query.obj.mesh
    camera = query.camera
    errors = np.full(4, trust.edge_error * mesh.radius)
    edges = BoxEdges(np.subtract(query.box, 0.5), errors, query.obj.hull, query.resampling)
    fused = _fuse(crops, query, edges)
    if fused is None:
        return None
    T_cam_obj, correspondences = fused
    if query.depth is not None:
        T_cam_obj = refine_with_depth(T_cam_obj, correspondences, query.depth, camera, mesh)

    prior = trust.weight * information(T_cam_obj, correspondences, camera, edges, mesh)
    polished = polish_pose(query.obj.fit_model, T_cam_obj, prior, Evidence(camera, query.rgb, query.depth))
    T_cam_obj, contrast = polished or (T_cam_obj, 0.0)

    distances = correspondences.ray_distances(T_cam_obj, camera) / (_AGREEING * mesh.radius)
    agreement = float((correspondences.probabilities * np.exp(-distances * distances / 2)).mean())
    if query.resampling is not None:
        T_cam_obj = invert(query.resampling.T_new_source) @ T_cam_obj
    return Estimate(T_cam_obj, correspondences.median_error / mesh.radius, agreement, contrast)


def _fuse(crops: list[Correspondences], query: Query, edges: BoxEdges) -> tuple[Pose, Correspondences] | None:
    """The surest crop gives a pose, and those that agree with it refine it. A symmetric object's may not agree."""
    crops = sorted(crops, key=lambda crop: crop.median_error)
    for index, correspondences in enumerate(crops):
        start = solve_pnp(correspondences, query.camera)
        if start is None:
            continue
        for other in crops[index + 1 :]:
            if np.median(other.ray_distances(start, query.camera)) < _SAME_POSE * query.obj.mesh.radius:
                correspondences = correspondences.joined(other)
        T_cam_obj = refine(start, correspondences, query.camera, edges)
        if T_cam_obj is not None:
            return T_cam_obj, correspondences
    return None
