"""What a placement works on, and what it returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from posegen.generation.objects.drawable import Drawable
from posegen.generation.objects.prepare import PreparedObject
from posegen.generation.sampling.streams import Random
from posegen.generation.scene import Body, Material, Scene, View
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera
from posegen.geometry.transforms import rotation_from_quaternion
from posegen.recipe.schema import Recipe


class BadLayout(Exception):
    """This draw of a scene cannot be used. The message says why; the sampler draws again."""


@dataclass(frozen=True)
class UnplacedBody:
    """A body before it has a pose."""

    drawable: Drawable
    outline: Array  # points whose convex hull is its own, scale applied
    size: float  # its diameter
    model: PreparedObject | None = None
    scale: Array = field(default_factory=lambda: np.ones(3))
    primitive: tuple[str, Array] | None = None  # a MuJoCo geom type and size that stand for it
    material: Material | None = None  # where it is not drawn at random
    casts_shadow: bool = True

    @classmethod
    def from_model(cls, model: PreparedObject) -> "UnplacedBody":
        return cls(model.assets.drawable, model.assets.hull, model.diameter, model)

    @classmethod
    def from_body(cls, body: Body) -> "UnplacedBody":
        drawable, size = body.drawable, 2 * float(np.linalg.norm(body.half))
        outline = drawable.proxy_vertices + drawable.centre
        return cls(drawable, outline, size, body.model, material=body.material, casts_shadow=body.casts_shadow)

    @cached_property
    def centre(self) -> Array:
        return np.asarray(self.drawable.centre * self.scale)


@dataclass(frozen=True)
class Request:
    recipe: Recipe
    camera: Camera
    objects: list[UnplacedBody]
    distractors: list[UnplacedBody]
    size: float  # of a typical object
    rng: Random  # for the objects
    distractor_rng: Random


@dataclass(frozen=True)
class Layout:
    items: list[UnplacedBody]
    poses: Array  # T_world_obj by instant and item: (T, N, 4, 4)
    views: list[list[View]] = field(default_factory=list)  # by instant, the cameras that the placement fixes
    floor: float = 0.0
    ground: float | None = None  # the height that the objects stand at, if not the floor's
    focus: tuple[Array, float] | None = None  # the centre and size of what cameras frame, if not one object
    sampled: dict[str, Any] = field(default_factory=dict)
    meta: list[dict[str, Any]] = field(default_factory=list)  # by instant, further entries of meta.json
    shadowed: tuple[Array, float] | None = None  # as in `Scene`
    backdrop: Scene | None = None  # whose lights and room are kept, in place of drawn ones


def typical_size(items: list[UnplacedBody]) -> float:
    return float(np.exp(np.mean(np.log([item.size for item in items if item.model]))))


def uniform_rotation(rng: Random) -> Array:
    return rotation_from_quaternion(rng.normal(size=4))
