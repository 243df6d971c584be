"""Compares one instance's drawing with its masks and depth, pixel by pixel.

`compare` judges each pixel by the ray through its centre. `reconsider` tests the few that fail again, over
every ray within a small distance of it.
"""

import math

import numpy as np

from posegen.geometry.arrays import Array
from posegen.runtime.jit import kernel

# What can be wrong with a pixel, as bits.
OFF_MODEL = 1  # in the visible mask, but not on the model
WRONG_DEPTH = 2  # its depth contradicts the model's
NOT_HIDDEN = 4  # on the model and not in the visible mask, with nothing in front
AMODAL = 8  # the amodal mask and the drawing differ
FLAG_NAMES = {OFF_MODEL: "visible mask", WRONG_DEPTH: "depth", NOT_HIDDEN: "hidden pixels", AMODAL: "amodal mask"}

# The entries of `limits`.
STEP, ABSOLUTE, RELATIVE, SLACK, DELTA, EXACT = range(6)
# The entries of the statistics.
OUTLINE, COMPARED, FITTING, WORST, RESIDUAL = range(5)


@kernel
def compare(
    silhouette: Array, inverse_depth: Array, depth: Array, visible: Array, held: Array, amodal: Array, limits: Array
) -> tuple[Array, Array]:
    """Each pixel's flags, and statistics. The arrays show one window; those that the data lacks are empty.

    `silhouette` is the model drawn at the masks' pixel centres and `inverse_depth` at the depth's. `any_visible` is
    the union of the visible masks.
    """
    height, width = silhouette.shape
    flags = np.zeros((height, width), np.uint8)
    has_depth = depth.size > 0
    has_visible = visible.size > 0
    has_amodal = amodal.size > 0
    exact = limits[EXACT] > 0
    step = limits[STEP]
    outline = compared = fitting = 0
    worst = total = 0.0
    for y in range(height):
        for x in range(width):
            on_model = silhouette[y, x] > 0
            shown = has_visible and visible[y, x]
            flag = AMODAL if has_amodal and amodal[y, x] != on_model else 0
            if shown and not on_model:
                flag |= OFF_MODEL
            if on_model and not exact:
                outline += _on_rim(silhouette, y, x)
            if has_depth and on_model and inverse_depth[y, x] > 0:
                z = 1.0 / inverse_depth[y, x]
                stored = depth[y, x] * step
                tolerance = _tolerance(z, limits)
                residual = stored - z
                if not exact:
                    tolerance += limits[SLACK] * _slope(inverse_depth, y, x)
                if stored == 0:
                    # BOP takes a pixel without depth as visible. posegen leaves it out only beyond its range,
                    # and where it rounds to 0, as it may beside a fisheye.
                    if exact and tolerance < z < 65535 * step:
                        flag |= WRONG_DEPTH if shown or not has_visible else NOT_HIDDEN
                elif shown or not has_visible:
                    compared += tolerance < np.inf
                    if abs(residual) <= tolerance:
                        if tolerance < np.inf:
                            fitting += 1
                            worst = max(worst, abs(residual))
                            total += abs(residual)
                    elif residual > 0 or (shown and residual < -tolerance - limits[DELTA]):
                        flag |= WRONG_DEPTH
                elif residual > (tolerance if held[y, x] else -step) and (exact or stored * silhouette[y, x] > 0.999):
                    flag |= NOT_HIDDEN | (WRONG_DEPTH if residual > tolerance and not exact else 0)
            flags[y, x] = flag
    stats = np.zeros(5)
    stats[OUTLINE] = outline
    stats[COMPARED] = compared
    stats[FITTING] = fitting
    stats[WORST] = worst
    stats[RESIDUAL] = total
    return flags, stats


def reconsider(
    flags: Array,
    x0: int,
    y0: int,
    points: Array,
    faces: Array,
    depth: Array,
    visible: Array,
    held: Array,
    amodal: Array,
    limits: Array,
) -> None:
    """Clear the flags that a ray within the slack explains."""
    before = _summed_area(flags)
    pairs = np.empty((64 + 16 * before[-1, -1], 2), np.int64)
    while True:
        count = _touching(flags, before, x0, y0, points, faces, limits[SLACK], pairs)
        if count <= len(pairs):
            break
        pairs = np.empty((count, 2), np.int64)
    pairs = pairs[np.argsort(pairs[:count, 0])]
    _clear(flags, pairs, x0, y0, points, faces, depth, visible, held, amodal, limits)


@kernel
def _summed_area(flags: Array) -> Array:
    """The flagged pixels above and to the left of each corner, with which the search passes over most faces at once."""
    before = np.zeros((flags.shape[0] + 1, flags.shape[1] + 1), np.int32)
    for y in range(flags.shape[0]):
        in_row = 0
        for x in range(flags.shape[1]):
            in_row += flags[y, x] > 0
            before[y + 1, x + 1] = before[y, x + 1] + in_row
    return before


@kernel
def _clear(
    flags: Array,
    pairs: Array,
    x0: int,
    y0: int,
    points: Array,
    faces: Array,
    depth: Array,
    visible: Array,
    held: Array,
    amodal: Array,
    limits: Array,
) -> None:
    """`pairs` come from `_touching`, sorted by pixel."""
    slack = limits[SLACK]
    step = limits[STEP]
    start = 0
    while start < len(pairs):
        stop = start
        while stop < len(pairs) and pairs[stop, 0] == pairs[start, 0]:
            stop += 1
        y, x = pairs[start, 0] // flags.shape[1], pairs[start, 0] % flags.shape[1]
        triangles = np.empty((stop - start, 3, 3))
        ranges = np.empty((stop - start, 2))
        for i in range(stop - start):
            _centre_on(points, faces, pairs[start + i, 1], x + x0, y + y0, triangles[i])
            ranges[i, 0], ranges[i, 1] = _depth_range(triangles[i], slack)
        stored = depth[y, x] * step if depth.size else 0.0
        flag = int(flags[y, x])
        tolerance = _tolerance(stored, limits)
        if flag & AMODAL and (amodal[y, x] or not _sealed(triangles, ranges, np.inf, slack)):
            flag &= ~AMODAL
        if flag & (OFF_MODEL | WRONG_DEPTH):
            on_model = visible.size == 0 or depth.size == 0
            for i in range(len(ranges)):
                on_model |= ranges[i, 0] - tolerance <= stored <= ranges[i, 1] + tolerance
                on_model |= stored == 0 and ranges[i, 1] >= 65535 * step
            if stored:
                nearest_shown = stored - tolerance
            elif depth.size:
                nearest_shown = 65535 * step
            else:
                nearest_shown = 0.0
            if on_model and not _sealed(triangles, ranges, nearest_shown, slack):
                flag &= ~(OFF_MODEL | WRONG_DEPTH)
        if flag & NOT_HIDDEN:
            if not stored:
                nearest_hidden = 65535 * step
            elif held[y, x]:
                nearest_hidden = stored - tolerance
            else:
                nearest_hidden = stored + step
            if not _sealed(triangles, ranges, nearest_hidden, slack):
                flag &= ~NOT_HIDDEN
        flags[y, x] = flag
        start = stop


@kernel
def _tolerance(z: float, limits: Array) -> float:
    return float(limits[ABSOLUTE] + limits[RELATIVE] * z)


@kernel
def _on_rim(image: Array, y: int, x: int) -> bool:
    if not (0 < y < image.shape[0] - 1 and 0 < x < image.shape[1] - 1):
        return True
    return bool(min(image[y - 1, x], image[y + 1, x], image[y, x - 1], image[y, x + 1]) == 0)


@kernel
def _slope(inverse_depth: Array, y: int, x: int) -> float:
    """The steepest change of depth to the next pixel. It is unbounded on the silhouette."""
    if _on_rim(inverse_depth, y, x):
        return math.inf
    w = inverse_depth[y, x]
    across = max(abs(inverse_depth[y, x - 1] - w), abs(inverse_depth[y, x + 1] - w))
    down = max(abs(inverse_depth[y - 1, x] - w), abs(inverse_depth[y + 1, x] - w))
    return float((across + down) / (w * w))


@kernel
def _touching(
    flags: Array, before: Array, x0: int, y0: int, points: Array, faces: Array, slack: float, pairs: Array
) -> int:
    """Count the pairs of a flagged pixel, as a flat index, and a face within `slack` of it; store those that fit."""
    height, width = flags.shape
    count = 0
    triangle = np.empty((3, 3))
    # The flags in the rows above each point's reach, and down to its end. Most faces span no row that has one.
    above = np.empty((len(points), 2), np.int32)
    for i in range(len(points)):
        first, last = np.ceil(points[i, 1] - slack) - y0, np.floor(points[i, 1] + slack) - y0 + 1
        above[i, 0] = before[np.uint32(min(first, height)), width] if first > 0 else 0
        above[i, 1] = before[np.uint32(min(last, height)), width] if last > 0 else 0
    for face in range(len(faces)):
        a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        if max(above[a, 1], above[b, 1], above[c, 1]) <= min(above[a, 0], above[b, 0], above[c, 0]):
            continue
        left = max(np.ceil(min(points[a, 0], points[b, 0], points[c, 0]) - slack) - x0, 0)
        right = min(np.floor(max(points[a, 0], points[b, 0], points[c, 0]) + slack) - x0 + 1, width)
        top = max(np.ceil(min(points[a, 1], points[b, 1], points[c, 1]) - slack) - y0, 0)
        bottom = min(np.floor(max(points[a, 1], points[b, 1], points[c, 1]) + slack) - y0 + 1, height)
        if not (left < right) & (top < bottom):
            continue
        i, j = int(left), int(right)
        if before[int(bottom), j] - before[int(bottom), i] == before[int(top), j] - before[int(top), i]:
            continue
        for y in range(int(top), int(bottom)):
            if before[y + 1, j] - before[y + 1, i] == before[y, j] - before[y, i]:
                continue
            for x in range(i, j):
                if flags[y, x]:
                    _centre_on(points, faces, face, x + x0, y + y0, triangle)
                    near = False
                    turns = 0.0
                    for edge in range(3):
                        near = near or _near(triangle, edge, slack)
                        turns += np.sign(_side(triangle, edge))
                    if near or abs(turns) == 3:
                        if count < len(pairs):
                            pairs[count, 0] = y * width + x
                            pairs[count, 1] = face
                        count += 1
    return count


@kernel
def _centre_on(points: Array, faces: Array, face: int, u: int, v: int, out: Array) -> None:
    """A face's corners, with the pixel's centre as the origin."""
    for corner in range(3):
        index = faces[face, corner]
        out[corner, 0] = points[index, 0] - u
        out[corner, 1] = points[index, 1] - v
        out[corner, 2] = points[index, 2]


@kernel
def _side(triangle: Array, edge: int) -> float:
    """Twice the signed area between the origin and an edge. Edge i faces corner i."""
    p, q = edge - 2, edge - 1
    return float(triangle[p, 0] * triangle[q, 1] - triangle[p, 1] * triangle[q, 0])


@kernel
def _near(triangle: Array, edge: int, slack: float) -> bool:
    x, y = triangle[edge - 2, 0], triangle[edge - 2, 1]
    dx, dy = triangle[edge - 1, 0] - x, triangle[edge - 1, 1] - y
    along = min(max(-(x * dx + y * dy) / (dx * dx + dy * dy + 1e-300), 0.0), 1.0)
    return bool((x + along * dx) ** 2 + (y + along * dy) ** 2 <= slack * slack)


@kernel
def _depth_range(triangle: Array, slack: float) -> tuple[float, float]:
    """The depths of a face's plane over the rays within the slack, kept within the face's own."""
    area = centre = du = dv = 0.0
    for corner in range(3):
        w = triangle[corner, 2]
        area += _side(triangle, corner)
        centre += w * _side(triangle, corner)
        du += w * (triangle[corner - 2, 1] - triangle[corner - 1, 1])
        dv += w * (triangle[corner - 1, 0] - triangle[corner - 2, 0])
    least = min(triangle[0, 2], triangle[1, 2], triangle[2, 2])
    most = max(triangle[0, 2], triangle[1, 2], triangle[2, 2])
    if abs(area) < 1e-12:
        return 1 / most, 1 / least
    spread = slack * math.hypot(du, dv) / abs(area)
    return 1 / min(max(centre / area + spread, least), most), 1 / min(max(centre / area - spread, least), most)


@kernel
def _sealed(triangles: Array, ranges: Array, depth: float, slack: float) -> bool:
    """Whether every ray within the slack meets the model nearer than `depth`.

    It does if some of the faces that near form a patch with no rim within the slack: each edge that passes so
    close has a twin on another face of the patch, on its other side. Faces without are struck off until none is left.
    """
    kept = np.empty(len(ranges), np.bool_)
    for i in range(len(kept)):
        kept[i] = ranges[i, 1] < depth
    changed = True
    left = 0
    while changed:
        changed = False
        left = 0
        for i in range(len(kept)):
            for edge in range(3):
                if kept[i] and _near(triangles[i], edge, slack) and not _has_twin(triangles, kept, i, edge):
                    kept[i] = False
                    changed = True
            left += kept[i]
    return left > 0


@kernel
def _has_twin(triangles: Array, kept: Array, face: int, edge: int) -> bool:
    own = triangles[face]
    x, y = own[edge - 2, 0], own[edge - 2, 1]
    dx, dy = own[edge - 1, 0] - x, own[edge - 1, 1] - y
    side = dx * (own[edge, 1] - y) - dy * (own[edge, 0] - x)
    for index in range(len(kept)):
        if not kept[index]:
            continue
        other = triangles[index]
        for i in range(3):
            forwards = _same(own[edge - 2], other[i - 2]) and _same(own[edge - 1], other[i - 1])
            backwards = _same(own[edge - 2], other[i - 1]) and _same(own[edge - 1], other[i - 2])
            if (forwards or backwards) and side * (dx * (other[i, 1] - y) - dy * (other[i, 0] - x)) < 0:
                return True
    return False


@kernel
def _same(a: Array, b: Array) -> bool:
    return bool(a[0] == b[0] and a[1] == b[1] and a[2] == b[2])
