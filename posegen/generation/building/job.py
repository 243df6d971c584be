"""Everything that fixes a dataset's frames, resolved once and sent to the workers."""

import hashlib
import itertools
import json
import logging
import math
from dataclasses import dataclass
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

import posegen
from posegen.conditions import Condition
from posegen.data.shards import FORMAT_VERSION
from posegen.errors import InputError
from posegen.formats.jsonfiles import to_json
from posegen.generation.objects.prepare import PreparedObject, cached, prepare
from posegen.generation.objects.sources import ObjectSource
from posegen.generation.sampling.photographs import list_photographs
from posegen.generation.sampling.ranges import distance_range
from posegen.geometry.arrays import MM
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.mesh import Mesh
from posegen.recipe.schema import Intrinsics, Recipe
from posegen.runtime.limits import MAX_INSTANCES, MAX_SCENES
from posegen.runtime.progress import bar
from posegen.runtime.workers import Workers

_DEFAULT_SIZE, _PUSH_SIZE = (640, 480), (320, 240)
_LIBRARIES = ("mujoco-core", "moderngl", "numpy", "numba", "opencv-python-headless", "simplejpeg", "isal", "trimesh")
_NOT_OF_THE_DATA = ("n", "out", "workers", "devices", "shard_size")


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    models: list[PreparedObject]
    camera: Camera
    depth_scale: float
    inputs: dict[str, str]  # digests of the files that neither the recipe nor the shipped PLYs stand for

    @property
    def frames_per_scene(self) -> int:
        views, sequence = self.recipe.views, self.recipe.sequence
        return sequence.frames if sequence else len(views.poses or views.cameras or ()) or views.per_scene

    def key(self, index: int) -> str:
        return "{:06d}_{:06d}".format(*divmod(index, self.frames_per_scene))

    @property
    def shard_count(self) -> int:
        return math.ceil(self.recipe.n / self.recipe.shard_size)

    def frames_of(self, shard: int) -> range:
        return range(self.recipe.n)[shard * self.recipe.shard_size :][: self.recipe.shard_size]

    def shipped_meshes(self) -> "ShippedMeshes":
        return ShippedMeshes({model.obj_id: model for model in self.models})

    def models_info(self, obj_ids: set[int]) -> bytes:
        entries = {m.obj_id: m.info | {"name": m.name} for m in self.models if m.obj_id in obj_ids}
        return to_json(dict(sorted(entries.items())), 1)

    def about(self, renderer: str) -> dict[str, Any]:
        """The description that the manifest and every shard carry. It holds no time and no folder."""
        return {
            "format_version": FORMAT_VERSION,
            "seed": self.recipe.seed,
            "recipe": described(self.recipe),
            "objects": {str(model.obj_id): {"name": model.name, "sha256": model.sha256} for model in self.models},
            "inputs": self.inputs,
            "depth_scale": self.depth_scale,
            "versions": {"posegen": posegen.__version__, **_installed()},
            "renderer": renderer,
        }


@dataclass(frozen=True)
class ShippedMeshes:
    """The models as read back from their shipped PLYs, each when it is first needed."""

    models: dict[int, PreparedObject]

    def __contains__(self, obj_id: int) -> bool:
        return obj_id in self.models

    def __getitem__(self, obj_id: int) -> Mesh:
        return self.models[obj_id].assets.mesh

    def may_lack(self, obj_id: int) -> bool:
        return False


@cache
def _installed() -> dict[str, str]:
    return {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}


def described(recipe: Recipe) -> dict[str, Any]:
    """What fixes the frames, as JSON holds it, with files by their names alone."""
    table = {
        key: value for key, value in json.loads(msgspec.json.encode(recipe)).items() if key not in _NOT_OF_THE_DATA
    }
    for part, key in ((table, "scene"), (table, "textures"), (table["placement"], "mjcf")):
        part[key] = part[key] and Path(part[key]).resolve().name
    return table | {"objects": [spec | {"source": Path(spec["source"]).resolve().name} for spec in table["objects"]]}


def plan(recipe: Recipe, sources: list[ObjectSource], folder: Path, workers: Workers, progress: bool = False) -> Job:
    """Prepares the objects that the cache in `folder` lacks."""
    inputs = _digests(recipe)
    found = [cached(source, folder) for source in sources]
    missing = [source for source, model in zip(sources, found, strict=True) if model is None]
    running = workers.map(partial(prepare, folder=folder), missing)
    prepared = list(bar(running, "preparing", len(missing), "object", progress))
    models = [model or prepared.pop(0) for model in found]
    for warning in (warning for model in models for warning in model.warnings):
        logging.getLogger("posegen").warning(warning)
    recipe, camera, reach = _with_cameras(recipe)
    free = sum(source.body is None for source in sources)
    per_scene = min(free, recipe.placement.objects_per_scene[1]) * recipe.copies[1] + len(sources) - free
    if not 0 < per_scene <= MAX_INSTANCES:
        raise InputError(f"copies: a scene would hold up to {per_scene} objects. It must be 1 to {MAX_INSTANCES}.")
    depth_scale = recipe.output.depth_scale or _depth_scale(recipe, camera, models, per_scene, reach)
    if depth_scale * MM > (largest := max(model.diameter for model in models)):
        raise InputError(
            f"depth would be stored in steps of {depth_scale:g} mm, and the largest object measures {largest / MM:.3g} "
            "mm. Lower output.depth_scale, or bring the cameras and objects nearer together."
        )
    inputs["object textures"] = _digest([model.texture_sha256 for model in models])
    inputs["source's models_info.json"] = _digest([source.declared for source in sources])
    job = Job(recipe, models, camera, depth_scale, inputs)
    if recipe.n > MAX_SCENES * job.frames_per_scene:
        raise InputError(f"n: a dataset holds at most {MAX_SCENES:,} scenes. Raise views.per_scene, or use more seeds.")
    return job


def _digests(recipe: Recipe) -> dict[str, str]:
    found = {}
    if recipe.textures:  # There may be too many to read at every start.
        found["photographs"] = _digest([(path.name, path.stat().st_size) for path in list_photographs(recipe.textures)])
    if recipe.placement.mjcf:
        from posegen.generation.objects.mjcf import load_mjcf_scene

        found["MJCF scene"] = load_mjcf_scene(recipe.placement.mjcf).sha256
    return found


def _digest(value: object) -> str:
    return hashlib.sha256(to_json(value)).hexdigest()


def _with_cameras(recipe: Recipe) -> tuple[Recipe, Camera, float]:
    """The recipe with a setting's cameras spelt out, the first camera, and how far away fixed ones stand."""
    given, views = recipe.camera, recipe.views
    camera = Camera.from_fov(
        views.fov, *recipe.size or (_PUSH_SIZE if recipe.placement.kind == "push" else _DEFAULT_SIZE)
    )
    reach = max((math.hypot(*pose.position) for pose in views.poses), default=0.0)
    if recipe.placement.mjcf:
        from posegen.generation.objects.mjcf import load_mjcf_scene

        setting = load_mjcf_scene(recipe.placement.mjcf)
        names = views.cameras if views.cameras is not None else [] if views.poses else setting.cameras
        recipe = replace(recipe, views=replace(views, cameras=names))
        camera = next(iter([setting.camera(name, recipe.size, _DEFAULT_SIZE) for name in names]), camera)
        data = setting.start(setting.model)
        eyes = [*data.cam_xpos, *(pose.position for pose in views.poses)] if names or views.poses else []
        places = [*data.xpos, recipe.placement.centre or (0, 0, 0)]
        reach = max((math.dist(eye, place) for eye in eyes for place in places), default=0.0)
    if isinstance(given, Intrinsics):
        K = intrinsics(given.fx, given.fy, given.cx, given.cy)
        K[0, 1] = given.skew
        camera = Camera(K, given.width, given.height)
        camera = camera.resized(*recipe.size) if recipe.size else camera
    return recipe, camera, reach


def _depth_scale(recipe: Recipe, camera: Camera, models: list[PreparedObject], per_scene: int, reach: float) -> float:
    """The finest of 0.1, 0.2, 0.5, 1, 2 ... mm whose 16 bits reach the farthest labelled object."""
    size, placement = max(model.diameter for model in models), recipe.placement
    across = size * (1 + 2 * math.sqrt(per_scene + 2) * placement.spread[1])
    if placement.kind == "bin":
        size = across = (
            math.hypot(*placement.bin_size) if placement.bin_size else size * max(1.2 * math.sqrt(per_scene), 2.6)
        )
    distance = reach or distance_range(recipe.views, camera, size)[1] * (
        4 if placement.kind == "floating" and per_scene > 20 else 1
    )
    distance *= max(Condition.parse(recipe.axis)["distance"], 1)
    scales = (round(digit * 10.0**power, 1) for power in itertools.count(-1) for digit in (1, 2, 5))
    return next(scale for scale in scales if scale * 65535 > (distance + across) / MM)
