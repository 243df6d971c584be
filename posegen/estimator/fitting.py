"""The training loop."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from posegen.data.frame import Frame
from posegen.estimator.checkpoint import Checkpoint, TrainedObject, TrainingState
from posegen.estimator.detector import Detector
from posegen.estimator.network import Network
from posegen.estimator.pretrained import backbone_weights
from posegen.estimator.trainer import Trainer
from posegen.runtime.interrupts import interrupted_once
from posegen.runtime.progress import bar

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


def initial_checkpoint(
    objects: list[TrainedObject], depth: bool, detects: bool, backbone: str, seed: int
) -> Checkpoint:
    """Make untrained networks on the named backbone."""
    blocks, weights = backbone_weights(backbone)
    state = TrainingState({obj.obj_id: obj.info for obj in objects}, blocks, depth, backbone, seed, relief=True)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = Network(len(objects), blocks, depth)
        checkpoint = Checkpoint(state, objects, network, Detector(len(objects), blocks) if detects else None)
    if weights:
        for own in checkpoint.networks:
            own.backbone.load_state_dict(weights)
    return checkpoint


def fit(
    checkpoint: Checkpoint, source: Iterable[Frame], budget: Budget, out: Path, device: Any, progress: bool
) -> None:
    """Train until the budget is spent. The file is written every minute, and however the training ends."""
    state = checkpoint.state
    saved_steps = state.steps
    # An optimiser that starts without moments warms up anew.
    warmed_from = 0 if checkpoint.moments[0] else state.steps
    started_at = time.perf_counter() - state.seconds
    saved_at = state.seconds
    meter = bar(None, "training", 1, "", progress, initial=budget.spent(state), bar_format=_BAR_FORMAT)

    with interrupted_once(), meter, Trainer(checkpoint, source, device) as trainer:

        def save() -> None:
            nonlocal saved_steps
            checkpoint.moments = trainer.moments if budget.spent(state) < 1 else ({}, {})
            checkpoint.write(out)
            saved_steps = state.steps

        try:
            while budget.spent(state) < 1:
                trainer.step(_learning_rate(state.steps - warmed_from, budget.spent(state)))
                state.seconds = time.perf_counter() - started_at
                meter.set_postfix_str(f"step {state.steps:,}, error {state.error / 2:.1%} of the size", False)
                meter.update(min(budget.spent(state), 1) - meter.n)
                if state.seconds > saved_at + _SAVE_SECONDS or budget.spent(state) >= 1:
                    saved_at = state.seconds
                    save()
        except KeyboardInterrupt as stop:
            if state.steps:
                stop.add_note(f"{out} holds {state.steps:,} steps. Run the same command to resume.")
            raise
        finally:
            if state.steps > saved_steps:
                save()


def _learning_rate(steps: int, spent: float) -> float:
    """A linear warm-up, a plateau, and a linear decay to zero."""
    warm_up = min((steps + 1) / _WARM_UP, 1)
    decay = min((1 - spent) / _COOL_DOWN, 1)
    return _LEARNING_RATE * warm_up * decay
