"""Gives the frames of one shard or scene the poses that fit their images, where the fit is firm."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from posegen.data.dataset import Dataset
from posegen.data.models import Models
from posegen.data.records import InfoRecord
from posegen.data.silhouette import Silhouette
from posegen.data.stored import StoredFrame
from posegen.geometry import raster
from posegen.geometry.arrays import MM, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.transforms import pose, transform
from posegen.validation.auditing.measure import LabelFit, LabelMeter, may_be_drawn
from posegen.validation.auditing.still_scene import JointFit, SceneView, fit_jointly
from posegen.validation.checking.comparison import shifted
from posegen.validation.checking.findings import FrameResult
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.optics import distance_of
from posegen.validation.scanning.scan import PartResult

_SIZE_ERROR = 0.04  # by which blur and a mesh's own errors can change an outline's size


@dataclass(frozen=True)
class PartRefinement:
    """Called with a dataset, it yields the refined frames of its first part, and adds a note for each change."""

    result: PartResult

    def __call__(self, dataset: Dataset, notes: list[str]) -> Iterator[StoredFrame]:
        reader = dataset.reader(0)
        models = dataset.models(0)
        calibrated = self.result.calibrated
        meter = LabelMeter(models, calibrated)
        for _, places in itertools.groupby(range(len(reader.keys)), lambda index: reader.keys[index].partition("_")[0]):
            indices = list(places)
            results = []
            views = []
            for frame in map(reader.frame, indices):
                results.append(check_frame(frame, models, calibrated))
                if frame.key in self.result.fits:
                    fits = meter.with_models(frame, self.result.fits[frame.key])
                else:
                    fits = meter.fit(frame, results[-1])
                views.append(_view_of(frame, fits))
            joint = fit_jointly(views)
            for number, (index, view, result) in enumerate(zip(indices, views, results, strict=True)):
                frame = reader.frame(index)
                poses = self._new_poses(view, number, joint, result)
                notes += [
                    _describe(frame.key, instance, view, T, (number, instance) in joint.poses)
                    for instance, T in poses.items()
                ]
                if number in joint.cameras:
                    frame = frame.replace(T_cam_world=joint.cameras[number])
                yield self._with_poses(frame, poses, models) if poses else frame

    def _new_poses(self, view: SceneView, number: int, joint: JointFit, result: FrameResult) -> dict[int, Pose]:
        poses = {}
        for index, label in view.fits.items():
            if not self.result.profile.noisy and "depth" not in result.skipped and index in result.fitting:
                continue  # Depth without noise has shown it to be right.
            if (number, index) in joint.poses:
                poses[index] = joint.poses[number, index]
            elif (number, index) not in joint.kept and label.is_firm:
                T_cam_obj = _trusted_pose(label, view.labels[index], view.camera)
                if view.is_worth_moving(index, T_cam_obj):
                    poses[index] = T_cam_obj
        return poses

    def _with_poses(self, frame: StoredFrame, poses: dict[int, Pose], models: Models) -> StoredFrame:
        """Masks that were the old labels' drawings are drawn again, and gt_info follows."""
        new_poses = frame.poses.copy()
        visible = frame.visible_masks and list(frame.visible_masks)
        amodal = frame.amodal_masks and list(frame.amodal_masks)
        camera = shifted(frame.camera, self.result.mask_offset)
        for index, T_cam_obj in poses.items():
            new_poses[index] = T_cam_obj
            mesh = models[frame.obj_ids[index]]
            if not may_be_drawn(frame, index, raster.draw(mesh, frame.poses[index], camera)):
                continue
            silhouette = Silhouette.at(mesh, T_cam_obj, camera)
            if amodal:
                amodal[index] = silhouette.amodal_mask()
            if visible:
                visible[index] = silhouette.visible_mask(frame)
        frame = frame.replace(poses=new_poses, visible_masks=visible, amodal_masks=amodal)
        if frame.info is None:
            return frame
        info = list(frame.info)
        for index in poses:
            silhouette = Silhouette.at(models[frame.obj_ids[index]], new_poses[index], camera)
            info[index] = _moved_info(frame, index, silhouette)
        return frame.replace(info=info)


def _trusted_pose(label: LabelFit, T_label: Pose, camera: Camera) -> Pose:
    """The fitted pose, at the label's distance if colour alone cannot tell the two apart."""
    T_fitted = label.fit.T_cam_obj
    centre = transform(T_fitted, label.model.mesh.centre)
    ratio = distance_of(transform(T_label, label.model.mesh.centre), camera) / distance_of(centre, camera)
    if label.has_depth or abs(ratio - 1) > _SIZE_ERROR:
        return T_fitted
    return np.asarray(pose(t=centre * (ratio - 1)) @ T_fitted)


def _moved_info(frame: StoredFrame, index: int, silhouette: Silhouette) -> InfoRecord:
    """The gt_info of a label that has moved, with the fields that it had."""
    assert frame.info is not None
    old = frame.info[index]
    amodal = frame.amodal_masks[index] if frame.amodal_masks else silhouette.amodal_mask()
    visible = frame.visible_masks[index] if frame.visible_masks else silhouette.visible_mask(frame)
    new = silhouette.info(visible, amodal, frame.stored_depth)
    if frame.stored_depth is None and not frame.visible_masks:
        new = _as_hidden_as(old, new)
    return replace(
        old, **{name: getattr(new, name) for name in old.__struct_fields__ if getattr(old, name) is not None}
    )


def _as_hidden_as(old: InfoRecord, new: InfoRecord) -> InfoRecord:
    """Nothing shows what hides a label, so it keeps its visible share, and the occluded sides of its visible box."""
    share = 1 if old.visib_fract is None else old.visib_fract
    box = new.bbox_visib
    if box and old.bbox_visib and old.bbox_obj:
        was, whole, now = (np.cumsum(np.reshape(each, (2, 2)), axis=0) for each in (old.bbox_visib, old.bbox_obj, box))
        low, high = np.where(np.abs(was - whole) > 1, was.clip(now[0], now[1]), now).tolist()
        box = old.bbox_visib if share == 0 else [*low, high[0] - low[0], high[1] - low[1]]
    count = round(share * (new.px_count_all or 0))
    return replace(new, bbox_visib=box, px_count_visib=count, visib_fract=share)


def _view_of(frame: StoredFrame, fits: dict[int, LabelFit]) -> SceneView:
    """What is kept of a frame while the others of its scene are fitted."""
    if not fits:
        return SceneView(Camera(np.eye(3), 1, 1), None, [], np.zeros((0, 4, 4)), {})
    return SceneView(frame.camera, frame.T_cam_world, frame.obj_ids, frame.poses, fits)


def _describe(key: str, instance: int, view: SceneView, T_cam_obj: Pose, jointly: bool) -> str:
    pixels, metres, angle = view.fits[instance].model.offsets(view.labels[instance], T_cam_obj, view.camera)
    how = ", by all views" if jointly else ""
    return (
        f"moved instance {instance} (object {view.obj_ids[instance]}) of frame {key} by {pixels:.1f} pixels, "
        f"{metres / MM:.1f} mm and {np.degrees(angle):.1f} degrees{how}."
    )
