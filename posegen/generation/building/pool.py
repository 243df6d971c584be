"""Chooses the workers for a recipe."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Pools:
    """A build's workers. They are two pools only where a cluster's nodes cannot see the scratch folder."""

    frames: Workers  # to make frames
    files: Workers  # to prepare objects, and to write and check shards

    @property
    def are_apart(self) -> bool:
        return self.frames is not self.files


@contextmanager
def make_pools(recipe: Recipe, sources: list[ObjectSource], ray: str | None, in_bucket: bool) -> Iterator[Pools]:
    """Start a build's workers. Ray's nodes share the disk of a local output, and are taken to share none otherwise."""
    with make_pool(recipe, sources, recipe.n, ray) as workers:
        if ray and in_bucket:
            with Workers(default_count(workers.count, _extra_memory(recipe, sources))) as local:
                yield Pools(workers, local)
        else:
            yield Pools(workers, workers)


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
