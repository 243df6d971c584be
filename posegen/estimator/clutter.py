"""Busy backgrounds and occluders for training. Real tables hold far more edges, print and colours than rendered ones.

It is a canvas on which random shapes keep falling, with sizes in the proportions that photographs have.
"""

import math
import string
from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from posegen.estimator.crops import SIDE
from posegen.estimator.decoys import draw_decoy
from posegen.estimator.patches import Example
from posegen.geometry.arrays import Array, Image

_SIDE = 768
_RADII = (5, 70)
_FIRST_SHAPES = 2500
_DECOYS = 400
_OWN_COLOURS = 0.4  # the share of shapes in an object's colour, so that colour alone names no object
_OWN_DECOYS = 0.6  # the same share of decoys
_LETTERS = list(string.ascii_letters + string.digits)


class Clutter:
    """The canvas, and the latest decoys."""

    def __init__(self, palette: Array, rng: np.random.Generator) -> None:
        """`palette` is (N, 3): colours that the objects have."""
        self._canvas = np.full((_SIDE, _SIDE, 3), 110, np.uint8)
        self.add_shapes(_FIRST_SHAPES, palette, rng)
        self._decoys = deque[Image](maxlen=_DECOYS)
        self.add_decoy([], palette, rng)

    def add_decoy(self, examples: Sequence[Example], palette: Array, rng: np.random.Generator) -> None:
        """Make a decoy, perhaps of these examples, and lay it on the canvas too."""
        first = palette[rng.integers(len(palette))] if rng.random() < _OWN_DECOYS else _any_colour(rng)
        self._decoys.append(draw_decoy(examples, np.array([first, _any_colour(rng), _any_colour(rng)]), rng))
        side = int(rng.integers(30, 120))
        x, y = rng.integers(_SIDE - side, size=2)
        under = self._canvas[y : y + side, x : x + side]
        under[:] = self.decoy(under, np.full(2, side / 2), side, rng)[0]

    def decoy(
        self, rgb: Image, centre: Array, size: float, rng: np.random.Generator, kept: Array | None = None
    ) -> tuple[Image, Array]:
        """Lay a decoy over all but the `kept` pixels. Also returns which are covered."""
        decoy = self._decoys[rng.integers(len(self._decoys))]
        A = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), rng.uniform(0, 360), size / SIDE)
        A[:, 2] += centre - SIDE / 2
        cover = cv2.warpAffine(decoy[..., 3], A, rgb.shape[1::-1]) / np.float32(255)
        if kept is not None:
            cover[kept] = 0
        return _blend(cv2.warpAffine(decoy[..., :3], A, rgb.shape[1::-1]), rgb, cover), cover > 0.5

    def add_shapes(self, count: int, palette: Array, rng: np.random.Generator) -> None:
        for _ in range(count):
            radius = round(1 / rng.uniform(1 / _RADII[1], 1 / _RADII[0]) * rng.uniform(1, 2))
            side = 2 * radius
            x, y = rng.integers(_SIDE - side, size=2)
            under = self._canvas[y : y + side, x : x + side]
            colour = palette[rng.integers(len(palette))] if rng.random() < _OWN_COLOURS else _any_colour(rng)
            under[:] = _blend(_shaded(colour, side, rng), under, _shape(side, side, rng))

    def behind(self, rgb: Image, kept: Array, rng: np.random.Generator) -> Image:
        """Replace all but the `kept` pixels, whose light then has nothing to do with the background's."""
        gain = math.exp(rng.normal(-0.1, 0.2))
        return _blend(cv2.convertScaleAbs(rgb, alpha=gain), self._part(rgb.shape, rng), kept.astype(np.float32))

    def before(self, rgb: Image, rng: np.random.Generator) -> tuple[Image, Array]:
        """Cover the image with a decoy or a few shapes, off its middle. Also returns which pixels are covered."""
        height, width = rgb.shape[:2]
        angle = rng.uniform(0, math.tau)
        place = rng.uniform(0.15, 0.45) * np.array([math.cos(angle), math.sin(angle)])
        if rng.random() < 0.5:
            return self.decoy(rgb, (0.5 + place) * (width, height), rng.uniform(0.5, 1.1) * min(width, height), rng)
        cover = np.zeros((height, width), np.float32)
        for _ in range(rng.integers(1, 4)):
            A = np.column_stack([np.eye(2), (place + rng.normal(0, 0.1, 2)) * (width, height)])
            cover = np.maximum(cover, cv2.warpAffine(_shape(width, height, rng), A, (width, height)))
        return _blend(self._part(rgb.shape, rng, zoom=rng.uniform(1.5, 5)), rgb, cover), cover > 0.5

    def _part(self, shape: tuple[int, ...], rng: np.random.Generator, zoom: float = 1) -> Image:
        height, width = shape[:2]
        span = np.ceil(np.array([width, height]) * rng.uniform(0.5, 1.6) / zoom).astype(int)
        x, y = rng.integers(_SIDE - span)
        return np.asarray(cv2.resize(self._canvas[y : y + span[1], x : x + span[0]], (width, height)))


def _any_colour(rng: np.random.Generator) -> Array:
    """Most things are dull, and a few are vivid."""
    return np.asarray(255 * rng.random() ** 1.3 * (1 - rng.random() ** 1.5 * rng.random(3) ** 0.5))


def _shaded(colour: Array, side: int, rng: np.random.Generator) -> Image:
    """A square of one colour, under uneven light and perhaps with a grain."""
    knots = rng.integers(2, 5, 2) if rng.random() < 0.7 else rng.integers(2, side, 2)
    light = np.exp(rng.normal(0, rng.uniform(0.05, 0.4), (*knots, 1)))
    return np.asarray(cv2.resize((light * colour).clip(0, 255).astype(np.uint8), (side, side)))


def _shape(width: int, height: int, rng: np.random.Generator) -> Array:
    """The coverage of a random ellipse, bar, polygon, ring or word."""
    mask = np.zeros((height, width), np.uint8)
    radius = min(width, height) / 2
    turned_box = (width / 2, height / 2), (1.9 * radius, 1.9 * radius * rng.uniform(0.1, 1)), rng.uniform(0, 180)
    kind = rng.random()
    if kind < 0.3:
        cv2.ellipse(mask, turned_box, 255, cv2.FILLED)
    elif kind < 0.55:
        corners = 0.7 * cv2.boxPoints(turned_box) + 0.3 * np.array(turned_box[0])
        cv2.fillPoly(mask, [corners.astype(np.int32)], 255)
    elif kind < 0.8:
        cv2.fillPoly(mask, [rng.integers((width, height), size=(rng.integers(3, 7), 2))], 255)
    elif kind < 0.9:
        cv2.ellipse(mask, turned_box, 255, round(rng.uniform(1, 1 + radius / 6)))
    else:
        word = "".join(rng.choice(_LETTERS, 6))
        cv2.putText(mask, word, (0, height // 2), cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.3, 0.4 + radius / 50), 255)
    return np.asarray(mask / np.float32(255))


def _blend(front: Image, back: Image, cover: Array) -> Image:
    """The edge is softened, as a camera's is."""
    cover = cv2.GaussianBlur(cover, (3, 3), 0.5)
    return np.asarray(cv2.blendLinear(front, back, cover, 1 - cover))
