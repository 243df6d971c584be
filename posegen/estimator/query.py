"""One box of one image, whose object's pose is sought."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from posegen.estimator.crops import needs_facing
from posegen.geometry.arrays import Depth, Image, Pixels
from posegen.geometry.camera import Camera
from posegen.geometry.resampling import Resampling

if TYPE_CHECKING:
    from posegen.estimator.checkpoint import TrainedObject

# A pinhole that faces a box spans so many times the box, since most of an object may be hidden.
_VIEW_MARGIN = 4
_VIEW_SIDE = 512  # at most


@dataclass(frozen=True)
class Query:
    """One box of one image. With a lens, the images and camera are those of a pinhole that faces the box."""

    rgb: Image
    depth: Depth | None
    camera: Camera
    obj: "TrainedObject"
    box: Sequence[float]  # in the given image
    resampling: Resampling | None = None  # from the given image

    def facing(self) -> "Query | None":
        """The query as a pinhole with square pixels sees it. There is none of a box beyond a lens's field."""
        if not needs_facing(self.camera):
            return self
        resampling = Resampling.facing(self.camera, _ellipse(self.box), _VIEW_MARGIN, _VIEW_SIDE)
        if resampling is None:
            return None
        depth = None if self.depth is None else resampling.depth(self.depth)
        return Query(resampling.colour(self.rgb), depth, resampling.camera, self.obj, self.box, resampling)

    @property
    def corners(self) -> Pixels:
        """The box's first pixel and its last."""
        if self.resampling is None:
            return _corners(self.box)
        outline = self.outline
        return np.array([outline.min(axis=0), outline.max(axis=0)])

    @property
    def outline(self) -> Pixels:
        """The ellipse within the box, which spans a turned crop much as an object would."""
        ellipse = _ellipse(self.box)
        return ellipse if self.resampling is None else self.resampling.moved(ellipse)


def _corners(box: Sequence[float]) -> Pixels:
    x0, y0, x1, y1 = np.array(box, float).ravel()
    return np.array([[x0, y0], [x1 - 1, y1 - 1]])


def _ellipse(box: Sequence[float]) -> Pixels:
    corners = _corners(box)
    angles = np.arange(16) * math.pi / 8
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.asarray(corners.mean(axis=0) + circle * np.ptp(corners, axis=0) / 2)
