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
from posegen.estimator.checkpoint import Checkpoint, State, TrainedObject
from posegen.estimator.loss import Loss
from posegen.estimator.muon import Optimiser
from posegen.estimator.network import Network, stack
from posegen.estimator.pool import Pool
from posegen.estimator.pretrained import NONE, backbone_weights
from posegen.runtime.progress import bar

_BATCH = 32
_RATE = 7e-3
_WARM_UP = 60  # steps
_COOL_DOWN = 0.7  # the share of the budget over which the rate falls to zero
_SAVE_SECONDS = 60
_BAR = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"


@dataclass(frozen=True)
class Budget:
    steps: float
    seconds: float

    def spent(self, state: State) -> float:
        return max(state.steps / self.steps, state.seconds / self.seconds)


def begin(objects: list[TrainedObject], depth: bool, backbone: str, seed: int) -> Checkpoint:
    blocks, weights = backbone_weights(backbone)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = Network(len(objects), blocks, depth)
    if weights:
        network.backbone.load_state_dict(weights)
    return Checkpoint(
        State({known.obj_id: known.info for known in objects}, blocks, depth, backbone, seed), objects, network
    )


def fit(
    checkpoint: Checkpoint, source: Iterable[Frame], budget: Budget, out: Path, device: Any, progress: bool
) -> None:
    """Train until the budget is spent. The file is written every minute, and however the training ends."""
    state, network = checkpoint.state, checkpoint.network.to(device, memory_format=torch.channels_last).train()
    for module in network.backbone.early if state.backbone != NONE else []:
        module.requires_grad_(False).eval()  # Features of real photographs carry over best as they are.
    optimiser = Optimiser(network, checkpoint.moments)
    slots, loss = {known.obj_id: slot for slot, known in enumerate(checkpoint.objects)}, Loss(checkpoint.objects)
    rng, first = np.random.default_rng([state.seed, state.steps]), state.steps
    start, saved = time.perf_counter() - state.seconds, state.seconds
    meter = bar(None, "training", 1, "", progress, initial=budget.spent(state), bar_format=_BAR)

    def save() -> None:
        checkpoint.moments = optimiser.moments if budget.spent(state) < 1 else {}
        checkpoint.write(out)

    with meter, ThreadPoolExecutor(torch.get_num_threads()) as threads:
        pool = Pool(source, state.depth, rng, threads)
        try:
            while (spent := budget.spent(state)) < 1:
                drawn = pool.batch(_BATCH)
                examples = [augment(example, drawn[index - 1], rng) for index, example in enumerate(drawn)]
                chosen = torch.tensor([slots[example.obj_id] for example in examples], device=device)
                total, error = loss(network(*stack([example.crop for example in examples], device), chosen), examples)
                if not math.isfinite(error):
                    raise InputError("the training met a label that is not finite. Run `posegen verify` on the data.")
                total.backward()
                warm = min((state.steps - (0 if checkpoint.moments else first) + 1) / _WARM_UP, 1)
                optimiser.step(_RATE * warm * min((1 - spent) / _COOL_DOWN, 1))
                state.steps, state.seconds = state.steps + 1, time.perf_counter() - start
                state.examples = dict(Counter(state.examples) + Counter(example.obj_id for example in examples))
                state.error += (error - state.error) / min(state.steps, 100)
                meter.set_postfix_str(f"step {state.steps:,}, error {state.error / 2:.1%} of the size", False)
                meter.update(min(budget.spent(state), 1) - meter.n)
                if state.seconds > saved + _SAVE_SECONDS:
                    saved = state.seconds
                    save()
        finally:
            if state.steps > first:
                save()
