"""Rectifies a frame. Its picture is resampled; its masks and its objects' depth are drawn again from the models."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from posegen.data.encoding import encode_frame
from posegen.data.instance import Instance
from posegen.data.silhouette import Silhouette
from posegen.data.stored import Fields, StoredFrame
from posegen.formats.depth import quantise
from posegen.formats.jsonfiles import from_json, to_json
from posegen.geometry.arrays import MM, Array, Depth
from posegen.geometry.camera import Camera
from posegen.geometry.masks import Mask, box_slices
from posegen.geometry.resampling import Resampling

if TYPE_CHECKING:
    from posegen.data.frame import Frame


def rectify(frame: "Frame", camera: Camera) -> StoredFrame:
    """The frame as a pinhole at the same place sees it, without the instances that then lie outside the image."""
    stored = frame.stored
    resampling = _resampling(frame.camera, camera)
    drawn = {each.index: Silhouette.at(each.model.mesh, each.T_cam_obj, camera) for each in frame.instances}
    instances = [each for each in frame.instances if drawn[each.index].inverse_depth.any()]
    silhouettes = [drawn[each.index] for each in instances]
    labelled = frame.instance_map() > 0
    visible = _visible_masks(instances, silhouettes, labelled, resampling)

    fields = Fields(K=camera.K, lens=None, shape=(camera.height, camera.width))
    if stored.rgb is not None:
        fields["rgb"] = resampling.colour(stored.rgb)
    stored_depth = None
    if frame.exact_depth is not None:
        depth = resampling.nearest(_filled(frame.exact_depth, ~labelled))
        for instance, silhouette, mask in zip(instances, silhouettes, visible, strict=True):
            _draw_depth(depth, instance, silhouette, mask, resampling)
        stored_depth = quantise(depth, 1 / (stored.depth_scale * MM))
        fields |= {"stored_depth": stored_depth, "depth_scale": stored.depth_scale}
    if stored.sensor_depth is not None:
        fields["sensor_depth"] = resampling.nearest(stored.sensor_depth)
    amodal = [silhouette.amodal_mask() for silhouette in silhouettes]
    if stored.visible_masks is not None:
        fields |= {"visible_masks": visible, "amodal_masks": amodal}
    rows = zip(silhouettes, visible, amodal, strict=True)
    fields["info"] = [silhouette.info(shown, whole, stored_depth) for silhouette, shown, whole in rows]
    fields["meta"] = _meta(stored, instances)

    labels = from_json(stored.members["gt.json"])
    own_labels = [labels[each.index] | {"instance_id": each.instance_id} for each in instances]
    members = {"camera.json": stored.members["camera.json"], "gt.json": to_json(own_labels)}
    encoded = encode_frame(StoredFrame.from_members(frame.key, members, **fields), "rgb.png")
    return StoredFrame.from_members(frame.key, encoded)


@lru_cache(4)
def _resampling(source: Camera, camera: Camera) -> Resampling:
    return Resampling(source, camera, np.eye(4))


def _visible_masks(
    instances: list[Instance], silhouettes: list[Silhouette], labelled: Array, resampling: Resampling
) -> list[Mask]:
    """The nearest model shows at each pixel, unless the source says that something without a label hides it."""
    shape = resampling.covered.shape
    nearest = np.zeros(shape, np.float32)
    owners = np.full(shape, -1)
    for instance, silhouette in zip(instances, silhouettes, strict=True):
        window = box_slices(silhouette.box)
        nearer = silhouette.inverse_depth > nearest[window]
        nearest[window][nearer] = silhouette.inverse_depth[nearer]
        owners[window][nearer] = instance.index
    masks = []
    for instance in instances:
        shown = (owners == instance.index) & resampling.covered
        if instance.amodal.count:
            shown[shown] = labelled[_nearest_in(instance.amodal, shown, resampling)]
        masks.append(Mask.from_array(shown))
    return masks


def _draw_depth(
    depth: Depth, instance: Instance, silhouette: Silhouette, visible: Mask, resampling: Resampling
) -> None:
    """Give an instance its model's depth, with whatever error and holes the source has at the nearest pixel."""
    frame = instance.frame
    assert frame.exact_depth is not None
    step = frame.stored.depth_scale * MM
    model = np.zeros_like(depth)
    inverse = silhouette.inverse_depth
    np.divide(1, inverse, out=model[box_slices(silhouette.box)], where=inverse > 0)
    shown = visible.as_array()
    # Beside an occluder's edge, the nearest pixel may show what lies behind the instance.
    depth[(model > 0) & (depth > model) & ~shown] = 0
    errors = np.zeros(visible.count, np.float32)
    drawn = instance.visible.as_array() & np.isfinite(frame.drawn_depth)
    if drawn.any():
        pixels = _nearest_in(Mask.from_array(drawn), shown, resampling)
        measured = frame.exact_depth[pixels]
        errors = measured - frame.drawn_depth[pixels]
        errors[np.abs(errors) < step] = 0  # It is only rounding.
        errors[measured == 0] = -np.inf
    depth[shown] = np.maximum(model[shown] + errors, 0)


def _nearest_in(mask: Mask, wanted: Array, resampling: Resampling) -> tuple[Array, Array]:
    """For each wanted pixel of the new camera, the nearest pixel of a mask of the source."""
    rows, columns = ndimage.distance_transform_edt(~mask.crop, return_distances=False, return_indices=True)
    v, u = resampling.sources
    within = (v[wanted] - mask.y0).clip(0, len(rows) - 1), (u[wanted] - mask.x0).clip(0, rows.shape[1] - 1)
    return rows[within] + mask.y0, columns[within] + mask.x0


def _filled(depth: Depth, kept: Array) -> Depth:
    """The depth, in which each pixel that is not kept takes the value of the nearest one that is."""
    if not kept.any():
        return np.zeros_like(depth)
    return np.asarray(depth[tuple(ndimage.distance_transform_edt(~kept, return_distances=False, return_indices=True))])


def _meta(stored: StoredFrame, instances: list[Instance]) -> dict[str, object]:
    """A believed calibration is of the lens, and does not carry over."""
    meta = {key: value for key, value in stored.meta.items() if key != "believed"}
    if meta.get("instances"):
        meta["instances"] = [meta["instances"][each.index] for each in instances]
    return meta
