"""Piles parts in a user's container."""

from typing import NamedTuple

import numpy as np

from posegen.errors import InputError
from posegen.generation.objects.coarse import outline_of
from posegen.generation.objects.container import Container, fixture_hulls, load_container, mesh_digest
from posegen.generation.objects.prepared import PreparedObject
from posegen.generation.sampling.appearance import has_colours
from posegen.generation.sampling.layout import Layout, Request, UnplacedBody
from posegen.generation.sampling.pile import bulk, fewest_copies, pour, room_in
from posegen.generation.sampling.pouring import Site, start_rotation
from posegen.generation.scene import Material
from posegen.geometry.arrays import MM, Array
from posegen.recipe.schema import Recipe


class CheckedContainer(NamedTuple):
    """What planning needs to know of a container."""

    sha256: str
    diameter: float
    warnings: list[str]
    is_clear: bool  # by its file


def place(request: Request) -> Layout:
    """Pour the bodies into the recipe's container."""
    container = load_container(request.recipe)
    pile = pour(request, request.bodies, _site(container, [body.obj for body in request.labelled if body.obj]))
    mesh = container.mesh
    material = Material() if has_colours(mesh) and not request.recipe.materials.recolour else None
    shown = UnplacedBody(mesh, outline_of(mesh), 2 * mesh.radius, material=material, is_container=True)
    sides = np.ptp(container.cavity.bounds, axis=0)
    middle = np.array([0, 0, pile.centres[:, 2].mean()])
    return Layout(
        [*pile.bodies, shown],
        np.array([[*pile.poses, np.eye(4)]]),
        floor=-0.002 * mesh.radius,  # clear of a bottom that is a single sheet
        focus=(middle, float(np.linalg.norm(sides[:2]))),
        sampled={"bin_size": sides.tolist(), **pile.sampled},
        shadowed=(mesh.centre, 2 * mesh.radius),
    )


def check(recipe: Recipe, objects: list[PreparedObject]) -> CheckedContainer:
    """Raise `InputError` unless the recipe's container is open, and has room for the fewest parts of any scene."""
    container = load_container(recipe)
    site = _site(container, objects)
    sides = np.ptp(container.cavity.bounds, axis=0)
    where = f"the container {recipe.placement.container}, which measures {_in_mm(sides)} inside"
    bodies = [UnplacedBody.from_object(obj) for obj in objects]
    for obj, body in zip(objects, bodies, strict=True):
        if start_rotation(site, body, np.random.default_rng(0)) is None:
            raise InputError(
                f"{obj.name} ({_in_mm(np.ptp(obj.hull, axis=0))}) does not fit in {where}. Check --units, or use a "
                "larger container."
            )
    needs = sorted((fewest_copies(recipe, body) * bulk(body) for body in bodies), reverse=True)
    need = sum(needs[: recipe.placement.objects_per_scene[1]])
    room = room_in(container.cavity, max(obj.diameter for obj in objects))
    if need > room:
        raise InputError(
            f"the parts do not fit in {where}: the fewest copies that a scene may have take {need / room:.1f} times "
            "its room. Lower --copies, or use a larger container."
        )
    mesh = container.mesh
    is_clear = mesh.finish is not None and mesh.finish.transmission > 0
    return CheckedContainer(mesh_digest(mesh), 2 * mesh.radius, container.warnings, is_clear)


def _site(container: Container, objects: list[PreparedObject]) -> Site:
    smallest = min(objects, key=lambda obj: obj.diameter)
    hulls = fixture_hulls(container.mesh, smallest.diameter, smallest.entry.parent, container)
    cavity = container.cavity
    return Site(cavity.sides, cavity.bounds[:, :2], hulls=hulls, mesh=container.mesh, cavity=cavity)


def _in_mm(sides: Array) -> str:
    return " x ".join(f"{side / MM:,.0f}" for side in sides) + " mm"
