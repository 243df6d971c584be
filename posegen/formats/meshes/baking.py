"""Paints colours that no repeating texture can give into a new one, with a square patch for each face."""

from collections.abc import Callable

import numpy as np

from posegen.geometry.arrays import Array
from posegen.geometry.mesh import Mesh, morton_order

_MAX_TEXELS = 4096**2
_MIN_PATCH = 4  # texels a side
_BATCH = 1 << 18  # texels computed at once


def bake(mesh: Mesh, corners: Array, colours: Callable[[Array], Array], detail: Array, texels: int) -> Mesh:
    """Give the mesh a new texture with a patch for each face.

    `corners` (F, 3, N) are interpolated over each face, and `colours` turns rows of them into sRGB of 0 to 255.
    Each face would like `detail` texels along its sides, and all together get about `texels`.
    """
    soup = mesh.unshared()
    least = len(mesh.faces) * _MIN_PATCH**2
    if least > _MAX_TEXELS:  # The faces are then no larger than texels.
        return Mesh(soup.vertices, soup.faces, colours(corners.reshape(len(soup.vertices), -1)).astype(np.uint8))
    sides = 2 ** np.ceil(np.log2(np.clip(detail, _MIN_PATCH, 2048))).astype(np.int64)
    while (sides**2).sum() > min(max(texels, 4 * least), _MAX_TEXELS):
        sides = np.maximum(sides // 2, _MIN_PATCH)

    # Squares of falling size fill a Z curve without gaps. Neighbours stay together, since mipmaps mix them.
    order = morton_order(mesh.vertices[mesh.faces].mean(axis=1))
    order = order[np.argsort(-sides[order], kind="stable")]
    starts = np.empty_like(sides)
    starts[order] = np.cumsum(sides[order] ** 2) - sides[order] ** 2
    origins = np.column_stack([_even_bits(starts), _even_bits(starts >> 1)])
    size = (origins + sides[:, None]).max(axis=0)

    texture = np.full((size[1], size[0], 3), 128, np.uint8)
    margins = np.maximum(sides / 16, 1)
    for side in np.unique(sides):
        faces = np.flatnonzero(sides == side)
        x, y = np.indices((side, side)).reshape(2, -1)
        margin = margins[faces[0]]
        weights = _barycentric((np.column_stack([x, y]) + 0.5 - margin) / (side - 2 * margin))
        batches = min(len(faces) * side**2 // _BATCH + 1, len(faces))
        for batch in np.array_split(faces, batches):
            values = (weights @ corners[batch]).reshape(-1, corners.shape[2])
            rows = (origins[batch, 1:] + y).ravel()
            columns = (origins[batch, :1] + x).ravel()
            texture[rows, columns] = np.round(colours(values))
    legs = (sides - 2 * margins)[:, None, None] * np.array([(0, 0), (1, 0), (0, 1)])
    uv = ((origins + margins[:, None])[:, None] + legs) / size
    return Mesh(soup.vertices, soup.faces, None, uv.reshape(-1, 2), texture[::-1])


def _barycentric(points: Array) -> Array:
    """The weights of the nearest point of the triangle (0, 0), (1, 0), (0, 1)."""
    beyond = np.maximum(points.sum(axis=1, keepdims=True) - 1, 0)
    points = np.clip(points - beyond / 2, 0, 1)
    return np.column_stack([1 - points.sum(axis=1), points])


def _even_bits(numbers: Array) -> Array:
    return np.asarray(sum((numbers >> 2 * bit & 1) << bit for bit in range(13)))
