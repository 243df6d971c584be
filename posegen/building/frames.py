"""Makes one frame: sample, render, label and encode."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from posegen import labels
from posegen.building.job import Job
from posegen.errors import InputError
from posegen.formats.frame import Frame
from posegen.geometry import MM
from posegen.rendering.renderer import Images, render
from posegen.sampling.layout import BadLayout
from posegen.sampling.sampler import Stage, draw_stage
from posegen.scene import View

_SCENE_ATTEMPTS = 20
_VIEW_ATTEMPTS = 30
_MIN_VISIBLE_PIXELS = 16
_TIE_STEPS = 2  # Labelled bodies win depth ties by this many stored steps, so that "hidden" survives rounding.


class FrameMaker:
    """Any frame can be made in any order; those of one scene are cheaper in a row."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.seconds: dict[str, float] = dict.fromkeys(("sample", "render", "label", "encode", "verify", "write"), 0.0)
        self.redrawn: Counter[str] = Counter()
        self._stage: Stage | None = None

    def make(self, index: int) -> Frame:
        """The frame as encoded bytes, with nothing decoded yet."""
        job, output = self.job, self.job.recipe.output
        scene_index, number = divmod(index, job.frames_per_scene)
        if self._stage is None or self._stage.index != scene_index:
            self._stage = self._draw_stage(scene_index, count=number == 0)
        stage = self._stage
        view, images = self._shoot(stage, number)
        with self.timed("label"):
            meta = {"sampled": stage.sampled(view), "axis": None}
            frame = labels.label(
                job.key(index), stage.scene, view, images.depth, images.ids, job.depth_scale, meta, False
            )
        with self.timed("encode"):
            frame = frame.replace(rgb=images.rgbx, float_depth=images.depth if output.float_depth else None)
            return Frame(frame.key, frame.encode(f"rgb.{output.rgb}", output.jpeg_quality))

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - start

    def _draw_stage(self, index: int, count: bool) -> Stage:
        job, reasons = self.job, Counter[str]()
        for attempt in range(_SCENE_ATTEMPTS):
            try:
                with self.timed("sample"):
                    stage = draw_stage(job.recipe, job.camera, job.models, index, attempt)
            except BadLayout as reason:
                reasons[str(reason)] += 1
                continue
            self.redrawn += reasons if count else Counter()
            return stage
        raise InputError(
            f"scene {index} was drawn {_SCENE_ATTEMPTS} times without success, mostly because "
            f"{reasons.most_common(1)[0][0]}. Use fewer bodies, or give them more room."
        )

    def _shoot(self, stage: Stage, number: int) -> tuple[View, Images]:
        reason = "no object is large enough to see; lower views.distance or the number of distractors"
        for attempt in range(_VIEW_ATTEMPTS):
            try:
                with self.timed("sample"):
                    view = stage.view(number, attempt)
            except BadLayout as error:
                reason = str(error)
                break
            with self.timed("render"):
                images = render(stage.scene, view, _TIE_STEPS * self.job.depth_scale * MM)
            if np.count_nonzero(images.ids) >= min(_MIN_VISIBLE_PIXELS, images.ids.size // 200):
                return view, images
        raise InputError(f"scene {stage.index} has no usable view: {reason}.")
