"""The renderers of a frame's colour. Depth and ids always come from the GL passes, whichever is chosen."""

from typing import Protocol

import cv2
import numpy as np

from posegen.generation.rendering.antialiasing import antialias
from posegen.generation.rendering.projection import shifted
from posegen.generation.rendering.renderer import Images, render
from posegen.generation.scene import Scene, View
from posegen.geometry.arrays import Array, Image
from posegen.recipe.schema import Recipe

PLASTIC = 1.324717957244746  # Its inverse powers spread any number of points evenly over a square.


class ColourRenderer(Protocol):
    """Makes the colour that reaches a camera's sensor, which `sensor.develop` then finishes."""

    device: str  # what it runs on, if not the GL driver

    def render(self, scene: Scene, view: View, centres: Images) -> Array:
        """Render a view, as linear float32 RGB or as exposed and encoded RGBX.

        `centres` is what the GL passes have drawn of it, and may be reused.
        """


class Rasteriser:
    """Colour from the GL passes: antialiased at edges, or averaged over the recipe's `samples` in each pixel.

    Its shaders apply the view's gain (exposure and white balance) and the tone curve themselves. So it returns 8-bit
    sRGB, not linear light, and averages its samples in that encoding.
    """

    device = ""

    def __init__(self, recipe: Recipe) -> None:
        self._samples = recipe.samples
        self._antialias = recipe.antialias

    def render(self, scene: Scene, view: View, centres: Images) -> Image:
        """Supersample a view. The drawing through the pixels' centres is one of the samples if their number is odd."""
        if self._samples == 1:
            if self._antialias:
                antialias(centres.rgbx, centres.depth, centres.ids, view.camera, centres.planes)
            return centres.rgbx
        pairs, unpaired = divmod(self._samples, 2)
        total = centres.rgbx.astype(np.uint16) * unpaired
        for pair in range(1, pairs + 1):
            offset = (0.5 + pair / np.array([PLASTIC, PLASTIC**2])) % 1 - 0.5
            for dx, dy in (offset, -offset):  # In opposite pairs, so that the image does not shift.
                total += render(scene, shifted(view, dx, dy)).rgbx
        return np.asarray(cv2.convertScaleAbs(total, alpha=1 / self._samples))
