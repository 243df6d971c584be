"""Shares a prediction's images among workers, and gathers what they find."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from posegen.data.dataset import PathArg
from posegen.errors import InputError
from posegen.estimator.predicting.inputs import Inputs
from posegen.estimator.predicting.overlays import write_video
from posegen.estimator.predicting.sources import DatasetFrame, Source, VideoFrame
from posegen.estimator.predicting.summary import PredictionSummary
from posegen.estimator.predicting.tasks import (
    EstimatorSource,
    Method,
    PredictionTask,
    Request,
    TaskResult,
    run_task,
    warm_up,
)
from posegen.estimator.predicting.writing import Outputs
from posegen.formats.results import read_detections
from posegen.generation.rendering.devices import NVIDIA
from posegen.geometry.arrays import Image
from posegen.runtime.grouping import grouped
from posegen.runtime.progress import bar
from posegen.runtime.workers import Workers, default_count

# A process costs about as much to start as so many frames.
_FRAMES_PER_WORKER = 50
_SEARCHED_FRAMES_PER_WORKER = 12
_SEARCH_WEIGHT = 1_000_000  # An image to search counts as so many pixels at least, which leaves four in a task.
_TORCH_BYTES = 200e6


class Predictor(Workers):
    """Workers that keep a checkpoint loaded. On the CPU, one for each core beats PyTorch's own threads."""

    def __init__(
        self, checkpoint: PathArg, device: str | None, workers: int | None, frames: int, detect: bool = False
    ) -> None:
        on_cpu = device == "cpu" if device else not NVIDIA.exists()
        useful = frames / (_SEARCHED_FRAMES_PER_WORKER if detect else _FRAMES_PER_WORKER)
        super().__init__(workers or default_count(useful if on_cpu else 1, _TORCH_BYTES))
        self._source = EstimatorSource(Path(checkpoint), device)

    def load(self) -> bool:
        """Load the checkpoint now, so that a bad file is refused before other work is done. Tell whether it detects."""
        return all(list(self.map(warm_up, [self._source] * self.count)))

    def run(
        self, inputs: Inputs, method: Method, outputs: Outputs, overlays: Sequence[Path] = (), progress: bool = False
    ) -> PredictionSummary:
        """Estimate the poses in all images, and write them. `overlays` go with `inputs.names`."""
        by_image = read_detections(method.detections) if method.detections else {}
        paths = iter(overlays)
        outcomes: list[TaskResult] = []

        def request(source: Source, overlay: Path | None) -> Request:
            return Request(source, by_image.get(source.image, []), overlay)

        with bar(None, "predicting", len(inputs), "frame", progress) as meter:
            stills = (request(still, next(paths, None)) for still in inputs.stills)
            list(self._work(stills, method, outcomes, meter))
            for video in inputs.videos:
                overlay = next(paths, None)
                pictures = self._work((request(frame, overlay) for frame in video), method, outcomes, meter)
                if overlay:
                    write_video(overlay, pictures, video.header.rate)
                else:
                    list(pictures)

        summary = PredictionSummary(
            outputs.poses,
            [image for outcome in outcomes for image in outcome.images],
            sum(outcome.boxes for outcome in outcomes),
            method.true_boxes,
            method.detect,
            inputs.frames is not None,
            [path for path in (outputs.detections, outputs.overlay) if path],
            [*(message for outcome in outcomes for message in outcome.skipped), *inputs.skipped],
        )
        _refuse_or_warn_of_skipped(summary)
        if not summary.boxes and (method.true_boxes or by_image):
            raise InputError(
                f"{method.detections or summary.images[0].path} has no box of the objects {outcomes[0].trained_ids} "
                "in these images. Check the ids of scenes, images and objects."
            )
        if untrained_ids := sorted({obj_id for outcome in outcomes for obj_id in outcome.untrained_ids}):
            logging.getLogger("posegen").warning(f"{self._source.path} was not trained on the objects {untrained_ids}.")
        about = {"true_boxes": method.true_boxes, "detected": method.detect, "depth": outcomes[0].used_depth}
        if method.detect or method.min_confidence:
            outputs.write(summary, about | {"min_confidence": method.min_confidence} | inputs.about)
        else:
            outputs.write(summary, about | inputs.about)
        return summary

    def _work(
        self, requests: Iterable[Request], method: Method, outcomes: list[TaskResult], meter: Any
    ) -> Iterator[Image]:
        """Add each task's result to `outcomes`, and yield a video's overlays, which are not kept."""
        for outcome in self.map(run_task, self._tasks(requests, method)):
            meter.update(len(outcome.images) + len(outcome.skipped))
            yield from outcome.video_overlays
            outcome.video_overlays = []
            outcomes.append(outcome)

    def _tasks(self, requests: Iterable[Request], method: Method) -> Iterator[PredictionTask]:
        def size(request: Request) -> tuple[int, int]:
            carried = request.source.rgb.size // 3 if isinstance(request.source, VideoFrame) else 0
            return max(carried, _SEARCH_WEIGHT if method.detect else 0), 0

        checked: set[Path] = set()
        for group in grouped(requests, size):
            unchecked = []
            for source, _, _ in group:
                if isinstance(source, DatasetFrame):
                    models_path = source.frames.dataset.parts[0].models_folder or source.path
                    if models_path not in checked:
                        checked.add(models_path)
                        unchecked.append(source.frames)
            yield PredictionTask(self._source, method, group, unchecked)


def _refuse_or_warn_of_skipped(summary: PredictionSummary) -> None:
    if not summary.images:
        first, *others = summary.skipped or ["there is no image to estimate poses in. Check the paths."]
        raise InputError(first + (f" None of the other {len(others):,} files can be used either." if others else ""))
    for message in summary.skipped:
        logging.getLogger("posegen").warning(message)
