"""Tests of equal Sharpe ratio (Ledoit and Wolf 2008) and equal variance (2011), and the model confidence set."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from backtest.core.arrays import Floats, Ints

Statistic = Literal["variance", "sharpe"]
BLOCK = 6
LEAST_MONTHS = 36
LEAST_MONTHS_HAC = 120  # at 36 months its 5% variance test rejects 11% of true nulls
MCS_SIZE = 0.10
_MCS_DRAWS = 1000
_LARGEST_SINGULAR_VALUE = 0.97


def _difference(moments: Floats, months: int, statistic: Statistic) -> tuple[Floats, Floats]:
    """Delta and its gradient, from (..., 4) means of r1, r2, r1^2 and r2^2."""
    mean, square = moments[..., :2], moments[..., 2:]
    variance, sign = square - mean**2, np.array([1.0, -1.0])
    if statistic == "variance":
        return np.log(variance) @ sign, np.concatenate([-2 * mean / variance * sign, sign / variance], axis=-1)
    sd = np.sqrt(variance)
    gradient = np.concatenate([square / (variance * sd) * sign, -mean / (2 * variance * sd) * sign], axis=-1)
    return (mean / sd) @ sign * math.sqrt(1 - 1 / months), gradient


def hac(series: Floats) -> Floats:
    """The long-run covariance of (N, 4) centred series: Parzen kernel, Andrews's AR(1) bandwidth."""
    count = len(series)
    past, now = (part - part.mean(axis=0) for part in (series[:-1], series[1:]))
    rho = (past * now).sum(axis=0) / np.maximum((past**2).sum(axis=0), 1e-300)
    weight = ((now - rho * past) ** 2).mean(axis=0) ** 2 / (1 - rho) ** 4
    alpha = (4 * rho**2 * weight / (1 - rho) ** 4).sum() / max(weight.sum(), 1e-300)
    bandwidth = min(2.6614 * (alpha * count) ** 0.2, count - 1)
    total = series.T @ series
    for lag in range(1, math.ceil(bandwidth)):
        x, lagged = lag / bandwidth, series[lag:].T @ series[:-lag]
        total += (1 - 6 * x**2 + 6 * x**3 if x <= 0.5 else 2 * (1 - x) ** 3) * (lagged + lagged.T)
    return total / (count - 4)


def prewhitened_hac(series: Floats) -> Floats:
    left, singular, right = np.linalg.svd(np.linalg.lstsq(series[:-1], series[1:])[0].T)
    transition = left * np.minimum(singular, _LARGEST_SINGULAR_VALUE) @ right
    recolour = np.linalg.inv(np.eye(4) - transition)
    return recolour @ hac(series[1:] - series[:-1] @ transition.T) @ recolour.T


@dataclass(frozen=True)
class Draws:
    """Circular block bootstrap draws, as how often each draw takes the block that starts in each month."""

    counts: Floats
    block: int

    @classmethod
    def from_starts(cls, starts: Ints, months: int, block: int) -> "Draws":
        cells = starts + months * np.arange(len(starts))[:, None]
        counts = np.bincount(cells.ravel(), minlength=len(starts) * months)
        return cls(counts.reshape(-1, months).astype(float), block)

    @classmethod
    def random(cls, months: int, draws: int, seed: int, block: int = BLOCK) -> "Draws":
        return cls.from_starts(
            np.random.default_rng(seed).integers(months, size=(draws, months // block)), months, block
        )


class Pair:
    """Two series of monthly excess returns in decimals. The HAC estimates depend on that unit."""

    def __init__(self, first: Floats, second: Floats, prewhiten: bool = True) -> None:
        self._powers = np.column_stack([first, second, first**2, second**2])
        self._moments = self._powers.mean(axis=0)
        self._psi = (prewhitened_hac if prewhiten else hac)(self._powers - self._moments)

    def estimate(self, statistic: Statistic) -> tuple[float, float]:
        """The difference in log variance or monthly Sharpe ratio, and its standard error."""
        delta, gradient = _difference(self._moments, len(self._powers), statistic)
        return float(delta), math.sqrt(max(gradient @ self._psi @ gradient, 0) / len(self._powers))

    def _t_value(self, statistic: Statistic) -> float:
        delta, se = self.estimate(statistic)
        return 0.0 if abs(delta) < 1e-10 else abs(delta) / max(se, 1e-300)

    def hac_p(self, statistic: Statistic) -> float:
        return math.erfc(self._t_value(statistic) / math.sqrt(2))

    def bootstrap_p(self, draws: Draws) -> dict[Statistic, float]:
        """Both studentised tests. A draw needs only sums over its blocks, so all draws are one matrix product."""
        months, block = len(self._powers), draws.block
        blocks = months // block
        centred = self._powers - self._moments
        sums = np.sum([np.roll(centred, -lag, axis=0) for lag in range(block)], axis=0) / math.sqrt(block)
        rows, columns = np.triu_indices(4)
        means = draws.counts @ np.column_stack([sums, sums[:, rows] * sums[:, columns]]) / blocks
        shift = means[:, :4]
        psi = (
            (means[:, 4:] - shift[:, rows] * shift[:, columns])
            * np.where(rows == columns, 1, 2)
            * (months / (months - 4))
        )
        statistics: tuple[Statistic, ...] = ("variance", "sharpe")
        found = {}
        for statistic in statistics:
            with np.errstate(divide="ignore", invalid="ignore"):
                deltas, gradients = _difference(self._moments + shift / math.sqrt(block), blocks * block, statistic)
                errors = np.sqrt(np.einsum("dk,dk,dk->d", gradients[:, rows], gradients[:, columns], psi) / months)
                smaller = np.abs(deltas - self.estimate(statistic)[0]) / errors < self._t_value(statistic)
            found[statistic] = float(1 + (~smaller).sum()) / (len(deltas) + 1)
        return found


def holm(p_values: Floats) -> Floats:
    """Holm's step-down adjustment. NaNs are not tests, and stay NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def confidence_set_p(returns: Floats, seed: int) -> Floats:
    """Model confidence set p-values (Hansen, Lunde and Nason 2011) for (months, strategies), on squared deviations."""
    from arch.bootstrap import MCS

    losses = 1e4 * (returns - returns.mean(axis=0)) ** 2
    # Identical strategies would divide by zero, so each kind enters once.
    twin = np.array([np.abs(losses - column[:, None]).max(axis=0) < 1e-7 for column in losses.T]).argmax(axis=1)
    kinds, position = np.unique(twin, return_inverse=True)
    if len(kinds) == 1:
        return np.ones(len(twin))
    test = MCS(losses[:, kinds], MCS_SIZE, reps=_MCS_DRAWS, block_size=BLOCK, bootstrap="circular", seed=seed)
    test.compute()
    return test.pvalues["Pvalue"].sort_index().to_numpy()[position]
