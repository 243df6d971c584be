"""The table of placements. An entry holds all that the rest of posegen knows of one.

A build's parent process reads it, so it names each `place` function and imports none.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from posegen.conditions import ESTIMATOR_AXES, PHYSICAL
from posegen.recipe.schema import Recipe


class Option(StrEnum):
    """The keys of a recipe that only some placements act on. The others refuse them, where they would do nothing."""

    MJCF = "placement.mjcf"
    CAMERAS = "views.cameras"
    POSES = "views.poses"
    SEVERAL_VIEWS = "views.per_scene"
    BIN_SIZE = "placement.bin_size"
    CONTAINER = "placement.container"
    CONTAINER_MATERIAL = "placement.container_material"
    REST = "placement.rest"
    MOTION = "sequence.motion"
    TASK_LOOK = "placement.task_look"
    PYTHON = "placement.python"


SAMPLED_VIEWS = frozenset({Option.POSES, Option.SEVERAL_VIEWS})  # for a placement that any camera may look at
_DROPPED = SAMPLED_VIEWS | {Option.REST, Option.MOTION}


class Reach(NamedTuple):
    """How far a placement's objects may lie from a camera. It sets the depth scale."""

    subject: float  # the diameter of what a camera frames
    across: float  # how far behind that the farthest object may lie
    distance_factor: float = 1  # by which a camera may stand farther off than the recipe's range


def scattered_reach(recipe: Recipe, diameter: float, count: int) -> Reach:
    """The reach of `count` objects of this diameter that lie side by side."""
    return Reach(diameter, diameter * (1 + 2 * math.sqrt(count + 2) * recipe.placement.spread[1]))


def _floating_reach(recipe: Recipe, diameter: float, count: int) -> Reach:
    reach = scattered_reach(recipe, diameter, count)
    if count > 20:  # A crowded view spills backwards.
        return reach._replace(distance_factor=4)
    return reach


def _bin_reach(recipe: Recipe, diameter: float, count: int) -> Reach:
    if recipe.placement.bin_size:
        diagonal = math.hypot(*recipe.placement.bin_size)
    else:
        diagonal = diameter * max(1.2 * math.sqrt(count), 2.6)
    return Reach(diagonal, diagonal)


def heap_diameter(diameter: float, count: int) -> float:
    """The most that cameras frame of a heap of `count` objects of this diameter."""
    return diameter * (1 + 1.5 * math.sqrt(count))


def _heap_reach(recipe: Recipe, diameter: float, count: int) -> Reach:
    across = heap_diameter(diameter, count)
    return Reach(across, 2 * across)


def _bin_conflicts(recipe: Recipe) -> Iterator[str]:
    if recipe.placement.container and recipe.placement.bin_size:
        yield "placement.container and placement.bin_size both give the bin. Keep one"


def _push_conflicts(recipe: Recipe) -> Iterator[str]:
    if not recipe.sequence or recipe.sequence.fps != 20:
        yield "a push scene is a sequence at 20 fps"
    one_instance = recipe.placement.objects_per_scene == recipe.copies == (1, 1)
    if not one_instance or recipe.placement.distractors != (0, 0):
        yield "a push scene holds one object, once, and no distractors"
    if recipe.empty or any(spec.copies not in (None, (1, 1)) for spec in recipe.objects):
        yield "a push scene holds its object once. Remove empty and the object's copies"


@dataclass(frozen=True)
class Placement:
    """One way to lay a scene out.

    Attributes:
        place: "module:function", which takes a `Request` and returns a `Layout` (generation/sampling/layout.py).
        accepts: The options that a recipe may set.
        requires: The options that a recipe must set.
        conflicts: Yields whatever else is wrong with a recipe for this placement.
        axes: The names of the axes that it can be built under.
        reach: Takes the recipe, the largest object's diameter and the most instances in a scene.
        image_size: The width and height, where the recipe gives neither a size nor a calibration.
        concave: Whether its physics needs collision shapes that follow an object's hollows.
        copies_look_alike: Whether the copies of an object in a scene share one material.
    """

    place: str
    accepts: Set[Option] = SAMPLED_VIEWS
    requires: Set[Option] = frozenset()
    conflicts: Callable[[Recipe], Iterable[str]] | None = None
    axes: Collection[str] = tuple(ESTIMATOR_AXES)
    reach: Callable[[Recipe, float, int], Reach] = scattered_reach
    image_size: tuple[int, int] = (640, 480)
    concave: bool = False
    copies_look_alike: bool = False


PLACEMENTS = {
    "tabletop": Placement("posegen.generation.sampling.placements.tabletop:place", accepts=_DROPPED),
    "floating": Placement(
        "posegen.generation.sampling.placements.floating:place", accepts=frozenset(), reach=_floating_reach
    ),
    "bin": Placement(
        "posegen.generation.sampling.placements.bins:place",
        accepts=SAMPLED_VIEWS | {Option.BIN_SIZE, Option.CONTAINER, Option.CONTAINER_MATERIAL},
        conflicts=_bin_conflicts,
        reach=_bin_reach,
        concave=True,
        copies_look_alike=True,  # They come from one batch.
    ),
    "heap": Placement(
        "posegen.generation.sampling.placements.heap:place", reach=_heap_reach, concave=True, copies_look_alike=True
    ),
    "mjcf": Placement(
        "posegen.generation.sampling.placements.mjcf:place",
        accepts=_DROPPED | {Option.CAMERAS},
        requires={Option.MJCF},
        concave=True,
    ),
    "python": Placement(
        "posegen.generation.sampling.placements.python:place", requires={Option.PYTHON}
    ),  # Its reach is measured, by building/scripts.py.
    "push": Placement(
        "posegen.pushing.placement:place",
        accepts=SAMPLED_VIEWS | {Option.TASK_LOOK},
        conflicts=_push_conflicts,
        axes=tuple(PHYSICAL | ESTIMATOR_AXES),
        image_size=(320, 240),
    ),
}


def placement_of(recipe: Recipe) -> Placement:
    """The placement that a loaded recipe names."""
    return PLACEMENTS[recipe.placement.kind]
