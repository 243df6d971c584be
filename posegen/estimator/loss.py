"""The training loss. Of all the poses that look the same, it asks for the one nearest to the prediction."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from posegen.estimator.checkpoint import TrainedObject
from posegen.estimator.network import BINS, Tensor, centres
from posegen.estimator.patches import Example
from posegen.geometry.arrays import Array

_SPINS = 72
_BLUR = 0.08  # of a target over the bins, in radii
_HIDDEN = 0.5  # the weight of a hidden cell


class Loss:
    def __init__(self, objects: Sequence[TrainedObject]) -> None:
        self._symmetries = {
            known.obj_id: np.linalg.inv(known.to_metres)[:3] @ known.symmetries.sampled(_SPINS) @ known.to_metres
            for known in objects
        }

    def __call__(self, output: Tensor, examples: Sequence[Example]) -> tuple[Tensor, float]:
        """The loss, and the points' mean error in radii."""
        state = np.stack([example.state for example in examples])
        weight = np.where(state < 0, _HIDDEN, state)
        weight /= np.maximum(weight.sum(axis=1, keepdims=True), 30)
        logs, places = output[:, 1:].unflatten(1, (3, BINS)).log_softmax(2), centres(output)
        mean = (logs.detach().exp() * places).sum(2).mT
        predicted = mean.cpu().numpy()
        points = np.stack([self._nearest(*each) for each in zip(examples, predicted, weight, strict=True)])
        points, weight, mask = (
            torch.tensor(a, dtype=torch.float32, device=output.device) for a in (points, weight, state != 0)
        )
        wanted = (((places - points.mT[:, :, None]) / _BLUR).square() / -2).softmax(2)
        loss = -((wanted * logs).sum((1, 2)) * weight).sum(1).mean() / 3
        loss = loss + functional.binary_cross_entropy_with_logits(output[:, 0], mask)
        error = (mean - points).norm(dim=2)
        return loss, float((error * weight).sum() / weight.sum().clamp(min=1e-9))

    def _nearest(self, example: Example, predicted: Array, weight: Array) -> Array:
        symmetries = self._symmetries[example.obj_id]
        if len(symmetries) == 1:
            return example.points
        points = np.column_stack([example.points, np.ones(len(weight))])
        weighted = points * weight[:, None]
        costs = ((symmetries @ (weighted.T @ points) - 2 * predicted.T @ weighted) * symmetries).sum(axis=(1, 2))
        return np.asarray(points @ symmetries[costs.argmin()].T)
