"""Everything that fixes a dataset's frames, resolved once and sent to the workers."""

import math
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
from tqdm import tqdm

import posegen
from posegen.config import Recipe
from posegen.errors import InputError
from posegen.formats.shards import FORMAT_VERSION
from posegen.geometry import MM, Camera, intrinsics
from posegen.limits import MAX_INSTANCES, MAX_SCENES
from posegen.mesh import Mesh
from posegen.objects.prepare import Model, cached, prepare
from posegen.objects.sources import Source
from posegen.sampling.ranges import distance_range
from posegen.workers import Workers

_DEFAULT_SIZE = (640, 480)
_LIBRARIES = ("mujoco-core", "moderngl", "numpy", "numba", "opencv-python-headless", "simplejpeg", "isal", "trimesh")
_NOT_OF_THE_DATA = ("n", "out", "workers", "shard_size")


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    models: list[Model]
    camera: Camera
    depth_scale: float

    @property
    def frames_per_scene(self) -> int:
        return self.recipe.views.per_scene

    def key(self, index: int) -> str:
        return "{:06d}_{:06d}".format(*divmod(index, self.frames_per_scene))

    def shipped_meshes(self) -> "ShippedMeshes":
        return ShippedMeshes({model.obj_id: model for model in self.models})

    def about(self, renderer: str) -> dict[str, Any]:
        """The description that the manifest and every shard carry. It holds no time and no folder."""
        recipe = {key: value for key, value in msgspec.to_builtins(self.recipe).items() if key not in _NOT_OF_THE_DATA}
        recipe["scene"] = Path(recipe["scene"]).name
        recipe["objects"] = [spec | {"source": Path(spec["source"]).resolve().name} for spec in recipe["objects"]]
        installed = {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}
        return {
            "format_version": FORMAT_VERSION,
            "seed": self.recipe.seed,
            "recipe": recipe,
            "objects": {str(model.obj_id): {"name": model.name, "sha256": model.sha256} for model in self.models},
            "depth_scale": self.depth_scale,
            "versions": {"posegen": posegen.__version__, **installed},
            "renderer": renderer,
        }


@dataclass(frozen=True)
class ShippedMeshes:
    """The models as read back from their shipped PLYs, each when it is first needed."""

    models: dict[int, Model]

    def __contains__(self, obj_id: int) -> bool:
        return obj_id in self.models

    def __getitem__(self, obj_id: int) -> Mesh:
        return self.models[obj_id].assets.mesh

    def may_lack(self, obj_id: int) -> bool:
        return False


def plan(recipe: Recipe, sources: list[Source], cache: Path, workers: Workers, progress: bool = False) -> Job:
    found = [cached(source, cache) for source in sources]
    missing = [source for source, model in zip(sources, found, strict=True) if model is None]
    running = workers.map(partial(prepare, folder=cache), missing)
    prepared = list(tqdm(running, "preparing objects", len(missing), leave=False, disable=not (progress and missing)))
    models = [model or prepared.pop(0) for model in found]
    camera = _camera(recipe)
    per_scene = min(len(models), recipe.placement.objects_per_scene[1]) * recipe.copies[1]
    if not 0 < per_scene <= MAX_INSTANCES:
        raise InputError(f"copies: a scene would hold up to {per_scene} objects. It must be 1 to {MAX_INSTANCES}.")
    job = Job(recipe, models, camera, recipe.output.depth_scale or _depth_scale(recipe, camera, models, per_scene))
    if recipe.n > MAX_SCENES * job.frames_per_scene:
        raise InputError(f"n: a dataset holds at most {MAX_SCENES:,} scenes. Raise views.per_scene, or use more seeds.")
    return job


def _camera(recipe: Recipe) -> Camera:
    given = recipe.camera
    if given is None:
        return Camera.from_fov(recipe.views.fov, *recipe.size or _DEFAULT_SIZE)
    camera = Camera(intrinsics(given.fx, given.fy, given.cx, given.cy), given.width, given.height)
    return camera.resized(*recipe.size) if recipe.size else camera


def _depth_scale(recipe: Recipe, camera: Camera, models: list[Model], per_scene: int) -> float:
    """The finest of 0.1, 0.2, 0.5, 1, 2 ... mm whose 16 bits reach the farthest labelled object."""
    size = max(model.diameter for model in models)
    across = size * (1 + 2 * math.sqrt(per_scene + 2) * recipe.placement.spread[1])
    farthest_mm = (distance_range(recipe.views, camera, size)[1] + across) / MM
    scales = (round(digit * 10.0**power, 1) for power in range(-1, 9) for digit in (1, 2, 5))
    return next(scale for scale in scales if scale * 65535 > farthest_mm)
