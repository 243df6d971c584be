"""`posegen.train`. It imports PyTorch only when it runs."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from posegen.data.catalogue import ObjectModel
from posegen.data.dataset import PathArg, Paths
from posegen.data.frame import Frame
from posegen.data.load import Frames, load, noise_from
from posegen.data.selection import ALL, Default, Split, select, warn_of_training_on_tests
from posegen.errors import InputError
from posegen.estimator import BACKBONE
from posegen.estimator.device import start_torch
from posegen.formats.outputs import CHECKPOINT, check_outputs
from posegen.generation.building.stream import stream
from posegen.recipe.schema import Recipe
from posegen.runtime.text import count_of

if TYPE_CHECKING:
    from posegen.estimator.checkpoint import Checkpoint

_DEFAULT_MINUTES = 15.0
_READ_AHEAD = 1000  # frames
Source = Paths | Frames | Recipe | Iterator[Frame]


@dataclass(frozen=True)
class TrainingSummary:
    """What `train` wrote."""

    path: Path
    steps: int
    minutes: float
    resumed_at: int  # a step, or 0
    examples: dict[str, int]  # by object
    error: float  # of the model's points in the last steps, as a share of its size
    detects: bool = False

    def __str__(self) -> str:
        if self.resumed_at == self.steps:
            return f"{self.path} already has {self.steps:,} steps in {self.minutes:.1f} minutes. Ask for more to go on."
        resumed = f", resumed at step {self.resumed_at:,}" if self.resumed_at else ""
        return (
            f"Wrote {self.path}: {self.steps:,} steps in {self.minutes:.1f} minutes{resumed}.\n"
            f"  crops  {sum(self.examples.values()):,} of {count_of(len(self.examples), 'object')}\n"
            f"  error  {self.error:.1%} of an object's size, for each point of the last training crops"
            + ("" if self.detects else "\nIt has no detector, so `predict` needs boxes.")
        )


def train(
    source: Source,
    out: PathArg,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    depth: bool = False,
    sensor_depth: bool = False,
    detector: bool = True,
    backbone: str = BACKBONE,
    seed: int = 0,
    split: Split = None,
    sensor: str | None = None,
    models: PathArg | None = None,
    device: str | None = None,
    progress: bool = False,
) -> TrainingSummary:
    """Learn to find the objects of the data, and their poses. If `out` holds an earlier training, that goes on.

    Args:
        source: Shards, a BOP dataset, a `posegen.stream`, or a recipe to stream from.
        out: The checkpoint to write.
        minutes: Total training time, earlier runs included. With neither this nor `steps`, it is 15.
        steps: Total optimiser steps. The first of the two budgets to be reached ends the training.
        depth: Use depth beside colour. Predicting then needs it too.
        sensor_depth: Use the stereo camera's depth, which `depth_sensor` stores. It implies `depth`.
        detector: Also learn to find the objects. Without it, predicting needs boxes.
        backbone: A name on the Hugging Face hub, a safetensors file, or "none" to start from random weights.
        seed: The seed of the first weights, the order of the data and the augmentation.
        split: A split's name, several, or "all". By default, the training splits.
        sensor: The sensor to take from multi-sensor scenes. By default, all.
        models: The BOP models folder, where the dataset has none.
        device: A PyTorch device. By default "cuda" if there is one, else "cpu".
        progress: Show a bar on standard error.
    """
    check_outputs((out, CHECKPOINT))
    out = Path(out)
    torch_device = start_torch(device)
    from posegen.estimator.checkpoint import Checkpoint, TrainedObject
    from posegen.estimator.fitting import Budget, fit, initial_checkpoint
    from posegen.validation.fitting.model import coloured_points

    if any(limit is not None and not 0 < limit < math.inf for limit in (minutes, steps)) or seed < 0:
        raise InputError("minutes and steps must be positive, and the seed not negative.")
    if minutes is None and steps is None:
        minutes = _DEFAULT_MINUTES
    budget = Budget(steps or math.inf, 60 * (minutes or math.inf))

    depth = depth or sensor_depth
    checkpoint = None
    first_frame = 0
    if out.exists() and out.stat().st_size:
        checkpoint = Checkpoint.read(out)
        # A resumed stream starts beyond every frame that the earlier runs can have taken.
        first_frame = sum(checkpoint.state.examples.values()) + _READ_AHEAD
    frames, object_models = _open_source(source, split, sensor, models, first_frame, sensor_depth)
    if checkpoint is None:
        objects = [
            TrainedObject(m.obj_id, m.info | {"name": m.name}, m.mesh, coloured_points(m.mesh)) for m in object_models
        ]
        checkpoint = initial_checkpoint(objects, depth, detector, backbone, seed)
    if differences := _differences(checkpoint, object_models, depth, detector, backbone, seed):
        raise InputError(f"{out} was trained with other {' and '.join(differences)}. Match it, or give another --out.")

    state = checkpoint.state
    resumed_at = state.steps
    fit(checkpoint, frames, budget, out, torch_device, progress)
    examples = {state.objects[obj_id]["name"]: count for obj_id, count in sorted(state.examples.items())}
    return TrainingSummary(
        out, state.steps, state.seconds / 60, resumed_at, examples, state.error / 2, bool(checkpoint.detector)
    )


def _differences(
    checkpoint: "Checkpoint", models: list[ObjectModel], depth: bool, detector: bool, backbone: str, seed: int
) -> list[str]:
    """The names of the settings that differ from the checkpoint's."""
    state = checkpoint.state
    same_ids = [model.obj_id for model in models] == list(state.objects)
    pairs = zip(checkpoint.objects, models, strict=True)
    same = {
        "objects": same_ids and all(obj.is_same_shape(model) for obj, model in pairs),
        "--depth": depth == state.depth,
        "--detector": detector or checkpoint.detector is None,  # One that began without goes on without.
        "--backbone": backbone == state.backbone,
        "--seed": seed == state.seed,
    }
    return [name for name, equal in same.items() if not equal]


def _open_source(
    source: Source, split: Split, sensor: str | None, models: PathArg | None, first_frame: int, sensor_depth: bool
) -> tuple[Iterable[Frame], list[ObjectModel]]:
    """The frames to train on, and the models of their objects."""
    recipe = _as_recipe(source)
    if recipe is not None:
        source = stream(recipe, start=first_frame, sensor_depth=sensor_depth)
    if isinstance(source, Iterator):  # It yields frames or, as a glob does, paths.
        first = list(itertools.islice(source, 1))
        source = itertools.chain(first, source)
        if first and isinstance(first[0], Frame):
            if split or sensor:
                raise InputError("a recipe or stream has no splits or sensors. Drop --split and --sensor.")
            if sensor_depth and not first[0].takes_sensor_depth:
                raise InputError("these frames' depth is not a stereo camera's. Give sensor_depth=True to the stream.")
            return source, first[0].catalogue.all()
    if isinstance(source, Frames):
        sensor_depth = sensor_depth or source.sensor_depth
        noise = noise_from(source.noise or False, sensor_depth=sensor_depth)
        frames = Frames(select(source.dataset, split or ALL, sensor), noise, sensor_depth=sensor_depth)
    else:
        chosen = split or Default.TRAINING
        frames = load(source, split=chosen, sensor=sensor, models=models, sensor_depth=sensor_depth)  # type: ignore[arg-type]
        if not split:
            warn_of_training_on_tests(frames.dataset)
    object_models = frames.models()
    if not object_models:
        raise InputError(f"{frames.dataset.paths[0]} has no models. Give their folder with --models DIR.")
    return frames, object_models


def _as_recipe(source: Source) -> Recipe | PathArg | None:
    """The source, if it is a recipe or the path of one. The command line gives a path in a tuple."""
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    if isinstance(source, Recipe):
        return source
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".toml":
        return source
    return None
