"""The detector's network and its loss. Each cell that shows an object names it, and gives its whole box."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from posegen.estimator.backbone import WIDTHS, Backbone, conv_bn_relu, fastest_precision
from posegen.estimator.mosaics import BACKGROUND, IGNORED, Mosaic
from posegen.estimator.winograd import Tensor

_DECODER = (96, 160)
_TYPICAL_REACH = 24  # pixels from a cell to a side of its box
_BOX_WEIGHT = 2.0
_BACKGROUND_WEIGHT = 4.0  # A photograph has far more background than a mosaic.


class Detector(nn.Module):
    """A backbone, and a feature pyramid."""

    def __init__(self, objects: int, blocks: Sequence[int]) -> None:
        super().__init__()
        fine, coarse = _DECODER
        self.backbone = Backbone(blocks)
        self.narrow = nn.Conv2d(WIDTHS[2], coarse, 1)
        # A cell must see the far end of its object.
        self.context = nn.Sequential(nn.AvgPool2d(2, ceil_mode=True), conv_bn_relu(coarse), conv_bn_relu(coarse))
        self.coarse = nn.Sequential(conv_bn_relu(coarse), nn.Conv2d(coarse, fine, 1))
        self.lateral = nn.Conv2d(WIDTHS[1], fine, 1)
        self.fine = conv_bn_relu(fine)
        self.head = nn.Linear(fine, objects + 4)
        nn.init.normal_(self.head.weight, std=0.01)
        self.head.bias.data = torch.tensor([-4.0] * objects + [0.0] * 4)

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        """(N, rows, columns, ...): each object's logit; and the pixels to the box's left, top, right and bottom."""
        with fastest_precision(rgb.device):
            middle = self.backbone.stages[1](self.backbone.early_features(rgb))
            x = self.narrow(self.backbone.stages[2](middle))
            x = self.coarse(_added(x, self.context(x)))
            x = self.fine(_added(self.lateral(middle), x))
        output = self.head(x.permute(0, 2, 3, 1).float())
        return output[..., :-4], _TYPICAL_REACH * (output[..., -4:] / 2).clamp(max=3).exp()


def _added(fine: Tensor, coarse: Tensor) -> Tensor:
    return fine + functional.interpolate(coarse, fine.shape[2:], mode="bilinear")


def detector_loss(logits: Tensor, reaches: Tensor, mosaics: Sequence[Mosaic], slots: dict[int, int]) -> Tensor:
    """The boxes' generalised IoU, and a focal loss by which a cell's score learns the IoU of its own box."""

    def as_tensor(name: str) -> Tensor:
        return torch.from_numpy(np.stack([getattr(mosaic, name) for mosaic in mosaics])).to(logits.device)

    obj_ids = as_tensor("obj_ids")
    counted = obj_ids != IGNORED
    positive = counted & (obj_ids != BACKGROUND)
    weights = as_tensor("weights")[positive]
    iou, generalised = _overlaps(reaches[positive], as_tensor("reaches")[positive])

    targets = torch.zeros_like(logits)
    own_slots = torch.tensor([slots[obj_id] for obj_id in obj_ids[positive].tolist()], dtype=torch.long)
    targets[*positive.nonzero().T, own_slots] = iou.detach().clamp(min=0.2)
    focal = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    focal = (focal * (logits.sigmoid() - targets).square()).sum(-1)
    total = _BACKGROUND_WEIGHT * focal[obj_ids == BACKGROUND].sum()
    total += ((focal[positive] + _BOX_WEIGHT * (1 - generalised)) * weights).sum()
    return total / weights.sum().clamp(min=50)


def _overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The IoU and the generalised IoU of boxes that are given by their reaches from one point."""

    def area(reaches: Tensor) -> Tensor:
        return (reaches[:, :2] + reaches[:, 2:]).clamp(min=0).prod(1)

    shared = area(torch.minimum(a, b))
    union = area(a) + area(b) - shared
    iou = shared / union
    return iou, iou - 1 + union / area(torch.maximum(a, b))
