"""What the page is told of one frame: its pictures, and each label's shapes and numbers."""

from contextlib import suppress
from typing import Any

import numpy as np

from posegen import pages
from posegen.data.instance import Instance
from posegen.data.silhouette import Silhouette
from posegen.errors import PosegenError
from posegen.geometry.arrays import MM, Pose
from posegen.geometry.masks import Mask
from posegen.validation.auditing.measure import may_be_drawn
from posegen.validation.auditing.table import Measurement
from posegen.validation.checking.comparison import shifted
from posegen.validation.checking.findings import COUNT
from posegen.validation.viewing.depth_layers import DrawnLabel, depth_layer, residual_layer
from posegen.validation.viewing.inspector import Inspection, stated_visibilities
from posegen.validation.viewing.shapes import box_and_axes, svg_path, top_pixel

Record = dict[str, Any]

_LARGEST_NUMBER = 1e9  # in a pose or in intrinsics that anything is drawn with


def frame_record(inspection: Inspection, caption: str, side: int) -> Record:
    """Describe all that can be read of a frame. No side of a picture is longer than `side`."""
    stored = inspection.frame.stored
    result = inspection.result
    record: Record = {
        "key": stored.key,
        "name": caption,
        "path": str(inspection.part.path),
        "profile": inspection.calibrated.profile.name,
        "problems": problems_of(inspection),
        "skipped": sorted(result.obstacles),
        "labels": [],
    }
    # The checks have reported whatever cannot be decoded.
    with suppress(PosegenError):
        height, width = stored.shape
        record |= {"width": width, "height": height, "shrunk": max(stored.shape) > side}
    with suppress(PosegenError):
        record["K"] = stored.K.tolist()
        if stored.lens is not None:
            record["lens"] = {"model": stored.lens.model, "coefficients": stored.lens.coefficients}
    with suppress(PosegenError):
        if stored.rig is not None:
            record["rig"] = {"camera": stored.rig.camera, "instant": stored.rig.instant}
    with suppress(PosegenError):
        if stored.rgb is not None:
            record["picture"] = pages.data_uri(stored.rgb, side)

    drawn = []
    with np.errstate(all="ignore"):
        for row, visibility in zip(inspection.rows, visibilities(inspection), strict=True):
            measurement = Measurement.from_row(row, stored.key, "")
            label = _numbers(inspection, measurement) | {"visibility": visibility}
            record["labels"].append(label)
            with suppress(PosegenError):
                label |= _masks(inspection, measurement.instance)
            with suppress(PosegenError):
                if drawing := _draw(inspection, measurement):
                    drawn.append(drawing)
                    label |= _shapes(inspection, measurement.instance, drawing)
        with suppress(PosegenError):
            if stored.stored_depth is not None and stored.stored_depth.shape == stored.shape:
                scale = np.float32(stored.depth_scale)
                depth_mm = stored.stored_depth * scale
                record["depth"] = depth_layer(depth_mm, side)
                record["residual"] = residual_layer(stored, drawn, inspection.calibrated.profile, side)
                if stored.sensor_depth is not None:
                    record["sensor_depth"] = depth_layer(stored.sensor_depth * scale, side, depth_mm)
    return record


def problems_of(inspection: Inspection) -> list[str]:
    """The failures that belong to the frame, and to none of its labels."""
    return list(dict.fromkeys(str(failure) for failure in inspection.result.failures if failure.instance is None))


def visibilities(inspection: Inspection) -> list[float | None]:
    """Each label's visible share: as gt_info gives it, or else as far as masks or depth tell it."""
    if not len(inspection.rows):
        return []
    frame = inspection.frame
    shares = stated_visibilities(frame.stored)
    for instance in frame.instances:
        with suppress(PosegenError), np.errstate(all="ignore"):
            has_evidence = frame.stored.visible_masks or frame.stored.stored_depth is not None
            if shares[instance.index] is None and has_evidence and _is_drawable(instance):
                shares[instance.index] = round(instance.visib_fract, 3)
    return shares


def _numbers(inspection: Inspection, measurement: Measurement) -> Record:
    instance = Instance(inspection.frame, measurement.instance)
    failures = [failure for failure in inspection.result.failures if failure.instance == instance.index]
    record: Record = {
        "obj_id": measurement.obj_id,
        "name": instance.name,
        "has_model": measurement.obj_id in inspection.frame.catalogue,
        "problems": [f"{failure.check}: {failure.size}" for failure in failures],
        "fitted_pose": None if measurement.T_fitted is None else _in_mm(measurement.T_fitted),
    }
    for name in ("status", "offset_px", "offset_mm", "offset_deg", "evidence", "score"):
        record[name] = getattr(measurement, name)
    with suppress(PosegenError):
        record["pose"] = _in_mm(instance.T_cam_obj)
    return record


def _in_mm(T_cam_obj: Pose) -> list[list[float]]:
    """The three rows of R and t, with t in millimetres as in BOP's files."""
    rows: list[list[float]] = (T_cam_obj[:3] / [1, 1, 1, MM]).round(6).tolist()
    return rows


def _masks(inspection: Inspection, index: int) -> Record:
    """Only the dataset's own. `Instance` would draw those that it lacks from the label."""
    stored = inspection.frame.stored
    kinds = {"visible_mask": stored.visible_masks, "amodal_mask": stored.amodal_masks}
    return {name: svg_path(masks[index]) for name, masks in kinds.items() if masks and index < len(masks)}


def _is_drawable(instance: Instance) -> bool:
    """Whether it has a model and sane numbers, and the frame's images and masks have one size."""
    stored = instance.frame.stored
    K = stored.K
    if instance.obj_id not in instance.frame.catalogue or not (K[0, 0] and K[1, 1]):
        return False
    shapes = {mask.shape for mask in (stored.visible_masks or []) + (stored.amodal_masks or [])}
    with suppress(PosegenError):
        if stored.stored_depth is not None:
            shapes.add(stored.stored_depth.shape)
    sane = all((np.abs(matrix) < _LARGEST_NUMBER).all() for matrix in (K, instance.T_cam_obj))
    return sane and shapes <= {stored.shape}


def _draw(inspection: Inspection, measurement: Measurement) -> DrawnLabel | None:
    instance = Instance(inspection.frame, measurement.instance)
    if not _is_drawable(instance):
        return None
    stored = inspection.frame.stored
    mesh = instance.model.mesh
    camera = shifted(stored.camera, inspection.calibrated.depth_offset)
    fitted = None if measurement.T_fitted is None else Silhouette.at(mesh, measurement.T_fitted, camera)
    visible: Mask | None = None
    if stored.visible_masks and not inspection.result.has_failed(COUNT):
        visible = stored.visible_masks[instance.index]
    return DrawnLabel(Silhouette.at(mesh, instance.T_cam_obj, camera), fitted, visible)


def _shapes(inspection: Inspection, index: int, drawn: DrawnLabel) -> Record:
    outline = drawn.labelled.amodal_mask()
    record: Record = {"outline": svg_path(outline)}
    record["box"], record["axes"] = box_and_axes(Instance(inspection.frame, index))
    if drawn.fitted is not None:
        record["fitted"] = svg_path(drawn.fitted.amodal_mask())
    # A label that lies outside the image is found by its mask.
    for mask in (outline, drawn.visible):
        if mask is not None and mask.count:
            record |= {"bounds": mask.box, "top": top_pixel(mask)}
            break
    if drawn.visible is not None and drawn.visible.count and not inspection.calibrated.profile.exact:
        record["mask_may_be_drawn"] = may_be_drawn(inspection.frame.stored, index, drawn.labelled.drawing)
    return record
