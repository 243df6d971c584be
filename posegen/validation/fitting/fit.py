"""From a rough pose to the one that fits a frame best: a search over shifts, and then a refinement."""

from dataclasses import dataclass, replace

import numpy as np

from posegen.geometry import raster
from posegen.geometry.arrays import Array, Pose
from posegen.geometry.masks import intersection
from posegen.geometry.raster import Drawing
from posegen.geometry.transforms import invert, pose, transform
from posegen.validation.fitting.model import FitModel
from posegen.validation.fitting.palette import palette_field
from posegen.validation.fitting.refine import Refinement
from posegen.validation.fitting.search import Peak, Search, search
from posegen.validation.fitting.template import Template, make_template
from posegen.validation.fitting.virtual_view import VirtualView
from posegen.validation.fitting.window import PALETTE, Evidence, Window

_FEWEST_POINTS = 12
_COARSE_WIDTHS = (3.0, 2.5, 2.0, 1.5)
_FINE_WIDTHS = (1.5, 1.2, 1.0, 1.0)


@dataclass(frozen=True)
class Fit:
    """The pose that fits best, and how firmly."""

    T_cam_obj: Pose
    search: Search
    information: Array  # the inverse covariance of an `icp.motion` of the pose about the model's centre
    depth_share: float  # of the model's unhidden points that the depth meets
    contrast: float  # of the colour image along the fitted outline


def fit_pose(model: FitModel, T_cam_obj: Pose, drawing: Drawing, seen: Evidence) -> Fit | None:
    """`drawing` is the model's at the rough pose. Returns `None` where too little of it is in view."""
    box = intersection(drawing.box, (0, 0, seen.camera.width, seen.camera.height))
    if seen.camera.lens is not None and box[2] > box[0]:
        return _fit_through_lens(model, T_cam_obj, seen)
    prepared = _prepare(model, T_cam_obj, drawing, seen)
    if prepared is None:
        return None
    crop, template = prepared
    found = search(template, crop)
    if found is None:
        return None

    centre = transform(T_cam_obj, model.mesh.centre)
    u, v = seen.camera.project(centre) + found.joint.shift
    shift = seen.camera.back_project(u, v, centre[2] + found.away) - centre
    refinement = Refinement(model.mesh, pose(t=shift) @ T_cam_obj)
    template = _refine(refinement, model, template, crop, found.joint.shift)
    return Fit(
        refinement.T_cam_obj,
        found,
        refinement.information,
        refinement.depth_share,
        refinement.outline_contrast(template, crop),
    )


def polish_pose(model: FitModel, T_cam_obj: Pose, prior: Array, seen: Evidence) -> tuple[Pose, float] | None:
    """Refine a pose that is a few pixels off in a pinhole's images, with no search. Also returns `Fit.contrast`.

    `prior` is the inverse covariance of an `icp.motion` of the given pose.
    """
    prepared = _prepare(model, T_cam_obj, raster.draw(model.mesh, T_cam_obj, seen.camera), seen)
    if prepared is None:
        return None
    crop, template = prepared
    refinement = Refinement(model.mesh, T_cam_obj, prior)
    template = _refine(refinement, model, template, crop, np.zeros(2))
    return refinement.T_cam_obj, refinement.outline_contrast(template, crop)


def _prepare(model: FitModel, T_cam_obj: Pose, drawing: Drawing, seen: Evidence) -> tuple[Window, Template] | None:
    box = intersection(drawing.box, (0, 0, seen.camera.width, seen.camera.height))
    if box[2] == box[0] or transform(T_cam_obj, model.mesh.centre)[2] <= 0:
        return None
    crop = Window.around(box, drawing.count, seen)
    template = make_template(model, T_cam_obj, crop, drawing)
    return None if len(template.edges.kinds) < _FEWEST_POINTS else (crop, template)


def _refine(refinement: Refinement, model: FitModel, template: Template, crop: Window, shift: Array) -> Template:
    """Run it coarsely and then finely, from a pose that lies `shift` pixels from the template. Returns the last one."""
    if crop.rgb is not None:
        crop.fields[PALETTE : PALETTE + 2] = palette_field(template, crop, shift)
    refinement.run(template, crop, _COARSE_WIDTHS)
    template = make_template(model, refinement.T_cam_obj, crop, earlier=template)
    refinement.run(template, crop, _FINE_WIDTHS)
    return template


def _fit_through_lens(model: FitModel, T_cam_obj: Pose, seen: Evidence) -> Fit | None:
    """Fit in a pinhole that looks at the model, and give the result in the real camera's frame and pixels."""
    view = VirtualView.towards(model.mesh, T_cam_obj, seen)
    if view is None:
        return None
    T_view_obj = view.T_view_cam @ T_cam_obj
    fit = fit_pose(model, T_view_obj, raster.draw(model.mesh, T_view_obj, view.seen.camera), view.seen)
    if fit is None:
        return None

    def in_image(peak: Peak) -> Peak:
        return replace(peak, shift=view.to_image @ peak.shift)

    joint, colour, depth = fit.search.joint, fit.search.colour, fit.search.depth
    turn = np.kron(np.eye(2), view.T_view_cam[:3, :3])
    return replace(
        fit,
        T_cam_obj=invert(view.T_view_cam) @ fit.T_cam_obj,
        search=Search(in_image(joint), colour and in_image(colour), depth and in_image(depth), fit.search.away),
        information=turn.T @ fit.information @ turn,
    )
