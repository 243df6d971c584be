"""Works on what camera rays meet, before light is traced: which pixels need more paths, and which light fits each."""

import itertools
import math

import numpy as np

from posegen.geometry.arrays import Array
from posegen.runtime.jit import kernel

# The columns of a guide. Albedo, normal and plain shading take three each.
ALBEDO, NORMAL, DISTANCE, BODY, KIND, SHADING = 0, 3, 6, 7, 8, 9
MATT, SHINY, CLEAR = range(3)
FLOOR, WALLS, FIRST_BODY = range(3)  # the numbers of bodies

_TAPS = np.array(sorted(itertools.product(range(-1, 3), repeat=2), key=lambda tap: math.dist(tap, (0.5, 0.5))))
_ENOUGH_LIKENESS = 0.5


@kernel
def paths_needed(guides: Array, by_kind: Array, on_edge: int) -> Array:
    """A pixel gets the paths that its material needs, and more at an outline, a crease or a step in shading."""
    height, width = guides.shape[:2]
    counts = np.empty((height, width), np.uint32)
    for y in range(height):
        for x in range(width):
            counts[y, x] = by_kind[np.uint32(guides[y, x, KIND])]
            for v, u in ((y, max(x - 1, 0)), (max(y - 1, 0), x)):
                is_edge = guides[y, x, BODY] != guides[v, u, BODY]
                here, there = guides[y, x, SHADING + 1], guides[v, u, SHADING + 1]
                is_edge |= abs(here - there) > 0.3 * (here + there) + 0.02
                if guides[y, x, BODY] >= FIRST_BODY:
                    cosine = step = 0.0
                    for axis in range(3):
                        cosine += guides[y, x, NORMAL + axis] * guides[v, u, NORMAL + axis]
                        step += abs(guides[y, x, ALBEDO + axis] - guides[v, u, ALBEDO + axis])
                    jump = abs(guides[y, x, DISTANCE] / guides[v, u, DISTANCE] - 1)
                    is_edge |= cosine < 0.9 or jump > 0.01 or step > 0.3
                if is_edge:
                    most = max(on_edge, by_kind[np.uint32(max(guides[y, x, KIND], guides[v, u, KIND]))])
                    counts[y, x] = max(counts[y, x], most)
                    counts[v, u] = max(counts[v, u], most)
    return counts


@kernel
def lit(guides: Array, pixels: Array, shape: tuple[int, int], small_guides: Array, small_light: Array) -> Array:
    """The shading of each guide, which lies in a pixel of a picture of this shape, times a smaller one's light.

    That is interpolated between those of its pixels that show the same body, facing the same way.
    """
    rows, columns = small_light.shape[:2]
    light = np.empty((len(pixels), 3), np.float32)
    for i in range(len(pixels)):
        row, column = divmod(np.uint32(pixels[i]), np.uint32(shape[1]))
        u = min(max((column + 0.5) * (columns / shape[1]) - 0.5, 0.0), columns - 1.001)
        v = min(max((row + 0.5) * (rows / shape[0]) - 0.5, 0.0), rows - 1.001)
        red = green = blue = total = 0.0
        # Where the four nearest show something else, as they may at an outline, the twelve around them are asked too.
        for tap in range(len(_TAPS)):
            if tap == 4 and total > _ENOUGH_LIKENESS:
                break
            x = np.uint32(min(max(int(u) + _TAPS[tap, 0], 0), columns - 1))
            y = np.uint32(min(max(int(v) + _TAPS[tap, 1], 0), rows - 1))
            cosine = 0.0
            for axis in range(3):
                cosine += guides[i, NORMAL + axis] * small_guides[y, x, NORMAL + axis]
            likeness = max(cosine, 0.0) ** 4 + 1e-2 if guides[i, BODY] == small_guides[y, x, BODY] else 1e-5
            weight = likeness * ((1.01 - abs(u - x)) * (1.01 - abs(v - y)) if tap < 4 else 0.05)
            red += weight * small_light[y, x, 0]
            green += weight * small_light[y, x, 1]
            blue += weight * small_light[y, x, 2]
            total += weight
        light[i, 0] = red / total * guides[i, SHADING]
        light[i, 1] = green / total * guides[i, SHADING + 1]
        light[i, 2] = blue / total * guides[i, SHADING + 2]
    return light
