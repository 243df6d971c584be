"""The training loss."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from posegen.estimator.checkpoint import TrainedObject
from posegen.estimator.network import BINS, bin_centres
from posegen.estimator.patches import Example
from posegen.estimator.winograd import Tensor
from posegen.geometry.arrays import Array, Points

_SPINS = 72  # samples of a continuous symmetry
_TARGET_SIGMA = 0.08  # of a target over the bins, in radii
_HIDDEN_WEIGHT = 0.5  # of a hidden cell


class Loss:
    """Cross-entropy of the mask and the coordinates' bins, for the symmetric pose nearest to the prediction."""

    def __init__(self, objects: Sequence[TrainedObject]) -> None:
        self._symmetries = {
            obj.obj_id: np.linalg.inv(obj.to_metres)[:3] @ obj.symmetries.sampled(_SPINS) @ obj.to_metres
            for obj in objects
        }

    def __call__(self, output: Tensor, examples: Sequence[Example]) -> tuple[Tensor, float]:
        """Return the loss, and the points' mean error in radii."""

        def as_tensor(array: Array) -> Tensor:
            return torch.tensor(array, dtype=torch.float32, device=output.device)

        visibility = np.stack([example.visibility for example in examples])
        cell_weights = np.where(visibility < 0, _HIDDEN_WEIGHT, visibility)
        cell_weights /= np.maximum(cell_weights.sum(axis=1, keepdims=True), 30)
        log_probabilities = output[:, 1:].unflatten(1, (-1, BINS)).log_softmax(2)
        centres = bin_centres(output.device)
        predicted = (log_probabilities[:, :3].detach().exp() * centres).sum(2).mT
        nearest = map(self._nearest_symmetric, examples, predicted.cpu().numpy(), cell_weights)
        points = as_tensor(np.stack(list(nearest)))
        weights = as_tensor(cell_weights)

        relief = as_tensor(np.stack([example.relief for example in examples]))
        coordinates = torch.cat([points.mT, relief[:, None]], 1)[:, : log_probabilities.shape[1]]
        targets = (((centres - coordinates[:, :, None]) / _TARGET_SIGMA).square() / -2).softmax(2)
        point_loss = -((targets * log_probabilities).sum((1, 2)) * weights).sum(1).mean() / 3
        mask_loss = functional.binary_cross_entropy_with_logits(output[:, 0], as_tensor(visibility != 0))
        errors = (predicted - points).norm(dim=2)
        return point_loss + mask_loss, float((errors * weights).sum() / weights.sum().clamp(min=1e-9))

    def _nearest_symmetric(self, example: Example, predicted: Points, weights: Array) -> Points:
        """The example's points, under the symmetry that brings them nearest to the prediction."""
        symmetries = self._symmetries[example.obj_id]
        if len(symmetries) == 1:
            return example.points
        points = np.column_stack([example.points, np.ones(len(weights))])
        weighted = points * weights[:, None]
        costs = ((symmetries @ (weighted.T @ points) - 2 * predicted.T @ weighted) * symmetries).sum(axis=(1, 2))
        return np.asarray(points @ symmetries[costs.argmin()].T)
