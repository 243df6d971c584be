"""Turns a rendered view into a frame with OpenCV poses, masks and BOP's counts."""

from typing import Any

import numpy as np

from posegen.data.silhouette import Silhouette
from posegen.data.stored import StoredFrame
from posegen.formats.depth import quantise
from posegen.generation.scene import Scene, View
from posegen.geometry.arrays import MM, Array
from posegen.geometry.masks import Mask, box_slices, union
from posegen.geometry.transforms import invert, pose, transform
from posegen.runtime.jit import kernel

_FLIP = np.diag([1.0, -1.0, -1.0, 1.0])


def opencv_from_mujoco(T_glcam_world: Array) -> Array:
    """MuJoCo's camera has y up and looks along -z; OpenCV's has y down and looks along +z."""
    return np.asarray(_FLIP @ T_glcam_world)


def camera_pose(view: View) -> Array:
    """T_cam_world."""
    return opencv_from_mujoco(invert(view.T_world_glcam))


def label(
    key: str,
    scene: Scene,
    view: View,
    depth: Array,
    ids: Array,
    depth_scale: float,
    meta: dict[str, Any],
    keep_all: bool,
) -> StoredFrame:
    """Lists each instance whose silhouette reaches the image, hidden or not; with `keep_all`, each one in front."""
    camera, bodies = view.camera, scene.labelled
    shape = camera.height, camera.width
    T_cam_world = camera_pose(view)
    stored_depth = quantise(depth, 1 / (depth_scale * MM))
    boxes = _boxes(ids, len(bodies)).tolist()
    fields: dict[str, list[Any]] = {name: [] for name in ("obj_ids", "poses", "visible_masks", "amodal_masks", "info")}
    instances = []
    for instance_id, body in enumerate(bodies, start=1):
        assert body.model is not None
        T_cam_obj = T_cam_world @ body.T_world_obj
        box = union(boxes[instance_id])
        visible = Mask(shape, box[0], box[1], ids[box_slices(box)] == instance_id)
        as_stored = pose(T_cam_obj[:3, :3], T_cam_obj[:3, 3] / MM * MM)
        drawn = Silhouette.at(body.model.assets.mesh, as_stored, camera, box)
        if not drawn.inverse_depth.size and not (keep_all and transform(T_cam_world, body.centre)[2] > 0):
            continue
        whole = (drawn.inverse_depth > 0) | visible.window(drawn.box)
        amodal = visible if np.count_nonzero(whole) == visible.count else Mask.from_array(whole, *drawn.box[:2], shape)
        info = drawn.info(visible, amodal, stored_depth)
        for values, value in zip(fields.values(), (body.model.obj_id, T_cam_obj, visible, amodal, info), strict=True):
            values.append(value)
        material = body.material
        colour = None if material.colour is None else material.colour.round(4).tolist()
        look = {"colour": colour, "roughness": round(material.roughness, 4), "metallic": round(material.metallic, 4)}
        instances.append({"instance_id": instance_id, "name": body.model.name, "material": look})
    return StoredFrame.from_fields(
        key,
        K=camera.K,
        depth_scale=depth_scale,
        T_cam_world=T_cam_world,
        stored_depth=stored_depth,
        meta={"instances": instances, **meta},
        obj_ids=fields["obj_ids"],
        poses=np.array(fields["poses"]).reshape(-1, 4, 4),
        visible_masks=fields["visible_masks"],
        amodal_masks=fields["amodal_masks"],
        info=fields["info"],
    )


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
