"""From a rough pose to the one that fits a frame best: a search over shifts, and then a refinement."""

from dataclasses import dataclass

from posegen.geometry.arrays import Array, Pose
from posegen.geometry.masks import intersection
from posegen.geometry.raster import Drawing
from posegen.geometry.transforms import pose, transform
from posegen.validation.fitting.model import FitModel
from posegen.validation.fitting.palette import palette_field
from posegen.validation.fitting.refine import Refinement
from posegen.validation.fitting.search import Search, search
from posegen.validation.fitting.template import make_template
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
    centre = transform(T_cam_obj, model.mesh.centre)
    if box[2] == box[0] or centre[2] <= 0:
        return None
    crop = Window.around(box, drawing.count, seen)
    template = make_template(model, T_cam_obj, crop, drawing)
    if len(template.edges.kinds) < _FEWEST_POINTS:
        return None
    found = search(template, crop)
    if found is None:
        return None

    u, v = seen.camera.project(centre) + found.joint.shift
    shift = seen.camera.back_project(u, v, centre[2] + found.away) - centre
    refinement = Refinement(model.mesh, pose(t=shift) @ T_cam_obj)
    if crop.rgb is not None:
        crop.fields[PALETTE : PALETTE + 2] = palette_field(template, crop, found.joint.shift)
    refinement.run(template, crop, _COARSE_WIDTHS)
    template = make_template(model, refinement.T_cam_obj, crop, earlier=template)
    refinement.run(template, crop, _FINE_WIDTHS)
    return Fit(
        refinement.T_cam_obj,
        found,
        refinement.information,
        refinement.depth_share,
        refinement.outline_contrast(template, crop),
    )
