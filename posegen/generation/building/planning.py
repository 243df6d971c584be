"""Turns a recipe into a job: prepares its objects, and chooses its camera and depth scale."""

import dataclasses
import hashlib
import itertools
import logging
import math
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from posegen.conditions import Condition
from posegen.errors import InputError
from posegen.formats.jsonfiles import to_json
from posegen.generation.building.assets import asset_contents, find_assets
from posegen.generation.building.clear_parts import warn_of_clear_parts
from posegen.generation.building.job import Job
from posegen.generation.building.scripts import rehearse
from posegen.generation.objects.prepare import cached, prepare
from posegen.generation.objects.prepared import PreparedObject
from posegen.generation.objects.sources import ObjectSource
from posegen.generation.sampling.ranges import distance_range
from posegen.generation.sampling.rig import Rig
from posegen.generation.sampling.texture_folders import read_folder
from posegen.generation.stereo.device import StereoCamera
from posegen.generation.tracing import device
from posegen.geometry.arrays import MM
from posegen.geometry.camera import Camera
from posegen.recipe.placements import Reach, placement_of
from posegen.recipe.schema import MAX_STEREO_SIDE, Recipe, calibrations
from posegen.runtime.limits import MAX_INSTANCES, MAX_SCENES
from posegen.runtime.progress import bar
from posegen.runtime.workers import Workers

if TYPE_CHECKING:
    from posegen.generation.objects.mjcf import MjcfScene
    from posegen.generation.sampling.placements.containers import CheckedContainer


def plan(recipe: Recipe, sources: list[ObjectSource], folder: Path, workers: Workers, progress: bool = False) -> Job:
    """Resolve a recipe to a job. The workers prepare the objects that the cache in `folder` lacks."""
    if recipe.renderer == "traced":
        device.require_installed()
    rig = Rig.of(recipe)
    rig.require_invertible()
    inputs = {}
    if recipe.textures:  # There may be too many to read at every start.
        photographs = read_folder(recipe.textures).files
        inputs["photographs"] = _digest([(path.name, path.stat().st_size) for path in photographs])
    mjcf = _mjcf_scene(recipe)
    if mjcf is not None:
        inputs["MJCF scene"] = mjcf.sha256
        if recipe.views.cameras is None:
            names = [] if recipe.views.poses or rig.T_world_first is not None else mjcf.cameras
            recipe = replace(recipe, views=replace(recipe.views, cameras=names))
    cameras = _cameras(recipe, rig, mjcf)
    camera = cameras[0]
    rig_names = _rig_names(recipe, rig, cameras)
    recipe = _in_whole_instants(recipe, len(rig_names))
    if rig.T_world_first is not None:
        recipe = replace(recipe, views=replace(recipe.views, per_scene=1))
    objects = _prepared(sources, folder, workers, progress)
    inputs["object textures"] = _digest([obj.look_sha256 for obj in objects])
    inputs["source's models_info.json"] = _digest([source.declared for source in sources])

    assets = find_assets(
        recipe, objects, partial(_prepared, folder=folder, workers=workers, progress=progress), workers, folder
    )
    inputs |= {name: _digest(content) for name, content in asset_contents(assets).items()}

    instances = _most_instances(recipe, sources)
    largest = max(obj.diameter for obj in objects)
    reach = placement_of(recipe).reach(recipe, largest, instances)
    if assets.script:
        (rehearsal,) = workers.map(rehearse, [Job(recipe, objects, camera, 0.0, inputs, assets=assets)])
        inputs["placement's set of meshes"] = _digest(sorted(rehearsal.props))
        assets = dataclasses.replace(assets, props=list(rehearsal.props.values()))
        reach = rehearsal.reach
        for warning in rehearsal.warnings:
            logging.getLogger("posegen").warning(warning)
    clear_container = False
    if recipe.placement.container:
        (container,) = workers.map(partial(_check_container, recipe), [objects])
        inputs["container"] = container.sha256
        reach = Reach(container.diameter, container.diameter)
        clear_container = container.is_clear
        for warning in container.warnings:
            logging.getLogger("posegen").warning(warning)
    warn_of_clear_parts(recipe, [*objects, *assets.distractors, *filter(None, [assets.occluder])], clear_container)
    depth_scale = recipe.output.depth_scale or _depth_scale(recipe, mjcf, camera, rig, reach)
    if depth_scale * MM > largest:
        raise InputError(
            f"depth would be stored in steps of {depth_scale:g} mm, and the largest object measures {largest / MM:.3g} "
            "mm. Lower output.depth_scale, or bring the cameras and objects nearer together."
        )
    if recipe.depth_sensor:
        nearest = _fixed_camera_distance(recipe, mjcf) or distance_range(recipe.views, camera, reach.subject)[0]
        _check_stereo_camera(StereoCamera.of(recipe.depth_sensor, rig), nearest)
    job = Job(recipe, objects, camera, depth_scale, inputs, rig=rig_names, cameras=cameras, assets=assets)
    if recipe.n > MAX_SCENES * job.frames_per_scene:
        raise InputError(f"n: a dataset holds at most {MAX_SCENES:,} scenes. Raise views.per_scene, or use more seeds.")
    return job


def _check_stereo_camera(stereo: StereoCamera, nearest: float) -> None:
    """Refuse imagers that are too large, and warn if objects may lie `nearest` metres away, where it is blind."""
    if max(stereo.imager.width, stereo.imager.height) > MAX_STEREO_SIDE:
        raise InputError(f"depth_sensor: a depth camera has at most {MAX_STEREO_SIDE} pixels a side. Lower --size.")
    if nearest < stereo.least_depth:
        logging.getLogger("posegen").warning(
            f"the depth sensor measures nothing nearer than {stereo.least_depth:.2f} m, and cameras come within "
            f"{nearest:.2f} m of the objects. Raise views.distance or depth_sensor.disparities, or take another model."
        )


def _digest(value: object) -> str:
    return hashlib.sha256(to_json(value)).hexdigest()


def _mjcf_scene(recipe: Recipe) -> "MjcfScene | None":
    if not recipe.placement.mjcf:
        return None
    from posegen.generation.objects.mjcf import load_mjcf_scene

    return load_mjcf_scene(recipe.placement.mjcf)


def _prepared(sources: list[ObjectSource], folder: Path, workers: Workers, progress: bool) -> list[PreparedObject]:
    found = [cached(source, folder) for source in sources]
    missing = [source for source, obj in zip(sources, found, strict=True) if obj is None]
    running = workers.map(partial(_prepare_for_drawing, folder=folder), missing)
    fresh = list(bar(running, "preparing", len(missing), "object", progress))
    objects = [obj or fresh.pop(0) for obj in found]
    for obj in objects:
        for warning in obj.warnings:
            logging.getLogger("posegen").warning(warning)
    return objects


def _prepare_for_drawing(source: ObjectSource, folder: Path) -> PreparedObject:
    """Prepare an object and cache the renderer's layout of it, which every worker would otherwise make for itself."""
    from posegen.generation.rendering.drawable import cached_drawable

    obj = prepare(source, folder)
    cached_drawable(obj)
    return obj


def _check_container(recipe: Recipe, objects: list[PreparedObject]) -> "CheckedContainer":
    from posegen.generation.sampling.placements.containers import check

    return check(recipe, objects)


def _cameras(recipe: Recipe, rig: Rig, mjcf: "MjcfScene | None") -> list[Camera]:
    """The recipe's calibrated cameras, or else an MJCF scene's, or else one with the recipe's field of view."""
    size = recipe.size or placement_of(recipe).image_size
    own: list[Camera] = []
    if mjcf is not None:  # All are read, so that a bad name is refused before any work.
        for name in recipe.views.cameras or []:
            own.append(mjcf.camera(name, recipe.size, size))
            size = own[0].width, own[0].height
    return [entry.camera for entry in rig.cameras] or own or [Camera.from_fov(recipe.views.fov, *size)]


def _rig_names(recipe: Recipe, rig: Rig, cameras: list[Camera]) -> list[str]:
    """The names of a rig's cameras. An MJCF scene's count as a rig if their images differ in size."""
    if len(rig.cameras) > 1:
        return [entry.name for entry in rig.cameras]
    if recipe.sequence or len({(camera.width, camera.height) for camera in cameras}) == 1:
        return []
    names = [re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:40] for name in recipe.views.cameras or []]
    if all(names) and len(set(names)) == len(names):
        return names
    return [f"cam{index}" for index in range(len(names))]


def _in_whole_instants(recipe: Recipe, cameras: int) -> Recipe:
    """Round the numbers of frames up, so that no shard parts the views of an instant."""
    if not cameras:
        return recipe
    n, shard_size = (math.ceil(frames / cameras) * cameras for frames in (recipe.n, recipe.shard_size))
    return replace(recipe, n=n, shard_size=shard_size)


def _most_instances(recipe: Recipe, sources: list[ObjectSource]) -> int:
    """The most labelled bodies that a scene can hold."""
    mjcf_bodies = sum(1 + len(source.copies_in_mjcf) for source in sources if source.body)
    copies = sorted((source.spec.copies or recipe.copies)[1] for source in sources if source.body is None)
    count = sum(copies[-recipe.placement.objects_per_scene[1] :]) + mjcf_bodies
    if not 0 < count <= MAX_INSTANCES:
        raise InputError(f"copies: a scene would hold up to {count} objects. It must be 1 to {MAX_INSTANCES}.")
    return count


def _fixed_camera_distance(recipe: Recipe, mjcf: "MjcfScene | None") -> float:
    """How far a fixed camera stands from the objects at most, or 0 where cameras are sampled."""
    positions = [pose.position for pose in recipe.views.poses]
    positions += [[row[3] for row in given.T_world_cam[:3]] for given in calibrations(recipe) if given.T_world_cam]
    if mjcf is None:
        return max((math.hypot(*position) for position in positions), default=0.0)
    if not (positions or recipe.views.cameras):
        return 0.0
    data = mjcf.start(mjcf.model)
    places = [*data.xpos, recipe.placement.centre or (0, 0, 0)]
    return max(math.dist(eye, place) for eye in [*data.cam_xpos, *positions] for place in places)


def _depth_scale(recipe: Recipe, mjcf: "MjcfScene | None", camera: Camera, rig: Rig, reach: Reach) -> float:
    """The finest of 0.1, 0.2, 0.5, 1, 2 ... mm whose 16 bits reach the farthest labelled object."""
    distance = _fixed_camera_distance(recipe, mjcf)
    if not distance:
        distance = distance_range(recipe.views, camera, reach.subject)[1] * reach.distance_factor
    distance += rig.radius
    distance *= max(Condition.parse(recipe.axis)["distance"], 1)
    scales = (round(digit * 10.0**power, 1) for power in itertools.count(-1) for digit in (1, 2, 5))
    return next(scale for scale in scales if scale * 65535 > (distance + reach.across) / MM)
