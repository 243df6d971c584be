"""Makes frames: sample, render, label and encode."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from posegen.conditions import Condition
from posegen.data.encoding import camera_record, encode_frame
from posegen.data.stored import StoredFrame
from posegen.errors import InputError
from posegen.formats.depth import quantise
from posegen.generation import labels
from posegen.generation.building.controls import Controls, require_reach
from posegen.generation.building.job import Job
from posegen.generation.rendering.colour import ColourRenderer, Rasteriser
from posegen.generation.rendering.motion_blur import find_streaks
from posegen.generation.rendering.projection import Nudge
from posegen.generation.rendering.renderer import Images, render, render_geometry
from posegen.generation.rendering.sensor import develop
from posegen.generation.sampling.layout import BadLayout
from posegen.generation.sampling.motion import motion_at
from posegen.generation.sampling.sampler import SampledScene, draw_scene
from posegen.generation.sampling.streams import Factor, stream
from posegen.generation.sampling.variations import believed_view, varied
from posegen.generation.scene import FrameId, Scene, View
from posegen.generation.stereo.sensor import sensor_depth
from posegen.generation.tracing.colour import TracedColour
from posegen.geometry.arrays import MM, Array
from posegen.recipe.schema import Recipe
from posegen.runtime.grouping import grouped

COLOUR_RENDERERS: dict[str, Callable[[Recipe], ColourRenderer]] = {"raster": Rasteriser, "traced": TracedColour}

_STEPS = ("sample", "render", "label", "encode", "verify", "write")
_SCENE_ATTEMPTS = 20
_VIEW_ATTEMPTS = 30
_KEPT_RENDERS = 8
_UNLIT = np.zeros((0, 0, 4), np.uint8)
_MIN_VISIBLE_PIXELS = 16
_TIE_STEPS = 2  # Labelled bodies win depth ties by this many stored steps, so that "hidden" survives rounding.


class _RenderedView(NamedTuple):
    """An instant, a view of it, and the images of that view."""

    scene: Scene
    view: View
    images: Images


@dataclass
class _PendingFrame:
    """A frame to make, and the work that has been done for it already."""

    index: int  # in the dataset
    id: FrameId
    sampled: SampledScene
    rendered: _RenderedView | None = None  # if it was rendered to accept the scene
    view: View | None = None  # the first to try
    meta: dict[str, Any] = field(default_factory=dict)  # what `Controls` has done to it


class FrameMaker:
    """Makes a job's frames. Any can be made in any order, but those of one scene are cheaper in a row."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.seconds: dict[str, float] = dict.fromkeys(_STEPS, 0.0)
        self.redrawn: Counter[str] = Counter()  # scenes, by reason
        self._condition = Condition.parse(job.recipe.axis)
        self.colour_renderer = COLOUR_RENDERERS[job.recipe.renderer](job.recipe)
        self._controls = Controls(job)
        self._tie_margin = _TIE_STEPS * job.depth_scale * MM
        self._sampled: SampledScene | None = None
        self._kept: dict[FrameId, _RenderedView] = {}  # what was rendered to accept that scene
        self._attempts: dict[FrameId, int] = {}  # which drawing of the latest free view showed something
        self._latest: dict[str, tuple[_PendingFrame, Scene, View]] = {}  # the last group's frames, by key

    def make(self, indices: range) -> Iterator[list[StoredFrame]]:
        """Yield frames in groups, as encoded bytes with nothing decoded yet."""
        pixels = max(camera.width * camera.height for camera in [self.job.camera, *self.job.cameras])
        pending = map(self._pending, indices)
        for group in grouped(pending, lambda frame: (pixels, len(frame.sampled.first.labelled))):
            yield self._make_group(group)

    def redraw(self, key: str, nudge: Nudge) -> StoredFrame:
        """Draw a frame of the latest group another way, with the same scene, camera and labels."""
        pending, scene, view = self._latest[key]
        with self.timed("render"):
            rendered = self._with_final_colour(pending, self._render(scene, view, nudge))
        with self.timed("label"):
            frame = self._labelled(pending, rendered)
        with self.timed("encode"):
            return self._encoded(frame)

    @contextmanager
    def timed(self, step: str) -> Iterator[None]:
        """Add the time spent within to one of the `seconds`."""
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[step] += time.perf_counter() - start

    def _make_group(self, group: list[_PendingFrame]) -> list[StoredFrame]:
        """Take the whole group through each step in turn, which keeps the CPU's caches warm."""
        with self.timed("sample"):
            for pending in group:
                if pending.rendered is None and not pending.id.sensor:
                    with suppress(BadLayout):  # It is raised again, and handled, in `_usable_view`.
                        pending.view = pending.sampled.view(pending.id)
        rendered = [(pending, self._final_view(pending)) for pending in group]
        with self.timed("label"):
            frames = [self._labelled(pending, result) for pending, result in rendered]
        self._latest = {}
        for pending, (scene, view, _) in rendered:
            pending.rendered = None  # Its images are large, and no longer needed.
            self._latest[self.job.key(pending.index)] = pending, scene, view
        with self.timed("encode"):
            return [self._encoded(frame) for frame in frames]

    def _pending(self, index: int) -> _PendingFrame:
        frame_id = self.job.frame_id(index)
        if self._sampled is None or self._sampled.index != frame_id.scene:
            self._sampled, failures = self._usable_scene(frame_id.scene)
            if index % self.job.frames_per_scene == 0:  # A scene that spans batches is counted once.
                self.redrawn += failures
        return _PendingFrame(index, frame_id, self._sampled, self._kept.pop(frame_id, None))

    def _usable_scene(self, index: int) -> tuple[SampledScene, Counter[str]]:
        """Draw a scene until it can be used. Also returns why the attempts before it failed."""
        job = self.job
        failures: Counter[str] = Counter()
        for attempt in range(_SCENE_ATTEMPTS):
            try:
                with self.timed("sample"):
                    sampled = draw_scene(job.recipe, job.camera, job.objects, index, attempt, job.assets)
                self._kept = self._render_required_views(sampled)
            except BadLayout as reason:
                failures[str(reason)] += 1
            else:
                return sampled, failures
        raise InputError(
            f"scene {index} was drawn {_SCENE_ATTEMPTS} times without success, mostly because "
            f"{failures.most_common(1)[0][0]}. Check the numbers of bodies, their room and the cameras."
        )

    def _render_required_views(self, sampled: SampledScene) -> dict[FrameId, _RenderedView]:
        """Raise `BadLayout` unless every fixed camera, or the start of a sequence, shows something."""
        if sampled.cameras_are_free:
            return {}
        job = self.job
        cameras = 1 if job.recipe.sequence else job.frames_per_scene // job.sensors
        sensors = 1 if sampled.rig.T_world_first is None else job.sensors
        kept: dict[FrameId, _RenderedView] = {}
        for camera, sensor in itertools.product(range(cameras), range(sensors)):
            frame_id = FrameId(sampled.index, camera=camera, sensor=sensor)
            rendered = self._usable_view(sampled, frame_id)
            if len(kept) < _KEPT_RENDERS:
                kept[frame_id] = rendered
        return kept

    def _usable_view(self, sampled: SampledScene, frame_id: FrameId, first: View | None = None) -> _RenderedView:
        """Draw and render a frame's view until it shows an object. Later instants of a sequence need not."""
        reason = "no object was large enough to see from the camera"
        if sampled.rig.T_world_first is not None:
            name = sampled.rig.cameras[frame_id.sensor].name
            reason += f' "{name}" (T_world_cam has OpenCV\'s axes, and objects lie about the origin, on z = 0)'
        attempts = _VIEW_ATTEMPTS if sampled.cameras_are_free else 1
        for attempt in range(attempts):
            try:
                with self.timed("sample"):
                    view = first if first and attempt == 0 else sampled.view(frame_id, attempt)
                    scene = sampled.at(frame_id.instant)
            except BadLayout as error:
                reason = str(error)
                break
            with self.timed("render"):
                rendered = self._first_render(frame_id, scene, view)
            ids = rendered.images.ids
            if frame_id.instant > 0 or np.count_nonzero(ids) >= min(_MIN_VISIBLE_PIXELS, ids.size // 200):
                self._attempts = {frame_id: attempt}
                return rendered
        if sampled.cameras_are_free:
            raise InputError(
                f"scene {sampled.index} has no usable view: {reason}. Change views.distance, or the camera."
            )
        raise BadLayout(reason)

    def _carried_view(self, sampled: SampledScene, frame_id: FrameId) -> _RenderedView:
        """Render a rig's further camera from where the first one found an object. It need not show one itself."""
        first = replace(frame_id, sensor=0)
        if sampled.cameras_are_free and first not in self._attempts:
            self._usable_view(sampled, first)
        with self.timed("sample"):
            view = sampled.view(frame_id, self._attempts.get(first, 0))
        with self.timed("render"):
            return self._first_render(frame_id, sampled.at(frame_id.instant), view)

    def _final_view(self, pending: _PendingFrame) -> _RenderedView:
        """Render a frame as it is stored: under the recipe's axis, and through the sensor."""
        recipe = self.job.recipe
        if pending.rendered is not None:
            rendered = pending.rendered
        elif pending.id.sensor:
            rendered = self._carried_view(pending.sampled, pending.id)
        else:
            rendered = self._usable_view(pending.sampled, pending.id, pending.view)
        if self._controls.may_change(pending.id):
            rendered = self._controlled(pending, rendered)
        with self.timed("render"):
            if recipe.axis:
                rng = stream(recipe.seed, Factor.AXIS, pending.index)
                scene, view = varied(rendered.scene, rendered.view, self._condition, rng)
                if scene is not rendered.scene or view is not rendered.view:
                    rendered = self._render(scene, view)
            return self._with_final_colour(pending, rendered)

    def _controlled(self, pending: _PendingFrame, rendered: _RenderedView) -> _RenderedView:
        """Render a frame again, once the recipe has taken its targets away or added an occluder."""

        def first_camera() -> tuple[View, Array]:
            first = rendered
            if pending.id.sensor:
                first = self._usable_view(pending.sampled, replace(pending.id, sensor=0))
            return first.view, first.images.ids

        with self.timed("sample"):
            scene, pending.meta = self._controls.applied(
                pending.sampled.layout, pending.id, rendered.scene, first_camera
            )
        with self.timed("render"):
            return self._render(scene, rendered.view)

    def _first_render(self, frame_id: FrameId, scene: Scene, view: View) -> _RenderedView:
        """Render a frame as it was sampled. One that `_controlled` will render again needs no colour yet."""
        if not self._controls.may_change(frame_id):
            return self._render(scene, view)
        return _RenderedView(scene, view, Images(_UNLIT, *render_geometry(scene, view, self._tie_margin), _UNLIT))

    def _render(self, scene: Scene, view: View, nudge: Nudge | None = None) -> _RenderedView:
        return _RenderedView(scene, view, render(scene, view, self._tie_margin, nudge))

    def _with_final_colour(self, pending: _PendingFrame, rendered: _RenderedView) -> _RenderedView:
        """Replace the colour by the colour renderer's, as the sensor develops it."""
        scene, view, images = rendered
        noise_rng = streaks = None
        if view.noise or view.shot_noise or view.read_noise:
            noise_rng = stream(self.job.recipe.seed, Factor.NOISE, pending.index)
        if view.shutter:
            motion = motion_at(pending.sampled, pending.id, scene)
            streaks = find_streaks(scene, view, motion, images.depth, images.ids)
        rgbx = develop(self.colour_renderer.render(scene, view, images), view, noise_rng, streaks)
        return _RenderedView(scene, view, replace(images, rgbx=rgbx))

    def _labelled(self, pending: _PendingFrame, rendered: _RenderedView) -> StoredFrame:
        recipe = self.job.recipe
        scene, view, images = rendered
        key = self.job.key(pending.index)
        meta: dict[str, Any] = {"sampled": pending.sampled.sampled(view, pending.id.instant)}
        meta["axis"] = self._condition.as_meta()
        if pending.sampled.layout.meta:
            meta |= pending.sampled.layout.meta[pending.id.instant]
        meta |= pending.meta
        if self.job.assets.script:
            require_reach(self.job, key, images.depth, images.ids)
        if self.job.rig:
            meta["rig"] = self.job.rig_record(pending.index)
        if view.mono:
            meta["mono"] = True
        believed = believed_view(view, self._condition)
        if believed is not view:
            meta["believed"] = camera_record(believed.camera, believed.T_cam_world)
        keep_all = bool(recipe.sequence or recipe.axis)
        frame = labels.label(key, scene, view, images.depth, images.ids, self.job.depth_scale, meta, keep_all)
        if scene.labelled and not frame.obj_ids and not pending.id.sensor:
            raise InputError(
                f"in frame {key} every object is behind the camera. Use a shorter sequence or a milder axis."
            )
        if recipe.depth_sensor:
            measured = sensor_depth(recipe, scene, view, pending.index, pending.id.sensor)
            frame = frame.replace(sensor_depth=quantise(measured, 1 / (self.job.depth_scale * MM)))
        return frame.replace(rgb=images.rgbx, float_depth=images.depth if recipe.output.float_depth else None)

    def _encoded(self, frame: StoredFrame) -> StoredFrame:
        output = self.job.recipe.output
        return StoredFrame.from_members(frame.key, encode_frame(frame, f"rgb.{output.rgb}", output.jpeg_quality))
