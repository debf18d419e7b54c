"""Value at risk and expected shortfall, by filtered historical simulation.

A portfolio's past returns are each divided by their recent volatility, and scaled to mean 0 and SD 1. Those
standardised returns give the shape of the tail. An estimator's forecast of the portfolio's SD gives its size.
"""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats

_DECAY = 0.97  # a period, for recent volatility: a half-life of 23 periods
_MEMORY = 500  # periods; older squares have no weight to speak of
_LOWEST_VARIANCE = 0.05  # of the average one, so that the first move after a halt is no outlier


class Tail(NamedTuple):
    """Losses over one period, as positive multiples of the forecast SD. NaN where the past is too short."""

    value_at_risk: float
    expected_shortfall: float


def tail_of(returns: Floats, level: float) -> Tail:
    """From the (n,) past returns of today's weights, oldest first. `level` is a confidence such as 0.99.

    The k-th worst of n returns is beaten by a new one with probability k / (n + 1), so the quantile is taken there.
    """
    returns = returns[np.isfinite(returns)]
    if len(returns) < fewest_periods(level) or np.ptp(returns) == 0:
        return Tail(np.nan, np.nan)
    losses = -standardised(returns)
    threshold = np.quantile(losses, level, method="weibull")
    return Tail(float(threshold), float(losses[losses >= threshold].mean()))


def fewest_periods(level: float) -> int:
    """The shortest past in which a loss beyond that level is expected once."""
    return round(1 / (1 - level))


def standardised(returns: Floats) -> Floats:
    """(n,) returns over the volatility of the periods before each, with mean 0 and SD 1."""
    centred = returns - returns.mean()
    squares = centred**2
    average = squares.mean()
    weights = (1 - _DECAY) * _DECAY ** np.arange(min(len(returns), _MEMORY))
    # Before the first return, the variance is taken to be the average one.
    after_each = average + np.convolve(squares - average, weights)[: len(returns)]
    before_each = np.append(average, after_each[:-1])
    scaled = centred / np.sqrt(np.maximum(before_each, _LOWEST_VARIANCE * average))
    return (scaled - scaled.mean()) / scaled.std()
