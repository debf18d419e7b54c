"""Train thousands of small networks at once, on a CPU or a GPU.

Networks share their initial weights and dropout masks, so a fit depends on its own asset's data alone.
Autograd costs more than the arithmetic at this size, so the backward pass is written out, into
buffers that are allocated once. A stopped network hands its slot to a live one.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from backtest.core.arrays import Floats
from backtest.strategies.numerics.networks import Network

Step = Callable[[], Any]

_CPU_TILE_FLOATS = 400_000  # activations of one tile stay in the cache
_GPU_TILE_FLOATS = 250_000_000
_VECTOR = 32  # rows padded to this get the same SIMD arithmetic in every slot
_adam = torch._fused_adam_
_relu_backward = torch.ops.aten.threshold_backward.grad_input


def initial_layers(network: Network, inputs: int, generator: torch.Generator) -> list[Tensor]:
    """(outputs, inputs + 1) matrices, bias last, drawn as `torch.nn.Linear` draws them."""
    sizes = [inputs, *[network.width] * network.depth, 1]
    return [
        (2 * torch.rand(fan_out, fan_in + 1, generator=generator) - 1) / fan_in**0.5
        for fan_in, fan_out in pairwise(sizes)
    ]


def dropout_masks(network: Network, months: int, generator: torch.Generator) -> Tensor:
    """One epoch's (depth, width, months) masks, scaled to keep each unit's mean."""
    keep = 1 - network.dropout
    return (torch.rand(network.depth, network.width, months, generator=generator) < keep) / keep


def train(network: Network, inputs: Floats, targets: Floats, seed: int, device: str) -> tuple[Floats, int]:
    """(B, n) fitted values for (B, K, n) inputs and (B, n) targets, and the network-epochs spent."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            batch = _Batch(network, torch.from_numpy(inputs), torch.from_numpy(targets), seed, device)
            spent = batch.train()
            return batch.best_fits(), spent
    finally:
        torch.set_num_threads(threads)


def _product(left: Tensor, right: Tensor, out: Tensor) -> Step:
    if left.is_cpu:  # on the same memory, NumPy's BLAS is faster at tiny products and takes any strides
        return partial(np.matmul, left.numpy(), right.numpy(), out.numpy())
    return partial(torch.bmm, left, right, out=out)


class _Batch:
    """Row i of every tensor in `slots` belongs to one network. The first `live` rows are training."""

    def __init__(self, network: Network, inputs: Tensor, targets: Tensor, seed: int, device: str) -> None:
        self.network = network
        self.assets, factors, months = inputs.shape
        self.split = network.training_months(months)
        self.generator = torch.Generator().manual_seed(seed)
        layers = initial_layers(network, factors, self.generator)
        self.shapes = [layer.shape for layer in layers]
        empty = partial(torch.zeros, device=device, dtype=torch.float32)

        def flat(parts: list[Tensor]) -> Tensor:
            row = torch.cat([part.flatten() for part in parts])
            return torch.nn.functional.pad(row, (0, -len(row) % _VECTOR)).to(device)

        # The backward pass leaves out constant factors: the mean's 2/n, and 1/keep for each dropout layer.
        keep = 1 - network.dropout
        scales = [2 / self.split / keep ** (network.depth - index) for index in range(len(layers))]
        self.gradient_scale = flat([torch.full_like(w, s) for w, s in zip(layers, scales, strict=True)])
        self.is_weight = flat([torch.nn.functional.pad(torch.ones_like(w[:, 1:]), (0, 1)) for w in layers])

        copies = len(network.l1)
        self.live = count = self.assets * copies
        with_ones = torch.nn.functional.pad(inputs.to(device), (0, 0, 0, 1), value=1.0)
        self.inputs = with_ones.repeat_interleave(copies, dim=0)
        self.targets = targets.to(device).repeat_interleave(copies, dim=0)[:, None]
        self.l1 = torch.tensor(network.l1, device=device, dtype=torch.float32).repeat(self.assets)[:, None]
        self.weights = flat(layers).repeat(count, 1)
        self.best_weights = self.weights.clone()
        self.momentum, self.second_moment = empty(self.weights.shape), empty(self.weights.shape)
        self.best_loss, self.best_epoch = empty(count, 1) + torch.inf, empty(count, 1)
        self.owner = torch.arange(count, device=device)
        self.slots = [
            *(self.inputs, self.targets, self.l1, self.weights, self.best_weights),
            *(self.momentum, self.second_moment, self.best_loss, self.best_epoch, self.owner),
        ]
        self.asset_inputs = with_ones
        self.final_weights, self.final_loss = empty(self.weights.shape), empty(count, 1)

        budget = _CPU_TILE_FLOATS if device == "cpu" else _GPU_TILE_FLOATS
        self.tile = min(count, max(4, budget // (network.depth * network.width * months)))
        self.hidden = empty(network.depth, self.tile, network.width + 1, months) + 1
        self.deltas = empty(2, self.tile, network.width, self.split)
        self.errors = empty(self.tile, 1, months)
        self.gradient, self.signs = empty(2, self.tile, self.weights.shape[1])
        self.loss, self.improved = empty(count, 1), empty(count, 1)
        self.masks = empty(network.depth, network.width + 1, months) + 1  # validation months stay unmasked
        self.epoch, self.adam_step = empty(()), empty(())
        self.programs: dict[tuple[int, int], list[Step]] = {}

    def train(self) -> int:
        network, spent = self.network, 0
        for epoch in range(network.epochs + 1):  # scores the weights after `epoch` steps, then steps
            self.epoch.fill_(epoch)
            self.adam_step.fill_(epoch + 1)
            if network.dropout:
                self.masks[:, :-1, : self.split] = dropout_masks(network, self.split, self.generator)
            for start in range(0, self.live, self.tile):
                for step in self._program(start):
                    step()
            if epoch == 0:
                self.best_loss.fill_(torch.inf)  # untrained weights are no candidate
            elif epoch >= network.patience or epoch == network.epochs:
                waited = epoch - self.best_epoch[: self.live, 0]
                stopped = waited >= (network.patience if epoch < network.epochs else 0)
                spent += epoch * self._retire(stopped)
            if not self.live:
                break
        return spent

    def _retire(self, stopped: Tensor) -> int:
        rows = stopped.nonzero()[:, 0]
        if len(rows):
            owners = self.owner[rows]
            self.final_weights[owners], self.final_loss[owners] = (
                self.best_weights[rows],
                self.best_loss[rows],
            )
            self.live -= len(rows)
            holes, movers = rows[rows < self.live], (~stopped[self.live :]).nonzero()[:, 0] + self.live
            for tensor in self.slots:
                tensor.index_copy_(0, holes, tensor.index_select(0, movers))
        return len(rows)

    def _program(self, start: int) -> list[Step]:
        """One epoch for one tile. Sizes are rounded up, so that few programs are ever built."""
        grain = max(2, self.tile // 8)
        size = min(self.tile, len(self.owner) - start, -(-(self.live - start) // grain) * grain)
        if (start, size) not in self.programs:
            rows = slice(start, start + size)
            self.programs[start, size] = [
                *self._forward(self.weights[rows], self.inputs[rows], bool(self.network.dropout)),
                *self._keep_best(rows, size),
                *self._backward(rows, size),
                *self._update(rows, size),
            ]
        return self.programs[start, size]

    def _layers(self, flat: Tensor) -> list[Tensor]:
        sizes = [shape.numel() for shape in self.shapes]
        parts = flat[:, : sum(sizes)].split(sizes, dim=1)
        return [part.unflatten(1, shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def _forward(self, weights: Tensor, below: Tensor, masked: bool) -> list[Step]:
        """Leaves predictions in `errors`. Each hidden buffer ends in a row of ones, for the bias."""
        *layers, last = self._layers(weights)
        steps: list[Step] = []
        for layer, hidden, mask in zip(layers, self.hidden[:, : len(weights)], self.masks, strict=True):
            steps += [_product(layer, below, hidden[:, :-1]), hidden.relu_]
            if masked:
                steps.append(partial(hidden.mul_, mask))
            below = hidden
        return [*steps, _product(last, below, self.errors[: len(weights)])]

    def _keep_best(self, rows: slice, size: int) -> list[Step]:
        errors, loss, improved = self.errors[:size], self.loss[rows], self.improved[rows]
        best_loss, held_out = self.best_loss[rows], errors[:, :, self.split :]
        return [
            partial(errors.sub_, self.targets[rows]),
            partial(torch.linalg.vector_norm, held_out, dim=2, out=loss),
            partial(torch.lt, loss, best_loss, out=improved),
            partial(torch.minimum, loss, best_loss, out=best_loss),
            partial(self.best_weights[rows].lerp_, self.weights[rows], improved),  # exact at 0 and 1
            partial(self.best_epoch[rows].lerp_, self.epoch, improved),
        ]

    def _backward(self, rows: slice, size: int) -> list[Step]:
        layers, gradients = self._layers(self.weights[rows]), self._layers(self.gradient[:size])
        below = [part[:, :, : self.split] for part in (self.inputs[rows], *self.hidden[:, :size])]
        delta = self.errors[:size, :, : self.split]
        steps: list[Step] = []
        for index in range(self.network.depth, 0, -1):
            passed, weights = self.deltas[index % 2, :size], layers[index][:, :, :-1].mT
            is_output = index == self.network.depth
            steps += [
                _product(delta, below[index].mT, gradients[index]),
                partial(torch.mul, weights, delta, out=passed) if is_output else _product(weights, delta, passed),
                partial(_relu_backward, passed, below[index][:, :-1], 0, grad_input=passed),
            ]
            delta = passed
        return [*steps, _product(delta, below[0].mT, gradients[0])]

    def _update(self, rows: slice, size: int) -> list[Step]:
        weights, gradient, signs = self.weights[rows], self.gradient[:size], self.signs[:size]
        steps: list[Step] = [partial(gradient.mul_, self.gradient_scale)]
        if any(self.network.l1):
            steps += [
                partial(torch.sign, weights, out=signs),
                partial(signs.mul_, self.is_weight),
                partial(gradient.addcmul_, signs, self.l1[rows]),
            ]
        state: Any = (
            [weights],
            [gradient],
            [self.momentum[rows]],
            [self.second_moment[rows]],
            [],
            [self.adam_step],
        )
        adam = partial(_adam, *state, lr=self.network.lr, beta1=0.9, beta2=0.999, eps=1e-8)
        return [*steps, partial(adam, weight_decay=0.0, amsgrad=False, maximize=False)]

    def _predict(self, weights: Tensor, inputs: Tensor) -> Tensor:
        for step in self._forward(weights, inputs, masked=False):
            step()
        return self.errors[: len(weights), 0].clone()

    def best_fits(self) -> Floats:
        """Predictions of each asset's best network over the whole window, without dropout."""
        choice = self.final_loss.view(self.assets, -1).argmin(dim=1)
        by_asset = self.final_weights.view(self.assets, len(self.network.l1), -1)
        weights = by_asset[torch.arange(self.assets, device=choice.device), choice]
        tiles = zip(weights.split(self.tile), self.asset_inputs.split(self.tile), strict=True)
        return torch.cat([self._predict(*tile) for tile in tiles]).cpu().numpy()
