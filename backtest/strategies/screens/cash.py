"""Cash among the assets, which would take the whole of any minimum-variance portfolio.

A bill earns a rate that is known beforehand and drifts. So its SD over some years can reach a short bond fund's, while
its surprise, the part of a return that the one before did not foretell, stays far lower.
"""

import numpy as np

from backtest.core.arrays import Flags, Floats
from backtest.core.time.spans import Span

HIGHEST_SD = 0.02  # a year; it rules out most assets at little cost
_HIGHEST_SURPRISE = 0.004  # a year; over any four years since 1926, that of US bills has been 0.0035 at most
_SHARE_OF_MEDIAN = 0.25  # of the universe's surprise; among its like, a calm fund is an asset
_STEP = Span(1, "w")  # days are summed, since a fund's price bounces between its bid and its ask
_FEWEST_RETURNS = 6  # over fewer, stocks look calm by chance
_SD_PER_MEAN_CHANGE = np.sqrt(np.pi) / 2  # for independent normal returns


def cash_assets(returns: Floats, per_year: float) -> Flags:
    """(J,) assets that are cash, from (n, J) total returns that may hold NaN."""
    surprises = _annual_surprises(returns, per_year)
    is_known = np.isfinite(surprises)
    if not is_known.any():
        return is_known
    is_calm = surprises < min(_HIGHEST_SURPRISE, _SHARE_OF_MEDIAN * float(np.median(surprises[is_known])))
    is_cash = is_calm & (np.isfinite(returns).sum(axis=0) >= _FEWEST_RETURNS)
    is_cash[is_cash] = np.nanstd(returns[:, is_cash], axis=0) * np.sqrt(per_year) < HIGHEST_SD
    return is_cash


def _annual_surprises(returns: Floats, per_year: float) -> Floats:
    """From the mean absolute change between successive steps, which one crisis moves less than it would an SD."""
    step = _STEP.whole_periods(per_year)
    periods, assets = returns.shape
    by_step = returns[periods % step :].reshape(-1, step, assets).sum(axis=1, dtype=float)
    changes = np.abs(np.diff(by_step, axis=0))
    with np.errstate(invalid="ignore"):
        mean_changes = np.nansum(changes, axis=0) / np.isfinite(changes).sum(axis=0)
    return _SD_PER_MEAN_CHANGE * mean_changes * np.sqrt(per_year / step)
