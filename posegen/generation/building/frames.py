"""Makes frames: sample, render, label and encode."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np

from posegen.conditions import Condition
from posegen.data.encoding import camera_record, encode_frame
from posegen.data.stored import StoredFrame
from posegen.errors import InputError
from posegen.generation import labels
from posegen.generation.building.job import Job
from posegen.generation.rendering.lens import Nudge
from posegen.generation.rendering.renderer import Images, render
from posegen.generation.rendering.sensor import develop
from posegen.generation.sampling.layout import BadLayout
from posegen.generation.sampling.sampler import Stage, draw_stage
from posegen.generation.sampling.streams import Factor, stream
from posegen.generation.sampling.variations import believed_view, varied
from posegen.generation.scene import Scene, View
from posegen.geometry.arrays import MM
from posegen.runtime.grouping import grouped

Shot = tuple[Scene, View, Images]

_SCENE_ATTEMPTS = 20
_VIEW_ATTEMPTS = 30
_KEPT_SHOTS = 8
_MIN_VISIBLE_PIXELS = 16
_TIE_STEPS = 2  # Labelled bodies win depth ties by this many stored steps, so that "hidden" survives rounding.


@dataclass
class _Order:
    """A frame to make."""

    index: int
    stage: Stage
    number: int  # among the stage's frames
    shot: Shot | None  # if it was rendered to accept the scene
    view: View | None = None  # the first to try


class FrameMaker:
    """Any frame can be made in any order; those of one scene are cheaper in a row."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._condition = Condition.parse(job.recipe.axis)
        self.seconds: dict[str, float] = dict.fromkeys(("sample", "render", "label", "encode", "verify", "write"), 0.0)
        self.redrawn: Counter[str] = Counter()
        self._stage: Stage | None = None
        self._shots: dict[int, Shot] = {}  # those rendered to accept the scene
        self._latest: dict[str, tuple[_Order, Scene, View]] = {}  # the last group's frames, by key

    def make(self, indices: range) -> Iterator[list[StoredFrame]]:
        """In groups, as encoded bytes with nothing decoded yet."""
        pixels = self.job.camera.width * self.job.camera.height
        for orders in grouped(map(self._order, indices), lambda order: (pixels, len(order.stage.first.labelled))):
            with self.timed("sample"):
                for order in (order for order in orders if order.shot is None):
                    with suppress(BadLayout):  # It is raised again, and handled, when the view is shot.
                        order.view = order.stage.view(order.number)
            shots = [self._developed(order) for order in orders]
            with self.timed("label"):
                frames = [self._labelled(order, *shot) for order, shot in zip(orders, shots, strict=True)]
            with self.timed("encode"):
                frames = [self._encoded(frame) for frame in frames]
            self._latest = {
                self.job.key(order.index): (replace(order, shot=None), scene, view)
                for order, (scene, view, _) in zip(orders, shots, strict=True)
            }
            del shots
            yield frames

    def redraw(self, key: str, nudge: Nudge) -> StoredFrame:
        """A frame of the latest group, with the same scene, camera and labels, drawn another way."""
        order, scene, view = self._latest[key]
        with self.timed("render"):
            images = self._through_sensor(order, scene, view, self._render(scene, view, nudge))
        with self.timed("label"):
            frame = self._labelled(order, scene, view, images)
        with self.timed("encode"):
            return self._encoded(frame)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - start

    def _order(self, index: int) -> _Order:
        scene_index, number = divmod(index, self.job.frames_per_scene)
        if self._stage is None or self._stage.index != scene_index:
            self._stage = self._draw_stage(scene_index, count=number == 0)
        return _Order(index, self._stage, number, self._shots.pop(number, None))

    def _developed(self, order: _Order) -> Shot:
        recipe = self.job.recipe
        scene, view, images = order.shot or self._shoot(order.stage, order.number, order.view)
        with self.timed("render"):
            if recipe.axis:
                nominal, rng = (scene, view), stream(recipe.seed, Factor.AXIS, order.index)
                scene, view = varied(scene, view, self._condition, rng)
                images = images if scene is nominal[0] and view is nominal[1] else self._render(scene, view)
            return scene, view, self._through_sensor(order, scene, view, images)

    def _through_sensor(self, order: _Order, scene: Scene, view: View, images: Images) -> Images:
        recipe = self.job.recipe
        noise = stream(recipe.seed, Factor.NOISE, order.index) if view.noise else None
        return replace(images, rgbx=develop(scene, view, images.rgbx, recipe.samples, noise))

    def _encoded(self, frame: StoredFrame) -> StoredFrame:
        output = self.job.recipe.output
        return StoredFrame.from_members(frame.key, encode_frame(frame, f"rgb.{output.rgb}", output.jpeg_quality))

    def _labelled(self, order: _Order, scene: Scene, view: View, images: Images) -> StoredFrame:
        job, stage, key = self.job, order.stage, self.job.key(order.index)
        meta = {"sampled": stage.sampled(view, order.number), "axis": self._condition.as_meta()}
        meta |= stage.layout.meta[order.number] if stage.layout.meta else {}
        if (believed := believed_view(view, self._condition)) is not view:
            meta["believed"] = camera_record(believed.camera, labels.camera_pose(believed))
        keep_all = bool(job.recipe.sequence or job.recipe.axis)
        frame = labels.label(key, scene, view, images.depth, images.ids, job.depth_scale, meta, keep_all)
        if not frame.obj_ids:
            raise InputError(
                f"in frame {key} every object is behind the camera. Use a shorter sequence or a milder axis."
            )
        return frame.replace(rgb=images.rgbx, float_depth=images.depth if job.recipe.output.float_depth else None)

    def _draw_stage(self, index: int, count: bool) -> Stage:
        job, reasons = self.job, Counter[str]()
        for attempt in range(_SCENE_ATTEMPTS):
            try:
                with self.timed("sample"):
                    stage = draw_stage(job.recipe, job.camera, job.models, index, attempt)
                # With fixed cameras every view must show something, and in a sequence the first.
                required = range(0 if stage.cameras_are_free else 1 if job.recipe.sequence else job.frames_per_scene)
                shots = ((number, self._shoot(stage, number)) for number in required)
                self._shots = {number: shot for number, shot in shots if number < _KEPT_SHOTS}
            except BadLayout as reason:
                reasons[str(reason)] += 1
                continue
            self.redrawn += reasons if count else Counter()
            return stage
        raise InputError(
            f"scene {index} was drawn {_SCENE_ATTEMPTS} times without success, mostly because "
            f"{reasons.most_common(1)[0][0]}. Check the numbers of bodies, their room and the cameras."
        )

    def _render(self, scene: Scene, view: View, nudge: Nudge | None = None) -> Images:
        return render(scene, view, _TIE_STEPS * self.job.depth_scale * MM, nudge)

    def _shoot(self, stage: Stage, number: int, first: View | None = None) -> Shot:
        reason = "no object was large enough to see from the camera"
        for attempt in range(_VIEW_ATTEMPTS if stage.cameras_are_free else 1):
            try:
                with self.timed("sample"):
                    view = first if first and not attempt else stage.view(number, attempt)
                    scene = stage.scene(number)
            except BadLayout as error:
                reason = str(error)
                break
            with self.timed("render"):
                images = self._render(scene, view)
            shows = np.count_nonzero(images.ids) >= min(_MIN_VISIBLE_PIXELS, images.ids.size // 200)
            if shows or (number and self.job.recipe.sequence):
                return scene, view, images
        if stage.cameras_are_free:
            raise InputError(f"scene {stage.index} has no usable view: {reason}. Change views.distance, or the camera.")
        raise BadLayout(reason)
