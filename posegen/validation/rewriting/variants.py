"""The ways in which `inject` can damage a frame or a model. `fault_list` has the same ids, with their meanings."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from posegen.data.records import InfoRecord
from posegen.data.stored import StoredFrame
from posegen.errors import InputError
from posegen.geometry.arrays import MM, Array, Image, Pose
from posegen.geometry.camera import intrinsics, scale_intrinsics
from posegen.geometry.masks import Mask
from posegen.geometry.transforms import invert, pose, rotation, unit
from posegen.validation.edits import (
    DEPTH_FIELDS,
    LABEL_FIELDS,
    fields_of,
    flipped,
    with_colour_of,
    with_labels_in_order,
    with_masks,
)
from posegen.validation.rewriting import lens_faults

Value = TypeVar("Value")

_OPENGL_AXES = np.diag([1.0, -1, -1, 1])


@dataclass(frozen=True)
class FaultTarget:
    """A frame to damage, with all that a variant may need. Its methods return a damaged copy."""

    frame: StoredFrame
    previous: Callable[[], StoredFrame]  # reads the frame before it
    obj_ids: list[int]  # of all the dataset's models
    strength: float  # scales the faults that have a size
    rng: np.random.Generator

    def require(self, value: Value | None, what: str) -> Value:
        """Return a field of the frame, or refuse the fault if the frame lacks it."""
        if value is None:
            raise InputError(f"this fault needs {what}, which frame {self.frame.key} lacks. Choose another.")
        return value

    def random_direction(self) -> Array:
        """Draw a unit vector."""
        return unit(self.rng.normal(size=3))

    def change_poses(self, change: Callable[[Pose], Pose]) -> StoredFrame:
        """Change each instance's pose."""
        return self.frame.replace(poses=np.array([change(T) for T in self.frame.poses]).reshape(-1, 4, 4))

    def change_camera_pose(self, change: Callable[[Pose], Pose]) -> StoredFrame:
        """Change the pose of the world in the camera."""
        return self.frame.replace(T_cam_world=change(self.require(self.frame.T_cam_world, "a camera pose")))

    def change_depth(self, change: Callable[[Array], Array]) -> StoredFrame:
        """Change the stored values. The unrounded depth, which would give the fault away, is dropped."""
        values = change(self.require(self.frame.stored_depth, "stored depth").astype(float))
        members = {name: data for name, data in self.frame.members.items() if not name.endswith(".npy")}
        return StoredFrame.from_members(self.frame.key, members, stored_depth=values.astype(np.uint16))

    def change_masks(self, change: Callable[[Array], Array]) -> StoredFrame:
        """Change each mask of both kinds, as a whole image of 0 and 1."""
        if self.frame.visible_masks is None:
            self.require(self.frame.amodal_masks, "visible masks")

        def changed(mask: Mask) -> Mask:
            return Mask.from_array(change(mask.as_array().view(np.uint8)) > 0)

        return with_masks(self.frame, lambda masks: [changed(mask) for mask in masks])

    def change_colour(self, change: Callable[[Image], Image]) -> StoredFrame:
        """Change the colour image."""
        return self.frame.replace(rgb=change(self.require(self.frame.rgb, "rgb")))


@dataclass(frozen=True)
class Variant:
    """One form of a fault: a change of each frame, or a map for each model."""

    frame: Callable[[FaultTarget], StoredFrame | None] = lambda target: target.frame
    model: Callable[[np.random.Generator, float], Array] | None = None  # given the strength


def _of_poses(change: Callable[[Pose], Pose]) -> Variant:
    return Variant(lambda target: target.change_poses(change))


def _of_depth(change: Callable[[Array], Array]) -> Variant:
    return Variant(lambda target: target.change_depth(change))


def _of_masks(change: Callable[[Array], Array]) -> Variant:
    return Variant(lambda target: target.change_masks(change))


def _of_colour(change: Callable[[Image], Image]) -> Variant:
    return Variant(lambda target: target.change_colour(change))


def _scaled_models(factor: float) -> Variant:
    return Variant(model=lambda rng, strength: np.diag([factor, factor, factor, 1]))


def _world_poses(target: FaultTarget) -> StoredFrame:
    return target.change_poses(lambda T: np.linalg.inv(target.require(target.frame.T_cam_world, "T cam world")) @ T)


def _scaled_rotations(target: FaultTarget) -> StoredFrame:
    return target.change_poses(lambda T: _with_scaled_rotation(T, target))


def _with_scaled_rotation(T: Pose, target: FaultTarget) -> Pose:
    return pose(T[:3, :3] * (1 + 0.1 * target.strength), T[:3, 3])


def _warped_colour(target: FaultTarget, shift: float = 0.0, zoom: float = 1.0) -> StoredFrame:
    """Zoom the picture about its centre, and shift it right and down by a share of its width."""
    import cv2

    height, width = target.frame.shape
    x, y = round(shift * width) + (1 - zoom) * (np.array([width, height]) - 1) / 2
    A = intrinsics(zoom, zoom, x, y)[:2]
    return target.change_colour(lambda rgb: cv2.warpAffine(rgb, A, (width, height), borderMode=cv2.BORDER_REFLECT))


def _shifted_poses(target: FaultTarget) -> StoredFrame:
    return target.change_poses(lambda T: pose(t=5 * MM * target.strength * target.random_direction()) @ T)


def _turned_poses(target: FaultTarget) -> StoredFrame:
    angle = math.radians(5 * target.strength)
    return target.change_poses(lambda T: T @ pose(rotation(target.random_direction(), angle)))


def _longer_focal_length(target: FaultTarget) -> StoredFrame:
    factor = 1 + 0.05 * target.strength
    return target.frame.replace(K=target.frame.K @ np.diag([factor, factor, 1]))


def _mirrored_principal_point(target: FaultTarget) -> StoredFrame:
    frame = target.frame
    shift = np.zeros((3, 3))
    shift[1, 2] = frame.shape[0] - 1 - 2 * frame.K[1, 2]
    return frame.replace(K=frame.K + shift)


def _moved_principal_point(target: FaultTarget, dx: float, dy: float) -> StoredFrame:
    return target.frame.replace(K=intrinsics(1, 1, dx, dy) @ target.frame.K)


def _wrong_depth_scale(target: FaultTarget, factor: float) -> StoredFrame:
    depth_scale = target.frame.depth_scale * factor
    return target.change_depth(lambda depth: depth).replace(depth_scale=depth_scale)


def _ray_depth(target: FaultTarget) -> StoredFrame:
    def along_rays(depth: Array) -> Array:
        lengths = np.round(depth * target.frame.camera.ray_lengths())
        return np.where(lengths < 65535, lengths, 0)

    return target.change_depth(along_rays)


def _overflowed(target: FaultTarget, cut: Callable[[Array], Array]) -> StoredFrame:
    """Give the frame a depth_scale so fine that its objects lie past 16 bits, and cut the values to fit."""
    frame = target.frame
    nearest = float(np.abs(frame.poses[:, 2, 3]).min(initial=1e3)) / MM / frame.depth_scale
    factor = math.ceil(1.2 * 65536 / max(nearest, 1))
    new = target.change_depth(lambda depth: cut(depth * factor)).replace(depth_scale=frame.depth_scale / factor)
    if frame.sensor_depth is None:
        return new
    return new.replace(sensor_depth=cut(frame.sensor_depth * float(factor)).astype(np.uint16))  # It shares the scale.


def _rolled_masks(target: FaultTarget) -> StoredFrame:
    return with_masks(target.frame, lambda masks: masks[-1:] + masks[:-1])


def _rolled_labels(target: FaultTarget) -> StoredFrame:
    return with_labels_in_order(target.frame, np.roll(np.arange(len(target.frame.obj_ids)), 1))


def _next_ids(target: FaultTarget) -> StoredFrame:
    obj_ids = target.obj_ids
    if len(obj_ids) < 2:
        raise InputError("this fault needs two models or more. Choose another.")
    following = dict(zip(obj_ids, [*obj_ids[1:], obj_ids[0]], strict=True))
    return target.frame.replace(obj_ids=[following.get(obj_id, obj_id) for obj_id in target.frame.obj_ids])


def _morphed_masks(target: FaultTarget, grow: bool) -> StoredFrame:
    import cv2

    side = 2 * math.ceil(target.strength) + 1
    operation = cv2.dilate if grow else cv2.erode
    return target.change_masks(lambda mask: operation(mask, np.ones((side, side), np.uint8)))


def _shifted_boxes(target: FaultTarget) -> StoredFrame:
    def shifted(record: InfoRecord) -> InfoRecord:
        if record.bbox_visib is None:
            return record
        x, *rest = record.bbox_visib
        return replace(record, bbox_visib=[x + math.ceil(5 * target.strength), *rest])

    return target.frame.replace(info=[shifted(record) for record in target.require(target.frame.info, "info")])


def _raised_counts(target: FaultTarget) -> StoredFrame:
    def raised(record: InfoRecord) -> InfoRecord:
        count = record.px_count_visib
        if not count:
            return record
        return replace(record, px_count_visib=count + math.ceil(0.3 * target.strength * count))

    return target.frame.replace(info=[raised(record) for record in target.require(target.frame.info, "info")])


def _truncated_image(target: FaultTarget) -> StoredFrame:
    frame = target.frame
    members = dict(frame.members)
    if name := frame.depth_member or frame.colour_member:
        members[name] = members[name][: len(members[name]) // 2]
    return StoredFrame.from_members(frame.key, members)


VARIANTS: dict[str, dict[str, Variant]] = {
    "camera-axes": {
        "pose": _of_poses(lambda T: _OPENGL_AXES @ T),
        "rotation": _of_poses(lambda T: pose((_OPENGL_AXES @ T)[:3, :3], T[:3, 3])),
        "translation": _of_poses(lambda T: pose(T[:3, :3], (_OPENGL_AXES @ T)[:3, 3])),
        "x-and-y": _of_poses(lambda T: np.diag([-1.0, -1, 1, 1]) @ T),
    },
    "inverse-pose": {"pose": _of_poses(invert)},
    "transposed-rotation": {"pose": _of_poses(lambda T: pose(T[:3, :3].T, T[:3, 3]))},
    "world-pose": {"pose": Variant(_world_poses)},
    "bad-rotation": {
        "scaled": Variant(_scaled_rotations),
        "mirrored": _of_poses(lambda T: T @ np.diag([-1.0, 1, 1, 1])),
        "nan": _of_poses(lambda T: pose(np.nan, T[:3, 3])),
    },
    "units": {
        "metres": _of_poses(lambda T: pose(T[:3, :3], T[:3, 3] / 1000)),
        "centimetres": _of_poses(lambda T: pose(T[:3, :3], T[:3, 3] / 10)),
        "models-in-metres": _scaled_models(1 / 1000),
        "models-in-inches": _scaled_models(1 / 25.4),
    },
    "model-frame": {
        "origin": Variant(model=lambda rng, strength: pose(t=10 * MM * strength * unit(rng.normal(size=3)))),
        "up-axis": Variant(model=lambda rng, strength: pose(rotation([1, 0, 0], math.pi / 2))),
        "scale": Variant(model=lambda rng, strength: pose(np.eye(3) / (1 + 0.1 * strength))),
    },
    "intrinsics": {
        "focal": Variant(_longer_focal_length),
        "resized": Variant(lambda target: target.frame.replace(K=scale_intrinsics(target.frame.K, 2, 2))),
        "mirrored": Variant(_mirrored_principal_point),
        "centre": Variant(lambda target: _moved_principal_point(target, 8 * target.strength, -5 * target.strength)),
    },
    "distortion": {
        "forgotten": Variant(lambda target: lens_faults.forgotten(target.frame, target.strength)),
        "doubled": Variant(lambda target: lens_faults.doubled(target.frame, target.strength)),
        "twice": Variant(lambda target: lens_faults.twice(target.frame, target.strength)),
        "model": Variant(lambda target: lens_faults.other_model(target.frame)),
    },
    "pixel-centre": {"half": Variant(lambda target: _moved_principal_point(target, 0.5, 0.5))},
    "depth-scale": {
        "tenfold": Variant(lambda target: _wrong_depth_scale(target, 10)),
        "percent": Variant(lambda target: _wrong_depth_scale(target, 1 + 0.02 * target.strength)),
    },
    "ray-depth": {"length": Variant(_ray_depth)},
    "depth-overflow": {
        "wrapped": Variant(lambda target: _overflowed(target, lambda depth: depth % 65536)),
        "saturated": Variant(lambda target: _overflowed(target, lambda depth: np.minimum(depth, 65535))),
        "8-bit": _of_depth(lambda depth: np.minimum(depth, 255)),
    },
    "image-flip": {
        "depth": _of_depth(np.flipud),
        "masks": _of_masks(np.flipud),
        "both-mirrored": Variant(lambda target: flipped(target.change_masks(np.fliplr), DEPTH_FIELDS, (1,))),
    },
    "instance-order": {"masks": Variant(_rolled_masks), "labels": Variant(_rolled_labels)},
    "wrong-object": {"next-id": Variant(_next_ids)},
    "stale-frame": {
        "previous": Variant(lambda target: target.frame.replace(**fields_of(target.previous(), LABEL_FIELDS)))
    },
    "colour": {
        "flipped": _of_colour(np.flipud),
        "blank": _of_colour(np.zeros_like),
        "previous": Variant(lambda target: with_colour_of(target.frame, target.previous())),
        "noise": Variant(
            lambda target: target.change_colour(lambda rgb: target.rng.integers(0, 256, rgb.shape, np.uint8))
        ),
        "shifted": Variant(lambda target: _warped_colour(target, shift=0.02 * target.strength)),
        "zoomed": Variant(lambda target: _warped_colour(target, zoom=1 + 0.1 * target.strength)),
        "red-blue": _of_colour(lambda rgb: rgb[..., ::-1].copy()),
    },
    "camera-pose": {
        "inverse": Variant(lambda target: target.change_camera_pose(invert)),
        "scaled": Variant(lambda target: target.change_camera_pose(lambda T: _with_scaled_rotation(T, target))),
        "shift": Variant(
            lambda target: target.change_camera_pose(
                lambda T: pose(t=100 * MM * target.strength * target.random_direction()) @ T
            )
        ),
    },
    "mask": {
        "eroded": Variant(lambda target: _morphed_masks(target, grow=False)),
        "dilated": Variant(lambda target: _morphed_masks(target, grow=True)),
        "blank": _of_masks(np.zeros_like),
    },
    "metadata": {"boxes": Variant(_shifted_boxes), "counts": Variant(_raised_counts)},
    "pose-error": {"shift": Variant(_shifted_poses), "turn": Variant(_turned_poses)},
    "corrupt": {"image": Variant(_truncated_image)},
}
