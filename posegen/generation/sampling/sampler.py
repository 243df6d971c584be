"""Joins placement, appearance and cameras into the scenes and views of a dataset."""

import pkgutil
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from posegen.generation.objects.prepared import PreparedObject
from posegen.generation.sampling import appearance, views
from posegen.generation.sampling.assets import Assets
from posegen.generation.sampling.distractors import draw_distractors, draw_own_distractors
from posegen.generation.sampling.layout import Layout, Request, UnplacedBody, typical_size
from posegen.generation.sampling.lighting import draw_lights, draw_workshop, under_hdri
from posegen.generation.sampling.ranges import distance_range
from posegen.generation.sampling.rig import Rig
from posegen.generation.sampling.room import draw_room
from posegen.generation.sampling.streams import Factor, draw_integer, stream
from posegen.generation.scene import Body, FrameId, Material, Room, Scene, View
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera
from posegen.recipe.placements import placement_of
from posegen.recipe.schema import Recipe

_SENSOR_VALUES = "gain", "blur", "noise", "shot_noise", "read_noise", "vignetting", "shutter"


@dataclass(frozen=True)
class SampledScene:
    """One scene of a dataset, with all its instants and cameras."""

    recipe: Recipe
    camera: Camera
    index: int
    attempt: int
    layout: Layout
    first: Scene  # its first instant
    rig: Rig

    @property
    def cameras_are_free(self) -> bool:
        """Whether a view that shows nothing can be drawn again alone. Otherwise the whole scene must be."""
        return not (self.layout.views or self.recipe.sequence)

    def at(self, instant: int) -> Scene:
        """The scene at one of its instants."""
        if instant == 0 or len(self.layout.poses) == 1:
            return self.first
        moved = zip(self.first.bodies, self.layout.poses[instant], strict=True)
        return replace(self.first, bodies=[replace(body, T_world_obj=T) for body, T in moved])

    def view(self, frame_id: FrameId, attempt: int = 0) -> View:
        """The view of one of its frames. A camera keeps its intrinsics and exposure through a sequence."""
        recipe = self.recipe
        view = self._fixed_view(frame_id) if self.layout.views else self._drawn_view(frame_id, attempt)
        rng = stream(recipe.seed, Factor.SENSOR, self.index, frame_id.camera)
        if frame_id.sensor:
            carried = self.rig.cameras[frame_id.sensor]
            view = replace(view, camera=carried.camera, T_world_cam=view.T_world_cam @ carried.T_first_cam)
            rng = stream(recipe.seed, Factor.SENSOR, self.index, frame_id.camera, frame_id.sensor)
        return replace(
            view,
            mono=recipe.mono or (bool(self.rig.cameras) and self.rig.cameras[frame_id.sensor].kind != "colour"),
            gain=appearance.draw_gain(rng, recipe.sensor),
            blur=rng.uniform(*recipe.sensor.blur),
            noise=rng.uniform(*recipe.sensor.noise),
            camera=views.jittered(rng, view.camera, recipe.views.k_jitter),
            shot_noise=rng.uniform(*recipe.sensor.shot_noise),
            read_noise=rng.uniform(*recipe.sensor.read_noise),
            vignetting=rng.uniform(*recipe.sensor.vignetting),
            shutter=rng.uniform(*recipe.sensor.shutter),
        )

    def sampled(self, view: View, instant: int) -> dict[str, Any]:
        """The drawn values of a frame, for meta.json."""
        sensor = {name: getattr(view, name) for name in _SENSOR_VALUES}
        values = {"view": _rounded(view.sampled), "sensor": _rounded(sensor), **self._shared_values}
        if self.recipe.sequence:
            values["time"] = _rounded(instant / self.recipe.sequence.fps)
        return values

    def _fixed_view(self, frame_id: FrameId) -> View:
        by_instant = self.layout.views
        cameras = by_instant[min(frame_id.instant, len(by_instant) - 1)]
        # A sequence has one camera, so sequences take the fixed ones in turn.
        choice = self.index if self.recipe.sequence else frame_id.camera
        return cameras[choice % len(cameras)]

    def _drawn_view(self, frame_id: FrameId, attempt: int) -> View:
        recipe = self.recipe
        sequence = recipe.sequence
        rng = stream(recipe.seed, Factor.CAMERA, self.index, self.attempt, frame_id.camera, attempt)
        # Where bodies fall or slide, the camera looks at where they end.
        last = self.at(sequence.frames - 1) if sequence else self.first
        view = views.draw_view(rng, recipe.views, self.camera, self.rig, last, self._size, self.layout.focus)
        if sequence is None:
            return view
        degrees_per_second = rng.uniform(*sequence.orbit) * rng.choice([-1, 1])
        return views.circled(view, degrees_per_second * frame_id.instant / sequence.fps)

    @cached_property
    def _shared_values(self) -> dict[str, Any]:
        values = {
            "lights": [vars(light) for light in self.first.lights],
            "environment": self.first.environment,
            "distractors": sum(body.is_distractor for body in self.layout.bodies),
        }
        for body, placed in zip(self.layout.bodies, self.first.bodies, strict=False):
            if body.is_container and placed.material.name:
                values["container_material"] = placed.material.name
        return dict(_rounded(values | self.layout.sampled))

    @cached_property
    def _size(self) -> float:
        return typical_size(self.layout.bodies)


def draw_layout(
    recipe: Recipe, camera: Camera, objects: list[PreparedObject], index: int, attempt: int, assets: Assets
) -> tuple[Request, Layout]:
    """Draw a scene's bodies, and have its placement lay them out."""
    request = _request(recipe, camera, objects, index, attempt, assets)
    return request, pkgutil.resolve_name(placement_of(recipe).place)(request)


def draw_scene(
    recipe: Recipe,
    camera: Camera,
    objects: list[PreparedObject],
    index: int,
    attempt: int = 0,
    assets: Assets | None = None,
) -> SampledScene:
    """Draw the scene with this index. Raises `BadLayout` if this attempt at it cannot be used."""
    request, layout = draw_layout(recipe, camera, objects, index, attempt, assets or Assets())
    if recipe.views.poses:
        layout = replace(layout, views=[[views.fixed_view(camera, given) for given in recipe.views.poses]])
    rig = Rig.of(recipe)
    if rig.T_world_first is not None:
        layout = replace(layout, views=[[View(camera, rig.T_world_first)]])
    bodies = _with_materials(recipe, layout, index)
    rng = stream(recipe.seed, Factor.LIGHTING, index)
    if layout.backdrop is not None:
        surroundings = draw_workshop(rng, recipe.seed, layout.backdrop.environment)
        first = replace(layout.backdrop, bodies=bodies, surroundings=surroundings)
    else:
        lights, environment = draw_lights(rng, recipe.lighting)
        surroundings = draw_workshop(rng, recipe.seed, environment)
        room = _draw_room(request, layout, rig, index)
        first = Scene(bodies, lights, environment, room, layout.ground, layout.shadowed, surroundings)
        if request.assets.hdris:
            first = under_hdri(rng, first, request.assets.hdris, recipe.lighting)
    return SampledScene(recipe, camera, index, attempt, layout, first, rig)


def _request(
    recipe: Recipe, camera: Camera, objects: list[PreparedObject], index: int, attempt: int, assets: Assets
) -> Request:
    labelled = [UnplacedBody.from_object(obj) for obj in _choose_instances(recipe, objects, index)]
    size = typical_size(labelled)
    distractor_rng = stream(recipe.seed, Factor.DISTRACTORS, index, attempt)
    count = draw_integer(distractor_rng, recipe.placement.distractors)
    if assets.distractors:
        distractors = draw_own_distractors(distractor_rng, count, assets.distractors)
    else:
        distractors = draw_distractors(distractor_rng, count, size, objects)
    rng = stream(recipe.seed, Factor.PLACEMENT, index, attempt)
    return Request(recipe, camera, labelled, distractors, size, rng, distractor_rng, index, assets)


def _choose_instances(recipe: Recipe, objects: list[PreparedObject], index: int) -> list[PreparedObject]:
    """The object of each instance in a scene. An MJCF scene's own bodies are always there, once each."""
    rng = stream(recipe.seed, Factor.OBJECTS, index)
    instances = [obj for obj in objects if obj.source.body]
    free = [obj for obj in objects if not obj.source.body and (obj.source.spec.copies or recipe.copies)[1]]
    count = min(draw_integer(rng, recipe.placement.objects_per_scene), len(free))
    chosen = [free[choice] for choice in sorted(rng.choice(len(free), count, replace=False))]
    for obj in chosen:
        instances += [obj] * draw_integer(rng, obj.source.spec.copies or recipe.copies)
    return instances or [chosen[rng.integers(count)]]


def _with_materials(recipe: Recipe, layout: Layout, index: int) -> list[Body]:
    """The bodies at the first instant, each with a drawn material."""
    rng = stream(recipe.seed, Factor.MATERIALS, index)
    copies_look_alike = placement_of(recipe).copies_look_alike
    shared: dict[int, Material] = {}  # by object id
    bodies = []
    for body, T_world_obj in zip(layout.bodies, layout.poses[0], strict=True):
        if copies_look_alike and body.obj:
            if body.obj.obj_id not in shared:
                shared[body.obj.obj_id] = appearance.draw_material(rng, recipe, body)
            material = shared[body.obj.obj_id]
        else:
            material = appearance.draw_material(rng, recipe, body)
        bodies.append(body.placed(T_world_obj, material))
    return bodies


def _draw_room(request: Request, layout: Layout, rig: Rig, index: int) -> Room:
    """A room that holds every body, and every place where a camera may stand."""
    recipe = request.recipe
    if layout.focus:
        largest = typical = layout.focus[1]
    else:
        largest = max(body.size for body in request.labelled)
        typical = request.size
    reach = largest + distance_range(recipe.views, request.camera, largest)[1] + rig.radius
    low, high = _bounds(layout, rig, reach, request.size)
    distance = sum(distance_range(recipe.views, request.camera, typical)) / 2
    return draw_room(stream(recipe.seed, Factor.ROOM, index), recipe, low, high, distance)


def _bounds(layout: Layout, rig: Rig, reach: float, size: float) -> tuple[Array, Array]:
    """The corners of a box that holds the fixed cameras, and everything within `reach` of an object, first and last."""
    eyes = np.array([rig.eyes(view.T_world_cam) for cameras in layout.views for view in cameras]).reshape(-1, 3)
    local_centres = np.array([[*body.centre, 1] for body in layout.bodies])
    first, last = (layout.poses[[0, -1], :, :3] @ local_centres[..., None])[..., 0]
    body_margins = [reach if body.obj else body.size / 2 for body in layout.bodies]
    centres = np.concatenate([eyes, first, last])
    margins = np.array([size] * len(eyes) + body_margins + body_margins)[:, None]
    low = (centres - margins).min(axis=0)
    high = (centres + margins).max(axis=0)
    low[2] = (eyes[:, 2] - 0.01 * size).min(initial=layout.floor)
    return low, high


def _rounded(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _rounded(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_rounded(entry) for entry in value]
    return round(float(value), 5) if isinstance(value, float) else value
