"""Cuts each instance out of its frame once, with its labels, and draws training examples from the cutting."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from posegen.data.frame import Frame
from posegen.data.instance import Instance
from posegen.estimator import crops
from posegen.estimator.crops import CELLS, SIDE, NetworkInput
from posegen.geometry import raster
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera, intrinsics, scale_intrinsics
from posegen.geometry.masks import box_slices, intersection, union
from posegen.geometry.transforms import invert

_MIN_VISIBILITY, _MIN_PIXELS = 0.1, 40
_CONTEXT = 0.45  # of the object's longer side, kept around it
_LONGEST = 1.6 * SIDE  # of an object in a patch
_TURN = math.radians(25)


@dataclass(frozen=True)
class Example:
    crop: NetworkInput
    obj_id: int
    points: Array  # (cells, 3): the model's point, in radii from its centre
    state: Array  # (cells,): 0 off the object, -1 on it but hidden, 1 visible


@dataclass(frozen=True)
class Patch:
    obj_id: int
    rgb: Array
    depth: Array | None
    K: Array
    to_model: Array  # from the camera's frame, in radii from the model's centre
    inverse_depth: Array  # of the model: negative where it is hidden, 0 off it
    origin: Array  # the pixel at which that starts
    whole: Array  # the convex outline of the silhouette
    visible: Array  # and of its visible part

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in (self.rgb, self.depth, self.inverse_depth) if array is not None)

    def draw(self, rng: np.random.Generator) -> Example:
        """Framed as either pass of a prediction would frame it, roughly."""
        turn = rng.uniform(-_TURN, _TURN)
        framed = crops.bounds(self.visible if rng.random() < 0.4 else self.whole, crops.turned(turn))
        A = crops.window(framed, math.exp(rng.normal(0, 0.09)), shift=rng.normal(0, 0.035, 2)) @ crops.turned(turn)
        crop = crops.cut(self.rgb, self.depth, self.K, A, self.visible)
        crop.box[:] += rng.normal(0, 0.05 * rng.random() ** 2, 4)  # as a detector errs
        inverse = crops.nearest(self.inverse_depth, A @ intrinsics(1, 1, *self.origin), CELLS).ravel()
        rays = crops.CELL_CENTRES @ np.linalg.inv(crops.to_pixels(A, CELLS) @ self.K).T
        depth = np.divide(1, np.abs(inverse), out=np.zeros_like(inverse), where=inverse != 0)
        points = (rays * depth[:, None]) @ self.to_model[:3, :3].T + self.to_model[:3, 3]
        return Example(crop, self.obj_id, points * (inverse != 0)[:, None], np.sign(inverse))


def patches(sample: Frame, with_depth: bool) -> list[Patch]:
    usable = [i for i in sample.instances if i.visib_fract >= _MIN_VISIBILITY and i.visible.count >= _MIN_PIXELS]
    return [patch for instance in usable if (patch := _patch(instance, sample.depth if with_depth else None))]


def _patch(instance: Instance, depth: Array | None) -> Patch | None:
    sample, mesh, mask = instance.frame, instance.model.mesh, instance.visible
    height, width = sample.stored.shape
    drawing = raster.draw(mesh, instance.T_cam_obj, Camera(sample.K, width, height))
    own = union(intersection(drawing.box, (0, 0, width, height)), mask.box)
    side = max(own[2] - own[0], own[3] - own[1])
    reach = np.add(own[:2], own[2:]) / 2 + np.array([[-1], [1]]) * side * (0.5 + _CONTEXT)
    box = intersection(tuple(reach.round().astype(int).ravel().tolist()), (0, 0, width, height))
    rgb, K = sample.rgb[box_slices(box)], intrinsics(1, 1, -box[0], -box[1]) @ sample.K
    shown, depth = mask.window(box).view(np.uint8), None if depth is None else depth[box_slices(box)]
    origin = np.subtract((drawing.x0, drawing.y0), box[:2])
    if side > _LONGEST:
        size = np.maximum(np.array(rgb.shape[1::-1]) * _LONGEST / side, 1).round().astype(int)
        K = scale_intrinsics(K, *size / rgb.shape[1::-1])
        rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
        shown = cv2.resize(shown, size, interpolation=cv2.INTER_NEAREST_EXACT)
        depth = None if depth is None else cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
        drawing = raster.draw(mesh, instance.T_cam_obj, Camera(K, *size))
        origin = np.array([drawing.x0, drawing.y0])
    if not drawing.count or not shown.any():
        return None
    inverse = drawing.inverse_depth
    seen = cv2.warpAffine(shown, intrinsics(1, 1, *-origin)[:2], inverse.shape[::-1], flags=cv2.INTER_NEAREST)
    to_model = np.diag([*[1 / mesh.radius] * 3, 1]) @ invert(instance.T_cam_obj)
    to_model[:3, 3] -= mesh.centre / mesh.radius
    return Patch(
        instance.obj_id,
        rgb.copy(),
        None if depth is None else depth.copy(),
        K,
        to_model,
        np.where(seen, inverse, -inverse),
        origin,
        _outline((inverse > 0).view(np.uint8)) + origin,
        _outline(shown),
    )


def _outline(mask: Array) -> Array:
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return np.asarray(cv2.convexHull(np.concatenate(contours))[:, 0], float)
