"""Chooses the workers for a recipe."""

import math

from posegen.generation.objects.sources import ObjectSource
from posegen.generation.rendering.devices import CHOSEN
from posegen.recipe.schema import Intrinsics, Recipe
from posegen.runtime.workers import Workers, default_count

_FRAMES_PER_WORKER = 15  # A process costs about this many frames to start.
_BYTES_PER_PIXEL = 70
_BYTES_PER_FILE_BYTE = 25  # of a mesh
_MESHES_HELD = 32


def make_pool(recipe: Recipe, sources: list[ObjectSource], frames: float = math.inf, ray: str | None = None) -> Workers:
    camera = recipe.camera
    pixels = math.prod(recipe.size or ((camera.width, camera.height) if isinstance(camera, Intrinsics) else (0,)))
    files = sorted(path.stat().st_size for path in {source.path for source in sources} if path)
    extra = _BYTES_PER_PIXEL * pixels + _BYTES_PER_FILE_BYTE * sum(files[-_MESHES_HELD:])
    return Workers(
        recipe.workers or (0 if ray else default_count(frames / _FRAMES_PER_WORKER, extra)),
        ray=ray,
        environment={CHOSEN: ",".join(map(str, recipe.devices))} if recipe.devices else {},
    )
