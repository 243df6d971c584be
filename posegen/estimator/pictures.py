"""A frame as the detector's training keeps it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from posegen.data.frame import Frame
from posegen.estimator.patches import convex_outline, is_usable
from posegen.estimator.pyramid import LARGEST, BoxSizes
from posegen.geometry.arrays import Array, Image, Pixels


@dataclass(frozen=True)
class Shown:
    """An instance of which a picture shows something."""

    obj_id: int
    outline: Pixels  # the convex hull of its whole silhouette
    area: float  # of that silhouette
    usable: bool

    @property
    def size(self) -> float:
        return float(np.ptp(self.outline, axis=0).max() + 1)


@dataclass(frozen=True)
class Picture:
    """The colour image with square pixels, no larger than its smallest instance needs."""

    rgb: Image
    owners: Array  # for each pixel, 1 + the place in `shown` of its instance, or 0
    shown: list[Shown]

    @classmethod
    def of(cls, frame: Frame) -> Self:
        instances = [instance for instance in frame.instances if instance.visible.count and instance.amodal.count]
        owners = np.zeros(frame.rgb.shape[:2], np.uint8 if len(instances) < 256 else np.uint16)
        for number, instance in enumerate(instances, 1):
            owners[instance.visible.slices][instance.visible.crop] = number
        smallest = min((max(instance.amodal.crop.shape) for instance in instances), default=len(owners) / 4)
        shape = np.array([frame.camera.width, frame.camera.height * frame.camera.pixel_aspect])
        size = np.ceil(shape * min(LARGEST / smallest, 1) - 0.5).astype(int)
        scale = size / owners.shape[::-1]
        shown = []
        for instance in instances:
            mask = instance.amodal
            outline = (convex_outline(mask.crop.astype(np.uint8)) + mask.box[:2] + 0.5) * scale - 0.5
            shown.append(Shown(instance.obj_id, outline, mask.count * scale.prod(), is_usable(instance)))
        rgb = cv2.resize(frame.rgb, size, interpolation=cv2.INTER_AREA)
        return cls(rgb, cv2.resize(owners, size, interpolation=cv2.INTER_NEAREST_EXACT), shown)

    @property
    def nbytes(self) -> int:
        return self.rgb.nbytes + self.owners.nbytes


def usual_sizes(pictures: Iterable[Picture]) -> dict[int, BoxSizes]:
    """For each object, the size that nine in ten of its boxes reach."""
    sizes: dict[int, list[float]] = {}
    for picture in pictures:
        for shown in picture.shown:
            if shown.usable:
                sizes.setdefault(shown.obj_id, []).append(shown.size / math.sqrt(picture.owners.size))
    return {obj_id: BoxSizes(float(np.quantile(own, 0.1))) for obj_id, own in sizes.items()}
