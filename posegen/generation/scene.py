"""What the sampler hands to the renderer and the labeller. The world's z points up."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from posegen.generation.objects.drawable import Drawable
from posegen.generation.objects.prepare import PreparedObject
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera


@dataclass(frozen=True, eq=False)
class Pattern:
    """A square RGBA image that tiles. Its identity names it in the renderer's cache."""

    texels: Array

    @cached_property
    def mean(self) -> Array:
        return np.asarray(self.texels[::64, ::64, :3].mean(axis=(0, 1)) / 255)


@dataclass(frozen=True)
class Material:
    """The sRGB albedo is `colour + palette @ texel`, where the texel comes from `pattern`, laid out by `mapping`.

    With no `colour`, it is the mesh's own.
    """

    colour: Array | None = None
    roughness: float = 0.6
    metallic: float = 0.0
    pattern: Pattern | None = None
    palette: Array = field(default_factory=lambda: np.zeros((3, 3)))
    mapping: Array = field(default_factory=lambda: np.zeros((2, 4)))  # from (x, y, z, 1) to texture coordinates
    hue: float = 0.0  # radians, by which the albedo is turned about grey

    def mean_colour(self) -> Array:
        texel = np.zeros(3) if self.pattern is None else self.pattern.mean
        return np.clip((0.5 if self.colour is None else self.colour) + self.palette @ texel, 0, 1)


@dataclass(frozen=True)
class Body:
    drawable: Drawable
    T_world_obj: Array
    material: Material = field(default_factory=Material)
    model: PreparedObject | None = None  # Bodies without one occlude, and are not labelled.
    scale: Array = field(default_factory=lambda: np.ones(3))
    casts_shadow: bool = True

    @cached_property
    def centre(self) -> Array:
        return np.asarray(self.T_world_obj[:3, :3] @ (self.drawable.centre * self.scale) + self.T_world_obj[:3, 3])

    @cached_property
    def half(self) -> Array:
        return np.asarray(self.drawable.half * self.scale)


@dataclass(frozen=True)
class Light:
    direction: Array  # towards the light
    colour: Array  # linear; 1 shows a facing surface at its albedo
    softness: float


@dataclass(frozen=True)
class Room:
    """A box around everything, cameras included. It never hides a body."""

    low: Array
    high: Array
    floor: Material
    walls: Material
    pool: Array  # x and y of the brightest spot of the floor, and the distance over which its light fades


@dataclass(frozen=True, eq=False)
class Scene:
    """One instant. An instance's id is 1 plus its place among the labelled bodies."""

    bodies: list[Body]
    lights: list[Light]
    environment: Array  # the linear colour of the light from all around
    room: Room
    ground: float | None = None  # the height that the bodies stand at, where that is not the room's floor
    shadowed: tuple[Array, float] | None = None  # a cube's centre and half side, if not about the labelled bodies

    @cached_property
    def labelled(self) -> list[Body]:
        return [body for body in self.bodies if body.model is not None]


@dataclass(frozen=True)
class View:
    """The pose is that of MuJoCo's and OpenGL's camera: x right, y up, looking along -z."""

    camera: Camera
    T_world_glcam: Array
    gain: Array = field(default_factory=lambda: np.ones(3))  # exposure and white balance, linear
    blur: float = 0.0  # pixels
    noise: float = 0.0  # grey levels
    sampled: dict[str, Any] = field(default_factory=dict)
