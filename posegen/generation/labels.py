"""Turns a rendered view into a frame with OpenCV poses, masks and BOP's counts."""

from typing import Any

import numpy as np

from posegen.data.silhouette import Silhouette
from posegen.data.stored import StoredFrame
from posegen.formats.depth import quantise
from posegen.generation.scene import Body, Scene, View
from posegen.geometry.arrays import MM, Array, Depth, Pose
from posegen.geometry.masks import Mask, box_slices, union
from posegen.geometry.transforms import pose, transform
from posegen.runtime.jit import kernel


def label(
    key: str,
    scene: Scene,
    view: View,
    depth: Depth,
    ids: Array,
    depth_scale: float,
    meta: dict[str, Any],
    keep_all: bool,
) -> StoredFrame:
    """Label each instance whose silhouette reaches the image, hidden or not; with `keep_all`, each one in front."""
    camera = view.camera
    shape = camera.height, camera.width
    T_cam_world = view.T_cam_world
    stored_depth = quantise(depth, 1 / (depth_scale * MM))
    boxes = _boxes(ids, len(scene.labelled)).tolist()
    obj_ids = []
    poses = []
    visible_masks = []
    amodal_masks = []
    info = []
    instances = []
    for instance_id, body in enumerate(scene.labelled, start=1):
        assert body.obj is not None
        T_cam_obj = T_cam_world @ body.T_world_obj
        box = union(boxes[instance_id])
        visible = Mask(shape, box[0], box[1], ids[box_slices(box)] == instance_id)
        silhouette = Silhouette.at(body.obj.mesh, _as_stored(T_cam_obj), camera, box)
        if not silhouette.inverse_depth.size and not (keep_all and transform(T_cam_world, body.centre)[2] > 0):
            continue
        amodal = _amodal_mask(silhouette, visible, shape)
        obj_ids.append(body.obj.obj_id)
        poses.append(T_cam_obj)
        visible_masks.append(visible)
        amodal_masks.append(amodal)
        info.append(silhouette.info(visible, amodal, stored_depth))
        instances.append({"instance_id": instance_id, "name": body.obj.name, "material": _material_record(body)})
    return StoredFrame.from_fields(
        key,
        K=camera.K,
        lens=camera.lens,
        depth_scale=depth_scale,
        T_cam_world=T_cam_world,
        stored_depth=stored_depth,
        meta={"instances": instances, **meta},
        obj_ids=obj_ids,
        poses=np.array(poses).reshape(-1, 4, 4),
        visible_masks=visible_masks,
        amodal_masks=amodal_masks,
        info=info,
    )


def _as_stored(T_cam_obj: Pose) -> Pose:
    """The pose as it is read back from millimetres, to the bit."""
    return pose(T_cam_obj[:3, :3], T_cam_obj[:3, 3] / MM * MM)


def _amodal_mask(silhouette: Silhouette, visible: Mask, shape: tuple[int, int]) -> Mask:
    whole = (silhouette.inverse_depth > 0) | visible.window(silhouette.box)
    if np.count_nonzero(whole) == visible.count:
        return visible
    return Mask.from_array(whole, *silhouette.box[:2], shape)


def _material_record(body: Body) -> dict[str, Any]:
    material = body.material
    colour = None if material.base_colour is None else material.base_colour.round(4).tolist()
    record: dict[str, Any]
    record = {"colour": colour, "roughness": round(material.roughness, 4), "metallic": round(material.metallic, 4)}
    if material.transmission:
        record |= {"transmission": round(material.transmission, 4), "ior": round(material.ior, 4)}
    return record if material.name is None else {"name": material.name, **record}


@kernel
def _boxes(ids: Array, count: int) -> Array:
    """The box of each id, in one pass over the image."""
    height, width = ids.shape
    boxes = np.zeros((count + 1, 4), np.int64)
    boxes[:, 0], boxes[:, 1] = width, height
    for y in range(height):
        for start in range(0, width, 32):
            stop, anything = min(start + 32, width), 0
            for x in range(np.uint32(start), np.uint32(stop)):
                anything |= ids[y, x]
            for x in range(start, stop if anything else start):
                i = min(ids[y, x], count)
                boxes[i, 0], boxes[i, 1] = min(boxes[i, 0], x), min(boxes[i, 1], y)
                boxes[i, 2], boxes[i, 3] = max(boxes[i, 2], x + 1), y + 1
    return boxes
