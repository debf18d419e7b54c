"""Windows at any frequency, cut from one table of daily returns."""

from dataclasses import dataclass

import numpy as np

from backtest import Window
from backtest.core.time.spans import PERIODS_A_YEAR, Span
from backtest.strategies.numerics.completion import completed
from backtest.strategies.past import GivenPast

DAYS = {"daily": 1, "weekly": 5, "monthly": 21}


@dataclass(frozen=True)
class LongerPast(GivenPast):
    own: Span | None

    def total_returns(self, frequency, span):
        return super().total_returns(frequency, span or self.own)


def summed(daily, frequency):
    days = DAYS[frequency]
    return daily[len(daily) % days :].reshape(-1, days, daily.shape[1]).sum(axis=1)


def window_of(daily, frequency, span=None, stored=("daily", "monthly"), **fields):
    """The last `span` of the table, or all of it, with the rest as its history at the `stored` frequencies."""
    past = LongerPast({one: summed(daily, one) for one in (*stored, frequency)}, span and Span.parse(span))
    returns = completed(np.asfortranarray(past.total_returns(frequency, None)))
    return Window(returns, frequency=frequency, per_year=PERIODS_A_YEAR[frequency], past=past, **fields)


def market_returns(days, assets, seed=0):
    """Stocks with annual SDs of 22% to 36%, and correlations near 0.35."""
    rng = np.random.default_rng(seed)
    market, own = rng.normal(0, 0.01, (days, 1)), rng.normal(size=(days, assets))
    return market * rng.uniform(0.8, 1.3, assets) + own * rng.uniform(0.011, 0.018, assets)


def correlation(matrix):
    return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
