"""An instance's visibility and true boxes, from the best that its dataset holds: masks, gt_info, depth or poses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posegen.data.instance import Instance
from posegen.geometry.arrays import Array
from posegen.geometry.masks import Mask, box_slices


@dataclass(frozen=True)
class GroundTruth:
    """What AP needs of an instance. Boxes are COCO's: x, y, width and height of a mask's pixels in the image."""

    instance: Instance

    @property
    def visibility(self) -> float:
        """The share of its silhouette that shows."""
        instance = self.instance
        if self._listed("visib_fract") is not None or self._has_occlusion:
            return instance.visib_fract
        return instance.visib_fract * self._visible.count / max(instance.amodal.count, 1)

    @property
    def visible_box(self) -> Array | None:
        """The box around what shows, if anything does."""
        if not self.instance.frame.stored.visible_masks and (listed := self._listed_box("bbox_visib")) is not None:
            return listed if (listed[2:] > 0).all() else None
        return _box(self._visible)

    @property
    def amodal_box(self) -> Array | None:
        """The box around its silhouette within the image, hidden parts too."""
        stored = self.instance.frame.stored
        if not stored.amodal_masks and (listed := self._listed_box("bbox_obj")) is not None:
            # gt_info's box goes on beyond the image. Clipping it would leave it wider than the part that is inside.
            is_inside = (listed[:2] >= 0).all() and (listed[:2] + listed[2:] <= stored.shape[::-1]).all()
            if is_inside:
                return listed
        return _box(self.instance.amodal)

    @property
    def _has_occlusion(self) -> bool:
        """Whether the dataset's images show what is hidden."""
        stored = self.instance.frame.stored
        return bool(stored.visible_masks or stored.depth_member)

    @cached_property
    def _visible(self) -> Mask:
        """With neither masks nor depth, only the other labelled models are known to hide it."""
        instance = self.instance
        if self._has_occlusion:
            return instance.visible
        silhouette = instance.silhouette
        distances = silhouette.distances()
        in_front = (distances > 0) & (distances <= instance.frame.drawn_distances[box_slices(silhouette.box)])
        return Mask.from_array(in_front, *silhouette.box[:2], instance.frame.stored.shape)

    def _listed(self, key: str) -> object:
        """A value of the dataset's own gt_info, or None."""
        records = self.instance.frame.stored.info
        return getattr(self.instance.entry_in(records), key) if records else None

    def _listed_box(self, key: str) -> Array | None:
        """In gt_info, one pixel has the width 0."""
        box = self._listed(key)
        return None if box is None else np.array(box, float) + np.array([0, 0, 1, 1])


def _box(mask: Mask) -> Array | None:
    height, width = mask.crop.shape
    return np.array([mask.x0, mask.y0, width, height], float) if mask.count else None
