"""Asks the colour image about a pose, where depth is too noisy to have the last word."""

from posegen.geometry import raster
from posegen.geometry.arrays import Pose
from posegen.geometry.symmetries import Symmetries
from posegen.validation.auditing.measure import LabelFit, tolerance_px
from posegen.validation.diagnosing.cases import Case
from posegen.validation.fitting.fit import fit_pose
from posegen.validation.fitting.model import FitModel
from posegen.validation.fitting.window import Evidence


def colour_shows(case: Case, index: int, T_cam_obj: Pose) -> bool:
    """Whether the colour image shows a label's model at about this pose."""
    frame = case.frame
    if frame.rgb is None:
        return False
    model = FitModel(case.mesh(index), Symmetries(), None)
    drawing = raster.draw(model.mesh, T_cam_obj, frame.camera)
    fit = fit_pose(model, T_cam_obj, drawing, Evidence(frame.camera, frame.rgb))
    if fit is None or not LabelFit(model, fit, used_mask=False).is_found:
        return False
    offset_px, _, _ = model.offsets(T_cam_obj, fit.T_cam_obj, frame.camera)
    return offset_px <= tolerance_px(case.calibrated.profile, frame.camera)
