"""Look for cash in a market's windows."""

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.engine.market.series import ReturnSeries
from backtest.strategies.screens.cash import HIGHEST_SD, cash_assets
from backtest.strategies.screens.takeovers import LOOKBACK

_PARTS = 3  # of the least history, so that a whole one lies within it despite some gaps
_MARGIN = 2  # for rounding, and for missing returns


class CashFinder:
    """It reads the window, or `LOOKBACK` if that is longer, so that a calm year turns no asset into cash."""

    def __init__(self, series: ReturnSeries, window: int, min_history: int) -> None:
        self._series = series
        self._periods = max(window, series.calendar.periods(LOOKBACK))
        self._is_ever_calm = self._ever_calm(max(1, min(window, min_history) // _PARTS))

    def among(self, assets: Ints, day: int) -> Flags | None:
        """Which of these assets are cash by the close of `day`. None if none can be."""
        is_cash = self._is_ever_calm[assets]
        if not is_cash.any():
            return None
        per_year = self._series.calendar.per_year
        stop = self._series.calendar.ended_by(day)
        start = stop - self._periods
        variances = np.nanvar(self._series.block(assets[is_cash], start, stop), axis=0, dtype=float)
        if not (variances * per_year < HIGHEST_SD**2).any():
            return None
        is_cash = cash_assets(self._series.block(assets, start, stop), per_year)
        past = self._series.block(assets[is_cash], 0, stop)
        is_cash[is_cash] = (np.abs(past) > 0).any(axis=0)  # a price that has never moved is stale, and not cash
        return is_cash

    def _ever_calm(self, length: int) -> Flags:
        """Most assets are ruled out once and for all: a window's squared deviations include those of any part of it."""
        series = self._series
        parts = series.values[: len(series.values) // length * length].reshape(-1, length)
        squares = np.einsum("pt,pt->p", parts, parts) - np.einsum("pt->p", parts) ** 2 / length
        gapped = np.flatnonzero(np.isnan(squares))
        known = np.nan_to_num(parts[gapped])
        counts = np.maximum(np.isfinite(parts[gapped]).sum(axis=1), 1)
        squares[gapped] = (known**2).sum(axis=1) - known.sum(axis=1) ** 2 / counts

        most_squares = _MARGIN * HIGHEST_SD**2 * self._periods / series.calendar.per_year
        calm_starts = np.flatnonzero(squares < most_squares) * length
        asset_ends = series.origin + series.end
        is_ever_calm = np.zeros(len(series.first), bool)
        is_ever_calm[asset_ends.searchsorted(calm_starts, "right")] = True
        return is_ever_calm
