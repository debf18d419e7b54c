"""Train thousands of small networks at once, on a CPU or a GPU.

Networks with one seed share their initial weights and dropout masks, so a fit depends on its own asset's data
alone. A stopped network hands its slot to a live one.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from backtest.core.arrays import Floats, Ints
from backtest.strategies.networks.architecture import Architecture
from backtest.strategies.networks.passes import Passes, Step, Tile

_VECTOR = 32  # rows padded to this get the same SIMD arithmetic in every slot
_SMALLEST_TILE = 4  # networks; with fewer, the calls cost more than their arithmetic
_PROGRAMS_A_TILE = 8  # sizes that a tile takes as its networks stop
_ADAM = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0, "amsgrad": False, "maximize": False}
_FUSE_FROM_PERIODS = 250  # a year of days. On shorter windows, loading numba would eat the gain of a small job
_FUSE_UP_TO_WIDTH = 32  # BLAS is good at wider layers
_adam = torch._fused_adam_


class Pace(NamedTuple):
    """How work is cut up for a device. None of it changes a result."""

    batch_floats: int  # the state of the networks that train together
    tile_floats: int  # the activations of those that go through an epoch together
    stride: int  # epochs between looks at which networks have stopped: a GPU must finish its queue for each


class Best(NamedTuple):
    """A row for each asset, about its best network."""

    fitted: Floats
    weights: Floats
    epoch: Ints
    choice: Ints  # of the L1 strengths


def initial_layers(network: Architecture, inputs: int, generator: torch.Generator) -> list[Tensor]:
    """(outputs, inputs + 1) matrices, bias last, drawn as `torch.nn.Linear` draws them."""
    return [
        (2 * torch.rand(rows, columns, generator=generator) - 1) / (columns - 1) ** 0.5
        for rows, columns in network.layer_shapes(inputs)
    ]


def dropout_masks(network: Architecture, periods: int, generator: torch.Generator, *epochs: int) -> Tensor:
    """(depth, width, periods) masks for one epoch or each of `epochs`, scaled to keep each unit's mean."""
    keep = 1 - network.dropout
    return (torch.rand(*epochs, network.depth, network.width, periods, generator=generator) < keep) / keep


def _fused_passes(network: Architecture, periods: int, device: torch.device) -> Any:
    """Faster passes for training, or None where they do not apply."""
    if device.type != "cpu" or periods < _FUSE_FROM_PERIODS or network.width > _FUSE_UP_TO_WIDTH:
        return None
    from backtest.strategies.networks.fused import FusedPasses

    return FusedPasses(network, periods)


def _flat(layers: list[Tensor]) -> Tensor:
    row = torch.cat([layer.flatten() for layer in layers])
    return pad(row, (0, -len(row) % _VECTOR))


def _freeze_stopped(loss: Tensor, epoch: Tensor, best_epoch: Tensor, patience: int) -> None:
    """A network that ran out of patience trains on until the stride ends, but can no longer improve."""
    loss.masked_fill_(epoch - best_epoch > patience, torch.inf)


class NetworkBatch:
    """Row i of every tensor in `slots` belongs to one network. The first `live` rows are training."""

    def __init__(self, network: Architecture, inputs: Tensor, targets: Tensor, seeds: Ints, pace: Pace) -> None:
        """For each asset: (K, n) inputs and (n,) targets, both on the device, and a seed."""
        self.network = network
        self.stride = pace.stride
        self.assets, factors, periods = inputs.shape
        self.split = network.training_periods(periods)
        device = inputs.device
        copies = len(network.l1)
        zeros = partial(torch.zeros, device=device, dtype=torch.float32)
        distinct, streams = np.unique(seeds, return_inverse=True)
        self.generators = [torch.Generator().manual_seed(int(seed)) for seed in distinct]
        starts = [initial_layers(network, factors, generator) for generator in self.generators]

        # The backward pass leaves out constant factors: the mean's 2/n, and 1/keep for each dropout layer.
        keep = 1 - network.dropout
        layers = starts[0]
        scales = [2 / self.split / keep ** (network.depth - index) for index in range(len(layers))]
        self.gradient_scale = _flat([torch.full_like(w, s) for w, s in zip(layers, scales, strict=True)]).to(device)
        self.is_weight = _flat([pad(torch.ones_like(w[:, 1:]), (0, 1)) for w in layers]).to(device)

        self.live = count = self.assets * copies
        size = min(count, max(_SMALLEST_TILE, pace.tile_floats // (network.depth * network.width * periods)))
        self.predictor = Passes(network, factors, periods, size, device)
        self.passes = _fused_passes(network, periods, device) or self.predictor
        self.tile = min(count, self.passes.size)
        length = self.passes.length

        self.asset_inputs = pad(inputs, (0, 0, 0, 1), value=1.0)
        self.inputs = pad(self.asset_inputs, (0, length - periods)).repeat_interleave(copies, dim=0)
        self.targets = pad(targets, (0, length - periods)).repeat_interleave(copies, dim=0)[:, None]
        self.stream = torch.from_numpy(streams).to(device).repeat_interleave(copies)
        self.l1 = torch.tensor(network.l1, device=device, dtype=torch.float32).repeat(self.assets)[:, None]
        self.weights = torch.stack([_flat(start) for start in starts]).to(device)[self.stream]
        self.best_weights = self.weights.clone()
        self.momentum = zeros(self.weights.shape)
        self.second_moment = zeros(self.weights.shape)
        self.best_loss = zeros(count, 1) + torch.inf
        self.best_epoch = zeros(count, 1)
        self.owner = torch.arange(count, device=device)
        self.slots = [
            *(self.inputs, self.targets, self.stream, self.l1, self.weights, self.best_weights),
            *(self.momentum, self.second_moment, self.best_loss, self.best_epoch, self.owner),
        ]
        self.final_weights = zeros(self.weights.shape)
        self.final_loss, self.final_epoch = zeros(2, count, 1)

        self.gradient, self.signs = zeros(2, self.tile, self.weights.shape[1])
        self.loss, self.improved = zeros(2, count, 1)
        self.masks = zeros(network.depth, len(distinct), network.width + 1, length) + 1  # validation stays unmasked
        self.masks_ahead = zeros(0)
        self.epoch = zeros(())
        self.adam_step = zeros(())
        self.programs: dict[tuple[int, int], list[Step]] = {}

    def train(self) -> None:
        """Until every network has stopped."""
        network = self.network
        for epoch in range(network.epochs + 1):  # scores the weights after `epoch` steps, then steps
            self.epoch.fill_(epoch)
            self.adam_step.fill_(epoch + 1)
            if network.dropout:
                self._set_masks(epoch)
            for start in range(0, self.live, self.tile):
                for step in self._program(start):
                    step()
            is_last = epoch == network.epochs
            ends_stride = (epoch + 1) % self.stride == 0
            if epoch == 0:
                self.best_loss.fill_(torch.inf)  # untrained weights are no candidate
            elif is_last or (epoch >= network.patience and ends_stride):
                waited = epoch - self.best_epoch[: self.live, 0]
                patience = 0 if is_last else network.patience
                self._retire(waited >= patience)
            if not self.live:
                break

    def _set_masks(self, epoch: int) -> None:
        """They are drawn on the CPU, so that every device gets the same ones, and sent once in a stride."""
        if epoch % self.stride == 0:
            drawn = [dropout_masks(self.network, self.split, generator, self.stride) for generator in self.generators]
            self.masks_ahead = torch.stack(drawn, dim=2).to(self.masks.device)
        self.masks[:, :, :-1, : self.split] = self.masks_ahead[epoch % self.stride]

    def _retire(self, stopped: Tensor) -> None:
        rows = stopped.nonzero()[:, 0]
        if len(rows):
            owners = self.owner[rows]
            self.final_weights[owners] = self.best_weights[rows]
            self.final_loss[owners] = self.best_loss[rows]
            self.final_epoch[owners] = self.best_epoch[rows]
            self.live -= len(rows)
            holes = rows[rows < self.live]
            movers = (~stopped[self.live :]).nonzero()[:, 0] + self.live
            for tensor in self.slots:
                tensor.index_copy_(0, holes, tensor.index_select(0, movers))

    def _program(self, start: int) -> list[Step]:
        """One epoch for one tile. Sizes are rounded up, so that few programs are ever built."""
        grain = max(2, self.tile // _PROGRAMS_A_TILE)
        rounded_up = math.ceil((self.live - start) / grain) * grain
        size = min(self.tile, len(self.owner) - start, rounded_up)
        if (start, size) not in self.programs:
            rows = slice(start, start + size)
            read = self.weights[rows], self.inputs[rows], self.targets[rows], self.stream[rows]
            tile = Tile(*read, loss=self.loss[rows], gradient=self.gradient[:size])
            self.programs[start, size] = [
                *self.passes.steps(tile, self.masks if self.network.dropout else None),
                *self._keep_best(rows),
                *self._update(rows, size),
            ]
        return self.programs[start, size]

    def _keep_best(self, rows: slice) -> list[Step]:
        loss = self.loss[rows]
        best_loss = self.best_loss[rows]
        improved = self.improved[rows]
        steps: list[Step] = []
        if self.stride > 1:
            steps.append(partial(_freeze_stopped, loss, self.epoch, self.best_epoch[rows], self.network.patience))
        return [
            *steps,
            partial(torch.lt, loss, best_loss, out=improved),
            partial(torch.minimum, loss, best_loss, out=best_loss),
            partial(self.best_weights[rows].lerp_, self.weights[rows], improved),  # exact at 0 and 1
            partial(self.best_epoch[rows].lerp_, self.epoch, improved),
        ]

    def _update(self, rows: slice, size: int) -> list[Step]:
        weights = self.weights[rows]
        gradient = self.gradient[:size]
        signs = self.signs[:size]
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
        return [*steps, partial(_adam, *state, lr=self.network.lr, **_ADAM)]

    def best(self) -> Best:
        """For each asset, the network whose L1 strength did best on validation."""
        choice = self.final_loss.view(self.assets, -1).argmin(dim=1)
        rows = torch.arange(self.assets, device=choice.device) * len(self.network.l1) + choice
        weights = self.final_weights[rows]
        fitted = self.predictor.predict(weights, self.asset_inputs)
        return Best(*(part.cpu().numpy() for part in (fitted, weights, self.final_epoch[rows, 0].long(), choice)))
