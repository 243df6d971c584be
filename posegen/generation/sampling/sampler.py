"""Joins placement, appearance and cameras into the scenes and views of a dataset."""

import pkgutil
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from posegen.generation.objects.prepare import PreparedObject
from posegen.generation.sampling import appearance, views
from posegen.generation.sampling.distractors import draw_distractors
from posegen.generation.sampling.layout import Layout, Request, UnplacedBody, typical_size
from posegen.generation.sampling.ranges import distance_range
from posegen.generation.sampling.streams import Factor, stream, whole
from posegen.generation.scene import Body, Scene, View
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera
from posegen.geometry.transforms import pose, rotation, transform
from posegen.recipe.schema import Recipe

PLACEMENTS = {
    "tabletop": "posegen.generation.sampling.tabletop:place",
    "floating": "posegen.generation.sampling.floating:place",
    "bin": "posegen.generation.sampling.bins:place",
    "mjcf": "posegen.generation.sampling.mjcf:place",
    "push": "posegen.pushing.placement:place",
}


@dataclass(frozen=True)
class Stage:
    """One scene of the dataset. Its frames are views of one instant, or the instants of a sequence."""

    recipe: Recipe
    camera: Camera
    index: int
    attempt: int
    layout: Layout
    first: Scene

    @property
    def cameras_are_free(self) -> bool:
        """Whether a view that shows nothing can be drawn again alone. Otherwise the whole scene must be."""
        return not (self.layout.views or self.recipe.sequence)

    def scene(self, number: int) -> Scene:
        return self._instant(number) if number and len(self.layout.poses) > 1 else self.first

    def view(self, number: int, attempt: int = 0) -> View:
        recipe, sequence, fixed = self.recipe, self.recipe.sequence, self.layout.views
        shot = 0 if sequence else number  # A sequence is one shot, with one lens and one exposure.
        rng = stream(recipe.seed, Factor.CAMERA, self.index, self.attempt, shot, attempt)
        if fixed:
            choices = fixed[min(number, len(fixed) - 1)]
            view = choices[(self.index if sequence else number) % len(choices)]
        else:
            # Where bodies fall or slide, the camera looks at where they end.
            bodies = self.scene(sequence.frames - 1 if sequence else 0).bodies
            view = views.draw_view(rng, recipe.views, self.camera, bodies, self._size, self.layout.focus)
        if sequence and not fixed:
            pivot = transform(view.T_world_glcam, np.array([0, 0, -view.sampled["distance"]]))
            angle = rng.uniform(*sequence.orbit) * rng.choice([-1, 1]) * number / sequence.fps
            R = rotation([0, 0, 1], np.radians(angle))
            sampled = view.sampled | {"azimuth": view.sampled["azimuth"] + angle}
            view = replace(view, T_world_glcam=pose(R, pivot - R @ pivot) @ view.T_world_glcam, sampled=sampled)
        sensor = stream(recipe.seed, Factor.SENSOR, self.index, shot)
        return replace(
            view,
            gain=appearance.draw_gain(sensor, recipe.sensor),
            blur=sensor.uniform(*recipe.sensor.blur),
            noise=sensor.uniform(*recipe.sensor.noise),
            camera=views.jittered(sensor, view.camera, recipe.views.k_jitter),
        )

    def sampled(self, view: View, number: int) -> dict[str, Any]:
        """The drawn values, for meta.json."""
        own = {"view": view.sampled, "sensor": {"gain": view.gain, "blur": view.blur, "noise": view.noise}}
        time = {"time": number / self.recipe.sequence.fps} if self.recipe.sequence else {}
        return {**_rounded(own), **self._shared, **_rounded(time)}

    @cached_property
    def _shared(self) -> dict[str, Any]:
        scene, distractors = self.first, sum(item.primitive is not None for item in self.layout.items)
        values = {"lights": list(map(vars, scene.lights)), "environment": scene.environment, "distractors": distractors}
        return dict(_rounded(values | self.layout.sampled))

    @cached_property
    def _size(self) -> float:
        return typical_size(self.layout.items)

    def _instant(self, number: int) -> Scene:
        moved = zip(self.first.bodies, self.layout.poses[number], strict=True)
        return replace(self.first, bodies=[replace(body, T_world_obj=T) for body, T in moved])


def draw_stage(recipe: Recipe, camera: Camera, models: list[PreparedObject], index: int, attempt: int = 0) -> Stage:
    """Raises `BadLayout` if this attempt at the scene cannot be used."""
    seed = recipe.seed
    objects = _choose(recipe, models, index)
    size = typical_size(objects)
    clutter = stream(seed, Factor.DISTRACTORS, index, attempt)
    distractors = draw_distractors(clutter, whole(clutter, recipe.placement.distractors), size, models)
    request = Request(
        recipe, camera, objects, distractors, size, stream(seed, Factor.PLACEMENT, index, attempt), clutter
    )
    layout: Layout = pkgutil.resolve_name(PLACEMENTS[recipe.placement.kind])(request)
    if recipe.views.poses:
        layout = replace(layout, views=[[views.fixed_view(camera, given) for given in recipe.views.poses]])

    paint = stream(seed, Factor.MATERIALS, index)
    # Copies in a bin come from one batch, and so look alike.
    batches: dict[object, Any] = {}
    bodies = []
    for place, (item, T) in enumerate(zip(layout.items, layout.poses[0], strict=True)):
        batch = ("object", item.model.obj_id) if item.model and recipe.placement.kind == "bin" else place
        if batch not in batches:
            batches[batch] = appearance.draw_material(paint, recipe, item)
        bodies.append(Body(item.drawable, T, batches[batch], item.model, item.scale, item.casts_shadow))
    if layout.backdrop is not None:
        return Stage(recipe, camera, index, attempt, layout, replace(layout.backdrop, bodies=bodies))
    lights, environment = appearance.draw_lights(stream(seed, Factor.LIGHTING, index), recipe.lighting)

    subject = layout.focus[1] if layout.focus else max(item.size for item in objects)
    reach = subject + distance_range(recipe.views, camera, subject)[1]
    low, high = _bounds(layout, reach, size)
    distance = sum(distance_range(recipe.views, camera, layout.focus[1] if layout.focus else size)) / 2
    room = appearance.draw_room(stream(seed, Factor.ROOM, index), recipe, low, high, distance)
    first = Scene(bodies, lights, environment, room, layout.ground, layout.shadowed)
    return Stage(recipe, camera, index, attempt, layout, first)


def _bounds(layout: Layout, reach: float, size: float) -> tuple[Array, Array]:
    """The corners of a box that holds the fixed cameras, and everything within `reach` of an object, first and last."""
    eyes = np.array([view.T_world_glcam[:3, 3] for instant in layout.views for view in instant]).reshape(-1, 3)
    ends, local = layout.poses[[0, -1], :, :3], np.array([[*item.centre, 1] for item in layout.items])
    centres = np.concatenate([eyes, *(ends @ local[..., None])[..., 0]])
    margins = np.array([size] * len(eyes) + [reach if item.model else item.size / 2 for item in layout.items] * 2)
    low, high = (centres - margins[:, None]).min(axis=0), (centres + margins[:, None]).max(axis=0)
    low[2] = (eyes[:, 2] - 0.01 * size).min(initial=layout.floor)
    return low, high


def _choose(recipe: Recipe, models: list[PreparedObject], index: int) -> list[UnplacedBody]:
    """A setting's own bodies are always there, once each."""
    rng = stream(recipe.seed, Factor.OBJECTS, index)
    fixed, free = [model for model in models if model.source.body], [model for model in models if not model.source.body]
    count = min(whole(rng, recipe.placement.objects_per_scene), len(free))
    kinds = [free[choice] for choice in sorted(rng.choice(len(free), count, replace=False))]
    chosen = fixed + [model for model in kinds for _ in range(whole(rng, recipe.copies))]
    return [UnplacedBody.from_model(model) for model in chosen or [kinds[rng.integers(count)]]]


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | np.ndarray):
        return [_rounded(item) for item in (value if isinstance(value, list) else value.tolist())]
    return round(float(value), 5) if isinstance(value, float) else value
