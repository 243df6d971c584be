"""`posegen.predict`: a checkpoint's poses in photographs, videos and datasets."""

import math
import os
from dataclasses import replace
from pathlib import Path

from posegen.data.dataset import PathArg, Paths, as_paths
from posegen.data.load import Frames, load
from posegen.data.selection import Default, Split, one_sensor
from posegen.errors import InputError
from posegen.estimator import MIN_CONFIDENCE, MIN_RANKED_CONFIDENCE
from posegen.estimator.arguments import require_confidence
from posegen.estimator.predicting.calibration import NO_CAMERA, Calibration
from posegen.estimator.predicting.files import picture_files
from posegen.estimator.predicting.inputs import dataset_inputs, picture_inputs
from posegen.estimator.predicting.overlays import overlay_paths
from posegen.estimator.predicting.predictor import Predictor
from posegen.estimator.predicting.summary import PredictionSummary
from posegen.estimator.predicting.tasks import Method
from posegen.estimator.predicting.writing import Outputs
from posegen.runtime.store import refuse_url

_IN_MEMORY = "For an image in memory, call posegen.Estimator(checkpoint).find(rgb, K, depth)."


def predict(
    checkpoint: PathArg,
    paths: Paths,
    out: PathArg | None = None,
    *,
    camera: Calibration | None = None,
    rectify: bool = False,
    depth: PathArg | bool | None = None,
    depth_scale: float | None = None,
    detect: bool = False,
    detections: PathArg | None = None,
    min_confidence: float | None = None,
    overlay: PathArg | None = None,
    save_detections: PathArg | None = None,
    sensor_depth: bool = False,
    split: Split = None,
    sensor: str | None = None,
    models: PathArg | None = None,
    device: str | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> PredictionSummary:
    """Find the objects and their poses in photographs, videos or a dataset. It reads no true pose and no mask.

    Args:
        checkpoint: A file that `train` wrote.
        paths: Photographs, folders of them and videos, or else datasets.
        out: The file for the poses: JSON if it ends in .json, and otherwise BOP's CSV.
        camera: Of photographs and videos: a calibration as `build` takes it, a `Camera`, or a 3x3 matrix.
        rectify: The pictures are already undistorted, so take the calibration's pinhole.
        depth: A photograph's depth image, or a folder of them. For a dataset, `True` uses its own.
        depth_scale: The millimetres in a unit of these images. By default 1, or 1000 for floats.
        detect: Find the objects of a dataset too, and read none of its labels.
        detections: BOP's detections file, to take the boxes from. By default a dataset's own visible boxes are used.
        min_confidence: Leave out what is less certain. By default 0.5, 0.1 in datasets, and 0 for given boxes.
        overlay: A picture, a video or a folder, to draw the poses in.
        save_detections: A file for the boxes that were found, as BOP's detections.
        sensor_depth: Use a dataset's stereo depth, which `depth_sensor` stores, and not the exact one.
        split: A split's name, several, or "all". By default the test split, or else the validation split.
        sensor: The camera of a rig. In multi-sensor scenes, by default the one that BOP scores on, or else the first.
        models: The BOP models folder, where the dataset has none.
        device: A PyTorch device. By default "cuda" if there is one, else "cpu".
        workers: The number of processes. By default one for each core if there are many images, or one for a GPU.
        progress: Show a bar on standard error.

    Raises:
        InputError: No image can be used. If only some files cannot, the result's `skipped` names them.
    """
    _require_paths(
        checkpoint=checkpoint, out=out, overlay=overlay, detections=detections, save_detections=save_detections
    )
    outputs = Outputs(_path(out), _path(save_detections), _path(overlay))
    outputs.check()
    if detect and detections:
        raise InputError("--detect finds the boxes, and --detections gives them. Drop one.")
    require_confidence(min_confidence or 0, "--min-confidence")
    depth_path = None
    if not isinstance(depth, bool):
        _require_paths(depth=depth)
        depth_path = _path(depth)
    if depth_scale is not None and not (depth_path and 0 < depth_scale < math.inf):
        raise InputError("--depth-scale is the millimetres in a unit of --depth FILE or FOLDER. Give both, or neither.")

    try:
        paths = as_paths(paths)
    except TypeError:
        raise InputError(f"`paths` takes a path or several. {_IN_MEMORY}") from None
    if files := picture_files(paths, camera is not None):
        if camera is None:
            raise InputError(NO_CAMERA)
        _refuse("photographs and videos", {"--split": split, "--models": models, "--sensor-depth": sensor_depth})
        if depth is True:
            raise InputError("photographs and videos have no depth of their own. Give --depth FILE or --depth FOLDER.")
        inputs = picture_inputs(files, camera, sensor, rectify, depth_path, depth_scale)
        detect = not detections
    else:
        _refuse("a dataset, which has its own cameras", {"--rectify": rectify})
        _refuse("a dataset, whose own depth --dataset-depth takes", {f"--depth {depth}": depth_path})
        frames = load(paths, split=split or Default.TESTING, sensor=sensor, models=models, sensor_depth=sensor_depth)
        dataset = one_sensor(frames.dataset, guess=True)
        parts = (replace(part, unlabelled=True, ignore_labels=detect) for part in dataset.parts)
        inputs = dataset_inputs(Frames(dataset.with_parts(parts), sensor_depth=sensor_depth))
    if save_detections and not detect:
        raise InputError("--save-detections writes the boxes that are found. Give --detect, and no --detections.")

    overlays = overlay_paths(outputs.overlay, inputs.names) if outputs.overlay else []
    named = [Path(path) for path in (checkpoint, camera, detections) if isinstance(path, str | os.PathLike)]
    outputs.check(overlays, [*paths, *files, *inputs.depth_paths, *named])
    if min_confidence is None and detect:
        min_confidence = MIN_CONFIDENCE if files else MIN_RANKED_CONFIDENCE
    method = Method(detect, _path(detections), bool(depth) or sensor_depth, min_confidence or 0)
    with Predictor(checkpoint, device, workers, len(inputs), detect) as predictor:
        return predictor.run(inputs, method, outputs, overlays, progress)


def _require_paths(**arguments: object) -> None:
    for name, given in arguments.items():
        if not isinstance(given, str | os.PathLike | None):
            raise InputError(f"`{name}` takes a path, and no {type(given).__name__}. {_IN_MEMORY}")


def _path(given: PathArg | None) -> Path | None:
    if given is None:
        return None
    refuse_url(given)
    return Path(given)


def _refuse(inputs: str, options: dict[str, object]) -> None:
    for name, value in options.items():
        if value:
            raise InputError(f"{name} does not go with {inputs}. Drop it.")
