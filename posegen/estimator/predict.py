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
from posegen.estimator.tasks import EstimatorSource, PredictionTask, run_task, warm_up
from posegen.formats.results import Detection, ImageId, check_results_path, read_detections, write_results
from posegen.generation.rendering.devices import NVIDIA
from posegen.runtime.progress import bar
from posegen.runtime.workers import Workers, default_count

_FRAMES_PER_TASK = 25
_FRAMES_PER_WORKER = 50  # A process costs about as much to start.
_TORCH_BYTES = 200e6


@dataclass(frozen=True)
class PredictionSummary:
    """What `predict` wrote."""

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
    sensor_depth: bool = False,
    split: Split = None,
    sensor: str | None = None,
    models: PathArg | None = None,
    device: str | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> PredictionSummary:
    """Estimate a pose for every box, and write BOP's results file. It reads no true pose and no mask.

    Args:
        checkpoint: A file that `train` wrote.
        paths: Shards, a dataset folder or a BOP dataset, or several.
        out: The CSV file to write.
        detections: BOP's detections file. By default the dataset's own visible boxes are used.
        sensor_depth: Use the stereo camera's depth, which `depth_sensor` stores, and not the exact one.
        split: A split's name, several, or "all". By default the test split, or else the validation split.
        sensor: The sensor to take from multi-sensor scenes. By default the one that BOP scores on, or else the first.
        models: The BOP models folder, where the dataset has none.
        device: A PyTorch device. By default "cuda" if there is one, else "cpu".
        workers: The number of processes. By default one for each core, memory permitting, or one for a GPU.
        progress: Show a bar on standard error.
    """
    check_results_path(Path(out))
    dataset = load(
        paths, split=split or Default.TESTING, sensor=sensor, models=models, sensor_depth=sensor_depth
    ).dataset
    dataset = one_sensor(dataset, guess=True)
    frames = Frames(
        dataset.with_parts(replace(part, unlabelled=True) for part in dataset.parts), sensor_depth=sensor_depth
    )
    with Predictor(checkpoint, device, workers, len(frames)) as predictor:
        return predictor.run(frames, Path(out), None if detections is None else Path(detections), progress)


class Predictor(Workers):
    """Workers that keep a checkpoint loaded. On the CPU, one for each core beats PyTorch's own threads."""

    def __init__(self, checkpoint: PathArg, device: str | None, workers: int | None, frames: int) -> None:
        on_cpu = device == "cpu" if device else not NVIDIA.exists()
        useful = frames / _FRAMES_PER_WORKER if on_cpu else 1
        super().__init__(workers or default_count(useful, _TORCH_BYTES))
        self._source = EstimatorSource(Path(checkpoint), device)

    def load(self) -> None:
        """Load the checkpoint now, so that a bad file is refused before other work is done."""
        list(self.map(warm_up, [self._source] * self.count))

    def run(
        self, frames: Frames, out: Path, detections: Path | None = None, progress: bool = False
    ) -> PredictionSummary:
        """Estimate the poses in all frames, and write them."""
        frames.models()  # It refuses datasets that disagree about an object.
        by_image = read_detections(detections) if detections else None
        outcomes = []
        with bar(None, "predicting", len(frames), "frame", progress) as meter:
            for outcome in self.map(run_task, self._tasks(frames, by_image)):
                outcomes.append(outcome)
                meter.update(outcome.frames)
        boxes = sum(outcome.boxes for outcome in outcomes)
        if not boxes:
            trained_ids = outcomes[0].trained_ids if outcomes else ""
            raise InputError(
                f"{detections or frames.dataset.paths[0]} has no box of the objects {trained_ids} in these images. "
                "Check the ids of scenes, images and objects."
            )
        untrained_ids = sorted({obj_id for outcome in outcomes for obj_id in outcome.untrained_ids})
        if untrained_ids:
            logging.getLogger("posegen").warning(f"{self._source.path} was not trained on the objects {untrained_ids}.")
        results = [result for outcome in outcomes for result in outcome.results]
        true_boxes = by_image is None
        about = {
            "true_boxes": true_boxes,
            "depth": outcomes[0].used_depth,
            "splits": splits(frames.dataset),
            "sensors": sensors_of(frames.dataset),
        }
        write_results(out, results, about)
        return PredictionSummary(out, len(frames), boxes, len(results), true_boxes)

    def _tasks(self, frames: Frames, by_image: dict[ImageId, list[Detection]] | None) -> Iterator[PredictionTask]:
        checked: set[Path] = set()
        for number, keys in frames.distinct_keys():
            part = frames.dataset.parts[number]
            models_path = part.models_folder or part.path
            own_frames = frames.only(range(number, number + 1))
            for start in range(0, len(keys), _FRAMES_PER_TASK):
                indices = range(start, min(start + _FRAMES_PER_TASK, len(keys)))
                detections = None
                if by_image is not None:
                    detections = {index: by_image.get(image_of(keys[index]), []) for index in indices}
                yield PredictionTask(self._source, own_frames, indices, detections, models_path not in checked)
                checked.add(models_path)
