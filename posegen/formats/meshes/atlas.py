"""Joins parts with several materials into a mesh with one texture, which is all that a BOP model can have."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from posegen.geometry.arrays import Array, Image
from posegen.geometry.mesh import Mesh, join, texels_of

_MAX_SIDE = 4096
_MARGIN = 8  # texels around each tile, so that filtering does not reach its neighbour
_SWATCH = 4  # texels a side for each flat colour
_NEUTRAL = (0.7, 0.7, 0.7)


def merge_parts(parts: Sequence[Mesh]) -> Mesh:
    """Join the parts. If any has a texture, all their colours go into one."""
    if all(part.colours is None and part.texture is None for part in parts):
        return join(parts)
    plain = [part if part.colours is not None else part.painted(_NEUTRAL) for part in parts if part.texture is None]
    groups = _by_texture(parts)
    if not groups:
        return join(plain)
    tiles = [replace(join(group), texture=group[0].texture) for group in groups]
    if plain:
        tiles.append(_as_swatches(join(plain)))
    if len(tiles) == 1:
        assert tiles[0].texture is not None
        return replace(tiles[0], texture=_shrunk(tiles[0].texture, _MAX_SIDE))
    return _packed(tiles)


def _by_texture(parts: Sequence[Mesh]) -> list[list[Mesh]]:
    """The textured parts, grouped by their textures' pixels. Many parts may share one array, which is copied once."""
    textures = {id(part.texture): part.texture for part in parts if part.texture is not None}
    contents = {key: (texture.shape, texture.tobytes()) for key, texture in textures.items()}
    groups: dict[object, list[Mesh]] = {}
    for part in parts:
        if part.texture is not None:
            groups.setdefault(contents[id(part.texture)], []).append(part)
    return list(groups.values())


def _shrunk(image: Image, side: int) -> Image:
    size = min(image.shape[1], side), min(image.shape[0], side)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))


def _as_swatches(mesh: Mesh) -> Mesh:
    """Each face's mean colour as a patch of a palette texture."""
    assert mesh.colours is not None
    colours = mesh.colours[mesh.faces].mean(axis=1).astype(np.uint8)
    if len(np.unique(colours, axis=0)) > 4096:
        colours = colours // 16 * 17
    palette, which = np.unique(colours, axis=0, return_inverse=True)
    side = math.ceil(math.sqrt(len(palette)))
    texture = np.resize(palette, (side, side, 3))[::-1].repeat(_SWATCH, axis=0).repeat(_SWATCH, axis=1)
    rows, columns = np.divmod(which.ravel(), side)
    uv = (np.stack([columns, rows], axis=1) + 0.5) / side
    return replace(mesh.unshared(), colours=None, uv=uv.repeat(3, axis=0), texture=texture)


def _packed(tiles: Sequence[Mesh]) -> Mesh:
    """The meshes as one, with their textures side by side."""
    textures = [tile.texture for tile in tiles if tile.texture is not None]
    uvs = [tile.uv for tile in tiles if tile.uv is not None]
    atlas, placements = pack(textures, uvs)
    placed = [replace(tile, uv=place(uv)) for tile, uv, place in zip(tiles, uvs, placements, strict=True)]
    return replace(join(placed), texture=atlas)


def pack(
    textures: Sequence[Image], uvs: Sequence[Array], side: int = _MAX_SIDE
) -> tuple[Image, list[Callable[[Array], Array]]]:
    """Put each texture in a cell of a square grid, repeated over the range that its coordinates span.

    Returns the atlas, and for each texture the function from its coordinates to those in the atlas.
    """
    columns = math.ceil(math.sqrt(len(textures)))
    largest = max(max(texture.shape) for texture in textures)
    cell = max(min(side // columns, largest + 2 * _MARGIN), 4 * _MARGIN)
    inner = cell - 2 * _MARGIN
    atlas = np.zeros((math.ceil(len(textures) / columns) * cell, columns * cell, textures[0].shape[2]), np.uint8)

    def placed(uv: Array, corner: Array, low: Array, span: Array) -> Array:
        return np.asarray((corner + (uv - low) / span * inner) / atlas.shape[1::-1])

    placements: list[Callable[[Array], Array]] = []
    for index, (texture, used) in enumerate(zip(textures, uvs, strict=True)):
        low = np.floor(used.min(axis=0) + 1e-4)
        span = np.maximum(np.ceil(used.max(axis=0) - 1e-4) - low, 1)
        source = _shrunk(texture, max(int(inner / span.max()), 1))
        steps = (np.arange(cell) - _MARGIN + 0.5) / inner
        uv = np.stack(np.meshgrid(steps, steps[::-1]), axis=-1).reshape(-1, 2) * span
        if not span.max() > 1:  # The margins of a texture that does not repeat continue its edges.
            uv = np.clip(uv, 0, 1)
        row, column = divmod(index, columns)
        bottom = len(atlas) - row * cell
        atlas[bottom - cell : bottom, column * cell : (column + 1) * cell] = texels_of(source, uv).reshape(
            cell, cell, -1
        )
        placements.append(partial(placed, corner=np.array([column, row]) * cell + _MARGIN, low=low, span=span))
    return atlas, placements
