"""Tests of equal Sharpe ratio (Ledoit and Wolf 2008), variance (2011) and loss, and the model confidence set.

Daily and weekly moments are summed within each month before their long-run variance is estimated or their blocks
are drawn. So blocks and bandwidths are lengths of time, and a daily test costs no more than a monthly one.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from backtest.core.arrays import Floats, Ints

Statistic = Literal["variance", "sharpe"]
BLOCK = 6  # months
LEAST_MONTHS = 36
LEAST_MONTHS_HAC = 120  # at 36 months its 5% variance test rejects 11% of true nulls
SIGNIFICANCE = 0.05
MCS_SIZE = 0.10
_MCS_DRAWS = 1000
_LARGEST_SINGULAR_VALUE = 0.97
_COSINES = 0.4  # times months^(2/3)
_ROUNDING = 1e-9  # relative to a series' largest value


def month_starts(months: Ints) -> Ints:
    """The first row of each month, from each row's month."""
    return np.flatnonzero(np.diff(months, prepend=months[0] - 1))


def by_month(values: Floats, months: Ints | None) -> Floats:
    """Sums within each month, scaled so that they keep the mean. Without `months`, each row is a month."""
    if months is None:
        return values
    starts = month_starts(months)
    return np.add.reduceat(values, starts) * (len(starts) / len(values))


def _difference(moments: Floats, count: float, statistic: Statistic) -> tuple[Floats, Floats]:
    """Delta and its gradient, from (..., 4) means of r1, r2, r1^2 and r2^2 over `count` returns."""
    mean = moments[..., :2]
    square = moments[..., 2:]
    variance = square - mean**2
    sign = np.array([1.0, -1.0])
    if statistic == "variance":
        return np.log(variance) @ sign, np.concatenate([-2 * mean / variance * sign, sign / variance], axis=-1)
    sd = np.sqrt(variance)
    gradient = np.concatenate([square / (variance * sd) * sign, -mean / (2 * variance * sd) * sign], axis=-1)
    return (mean / sd) @ sign * math.sqrt(1 - 1 / count), gradient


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
        x = lag / bandwidth
        lagged = series[lag:].T @ series[:-lag]
        total += (1 - 6 * x**2 + 6 * x**3 if x <= 0.5 else 2 * (1 - x) ** 3) * (lagged + lagged.T)
    return total / (count - 4)


def prewhitened_hac(series: Floats) -> Floats:
    left, singular, right = np.linalg.svd(np.linalg.lstsq(series[:-1], series[1:])[0].T)
    transition = left * np.minimum(singular, _LARGEST_SINGULAR_VALUE) @ right
    recolour = np.linalg.inv(np.eye(4) - transition)
    return recolour @ hac(series[1:] - series[:-1] @ transition.T) @ recolour.T


def two_sided_p(t_value: float) -> float:
    return math.erfc(abs(t_value) / math.sqrt(2))


def _cosine_test_p(estimate: float, influences: Floats) -> float:
    """That an estimate is zero, whose error is the mean of `influences`, one for each month.

    The HAC error comes from a few slow cosines, and the p-value from Student's t (Lazarus, Lewis, Stock and Watson
    2018). Under slow swings in risk, which daily data reveals, it rejects fewer true nulls than Andrews's rule.
    """
    from scipy.special import stdtr

    count = len(influences)
    waves = max(int(_COSINES * count ** (2 / 3)), 1)
    cosines = np.cos(np.pi * np.outer(np.arange(1, waves + 1), np.arange(count) + 0.5) / count)
    error = math.sqrt(2 * np.mean((cosines @ influences) ** 2)) / count
    return float(2 * stdtr(waves, -abs(estimate) / max(error, 1e-300)))


def block_length(months: Ints) -> int:
    """In months, from each return's month. Finer returns show slow swings in risk, which need longer blocks."""
    count = len(month_starts(months))
    return BLOCK if count == len(months) else max(BLOCK, round(math.sqrt(count)))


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
    """Two series of excess returns in decimals. The HAC estimates depend on that unit.

    `months` gives each return's month, where returns are daily or weekly.
    """

    def __init__(self, first: Floats, second: Floats, prewhiten: bool = True, months: Ints | None = None) -> None:
        powers = np.column_stack([first, second, first**2, second**2])
        self._count = len(powers)
        self._moments = powers.mean(axis=0)
        self._centred = by_month(powers - self._moments, months)
        self._psi = (prewhitened_hac if prewhiten else hac)(self._centred)

    def estimate(self, statistic: Statistic) -> tuple[float, float]:
        """The difference in log variance or in one period's Sharpe ratio, and its standard error."""
        delta, gradient = _difference(self._moments, self._count, statistic)
        return float(delta), math.sqrt(max(float(gradient @ self._psi @ gradient), 0) / len(self._centred))

    def _t_value(self, statistic: Statistic) -> float:
        delta, se = self.estimate(statistic)
        return 0.0 if abs(delta) < 1e-10 else abs(delta) / max(se, 1e-300)

    def hac_p(self, statistic: Statistic) -> float:
        t_value = self._t_value(statistic)
        is_monthly = len(self._centred) == self._count
        if is_monthly or t_value == 0:
            return two_sided_p(t_value)
        delta, gradient = _difference(self._moments, self._count, statistic)
        return _cosine_test_p(float(delta), self._centred @ gradient)

    def bootstrap_p(self, draws: Draws) -> dict[Statistic, float]:
        """Both studentised tests. A draw needs only sums over its blocks, so all draws are one matrix product."""
        months = len(self._centred)
        block = draws.block
        blocks = months // block
        drawn = self._count * blocks * block / months
        sums = np.sum([np.roll(self._centred, -lag, axis=0) for lag in range(block)], axis=0) / math.sqrt(block)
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
                deltas, gradients = _difference(self._moments + shift / math.sqrt(block), drawn, statistic)
                errors = np.sqrt(np.einsum("dk,dk,dk->d", gradients[:, rows], gradients[:, columns], psi) / months)
                smaller = np.abs(deltas - self.estimate(statistic)[0]) / errors < self._t_value(statistic)
            found[statistic] = float(1 + (~smaller).sum()) / (len(deltas) + 1)
        return found


def diebold_mariano_p(first: Floats, second: Floats, months: Ints | None = None) -> float:
    """The test of equal mean loss."""
    if are_same(first, second):
        return 1.0
    gaps = by_month(first - second, months)
    return _cosine_test_p(float(gaps.mean()), gaps)


def are_same(first: Floats, second: Floats) -> bool:
    return bool(np.abs(first - second).max() <= _ROUNDING * np.abs(first).max())


def first_copies(series: Floats) -> Ints:
    """For each column of (T, K) series, the first column that holds the same numbers."""
    originals: list[int] = []
    copies = []
    for at, column in enumerate(series.T):
        original = next((one for one in originals if are_same(series[:, one], column)), at)
        if original == at:
            originals.append(at)
        copies.append(original)
    return np.array(copies)


def holm(p_values: Floats) -> Floats:
    """Holm's step-down adjustment. NaNs are not tests, and stay NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def holm_over_distinct(p_values: Floats, copies: Ints, baseline: int) -> Floats:
    """Holm's adjustment in which copies of a strategy are one test, and copies of the baseline are none."""
    is_test = (copies == np.arange(len(copies))) & (copies != copies[baseline])
    adjusted = holm(np.where(is_test, p_values, np.nan))[copies]
    return np.where(copies == copies[baseline], p_values, adjusted)


@lru_cache(maxsize=1)
def _month_shares(months: int, block: int, seed: int) -> Floats:
    """(draws, months): each month's share of each circular block bootstrap sample. Every set of a period uses them."""
    starts = np.random.default_rng(seed).integers(months, size=(_MCS_DRAWS, math.ceil(months / block)))
    drawn = (starts[:, :, None] + np.arange(block)).reshape(_MCS_DRAWS, -1)[:, :months] % months
    return Draws.from_starts(drawn, months, 1).counts / months


def confidence_set_p(losses: Floats, seed: int, months: Ints | None = None) -> Floats:
    """Model confidence set p-values for (periods, strategies) losses: Hansen, Lunde and Nason (2011), range statistic.

    They equal those of `arch.bootstrap.MCS`, which takes longer to import than a whole comparison takes to run.
    """
    losses = by_month(losses, months)
    block = BLOCK if months is None else block_length(months)
    distinct, position = np.unique(first_copies(losses), return_inverse=True)  # copies would divide by zero
    means = losses[:, distinct].mean(axis=0)
    noise = _month_shares(len(losses), block, seed) @ (losses[:, distinct] - means)
    first, second = np.triu_indices(len(distinct), 1)
    drawn = np.abs(noise.T[first] - noise.T[second])  # (pairs, draws)
    errors = np.maximum(np.sqrt((drawn**2).mean(axis=1)), _ROUNDING * np.abs(means).max())
    drawn /= errors[:, None]
    observed = (means[first] - means[second]) / errors
    p_values = np.ones(len(distinct))
    p = 0.0
    remaining = np.arange(len(first))
    while len(remaining):
        widest = remaining[np.abs(observed[remaining]).argmax()]
        worst = first[widest] if observed[widest] > 0 else second[widest]
        p_values[worst] = p = max(p, float(np.mean(drawn[remaining].max(axis=0) > abs(observed[widest]))))
        remaining = remaining[(first[remaining] != worst) & (second[remaining] != worst)]
    return p_values[position]


def running_ratio_margin(squares: Floats, base: Floats, block: int) -> Floats:
    """At each month, half the width of a 95% interval for the log ratio of two sums of squares up to that month.

    `squares` is (months, strategies) and `base` is (months, 1). Moving blocks, which amount to Bartlett's kernel,
    need only running sums, where a bandwidth chosen at each date would need a fit for each.
    """
    from scipy.special import stdtrit

    def block_shares(values: Floats) -> tuple[Floats, Floats]:
        totals = np.cumsum(values, axis=0)
        blocks = totals.copy()
        blocks[block:] -= totals[:-block]
        return blocks, totals

    (a, a_total) = block_shares(squares)
    (b, b_total) = block_shares(base)
    count = np.arange(1, len(a) + 1)[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = (
            np.cumsum(a * a, axis=0) / a_total**2
            - 2 * np.cumsum(a * b, axis=0) / (a_total * b_total)
            + np.cumsum(b * b, axis=0) / b_total**2
        )
        variance = np.maximum(spread, 0) / block * (count / (count - block)) ** 2
    return np.where(
        count >= block * LEAST_MONTHS / BLOCK, stdtrit(count / block, 1 - SIGNIFICANCE / 2) * np.sqrt(variance), np.nan
    )
