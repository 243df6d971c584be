"""Chooses the workers for a recipe."""

import math

from posegen.generation.objects.sources import ObjectSource
from posegen.generation.rendering.devices import CHOSEN
from posegen.recipe.schema import Recipe, calibrations
from posegen.runtime.workers import Workers, default_count

_FRAMES_PER_WORKER = 15  # A process costs about this many frames to start.
_TRACED_FRAMES_PER_WORKER = 3
_TRACER_BYTES = 500 << 20
_TRACER_BYTES_PER_PIXEL = 300
_BYTES_PER_PIXEL = 70
_BYTES_PER_FILE_BYTE = 25  # of a mesh
_MESHES_HELD = 32


def make_pool(recipe: Recipe, sources: list[ObjectSource], frames: float = math.inf, ray: str | None = None) -> Workers:
    """Start the recipe's workers, or by default as many as the cores, the memory and the number of frames allow."""
    memory = _extra_memory(recipe, sources)
    count = recipe.workers or 0
    if not count and not ray:
        per_worker = _TRACED_FRAMES_PER_WORKER if recipe.renderer == "traced" else _FRAMES_PER_WORKER
        count = default_count(frames / per_worker, memory)
    environment = {CHOSEN: ",".join(map(str, recipe.devices))} if recipe.devices else {}
    return Workers(count, ray=ray, environment=environment)


def _extra_memory(recipe: Recipe, sources: list[ObjectSource]) -> int:
    """The bytes that a worker needs for a chosen image size and for the largest meshes."""
    pixels = 0
    if recipe.size:
        pixels = math.prod(recipe.size)
    else:
        pixels = sum(camera.width * camera.height for camera in calibrations(recipe))
    file_sizes = sorted(path.stat().st_size for path in {source.path for source in sources} if path)
    tracer = _TRACER_BYTES + _TRACER_BYTES_PER_PIXEL * pixels if recipe.renderer == "traced" else 0
    return tracer + _BYTES_PER_PIXEL * pixels + _BYTES_PER_FILE_BYTE * sum(file_sizes[-_MESHES_HELD:])
