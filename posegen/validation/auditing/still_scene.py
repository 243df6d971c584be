"""Fits one pose to all views of an object that stands still, given the cameras' poses."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from posegen.geometry.arrays import MM, Array, Points, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.icp import motion
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import rotation_angle, transform, unit
from posegen.validation.auditing.measure import LabelFit
from posegen.validation.fitting.fit import Fit
from posegen.validation.fitting.model import FitModel

_ROUNDS = 6
_SAME_PLACE = 0.5  # radii, within which two views' labels are of one instance
_SAME_TURN = 0.35  # radians
_RIGID = 0.01  # radii, within which labels were evidently derived from one pose in the world
_AGREES_PX = 2.0  # between a view's own fit and the joint one
_LEAST_PX = 1.5
_LEAST_MM = 3.0
_AGREEING = 0.7  # the share of firm fits that must agree


@dataclass
class SceneView:
    """One frame of a scene, with the fits of its labels by instance."""

    camera: Camera
    T_cam_world: Pose | None
    obj_ids: list[int]
    labels: Array
    fits: dict[int, LabelFit]

    def is_worth_moving(self, index: int, T_cam_obj: Pose) -> bool:
        """Whether a label differs from this pose by more than a fit's own error."""
        label = self.fits[index]
        pixels, metres, _ = label.model.offsets(self.labels[index], T_cam_obj, self.camera)
        return pixels > _LEAST_PX or (label.has_depth and metres > _LEAST_MM * MM)


@dataclass
class _Body:
    """An instance that several views show at one place in the world."""

    model: FitModel
    T_world_obj: Pose
    sightings: dict[int, int] = field(default_factory=dict)  # its instance in each view
    rigid: bool = True


@dataclass(frozen=True)
class JointFit:
    """New poses by view and instance, and new camera poses for the views whose own were off."""

    poses: dict[tuple[int, int], Pose]
    cameras: dict[int, Pose]
    kept: set[tuple[int, int]]  # the labels that all views together bear out


def fit_jointly(views: list[SceneView]) -> JointFit:
    """Leaves out the instances whose views disagree, which may have moved.

    If most disagree, though their labels stand still in the world, then the cameras' poses are fitted too.
    """
    bodies = [body for body in _bodies(views) if len(_firm_sightings(body, views)) >= 2]
    cameras = [np.eye(4) if view.T_cam_world is None else view.T_cam_world for view in views]
    for body in bodies:
        _fit_body(body, views, cameras)
    agreed = [body for body in bodies if _agrees(body, views, cameras)]
    moved: dict[int, Pose] = {}
    if len(agreed) < len(bodies) / 2 and all(body.rigid for body in bodies):
        for _ in range(_ROUNDS):
            moved = _fit_cameras(bodies, views, cameras)
            cameras = [moved.get(number, T) for number, T in enumerate(cameras)]
            for body in bodies:
                _fit_body(body, views, cameras)
        agreed = bodies
    joint = JointFit({}, moved, set())
    for body in agreed:
        poses = {(number, index): cameras[number] @ body.T_world_obj for number, index in body.sightings.items()}
        if moved:
            joint.poses.update({(number, index): T for (number, index), T in poses.items() if number in moved})
        elif any(views[number].is_worth_moving(index, T) for (number, index), T in poses.items()):
            joint.poses.update(poses)
        else:
            joint.kept.update(poses)
    return joint


def _bodies(views: list[SceneView]) -> list[_Body]:
    bodies: dict[int, list[_Body]] = defaultdict(list)  # by object
    centres: dict[int, Points] = defaultdict(lambda: np.zeros((0, 3)))
    for number, view in enumerate(views):
        if view.T_cam_world is None or abs(np.linalg.det(view.T_cam_world) - 1) > 0.05:
            continue
        for index, label in view.fits.items():
            obj_id = view.obj_ids[index]
            mesh = label.model.mesh
            T_world_obj = np.linalg.solve(view.T_cam_world, view.labels[index])
            centre = transform(T_world_obj, mesh.centre)
            distances = np.linalg.norm(centres[obj_id] - centre, axis=1) / mesh.radius
            for place in np.argsort(distances)[: np.count_nonzero(distances < _SAME_PLACE)]:
                body = bodies[obj_id][place]
                gap = _motion_between(body.T_world_obj, T_world_obj, mesh) / mesh.radius
                if (
                    number not in body.sightings
                    and rotation_angle(T_world_obj[:3, :3] @ body.T_world_obj[:3, :3].T) < _SAME_TURN
                ):
                    body.sightings[number] = index
                    body.rigid &= bool(np.linalg.norm(gap) < _RIGID)
                    break
            else:
                bodies[obj_id].append(_Body(label.model, T_world_obj, {number: index}))
                centres[obj_id] = np.vstack([centres[obj_id], centre])
    return [body for own in bodies.values() for body in own]


def _firm_sightings(body: _Body, views: list[SceneView]) -> dict[int, Fit]:
    labels = {number: views[number].fits[index] for number, index in body.sightings.items()}
    return {number: label.fit for number, label in labels.items() if label.is_firm}


def _fit_body(body: _Body, views: list[SceneView], cameras: list[Pose]) -> None:
    """Move it to the mean of its views' fits, each weighted by what that view can tell."""
    mesh = body.model.mesh
    sightings = _firm_sightings(body, views)
    for round_ in range(_ROUNDS):
        terms = []
        for number, fit in sightings.items():
            jacobian = np.kron(np.eye(2), cameras[number][:3, :3])
            terms.append((jacobian, _motion_between(cameras[number] @ body.T_world_obj, fit.T_cam_obj, mesh), fit))
        step = _solve(terms, mesh.radius, robust=round_ > 0)
        body.T_world_obj = motion(step, transform(body.T_world_obj, mesh.centre), mesh.radius) @ body.T_world_obj


def _fit_cameras(bodies: list[_Body], views: list[SceneView], cameras: list[Pose]) -> dict[int, Pose]:
    """A step for each camera that has a firm fit, towards where those put the bodies."""
    seen: dict[int, list[tuple[_Body, Fit]]] = defaultdict(list)
    for body in bodies:
        for number, fit in _firm_sightings(body, views).items():
            seen[number].append((body, fit))
    moved = {}
    for number, sightings in seen.items():
        centres = [transform(cameras[number] @ body.T_world_obj, body.model.mesh.centre) for body, _ in sightings]
        pivot = np.mean(centres, axis=0)
        size = max(body.model.mesh.radius for body, _ in sightings)
        terms = []
        for (body, fit), centre in zip(sightings, centres, strict=True):
            mesh = body.model.mesh
            jacobian = np.eye(6)
            jacobian[:3, 3:] = np.cross(np.eye(3), centre - pivot).T / size
            jacobian[3:, 3:] *= mesh.radius / size
            terms.append((jacobian, _motion_between(cameras[number] @ body.T_world_obj, fit.T_cam_obj, mesh), fit))
        moved[number] = motion(_solve(terms, size, robust=False), pivot, size) @ cameras[number]
    return moved


def _solve(terms: list[tuple[Array, Array, Fit]], radius: float, robust: bool) -> Array:
    """The step whose effect on each view, by that term's Jacobian, best gives the term's motion."""
    misfits = np.array([wanted @ fit.information @ wanted for _, wanted, fit in terms])
    weights = 1 / (1 + misfits / (2 * np.median(misfits) + 1)) if robust else np.ones(len(terms))
    hessian = np.eye(6) / (0.3 * radius) ** 2  # What no view can tell stays as it is.
    gradient = np.zeros(6)
    for (jacobian, wanted, fit), weight in zip(terms, weights, strict=True):
        hessian += weight * jacobian.T @ fit.information @ jacobian
        gradient += weight * jacobian.T @ fit.information @ wanted
    return np.linalg.solve(hessian, gradient)


def _agrees(body: _Body, views: list[SceneView], cameras: list[Pose]) -> bool:
    offsets = [
        body.model.offsets(cameras[number] @ body.T_world_obj, fit.T_cam_obj, views[number].camera)[0]
        for number, fit in _firm_sightings(body, views).items()
    ]
    return bool(np.mean(np.array(offsets) < _AGREES_PX) >= _AGREEING)


def _motion_between(start: Pose, end: Pose, mesh: Mesh) -> Array:
    """The parameters of the `icp.motion` about the model's centre that takes one pose to the other."""
    R = end[:3, :3] @ np.linalg.inv(start[:3, :3])
    axis = unit(np.array([R[2, 1] - R[1, 2], R[0, 2] - R[2, 0], R[1, 0] - R[0, 1]]))
    shift = transform(end, mesh.centre) - transform(start, mesh.centre)
    return np.concatenate([shift, axis * rotation_angle(R) * mesh.radius])
