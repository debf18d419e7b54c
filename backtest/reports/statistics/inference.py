"""Two strategies at a time: tests of equal Sharpe ratio (Ledoit and Wolf 2008), variance (2011) and loss."""

import math
from typing import Literal, get_args

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.reports.statistics.blocks import LEAST_BLOCKS, Draws, block_sums, by_month
from backtest.reports.statistics.multiple import are_same

Statistic = Literal["variance", "sharpe"]
LEAST_MONTHS_HAC = 120  # the test is asymptotic
SIGNIFICANCE = 0.05
_MOMENTS = 4  # the means of r1, r2, r1^2 and r2^2
_PARZEN_BANDWIDTH = 2.6614  # Andrews (1991)
_LARGEST_SINGULAR_VALUE = 0.97  # Andrews and Monahan's (1992) cap, which keeps the recolouring finite
_COSINES = 0.4  # times months^(2/3): the rule of Lazarus, Lewis, Stock and Watson (2018)
_NO_DIFFERENCE = 1e-10  # a smaller one is rounding
_TINY = 1e-300  # in place of a divisor of zero


def _difference(moments: Floats, count: float, statistic: Statistic) -> tuple[Floats, Floats]:
    """The first series' statistic less the second's, and its gradient, from (..., 4) moments of `count` returns."""
    mean = moments[..., :2]
    square = moments[..., 2:]
    variance = square - mean**2
    sign = np.array([1.0, -1.0])
    if statistic == "variance":
        difference = np.log(variance) @ sign
        by_mean = -2 * mean / variance
        by_square = 1 / variance
    else:
        sd = np.sqrt(variance)
        difference = (mean / sd) @ sign * math.sqrt(1 - 1 / count)
        by_mean = square / (variance * sd)
        by_square = -mean / (2 * variance * sd)
    return difference, np.concatenate([by_mean * sign, by_square * sign], axis=-1)


def _bandwidth(series: Floats) -> float:
    """Andrews's rule, from an AR(1) fit to each column."""
    past = series[:-1] - series[:-1].mean(axis=0)
    now = series[1:] - series[1:].mean(axis=0)
    slope = (past * now).sum(axis=0) / np.maximum((past**2).sum(axis=0), _TINY)
    weight = ((now - slope * past) ** 2).mean(axis=0) ** 2 / (1 - slope) ** 4
    persistence = (4 * slope**2 * weight / (1 - slope) ** 4).sum() / max(weight.sum(), _TINY)
    return min(_PARZEN_BANDWIDTH * (persistence * len(series)) ** 0.2, len(series) - 1)


def _parzen(x: float) -> float:
    return 1 - 6 * x**2 + 6 * x**3 if x <= 0.5 else 2 * (1 - x) ** 3


def hac(series: Floats) -> Floats:
    """The (4, 4) long-run covariance of (N, 4) centred series, by Parzen's kernel."""
    bandwidth = _bandwidth(series)
    total = series.T @ series
    for lag in range(1, math.ceil(bandwidth)):
        lagged = series[lag:].T @ series[:-lag]
        total += _parzen(lag / bandwidth) * (lagged + lagged.T)
    return total / (len(series) - _MOMENTS)


def prewhitened_hac(series: Floats) -> Floats:
    """The same, from the residuals of a VAR(1)."""
    fitted_transition = np.linalg.lstsq(series[:-1], series[1:])[0].T
    left, singular, right = np.linalg.svd(fitted_transition)
    transition = left * np.minimum(singular, _LARGEST_SINGULAR_VALUE) @ right
    residuals = series[1:] - series[:-1] @ transition.T
    recolour = np.linalg.inv(np.eye(_MOMENTS) - transition)
    return recolour @ hac(residuals) @ recolour.T


def two_sided_p(t_value: float) -> float:
    """From the normal distribution."""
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
    return float(2 * stdtr(waves, -abs(estimate) / max(error, _TINY)))


class Pair:
    """Two (T,) series of excess returns in decimals. The HAC estimates depend on that unit.

    `months` gives each return's month, where returns are daily or weekly.
    """

    def __init__(self, first: Floats, second: Floats, prewhiten: bool = True, months: Ints | None = None) -> None:
        powers = np.column_stack([first, second, first**2, second**2])
        self._count = len(powers)
        self._moments = powers.mean(axis=0)
        self._centred = by_month(powers - self._moments, months)
        self._covariance = prewhitened_hac(self._centred) if prewhiten else hac(self._centred)

    def estimate(self, statistic: Statistic) -> tuple[float, float]:
        """The difference in log variance or in one period's Sharpe ratio, and its standard error."""
        difference, gradient = _difference(self._moments, self._count, statistic)
        variance = max(float(gradient @ self._covariance @ gradient), 0) / len(self._centred)
        return float(difference), math.sqrt(variance)

    def _t_value(self, statistic: Statistic) -> float:
        difference, error = self.estimate(statistic)
        return 0.0 if abs(difference) < _NO_DIFFERENCE else abs(difference) / max(error, _TINY)

    def sharpe_hac_p(self) -> float:
        """The asymptotic test. Variance has none: with fat tails it rejects twice as many true nulls as it should."""
        t_value = self._t_value("sharpe")
        is_monthly = len(self._centred) == self._count
        if is_monthly or t_value == 0:
            return two_sided_p(t_value)
        difference, gradient = _difference(self._moments, self._count, "sharpe")
        return _cosine_test_p(float(difference), self._centred @ gradient)

    def bootstrap_p(self, draws: Draws) -> dict[Statistic, float]:
        """Both studentised tests. A draw needs only sums over its blocks, so all draws are one matrix product."""
        months = len(self._centred)
        blocks = months // draws.block
        returns_drawn = self._count * blocks * draws.block / months
        sums = block_sums(self._centred, draws.block) / math.sqrt(draws.block)
        rows, columns = np.triu_indices(_MOMENTS)
        means = draws.counts @ np.column_stack([sums, sums[:, rows] * sums[:, columns]]) / blocks
        shift = means[:, :_MOMENTS]
        moments = self._moments + shift / math.sqrt(draws.block)
        # Each draw's long-run covariance, as its upper triangle. Entries off the diagonal stand for two.
        covariance = means[:, _MOMENTS:] - shift[:, rows] * shift[:, columns]
        covariance *= np.where(rows == columns, 1, 2) * (months / (months - _MOMENTS))
        found = {}
        for statistic in get_args(Statistic):
            observed, _ = self.estimate(statistic)
            with np.errstate(divide="ignore", invalid="ignore"):
                differences, gradients = _difference(moments, returns_drawn, statistic)
                variances = np.einsum("dk,dk,dk->d", gradients[:, rows], gradients[:, columns], covariance) / months
                is_smaller = np.abs(differences - observed) / np.sqrt(variances) < self._t_value(statistic)
            found[statistic] = float(1 + (~is_smaller).sum()) / (len(differences) + 1)
        return found


def diebold_mariano_p(first: Floats, second: Floats, months: Ints | None = None) -> float:
    """The test that two (T,) series of losses have equal means."""
    if are_same(first, second):
        return 1.0
    gaps = by_month(first - second, months)
    return _cosine_test_p(float(gaps.mean()), gaps)


def running_ratio_margin(squares: Floats, base: Floats, block: int) -> Floats:
    """At each month, half the width of a 95% interval for the log ratio of two sums of squares up to that month.

    `squares` is (months, strategies) and `base` is (months, 1). Moving blocks, which amount to Bartlett's kernel,
    need only running sums, where a bandwidth chosen at each date would need a fit for each.
    """
    from scipy.special import stdtrit

    def blocks_and_totals(values: Floats) -> tuple[Floats, Floats]:
        totals = np.cumsum(values, axis=0)
        blocks = totals.copy()
        blocks[block:] -= totals[:-block]
        return blocks, totals

    own, own_total = blocks_and_totals(squares)
    other, other_total = blocks_and_totals(base)
    count = np.arange(1, len(own) + 1)[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = (
            np.cumsum(own * own, axis=0) / own_total**2
            - 2 * np.cumsum(own * other, axis=0) / (own_total * other_total)
            + np.cumsum(other * other, axis=0) / other_total**2
        )
        variance = np.maximum(spread, 0) / block * (count / (count - block)) ** 2
    margin = stdtrit(count / block, 1 - SIGNIFICANCE / 2) * np.sqrt(variance)
    return np.where(count >= LEAST_BLOCKS * block, margin, np.nan)
