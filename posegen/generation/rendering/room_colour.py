"""The colour of the floor and walls: albedo times light, both gamma-encoded.

The room fills most pixels, and a software driver reads a texture several times as slowly as this does. Sides 0 to 2 of
the room lie at the low x, y and z, and 3 to 5 at the high ones.
"""

import math
import weakref
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from posegen.generation.rendering import tone
from posegen.generation.rendering.shadows import GAMMA, HEADROOM, ShadowFrame
from posegen.generation.scene import Material, Pattern, Scene, View
from posegen.geometry.arrays import Array, Image
from posegen.geometry.camera import Camera
from posegen.geometry.ray_table import ray_table
from posegen.runtime import tiles
from posegen.runtime.jit import inlined, kernel
from posegen.runtime.tiles import Tile, at_least, at_most

Three = tuple[Tile, Tile, Tile]

_FLOOR = 2
_SIDES = (_FLOOR, 0, 1, 3, 4, 5)  # the likeliest first
_WALL_SHADES = 0.8 + 0.07 * np.arange(6)
_OPAQUE = -1 << 24  # A pixel as an int32 has this for its fourth byte once it is painted, and so is negative.
_LEAST_NEARNESS = 1e-9  # It keeps every coordinate finite, and so every read within its texture.
_COLUMN = 128  # pixels. The image is painted in strips so wide, whose texels stay in the CPU's cache.
_ROWS, _COLUMNS = np.indices((tiles.HEIGHT, tiles.WIDTH), np.float32)
_BYTE_VALUES = np.array([1, 1 << 8, 1 << 16])  # A texel's channels are left where they lie in its int32.
_NO_RAYS = np.zeros((3, 0, 0), np.float32)
_WHITE = Pattern(np.full((1, 1, 4), 255, np.uint8))


class _Mipmaps(NamedTuple):
    """An image and its halvings, each with a border that continues it."""

    texels: Array  # all of them in a row, as int32
    levels: Array  # for each: its start among the texels, its width and its height


class _Paint(NamedTuple):
    """A material of the room, under the scene's light."""

    mipmaps: _Mipmaps
    mapping: Array  # (2, 3): from a point in a side's plane to texture coordinates
    palette: Array  # (4, 3): the grey levels that the pattern's three channels add, and those of the base


class _Shade(NamedTuple):
    """What darkens parts of the floor."""

    light_map: _Mipmaps
    inverse_light: Array  # of the light map's value on the open floor, for each channel
    extent: Array  # the light map's low x and y, and the inverse of its side
    bounds: Array  # the lowest and highest x and y that any shadow reaches
    pool: Array  # x and y of the brightest spot, and by how much the square of the distance from it darkens


class RoomColour:
    """Paints the room into the views of one scene."""

    def __init__(self, scene: Scene, frame: ShadowFrame, light_map: Image) -> None:
        room = scene.room
        open_light = np.maximum(light_map[0, 0, :3], 1)
        self._ends = np.array([room.low, room.high], np.float32)
        self._has_backdrop = room.backdrop is not None
        self._floor = _paint_of(room.floor, open_light * (HEADROOM / 255))
        if room.backdrop is None:
            self._walls = _paint_of(room.walls, scene.wall_light ** (1 / GAMMA))
        else:  # It shines by itself.
            self._walls = _paint_of(Material(np.zeros(3), texture=room.backdrop), np.ones(3))
        packed = light_map.view(np.uint32)[..., 0]
        x, y, width, height = cv2.boundingRect((packed != packed[0, 0]).view(np.uint8))
        shaded = np.array([[x - 1, y - 1], [x + width + 1, y + height + 1]]) / len(light_map)
        self._shade = _Shade(
            _mipmaps([light_map]),
            (1 / (open_light * _BYTE_VALUES)).astype(np.float32),
            np.array([*frame.low[:2], 1 / frame.size[0]], np.float32),
            np.array(frame.low[:2] + shaded * frame.size[:2], np.float32),
            np.array([*room.pool[:2], (tone.POOL_FADE / room.pool[2]) ** 2], np.float32),
        )

    def paint(self, rgbx: Image, view: View) -> Array:
        """Fill the pixels whose fourth byte is 0, as far as the camera's field reaches.

        Returns, for each tile, 1 plus the side that fills it, or 0.
        """
        to_world = view.T_world_cam[:3, :3]
        if view.camera.lens is None:
            to_world = to_world @ np.linalg.inv(view.camera.K)
        gain = (view.gain ** (1 / GAMMA)).astype(np.float32)
        floor, walls = (paint._replace(palette=paint.palette * gain) for paint in (self._floor, self._walls))
        return _paint(
            rgbx.view(np.int32).reshape(rgbx.shape[:2]),
            _NO_RAYS if view.camera.lens is None else _lens_rays(view.camera),
            np.array(to_world, np.float32, order="C"),
            view.eye.astype(np.float32),
            self._ends,
            floor,
            walls,
            self._shade,
            self._has_backdrop,
        )


_mipmaps_by_pattern: weakref.WeakKeyDictionary[Pattern, _Mipmaps] = weakref.WeakKeyDictionary()


def _paint_of(material: Material, light: Array) -> _Paint:
    texture = material.texture
    pattern = _WHITE if texture is None else texture.pattern
    if pattern not in _mipmaps_by_pattern:
        _mipmaps_by_pattern[pattern] = _mipmaps(_halvings(pattern.texels))
    mapping = np.zeros((2, 3)) if texture is None else texture.mapping[:, [0, 1, 3]]
    palette = material.palette().T * light * np.append(1 / _BYTE_VALUES, 255)[:, None]
    return _Paint(
        _mipmaps_by_pattern[pattern], *(np.array(terms, np.float32, order="C") for terms in (mapping, palette))
    )


def _halvings(image: Image) -> list[Image]:
    images = [image]
    while max(images[-1].shape[:2]) > 1:
        height, width = (max(side // 2, 1) for side in images[-1].shape[:2])
        images.append(cv2.resize(images[-1], (width, height), interpolation=cv2.INTER_AREA))
    return images


def _mipmaps(images: list[Image]) -> _Mipmaps:
    padded = [cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_WRAP).view(np.int32).ravel() for image in images]
    starts = np.cumsum([0, *map(len, padded)])
    levels = [(start, image.shape[1], image.shape[0]) for start, image in zip(starts, images, strict=False)]
    return _Mipmaps(np.concatenate(padded), np.array(levels))


@lru_cache(12)
def _lens_rays(camera: Camera) -> Array:
    """(3, H, W): each pixel's ray, or zero beyond the lens's field."""
    return np.ascontiguousarray(np.nan_to_num(ray_table(camera).image).transpose(2, 0, 1), np.float32)


@kernel
def _paint(
    pixels: Array,
    rays: Array,
    to_world: Array,
    eye: Array,
    ends: Array,
    floor: _Paint,
    walls: _Paint,
    shade: _Shade,
    has_backdrop: bool,
) -> Array:
    height, width = pixels.shape
    assert height >= tiles.HEIGHT and width >= tiles.WIDTH
    planes = np.zeros((math.ceil(height / tiles.HEIGHT), math.ceil(width / tiles.WIDTH)), np.uint8)
    inverse = (1 / (ends - eye)).astype(np.float32)
    for strip in range(0, width, _COLUMN):
        for top in range(0, height, tiles.HEIGHT):
            for left in range(strip, min(strip + _COLUMN, width), tiles.WIDTH):
                y, x = min(top, height - tiles.HEIGHT), min(left, width - tiles.WIDTH)
                tile = tiles.load(pixels, y, x)
                if not tiles.bits(tile >= 0):
                    continue
                ray = _ray(rays, to_world, y, x)
                # A ray meets the side to which its inverse distance is greatest.
                nearest = at_least(
                    at_least(_nearness(ray, inverse, 0), _nearness(ray, inverse, 1)), _nearness(ray, inverse, 2)
                )
                nearest = at_least(nearest, _LEAST_NEARNESS)
                for side in _SIDES:
                    axis = side % 3
                    nearness = (ray[2] if axis == 2 else ray[1] if axis else ray[0]) * inverse[side // 3, axis]
                    here = (nearness >= nearest) & (tile >= 0)
                    if not tiles.bits(here):
                        continue
                    distance = 1 / at_least(nearness, _LEAST_NEARNESS)
                    if side == _FLOOR:
                        colour = _floor_colour(ray, distance, eye, floor, shade)
                    elif has_backdrop:
                        colour = _backdrop_colour(ray, walls)
                    else:
                        colour = _wall_colour(ray, distance, eye, ends, side, walls)
                    tile = tiles.where(here, _packed(colour), tile)
                    if tiles.bits(here) == tiles.ALL_BITS:
                        planes[top // tiles.HEIGHT, left // tiles.WIDTH] = 1 + side
                        break
                tiles.store(pixels, y, x, tile)
    return planes


@inlined
def _ray(rays: Array, to_world: Array, y: int, x: int) -> Three:
    """A tile's rays in the world. A pinhole has no table of `rays`, and its `to_world` takes pixels."""
    M = to_world
    if rays.size:
        a, b, c = tiles.load(rays[0], y, x), tiles.load(rays[1], y, x), tiles.load(rays[2], y, x)
        return (
            a * M[0, 0] + b * M[0, 1] + c * M[0, 2],
            a * M[1, 0] + b * M[1, 1] + c * M[1, 2],
            a * M[2, 0] + b * M[2, 1] + c * M[2, 2],
        )
    u, v = tiles.load(_COLUMNS, 0, 0) + x, tiles.load(_ROWS, 0, 0) + y
    return (
        u * M[0, 0] + (v * M[0, 1] + M[0, 2]),
        u * M[1, 0] + (v * M[1, 1] + M[1, 2]),
        u * M[2, 0] + (v * M[2, 1] + M[2, 2]),
    )


@inlined
def _nearness(ray: Three, inverse: Array, axis: int) -> Tile:
    return at_least(ray[axis] * inverse[0, axis], ray[axis] * inverse[1, axis])


@inlined
def _floor_colour(ray: Three, distance: Tile, eye: Array, paint: _Paint, shade: _Shade) -> Three:
    x, y = ray[0] * distance + eye[0], ray[1] * distance + eye[1]
    red, green, blue = _albedo(x, y, paint)
    pool, extent, bounds, scale = shade.pool, shade.extent, shade.bounds, shade.inverse_light
    dx, dy = x - pool[0], y - pool[1]
    falloff = at_least(1 - (dx * dx + dy * dy) * pool[2], tone.POOL_LEAST)
    if not tiles.bits((x > bounds[0, 0]) & (bounds[1, 0] > x) & (y > bounds[0, 1]) & (bounds[1, 1] > y)):
        return red * falloff, green * falloff, blue * falloff
    u, v = at_most(at_least((x - extent[0]) * extent[2], 0), 1), at_most(at_least((y - extent[1]) * extent[2], 0), 1)
    light = _filtered(shade.light_map, 0, u, v)
    return (
        red * falloff * light[0] * scale[0],
        green * falloff * light[1] * scale[1],
        blue * falloff * light[2] * scale[2],
    )


@inlined
def _wall_colour(ray: Three, distance: Tile, eye: Array, ends: Array, side: int, paint: _Paint) -> Three:
    """A wall darkens towards its edges."""
    first, second = int(side % 3 == 0), 1 if side % 3 == 2 else 2
    x = (ray[1] if first else ray[0]) * distance + eye[first]
    y = (ray[2] if second == 2 else ray[1]) * distance + eye[second]
    red, green, blue = _albedo(x, y, paint)
    clear = _clearance(x, ends[0, first], ends[1, first]) * _clearance(y, ends[0, second], ends[1, second])
    light = (0.7 + 0.3 * clear) * _WALL_SHADES[side]
    return red * light, green * light, blue * light


@inlined
def _clearance(place: Tile, low: float, high: float) -> Tile:
    return at_most(at_most(place - low, high - place) * (12 / (high - low)), 1)


@inlined
def _backdrop_colour(ray: Three, paint: _Paint) -> Three:
    x, y = _mapped(ray[0], ray[1], paint.mapping)
    u = _angle(y, x) * (-0.5 / math.pi)
    v = at_most(at_least(_angle(tiles.sqrt(x * x + y * y), ray[2]), 0.004), math.pi - 0.004) * (1 / math.pi)
    return _mixed(_filtered(paint.mipmaps, 0, u - tiles.floor(u), v), paint.palette)


@inlined
def _angle(y: Tile, x: Tile) -> Tile:
    """`atan2`, to 2e-5. After three halvings the angle is so small that three terms of the series will do."""
    turned = (0 - x) > 0
    x = tiles.where(turned, 0 - x, x)
    for _ in range(3):
        x = x + tiles.sqrt(x * x + y * y)
    tangent = y / at_least(x, 1e-30)
    square = tangent * tangent
    angle = tangent * (8 - square * (8 / 3 - square * (8 / 5)))
    return tiles.where(turned, math.pi - angle, angle)


@inlined
def _mapped(x: Tile, y: Tile, mapping: Array) -> tuple[Tile, Tile]:
    return x * mapping[0, 0] + (y * mapping[0, 1] + mapping[0, 2]), x * mapping[1, 0] + (
        y * mapping[1, 1] + mapping[1, 2]
    )


@inlined
def _albedo(x: Tile, y: Tile, paint: _Paint) -> Three:
    """Read the level whose texels are nearest in size to the longer side of a pixel, as GL would."""
    u, v = _mapped(x, y, paint.mapping)
    levels = paint.mipmaps.levels
    # Of two measures the lesser counts, since a lens's field may end within the tile.
    right, bottom = tiles.WIDTH - 1, tiles.HEIGHT - 1
    across = min(_squared_step(u, v, 0, 0, 0, right, levels), _squared_step(u, v, bottom, 0, bottom, right, levels))
    down = min(_squared_step(u, v, 0, 0, bottom, 0, levels), _squared_step(u, v, 0, right, bottom, right, levels))
    longer = max(across * (1 / right**2), down * (1 / bottom**2))
    level, limit = 0, 2.0
    while level < len(levels) - 1 and longer > limit:
        level += 1
        limit *= 4
    return _mixed(_filtered(paint.mipmaps, level, u - tiles.floor(u), v - tiles.floor(v)), paint.palette)


@inlined
def _squared_step(u: Tile, v: Tile, row: int, column: int, end_row: int, end_column: int, levels: Array) -> float:
    """The squared distance between two pixels of a tile, in texels."""
    du = (tiles.pixel(u, end_row, end_column) - tiles.pixel(u, row, column)) * levels[0, 1]
    dv = (tiles.pixel(v, end_row, end_column) - tiles.pixel(v, row, column)) * levels[0, 2]
    return float(du * du + dv * dv)


@inlined
def _filtered(mipmaps: _Mipmaps, level: int, u: Tile, v: Tile) -> Three:
    """Interpolate between four texels. Coordinates must lie between 0 and 1."""
    start, width, height = mipmaps.levels[level, 0], mipmaps.levels[level, 1], mipmaps.levels[level, 2]
    x = u * width + 0.5
    y = v * height + 0.5
    column, row = tiles.to_ints(x), tiles.to_ints(y)
    places = row * (width + 2) + column
    a, b = tiles.pairs_at(mipmaps.texels, start, places)
    c, d = tiles.pairs_at(mipmaps.texels, start + width + 2, places)
    right, below = x - tiles.to_floats(column), y - tiles.to_floats(row)
    texels = a, b, c, d
    last = right * below
    weights = 1 - right - (below - last), right - last, below - last, last
    return _channel(texels, weights, 0), _channel(texels, weights, 8), _channel(texels, weights, 16)


@inlined
def _channel(texels: tuple[Tile, ...], weights: tuple[Tile, ...], shift: int) -> Tile:
    byte = 255 << shift
    total = tiles.to_floats(texels[0] & byte) * weights[0] + tiles.to_floats(texels[1] & byte) * weights[1]
    return total + tiles.to_floats(texels[2] & byte) * weights[2] + tiles.to_floats(texels[3] & byte) * weights[3]


@inlined
def _mixed(texel: Three, palette: Array) -> Three:
    return _mixed_channel(texel, palette, 0), _mixed_channel(texel, palette, 1), _mixed_channel(texel, palette, 2)


@inlined
def _mixed_channel(texel: Three, palette: Array, channel: int) -> Tile:
    return texel[0] * palette[0, channel] + (
        texel[1] * palette[1, channel] + (texel[2] * palette[2, channel] + palette[3, channel])
    )


@inlined
def _packed(colour: Three) -> Tile:
    return _level(colour[0]) | _level(colour[1]) << 8 | _level(colour[2]) << 16 | _OPAQUE


@inlined
def _level(encoded: Tile) -> Tile:
    """The grey level of 255 times an encoded value, which rolls off as in `tone`."""
    rounded = at_most(at_least(encoded + 0.5, 0.5), 255 * tone.TOP + 0.5)
    over = at_least(rounded * (1 / math.sqrt(255)) - (255 * tone.KNEE + 0.5) / math.sqrt(255), 1e-9)
    return tiles.to_ints(rounded - over * over)
