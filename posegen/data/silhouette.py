"""The masks and counts that follow from a model drawn at a label."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from posegen.data.records import InfoRecord
from posegen.data.stored import StoredFrame
from posegen.geometry import lens_raster, raster
from posegen.geometry.arrays import MM, Array, Box, Points, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.masks import Mask, box_slices, intersection, union, window
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import invert, transform

_VISIBILITY_TOLERANCE = 15 * MM  # BOP's


@dataclass(frozen=True)
class Silhouette:
    """A model drawn at a label, within the image."""

    drawing: raster.Drawing
    T_cam_obj: Pose
    camera: Camera
    box: Box  # of the image
    inverse_depth: Array  # 1 / z within the box, and 0 off the model

    @classmethod
    def at(cls, mesh: Mesh, T_cam_obj: Pose, camera: Camera, *boxes: Box) -> Self:
        """Its box holds all of the model that is in the image, and the given ones."""
        drawing = raster.draw(mesh, T_cam_obj, camera)
        box = union(intersection(drawing.box, (0, 0, camera.width, camera.height)), *boxes)
        return cls(drawing, T_cam_obj, camera, box, window(drawing.inverse_depth, drawing.x0, drawing.y0, box))

    def info(self, visible: Mask, amodal: Mask, depth: Array | None) -> InfoRecord:
        """The gt_info record that goes with these masks."""
        valid = amodal.count if depth is None else np.count_nonzero(depth[amodal.slices][amodal.crop])
        outside = self.drawing.count - np.count_nonzero(self.inverse_depth)
        return InfoRecord.from_masks(visible, amodal, int(valid), int(outside), self.drawing.box)

    def amodal_mask(self) -> Mask:
        return self._mask(self.inverse_depth > 0)

    def visible_mask(self, frame: StoredFrame) -> Mask:
        """By BOP's rule: the model lies no more than 15 mm behind the stored depth, or there is none."""
        shown = self.inverse_depth > 0
        if frame.stored_depth is not None:
            depth = frame.stored_depth[box_slices(self.box)] * frame.depth_scale * MM
            shown &= (depth == 0) | ((depth + _VISIBILITY_TOLERANCE) * self.inverse_depth >= 1)
        return self._mask(shown)

    def surface_points(self, within: Mask | None = None) -> tuple[tuple[Array, Array], Points]:
        """The rows and columns of its pixels, and the model's point at each."""
        covered = self.inverse_depth > 0
        if within is not None:
            covered &= within.window(self.box)
        rows, columns = np.nonzero(covered)
        v = rows + self.box[1]
        u = columns + self.box[0]
        if self.camera.lens is None:
            points = self.camera.back_project(u, v, 1 / self.inverse_depth[rows, columns].astype(float))
        else:
            points = self.camera.directions(u, v) * self.distances()[rows, columns, None]
        return (v, u), transform(invert(self.T_cam_obj), points)

    def distances(self) -> Array:
        """How far the model lies along each pixel's ray within the box, or 0. Pixels without depth have it too."""
        lengths = self.camera.ray_lengths(self.box)
        inverse = self.inverse_depth
        if self.camera.lens is not None and (inverse == lens_raster.NO_DEPTH).any():
            x0, y0, cast = lens_raster.cast(self.drawing.points, self.drawing.faces, self.camera, self.box, ranges=True)
            inverse = window(cast, x0, y0, self.box)
            lengths = np.ones_like(lengths)
        return np.asarray(np.divide(lengths, inverse, out=np.zeros_like(lengths), where=inverse > 0))

    def _mask(self, pixels: Array) -> Mask:
        return Mask.from_array(pixels, self.box[0], self.box[1], (self.camera.height, self.camera.width))
