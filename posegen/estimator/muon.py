"""AdamW, with the convolutions' updates orthogonalised as in Muon. Short trainings get much further with it."""

from typing import Any

import torch

from posegen.estimator.network import Tensor, has_bfloat16

_QUINTIC = (3.4445, -4.775, 2.0315)  # Iterated, it takes any singular value from 0 to 1 to near 1.
_ITERATIONS = 4
_MOMENTUM = 0.9
_DECAY = 0.05
_GAIN = 0.2


class Optimiser:
    def __init__(self, network: Any, moments: dict[str, Tensor]) -> None:
        """`moments` are those of an earlier run, if any."""
        self._weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        self._kernels = [w for w in self._weights.values() if w.ndim == 4 and w.shape[1] >= 64]
        others = [w for w in self._weights.values() if not any(w is kernel for kernel in self._kernels)]
        self._adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=_DECAY, fused=others[0].is_cpu or None)
        self._state = self._adam.state
        for key, value in moments.items():
            name, _, kind = key.rpartition(".")
            weight = self._weights[name]
            # The fused step assumes that a weight and its moments share one layout in memory.
            self._state[weight][kind] = value if kind == "step" else torch.empty_like(weight).copy_(value)

    @property
    def moments(self) -> dict[str, Tensor]:
        return {f"{name}.{k}": v for name, weight in self._weights.items() for k, v in self._state[weight].items()}

    def step(self, rate: float) -> None:
        """Apply the gradients, and clear them."""
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        with torch.no_grad():
            for kernel in self._kernels:
                if not (state := self._state[kernel]):
                    state["momentum"] = torch.zeros_like(kernel)
                ahead = kernel.grad.lerp_(state["momentum"].lerp_(kernel.grad, 1 - _MOMENTUM), _MOMENTUM)
                rows = ahead.permute(0, 2, 3, 1).flatten(1)  # as it lies in memory
                update = _orthogonal(rows).unflatten(1, (*kernel.shape[2:], -1)).permute(0, 3, 1, 2)
                kernel.mul_(1 - rate * _DECAY).add_(update, alpha=-rate * _GAIN * max(rows.shape) ** 0.5)
        for weight in self._weights.values():
            weight.grad = None


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    x = (matrix / (matrix.norm() + 1e-12)).to(torch.bfloat16 if has_bfloat16(matrix.device) else torch.float32)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=_QUINTIC[1], alpha=_QUINTIC[2]), x, beta=_QUINTIC[0])
    return x
