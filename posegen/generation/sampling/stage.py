"""The public face of a placement that a user writes: `posegen.Stage`, and the bodies on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from posegen.errors import InputError
from posegen.generation.objects import shapes
from posegen.generation.objects.prepare import cached, prepare
from posegen.generation.objects.prepared import PreparedObject
from posegen.generation.objects.sources import ObjectSource, unlabelled_sources
from posegen.generation.sampling.layout import BadLayout, Request, UnplacedBody, uniform_rotation
from posegen.generation.scene import Material
from posegen.geometry.arrays import UNITS, Array, Points, Pose
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import nearest_rotation, pose, rotation, rotation_between
from posegen.recipe.schema import ObjectSpec, Units
from posegen.runtime.store import PathArg

_RIGID = 1e-3  # the most that an entry of a pose may differ from a rigid one's
_FARTHEST = 1e4  # metres
_Z = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class StageBody:
    """A body that a placement must give a pose: an instance of an object, or a distractor.

    Attributes:
        name: The object's name, or "distractor".
        obj_id: The object's id, or `None` for a distractor.
        diameter: The largest distance between two of its points, in metres.
        hull: (V, 3): the corners of its convex hull, in its own frame.
    """

    name: str
    obj_id: int | None
    diameter: float
    hull: Points = field(repr=False)
    _body: UnplacedBody = field(repr=False)


@dataclass(frozen=True)
class Prop:
    """An unlabelled body that the placement has added."""

    body: UnplacedBody
    poses: Array  # (T, 4, 4), or (1, 4, 4) if it stands still


class Stage:
    """What a placement in Python is given: one scene's bodies, a random generator, and ways to lay things out.

    The placement returns `T_world_obj` of each of the `bodies`: (N, 4, 4), or (T, N, 4, 4) for each of the `times`.
    Lengths are metres and angles degrees. The world's z points up, and its floor is z = 0.

    Attributes:
        bodies: The instances that the recipe has drawn for this scene, and then its distractors.
        rng: A NumPy generator that the recipe's seed and the scene's index fix.
        index: The scene's index in the dataset.
        times: The seconds at each frame of a sequence. A still scene has the one time 0.
    """

    def __init__(self, request: Request, props: list[Prop]) -> None:
        self.bodies = tuple(_stage_body(body) for body in request.bodies)
        self.rng = request.rng
        self.index = request.index
        sequence = request.recipe.sequence
        self.times = np.arange(sequence.frames) / sequence.fps if sequence else np.zeros(1)
        self._props = props
        self._request = request

    @staticmethod
    def pose(x: float = 0, y: float = 0, z: float = 0, *, roll: float = 0, pitch: float = 0, yaw: float = 0) -> Pose:
        """A 4x4 pose: turned about the world's x, y and z axes in that order, and then moved."""
        R = np.eye(3)
        for axis, degrees in zip(np.eye(3), (roll, pitch, yaw), strict=True):
            R = rotation(axis, math.radians(degrees)) @ R
        return pose(R, [x, y, z])

    def random_rotation(self) -> Pose:
        """A 4x4 pose at the origin, with all rotations equally likely."""
        return pose(uniform_rotation(self.rng))

    def rest(self, body: StageBody, x: float = 0, y: float = 0, z: float = 0, *, yaw: float | None = None) -> Pose:
        """A pose in which the body lies on the level plane at height `z`, with its middle above (x, y).

        One of its stable faces is drawn, and so is its turn about the vertical unless `yaw` gives it.
        """
        if not isinstance(body, StageBody):
            raise InputError(f"`rest` takes one of `stage.bodies`, not a {type(body).__name__}.")
        shape = body._body
        R = np.eye(3)
        if shape.model is not None:
            resting = shape.model.resting
            R = rotation_between(-resting[self.rng.choice(len(resting), p=resting[:, 3]), :3], _Z)
        R = self.pose(yaw=self.rng.uniform(0, 360) if yaw is None else yaw)[:3, :3] @ R
        middle = R @ shape.centre
        bottom = (shape.mesh.vertices @ (R[2] * shape.scale)).min()
        return pose(R, [x - middle[0], y - middle[1], z - bottom])

    def settle(self, poses: ArrayLike) -> Array:
        """Let all bodies fall from these poses onto the floor, the props and each other. Returns where they rest.

        Bodies collide as their convex hulls. If they do not come to rest, the scene is drawn again.
        """
        from posegen.generation.sampling.settling import settled

        start = rigid_poses(poses, [(len(self.bodies),)], "the poses to settle")
        props = [(self._colliding(prop.body), prop.poses[0]) for prop in self._props]
        return settled(self._request.bodies, start, props, self._request.size)

    def add_box(self, size: ArrayLike, pose: ArrayLike | None = None, *, colour: Sequence[float] | None = None) -> None:
        """Add an unlabelled box.

        Args:
            size: Its three sides.
            pose: That of its centre: 4x4, or one for each of the `times`. By default the origin.
            colour: sRGB, from 0 to 1. By default each scene draws a material.
        """
        sides = np.asarray(size, float)
        if sides.shape != (3,) or not ((sides > 0) & (sides < _FARTHEST)).all():
            raise InputError(f"a box's size must be three lengths above 0, in metres, and is {sides.tolist()}.")
        half = sides / 2
        box = UnplacedBody(_cube(), _cube().vertices * half, math.hypot(*sides), scale=half, solid=True)
        self._add(box, pose, colour)

    def add_mesh(
        self,
        file: PathArg,
        pose: ArrayLike | None = None,
        *,
        units: Units | None = None,
        colour: Sequence[float] | None = None,
    ) -> None:
        """Add an unlabelled mesh.

        Args:
            file: A mesh file. A relative path starts at the placement's folder.
            pose: As in `add_box`, of the mesh's own frame.
            units: The file's unit of length, where it states none. By default the recipe's.
            colour: As in `add_box`, but by default a coloured mesh keeps its own.
        """
        script = self._request.assets.script
        assert script is not None
        path = Path(script.name).parent / Path(file).expanduser()
        if not path.is_file():
            raise InputError(f"there is no file {path}. A relative path starts at the placement's folder.")
        if units is not None and units not in UNITS:
            raise InputError(f'units: "{units}" is not one of {", ".join(UNITS)}.')
        (source,) = unlabelled_sources(ObjectSpec(str(path), units=units), self._request.recipe, "add_mesh")
        self._add(UnplacedBody.from_unlabelled(self._prepared(source)), pose, colour)

    def reject(self, reason: str) -> NoReturn:
        """Give this draw up, and be called again with other random numbers. The build's summary counts the reasons."""
        raise BadLayout(str(reason))

    def _add(self, body: UnplacedBody, poses: ArrayLike | None, colour: Sequence[float] | None) -> None:
        if colour is not None:
            rgb = np.asarray(colour, float)
            if rgb.shape != (3,) or not ((rgb >= 0) & (rgb <= 1)).all():
                raise InputError(f"a colour must be three numbers from 0 to 1, and is {rgb.tolist()}.")
            body = replace(body, material=Material(rgb))
        checked = rigid_poses(np.eye(4) if poses is None else poses, [(), self.times.shape], "a prop's pose")
        self._props.append(Prop(body, checked.reshape(-1, 4, 4)))

    def _colliding(self, body: UnplacedBody) -> list[Points]:
        """Convex hulls that follow a prop's hollows."""
        if body.prepared is None:
            return [body.outline]
        return self._prepared(replace(body.prepared.source, concave=True)).convex_parts

    def _prepared(self, source: ObjectSource) -> PreparedObject:
        model = self._request.labelled[0].model
        assert model is not None
        return cached(source, model.entry.parent) or prepare(source, model.entry.parent)


def rigid_poses(value: object, shapes: list[tuple[int, ...]], what: str) -> Array:
    """A user's poses as exactly rigid matrices. `shapes` are those that may stand before the 4x4."""
    wanted = " or ".join(dict.fromkeys(str((*shape, 4, 4)) for shape in shapes))
    try:
        poses = np.array(value, float)
    except (ValueError, TypeError):
        poses = np.zeros(())
    if not poses.ndim:
        raise InputError(f"{what} must be 4x4 matrices of the shape {wanted}, and not this {type(value).__name__}.")
    if poses.shape not in [(*shape, 4, 4) for shape in shapes]:
        raise InputError(f"{what} must have the shape {wanted}, and not {poses.shape}.")
    for index in np.ndindex(poses.shape[:-2]):
        T = poses[index]
        which = f"{what}, at index {list(index)}," if index else what
        if not np.isfinite(T).all():
            raise InputError(f"{which} holds NaN or infinity.")
        if np.abs(T).max() > _FARTHEST:
            raise InputError(f"{which} lies over {_FARTHEST:g} m from the origin. Give metres.")
        rigid = pose(nearest_rotation(T[:3, :3]), T[:3, 3])
        if np.abs(T - rigid).max() > _RIGID or np.linalg.det(T[:3, :3]) < 0:
            raise InputError(
                f"{which} is not rigid. A pose holds a rotation without scale or mirroring, the position in its last "
                "column, and 0 0 0 1 in its last row."
            )
        poses[index] = rigid
    return poses


def _stage_body(body: UnplacedBody) -> StageBody:
    hull = body.outline.copy()
    if body.obj is None:
        return StageBody("distractor", None, body.size, hull, body)
    return StageBody(body.obj.name, body.obj.obj_id, body.size, hull, body)


@cache
def _cube() -> Mesh:
    return shapes.box([1, 1, 1])
