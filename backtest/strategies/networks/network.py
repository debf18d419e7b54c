"""One ReLU network per asset, from the factors to its excess return."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import EstimationError, SettingsError
from backtest.strategies.networks.architecture import Architecture, split_layers
from backtest.strategies.window import Window

_DEVICES = ("cpu", "cuda")
_FEWEST_TRAINING_PERIODS = 8  # two for each coefficient of a linear fit on three factors
_FLAT = 1e-12  # a series with a smaller SD is constant


@dataclass(frozen=True)
class Scaling:
    """The (rows, 1) means and SDs of some series over their training part."""

    mean: Floats
    scale: Floats

    def apply(self, series: Floats) -> Floats:
        """(rows, periods) in those SDs from those means. A flat row becomes zeros."""
        return ((series - self.mean) / np.where(self.scale > _FLAT, self.scale, np.inf)).astype(np.float32)

    def undo(self, standard: Floats) -> Floats:
        return standard * self.scale + self.mean


@dataclass(frozen=True)
class Trained:
    """The best network of each of a window's J assets. Using it needs no torch.

    Attributes:
        fitted: (n, J) values over the whole window, without dropout. float32 holds them exactly, as it does the
            networks, so they can be saved at half the size.
        epoch: (J,) the steps after which validation was best, and whose weights are kept.
        l1: (J,) the strength chosen on validation.
        layers: (J, outputs, inputs + 1) weights with the bias last, between standardised series.
        training_periods: how many of the window's first periods were trained on. The rest were for validation.
    """

    fitted: Floats
    epoch: Ints
    l1: Floats
    layers: tuple[Floats, ...]
    factor_scaling: Scaling
    return_scaling: Scaling
    training_periods: int

    def predict(self, factors: Floats) -> Floats:
        """(m, J) returns for (m, K) factor returns."""
        values = self.factor_scaling.apply(factors.T)
        for index, layer in enumerate(self.layers):
            if index:
                np.maximum(values, 0, out=values)
            values = layer[:, :, :-1] @ values
            values += layer[:, :, -1:]
        return self.return_scaling.undo(values[:, 0]).T


@dataclass(frozen=True)
class Network(Architecture):
    """An architecture that fits each asset of a window on its own."""

    def fit(self, windows: Sequence[Window], device: str) -> list[Floats]:
        """(n, J) fitted values for each window."""
        return [trained.fitted for trained in self.train(windows, device)]

    def train(self, windows: Sequence[Window], device: str) -> list[Trained]:
        """A network for every asset of every window, from the window's seed, in as few batches as fit in memory."""
        alike = defaultdict(list)
        for index, window in enumerate(windows):
            assert window.factors is not None
            alike[window.factors.shape].append(index)
        trained: dict[int, Trained] = {}
        for indices in alike.values():
            trained.update(zip(indices, self._train_alike([windows[i] for i in indices], device), strict=True))
        return [trained[index] for index in range(len(windows))]

    def _train_alike(self, windows: list[Window], device: str) -> list[Trained]:
        from backtest.strategies.networks.batches import train

        periods = len(windows[0].returns)
        split = self.training_periods(periods)
        if split < _FEWEST_TRAINING_PERIODS or split == periods:
            raise EstimationError(f"{periods} periods are too few to train and validate a network")
        inputs, factor_scalings = zip(*(standardise(np.asarray(one.factors).T, split) for one in windows), strict=True)
        targets, return_scalings = zip(*(standardise(one.returns.T, split) for one in windows), strict=True)
        bests = train(self, inputs, targets, [window.seed for window in windows], device)
        trained = []
        for best, factors, returns in zip(bests, factor_scalings, return_scalings, strict=True):
            if not np.isfinite(best.fitted).all():
                raise EstimationError("a network diverged. Lower its lr")
            layers = split_layers(best.weights, self.layer_shapes(len(factors.mean)))
            l1 = np.array(self.l1, float)[best.choice]
            fitted = returns.undo(best.fitted).astype(np.float32).astype(float).T
            trained.append(Trained(fitted, best.epoch, l1, layers, factors, returns, split))
        return trained


def standardise(series: Floats, split: int) -> tuple[Floats, Scaling]:
    """Rows scaled by their first `split` periods."""
    series = np.ascontiguousarray(series)
    scaling = Scaling(series[:, :split].mean(axis=1, keepdims=True), series[:, :split].std(axis=1, keepdims=True))
    return scaling.apply(series), scaling


def check_device(device: str) -> None:
    """Refuse a device that this machine lacks."""
    if device not in _DEVICES:
        raise SettingsError(f"--device must be cpu or cuda, not '{device}'.")
    if device == "cuda":
        import torch

        if not torch.cuda.is_available():
            raise SettingsError("--device cuda needs an NVIDIA GPU and a CUDA build of torch. Use --device cpu.")
