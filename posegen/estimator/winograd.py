"""3x3 convolutions by Winograd's minimal filtering, which PyTorch lacks on CPUs.

It takes a third or a quarter of the multiplications, and without bfloat16 those are most of a training's time.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from posegen.estimator.device import has_bfloat16
from posegen.geometry.arrays import Array
from posegen.runtime.jit import kernel

Tensor = Any
_NODES = (0, 1, -1, 2, -0.5)  # Polynomials are evaluated here, and at infinity.
_TILE_SIDES = (3, 4)
_MOST_THREADS = 4  # The transforms run on one.
_FEWEST_PIXELS = 400  # Fewer do not repay the weights' transform.


class _Transforms(NamedTuple):
    """The matrices that take a row of an input tile, of a kernel and of an output tile to where they multiply."""

    inputs: Array
    weights: Array
    outputs: Array


class Conv3x3(nn.Conv2d):
    """A convolution that keeps its input's shape, and has no bias."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        is_faster = x.is_cpu and not has_bfloat16(x.device) and torch.get_num_threads() <= _MOST_THREADS
        if is_faster and x[:, 0].numel() >= _FEWEST_PIXELS:
            return Winograd.apply(x, self.weight)
        return super().forward(x)


class Winograd(torch.autograd.Function):
    """Tiles and kernels are transformed, multiplied as matrices over the channels, and transformed back."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
        count, _, height, width = x.shape
        side = min(_TILE_SIDES, key=lambda side: -(-height // side) * -(-width // side) * (side + 2) ** 2)
        transforms = _transforms(side)
        tiles = _to_tiles(x, transforms.inputs, side, border=1)
        kernels = _to_tiles(weight, transforms.weights, 3)
        context.save_for_backward(tiles, kernels)
        context.shapes = side, x.shape, weight.shape
        return _from_tiles(tiles @ kernels.mT, transforms.outputs, side, (count, len(weight), height, width))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        tiles, kernels = context.saved_tensors
        side, x_shape, weight_shape = context.shapes
        transforms = _transforms(side)
        products = _to_tiles(gradient, transforms.outputs, side)
        return (
            _from_tiles(products @ kernels, transforms.inputs, side, x_shape, border=1),
            _from_tiles(products.mT @ tiles, transforms.weights, 3, weight_shape),
        )


@cache
def _transforms(side: int) -> _Transforms:
    """Toom and Cook's product of polynomials, transposed."""

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(_NODES[: side + 1], terms, increasing=True), np.eye(terms)[-1]])

    interpolation = np.linalg.inv(evaluation(side + 2)).T.round(12)
    return _Transforms(*(np.array(m, np.float32, order="C") for m in (interpolation, evaluation(3), evaluation(side))))


def _to_tiles(images: Tensor, matrix: Array, step: int, border: int = 0) -> Tensor:
    """(places in a transformed tile, tiles, channels)."""
    count, channels, height, width = images.shape
    tiles = torch.empty(len(matrix) ** 2, count * -(-height // step) * -(-width // step), channels)
    _gather(images.detach().permute(0, 2, 3, 1).contiguous().numpy(), matrix, step, border, tiles.numpy())
    return tiles


def _from_tiles(tiles: Tensor, matrix: Array, step: int, shape: tuple[int, ...], border: int = 0) -> Tensor:
    """The transpose of `_to_tiles`."""
    images = torch.empty(shape, memory_format=torch.channels_last).zero_()
    _scatter(tiles.numpy(), matrix, step, border, images.permute(0, 2, 3, 1).numpy())
    return images


@kernel
def _gather(images: Array, matrix: Array, step: int, border: int, tiles: Array) -> None:
    count, height, width, channels = images.shape
    places, span = matrix.shape
    across = -(-width // step)
    rows = np.zeros((places, (across * step + span) * channels), np.float32)
    line = width * channels
    start = border * channels
    lines = images.reshape(count, height, line)
    tile = 0
    for image in range(count):
        for top in range(-border, height - border, step):
            for a in range(places):
                row = rows[a, start : start + line]
                row[:] = 0
                for y in range(max(top, 0), min(top + span, height)):
                    _add(row, 0, matrix[a, y - top], lines[image, y], 0, line)
            for a in range(places):
                row = rows[a]
                for b in range(places):
                    out = tiles[a * places + b, tile : tile + across].reshape(-1)
                    out[:] = 0
                    for x in range(span):
                        for column in range(across):
                            _add(out, column * channels, matrix[b, x], row, (column * step + x) * channels, channels)
            tile += across


@kernel
def _scatter(tiles: Array, matrix: Array, step: int, border: int, images: Array) -> None:
    count, height, width, channels = images.shape
    places, span = matrix.shape
    across = -(-width // step)
    row = np.empty((across * step + span) * channels, np.float32)
    line = width * channels
    lines = images.reshape(count, height, line)
    flat = tiles.reshape(places * places, -1)
    tile = 0
    for image in range(count):
        for top in range(-border, height - border, step):
            for a in range(places):
                row[:] = 0
                for b in range(places):
                    given = flat[a * places + b]
                    for x in range(span):
                        for column in range(across):
                            place = (column * step + x) * channels
                            _add(row, place, matrix[b, x], given, (tile + column) * channels, channels)
                for y in range(max(top, 0), min(top + span, height)):
                    _add(lines[image, y], 0, matrix[a, y - top], row, border * channels, line)
            tile += across


@kernel
def _add(total: Array, total_start: int, factor: float, values: Array, start: int, length: int) -> None:
    if factor != 0:
        for i in range(length):
            total[np.uint64(total_start + i)] += factor * values[np.uint64(start + i)]
