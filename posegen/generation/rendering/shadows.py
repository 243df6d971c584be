"""Shadows and contact darkening, computed once for all views of a scene.

Every map is drawn by sliding the bodies along a light's direction onto the floor and keeping the greatest height.
All maps thus share the floor's coordinates, and the floor's whole lighting folds into one image.
"""

from dataclasses import dataclass, replace
from statistics import median

import cv2
import moderngl
import numpy as np

from posegen.generation.rendering import programs
from posegen.generation.rendering.context import gl_context
from posegen.generation.rendering.resources import GLResources
from posegen.generation.scene import Scene, half_sides
from posegen.geometry.arrays import Array
from posegen.runtime.jit import kernel

GAMMA = 2.2
HEADROOM = 1.5  # The floor's light map holds encoded values up to this.
_SIDE = 192
_MAX_TILES = programs.SHADOW_TILES
_SHRINK = 4  # Wide blurs run at this fraction of the resolution.
_WIDE = 1.5  # their standard deviation, in texels of that resolution
_LEVELS = np.round(255 * np.linspace(0, 1, 4096) ** (2 / GAMMA)).astype(np.uint8)  # by the root of the light
_CORNERS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])


@dataclass(frozen=True)
class ShadowFrame:
    """Maps the world to the maps: `(p - low) / size` is 0 to 1 in x, y and height."""

    low: Array
    size: Array
    slides: Array  # per tile, the horizontal shift for each metre of height
    reach: float  # how far contact darkening spreads, in metres
    bias: float  # how far the casters may lie from the visible surfaces


class Shadows:
    """Draws the `moments` that the light shader reads for the bodies, and the floor's light map."""

    def __init__(self) -> None:
        context = gl_context()
        self.program = programs.heights()
        self._target = context.framebuffer([context.texture((_SIDE, _SIDE * _MAX_TILES), 1, dtype="f4")])
        self.moments = context.texture((_SIDE, _SIDE * _MAX_TILES), 2, dtype="f4")
        self.moments.repeat_x = self.moments.repeat_y = False
        self.moments.filter = moderngl.LINEAR, moderngl.LINEAR

    def update(self, scene: Scene, placements: Array, resources: GLResources) -> tuple[ShadowFrame, ShadowFrame, Array]:
        """Draw a scene's maps. Returns where the bodies' maps lie, where the floor's light map does, and its texels.

        `placements` map each body's centred mesh to the world.
        """
        caster_error = max((resources.mesh(body).caster_error for body in scene.labelled or scene.bodies), default=0.0)
        frame = _fit(scene, placements, caster_error)
        heights = self._draw(scene, placements, frame, resources)
        wide = _blurred(heights)

        # Bodies read the mean height from above, and for each light its mean and mean square: a variance shadow map.
        above = cv2.resize(wide[_SIDE // _SHRINK : 2 * _SIDE // _SHRINK], (_SIDE, _SIDE))
        lit = heights[2 * _SIDE :]
        self.moments.write(cv2.merge([above, above]), (0, _SIDE, _SIDE, _SIDE))
        if scene.lights:
            moments = cv2.GaussianBlur(cv2.merge([lit, lit * lit]), (3, 3), 0)
            self.moments.write(moments, (0, 2 * _SIDE, _SIDE, len(lit)))
        floor_frame = frame
        if frame.low[2] != scene.room.low[2]:  # Maps that lie on a table or in a tote do not reach the floor.
            floor_frame = _fit(replace(scene, ground=None, shadowed=_setting_cube(scene, frame)), placements, 0)
            heights = self._draw(scene, placements, floor_frame, resources)
            wide = _blurred(heights)
        return frame, floor_frame, _floor_light(scene, floor_frame, heights, wide)

    def _draw(self, scene: Scene, placements: Array, frame: ShadowFrame, resources: GLResources) -> Array:
        context = gl_context()
        tiles = len(frame.slides)
        viewport = (0, 0, _SIDE, _SIDE * tiles)
        self._target.viewport = viewport
        self._target.use()
        self._target.clear()
        context.enable_only(moderngl.BLEND)
        context.blend_equation = moderngl.MAX
        slides = np.resize(frame.slides, (_MAX_TILES, 2))
        self.program.set(low=frame.low, size=frame.size, slides=slides, tiles=tiles, reach=frame.reach)
        for body, placement in zip(scene.bodies, placements, strict=True):
            if body.casts_shadow:
                self.program.set(to_world=placement[:3])
                resources.mesh(body).shadow_caster.render(instances=tiles)
        heights = np.empty((_SIDE * tiles, _SIDE), np.float32)
        self._target.read_into(heights, viewport, components=1, dtype="f4")
        return heights


def _blurred(maps: Array) -> Array:
    small = cv2.resize(maps, None, fx=1 / _SHRINK, fy=1 / _SHRINK, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.GaussianBlur(small, (0, 0), _WIDE))


def _setting_cube(scene: Scene, frame: ShadowFrame) -> tuple[Array, float]:
    """The centre and half side of a cube that holds the bodies' maps and what they stand on, down to the floor."""
    middle = frame.low + frame.size / 2
    return middle, float(frame.size[0] + 2 * (middle[2] - scene.room.low[2]))


def _fit(scene: Scene, placements: Array, caster_error: float) -> ShadowFrame:
    """The maps cover the bodies and their shadows, less strays far from the labelled ones."""
    halves = np.array([half_sides(body.mesh) for body in scene.bodies]).reshape(-1, 3)
    corners = (_CORNERS * halves[:, None]) @ placements[:, :3, :3].transpose(0, 2, 1) + placements[:, None, :3, 3]
    if scene.shadowed:
        middle, span = scene.shadowed
    else:
        labelled = corners[[body.obj is not None for body in scene.bodies]]
        middle = np.array([median(axis) for axis in labelled.mean(axis=1).T.tolist()])
        span = 6 * median(np.abs(labelled - middle).max(axis=(1, 2)).tolist())
    if not scene.bodies:
        corners = middle + span * _CORNERS
    floor = scene.room.low[2]
    if scene.ground is not None and scene.ground > floor + span / 50:
        floor = scene.ground
    corners = np.clip(corners.reshape(-1, 3), middle - span, middle + span)
    height = np.maximum(corners[:, 2] - floor, 0)
    slides = np.array([[0, 0], [0, 0], *(light.direction[:2] / light.direction[2] for light in scene.lights)])
    feet = (corners[:, :2] - slides[:, None] * height[:, None]).reshape(-1, 2)
    side = float(np.ptp(feet, axis=0).max()) * 1.2  # The margin keeps the blurs of neighbouring tiles apart.
    low = np.append((feet.min(axis=0) + feet.max(axis=0) - side) / 2, floor)
    bias = 1.5 * side / _SIDE + caster_error
    size = np.array([side, side, max(height.max(), side / 100) * 1.01])
    return ShadowFrame(low, size, slides, 2 * _WIDE * _SHRINK * side / _SIDE, bias)


def _floor_light(scene: Scene, frame: ShadowFrame, heights: Array, wide_heights: Array) -> Array:
    """The floor's irradiance, gamma-encoded. A shadow blurs with the height of what casts it."""
    tiles = len(frame.slides)
    size = _SIDE, len(heights)
    cover = (heights > 0).astype(np.float32)
    cover[:_SIDE] = heights[:_SIDE]
    cover = cv2.GaussianBlur(cover, (5, 5), 0)
    wide = _blurred(cover)
    spread = np.array([0, 0, *(light.softness for light in scene.lights)], np.float32).repeat(_SIDE // _SHRINK)
    blend = np.minimum(wide_heights / (wide + 1e-4) * (spread[:, None] * float(frame.size[2] / frame.reach / 2)), 1)
    blend[: 2 * _SIDE // _SHRINK] = np.array([0.6, 1], np.float32).repeat(_SIDE // _SHRINK)[:, None]
    direct = [light.colour * light.direction[2] for light in scene.lights]
    lost = np.array([0.75 * scene.environment, 0.2 * scene.environment, *direct], np.float32)
    full = (scene.environment + sum(direct)).astype(np.float32)
    layers = cover, cv2.resize(wide, size), cv2.resize(blend, size)
    cover, wide, blend = (layer.reshape(tiles, _SIDE, _SIDE) for layer in layers)
    return _encoded(cover, wide, blend, lost, full, _LEVELS)


@kernel
def _encoded(sharp: Array, wide: Array, blend: Array, lost: Array, full: Array, levels: Array) -> Array:
    """RGBX of the `full` light, less what each tile's shade takes. Edge texels, which light the rest, have none."""
    tiles, side = sharp.shape[:2]
    out, light = np.zeros((side, side, 4), np.uint8), np.empty((3, side), np.float32)
    scale, last = np.float32((len(levels) - 1) / HEADROOM ** (GAMMA / 2)), np.float32(len(levels) - 1)
    for y in range(side):
        for channel in range(3):
            row = light[channel]
            row[:] = full[channel]
            for tile in range(tiles if 0 < y < side - 1 else 0):
                near, far, share, amount = sharp[tile, y], wide[tile, y], blend[tile, y], lost[tile, channel]
                for x in range(side):
                    row[x] -= amount * (near[x] + (far[x] - near[x]) * share[x])
            row[0] = row[-1] = full[channel]
            for x in range(side):
                root = np.sqrt(abs(row[x])) * scale + np.float32(0.5)
                row[x] = root if root < last else last
            for x in range(side):
                out[y, x, channel] = levels[np.uint32(row[x])]
    return out
