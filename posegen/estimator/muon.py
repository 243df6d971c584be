"""The optimiser."""

from typing import Any

import torch

from posegen.estimator.winograd import Tensor

_QUINTIC = (3.4445, -4.775, 2.0315)  # Iterated, it takes any singular value from 0 to 1 to near 1.
_ITERATIONS = 4
_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.05
_GAIN = 0.2


class Optimiser:
    """AdamW, with the convolutions' updates orthogonalised as in Muon. Short trainings get much further with it."""

    def __init__(self, network: Any, moments: dict[str, Tensor]) -> None:
        """`moments` are those of an earlier run, if any."""
        self._weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        self._kernels = [weight for weight in self._weights.values() if _is_wide_kernel(weight)]
        others = [weight for weight in self._weights.values() if not _is_wide_kernel(weight)]
        fused = others[0].is_cpu or None
        self._adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=_WEIGHT_DECAY, fused=fused)
        self._state = self._adam.state
        for key, value in moments.items():
            name, _, kind = key.rpartition(".")
            weight = self._weights[name]
            # The fused step assumes that a weight and its moments share one layout in memory.
            self._state[weight][kind] = value if kind == "step" else torch.empty_like(weight).copy_(value)

    @property
    def moments(self) -> dict[str, Tensor]:
        """The state to save for a later run."""
        moments = {}
        for name, weight in self._weights.items():
            for kind, value in self._state[weight].items():
                moments[f"{name}.{kind}"] = value
        return moments

    def step(self, rate: float) -> None:
        """Apply the gradients, and clear them."""
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        with torch.no_grad():
            for kernel in self._kernels:
                self._muon_step(kernel, rate)
        for weight in self._weights.values():
            weight.grad = None

    def _muon_step(self, kernel: Tensor, rate: float) -> None:
        state = self._state[kernel]
        if not state:
            state["momentum"] = torch.zeros_like(kernel)
        momentum = state["momentum"].lerp_(kernel.grad, 1 - _MOMENTUM)
        nesterov = kernel.grad.lerp_(momentum, _MOMENTUM)
        rows = nesterov.permute(0, 2, 3, 1).flatten(1)  # as it lies in memory
        update = _orthogonalised(rows).unflatten(1, (*kernel.shape[2:], -1)).permute(0, 3, 1, 2)
        kernel.mul_(1 - rate * _WEIGHT_DECAY).add_(update, alpha=-rate * _GAIN * max(rows.shape) ** 0.5)


def _is_wide_kernel(weight: Tensor) -> bool:
    return bool(weight.ndim == 4 and weight.shape[1] >= 64)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Approach the nearest orthogonal matrix by Newton-Schulz iteration, which needs only the small Gram matrix."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    gram = matrix @ matrix.T
    norm = gram.trace().sqrt() + 1e-12
    gram /= norm * norm
    a, b, c = _QUINTIC
    product = None
    for left in reversed(range(_ITERATIONS)):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        product = factor / norm if product is None else factor @ product
        if left:
            gram = factor @ gram @ factor
    return product @ matrix
