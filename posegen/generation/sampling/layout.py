"""What a placement works on, and what it returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from posegen.generation.objects.prepared import PreparedObject
from posegen.generation.sampling.assets import Assets
from posegen.generation.sampling.streams import Random
from posegen.generation.scene import Body, Material, Scene, View
from posegen.geometry.arrays import Array, Points, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import rotation_from_quaternion
from posegen.recipe.schema import Recipe


class BadLayout(Exception):
    """This draw of a scene cannot be used. The message says why; the sampler draws again."""


@dataclass(frozen=True)
class UnplacedBody:
    """A `Body` before it has a pose and a drawn material, with what placing it needs."""

    mesh: Mesh
    outline: Points  # whose convex hull is its own, scale applied
    size: float  # its diameter
    obj: PreparedObject | None = None
    scale: Array = field(default_factory=lambda: np.ones(3))
    primitive: tuple[str, Array] | None = None  # a MuJoCo geom type and size that stand for it
    material: Material | None = None  # where it is not drawn at random
    casts_shadow: bool = True
    solid: bool = False
    prepared: PreparedObject | None = None  # as in `Body`
    is_distractor: bool = False
    is_container: bool = False

    @classmethod
    def from_object(cls, obj: PreparedObject) -> Self:
        """An instance of an object."""
        return cls(obj.mesh, obj.hull, obj.diameter, obj)

    @classmethod
    def from_unlabelled(cls, model: PreparedObject, is_distractor: bool = False) -> Self:
        """A body of the user's that gets no label."""
        return cls(model.mesh, model.hull, model.diameter, prepared=model, is_distractor=is_distractor)

    @property
    def model(self) -> PreparedObject | None:
        """Its entry in the cache, whether it is labelled or not."""
        return self.obj or self.prepared

    @cached_property
    def centre(self) -> Array:
        """The middle of its bounding box, in its own frame."""
        return np.asarray(self.mesh.centre * self.scale)

    def placed(self, T_world_obj: Pose, material: Material) -> Body:
        """The body at a pose, in a material."""
        return Body(
            self.mesh, T_world_obj, material, self.obj, self.scale, self.casts_shadow, self.solid, self.prepared
        )


@dataclass(frozen=True)
class Request:
    """The argument of a placement's `place`: the bodies of one scene, and the random streams to place them with."""

    recipe: Recipe
    camera: Camera
    labelled: list[UnplacedBody]
    distractors: list[UnplacedBody]
    size: float  # of a typical object
    rng: Random  # for the labelled bodies
    distractor_rng: Random
    index: int = 0  # of the scene
    assets: Assets = field(default_factory=Assets)

    @property
    def bodies(self) -> list[UnplacedBody]:
        """The labelled bodies, then the distractors."""
        return self.labelled + self.distractors

    def rng_for(self, body: UnplacedBody) -> Random:
        """The stream to place a body with, so that distractors leave the labelled bodies' poses alone."""
        return self.distractor_rng if body.obj is None else self.rng


@dataclass(frozen=True)
class Layout:
    """The result of a placement's `place`: the bodies of a scene, with their poses at each instant."""

    bodies: list[UnplacedBody]
    poses: Array  # T_world_obj by instant and body: (T, N, 4, 4)
    views: list[list[View]] = field(default_factory=list)  # by instant, the cameras that the placement fixes
    floor: float = 0.0
    ground: float | None = None  # the height that the objects stand at, if not the floor's
    focus: tuple[Array, float] | None = None  # the centre and size of what cameras frame, if not one object
    sampled: dict[str, Any] = field(default_factory=dict)  # the drawn values, for meta.json
    meta: list[dict[str, Any]] = field(default_factory=list)  # by instant, further entries of meta.json
    shadowed: tuple[Array, float] | None = None  # as in `Scene`
    backdrop: Scene | None = None  # whose lights and room are kept, in place of drawn ones


def typical_size(bodies: list[UnplacedBody]) -> float:
    """The geometric mean of the labelled bodies' diameters."""
    return float(np.exp(np.mean(np.log([body.size for body in bodies if body.obj]))))


def uniform_rotation(rng: Random) -> Array:
    """Draw a rotation matrix, all being equally likely."""
    return rotation_from_quaternion(rng.normal(size=4))
