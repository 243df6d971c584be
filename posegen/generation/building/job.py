"""Everything that fixes a dataset's frames, resolved once and sent to the workers."""

import json
import math
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec

import posegen
from posegen.formats.jsonfiles import to_json
from posegen.generation.objects.prepared import PreparedObject
from posegen.generation.sampling.assets import Assets
from posegen.generation.scene import FrameId
from posegen.geometry.camera import Camera
from posegen.recipe.schema import Recipe, calibrations

_LIBRARIES = ("mujoco-core", "moderngl", "numpy", "numba", "opencv-python-headless", "simplejpeg", "isal", "trimesh")
_TRACING_LIBRARIES = ("mitsuba", "drjit", "mitsuba-oidn")
_NOT_OF_THE_DATA = ("n", "out", "workers", "devices", "shard_size")


@dataclass(frozen=True)
class Job:
    """A recipe with its objects prepared, and its camera and depth scale chosen."""

    recipe: Recipe
    objects: list[PreparedObject]
    camera: Camera
    depth_scale: float
    inputs: dict[str, str]  # digests of the files that neither the recipe nor the shipped PLYs stand for
    rig: list[str] = field(default_factory=list)  # the names of the cameras whose frames make up an instant
    cameras: list[Camera] = field(default_factory=list)  # their intrinsics, or the one camera's
    assets: Assets = field(default_factory=Assets)

    @property
    def sensors(self) -> int:
        """The frames that each view of a scene makes."""
        return max(len(calibrations(self.recipe)), 1)

    @property
    def frames_per_scene(self) -> int:
        """For each sensor, the instants of a sequence, or else the cameras of a scene."""
        if self.recipe.sequence:
            return self.recipe.sequence.frames * self.sensors
        views = self.recipe.views
        return (len(views.poses or views.cameras or ()) or views.per_scene) * self.sensors

    @property
    def shard_count(self) -> int:
        return math.ceil(self.recipe.n / self.recipe.shard_size)

    def frame_id(self, index: int) -> FrameId:
        """The scene, instant and camera of the frame with this index in the dataset."""
        scene, number = divmod(index, self.frames_per_scene)
        view, sensor = divmod(number, self.sensors)
        if self.recipe.sequence:
            return FrameId(scene, instant=view, sensor=sensor)
        return FrameId(scene, camera=view, sensor=sensor)

    def rig_record(self, index: int) -> dict[str, Any]:
        """The `rig` in the meta.json of the frame with this index."""
        instant, place = divmod(index % self.frames_per_scene, len(self.rig))
        record = {"cameras": self.rig, "camera": self.rig[place], "instant": instant}
        for name, given in zip(self.rig, calibrations(self.recipe), strict=False):
            if given.kind == "depth":
                record["depth_camera"] = name
        return record

    def key(self, index: int) -> str:
        """The key that this frame is stored under: its scene, and its place in the scene."""
        scene, number = divmod(index, self.frames_per_scene)
        return f"{scene:06d}_{number:06d}"

    def frames_of(self, shard: int) -> range:
        """The indices of a shard's frames."""
        start = shard * self.recipe.shard_size
        return range(start, min(start + self.recipe.shard_size, self.recipe.n))

    def models_info(self, obj_ids: set[int] | None = None) -> bytes:
        """The models_info.json of these objects, or of all."""
        objects = [obj for obj in self.objects if obj_ids is None or obj.obj_id in obj_ids]
        entries = {obj.obj_id: obj.info | {"name": obj.name} for obj in objects}
        return to_json(dict(sorted(entries.items())), 1)

    def about(self, renderer: str) -> dict[str, Any]:
        """The description that the manifest and every shard carry. It holds no time and no folder."""
        libraries = _LIBRARIES + (_TRACING_LIBRARIES if self.recipe.renderer == "traced" else ())
        return {
            "format_version": 2 if self.rig or self.camera.lens or self.recipe.depth_sensor else 1,
            "seed": self.recipe.seed,
            "recipe": _described(self.recipe),
            "objects": {str(obj.obj_id): {"name": obj.name, "sha256": obj.sha256} for obj in self.objects},
            "inputs": self.inputs,
            "depth_scale": self.depth_scale,
            "versions": {"posegen": posegen.__version__, **_installed(libraries)},
            "renderer": renderer,
        }


@cache
def _installed(libraries: tuple[str, ...]) -> dict[str, str]:
    return {name: found.version for name in libraries for found in metadata.distributions(name=name)}


def _described(recipe: Recipe) -> dict[str, Any]:
    """What fixes the frames, as JSON holds it, with files by their names alone."""
    table: dict[str, Any] = json.loads(msgspec.json.encode(recipe))
    for key in _NOT_OF_THE_DATA:
        del table[key]
    files = [(table, "scene"), (table, "textures"), (table, "distractors"), (table["occlusion"] or {}, "mesh")]
    for part, key in (*files, (table, "hdri"), (table["placement"], "mjcf"), (table["placement"], "python")):
        if part.get(key):
            part[key] = Path(part[key]).resolve().name
    if table["placement"]["container"]:
        table["placement"]["container"] = Path(table["placement"]["container"]).name
    for spec in table["objects"]:
        spec["source"] = Path(spec["source"]).resolve().name
    return table
