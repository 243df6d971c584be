"""Splits polygons into triangles that cover them exactly, whether or not they are convex or flat.

Polygons come as the vertex index of every corner, one polygon after another, and the number of corners of each.
Triangles are returned as positions in that list of corners, so that any other value of a corner can follow.
"""

import numpy as np

from posegen.formats.meshes.reading import require_few_faces, unsupported
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import unit

_ROUNDING = 1e-4  # of an area: how much may be covered twice or not at all


def triangulate(vertices: Array, corners: Array, counts: Array) -> Array:
    """The triangles in this order: the file's own, the quads' first halves, their second halves, and the rest."""
    triangles, owners = split(vertices, corners, counts)
    sizes = counts[owners]
    second_half = (sizes == 4) & (np.diff(owners, prepend=-1) == 0)
    return triangles[np.argsort(2 * np.minimum(sizes, 5) + second_half, kind="stable")]


def split(vertices: Array, corners: Array, counts: Array) -> tuple[Array, Array]:
    """The triangles in the order of their polygons, and the polygon of each. Points and lines give none."""
    counts = counts.astype(np.int64)
    if counts.sum() != len(corners) or (len(corners) and (corners.min() < 0 or corners.max() >= len(vertices))):
        raise ValueError("a face names a vertex that is missing")
    pieces = np.maximum(counts - 2, 0)
    require_few_faces(pieces.sum())
    starts = np.cumsum(counts) - counts
    owners = np.repeat(np.arange(len(counts)), pieces)
    steps = positions_in_runs(pieces)
    triangles = starts[owners, None] + np.column_stack([np.zeros_like(steps), steps + 1, steps + 2])
    second_halves = (counts[owners] == 4) & (steps == 1)
    triangles[second_halves] = np.roll(triangles[second_halves], -1, axis=1)
    if (counts <= 3).all():
        return triangles, owners

    # A fan from the first corner is right unless one of its triangles faces backwards.
    points = vertices[corners].astype(float)
    areas = _area_vectors(points[triangles])
    normals = np.column_stack([np.bincount(owners, axis, len(counts)) for axis in areas.T])
    covered = np.bincount(owners, np.linalg.norm(areas, axis=1), len(counts))
    backwards = np.bincount(owners, np.maximum(-(areas * unit(normals)[owners]).sum(axis=1), 0), len(counts))
    cancelled = np.linalg.norm(normals, axis=1) < 1e-9 * covered
    negligible = _ROUNDING * (np.ptp(points, axis=0) ** 2).sum()
    kept = np.ones(len(triangles), bool)
    firsts = np.cumsum(pieces) - pieces
    for polygon in np.flatnonzero((backwards > _ROUNDING * covered) | cancelled):
        ears = _clip_ears(points[starts[polygon] :][: counts[polygon]], normals[polygon])
        if ears is not None:
            first = firsts[polygon]
            triangles[first : first + len(ears)] = ears + starts[polygon]
            kept[first + len(ears) : first + pieces[polygon]] = False
        elif covered[polygon] > negligible:
            raise unsupported("a polygon whose outline crosses itself", "Export it again as triangles")
    return triangles[kept], owners[kept]


def positions_in_runs(lengths: Array) -> Array:
    """Each item's place in its run. For runs of 2 and 3, that is 0, 1, 0, 1, 2."""
    return np.asarray(np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths))


def _clip_ears(outline: Array, area: Array) -> Array | None:
    """Triangles wound as the outline is, seen along its area vector. `None` if they cannot cover it."""
    import mapbox_earcut

    axis = np.abs(area).argmax()
    flat = np.delete(outline - outline[0], axis, axis=1)
    ears = mapbox_earcut.triangulate_float64(np.ascontiguousarray(flat), np.array([len(flat)], np.uint32))
    ears = ears.reshape(-1, 3).astype(np.int64)
    facing = _area_vectors(outline[ears])[:, axis] / area[axis]
    if not abs(np.abs(facing).sum() - 1) < 10 * _ROUNDING:
        return None
    return np.asarray(ears[:, :: int(np.sign(facing.sum()))])


def _area_vectors(triangles: Array) -> Array:
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2
