"""Measures the labels of one frame, and gives each its status."""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from weakref import WeakKeyDictionary

import numpy as np

from posegen.data.models import Models
from posegen.data.records import Unsupported
from posegen.data.stored import StoredFrame
from posegen.errors import CorruptData, InputError
from posegen.geometry import raster
from posegen.geometry.arrays import MM, Array, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.masks import window
from posegen.geometry.mesh import Mesh
from posegen.geometry.raster import Drawing
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import transform
from posegen.validation.auditing.table import COLOUR, DEPTH, FITS, MASK, OFF, new_rows
from posegen.validation.checking.comparison import CalibratedProfile, shifted
from posegen.validation.checking.findings import CORRUPT, COUNT, ROTATION, FrameResult
from posegen.validation.checking.profiles import FEW_PIXELS, Profile
from posegen.validation.fitting.fit import Fit, fit_pose
from posegen.validation.fitting.half_turns import better_half_turn
from posegen.validation.fitting.model import ColouredPoints, FitModel, coloured_points
from posegen.validation.fitting.occluders import Occluders
from posegen.validation.fitting.window import Evidence
from posegen.validation.optics import distance_of, focal_length_at, turn_towards

_FIRM_SCORE = 4.5
_FIRM_MARGIN = 1.0
_FIRM_DEPTH_SHARE = 0.6
# Some shift always stands out, even in clutter. The contrast along the outline tells whether the object is there.
_CLEAR_CONTRAST = 0.55
_NO_CONTRAST = 0.1
_DRAWN_MASK = 0.03  # A mask that differs from its label's drawing by less may have been drawn from it.
_REFERENCE_DIAGONAL = 800  # pixels, for which a profile gives `off_px`
_COLOURS = WeakKeyDictionary[Mesh, ColouredPoints | None]()  # A worker keeps them from task to task, with the meshes.


@dataclass(frozen=True)
class LabelFit:
    """A label's model, and the pose that was fitted from it."""

    model: FitModel
    fit: Fit
    used_mask: bool

    @property
    def is_found(self) -> bool:
        """Whether the images show the model at the fitted pose."""
        score = self.fit.search.joint.score
        contrast = self.fit.contrast + 0.1 * max(score - _FIRM_SCORE - 1, 0)  # A partly hidden outline has less.
        return score >= _FIRM_SCORE - 1 and (self.has_depth or self.used_mask or contrast >= _CLEAR_CONTRAST)

    @property
    def is_firm(self) -> bool:
        """Whether, besides, no other pose nearby fits nearly as well."""
        peak = self.fit.search.joint
        return self.is_found and peak.score >= _FIRM_SCORE and peak.margin >= _FIRM_MARGIN

    @property
    def tells_something(self) -> bool:
        """Whether the fit is better than a guess, so that its offsets are worth giving."""
        return self.has_depth or self.used_mask or self.fit.contrast >= _NO_CONTRAST

    @property
    def has_depth(self) -> bool:
        """Whether the depth lies on the fitted model."""
        return self.fit.search.depth is not None and self.fit.depth_share >= _FIRM_DEPTH_SHARE


BareFits = dict[int, tuple[Fit, bool]]  # A frame's `LabelFit`s without their models, which are too large to send.


class LabelMeter:
    """Fits and measures labels with one set of models."""

    def __init__(self, models: Models, calibrated: CalibratedProfile) -> None:
        self._models = models
        self._calibrated = calibrated
        self._model: Callable[[int], FitModel | None] = lru_cache(64)(self._load)

    def measure(self, frame: StoredFrame, result: FrameResult, kept: dict[str, BareFits] | None = None) -> Array:
        """A row of `table.ROW` for each label. `result` is that of the frame's checks. The fits are added to `kept`."""
        rows = new_rows(result.labels)
        if not result.labels:
            return rows
        rows["obj_id"] = frame.obj_ids
        fits = self.fit(frame, result)
        if kept is not None:
            kept[frame.key] = {index: (label.fit, label.used_mask) for index, label in fits.items()}
        has_rendered_depth = "depth" not in result.skipped and not self._calibrated.profile.noisy
        for index, row in enumerate(rows):
            label = fits.get(index)
            # Where rendered depth hides a label, a fit that the depth does not bear out has found a look-alike.
            is_hidden = has_rendered_depth and index not in result.fitting and index not in result.off
            if is_hidden and label is not None and not label.has_depth:
                label = None
            # Where rendered depth does not show the model, a weak fit to the colour is chance.
            is_chance = label is not None and has_rendered_depth and not label.is_found
            if label is not None and label.tells_something and not is_chance:
                _fill(row, label, frame.poses[index], frame.camera)
                is_proven = has_rendered_depth and index in result.fitting
                if is_proven and row["offset_px"] > tolerance_px(self._calibrated.profile, frame.camera):
                    row["offset_px"] = row["offset_mm"] = row["offset_deg"] = np.nan  # The fit has strayed.
            self._judge(row, label, frame, result)
        return rows

    def fit(self, frame: StoredFrame, result: FrameResult) -> dict[int, LabelFit]:
        """The fit of each label that has a model and shows in the frame."""
        if result.has_failed(CORRUPT, COUNT):
            return {}
        try:
            with np.errstate(all="ignore"):
                return self._fit(frame, result)
        except CorruptData:
            return {}  # The checks report it.

    def with_models(self, frame: StoredFrame, fits: BareFits) -> dict[int, LabelFit]:
        """What `fit` would give, from the fits that `measure` has kept."""
        models = {index: self._model(frame.obj_ids[index]) for index in fits}
        return {index: LabelFit(model, *fits[index]) for index, model in models.items() if model}

    def _fit(self, frame: StoredFrame, result: FrameResult) -> dict[int, LabelFit]:
        # Other renderers' images are sampled up to a pixel from OpenCV's centres.
        camera = shifted(frame.camera, self._calibrated.depth_offset)
        if min(camera.K[0, 0], camera.K[1, 1]) <= 0:
            return {}
        not_rotations = {failure.instance for failure in result.failures if failure.check == ROTATION}
        models = {
            index: model
            for index, obj_id in enumerate(frame.obj_ids)
            if index not in not_rotations
            and (model := self._model(obj_id))
            and is_before(model.mesh, frame.poses[index], camera)
        }
        drawings = {index: raster.draw(model.mesh, frame.poses[index], camera) for index, model in models.items()}
        occluders = Occluders(camera, drawings) if len(drawings) > 1 else None
        depth = None
        if frame.stored_depth is not None:
            with suppress(Unsupported):  # It has no unit.
                depth = np.multiply(frame.stored_depth, np.float32(frame.depth_scale * MM), dtype=np.float32)
        fits = {}
        for index, model in models.items():
            mask = None
            if frame.visible_masks and frame.visible_masks[index].count:
                mask = None if may_be_drawn(frame, index, drawings[index]) else frame.visible_masks[index]
            others = None if occluders is None else partial(occluders.other_than, index)
            seen = Evidence(camera, frame.rgb, depth, mask, others)
            label = _fit_label(model, frame.poses[index], drawings[index], seen)
            if label is None:
                continue
            fits[index] = label
            if label.has_depth and self._calibrated.profile.noisy:
                fits[index] = _turned_over(label, seen) or label
        return fits

    def _judge(self, row: np.void, label: LabelFit | None, frame: StoredFrame, result: FrameResult) -> None:
        """The checks of pixels decide where they can. Masks alone support nothing: they may be the label's own."""
        index = int(row["instance"])
        profile = self._calibrated.profile
        depth_supports = index in result.fitting and "depth" not in result.skipped
        if index in result.off or _repeats_another(frame, index):
            row["status"] = OFF
        elif depth_supports and not profile.noisy:
            row["status"] = FITS
        elif label is not None and label.is_firm and _is_beyond_tolerance(row, label, profile, frame.camera):
            row["status"] = OFF
        elif depth_supports or (label is not None and _bears_out(row, label, profile, frame.camera)):
            row["status"] = FITS
        if depth_supports:
            row["evidence"] |= DEPTH

    def _load(self, obj_id: int) -> FitModel | None:
        if obj_id not in self._models:
            return None
        try:
            symmetries = Symmetries.from_bop(self._models.info.get(obj_id, {}))
        except (InputError, ValueError, TypeError, KeyError):  # Another check reports a malformed entry.
            symmetries = Symmetries()
        try:
            mesh = self._models[obj_id]
            if not mesh.radius > 0:
                return None
            if mesh not in _COLOURS:
                _COLOURS[mesh] = coloured_points(self._models.with_colours(obj_id))
        except CorruptData:
            return None
        return FitModel(mesh, symmetries, _COLOURS[mesh])


class Recorder:
    """Measures frames in their order, from the place `start` in their part on."""

    def __init__(self, meter: LabelMeter, start: int, kept: dict[str, BareFits] | None = None) -> None:
        self._meter = meter
        self._kept = kept
        self._places = itertools.count(start)
        self._rows = [new_rows(0)]

    def add(self, frame: StoredFrame, result: FrameResult) -> None:
        rows = self._meter.measure(frame, result, self._kept)
        rows["frame"] = next(self._places)
        self._rows.append(rows)

    def rows(self) -> Array:
        return np.concatenate(self._rows)


def _fit_label(model: FitModel, T_cam_obj: Pose, drawing: Drawing, seen: Evidence) -> LabelFit | None:
    fit = fit_pose(model, T_cam_obj, drawing, seen)
    if fit is None or not np.isfinite(fit.T_cam_obj).all():
        return None
    return LabelFit(model, fit, seen.mask is not None)


def _turned_over(label: LabelFit, seen: Evidence) -> LabelFit | None:
    """The fit after half a turn, if the model's colours call for one and that fit is firm."""
    T_turned = better_half_turn(label.model, label.fit.T_cam_obj, seen)
    if T_turned is None:
        return None
    turned = _fit_label(label.model, T_turned, raster.draw(label.model.mesh, T_turned, seen.camera), seen)
    return turned if turned is not None and turned.is_firm and turned.has_depth else None


def _repeats_another(frame: StoredFrame, index: int) -> bool:
    """Whether an earlier label puts the same object in the same place."""
    same_object = np.equal(frame.obj_ids[:index], frame.obj_ids[index])
    return bool((same_object & (np.abs(frame.poses[:index] - frame.poses[index]) < 1e-4).all(axis=(1, 2))).any())


def is_before(mesh: Mesh, T_cam_obj: Pose, camera: Camera) -> bool:
    """Whether the model's centre lies well before the camera. One that is around it is slow to draw, and hopeless."""
    centre = transform(T_cam_obj, mesh.centre)
    return distance_of(centre, camera) > 0.5 * mesh.radius and bool(camera.in_field(centre))


def may_be_drawn(frame: StoredFrame, index: int, drawing: Drawing) -> bool:
    """Whether a label's masks lie within its drawing, as they do if they were made from it."""
    masks = frame.amodal_masks or frame.visible_masks
    if not masks:
        return True
    mask = masks[index]
    drawn = window(drawing.inverse_depth, drawing.x0, drawing.y0, mask.box) > 0
    return bool(np.count_nonzero(mask.crop & ~drawn) <= _DRAWN_MASK * mask.count + FEW_PIXELS)


def _fill(row: np.void, label: LabelFit, T_label: Pose, camera: Camera) -> None:
    fit = label.fit
    found = fit.search
    row["offset_px"], offset, angle = label.model.offsets(T_label, fit.T_cam_obj, camera)
    row["offset_mm"] = offset / MM
    row["offset_deg"] = math.degrees(angle)
    row["score"] = found.joint.score
    row["contrast"] = np.nan if found.colour is None else fit.contrast
    row["firm"] = label.is_firm
    row["evidence"] = DEPTH * (found.depth is not None) + MASK * label.used_mask + COLOUR * (found.colour is not None)
    centre = transform(T_label, label.model.mesh.centre)
    fitted_centre = transform(fit.T_cam_obj, label.model.mesh.centre)
    row["centre"] = camera.project(centre)
    row["shift"] = camera.project(fitted_centre) - camera.project(centre)
    row["radial"] = (row["centre"] - camera.K[:2, 2]) / (math.hypot(camera.width, camera.height) / 2)
    distance = distance_of(centre, camera)
    if label.has_depth:
        row["away"] = distance_of(fitted_centre, camera) - distance
    if found.colour and found.depth and min(found.colour.score, found.depth.score) >= _FIRM_SCORE - 1:
        row["depth_shift"] = found.depth.shift - found.colour.shift
    row["distance"] = distance
    row["image_scale"] = image_scale(camera)
    row["pixels_per_metre"] = focal_length_at(centre, camera) / distance
    row["R_label"] = T_label[:3, :3]
    if camera.lens is not None:
        row["R_label"] = turn_towards(centre) @ T_label[:3, :3]
    row["T_fitted"] = fit.T_cam_obj[:3]


def image_scale(camera: Camera) -> float:
    """By how much an image is larger than 640x480, and 1 if it is not."""
    return max(math.hypot(camera.width, camera.height) / _REFERENCE_DIAGONAL, 1)


def tolerance_px(profile: Profile, camera: Camera) -> float:
    """The `offset_px` past which a label is off. It grows with images that are larger than 640x480."""
    return profile.off_px * image_scale(camera)


def _is_beyond_tolerance(row: np.void, label: LabelFit, profile: Profile, camera: Camera) -> bool:
    if label.has_depth:
        far = row["offset_mm"] > profile.off_mm * max(row["distance"], 1)
        turned = row["offset_deg"] > profile.off_deg and row["offset_px"] > tolerance_px(profile, camera) / 2
        return bool(far or turned or row["offset_px"] > tolerance_px(profile, camera))
    # From colour alone, only a shift is sure.
    return bool(row["offset_px"] > tolerance_px(profile, camera) and label.fit.search.joint.gain >= _FIRM_MARGIN)


def _bears_out(row: np.void, label: LabelFit, profile: Profile, camera: Camera) -> bool:
    """Whether the images show the model about where its label puts it."""
    return bool(label.is_found and row["offset_px"] <= tolerance_px(profile, camera))
