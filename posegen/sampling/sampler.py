"""Joins placement, appearance and cameras into the scenes and views of a dataset."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from posegen.config import Recipe
from posegen.geometry import Array, Camera
from posegen.objects.prepare import Model
from posegen.sampling import appearance, floating, tabletop
from posegen.sampling.distractors import draw_distractor
from posegen.sampling.layout import Item, Layout, Request, typical_size
from posegen.sampling.ranges import distance_range
from posegen.sampling.streams import Factor, stream, whole
from posegen.sampling.views import draw_view
from posegen.scene import Body, Scene, View

PLACEMENTS: dict[str, Callable[[Request], Layout]] = {"tabletop": tabletop.place, "floating": floating.place}


@dataclass(frozen=True)
class Stage:
    """One scene of the dataset, with what its views are drawn from."""

    recipe: Recipe
    camera: Camera
    index: int
    layout: Layout
    scene: Scene

    def view(self, number: int, attempt: int = 0) -> View:
        recipe = self.recipe
        if number < len(self.layout.views) and not attempt:
            view = self.layout.views[number]
        else:
            rng = stream(recipe.seed, Factor.CAMERA, self.index, number, attempt)
            view = draw_view(rng, recipe.views, self.camera, self.scene.bodies, typical_size(self.layout.items))
        gain = appearance.draw_gain(stream(recipe.seed, Factor.SENSOR, self.index, number), recipe.sensor)
        return replace(view, gain=gain)

    def sampled(self, view: View) -> dict[str, Any]:
        """The drawn values, for meta.json."""

        def short(values: Array | float) -> Any:
            return np.round(values, 4).tolist()

        lights = [
            {"direction": short(light.direction), "colour": short(light.colour), "softness": short(light.softness)}
            for light in self.scene.lights
        ]
        return {
            "view": {name: round(value, 4) for name, value in view.sampled.items()},
            "gain": short(view.gain),
            "lights": lights,
            "environment": short(self.scene.environment),
            "distractors": sum(item.primitive is not None for item in self.layout.items),
        }


def draw_stage(recipe: Recipe, camera: Camera, models: list[Model], index: int, attempt: int = 0) -> Stage:
    """Raises `BadLayout` if this attempt at the scene cannot be used."""
    seed = recipe.seed
    objects = _choose(recipe, models, index)
    size = typical_size(objects)
    clutter = stream(seed, Factor.DISTRACTORS, index, attempt)
    distractors = [draw_distractor(clutter, size) for _ in range(whole(clutter, recipe.placement.distractors))]
    request = Request(recipe, camera, objects, distractors, stream(seed, Factor.PLACEMENT, index, attempt), clutter)
    layout = PLACEMENTS[recipe.placement.kind](request)

    paint = stream(seed, Factor.MATERIALS, index)
    bodies = [
        Body(item.drawable, T, appearance.draw_material(paint, recipe, item), item.model, item.scale)
        for item, T in zip(layout.items, layout.poses[0], strict=True)
    ]
    lights, environment = appearance.draw_lights(stream(seed, Factor.LIGHTING, index), recipe.lighting)
    centres = np.array([body.centre for body in bodies] + [view.T_world_glcam[:3, 3] for view in layout.views])
    reach = max(item.size for item in layout.items)
    reach += distance_range(recipe.views, camera, max(item.size for item in objects))[1]
    low, high = np.append(centres.min(axis=0)[:2] - reach, layout.floor), centres.max(axis=0) + reach
    distance = float(np.mean(distance_range(recipe.views, camera, size)))
    room = appearance.draw_room(stream(seed, Factor.ROOM, index), recipe, low, high, distance)
    return Stage(recipe, camera, index, layout, Scene(bodies, lights, environment, room))


def _choose(recipe: Recipe, models: list[Model], index: int) -> list[Item]:
    rng = stream(recipe.seed, Factor.OBJECTS, index)
    count = min(whole(rng, recipe.placement.objects_per_scene), len(models))
    kinds = [models[choice] for choice in sorted(rng.choice(len(models), count, replace=False))]
    chosen = [model for model in kinds for _ in range(whole(rng, recipe.copies))]
    return [Item.from_model(model) for model in chosen or [kinds[rng.integers(count)]]]
