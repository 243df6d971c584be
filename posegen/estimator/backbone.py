"""The part of a ResNet that both networks start from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from posegen.estimator.device import has_bfloat16
from posegen.estimator.winograd import Conv3x3, Tensor
from posegen.geometry.arrays import Image

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
WIDTHS = (64, 128, 256)  # A fourth stage would see three cells of a crop, and nearly halve the speed.


class _BasicBlock(nn.Module):
    """ResNet's residual block, with the names of timm's and torchvision's weights."""

    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__()
        halves = in_channels != channels
        self.conv1 = nn.Conv2d(in_channels, channels, 3, 2, 1, bias=False) if halves else Conv3x3(channels)
        self.bn1 = nn.BatchNorm2d(channels)
        self.conv2 = Conv3x3(channels)
        self.bn2 = nn.BatchNorm2d(channels)
        self.downsample = nn.Sequential()
        if halves:
            self.downsample.extend([nn.Conv2d(in_channels, channels, 1, 2, bias=False), nn.BatchNorm2d(channels)])

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.bn1(self.conv1(x)).relu_()
        return self.bn2(self.conv2(hidden)).add_(self.downsample(x)).relu_()


class Backbone(nn.Module):
    """The stem and the first three stages of a ResNet, with so many `blocks` in each."""

    def __init__(self, blocks: Sequence[int]) -> None:
        super().__init__()
        channels = WIDTHS[0]
        self.conv1 = nn.Conv2d(3, channels, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(channels)
        self.stages = []
        for number, (count, width) in enumerate(zip(blocks, WIDTHS, strict=True), 1):
            stage = nn.Sequential()
            for _ in range(count):
                stage.append(_BasicBlock(channels, width))
                channels = width
            self.stages.append(stage)
            self.add_module(f"layer{number}", stage)
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor(_IMAGENET_DEVIATION).view(3, 1, 1), persistent=False)

    def freeze_early(self) -> None:
        """Keep what `early_features` runs as it is. Features of real photographs carry over best so."""
        for module in (self.conv1, self.bn1, self.stages[0]):
            module.requires_grad_(False).eval()

    def early_features(self, rgb: Tensor) -> Tensor:
        stem = self.bn1(self.conv1((rgb - self.mean) / self.deviation))
        return self.stages[0](functional.max_pool2d(stem, 3, 2, 1).relu_())


def conv_bn_relu(channels: int) -> Any:
    return nn.Sequential(Conv3x3(channels), nn.BatchNorm2d(channels), nn.ReLU(True))


def fastest_precision(device: Any) -> Any:
    """A context in which convolutions run in bfloat16, where the hardware has it."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def image_batch(images: Sequence[Image], device: Any) -> Tensor:
    """(N, 3, H, W), from 0 to 1."""
    return torch.from_numpy(np.stack(images)).to(device).permute(0, 3, 1, 2) / 255
