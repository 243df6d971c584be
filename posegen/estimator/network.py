"""A ResNet with a light decoder. For each cell it gives a mask, and a distribution over the model's coordinates."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from posegen.estimator.backbone import WIDTHS, Backbone, conv_bn_relu, fastest_precision, image_batch
from posegen.estimator.crops import SIDE, NetworkInput
from posegen.estimator.winograd import Tensor

_DECODER = (64, 128, 192)
BINS = 20  # along each axis of the model, which span its radius each way
_MODE = 0.35  # radii over which bins count as one peak


class Network(nn.Module):
    """A backbone and a feature pyramid that all objects share, with an embedding and a linear head for each."""

    def __init__(self, objects: int, blocks: Sequence[int], depth: bool, relief: bool = True) -> None:
        """With `relief` there is a fourth coordinate: how far a point lies behind the centre, along its ray."""
        super().__init__()
        self._outputs = 1 + (4 if relief else 3) * BINS
        self.backbone = Backbone(blocks)
        self.hints = nn.Conv2d(5 if depth else 1, 64, 4, 2, 1)
        self.identity = nn.Embedding(objects, 64 + _DECODER[-1])
        self.lateral = nn.ModuleList(nn.Conv2d(given, width, 1) for given, width in zip(WIDTHS, _DECODER, strict=True))
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1, bias=False) for fine, coarse in pairwise(_DECODER))
        self.mix = nn.ModuleList(conv_bn_relu(width) for width in _DECODER)
        self.heads = nn.Embedding(objects, (_DECODER[0] + 1) * self._outputs)
        nn.init.normal_(self.identity.weight, std=0.2)
        nn.init.normal_(self.heads.weight, std=0.01)

    def forward(self, rgb: Tensor, box: Tensor, depth: Tensor | None, slots: Tensor) -> Tensor:
        """(N, outputs, cells): the logits of the mask, and of each coordinate's bins. `slots` choose the objects."""
        hints = _hints(box, depth).contiguous(memory_format=torch.channels_last)
        with fastest_precision(rgb.device):
            early = self.backbone.early_features(rgb)
            identity = self.identity(slots)[..., None, None].to(early.dtype)
            features = [early + self.hints(hints) + identity[:, :64]]
            for stage in self.backbone.stages[1:]:
                features.append(stage(features[-1]))
            x = self.mix[-1](self.lateral[-1](features[-1]) + identity[:, 64:])
            for level in reversed(range(len(features) - 1)):
                coarse = functional.interpolate(self.narrow[level](x), scale_factor=2, mode="bilinear")
                x = self.mix[level](self.lateral[level](features[level]) + coarse)
        heads = self.heads(slots).view(len(slots), -1, self._outputs)
        return torch.baddbmm(heads[:, -1:].mT, heads[:, :-1].mT, x.flatten(2).float())


def bin_centres(device: Any) -> Tensor:
    """(BINS, 1): the coordinate that each bin stands for, in radii."""
    return torch.linspace(-1.1, 1.1, BINS, device=device)[:, None]


def decode(output: Tensor) -> Tensor:
    """(N, cells, 5): the point, in radii from the model's centre; the mask's logit; the expected error's logarithm.

    The relief and its standard deviation follow, if the network has them.
    """
    probabilities = output[:, 1:].unflatten(1, (-1, BINS)).softmax(2)
    centres = bin_centres(output.device)
    point = centres[probabilities.max(2).indices, 0]
    for _ in range(2):  # Mean shift from the likeliest bin, since the mean of two modes lies at neither.
        near = probabilities * (((centres - point[:, :, None]) / _MODE).square() / -2).exp()
        point = (near * centres).sum(2) / near.sum(2)
    variances = (probabilities * (centres - point[:, :, None]).square()).sum(2)
    log_error = variances[:, :3].sum(1, keepdim=True).log() / 2
    return torch.cat([point[:, :3], output[:, :1], log_error, point[:, 3:], variances[:, 3:].sqrt()], 1).mT


def _hints(box: Tensor, depth: Tensor | None) -> Tensor:
    """The box as a picture; and the depth, its slopes and where it is known."""
    side = SIDE // 2
    centres = (torch.arange(side, device=box.device) + 0.5) / side
    inside = (torch.minimum(centres - box[:, :2, None], box[:, 2:, None] - centres) * side + 0.5).clamp(0, 1)
    picture = inside[:, 0, None, :] * inside[:, 1, :, None]
    if depth is None:
        return picture[:, None]
    slopes = [(slope * side).atan() for slope in torch.gradient(depth, dim=(1, 2))]
    return torch.stack([picture, 2 * depth.clamp(-1, 1), *slopes, depth.isfinite().float()], 1).nan_to_num()


def stack(crops: Sequence[NetworkInput], device: Any) -> tuple[Tensor, Tensor, Tensor | None]:
    """Batch crops as the network's first three arguments."""
    rgb = image_batch([crop.rgb for crop in crops], device)
    box = torch.tensor(np.stack([crop.box for crop in crops]), dtype=torch.float32, device=device)
    depths = [crop.depth for crop in crops if crop.depth is not None]
    depth = torch.from_numpy(np.stack(depths)).to(device) if depths else None
    return rgb, box, depth
