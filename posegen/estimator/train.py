"""`posegen.train`. It imports PyTorch only when it runs."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from posegen.data.catalogue import ObjectModel
from posegen.data.dataset import PathArg, Paths
from posegen.data.frame import Frame
from posegen.data.load import Frames, load
from posegen.data.selection import ALL, Default, Split, select, warn_of_training_on_tests
from posegen.errors import InputError
from posegen.estimator import BACKBONE
from posegen.estimator.runtime import start_torch
from posegen.formats.outputs import CHECKPOINT, check_outputs
from posegen.generation.building.stream import stream
from posegen.recipe.schema import Recipe

_MINUTES = 15.0
_AHEAD = 1000  # frames
Source = Paths | Frames | Recipe | Iterator[Frame]


@dataclass(frozen=True)
class Trained:
    path: Path
    steps: int
    minutes: float
    resumed_at: int  # a step, or 0
    examples: dict[str, int]  # by object
    error: float  # of the model's points in the last steps, as a share of its size

    def __str__(self) -> str:
        if self.resumed_at == self.steps:
            return f"{self.path} already has {self.steps:,} steps in {self.minutes:.1f} minutes. Ask for more to go on."
        resumed = f", resumed at step {self.resumed_at:,}" if self.resumed_at else ""
        return (
            f"Wrote {self.path}: {self.steps:,} steps in {self.minutes:.1f} minutes{resumed}.\n"
            f"  crops  {sum(self.examples.values()):,} of {len(self.examples)} objects\n"
            f"  error  {self.error:.1%} of an object's size, for each point of the last training crops"
        )


def train(
    source: Source,
    out: PathArg,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    depth: bool = False,
    backbone: str = BACKBONE,
    seed: int = 0,
    split: Split = None,
    sensor: str | None = None,
    models: PathArg | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Trained:
    """Train an estimator for all objects of the data. If `out` holds an earlier training, it goes on from there.

    Args:
        source: Shards, a BOP dataset, a `posegen.stream`, or a recipe to stream from.
        minutes, steps: The whole budget, earlier runs included; whichever ends first. By default, 15 minutes.
        depth: Use depth beside colour. Predicting then needs it too.
        backbone: A name on the Hugging Face hub, a safetensors file, or "none" to start from random weights.
        split, sensor: As in `load`, but by default the training splits.
    """
    check_outputs((out, CHECKPOINT))
    out = Path(out)
    chosen = start_torch(device)
    from posegen.estimator.checkpoint import Checkpoint, TrainedObject
    from posegen.estimator.fitting import Budget, begin, fit

    if any(limit is not None and not 0 < limit < math.inf for limit in (minutes, steps)) or seed < 0:
        raise InputError("minutes and steps must be positive, and the seed not negative.")
    budget = Budget(steps or math.inf, 60 * (minutes or (math.inf if steps else _MINUTES)))
    earlier = Checkpoint.read(out) if out.exists() and out.stat().st_size else None
    # A resumed stream starts beyond every frame that the earlier runs can have taken.
    start = sum(earlier.state.examples.values()) + _AHEAD if earlier else 0
    frames, found = _opened(source, split, sensor, models, start)
    objects = [TrainedObject(model.obj_id, model.info | {"name": model.name}, model.mesh) for model in found]
    checkpoint = earlier or begin(objects, depth, backbone, seed)
    state, first = checkpoint.state, checkpoint.state.steps
    same = {
        "objects": [known.obj_id for known in objects] == list(state.objects)
        and all(map(TrainedObject.fits, checkpoint.objects, found)),
        "--depth": depth == state.depth,
        "--backbone": backbone == state.backbone,
        "--seed": seed == state.seed,
    }
    if differences := [name for name, equal in same.items() if not equal]:
        raise InputError(f"{out} was trained with other {' and '.join(differences)}. Match it, or give another --out.")
    fit(checkpoint, frames, budget, out, chosen, progress)
    examples = {state.objects[obj_id]["name"]: count for obj_id, count in sorted(state.examples.items())}
    return Trained(out, state.steps, state.seconds / 60, first, examples, state.error / 2)


def _opened(
    source: Source, split: Split, sensor: str | None, models: PathArg | None, start: int
) -> tuple[Iterable[Frame], list[ObjectModel]]:
    only = source[0] if isinstance(source, list | tuple) and len(source) == 1 else source
    if isinstance(only, Recipe) or (isinstance(only, str | os.PathLike) and Path(only).suffix.lower() == ".toml"):
        source = stream(only, start=start)
    if isinstance(source, Iterator):
        first = list(itertools.islice(source, 1))
        source = itertools.chain(first, source)
        if first and isinstance(first[0], Frame):
            if split or sensor:
                raise InputError("a recipe or stream has no splits or sensors. Drop --split and --sensor.")
            return source, first[0].catalogue.all()
    if isinstance(source, Frames):
        frames = Frames(select(source.dataset, split or ALL, sensor), source.noise)
    else:
        frames = load(source, split=split or Default.TRAINING, sensor=sensor, models=models)  # type: ignore[arg-type]
        if not split:
            warn_of_training_on_tests(frames.dataset)
    if not (found := frames.models()):
        raise InputError(f"{frames.dataset.paths[0]} has no models. Give their folder with --models DIR.")
    return frames, found
