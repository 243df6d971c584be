"""The training loop."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from posegen.data.frame import Frame
from posegen.errors import InputError
from posegen.estimator.augment import augment
from posegen.estimator.buffer import PatchBuffer
from posegen.estimator.checkpoint import Checkpoint, TrainedObject, TrainingState
from posegen.estimator.loss import Loss
from posegen.estimator.muon import Optimiser
from posegen.estimator.network import Network, stack
from posegen.estimator.patches import Example
from posegen.estimator.pretrained import NO_BACKBONE, backbone_weights
from posegen.runtime.progress import bar

_BATCH = 32
_LEARNING_RATE = 7e-3
_WARM_UP = 60  # steps
_COOL_DOWN = 0.7  # the share of the budget over which the rate falls to zero
_SAVE_SECONDS = 60
_BAR_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"


@dataclass(frozen=True)
class Budget:
    """The length of a training, earlier runs included. It ends at the first limit that it reaches."""

    steps: float
    seconds: float

    def spent(self, state: TrainingState) -> float:
        """The share that is used up."""
        return max(state.steps / self.steps, state.seconds / self.seconds)


def initial_checkpoint(objects: list[TrainedObject], depth: bool, backbone: str, seed: int) -> Checkpoint:
    """Make an untrained network on the named backbone."""
    blocks, weights = backbone_weights(backbone)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = Network(len(objects), blocks, depth)
    if weights:
        network.backbone.load_state_dict(weights)
    state = TrainingState({obj.obj_id: obj.info for obj in objects}, blocks, depth, backbone, seed)
    return Checkpoint(state, objects, network)


def fit(
    checkpoint: Checkpoint, source: Iterable[Frame], budget: Budget, out: Path, device: Any, progress: bool
) -> None:
    """Train until the budget is spent. The file is written every minute, and however the training ends."""
    state = checkpoint.state
    network = checkpoint.network.to(device, memory_format=torch.channels_last).train()
    if state.backbone != NO_BACKBONE:
        for module in network.backbone.early:
            module.requires_grad_(False).eval()  # Features of real photographs carry over best as they are.
    optimiser = Optimiser(network, checkpoint.moments)
    criterion = Loss(checkpoint.objects)
    slots = checkpoint.slots
    rng = np.random.default_rng([state.seed, state.steps])
    first_step = state.steps
    started_at = time.perf_counter() - state.seconds
    saved_at = state.seconds
    meter = bar(None, "training", 1, "", progress, initial=budget.spent(state), bar_format=_BAR_FORMAT)

    def save() -> None:
        checkpoint.moments = optimiser.moments if budget.spent(state) < 1 else {}
        checkpoint.write(out)

    with meter, ThreadPoolExecutor(torch.get_num_threads()) as threads:
        buffer = PatchBuffer(source, state.depth, rng, threads)
        try:
            while budget.spent(state) < 1:
                drawn = buffer.batch(_BATCH)
                examples = [augment(example, drawn[index - 1], rng) for index, example in enumerate(drawn)]
                inputs = stack([example.crop for example in examples], device)
                chosen = torch.tensor([slots[example.obj_id] for example in examples], device=device)
                loss, error = criterion(network(*inputs, chosen), examples)
                if not math.isfinite(error):
                    raise InputError("the training met a label that is not finite. Run `posegen verify` on the data.")
                loss.backward()
                # An optimiser that starts without moments warms up anew.
                warm_steps = state.steps if checkpoint.moments else state.steps - first_step
                optimiser.step(_learning_rate(warm_steps, budget.spent(state)))
                _count_step(state, examples, error, time.perf_counter() - started_at)
                meter.set_postfix_str(f"step {state.steps:,}, error {state.error / 2:.1%} of the size", False)
                meter.update(min(budget.spent(state), 1) - meter.n)
                if state.seconds > saved_at + _SAVE_SECONDS:
                    saved_at = state.seconds
                    save()
        finally:
            if state.steps > first_step:
                save()


def _learning_rate(steps: int, spent: float) -> float:
    """A linear warm-up, a plateau, and a linear decay to zero."""
    warm_up = min((steps + 1) / _WARM_UP, 1)
    decay = min((1 - spent) / _COOL_DOWN, 1)
    return _LEARNING_RATE * warm_up * decay


def _count_step(state: TrainingState, examples: list[Example], error: float, seconds: float) -> None:
    state.steps += 1
    state.seconds = seconds
    state.examples = dict(Counter(state.examples) + Counter(example.obj_id for example in examples))
    state.error += (error - state.error) / min(state.steps, 100)
