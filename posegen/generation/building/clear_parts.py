"""Warns of the clear bodies that the rasteriser will draw opaque."""

import logging
from collections.abc import Sequence

from posegen.generation.objects.prepared import PreparedObject
from posegen.recipe.schema import CLEAR_MATERIALS, MaterialName, Recipe

_NAMED = 5


def warn_of_clear_parts(recipe: Recipe, models: Sequence[PreparedObject], clear_container: bool) -> None:
    """Warn once, of all that may be clear. `clear_container` says whether the container's file makes it so."""
    if recipe.renderer != "raster":
        return
    names = [
        model.name
        for model in models
        if _may_be_clear(recipe, model.source.spec.material, bool(model.finish and model.finish["transmission"]))
    ]
    if _may_be_clear(recipe, recipe.placement.container_material, clear_container):
        names.append("the container")
    if not names:
        return
    listed = ", ".join(names[:_NAMED])
    if len(names) > _NAMED:
        listed += f" and {len(names) - _NAMED:,} more"
    logging.getLogger("posegen").warning(
        f"the rasteriser cannot show clear materials, so it draws {listed} opaque. Add --renderer traced."
    )


def _may_be_clear(recipe: Recipe, names: list[MaterialName] | None, by_its_file: bool) -> bool:
    if names:
        return not CLEAR_MATERIALS.isdisjoint(names)
    return by_its_file and not recipe.materials.recolour
