"""One ReLU network per asset, from the factors to its excess return."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError, SettingsError
from backtest.strategies.parameters import Between, NonNegative
from backtest.strategies.window import Window

_BATCH_BYTES = {"cpu": 100e6, "cuda": 1e9}


@dataclass(frozen=True)
class Network:
    """Architecture and training. Each L1 strength is trained, and the best on validation is kept."""

    depth: Annotated[int, Between(1, 16)] = 2
    width: Annotated[int, Between(1, 1024)] = 16
    lr: Annotated[float, Between(1e-6, 1)] = 0.01
    epochs: Annotated[int, Between(1, 100_000)] = 150
    patience: Annotated[int, Between(1)] = 15
    validation: Annotated[float, Between(0.05, 0.5)] = 0.2
    dropout: Annotated[float, Between(0, 0.9)] = 0.0
    l1: tuple[NonNegative, ...] = (0.0,)

    def training_months(self, months: int) -> int:
        return round(months * (1 - self.validation))

    def fit(self, windows: Sequence[Window], device: str) -> list[Floats]:
        """Fitted values for every asset of every window, trained in as few batches as fit in memory."""
        alike = defaultdict(list)
        for index, window in enumerate(windows):
            assert window.factors is not None
            alike[window.factors.shape, window.seed].append(index)
        fitted: dict[int, Floats] = {}
        for indices in alike.values():
            fitted.update(zip(indices, self._fit_alike([windows[i] for i in indices], device), strict=True))
        return [fitted[index] for index in range(len(windows))]

    def _fit_alike(self, windows: list[Window], device: str) -> list[Floats]:
        from backtest.strategies.numerics.kernels.trainer import train

        months = len(windows[0].returns)
        split = self.training_months(months)
        if split < 8 or split == months:
            raise EstimationError(f"{months} months are too few to train and validate a network")
        inputs = np.stack([standardise(np.asarray(window.factors).T, split)[0] for window in windows])
        targets, mean, scale = standardise(np.concatenate([window.returns.T for window in windows]), split)
        counts = [window.returns.shape[1] for window in windows]
        window_of = np.repeat(np.arange(len(windows)), counts)
        floats = 6 * self.depth * (self.width + 1) ** 2 + months * (inputs.shape[1] + 4)
        step = max(1, int(_BATCH_BYTES[device] / (4 * floats * len(self.l1))))
        parts = [
            train(self, inputs[window_of[at : at + step]], targets[at : at + step], windows[0].seed, device)[0]
            for at in range(0, len(targets), step)
        ]
        fitted = np.concatenate(parts) * scale + mean
        if not np.isfinite(fitted).all():
            raise EstimationError("a network diverged. Lower its lr")
        return [part.T for part in np.split(fitted, np.cumsum(counts)[:-1])]


def standardise(series: Floats, split: int) -> tuple[Floats, Floats, Floats]:
    """Rows scaled by their training part, with the mean and scale used. A flat row becomes zeros."""
    series = np.ascontiguousarray(series)
    mean = series[:, :split].mean(axis=1, keepdims=True)
    scale = series[:, :split].std(axis=1, keepdims=True)
    standard = (series - mean) / np.where(scale > 1e-12, scale, np.inf)
    return standard.astype(np.float32), mean, scale


def check_device(device: str) -> None:
    if device not in _BATCH_BYTES:
        raise SettingsError(f"--device must be cpu or cuda, not '{device}'.")
    if device == "cuda":
        import torch

        if not torch.cuda.is_available():
            raise SettingsError("--device cuda needs an NVIDIA GPU and a CUDA build of torch. Use --device cpu.")
