"""`posegen.predict`: a checkpoint's poses for a dataset, as BOP's results file."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from posegen.data.dataset import PathArg, Paths
from posegen.data.load import Frames, load
from posegen.data.selection import Default, Split, one_sensor, sensors_of, splits
from posegen.data.stored import image_of
from posegen.errors import InputError
from posegen.estimator.tasks import BoxSource, PredictionTask, run_task, warm_up
from posegen.formats.results import Detection, Image, check_results_path, read_detections, write_results
from posegen.generation.rendering.devices import NVIDIA
from posegen.runtime.progress import bar
from posegen.runtime.workers import Workers, default_count

_FRAMES_PER_TASK = 25
_FRAMES_PER_WORKER = 50  # A process costs about as much to start.
_TORCH_BYTES = 200e6


@dataclass(frozen=True)
class Predicted:
    path: Path
    frames: int
    boxes: int
    poses: int
    true_boxes: bool

    def __str__(self) -> str:
        kind = "true visible boxes" if self.true_boxes else "detections"
        return f"Wrote {self.path}: {self.poses:,} poses from {self.boxes:,} {kind} in {self.frames:,} frames."


def predict(
    checkpoint: PathArg,
    paths: Paths,
    out: PathArg,
    *,
    detections: PathArg | None = None,
    split: Split = None,
    sensor: str | None = None,
    models: PathArg | None = None,
    device: str | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Predicted:
    """Estimate a pose for every box. It reads no true pose and no mask.

    Args:
        detections: BOP's detections file. By default the dataset's own visible boxes are used.
        split, sensor: As in `load`, but by default the test split, or else the validation split, and one sensor.
    """
    check_results_path(Path(out))
    dataset = load(paths, split=split or Default.TESTING, sensor=sensor, models=models).dataset
    dataset = one_sensor(dataset, guess=True)
    frames = Frames(dataset.with_parts(replace(part, unlabelled=True) for part in dataset.parts))
    with Predictor(checkpoint, device, workers, len(frames)) as predictor:
        return predictor.run(frames, Path(out), None if detections is None else Path(detections), progress)


class Predictor(Workers):
    """Workers that keep a checkpoint loaded. On the CPU, one for each core beats PyTorch's own threads."""

    def __init__(self, checkpoint: PathArg, device: str | None, workers: int | None, frames: int) -> None:
        on_cpu = device == "cpu" if device else not NVIDIA.exists()
        super().__init__(workers or default_count(frames / _FRAMES_PER_WORKER if on_cpu else 1, _TORCH_BYTES))
        self._model = BoxSource(Path(checkpoint), device)

    def load(self) -> None:
        """Refuses a bad file, before other work is done."""
        list(self.map(warm_up, [self._model] * self.count))

    def run(self, frames: Frames, out: Path, detections: Path | None = None, progress: bool = False) -> Predicted:
        frames.models()  # It refuses datasets that disagree about an object.
        given, outcomes = read_detections(detections) if detections else None, []
        with bar(None, "predicting", len(frames), "frame", progress) as meter:
            for outcome in self.map(run_task, self._tasks(frames, given)):
                outcomes.append(outcome)
                meter.update(outcome.frames)
        if not (boxes := sum(outcome.boxes for outcome in outcomes)):
            raise InputError(
                f"{detections or frames.dataset.paths[0]} has no box of the objects "
                f"{outcomes[0].known if outcomes else ''} in these images. Check the ids of scenes, images and objects."
            )
        if unknown := sorted(set[int]().union(*(outcome.unknown for outcome in outcomes))):
            logging.getLogger("posegen").warning(f"{self._model.path} was not trained on the objects {unknown}.")
        results = [result for outcome in outcomes for result in outcome.results]
        about = {
            "true_boxes": given is None,
            "depth": outcomes[0].depth,
            "splits": splits(frames.dataset),
            "sensors": sensors_of(frames.dataset),
        }
        write_results(out, results, about)
        return Predicted(out, len(frames), boxes, len(results), given is None)

    def _tasks(self, frames: Frames, given: dict[Image, list[Detection]] | None) -> Iterator[PredictionTask]:
        for part, keys in frames.distinct_keys():
            for start in range(0, len(keys), _FRAMES_PER_TASK):
                own = enumerate(keys[start : start + _FRAMES_PER_TASK], start)
                boxes = {index: None if given is None else given.get(image_of(key), []) for index, key in own}
                yield PredictionTask(self._model, frames.only(range(part, part + 1)), boxes)
