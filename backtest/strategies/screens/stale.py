"""Prices that have stopped moving. Their lack of variance would draw the whole portfolio."""

import numpy as np

from backtest.core.arrays import Flags, Floats
from backtest.core.time.spans import Frequency

# The same return so many times running is no longer chance, even for a thinly traded stock.
HALTED_PERIODS: dict[Frequency, int] = {"monthly": 6, "weekly": 8, "daily": 21}
_UNCHANGED = 1e-12


def unchanged(changes: Floats) -> Flags:
    """Which differences between returns are only rounding."""
    return np.abs(changes) < _UNCHANGED


def stale_assets(total: Floats, excess: Floats, frequency: Frequency) -> Flags:
    """(J,) assets whose return is mostly zero, or has not changed of late. Both (n, J) tables may hold NaN."""
    zeros = (total == 0).sum(axis=0)
    is_stale = zeros > np.isfinite(total).sum(axis=0) / 2
    for returns in (total, excess):
        recent = returns[-HALTED_PERIODS[frequency] :]
        spread = np.fmax.reduce(recent) - np.fmin.reduce(recent)
        is_stale |= unchanged(spread)
    return is_stale
