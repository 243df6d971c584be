"""What the labelled objects of a frame hide of each other."""

import numpy as np

from posegen.geometry.arrays import Array, Box
from posegen.geometry.camera import Camera
from posegen.geometry.masks import box_slices, intersection, window
from posegen.geometry.raster import Drawing


class Occluders:
    """The nearest two of all drawings at each pixel, so that the cost does not grow with the square of their number."""

    def __init__(self, camera: Camera, drawings: dict[int, Drawing]) -> None:
        self._drawings = drawings
        self._nearest = np.zeros((camera.height, camera.width), np.float32)
        self._second = np.zeros_like(self._nearest)
        for drawing in drawings.values():
            box = intersection(drawing.box, (0, 0, camera.width, camera.height))
            drawn = window(drawing.inverse_depth, drawing.x0, drawing.y0, box)
            nearest = self._nearest[box_slices(box)]
            second = self._second[box_slices(box)]
            np.maximum(second, np.minimum(nearest, drawn), out=second)
            np.maximum(nearest, drawn, out=nearest)

    def other_than(self, index: int, box: Box) -> Array:
        """1 / z of the nearest drawing but this one, and 0 where there is none."""
        drawing = self._drawings[index]
        nearest = window(self._nearest, 0, 0, box)
        own = window(drawing.inverse_depth, drawing.x0, drawing.y0, box)
        return np.where(nearest == own, window(self._second, 0, 0, box), nearest)
