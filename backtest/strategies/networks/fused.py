"""The trainer's forward and backward passes for long windows on a CPU.

A long window's activations overflow the first-level cache, and BLAS is slow on matrices so thin. Here LANES
periods at a time go up the network and back down, so their activations never leave that cache.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from numba import njit
from torch import Tensor

from backtest.core.arrays import Floats, Ints
from backtest.strategies.networks.architecture import Architecture
from backtest.strategies.networks.lanes import (
    LANES,
    PARTIAL_SUMS,
    add_products,
    load,
    repeat,
    store,
    where_positive,
)
from backtest.strategies.networks.passes import Step, Tile
from backtest.strategies.numerics.kernels.compiled import REORDER, kernel

_CACHE_LINE = 64


class FusedPasses:
    """Stands in for `Passes` in training. Series must be padded to `length` periods."""

    size = 64  # it needs no buffers, so a tile only has to spread the cost of calls

    def __init__(self, network: Architecture, periods: int) -> None:
        self.network = network
        self.length = math.ceil(periods / LANES) * LANES
        split = network.training_periods(periods)
        self.parts = np.zeros((2, self.length), np.float32)
        self.parts[0, :split] = self.parts[1, split:periods] = 1

    def steps(self, tile: Tile, masks: Tensor | None) -> list[Step]:
        arrays: list[Any] = [None if tensor is None else tensor.numpy() for tensor in (*tile, masks)]
        return [partial(_pass, self.network.depth, self.network.width, self.parts, *arrays)]


@kernel(REORDER)
def _pass(
    depth: int,
    width: int,
    parts: Floats,
    weights: Floats,
    inputs: Floats,
    targets: Floats,
    streams: Ints,
    loss: Floats,
    gradient: Floats,
    masks: Floats | None,
) -> None:
    """`parts` has a row with ones in the training periods, and one with ones in those held out."""
    columns = inputs.shape[1]
    count = weights.shape[1]
    units = _aligned((depth + 1, max(columns, width + 1), LANES))  # the inputs of each layer
    units[1:, width] = 1
    deltas = _aligned((depth + 1, width, LANES))  # the gradient at its outputs
    sums = _aligned((count + 1, PARTIAL_SUMS))  # for each weight, and then for the loss
    split = int(parts[0].sum())
    for net in range(len(weights)):
        sums[:] = 0
        for t in range(0, inputs.shape[2], LANES):
            for k in range(columns):
                store(units, (0, k, 0), load(inputs, (net, k, t)))
            at = 0  # where the next unit's weights start
            fan = columns  # and how many it has
            for layer in range(depth):
                for j in range(width):
                    total = _weighted(weights, net, at, 1, units, layer, fan)
                    if masks is not None:
                        total = total * load(masks, (layer, streams[net], j, t))
                    store(units, (layer + 1, j, 0), where_positive(total, total))
                    at += fan
                fan = width + 1
            error = _weighted(weights, net, at, 1, units, depth, fan) - load(targets, (net, 0, t))
            add_products(sums, (count, 0), error, error * load(parts, (1, t)))
            if t < split:
                store(deltas, (depth, 0, 0), error * load(parts, (0, t)))
                _backward(weights, net, at + fan, columns, units, deltas, sums)
        for at in range(count):
            gradient[net, at] = _row_sum(sums, at)
        loss[net, 0] = np.sqrt(_row_sum(sums, count))


@njit(inline="always")
def _row_sum(sums: Floats, row: int) -> Any:
    total = np.float32(0)
    for part in range(PARTIAL_SUMS):
        total += sums[row, part]
    return total


@njit(inline="always")
def _backward(weights: Floats, net: int, end: int, columns: int, units: Floats, deltas: Floats, sums: Floats) -> None:
    depth = len(deltas) - 1
    width = deltas.shape[1]
    at = end
    for layer in range(depth, -1, -1):
        outputs = 1 if layer == depth else width
        fan = width + 1 if layer else columns
        at -= outputs * fan
        for j in range(outputs):
            delta = load(deltas, (layer, j, 0))
            for k in range(fan):
                add_products(sums, (at + j * fan + k, 0), delta, load(units, (layer, k, 0)))
        if layer:
            for k in range(width):
                passed = _weighted(weights, net, at + k, fan, deltas, layer, outputs)
                store(deltas, (layer - 1, k, 0), where_positive(load(units, (layer, k, 0)), passed))


@njit(inline="always")
def _weighted(weights: Floats, net: int, first: int, step: int, values: Floats, layer: int, count: int) -> Any:
    """The sum of `count` rows of a layer's values, times every `step`th weight from `first`."""
    total = repeat(0)
    for row in range(count):
        total = total + repeat(weights[net, np.uintp(first + row * step)]) * load(values, (layer, row, 0))
    return total


@njit(inline="always")
def _aligned(shape: Any) -> Floats:
    """Zeros that start on a cache line, since a load that straddles two takes twice as long."""
    size = np.prod(np.array(shape))
    room = np.zeros(size + _CACHE_LINE, np.float32)
    skip = (_CACHE_LINE - np.intp(room.ctypes.data % _CACHE_LINE)) // room.itemsize
    return room[skip : skip + size].reshape(shape)
