"""Cuts each instance out of its frame once, with its labels, and draws training examples from that patch."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from posegen.data.frame import Frame
from posegen.data.instance import Instance
from posegen.estimator import crops
from posegen.estimator.crops import CELLS, SIDE, NetworkInput
from posegen.geometry import raster
from posegen.geometry.arrays import Array, Box, Depth, Image, Pixels, Points, Pose
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.masks import Mask, box_slices, intersection, union
from posegen.geometry.resampling import Resampling
from posegen.geometry.transforms import invert, unit

_MIN_VISIBILITY = 0.1
_MIN_PIXELS = 40
_CONTEXT = 0.45  # of the object's longer side, kept around it
_LONGEST = 1.6 * SIDE  # of an object in a patch
_VIEW_SIDE = 4 * SIDE  # at most, of a pinhole that faces an instance


@dataclass(frozen=True)
class Example:
    """A crop, and the targets for each cell of the network's output."""

    crop: NetworkInput
    obj_id: int
    points: Points  # (cells, 3): the model's point, in radii from its centre
    relief: Array  # (cells,): how far that lies behind the centre, as the camera sees it
    visibility: Array  # (cells,): 0 off the object, -1 on it but hidden, 1 visible
    silhouette: Array  # (SIDE, SIDE): the same for each pixel


@dataclass(frozen=True)
class Patch:
    """The part of a frame about one instance, shrunk if that is larger than a crop needs."""

    obj_id: int
    rgb: Image
    depth: Depth | None
    camera: Camera
    to_model: Array  # from the camera's frame, in radii from the model's centre
    inverse_depth: Array  # of the model: negative where it is hidden, 0 off it
    origin: Pixels  # at which `inverse_depth` starts
    amodal_outline: Pixels  # the convex hull of the silhouette
    visible_outline: Pixels  # and of its visible part

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.rgb, self.depth, self.inverse_depth) if array is not None)

    @property
    def colour(self) -> Array:
        """That of one of the object's visible pixels."""
        rows, columns = np.nonzero(self.inverse_depth > 0)
        if not len(rows):
            return np.zeros(3)
        x, y = np.add(self.origin, (columns[len(rows) // 2], rows[len(rows) // 2]))
        return np.asarray(self.rgb[y, x])

    def draw(self, rng: np.random.Generator) -> Example:
        """Draw a random crop, framed roughly as either pass of a prediction would frame it."""
        angle = rng.uniform(-crops.MAX_TURN, crops.MAX_TURN)
        outline = self.visible_outline if rng.random() < 0.2 else self.amodal_outline
        looseness = 1.8 if rng.random() < 0.25 else 1.0
        zoom = math.exp(rng.normal(0, 0.09 * looseness))
        return self.example(crops.rotated_window(outline, angle, zoom, shift=rng.normal(0, 0.035 * looseness, 2)))

    def example(self, A: Array) -> Example:
        """Cut one crop, and find its targets."""
        crop = crops.cut(self.rgb, self.depth, self.camera, A, self.visible_outline)
        from_drawing = A @ intrinsics(1, 1, *self.origin)
        inverse = crops.warp_nearest(self.inverse_depth, from_drawing, CELLS).ravel()
        silhouette = np.sign(crops.warp_nearest(self.inverse_depth, from_drawing, SIDE))
        on_object = inverse != 0
        depth = np.divide(1, np.abs(inverse), out=np.zeros_like(inverse), where=on_object)
        u, v = crops.cell_pixels(A).T
        points = self.camera.back_project(u, v, depth) @ self.to_model[:3, :3].T + self.to_model[:3, 3]
        points *= on_object[:, None]
        relief = points @ -unit(self.to_model[:3, 3])
        return Example(crop, self.obj_id, points, relief, np.sign(inverse), silhouette)


class _View(NamedTuple):
    """An instance in a pinhole's images."""

    rgb: Image
    depth: Depth | None
    visible: Mask
    camera: Camera
    T_cam_obj: Pose


def cut_patches(frame: Frame, with_depth: bool) -> list[Patch]:
    """Cut a patch for each instance that shows enough to train on."""
    patches = []
    for instance in frame.instances:
        if is_usable(instance):
            view = _pinhole_view(instance, frame.depth if with_depth else None)
            patch = view and _cut_patch(instance, view)
            if patch is not None:
                patches.append(patch)
    return patches


def is_usable(instance: Instance) -> bool:
    """Whether it shows enough to train on."""
    return instance.visib_fract >= _MIN_VISIBILITY and instance.visible.count >= _MIN_PIXELS


def _pinhole_view(instance: Instance, depth: Depth | None) -> _View | None:
    """The instance's own frame, or a pinhole that faces it."""
    frame = instance.frame
    if not crops.needs_facing(frame.camera):
        return _View(frame.rgb, depth, instance.visible, frame.camera, instance.T_cam_obj)
    mask = instance.amodal if instance.amodal.count else instance.visible
    outline = convex_outline(mask.crop.astype(np.uint8)) + mask.box[:2]
    resampling = Resampling.facing(frame.camera, outline, 1 + 2 * _CONTEXT, _VIEW_SIDE)
    if resampling is None:
        return None
    visible = Mask.from_array(resampling.nearest(instance.mask_visib))
    if not visible.count:
        return None
    if depth is not None:
        depth = resampling.depth(depth)
    T_cam_obj = resampling.T_new_source @ instance.T_cam_obj
    return _View(resampling.colour(frame.rgb), depth, visible, resampling.camera, T_cam_obj)


def _cut_patch(instance: Instance, view: _View) -> Patch | None:
    mesh = instance.model.mesh
    depth = view.depth
    drawing = raster.draw(mesh, view.T_cam_obj, view.camera)
    image_box = (0, 0, view.camera.width, view.camera.height)
    object_box = union(intersection(drawing.box, image_box), view.visible.box)
    box = intersection(_with_context(object_box), image_box)

    rgb = view.rgb[box_slices(box)]
    visible = view.visible.window(box).view(np.uint8)
    if depth is not None:
        depth = depth[box_slices(box)]
    camera = view.camera.warped(intrinsics(1, 1, -box[0], -box[1]), rgb.shape[1], rgb.shape[0])
    origin = np.subtract((drawing.x0, drawing.y0), box[:2])

    side = _longer_side(object_box)
    if side > _LONGEST:
        size = [max(round(length * _LONGEST / side), 1) for length in (camera.width, camera.height)]
        camera = camera.resized(*size)
        rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
        visible = cv2.resize(visible, size, interpolation=cv2.INTER_NEAREST_EXACT)
        if depth is not None:
            depth = cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
        drawing = raster.draw(mesh, view.T_cam_obj, camera)
        origin = np.array([drawing.x0, drawing.y0])
    if not drawing.count or not visible.any():
        return None

    inverse = drawing.inverse_depth
    to_drawing = intrinsics(1, 1, *-origin)[:2]
    visible_in_drawing = cv2.warpAffine(visible, to_drawing, inverse.shape[::-1], flags=cv2.INTER_NEAREST)
    scale = 1 / mesh.radius
    to_model = np.diag([scale, scale, scale, 1]) @ invert(view.T_cam_obj)
    to_model[:3, 3] -= mesh.centre / mesh.radius
    return Patch(
        obj_id=instance.obj_id,
        rgb=rgb.copy(),
        depth=None if depth is None else depth.copy(),
        camera=camera,
        to_model=to_model,
        inverse_depth=np.where(visible_in_drawing, inverse, -inverse),
        origin=origin,
        amodal_outline=convex_outline((inverse > 0).view(np.uint8)) + origin,
        visible_outline=convex_outline(visible),
    )


def _longer_side(box: Box) -> int:
    return max(box[2] - box[0], box[3] - box[1])


def _with_context(box: Box) -> Box:
    """The square about a box, with room for shifted and turned crops."""
    x = (box[0] + box[2]) / 2
    y = (box[1] + box[3]) / 2
    half = _longer_side(box) * (0.5 + _CONTEXT)
    return round(x - half), round(y - half), round(x + half), round(y + half)


def convex_outline(mask: Array) -> Pixels:
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return np.asarray(cv2.convexHull(np.concatenate(contours))[:, 0], float)
