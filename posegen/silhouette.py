"""The masks and counts that follow from a model drawn at a label."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from posegen import raster
from posegen.formats.frame import Frame
from posegen.formats.masks import Mask, box_slices, intersection, union, window
from posegen.formats.records import InfoRecord
from posegen.geometry import MM, Array, Box, Camera, back_project, invert, transform
from posegen.mesh import Mesh


@dataclass(frozen=True)
class Drawn:
    """A model drawn at a label, within the image."""

    drawing: raster.Drawing
    box: Box  # of the image
    silhouette: Array  # 1 / z within the box, and 0 off the model

    @classmethod
    def at(cls, mesh: Mesh, T_cam_obj: Array, camera: Camera, *boxes: Box) -> Self:
        """Its box holds all of the model that is in the image, and the given ones."""
        drawing = raster.draw(mesh, T_cam_obj, camera)
        box = union(intersection(drawing.box, (0, 0, camera.width, camera.height)), *boxes)
        return cls(drawing, box, window(drawing.inverse_depth, drawing.x0, drawing.y0, box))

    def info(self, visible: Mask, amodal: Mask, depth: Array | None) -> InfoRecord:
        """The gt_info record that goes with these masks."""
        valid = amodal.count if depth is None else np.count_nonzero(depth[amodal.slices][amodal.crop])
        outside = self.drawing.count - np.count_nonzero(self.silhouette)
        return InfoRecord.from_masks(visible, amodal, int(valid), int(outside), self.drawing.box)

    def visible_mask(self, frame: Frame) -> Mask:
        """By BOP's rule: the model lies no more than 15 mm behind the stored depth, or there is none."""
        shown = self.silhouette > 0
        if frame.stored_depth is not None:
            depth = frame.stored_depth[box_slices(self.box)] * frame.depth_scale * MM
            shown &= (depth == 0) | ((depth + 15 * MM) * self.silhouette >= 1)
        return Mask.from_array(shown, self.box[0], self.box[1], frame.shape)

    def surface_points(
        self, T_cam_obj: Array, K: Array, within: Mask | None = None
    ) -> tuple[tuple[Array, Array], Array]:
        """The rows and columns of its pixels, and the model's point at each."""
        covered = self.silhouette > 0
        if within is not None:
            covered &= within.window(self.box)
        rows, columns = np.nonzero(covered)
        depth = 1 / self.silhouette[rows, columns].astype(float)
        pixels = rows + self.box[1], columns + self.box[0]
        return pixels, transform(invert(T_cam_obj), back_project(pixels[1], pixels[0], depth, K))

    def drawn_mask(self, shape: tuple[int, int]) -> Mask:
        return Mask.from_array(self.silhouette > 0, self.box[0], self.box[1], shape)
