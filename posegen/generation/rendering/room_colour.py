"""The colour of the floor and walls: albedo times light, both gamma-encoded.

The room fills most pixels, and a software driver reads a texture several times as slowly as this does. Sides 0 to 2 of
the room lie at the low x, y and z, and 3 to 5 at the high ones.
"""

import math
import weakref
from typing import NamedTuple

import cv2
import numpy as np

from posegen.generation.rendering import tone
from posegen.generation.rendering.lens_faces import lens_image
from posegen.generation.rendering.mipmaps import CHANNEL_SCALES, Mipmaps, Three, read_level, read_tiling
from posegen.generation.rendering.shadows import GAMMA, HEADROOM, ShadowFrame
from posegen.generation.scene import Material, Pattern, Scene, View
from posegen.geometry.arrays import Array, Image
from posegen.runtime import tiles
from posegen.runtime.jit import inlined, kernel
from posegen.runtime.tiles import Tile, at_least, at_most

# The digest of what is inlined from other files, for numba's cache: e970fa02

_FLOOR = 2
_SIDES = (_FLOOR, 0, 1, 3, 4, 5)  # the likeliest first
_WALL_SHADES = 0.8 + 0.07 * np.arange(6)
_OPAQUE = -1 << 24  # A pixel as an int32 has this for its fourth byte once it is painted, and so is negative.
_LEAST_NEARNESS = 1e-9  # It keeps every coordinate finite, and so every read within its texture.
_STRIP = 128  # pixels. The image is painted in strips so wide, whose texels stay in the CPU's cache.
_ROWS, _COLUMNS = np.indices((tiles.HEIGHT, tiles.WIDTH), np.float32)
_NO_RAYS = np.zeros((3, 0, 0), np.float32)
_WHITE = Pattern(np.full((1, 1, 4), 255, np.uint8))


class _Paint(NamedTuple):
    """A material of the room, under the scene's light."""

    mipmaps: Mipmaps
    mapping: Array  # (2, 3): from a point in a side's plane to texture coordinates
    palette: Array  # (3, 4): the grey levels that the pattern's three channels add, and those of the base


class _Shade(NamedTuple):
    """What darkens parts of the floor."""

    light_map: Mipmaps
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
            Mipmaps.of(light_map, halved=False),
            (1 / (open_light * CHANNEL_SCALES)).astype(np.float32),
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
        gain = (view.gain[:, None] ** (1 / GAMMA)).astype(np.float32)
        floor, walls = (paint._replace(palette=paint.palette * gain) for paint in (self._floor, self._walls))
        return _paint(
            rgbx.view(np.int32).reshape(rgbx.shape[:2]),
            _NO_RAYS if view.camera.lens is None else lens_image(view.camera).rays,
            np.array(to_world, np.float32, order="C"),
            view.eye.astype(np.float32),
            self._ends,
            floor,
            walls,
            self._shade,
            self._has_backdrop,
        )


_mipmaps_by_pattern: weakref.WeakKeyDictionary[Pattern, Mipmaps] = weakref.WeakKeyDictionary()


def _paint_of(material: Material, light: Array) -> _Paint:
    texture = material.texture
    pattern = _WHITE if texture is None else texture.pattern
    if pattern not in _mipmaps_by_pattern:
        _mipmaps_by_pattern[pattern] = Mipmaps.of(pattern.texels)
    mapping = np.zeros((2, 3)) if texture is None else texture.mapping[:, [0, 1, 3]]
    palette = material.palette() * light[:, None] * np.append(1 / CHANNEL_SCALES, 255)
    return _Paint(_mipmaps_by_pattern[pattern], np.array(mapping, np.float32, order="C"), palette.astype(np.float32))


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
    for strip in range(0, width, _STRIP):
        for top in range(0, height, tiles.HEIGHT):
            for left in range(strip, min(strip + _STRIP, width), tiles.WIDTH):
                y, x = min(top, height - tiles.HEIGHT), min(left, width - tiles.WIDTH)
                tile = tiles.load(pixels, y, x)
                if not tiles.bits(tile >= 0):
                    continue
                ray = _ray(rays, to_world, y, x)
                nearest = _nearest(ray, inverse)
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
    if rays.size:
        ray = tiles.load(rays[0], y, x), tiles.load(rays[1], y, x), tiles.load(rays[2], y, x)
        return _dot(ray, to_world, 0), _dot(ray, to_world, 1), _dot(ray, to_world, 2)
    u, v = tiles.load(_COLUMNS, 0, 0) + x, tiles.load(_ROWS, 0, 0) + y
    return _affine(u, v, to_world, 0), _affine(u, v, to_world, 1), _affine(u, v, to_world, 2)


@inlined
def _nearest(ray: Three, inverse: Array) -> Tile:
    """The greatest of a ray's inverse distances to the sides, which is that to the side that it meets."""
    x = at_least(ray[0] * inverse[0, 0], ray[0] * inverse[1, 0])
    y = at_least(ray[1] * inverse[0, 1], ray[1] * inverse[1, 1])
    z = at_least(ray[2] * inverse[0, 2], ray[2] * inverse[1, 2])
    return at_least(at_least(x, y), at_least(z, _LEAST_NEARNESS))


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
    light = read_level(shade.light_map, 0, u, v)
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
    return _mixed(read_level(paint.mipmaps, 0, u - tiles.floor(u), v), paint.palette)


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
    return _affine(x, y, mapping, 0), _affine(x, y, mapping, 1)


@inlined
def _albedo(x: Tile, y: Tile, paint: _Paint) -> Three:
    u, v = _mapped(x, y, paint.mapping)
    return _mixed(read_tiling(paint.mipmaps, u, v), paint.palette)


@inlined
def _mixed(texel: Three, palette: Array) -> Three:
    red, green, blue = _dot(texel, palette, 0), _dot(texel, palette, 1), _dot(texel, palette, 2)
    return red + palette[0, 3], green + palette[1, 3], blue + palette[2, 3]


@inlined
def _affine(x: Tile, y: Tile, matrix: Array, row: int) -> Tile:
    return x * matrix[row, 0] + (y * matrix[row, 1] + matrix[row, 2])


@inlined
def _dot(vector: Three, matrix: Array, row: int) -> Tile:
    return vector[0] * matrix[row, 0] + vector[1] * matrix[row, 1] + vector[2] * matrix[row, 2]


@inlined
def _packed(colour: Three) -> Tile:
    return _level(colour[0]) | _level(colour[1]) << 8 | _level(colour[2]) << 16 | _OPAQUE


@inlined
def _level(encoded: Tile) -> Tile:
    """The grey level of 255 times an encoded value, which rolls off as in `tone`."""
    rounded = at_most(at_least(encoded + 0.5, 0.5), 255 * tone.TOP + 0.5)
    over = at_least(rounded * (1 / math.sqrt(255)) - (255 * tone.KNEE + 0.5) / math.sqrt(255), 1e-9)
    return tiles.to_ints(rounded - over * over)
