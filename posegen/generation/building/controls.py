"""What a recipe changes in a frame whose view has been accepted: it may lose its targets, or gain an occluder."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from posegen.errors import InputError
from posegen.generation.building.job import Job
from posegen.generation.sampling.empty import without_targets
from posegen.generation.sampling.layout import Layout
from posegen.generation.sampling.own_occluder import Occluder, draw_occluder
from posegen.generation.sampling.shares import chosen_before, is_chosen
from posegen.generation.sampling.streams import Factor, stream
from posegen.generation.scene import FrameId, Scene, View
from posegen.geometry.arrays import MM, Array, Depth

_DEPTH_STEPS = 65535


class Controls:
    """Applies a recipe's `empty` and `occlusion`. It keeps the latest results, which the next frames often share."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._emptied: tuple[Scene, Scene] | None = None  # before and after
        self._occluded: tuple[FrameId, Occluder | None] | None = None

    def may_change(self, frame_id: FrameId) -> bool:
        """Whether a frame is to lose its targets or gain an occluder, and so be drawn again."""
        return self._is_empty(frame_id) or self._is_occluded(frame_id)

    def applied(
        self, layout: Layout, frame_id: FrameId, scene: Scene, first_camera: Callable[[], tuple[View, Array]]
    ) -> tuple[Scene, dict[str, Any]]:
        """The scene to store, which is the same object if nothing changes, and its entries of meta.json.

        `first_camera` gives the view and instance ids of the rig's first camera, for which an occluder is placed.
        """
        recipe = self._job.recipe
        if self._is_empty(frame_id):
            if self._emptied is None or self._emptied[0] is not scene:
                self._emptied = scene, without_targets(scene, layout)
            return self._emptied[1], {"empty": True}
        model = self._job.assets.occluder
        if model is None or not self._is_occluded(frame_id):
            return scene, {}
        instant = replace(frame_id, sensor=0)
        if self._occluded is None or self._occluded[0] != instant:
            # All instants of a sequence draw the same numbers, so the occluder follows its instance.
            rng = stream(recipe.seed, Factor.OCCLUSION, frame_id.scene, frame_id.camera)
            self._occluded = instant, draw_occluder(rng, recipe, model, scene, *first_camera())
        occluder = self._occluded[1]
        if occluder is None:
            return scene, {}
        record = {"instance_id": occluder.instance_id, "scale": round(float(occluder.body.scale[0]), 5)}
        return replace(scene, bodies=[*scene.bodies, occluder.body]), {"occluder": record}

    def _is_empty(self, frame_id: FrameId) -> bool:
        recipe = self._job.recipe
        return bool(recipe.empty) and is_chosen(recipe.seed, Factor.EMPTY, recipe.empty, frame_id.scene)

    def _is_occluded(self, frame_id: FrameId) -> bool:
        """Whether a view is in the share. Those of empty scenes are not counted."""
        job = self._job
        recipe = job.recipe
        if recipe.occlusion is None:
            return False
        scene = frame_id.scene - chosen_before(recipe.seed, Factor.EMPTY, recipe.empty, frame_id.scene)
        views = 1 if recipe.sequence else job.frames_per_scene // job.sensors
        # Each scene starts at another view, or a fixed camera could be chosen always or never.
        turn = int(stream(recipe.seed, Factor.OCCLUSION, frame_id.scene).integers(views))
        number = scene * views + (frame_id.camera + turn) % views
        return is_chosen(recipe.seed, Factor.OCCLUSION, recipe.occlusion.share, number)


def require_reach(job: Job, key: str, depth: Depth, ids: Array) -> None:
    """Refuse a frame in which a labelled body lies beyond what 16 bits of depth can hold."""
    farthest = float(np.max(depth, where=ids > 0, initial=0))
    limit = _DEPTH_STEPS * job.depth_scale * MM
    if farthest > limit:
        raise InputError(
            f"in frame {key} the placement puts an object {farthest:.3g} m from the camera, and depth in steps of "
            f"{job.depth_scale:g} mm ends at {limit:.3g} m. Set output.depth_scale = "
            f"{1.5 * farthest / MM / _DEPTH_STEPS:.2g} or more, and build into a new folder."
        )
