"""From the returns of short periods to those of longer ones: 1 + R is the product of the (1 + r).

Returns are in decimals, with time along the first axis. The precision is that of the input.
"""

from collections.abc import Sequence

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.factor_names import MARKET, RISK_FREE

MONTH_ROUNDING = 1e-3  # by which a month's return may differ from its days' compounded ones, in rounded files


def growth(returns: Floats) -> Floats:
    """What 1 grows to over all the rows of (n, ...) returns. A missing return earns nothing."""
    return np.nanprod(1 + returns, axis=0)


def compound(returns: Floats, starts: Ints) -> Floats:
    """(len(starts), ...): the return over each run of rows, from one of the rising `starts` up to the next.

    A missing return earns nothing. A run in which every return is missing is NaN.
    """
    is_known = ~np.isnan(returns)
    if is_known.all():
        return np.multiply.reduceat(1 + returns, starts) - 1
    growths = np.multiply.reduceat(np.where(is_known, 1 + returns, 1), starts)
    return np.where(np.logical_or.reduceat(is_known, starts), growths - 1, np.nan)


def run_starts(periods: Ints) -> Ints:
    """For `compound`: the first row of each run of equal values in (n,) `periods`."""
    return np.flatnonzero(np.diff(periods, prepend=periods[:1] - 1))


def compound_factors(factors: Floats, names: Sequence[str], starts: Ints) -> Floats:
    """`compound` for an (n, K) table of factors, except that one missing value makes its run's return NaN.

    The market factor is an excess return. So it compounds with RF added back, and the compounded RF is then taken off.
    """
    totals = np.array(factors, float)
    is_excess = np.array([name == MARKET and RISK_FREE in names for name in names], bool)
    is_rate = np.array([name == RISK_FREE for name in names], bool)
    totals[:, is_excess] += totals[:, is_rate]
    returns = compound(totals, starts)
    returns[np.logical_or.reduceat(np.isnan(totals), starts)] = np.nan
    returns[:, is_excess] -= returns[:, is_rate]
    return returns
