"""One step of training. The two networks take theirs side by side, each on half of the cores."""

import math
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
import torch

from posegen.data.frame import Frame
from posegen.errors import InputError
from posegen.estimator.augment import augment
from posegen.estimator.backbone import image_batch
from posegen.estimator.buffer import Buffer
from posegen.estimator.checkpoint import Checkpoint, Moments
from posegen.estimator.clutter import Clutter
from posegen.estimator.detector import detector_loss
from posegen.estimator.device import side_by_side
from posegen.estimator.loss import Loss
from posegen.estimator.mosaics import draw_mosaic
from posegen.estimator.muon import Optimiser
from posegen.estimator.network import stack
from posegen.estimator.pictures import usual_sizes
from posegen.estimator.pretrained import NO_BACKBONE
from posegen.estimator.winograd import Tensor
from posegen.geometry.arrays import Array

CROPS = 32  # in a batch of the pose network's
_MOSAICS = 6  # These take the detector about as long.
_SIZES_STEPS = 100
_NEW_SHAPES = 20  # of clutter, at each step
_NEW_DECOYS = 2


class Trainer:
    """Holds the data, the optimisers and the threads of a training."""

    def __init__(self, checkpoint: Checkpoint, source: Iterable[Frame], device: Any) -> None:
        state = checkpoint.state
        self._checkpoint = checkpoint
        self._device = device
        self._loss = Loss(checkpoint.objects)
        self._optimisers = []
        for network, moments in zip(checkpoint.networks, checkpoint.moments, strict=False):
            network.to(device, memory_format=torch.channels_last).train()
            if state.backbone != NO_BACKBONE:
                network.backbone.freeze_early()
            self._optimisers.append(Optimiser(network, moments))
        self._rng, self._pose_rng, self._detector_rng = np.random.default_rng([state.seed, state.steps]).spawn(3)
        self._exits = ExitStack()
        self._learners = self._exits.enter_context(side_by_side(len(self._optimisers)))
        cutters = self._exits.enter_context(ThreadPoolExecutor(torch.get_num_threads()))
        self._buffer = Buffer(source, state.depth, checkpoint.detector is not None, self._rng, cutters)
        self._clutter: Clutter | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    @property
    def moments(self) -> tuple[Moments, Moments]:
        poses, *detector = (optimiser.moments for optimiser in self._optimisers)
        return poses, detector[0] if detector else {}

    def step(self, rate: float) -> None:
        """Learn from one batch. An interruption waits for it, so that the weights are whole."""
        state = self._checkpoint.state
        self._buffer.refill(CROPS)
        if self._clutter is None:
            self._clutter = Clutter(self._colours(16 * CROPS), self._rng)
        if state.steps % _SIZES_STEPS == 0 or not state.sizes:
            state.sizes |= usual_sizes(self._buffer.pictures.items)
        self._clutter.add_shapes(_NEW_SHAPES, self._colours(_NEW_SHAPES // 2), self._rng)
        for _ in range(_NEW_DECOYS):
            pieces = [patch.draw(self._rng) for patch in self._buffer.patches.choose(3, self._rng)]
            self._clutter.add_decoy(pieces, self._colours(1), self._rng)
        lessons = [self._learn_poses, self._learn_boxes][: len(self._optimisers)]
        running = [self._learners.submit(lesson, self._clutter, rate) for lesson in lessons]
        try:
            wait(running)
        finally:
            wait(running)  # after an interruption of the first
        for lesson in running:
            lesson.result()

    def _colours(self, count: int) -> Array:
        return np.array([patch.colour for patch in self._buffer.patches.choose(count, self._rng)])

    def _learn_poses(self, clutter: Clutter, rate: float) -> None:
        rng = self._pose_rng
        drawn = [patch.draw(rng) for patch in self._buffer.patches.choose(CROPS, rng)]
        examples = [augment(example, drawn[index - 1], clutter, rng) for index, example in enumerate(drawn)]
        slots = self._checkpoint.slots
        chosen = torch.tensor([slots[example.obj_id] for example in examples], device=self._device)
        output = self._checkpoint.network(*stack([example.crop for example in examples], self._device), chosen)
        loss, error = self._loss(output, examples)
        _descend(loss, self._optimisers[0], rate)
        state = self._checkpoint.state
        state.steps += 1
        state.examples = dict(Counter(state.examples) + Counter(example.obj_id for example in examples))
        state.error += (error - state.error) / min(state.steps, 100)

    def _learn_boxes(self, clutter: Clutter, rate: float) -> None:
        rng = self._detector_rng
        detector = self._checkpoint.detector
        assert detector is not None
        mosaics = [draw_mosaic(self._buffer.pictures.items, clutter, rng) for _ in range(_MOSAICS)]
        logits, reaches = detector(image_batch([mosaic.rgb for mosaic in mosaics], self._device))
        _descend(detector_loss(logits, reaches, mosaics, self._checkpoint.slots), self._optimisers[1], rate)


def _descend(loss: Tensor, optimiser: Optimiser, rate: float) -> None:
    if not math.isfinite(loss.item()):
        raise InputError("the training met a label that is not finite. Run `posegen verify` on the data.")
    loss.backward()
    optimiser.step(rate)
