"""Resolves a recipe's distractor meshes, occluder, Python placement and panoramas."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from posegen.errors import InputError
from posegen.generation.building.scripts import read_script, script_digest
from posegen.generation.objects.prepared import PreparedObject
from posegen.generation.objects.sources import ObjectSource, unlabelled_sources
from posegen.generation.sampling.assets import Assets
from posegen.generation.sampling.hdri import find_hdris
from posegen.recipe.schema import ObjectSpec, Recipe
from posegen.runtime.workers import Workers

Prepare = Callable[[list[ObjectSource]], list[PreparedObject]]

_TWINS_NAMED = 5


def find_assets(
    recipe: Recipe, objects: list[PreparedObject], prepare: Prepare, workers: Workers, cache: Path
) -> Assets:
    """Prepare what the recipe names. Distractors that resemble a labelled object are left out."""
    script = read_script(recipe.placement.python) if recipe.placement.python else None
    hdris = find_hdris(recipe.hdri, cache) if recipe.hdri else []
    distractors = []
    if recipe.distractors:
        meshes = prepare(unlabelled_sources(ObjectSpec(recipe.distractors), recipe, "distractors"))
        distractors = _without_twins(meshes, objects, workers, recipe.distractors)
    occluder = None
    if recipe.occlusion and recipe.occlusion.mesh:
        spec = ObjectSpec(recipe.occlusion.mesh, units=recipe.occlusion.units)
        if Path(spec.source).is_dir():
            raise InputError(f"occlusion.mesh: {spec.source} is a folder. Give one mesh file.")
        (occluder,) = prepare(unlabelled_sources(spec, recipe, "occlusion.mesh"))
    return Assets(distractors, occluder, script, hdris)


def asset_contents(assets: Assets) -> dict[str, object]:
    """What `Job.inputs` must hold a digest of, by name."""
    found: dict[str, object] = {}
    if assets.distractors:
        found["set of distractor meshes"] = [(obj.sha256, obj.look_sha256) for obj in assets.distractors]
    if assets.occluder:
        found["occluder's mesh"] = assets.occluder.sha256, assets.occluder.look_sha256
    if assets.script:
        found["placement's code"] = script_digest(assets.script)
    if assets.hdris:
        found["set of panoramas"] = [file.digest for file in assets.hdris]
    return found


def _without_twins(
    meshes: list[PreparedObject], objects: list[PreparedObject], workers: Workers, origin: str
) -> list[PreparedObject]:
    twins = list(workers.map(partial(_twin_of, objects=objects), meshes))
    pairs = [f"{mesh.name} (like {twin})" for mesh, twin in zip(meshes, twins, strict=True) if twin is not None]
    named = ", ".join(pairs[:_TWINS_NAMED])
    if len(pairs) > _TWINS_NAMED:
        named += f" and {len(pairs) - _TWINS_NAMED:,} more"
    if len(pairs) == len(meshes):
        raise InputError(
            f"every mesh of {origin} resembles a labelled object, which a network would learn to ignore: {named}. "
            "Give other distractors."
        )
    if pairs:
        logging.getLogger("posegen").warning(f"leaving out distractors that resemble a labelled object: {named}.")
    return [mesh for mesh, twin in zip(meshes, twins, strict=True) if twin is None]


def _twin_of(mesh: PreparedObject, objects: list[PreparedObject]) -> str | None:
    from posegen.generation.sampling.twins import resembles  # A build's parent does without numba.

    return next((obj.name for obj in objects if resembles(mesh, obj)), None)
