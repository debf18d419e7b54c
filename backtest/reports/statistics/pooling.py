"""One test of equal variance over several markets, which resamples the same months in all of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.reports.statistics.blocks import Draws, studentised, variance_influences
from backtest.reports.statistics.inference import SIGNIFICANCE
from backtest.reports.statistics.multiple import first_copies


class PooledRisk(NamedTuple):
    """Each of K strategies' log SD, averaged over the markets.

    Attributes:
        log_sds: (K,). They are not annualised, so only their differences mean anything.
        influences: (months, K), over every month that some market has. Their means are the errors of `log_sds`.
    """

    log_sds: Floats
    influences: Floats

    @property
    def copies(self) -> Ints:
        """For each strategy, the first that is the same in every market."""
        return first_copies(np.vstack([self.log_sds, self.influences]))


def pool_markets(returns: Sequence[Floats], months: Sequence[Ints]) -> PooledRisk:
    """From each market's (T, K) returns of the same K strategies, and each return's month. T may differ."""
    every_month = np.unique(np.concatenate(months))
    log_variances = np.zeros(returns[0].shape[1])
    influences = np.zeros((len(every_month), len(log_variances)))
    for own_returns, own_months in zip(returns, months, strict=True):
        own_variances, own_influences = variance_influences(own_returns, own_months)
        rows = every_month.searchsorted(np.unique(own_months))
        log_variances += own_variances
        influences[rows] += own_influences * len(every_month) / len(rows)  # a short market's months weigh more
    to_mean_log_sd = 1 / (2 * len(returns))
    return PooledRisk(log_variances * to_mean_log_sd, influences * to_mean_log_sd)


def pooled_test(pool: PooledRisk, baseline: int, draws: Draws) -> tuple[Floats, Floats]:
    """For each strategy's mean log SD less the baseline's: (K,) p-values, and half the width of a 95% interval."""
    gaps = pool.log_sds - pool.log_sds[baseline]
    errors, drawn = studentised(pool.influences - pool.influences[:, [baseline]], draws)
    is_as_large = drawn * errors[:, None] >= np.abs(gaps)[:, None]
    p_values = (1 + is_as_large.sum(axis=1)) / (1 + drawn.shape[1])
    copies = pool.copies
    p_values[copies == copies[baseline]] = 1
    return p_values, errors * np.quantile(drawn, 1 - SIGNIFICANCE, axis=1)
