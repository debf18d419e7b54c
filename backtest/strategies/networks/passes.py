"""The forward and backward passes of a tile of networks, as matrix products on any device.

Autograd costs more than the arithmetic at this size, so the backward pass is written out, into buffers that
are allocated once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from backtest.strategies.networks.architecture import Architecture, split_layers

Step = Callable[[], Any]

_relu_backward = torch.ops.aten.threshold_backward.grad_input


class Tile(NamedTuple):
    """A row for each of some networks. A pass reads the first four and fills the others."""

    weights: Tensor
    inputs: Tensor  # (K + 1, n), ending in a row of ones
    targets: Tensor  # (1, n)
    streams: Tensor  # whose dropout masks it uses
    loss: Tensor  # the norm of the errors in the periods held out
    gradient: Tensor  # of half the squared errors in the other periods, less 1/keep for each dropout layer


class Passes:
    """For up to `size` networks at a time."""

    def __init__(self, network: Architecture, factors: int, periods: int, size: int, device: torch.device) -> None:
        self.size = size
        self.length = periods
        self.depth = network.depth
        self.shapes = network.layer_shapes(factors)
        self.split = network.training_periods(periods)
        like: dict[str, Any] = {"device": device, "dtype": torch.float32}
        self.hidden = torch.ones(network.depth, size, network.width + 1, periods, **like)  # a row stays, for the bias
        self.deltas = torch.zeros(2, size, network.width, self.split, **like)
        self.errors = torch.zeros(size, 1, periods, **like)

    def steps(self, tile: Tile, masks: Tensor | None) -> list[Step]:
        """`masks` is (depth, streams, width + 1, n), or None without dropout."""
        errors = self.errors[: len(tile.weights)]
        drops = [] if masks is None else [partial(_drop, layer, tile.streams) for layer in masks]
        return [
            *self._forward(tile.weights, tile.inputs, drops),
            partial(errors.sub_, tile.targets),
            partial(torch.linalg.vector_norm, errors[:, :, self.split :], dim=2, out=tile.loss),
            *self._backward(tile),
        ]

    def predict(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """(networks, n) for any number of networks, without dropout."""
        parts = []
        for some_weights, some_inputs in zip(weights.split(self.size), inputs.split(self.size), strict=True):
            for step in self._forward(some_weights, some_inputs, drops=[]):
                step()
            parts.append(self.errors[: len(some_weights), 0].clone())
        return torch.cat(parts)

    def _forward(self, weights: Tensor, below: Tensor, drops: list[Any]) -> list[Step]:
        """Leaves predictions in `errors`."""
        *layers, last = split_layers(weights, self.shapes)
        steps: list[Step] = []
        for index, (layer, hidden) in enumerate(zip(layers, self.hidden[:, : len(weights)], strict=True)):
            steps += [_product(layer, below, hidden[:, :-1]), hidden.relu_]
            if drops:
                steps.append(partial(drops[index], hidden))
            below = hidden
        return [*steps, _product(last, below, self.errors[: len(weights)])]

    def _backward(self, tile: Tile) -> list[Step]:
        size = len(tile.weights)
        layers = split_layers(tile.weights, self.shapes)
        gradients = split_layers(tile.gradient, self.shapes)
        below = [part[:, :, : self.split] for part in (tile.inputs, *self.hidden[:, :size])]
        delta = self.errors[:size, :, : self.split]
        steps: list[Step] = []
        for index in range(self.depth, 0, -1):
            passed = self.deltas[index % 2, :size]
            weights = layers[index][:, :, :-1].mT
            is_output = index == self.depth
            steps += [
                _product(delta, below[index].mT, gradients[index]),
                partial(torch.mul, weights, delta, out=passed) if is_output else _product(weights, delta, passed),
                partial(_relu_backward, passed, below[index][:, :-1], 0, grad_input=passed),
            ]
            delta = passed
        return [*steps, _product(delta, below[0].mT, gradients[0])]


def _product(left: Tensor, right: Tensor, out: Tensor) -> Step:
    if left.is_cpu:  # on the same memory, NumPy's BLAS is faster at tiny products and takes any strides
        return partial(np.matmul, left.numpy(), right.numpy(), out.numpy())
    return partial(torch.bmm, left, right, out=out)


def _drop(masks: Tensor, streams: Tensor, hidden: Tensor) -> None:
    hidden.mul_(masks if len(masks) == 1 else masks.index_select(0, streams))
