"""Cut the assets of many windows into batches that suit the device."""

from collections.abc import Sequence

import numpy as np
import torch

from backtest.core.arrays import Floats
from backtest.strategies.networks.architecture import Architecture
from backtest.strategies.networks.trainer import Best, NetworkBatch, Pace
from backtest.strategies.numerics.kernels.threads import one_torch_thread

_CPU_PACE = Pace(batch_floats=25_000_000, tile_floats=400_000, stride=1)  # a tile stays in the cache
_GPU_STRIDE = 8  # epochs; about half the default patience, so little is trained in vain
_FLOAT_BYTES = 4
_GPU_BATCH_SHARE = 0.25  # of free memory. Moving slots takes some more
_GPU_TILE_SHARE = 0.05  # the backward pass and the masks take up to four times as much again
_WEIGHT_COPIES = 6  # weights, their best and final values, Adam's two moments, and one to spare


def train(
    network: Architecture, inputs: Sequence[Floats], targets: Sequence[Floats], seeds: Sequence[int], device: str
) -> list[Best]:
    """The best networks for each window's (K, n) inputs, (J, n) targets and seed."""
    counts = [len(one) for one in targets]
    pace = _pace(device)
    window_of = np.repeat(np.arange(len(counts)), counts)
    floats = _floats_per_asset(network, inputs[0].shape, len(set(seeds)) / len(window_of), pace.stride)
    size = max(1, int(pace.batch_floats / floats))
    all_inputs = torch.from_numpy(np.stack(inputs)).to(device)
    all_targets = torch.from_numpy(np.concatenate(targets))

    def train_batch(start: int) -> Best:
        windows = window_of[start : start + size]
        own_targets = all_targets[start : start + size].to(device)
        batch = NetworkBatch(
            network, all_inputs[torch.from_numpy(windows)], own_targets, np.array(seeds)[windows], pace
        )
        batch.train()
        return batch.best()

    with one_torch_thread(), torch.inference_mode():
        batches = [train_batch(start) for start in range(0, len(window_of), size)]
    columns = [np.split(np.concatenate(parts), np.cumsum(counts)[:-1]) for parts in zip(*batches, strict=True)]
    return [Best(*parts) for parts in zip(*columns, strict=True)]


def _pace(device: str) -> Pace:
    if device == "cpu":
        return _CPU_PACE
    reusable = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    free = (torch.cuda.mem_get_info()[0] + reusable) / _FLOAT_BYTES
    return Pace(int(free * _GPU_BATCH_SHARE), int(free * _GPU_TILE_SHARE), _GPU_STRIDE)


def _floats_per_asset(
    network: Architecture, input_shape: tuple[int, ...], seeds_per_asset: float, stride: int
) -> float:
    factors, periods = input_shape
    weights = _WEIGHT_COPIES * sum(rows * columns for rows, columns in network.layer_shapes(factors))
    series = (factors + 2) * periods  # with the row of ones and the target
    masks = (stride + 1) * network.depth * network.width * periods
    return len(network.l1) * (weights + series) + 2 * series + seeds_per_asset * masks
